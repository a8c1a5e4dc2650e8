"""PostgreSQL's pg_catalog."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from typing import Any

from contractforge.authoring.database.catalogs.base import Catalog, Listing
from contractforge.authoring.database.catalogs.misfits import Misfit, by_query
from contractforge.authoring.database.tables import ForeignKey, SourceColumn, SourceName, SourceTable, TableKind
from contractforge.errors import SourceRefusedError
from contractforge.sources.databases.native_sql import text_literal
from contractforge.sql.types import MAX_PRECISION, TIMESTAMP_KINDS, Kind, SqlType

_TABLES = """
SELECT n.nspname AS schema, c.relname AS name, c.relkind AS kind, c.relispartition AS is_partition
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
"""
_NAMES = """(
  SELECT json_agg(a.attname ORDER BY k.at) FROM unnest({numbers}) WITH ORDINALITY AS k(number, at)
  JOIN pg_attribute a ON a.attrelid = {table} AND a.attnum = k.number
)"""
# A foreign key to a partitioned table has one child constraint for each partition. Those children are left out.
_TABLE = f"""
SELECT c.relkind AS kind, c.relispopulated AS is_populated, obj_description(c.oid, 'pg_class') AS comment,
  has_schema_privilege(n.oid, 'USAGE') AND NOT EXISTS (
    SELECT FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
      AND NOT has_column_privilege(c.oid, a.attnum, 'SELECT')
  ) AS is_readable,
  row_security_active(c.oid) AS hides_rows,
  c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid) AS is_inherited,
  (
    SELECT json_agg(json_build_array(
      a.attname, format_type(coalesce(nullif(t.typbasetype, 0), t.oid), greatest(a.atttypmod, t.typtypmod)),
      a.attnotnull, col_description(c.oid, a.attnum)
    ) ORDER BY a.attnum)
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
  ) AS columns,
  (
    SELECT json_agg(json_build_array(
      i.indisprimary, {_NAMES.format(numbers="(i.indkey::int2[])[0:i.indnkeyatts - 1]", table="c.oid")}
    ))
    FROM pg_index i
    WHERE i.indrelid = c.oid AND i.indisunique AND i.indisvalid AND i.indpred IS NULL AND i.indexprs IS NULL
  ) AS keys,
  (
    SELECT json_agg(json_build_array(
      {_NAMES.format(numbers="f.conkey", table="c.oid")}, pn.nspname, p.relname,
      {_NAMES.format(numbers="f.confkey", table="p.oid")}
    ) ORDER BY f.conkey, f.conname)
    FROM pg_constraint f JOIN pg_class p ON p.oid = f.confrelid JOIN pg_namespace pn ON pn.oid = p.relnamespace
    WHERE f.conrelid = c.oid AND f.contype = 'f'
      AND NOT EXISTS (SELECT FROM pg_constraint o WHERE o.oid = f.conparentid AND o.conrelid = c.oid)
  ) AS foreign_keys
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
"""
_CAUTIONS = {
    "hides_rows": "Row-level security applies to this login, so a load reads only the rows that it may see.",
    "is_inherited": "Other tables inherit from this one. A load reads their rows too, so its key doesn't hold.",
}


class PostgresCatalog(Catalog):
    def _records(self, query: str) -> list[dict[str, Any]]:
        [(text,)] = self.database.rows(f"SELECT coalesce(json_agg(r), '[]')::text AS records FROM ({query}) AS r")
        records: list[dict[str, Any]] = json.loads(text)
        return records

    def listing(self) -> Listing:
        tables = {SourceName(each["schema"], each["name"]): _kind(each) for each in self._records(_TABLES)}
        [found] = self._records("SELECT current_schemas(false) AS schemas")
        default, *others = found["schemas"] or ["public"]
        return Listing(tables, default, tuple(others))

    def declared(self, name: SourceName) -> SourceTable:
        schema, table = (text_literal(part, "postgres") for part in name.parts)
        found = next(iter(self._records(f"{_TABLE} WHERE n.nspname = {schema} AND c.relname = {table}")), None)
        if found is None:
            raise SourceRefusedError("it has just been dropped")
        if not found["is_readable"]:
            raise SourceRefusedError("the login may not read all of its columns")
        if not found["is_populated"]:
            raise SourceRefusedError("the materialized view has not been refreshed yet")
        # Neither an inheriting table nor a foreign server is held to these constraints.
        is_enforced = not found["is_inherited"] and found["kind"] != "f"
        keys = found["keys"] if is_enforced and found["keys"] else []
        return SourceTable(
            name,
            tuple(
                SourceColumn(column, native, not (required and is_enforced), comment)
                for column, native, required, comment in found["columns"] or ()
            ),
            next((tuple(columns) for is_primary, columns in keys if is_primary), ()),
            tuple(tuple(dict.fromkeys(columns)) for _, columns in keys),
            tuple(
                ForeignKey(tuple(columns), SourceName(*parent), tuple(to))
                for columns, *parent, to in found["foreign_keys"] or ()
            ),
            found["comment"],
            tuple(caution for flag, caution in _CAUTIONS.items() if found[flag]),
        )

    def with_types(self, table: SourceTable) -> SourceTable:
        if not table.has_unusable_names:
            return super().with_types(table)
        pairs = zip(table.columns, self.database.schema_of_query(self.renaming_query(table)), strict=True)
        return replace(table, columns=tuple(replace(column, type=read.type) for column, read in pairs))

    def misfits(self, table: SourceTable) -> dict[str, Misfit]:
        possible = [(column.name, misfit) for column in table.columns for misfit in self._possible_misfits(column)]
        return by_query(self.database, self.quoted(table.name), possible)

    def _possible_misfits(self, column: SourceColumn) -> list[Misfit]:
        value = self.database.quoted(column.name)
        if (size := re.match(r"numeric\((\d+)", column.native_type)) and int(size[1]) > MAX_PRECISION:
            return [Misfit(f"a type of over {MAX_PRECISION} digits")]
        if size and column.type.kind is Kind.DECIMAL:
            return [Misfit("NaN", f"{value} = 'NaN'")]
        if column.type.kind is not Kind.ARRAY:
            return _misfits(value, column.type)
        items = f"SELECT FROM unnest({value}) AS items(item)"
        return [
            Misfit("arrays of several dimensions", f"array_ndims({value}) > 1"),
            Misfit("arrays that don't start at 1", f"array_lower({value}, 1) <> 1"),
            *(
                Misfit(each.what, f"EXISTS ({items} WHERE {each.condition})")
                for each in _misfits("items.item", column.type.items[0])
            ),
        ]

    def exact_text(self, value: str) -> str:
        return f'{value}::text COLLATE "C"'

    def spelled(self, name: str) -> str:
        """Braces are escaped, so that they aren't taken for a placeholder."""
        if "{{" not in name:
            return self.database.quoted(name)
        return "U&" + self.database.quoted(name.replace("\\", "\\\\").replace("{", "\\007B"))


def _kind(record: dict[str, Any]) -> TableKind:
    if record["is_partition"]:
        return TableKind.PARTITION
    return TableKind.TABLE if record["kind"] in "rp" else TableKind.VIEW


def _misfits(value: str, to: SqlType) -> list[Misfit]:
    if to.kind is Kind.DECIMAL:
        number = f"{value}::numeric"
        too_long = f"abs({number}) >= 1e{to.precision - to.scale} OR {number} <> round({number}, {to.scale})"
        return [
            Misfit("NaN or infinity", f"{number}::text IN ('NaN', 'Infinity', '-Infinity')"),
            Misfit(f"numbers too long for {to}", too_long),
        ]
    if to.kind is Kind.DATE:
        return [Misfit("infinity", f"NOT isfinite({value})")]
    if to.kind in TIMESTAMP_KINDS:
        return [Misfit("infinity", f"NOT isfinite({value})"), Misfit("far years", f"{value} >= '290000-01-01'")]
    return []
