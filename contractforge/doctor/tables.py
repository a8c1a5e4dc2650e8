"""Whether the engine can write the existing targets and read the source tables. Runs `validate`'s own checks."""

from __future__ import annotations

from contractforge.doctor.findings import Check, Finding
from contractforge.doctor.set_up import SetUp
from contractforge.steps.prediction import Prediction
from contractforge.steps.usable_tables import check_tables

FEATURES = Check("targets", "Delta features")


def check_features(set_up: SetUp) -> Finding:
    def look() -> Finding | str:
        found = Prediction()
        for bundle in set_up.loading:
            check_tables(bundle, set_up.workspace, set_up.options.context, found)
        if found.errors:
            return FEATURES.failed(
                "\n".join(map(str, found.errors)), "change the table or the engine as the message says"
            )
        if found.unchecked:
            return FEATURES.not_checked("\n".join(dict.fromkeys(found.unchecked)))
        if found.warnings:
            return FEATURES.warning("\n".join(message for _, message in found.warnings))
        return "no existing table has one that is in the way"

    return FEATURES.run(look, "let this user read the tables")
