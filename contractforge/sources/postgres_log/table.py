"""What PostgreSQL's catalog says about the followed table, and whether its log has all of its changes."""

from __future__ import annotations

from dataclasses import dataclass, replace

from contractforge.errors import SourceRefusedError
from contractforge.sources.databases.postgres import find_table
from contractforge.sources.postgres_log.connecting import Session

_COLUMNS = """
    SELECT attnum, attname, atttypid::int8, xmin::text::int8, atthasmissing OR attname IN (
        SELECT attname FROM pg_partition_tree(%s::oid) JOIN pg_attribute ON attrelid = relid WHERE atthasmissing
    ), attgenerated <> '', attgenerated = 'v'
    FROM pg_attribute WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_PARTS = """
    SELECT c.oid::int8, c.oid::regclass::text, c.relfilenode::int8, c.relkind = 'r' AND c.relpersistence = 'p',
        c.relreplident = 'f', ARRAY(
            SELECT a.attname::text FROM pg_index i JOIN pg_attribute a
                ON a.attrelid = i.indrelid AND a.attnum = ANY ((i.indkey::int2[])[0:i.indnkeyatts - 1])
            WHERE i.indrelid = c.oid AND i.indimmediate AND i.indisvalid
                AND (c.relreplident = 'd' AND i.indisprimary OR c.relreplident = 'i' AND i.indisreplident)
            ORDER BY a.attnum
        )
    FROM pg_class c
    WHERE c.relkind <> 'p' AND c.oid IN (SELECT %s::oid UNION SELECT relid::oid FROM pg_partition_tree(%s::oid))
    ORDER BY c.oid
"""
_UNIQUE_INDEXES = """
    SELECT ARRAY(
        SELECT attname::text FROM pg_attribute
        WHERE attrelid = indrelid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]) ORDER BY attnum
    ), indimmediate, indisprimary
    FROM pg_index WHERE indrelid = %s AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
    ORDER BY indexrelid
"""
_USED_TYPES = """
    WITH RECURSIVE used(oid) AS (
        SELECT atttypid FROM pg_attribute WHERE attrelid = %s AND attnum > 0
        UNION SELECT coalesce(atttypid, greatest(t.typbasetype, t.typelem))
        FROM pg_type t JOIN used USING (oid) LEFT JOIN pg_attribute ON attrelid = t.typrelid AND attnum > 0
    )
"""
_COMPOSITE_TYPES = f"""{_USED_TYPES}
    SELECT t.oid::text, string_agg(attnum::text, ' ' ORDER BY attnum) FROM pg_type t JOIN used USING (oid)
    JOIN pg_attribute ON attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped GROUP BY t.oid
"""
_ENUM_LABELS = f"""{_USED_TYPES}
    SELECT left(md5(e.oid || ' ' || enumlabel), 8) FROM pg_enum e JOIN used ON used.oid = enumtypid ORDER BY e.oid
