"""The privileges that bundles need, from their contracts alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.functions import load_functions
from contractforge.contracts.names import TableName, split_name
from contractforge.doctor.set_up import SetUp
from contractforge.doctor.source_tables import source_tables
from contractforge.governance.access_items import desired_access
from contractforge.governance.annotation_plan import Labels, plan_annotations
from contractforge.ledger.rows import ROW_TYPES, QuarantineRow
from contractforge.sql import statements
from contractforge.sql.tables import table_references


@dataclass(frozen=True)
class Securable:
    kind: str
    parts: tuple[str, ...]

    @property
    def parents(self) -> list[Securable]:
        """Its catalog, and then its schema."""
        kinds = ("CATALOG", "SCHEMA")[: len(self.parts) - 1]
        return [Securable(kind, self.parts[:end]) for end, kind in enumerate(kinds, 1)]

    @property
    def name(self) -> str:
        return ".".join(self.parts)

    @property
    def sql(self) -> str:
        return f"{self.kind} {'.'.join(map(statements.name, self.parts))}"

    def __str__(self) -> str:
        return f"{self.kind.lower()} {self.name}"


@dataclass(frozen=True)
class Need:
    on: Securable
    privileges: tuple[str, ...]
    if_absent: tuple[str, ...] | None = None
    """The privileges needed on the parent schema if the securable doesn't exist yet. None if it has to exist."""
    or_else: str | None = None
    """For an optional privilege: what is lost without it. None if runs fail without it."""
    instead: tuple[Need, ...] = ()
    """Alternative needs: if all of them are met, this need is too."""


def _table(name: TableName) -> Securable:
    return Securable("TABLE", name.parts)


def volume_at(path: str) -> Securable | None:
    parts = path.removeprefix("dbfs:").lower().split("/")
    return Securable("VOLUME", tuple(parts[2:5])) if parts[:2] == ["", "volumes"] and len(parts) > 4 else None


def needs_of(set_up: SetUp) -> Iterator[Need]:
    for_access = set_up.options.for_access
    bundles = [bundle for bundle in set_up.bundles if bundle.access or not for_access]
    for home in dict.fromkeys(bundle.evidence_home for bundle in bundles):
        yield from _control_tables(set_up, home)
    for bundle in bundles:
        yield from _access_needs(bundle) if for_access else _load_needs(bundle)
    for table in source_tables(set_up)[0]:
        yield Need(_table(table), ("SELECT",), () if set_up.project_loads(table) else None)


def _control_tables(set_up: SetUp, home: tuple[str, str]) -> Iterator[Need]:
    """The loader creates the control tables, and for each load a staging table in their schema."""
    schema, both, for_access = Securable("SCHEMA", home), ("SELECT", "MODIFY"), set_up.options.for_access
    kinds = [kind for kind in ROW_TYPES if not (for_access and kind is QuarantineRow)]
    names = [set_up.workspace.ledger(home).tables.name(kind.table) for kind in kinds]
    yield Need(schema, ("CREATE TABLE",))
    yield Need(schema, both, instead=tuple(Need(_table(name), both, None if for_access else ()) for name in names))


def _functions(bundle: Bundle) -> list[TableName]:
    is_ignored = bundle.access is None or bundle.access.mode == "ignore"
    return [] if is_ignored else [each.function for each in desired_access(bundle).values() if each.function]


def _load_needs(bundle: Bundle) -> Iterator[Need]:
    annotations = bundle.annotations
    labels = plan_annotations(annotations, Labels((), {}), {}) if annotations and annotations.policy != "ignore" else []
    tagging = ["APPLY TAG"] if any(entry.label.key for entry in labels) else []
    yield Need(_table(bundle.target), ("SELECT", "MODIFY", *tagging), ("CREATE TABLE",))
    for name in _functions(bundle):
        yield Need(Securable("FUNCTION", name.parts), ("EXECUTE",), (), "the access check can't see a function's drift")


def _access_needs(bundle: Bundle) -> Iterator[Need]:
    if bundle.access is None or bundle.access.mode != "apply":
        return
    yield Need(_table(bundle.target), ("SELECT", "MANAGE"), ("SELECT", "MANAGE"))
    defined = load_functions(bundle.root, bundle.environment)
    for name in _functions(bundle):
        securable, function = Securable("FUNCTION", name.parts), defined.find(name, bundle.target)
        yield Need(securable, ("EXECUTE",), ("CREATE FUNCTION",) if function else None)
        if function:
            yield Need(securable, ("MANAGE",), (), "an edit of the function can't be applied")
            for _, parts in table_references(function.body):
                read = defined.real_name(split_name(".".join(parts)), bundle.target)
                yield Need(_table(read), ("SELECT",), ("SELECT",))
