"""The tables that an erasure covers: the bundles' targets, and their shadows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from contractforge.contracts.bundle import Bundle, Shadow
from contractforge.contracts.column_changes import renames
from contractforge.contracts.names import TableName, checked_part
from contractforge.errors import PrivilegeError
from contractforge.ingestion.table_properties import SHADOW_PROPERTY
from contractforge.ledger.column_lineage import ColumnLineage
from contractforge.ledger.history import History
from contractforge.ledger.ledger import Ledger
from contractforge.ledger.rows import RunRow
from contractforge.storage.base import ListingStore, Store

Ledgers = Callable[[tuple[str, str]], Ledger]


@dataclass(frozen=True)
class Subject:
    kind: str
    column: str
    bundle: Bundle
    names: frozenset[str]
    """In lower case, every name that the column has had."""


@dataclass(frozen=True)
class Target:
    """A table, together with the bundles that load it and share one set of control tables."""

    bundle: Bundle
    """The first of the bundles."""
    subjects: tuple[Subject, ...]
    ledger: Ledger

    @property
    def name(self) -> TableName:
        return self.bundle.target

    @property
    def identifying_names(self) -> set[str]:
        """Every name that its subject columns have had, in lower case."""
        return {name for subject in self.subjects for name in subject.names}

    @property
    def register_home(self) -> tuple[str, str]:
        return self.bundle.environment.evidence_home


def targets_of(bundles: Sequence[Bundle], kinds: Sequence[str], store: Store, ledgers: Ledgers) -> list[Target]:
    grouped: dict[tuple[TableName, tuple[str, str]], list[Bundle]] = {}
    for bundle in (*bundles, *_shadows(bundles, store, ledgers)):
        grouped.setdefault((bundle.target, bundle.evidence_home), []).append(bundle)
    return [
        Target(sharing[0], tuple(subjects_of(sharing, kinds, ledgers(home))), ledgers(home))
        for (_, home), sharing in grouped.items()
    ]


def subjects_of(bundles: Sequence[Bundle], kinds: Sequence[str], ledger: Ledger) -> Iterator[Subject]:
    lineage = ColumnLineage(History(ledger.tables, str(bundles[0].target), None, None))
    for bundle in bundles:
        for kind in kinds:
            for column in bundle.ingestion.subject_columns.get(kind, ()):
                former = (old for old, new in renames(bundle.ingestion) if new.lower() == column.lower())
                yield Subject(kind, column, bundle, frozenset(lineage.aliases([column, *former])))


def _shadows(bundles: Sequence[Bundle], store: Store, ledgers: Ledgers) -> Iterator[Bundle]:
    """The bundles' shadows. A dropped shadow counts too, since its control tables may still hold rejected rows."""
    assert isinstance(store, ListingStore)
    for catalog in sorted({bundle.target.catalog for bundle in bundles}):
        own = [each for each in bundles if each.target.catalog == catalog]
        runs = ledgers(own[0].evidence_home).tables.name(RunRow.table).table
        for schema in _valid(store.schemas(catalog, {runs, *(bundle.target.table for bundle in own)})):
            tables = set[str]()
            with suppress(PrivilegeError):  # the plan says that what this principal can't read isn't found
                tables.update(store.tables(catalog, schema))
            for bundle in (each for each in own if schema not in (each.target.schema, each.evidence_home[1])):
                shadow = replace(bundle, shadow=Shadow(schema, frozenset([bundle.target]), bundle.digest))
                if _exists(shadow, tables, store, ledgers):
                    yield shadow


def _exists(shadow: Bundle, tables_in_its_schema: set[str], store: Store, ledgers: Ledgers) -> bool:
    with suppress(PrivilegeError):
        if shadow.target.table in tables_in_its_schema and (table := store.open(shadow.target)):
            return SHADOW_PROPERTY in table.properties
        return _has_runs(ledgers(shadow.evidence_home), shadow, tables_in_its_schema)
    return False


def _has_runs(ledger: Ledger, shadow: Bundle, tables_in_its_schema: set[str]) -> bool:
    runs = ledger.tables.name(RunRow.table)
    may_exist = runs.catalog != shadow.target.catalog or runs.table in tables_in_its_schema
    return may_exist and bool(ledger.tables.read(RunRow, target_table=str(shadow.target), bundle=shadow.stem, limit=1))


def _valid(names: Sequence[str]) -> Iterator[str]:
    for name in names:
        with suppress(ValueError):
            yield checked_part(name)
