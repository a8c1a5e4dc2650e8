"""`subjects`: which tables an erasure reaches, and which may hold personal data without naming a subject column."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.change_checks import mirrors_its_source
from contractforge.contracts.loading import Loader
from contractforge.contracts.names import TableName, split_name
from contractforge.errors import Problem


@dataclass(frozen=True)
class Uncovered:
    """A bundle whose table may hold people of a kind for which it names no column."""

    bundle: Bundle
    cause: str
    is_derived: bool = False

    @property
    def is_computed_again(self) -> bool:
        """Whether the table's next run drops the rows that it derived from rows since erased upstream."""
        ingestion = self.bundle.ingestion
        follows = ingestion.refresh or mirrors_its_source(ingestion)
        return self.is_derived and bool(follows or ingestion.mode.traits.replaces_all_rows)


def kinds_in(bundles: Iterable[Bundle]) -> list[str]:
    return sorted({kind for bundle in bundles for kind in bundle.ingestion.subject_columns})


def bundles_with_subjects(loader: Loader) -> list[Bundle]:
    """The whole project's valid bundles that have `subjects`, whatever the loader's path selects."""
    entries = map(loader.entry, loader.project.mentioning("subjects"))
    return [entry.bundle for entry in entries if entry.bundle and entry.bundle.ingestion.subject_columns]


def uncovered(bundles: Sequence[Bundle], kind: str) -> Iterator[Uncovered]:
    """`subjects: {}` says that a table holds nobody, so what is derived from it alone is not listed."""
    with_subjects = {b.target: b for b in bundles if kind in b.ingestion.subject_columns}
    waiting = [b for b in bundles if kind not in b.ingestion.subject_columns]
    personal = set(with_subjects)
    while found := [each for bundle in waiting if (each := _as_uncovered(bundle, kind, with_subjects, personal))]:
        yield from found
        waiting = [bundle for bundle in waiting if all(bundle is not each.bundle for each in found)]
        personal |= {each.bundle.target for each in found if not each.bundle.ingestion.disclaims(kind)}


def _as_uncovered(
    bundle: Bundle, kind: str, with_subjects: dict[TableName, Bundle], personal: set[TableName]
) -> Uncovered | None:
    if other := with_subjects.get(bundle.target):
        return Uncovered(bundle, f"holds {other.stem}'s people, and {bundle.stem} loads it too")
    if origin := next((table for table in (*bundle.reads, bundle.item_table) if table in personal), None):
        return Uncovered(bundle, f"is derived from {origin}", is_derived=True)
    for reference in bundle.ingestion.quality_rules.references:
        parent = with_subjects.get(bundle.consulted_name(split_name(reference.table)))
        named = set(map(str.lower, parent.ingestion.subject_columns[kind])) if parent else set()
        if parent and any(theirs.lower() in named for _, theirs in reference.pairs):
            return Uncovered(bundle, f"references a {kind} in {parent.target}")
    if bundle.annotations and bundle.annotations.pii and not bundle.ingestion.subject_columns:
        return Uncovered(bundle, "holds PII")
    return None


def quoting(bundles: Sequence[Bundle], kinds: Sequence[str]) -> list[Bundle]:
    """Bundles without subjects of these kinds whose query rules read a table with such people.

    Their rules' messages may quote that table's rows.
    """
    personal = {bundle.target for bundle in bundles if bundle.ingestion.subject_columns.keys() & kinds}
    for kind in kinds:
        personal |= {e.bundle.target for e in uncovered(bundles, kind) if not e.bundle.ingestion.disclaims(kind)}
    others = (bundle for bundle in bundles if not bundle.ingestion.subject_columns.keys() & kinds)
    return [each for each in others if each.ingestion.quality_rules.queries and personal.intersection(each.rule_tables)]


def coverage_warnings(loader: Loader) -> list[Problem]:
    """A warning for each chosen bundle that an erasure can't reach. A project without `subjects` gets none."""
    if not (kinds := kinds_in(bundles_with_subjects(loader))):
        return []
    bundles = [entry.bundle for entry in map(loader.entry, loader.project.bundle_files) if entry.bundle]
    chosen = {entry.stem for entry in loader.chosen()}
    warnings: dict[tuple[str, str], Problem] = {}
    for kind in kinds:
        for each in uncovered(bundles, kind):
            bundle = each.bundle
            if bundle.stem in chosen and not bundle.ingestion.disclaims(kind):
                message = (
                    f"{bundle.target} {each.cause} but names no {kind}, so an erasure can't reach it. "
                    f"Write subjects: {{{kind}: COLUMN}}, or {{{kind}: []}} if it holds nobody"
                )
                warnings.setdefault((bundle.stem, each.cause), bundle.locator.problem(["target"], message))
    return list(warnings.values())
