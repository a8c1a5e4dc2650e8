"""Stops a load that could bring erased people back. `validate` makes the same checks."""

from __future__ import annotations

from contractforge.contracts.bundle import Bundle
from contractforge.errors import ConflictError, ErasureError
from contractforge.ledger.erasures import Register
from contractforge.ledger.history import History
from contractforge.ledger.ledger import Ledger
from contractforge.storage.base import Store, Table
from contractforge.subjects.stamps import stamp_in


def checked_register(bundle: Bundle, ledger: Ledger, store: Store, table: Table | None) -> Register | None:
    """The register of erasures, or None if the bundle names no subjects and no erasure has stamped its table."""
    stamp = stamp_in(table.info.properties) if table else None
    if not (stamp or bundle.ingestion.subject_columns):
        return None
    register = ledger.erasures(bundle.environment.evidence_home)
    register.require_knows(bundle.target, stamp)
    if table:
        _require_not_put_back(bundle, store, register, table)
    for kind in register.kinds.intersection(stamp.subjects if stamp else ()):
        _require_named(bundle, kind)
    if table and stamp and (kinds := register.kinds.intersection(bundle.ingestion.subject_columns)):
        _require_the_same_columns(bundle, ledger, table, sorted(kinds))
    return register


def _require_not_put_back(bundle: Bundle, store: Store, register: Register, table: Table) -> None:
    stamp, last = stamp_in(table.info.properties), register.last_stamp(str(table.info.name), table.info.incarnation)
    if last and (stamp is None or stamp.at < last):
        if (latest := store.open(bundle.target)) and latest.version != table.version:
            raise ConflictError(f"an erasure changed {bundle.target} first")
        raise ErasureError(
            f"{bundle.target} was put back from before an erasure, so it may hold erased people again, and "
            "nothing was loaded. Run `contractforge erase --verify`"
        )


def _require_named(bundle: Bundle, kind: str) -> None:
    if kind not in bundle.ingestion.subject_columns and not bundle.ingestion.disclaims(kind):
        raise ErasureError(
            f"a {kind} was erased from {bundle.target}, and {bundle.stem} names no column for one, so "
            f"this load could bring them back. Write subjects: {{{kind}: COLUMN}}, or {{{kind}: []}} if its rows "
            "hold nobody"
        )


def _require_the_same_columns(bundle: Bundle, ledger: Ledger, table: Table, kinds: list[str]) -> None:
    """Stop if `subjects` no longer names a column that an erasure used: its hashes match no other column.

    A renamed column is no longer in the table, and so passes.
    """
    history = History(ledger.tables, str(bundle.target), table.info.incarnation, bundle.stem)
    if (run := history.last_erasure()) is None or run.contract_digest == bundle.digest:
        return
    for kind, names in (ledger.contract(run.contract_digest) or {}).get("subjects", {}).items():
        named = set(map(str.lower, bundle.ingestion.subject_columns.get(kind.lower(), ())))
        left_out = [name for name in names if name in table.schema and name.lower() not in named]
        if left_out and kind.lower() in kinds:
            raise ErasureError(
                f"a {kind} was erased from {bundle.target} by {left_out[0]}, which subjects no longer "
                "names, so this load could bring them back. Name it again, or first erase everyone again by "
                "the columns that it names now"
            )
