"""The `references` rule: looks up the staged rows' keys in the referenced tables.

Only the missing keys are joined to the rows. Usually there is none, and the rows are neither copied nor reordered.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.names import split_name
from contractforge.contracts.quality import OnQualityFail, Reference
from contractforge.engines.base import Engine, Relation, total_rows
from contractforge.errors import DataError, SourceUnavailableError
from contractforge.ingestion.columns import INTERNAL_PREFIX
from contractforge.ingestion.consulted import Consulted
from contractforge.ingestion.staging import Outcome, Staged, has_outcome, verdict_column
from contractforge.quality.references import UnfitTypesError, matched_values
from contractforge.quality.rule import MissingTableError, blaming_the_contract
from contractforge.sql import build
from contractforge.sql.ranges import Range

_LONGEST_CHAIN = 100


@dataclass(frozen=True)
class _Missing:
    """The keys that a referenced table lacks."""

    keys: Relation
    count: int
    values: Sequence[exp.Expr]
    """The staged rows' key values, in the order of the columns of `keys`."""


class Lookups:
    def __init__(
        self, bundle: Bundle, engine: Engine, consulted: Consulted, staying: Callable[[Relation], Relation | None]
    ) -> None:
        """`staying` picks, from the table's own stored rows, those that the load doesn't replace."""
        self._bundle, self._engine, self._consulted = bundle, engine, consulted
        self._staying = staying

    def settle(self, staged: Staged) -> Staged:
        """Give each `references` rule its verdicts. Until then, every row with a non-null key counts as failing."""
        references = {index: rule.unless_in for index, rule in enumerate(staged.rules) if rule.unless_in}
        if not references:
            return staged
        own = {index: each for index, each in references.items() if self._is_own(each)}
        missing: dict[int, _Missing | None] = dict.fromkeys(own)
        with blaming_the_contract(self._bundle):
            for index, reference in references.items():
                try:
                    if index not in own:
                        missing[index] = self._missing(
                            staged, index, [self._consulted.rows(split_name(reference.table))]
                        )
                except MissingTableError as error:
                    staged = self._without_its_table(staged, index, error)
            return self._within_the_table(staged, own, missing)

    def _is_own(self, reference: Reference) -> bool:
        return self._bundle.consulted_name(split_name(reference.table)) == self._bundle.target

    def _without_its_table(self, staged: Staged, index: int, error: MissingTableError) -> Staged:
        """Fail or warn if the referenced table is missing, since quarantining every row would hide the cause."""
        rule = staged.rules[index]
        if rule.effect(staged.on_fail) is not OnQualityFail.WARN and staged.count(self._engine, staged.breaks(rule)):
            raise SourceUnavailableError(str(self._bundle.locator.problem([*rule.path, "table"], str(error))))
        rules = [
            replace(each, reason=f"not checked: {error}", shown=()) if each is rule else each for each in staged.rules
        ]
        return replace(staged, rules=rules)

    def _within_the_table(
        self, staged: Staged, own: Mapping[int, Reference], missing: dict[int, _Missing | None]
    ) -> Staged:
        """Self-references: a row whose parent in this load is rejected is rejected too, down the whole chain."""
        for _ in range(_LONGEST_CHAIN):
            judged, before = self._with_verdicts(staged, missing), _total(missing)
            for index, reference in own.items():
                missing[index] = self._missing(staged, index, self._own_rows(judged, reference))
            if _total(missing) == before:
                return judged
        raise DataError(
            f"a chain of over {_LONGEST_CHAIN} rows of {self._bundle.target} depends on a row that is missing or "
            "rejected, and nothing was written; mend that row, or accept the rule for this run"
        )

    def _own_rows(self, judged: Staged, reference: Reference) -> list[Relation]:
        is_written = build.all_of([judged.is_accepted, build.negate(judged.is_deletion)])
        new = self._engine.define(build.select(build.columns(judged.data.names), judged.rows.name, where=is_written))
        try:
            stored = self._staying(self._consulted.rows(split_name(reference.table)))
        except MissingTableError:
            stored = None
        return [new, stored] if stored and all(name in stored.schema for _, name in reference.pairs) else [new]

    def _missing(self, staged: Staged, index: int, referenced: Sequence[Relation]) -> _Missing | None:
        rule = staged.rules[index]
        assert rule.unless_in
        names = [f"{INTERNAL_PREFIX}key_{index}_{at}" for at in range(len(rule.unless_in.columns))]
        try:
            sides = [matched_values(rule.unless_in, rule.path, staged.data, rows.schema) for rows in referenced]
        except UnfitTypesError:
            if staged.count(self._engine, staged.breaks(rule)):
                raise
            return None  # a column that has only nulls is read as text
        values = [own for own, _ in sides[0]]
        keys = build.select(dict(zip(names, values, strict=True)), staged.rows.name, where=staged.breaks(rule))
        for rows, pairs in zip(referenced, sides, strict=True):
            present = build.select({name: other for name, (_, other) in zip(names, pairs, strict=True)}, rows.name)
            same = build.all_of(build.equals(build.column(name, "w"), build.column(name, "p")) for name in names)
            keys = build.join(build.select(build.columns(names, "w"), keys, alias="w"), present, "p", same, side="LEFT")
            keys.args["joins"][-1].set("kind", "ANTI")
        found = self._engine.materialize(build.distinct(build.columns(names), keys))
        count = total_rows(self._engine, found)
        return _Missing(found, count, values) if count else None

    def _with_verdicts(self, staged: Staged, missing: Mapping[int, _Missing | None]) -> Staged:
        outputs = build.columns(staged.rows.schema.names)
        for index, found in missing.items():
            is_present = build.is_null(build.column(found.keys.schema.names[0])) if found else build.literal(True)
            outputs[verdict_column(index)] = build.any_of([is_present, build.column(verdict_column(index))])
        query = build.select(outputs, staged.rows.name)
        for index, found in missing.items():
            if found:
                pairs = zip(found.values, build.columns(found.keys.schema.names).values(), strict=True)
                same = build.all_of(build.equals(*pair) for pair in pairs)
                query = build.join(query, found.keys.name, f"{INTERNAL_PREFIX}missing_{index}", same, side="LEFT")
        return replace(staged, rows=self._engine.define(query))


def outside_the_slices(
    engine: Engine, ingestion: Ingestion, staged: Staged, stored: Relation, window: Range | None
) -> Relation:
    """The stored rows that a load in replace mode leaves alone. With tracked files that is all: a file may add rows."""
    names, values = ingestion.slice_columns, build.columns(stored.schema.names, "t")
    if not names or ingestion.source.tracks_files or not all(name in stored.schema for name in names):
        return stored
    if window and not ingestion.replace_by:
        return engine.define(
            build.select(values, stored.name, alias="t", where=build.negate(build.is_true(window.holds())))
        )
    slices = build.select(build.columns(names), staged.rows.name, where=has_outcome(Outcome.CHECKED))
    same = build.all_of(
        build.equals(build.column(name, "t"), build.try_cast(build.column(name, "s"), stored.schema[name].type))
        for name in names
    )
    others = build.join(build.select(values, stored.name, alias="t"), slices, "s", same, side="LEFT")
    others.args["joins"][-1].set("kind", "ANTI")
    return engine.define(others)


def _total(missing: Mapping[int, _Missing | None]) -> int:
    return sum(found.count for found in missing.values() if found)
