"""Whether the erasure key matches the erasure register. A project without `subjects` gets no finding."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from contractforge.contracts.subjects import kinds_in
from contractforge.doctor.findings import Check, Finding
from contractforge.doctor.secrets import AREA
from contractforge.doctor.set_up import SetUp
from contractforge.subjects.keys import SECRET, find_key

KEY = Check(AREA, SECRET)


def check_erasure_key(set_up: SetUp) -> Iterator[Finding]:
    roots = {each.environment.evidence_home: each.root for each in set_up.loading if each.ingestion.subject_columns}
    for home, root in roots.items():
        yield KEY.run(
            partial(_check_key, set_up, home, root), "do as the message says; until then, loads of people stop"
        )


def _check_key(set_up: SetUp, home: tuple[str, str], root: Path) -> str:
    register, key = set_up.workspace.ledger(home).erasures(), find_key(set_up.options.context.secrets, root)
    if not register.kinds.intersection(kinds_in(set_up.loading)):
        return "no load needs it, since nobody has been erased"
    register.require_key(key)
    return f"is the one that {register.name} was written with"
