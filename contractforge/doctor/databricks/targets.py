"""Whether a target's Delta features, filters, masks and policies allow its load. Runs the load's own checks."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial

from contractforge.backends.databricks.store import UnityTable
from contractforge.contracts.bundle import Bundle
from contractforge.doctor.databricks.needs import Securable
from contractforge.doctor.findings import Check, Finding, Status
from contractforge.doctor.set_up import SetUp
from contractforge.errors import SchemaError
from contractforge.steps.load_guards import check_target
from contractforge.steps.usable_tables import require_writable
from contractforge.workspace import Workspace

_AREA = "targets"
_VARIANT = re.compile(r'"(type|elementType|valueType)": ?"variant"')


def check_targets(set_up: SetUp, privileges: Sequence[Finding], compute: Finding) -> Iterator[Finding]:
    failures = {each.subject: each for each in privileges if each.status is Status.FAILED}
    for bundle in set_up.loading:
        check, table = Check(_AREA, f"loading {bundle.stem}"), Securable("TABLE", bundle.target.parts)
        causes = [failures[str(each)] for each in (*table.parents, table) if str(each) in failures]
        if causes := causes + ([compute] if compute.status is Status.FAILED else []):
            yield check.skipped(causes[0])
        else:
            yield check.run(
                partial(_guards, check, bundle, set_up.workspace),
                "change the table, its policies or the contract as the message says",
            )


def _guards(check: Check, bundle: Bundle, workspace: Workspace) -> Finding | str:
    if table := workspace.store.open(bundle.target):
        require_writable(table, workspace.capabilities)
        assert isinstance(table, UnityTable)
        for column in table.described.columns or ():  # the worker's own schema has text in place of a variant
            if _VARIANT.search(column.type_json or ""):
                raise SchemaError(
                    f"{bundle.target} has a variant in the column {column.name}, which no engine can load"
                )
    if unchecked := check_target(bundle, workspace).warnings:
        return check.not_checked("\n".join(each.removeprefix("unchecked: ") for each in unchecked))
    return "no filter, mask, policy or table feature is in the way"
