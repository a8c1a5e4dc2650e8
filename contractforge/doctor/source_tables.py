"""Whether the warehouse tables that bundles read exist."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial

from contractforge.contracts.names import TableName, split_name
from contractforge.contracts.placeholders import fill
from contractforge.doctor.findings import Check, Finding, listed
from contractforge.doctor.set_up import SetUp
from contractforge.doctor.sources import AREA, reads_tables_by_name
from contractforge.errors import UsageError


def source_tables(set_up: SetUp) -> tuple[dict[TableName, list[str]], list[Finding]]:
    """A map from each input table to the bundles that read it, and a finding for each name that can't be resolved."""
    readers: dict[TableName, list[str]] = {}
    unknown = []
    for bundle in filter(reads_tables_by_name, set_up.loading):
        tables, written, check = bundle.reads, bundle.ingestion.source.table, Check(AREA, bundle.stem)
        if written and not tables:
            try:
                tables = (bundle.real_name(split_name(fill(written, set_up.context_of(bundle).placeholder))),)
            except (UsageError, ValueError):
                message = "its table's name has a placeholder without a valid value"
                unknown.append(check.not_checked(message, "pass --param NAME=VALUE"))
        for table in tables:
            readers.setdefault(table, []).append(bundle.stem)
    for bundle in set_up.loading:
        for table in (name for name in bundle.consults if name not in bundle.reads):
            readers.setdefault(table, []).append(bundle.stem)
    return readers, unknown


def absent_table(set_up: SetUp, table: TableName, stems: Iterable[str]) -> Finding:
    check = Check(AREA, str(table))
    if set_up.project_loads(table):
        return check.ok("doesn't exist yet, and a bundle of this project loads it")
    message = f"doesn't exist, no bundle of this project loads it, and it is read by {listed(stems)}"
    return check.failed(message, "create the table, or correct its name")


def check_source_tables(set_up: SetUp, blocker: Finding | None = None) -> Iterator[Finding]:
    def exists(table: TableName) -> Finding | str:
        is_there = set_up.workspace.may_have_tables and set_up.workspace.store.open(table) is not None
        return "exists" if is_there else absent_table(set_up, table, readers[table])

    readers, unknown = source_tables(set_up)
    yield from unknown
    for table in readers:
        check = Check(AREA, str(table))
        yield check.skipped(blocker) if blocker else check.run(partial(exists, table), "let this user read the table")
