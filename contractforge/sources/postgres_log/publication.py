"""The publication, which decides which changes a slot delivers."""

from __future__ import annotations

from dataclasses import dataclass

from contractforge.errors import ContractForgeError, SourceRefusedError
from contractforge.sources.databases.native_sql import quoted_name
from contractforge.sources.postgres_log.connecting import Session
from contractforge.sources.postgres_log.table import SourceTable

_ACTIONS = ("insert", "update", "delete", "truncate")
_NOT_ALLOWED, _MADE_MEANWHILE = "42501", ("42710", "23505")
_WITH_GENERATED = "publish_generated_columns = stored"
_FAMILY = "SELECT %s::oid UNION SELECT relid::oid FROM pg_partition_ancestors(%s::oid)"
_PUBLICATION = """
    SELECT oid::int8, xmin::text::int8, puballtables, pubviaroot, pubinsert, pubupdate, pubdelete, pubtruncate,
        to_jsonb(p) ->> 'pubgencols' = 's'
    FROM pg_publication p WHERE pubname = %s
"""
_HOLDS = """
    SELECT true FROM pg_publication_tables WHERE pubname = %s AND format('%%I.%%I', schemaname, tablename) = %s
"""
# As JSON, since row filters and column lists came with PostgreSQL 15.
_BY_NAME = f"""
    SELECT oid::int8, to_jsonb(r) ->> 'prqual' IS NOT NULL, to_jsonb(r) -> 'prattrs'
    FROM pg_publication_rel r WHERE prpubid = %s AND prrelid IN ({_FAMILY}) ORDER BY oid
"""
_BY_SCHEMA = f"""
    SELECT oid::int8 FROM pg_publication_namespace
    WHERE pnpubid = %s AND pnnspid IN (SELECT relnamespace FROM pg_class WHERE oid IN ({_FAMILY})) ORDER BY oid
"""


@dataclass(frozen=True)
class Publication:
    name: str
    version: list[int]
    """Changes when the publication is altered or recreated."""
    entries: list[int]
    """The OIDs of the catalog rows that put the table in the publication. Removing and adding it gives a new OID."""
    names_the_table: bool
    column_numbers: list[int] | None
    """The publication's column list for the table, if it has one."""


class NotPublishedError(SourceRefusedError):
    """The publication is missing, or lacks the table."""


def find_publication(session: Session, name: str, table: SourceTable) -> Publication:
    """Raises unless the publication gives every change of the table."""
    altering = f"ALTER PUBLICATION {quoted_name(name)}"
    if not (found := session.rows(_PUBLICATION, name)):
        raise NotPublishedError(_fault(name, "does not exist", _creation(session, name, table)))
    [(number, version, has_all_tables, is_via_root, *actions, has_generated)] = found
    if lacking := [action for action, is_on in zip(_ACTIONS, actions, strict=True) if not is_on]:
        remedy = f"{altering} SET (publish = '{', '.join(_ACTIONS)}')"
        raise SourceRefusedError(_fault(name, f"leaves out {' and '.join(lacking)}", remedy))
    if table.is_partitioned and not is_via_root:
        remedy = f"{altering} SET (publish_via_partition_root = true)"
        raise SourceRefusedError(_fault(name, f"gives the partitions of {table.name} apart", remedy))
    if not session.value(_HOLDS, name, table.name):
        raise NotPublishedError(_fault(name, f"lacks {table.name}", f"{altering} ADD TABLE {table.name}"))
    by_name = session.rows(_BY_NAME, number, table.id, table.id)
    if any(has_filter for _, has_filter, _ in by_name):
        raise SourceRefusedError(
            f"the publication {name} has a row filter for {table.name}; use one without, and filter_expression"
        )
    by_schema = session.rows(_BY_SCHEMA, number, table.id, table.id) if session.version >= 150000 else []
    entries = [row[0] for row in (*by_name, *by_schema)] + [0] * has_all_tables
    listed = next((list(map(int, numbers)) for _, _, numbers in by_name if numbers), None)
    if listed and any(part.logs_old_rows for part in table.parts):
        raise SourceRefusedError(
            f"the publication {name} has a column list for {table.name}, so under REPLICA IDENTITY FULL the server "
            "refuses the table's updates and deletes; use one without, and select_columns"
        )
    if table.generated_in_identity and not (listed or has_generated):
        fault = f"lacks the generated columns of {table.name}, so the server refuses the table's updates and deletes"
        raise SourceRefusedError(_fault(name, fault, f"{altering} SET ({_WITH_GENERATED})"))
    return Publication(name, [number, version], entries, bool(by_name), listed)


def ensure_publication(session: Session, name: str, table: SourceTable) -> Publication:
    """Find or create the bundle's own publication. A publication loses its table when the table is recreated."""
    try:
        return find_publication(session, name, table)
    except NotPublishedError:
        exists = session.rows(_PUBLICATION, name)
    statement = (f"DROP PUBLICATION {quoted_name(name)}; " if exists else "") + _creation(session, name, table)
    try:
        session.rows(statement)
    except ContractForgeError:
        if session.state in (_NOT_ALLOWED, "25006"):
            raise SourceRefusedError(
                f"the user may not publish {table.name}; name a publication in source.publication, or ask the "
                f"database's administrator to run: {statement}"
            ) from None
        if session.state not in _MADE_MEANWHILE:
            raise
    return find_publication(session, name, table)


def has_publication(session: Session, name: str) -> bool:
    return bool(session.rows(_PUBLICATION, name))


def drop_publication(session: Session, name: str) -> None:
    session.rows(f"DROP PUBLICATION IF EXISTS {quoted_name(name)}")


def _creation(session: Session, name: str, table: SourceTable) -> str:
    options = ["publish_via_partition_root = true"] * table.is_partitioned
    options += [_WITH_GENERATED] * (session.version >= 180000)  # also for a column that is yet to be added
    statement = f"CREATE PUBLICATION {quoted_name(name)} FOR TABLE {table.name}"
    return f"{statement} WITH ({', '.join(options)})" if options else statement


def _fault(name: str, fault: str, remedy: str) -> str:
    return f"the publication {name} {fault}; ask the database's administrator to run: {remedy}"