"""


@dataclass(frozen=True)
class Attribute:
    number: int
    name: str
    type_id: int
    version: int
    """The transaction that last altered the column."""
    has_unstored_default: bool
    """The column was added with a default, which older rows show without having been rewritten."""
    is_generated: bool
    is_virtual: bool


@dataclass(frozen=True)
class Part:
    """The table itself, or one of its partitions."""

    id: int
    name: str
    file: int
    is_logged: bool
    logs_old_rows: bool
    identity: list[str]


@dataclass(frozen=True)
class UniqueIndex:
    columns: list[str]
    is_immediate: bool
    is_primary: bool


@dataclass(frozen=True)
class SourceTable:
    id: int
    name: str
    """With its schema, and quoted where SQL needs that."""
    is_partitioned: bool
    attributes: list[Attribute]
    dropped_columns: int
    parts: list[Part]
    unique_indexes: list[UniqueIndex]
    enum_labels: list[str]
    """A digest of each enum label that a column may hold."""
    composite_types: dict[str, str]
    """The field numbers of each composite type that a column may hold, by the type's OID."""
    needs_generated_published: bool
    """From PostgreSQL 18 on, a table can't be updated if its replica identity has an unpublished generated column."""

    @property
    def logs_old_rows(self) -> bool:
        return all(part.logs_old_rows for part in self.parts)

    def logs_old(self, column: str) -> bool:
        """Whether a deletion has the column's value."""
        return all(part.logs_old_rows or column in part.identity for part in self.parts)

    @property
    def full_identity_sql(self) -> str:
        names = [part.name for part in self.parts if not part.logs_old_rows] if self.is_partitioned else []
        others = f", and likewise for its partitions, such as {names[0]}" if names else ""
        caution = ""
        if self.needs_generated_published:
            caution = (
                " (only if its generated columns are stored, and its publications have publish_generated_columns = "
                "stored, or the server will refuse its updates)"
            )
        return f"ALTER TABLE {self.name} REPLICA IDENTITY FULL{others}{caution}"

    @property
    def generated_in_identity(self) -> list[Attribute]:
        """The generated columns that a publication must include, or the server refuses updates and deletes."""
        generated = (each for each in self.attributes if each.is_generated and self.needs_generated_published)
        return [each for each in generated if any(p.logs_old_rows or each.name in p.identity for p in self.parts)]

    def without_files(self) -> SourceTable:
        return replace(self, parts=[replace(part, file=0) for part in self.parts])


def describe_table(session: Session, written: str) -> SourceTable:
    [(table_id, name, kind, numbered, has_children, hides_rows)] = session.rows(
        "SELECT c.oid::int8, format('%%I.%%I', nspname, relname), relkind, relnatts,"
        " EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid), row_security_active(c.oid)"
        " FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = %s::regclass",
        find_table(lambda query: list(session.rows(query)[0]), written),
    )
    if kind not in "rp":
        raise _refusal(name, "is not a table, so the log has none of its rows; use type: postgres")
    if has_children and kind == "r":
        raise _refusal(name, "has tables that inherit from it, whose changes are logged apart; use type: postgres")
    if hides_rows:
        raise _refusal(name, "has row-level security, which would hide rows from a snapshot; give the user BYPASSRLS")
    attributes = [Attribute(*row) for row in session.rows(_COLUMNS, table_id, table_id)]
    parts = [Part(*row) for row in session.rows(_PARTS, table_id, table_id)]
    indexes = [UniqueIndex(*row) for row in session.rows(_UNIQUE_INDEXES, table_id)]
    labels = [label for (label,) in session.rows(_ENUM_LABELS, table_id)]
    table = SourceTable(
        table_id,
        name,
        is_partitioned=kind == "p",
        attributes=attributes,
        dropped_columns=numbered - len(attributes),
        parts=parts,
        unique_indexes=indexes,
        enum_labels=labels,
        composite_types=dict(session.rows(_COMPOSITE_TYPES, table_id)),
        needs_generated_published=session.version >= 180000 and any(each.is_generated for each in attributes),
    )
    _require_logged(table)
    return table


def _require_logged(table: SourceTable) -> None:
    if virtual := next((each.name for each in table.generated_in_identity if each.is_virtual), None):
        raise _refusal(
            table.name,
            f"has the virtual column {virtual} in its replica identity, and PostgreSQL refuses updates and deletes of "
            "such a table once it is published; give it a primary key, and REPLICA IDENTITY DEFAULT",
        )
    for part in table.parts:
        if not part.is_logged:
            raise _refusal(part.name, "is unlogged or foreign, so the log has none of its rows; use type: postgres")
        if not (part.logs_old_rows or part.identity):
            raise _refusal(
                part.name,
                "has no replica identity, and PostgreSQL refuses updates and deletes of such a table once it is "
                f"published; give it a primary key that is not deferrable, or run {table.full_identity_sql}",
            )


def _refusal(name: str, fault: str) -> SourceRefusedError:
    return SourceRefusedError(f"source.table: {name} {fault}")
