"""Which of a mirror's columns hold exactly the source's values, under today's contract and under earlier ones."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from pydantic import ValidationError

from contractforge.contracts.bundle import Bundle, bundle_from_resolved
from contractforge.contracts.column_origins import altered_columns
from contractforge.contracts.ingestion import Ingestion
from contractforge.ingestion.columns import is_reserved
from contractforge.ingestion.comparison import compared_columns
from contractforge.ingestion.run_record import RunRecord
from contractforge.ledger.runs import standing_runs
from contractforge.sources.changes import SNAPSHOT_NOTES
from contractforge.sql.types import parse_schema


def exact_columns(bundle: Bundle, record: RunRecord, names: Sequence[str]) -> dict[str, str]:
    """Source name to table name. A column is left out if stored rows were loaded under other rules for it."""

    @cache
    def loaded_under(digest: str | None) -> dict[str, str | None]:
        if digest == bundle.digest:
            return _origins(bundle.ingestion, names)
        if contract := record.ledger.contract(digest):
            with suppress(ValidationError):
                return _origins(bundle_from_resolved(bundle.stem, bundle.root, contract).ingestion, names)
        return dict.fromkeys(names)

    today = loaded_under(bundle.digest)
    written: set[str] = set()
    stale: set[str] = set()
    for run in standing_runs(record.history.successes()):
        if run.restored_run_id:
            continue
        origins = loaded_under(run.contract_digest)
        if run.full_refresh:
            written = set()
        if run.full_refresh or (run.changes_note or "").startswith(SNAPSHOT_NOTES):
            stale = set()
        written |= origins.keys()
        stale |= {name for name in written if origins.get(name) != today.get(name)}
    keys = set(map(str.lower, bundle.ingestion.keys))
    return {origin: name for name, origin in today.items() if origin and (name.lower() in keys or name not in stale)}


def _origins(ingestion: Ingestion, names: Sequence[str]) -> dict[str, str | None]:
    """For each column that the contract loads, the source's column. None if it is altered, or isn't compared."""
    old_names = {new.lower(): old for old, new in ingestion.column_mapping.items()}
    declared = parse_schema(ingestion.source.read.ddl).names if ingestion.source.read.ddl else ()
    lists = [set(map(str.lower, each)) for each in (ingestion.select_columns, declared) if each]
    altered = altered_columns(ingestion)
    data = [name for name in names if not (is_reserved(ingestion, name) or name.lower() in altered)]
    compared = {name.lower() for name in (*ingestion.keys, *compared_columns(ingestion, data))}
    origins: dict[str, str | None] = {name: None for name in names if name.lower() in altered}
    for name in data:
        origin = old_names.get(name.lower(), name)
        if all(origin.lower() in listed for listed in lists):
            origins[name] = origin if name.lower() in compared else None
    return origins
