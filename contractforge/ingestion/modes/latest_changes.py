"""sequence_by: of a key's changes only the latest is applied, and only if the table has not seen a later one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from contractforge.engines.base import Relation, select_all, total_rows
from contractforge.errors import QualityError, SchemaError
from contractforge.ingestion.columns import INTERNAL_PREFIX
from contractforge.ingestion.fingerprints import as_fingerprint_rows, key_fingerprint
from contractforge.ingestion.modes.batch import Batch, Change
from contractforge.ingestion.modes.upsert import require_one_row_a_key
from contractforge.ingestion.text_order import require_sortable
from contractforge.ledger.history import History
from contractforge.ledger.rows import Counts, FingerprintKind
from contractforge.quality.uniqueness import count_duplicates
from contractforge.sql import build
from contractforge.sql.types import STRING, Column

_RANK, _IS_LATE, _IS_KNOWN, _IS_STORED, _FINGERPRINT = (
    f"{INTERNAL_PREFIX}{name}" for name in ("rank", "is_late", "is_known", "is_stored", "print")
)


def latest_changes(batch: Batch, history: History) -> tuple[Batch, Change]:
    """The batch with one change for each key, and the counts and tombstones of that choice."""
    order = [batch.table[name] for name in batch.ingestion.change_order]
    if not batch.count:
        return batch, Change(None, Counts())
    _require_sortable(batch, order)
    rows = _one_for_each_key(batch, order)
    may_be_late = batch.current and not batch.scope.mirrors
    if batch.current:
        require_one_row_a_key(batch, batch.current)
    if may_be_late:
        rows = batch.engine.materialize(_against_tombstones(batch, _against_stored(batch, rows, order), order, history))
    is_late = build.column(_IS_LATE) if may_be_late else build.literal(False)
    is_known = build.column(_IS_KNOWN) if may_be_late else build.literal(False)
    is_change = build.all_of([batch.is_deletion, build.negate(is_late), build.negate(is_known)])
    chosen, late, deletions = batch.count_where(rows, [build.literal(True), is_late, is_change])

    counts, tombstones = Counts(rows_deduplicated=batch.count - chosen, rows_late_ignored=late), []
    if deletions:
        values = build.call("to_json", build.call("array", *(build.cast(build.column(c.name), STRING) for c in order)))
        deleted = select_all(rows, is_change)
        tombstones.append(
            batch.engine.define(
                as_fingerprint_rows(
                    FingerprintKind.DELETED, deleted, key_fingerprint(batch.table, batch.keys), value=values
                )
            )
        )
    kept = batch.engine.define(
        build.select(build.columns(batch.rows.schema.names), rows.name, where=build.negate(is_late))
    )
    return replace(batch, rows=kept, count=chosen - late, is_known_unique=True), Change(
        None, counts, fingerprint_rows=tombstones
    )


def _require_sortable(batch: Batch, order: Sequence[Column]) -> None:
    for column in order:
        if column.type.is_nested:
            raise SchemaError(f"{column.name} is {column.type}, which has no order; name a plain column in sequence_by")
        if column.type == STRING:
            relations = filter(None, [batch.rows, batch.current and batch.near(batch.current, batch.rows)])
            texts = (build.select({"text": build.column(column.name)}, rows.name) for rows in relations)
            require_sortable(batch.engine, column.name, *texts)


def _first_ranked(batch: Batch, rows: Relation, function: str, terms: Sequence[exp.Expr]) -> Relation:
    values, order = build.columns(rows.schema.names), [build.ordered(term, descending=True) for term in terms]
    rank = build.over(build.call(function), build.columns(batch.keys).values(), order)
    ranked = build.select(values | {_RANK: rank}, rows.name)
    return batch.engine.materialize(build.select(values, ranked, where=build.equals(build.column(_RANK), 1)))


def _one_for_each_key(batch: Batch, order: Sequence[Column]) -> Relation:
    """Each key's latest change. A deletion wins a tie, since it often has the deleted row's sequence value.

    The same change delivered twice is not a tie.
    """
    keys = build.columns(batch.keys)

    def repeated(rows: str | exp.Query) -> int:
        return count_duplicates(batch.engine, build.select(keys, rows))[0]

    if not repeated(batch.rows.name):
        return batch.rows
    terms = [*(build.column(column.name) for column in order), *[batch.is_deletion] * batch.has_deletions]
    latest = _first_ranked(batch, batch.rows, "rank", terms)
    if not repeated(latest.name):
        return latest
    values = [build.comparable(build.column(name), batch.table[name].type) for name in batch.compared]
    versions = build.select(
        keys, latest.name, where=build.negate(batch.is_deletion), group_by=[*keys.values(), *values]
    )
    if ties := repeated(versions):
        names = ", ".join(column.name for column in order)
        raise QualityError(
            f"{ties:,} of the keys have different rows with the same greatest {names}, so none of them is the latest; "
            "add a column to sequence_by, or choose with transform.deduplicate"
        )
    others = [build.comparable(build.column(c.name), c.type) for c in latest.schema]
    return _first_ranked(batch, latest, "row_number", others)


def _is_before(own: Sequence[exp.Expr], other: Sequence[exp.Expr], *, or_equal: exp.Expr) -> exp.Expr:
    """Whether `own` sorts before `other`, or equals it where `or_equal` holds. False if a null decides."""
    pairs = list(zip(own, other, strict=True))
    is_tie = build.all_of([*(build.equals(*pair) for pair in pairs), or_equal])
    return build.is_true(build.any_of([build.lexicographic(exp.LT, pairs), is_tie]))


def _against_stored(batch: Batch, rows: Relation, order: Sequence[Column]) -> Relation:
    """In a replay a stored row wins a tie, since it may be the rejected row's correction."""
    assert batch.current
    own, stored = ([build.column(column.name, side) for column in order] for side in "st")
    loses_ties = build.all_of([build.literal(batch.is_replay), build.negate(batch.is_deletion)])
    flags = {
        _IS_LATE: _is_before(own, stored, or_equal=loses_ties),
        _IS_STORED: build.is_not_null(build.column(batch.keys[0], "t")),
    }
    flagged = build.select(build.columns(rows.schema.names, "s") | flags, rows.name, alias="s")
    near = batch.near(batch.current, rows)
    return batch.engine.define(build.join(flagged, near.name, "t", batch.same_key("s", "t"), side="LEFT"))


def _against_tombstones(batch: Batch, rows: Relation, order: Sequence[Column], history: History) -> exp.Select:
    """A stored row is later than its key's tombstones, so only the other keys are looked up."""
    engine, values = batch.engine, build.columns(rows.schema.names, "s")
    tombstones = engine.materialize(history.fingerprints(engine, FingerprintKind.DELETED))
    if not total_rows(batch.engine, tombstones):
        return build.select(values | {_IS_KNOWN: build.literal(False)}, rows.name, alias="s")
    newest_first = [build.ordered(build.column("sequence"), descending=True)]
    rank = build.over(build.call("row_number"), [build.column("row_fingerprint")], newest_first)
    ranked = build.select(build.columns(tombstones.schema.names) | {_RANK: rank}, tombstones.name)
    texts = build.call("from_json", build.column("sequence_value"), "array<string>")
    typed = {f"v{at}": build.try_cast(build.call("get", texts, at), column.type) for at, column in enumerate(order)}
    last = build.select(
        typed | {_FINGERPRINT: build.column("row_fingerprint")}, ranked, where=build.equals(build.column(_RANK), 1)
    )

    own, deleted = [build.column(column.name, "s") for column in order], list(build.columns(typed, "d").values())
    is_late = _is_before(own, deleted, or_equal=build.negate(batch.is_deletion))
    flags = {
        _IS_LATE: build.any_of([build.column(_IS_LATE, "s"), is_late]),
        _IS_KNOWN: _is_before(own, deleted, or_equal=build.literal(True)),
    }
    fingerprint = build.case(
        (build.negate(build.column(_IS_STORED, "s")), key_fingerprint(batch.table, batch.keys, "s"))
    )
    flagged = build.select(values | flags, rows.name, alias="s")
    return build.join(flagged, last, "d", build.equals(build.column(_FINGERPRINT, "d"), fingerprint), side="LEFT")
