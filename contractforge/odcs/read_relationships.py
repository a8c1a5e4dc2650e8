"""`relationships` as references."""

from __future__ import annotations

from collections.abc import Sequence

from open_data_contract_standard.model import Relationship

from contractforge.odcs import custom
from contractforge.odcs.notes import UnenforceableError
from contractforge.odcs.rule_set import THIS_TABLE, RuleSet, quoted
from contractforge.odcs.tables import Field, Table, find_table
from contractforge.sql.types import NUMBER_KINDS


def column_at(reference: str, beside: Table, tables: Sequence[Table]) -> tuple[Table, Field]:
    """The column that `table.column` or `schema/<id>/properties/<id>` names. Raises UnenforceableError."""
    if "#" in reference:
        raise UnenforceableError(f"{reference} is in another file")
    parts = reference.strip("/").split("/")
    readings = [(parts[1], parts[3])] if len(parts) == 4 and parts[::2] == ["schema", "properties"] else []
    readings += [(reference[:at], reference[at + 1 :]) for at, char in enumerate(reference) if char == "."]
    found = [(table, column) for name, column in readings if (table := find_table(name, beside, tables))]
    for table, column in found:
        if field := table.find(column):
            return table, field
    if found:
        raise UnenforceableError(f"{found[0][0].name} has no column {found[0][1]}")
    raise UnenforceableError(f"{reference} is not a column of an imported table")


def _listed(references: str | list[str] | None) -> list[str]:
    return [references] if isinstance(references, str) else references or []


def _columns_at(references: list[str], rules: RuleSet) -> tuple[Table, list[Field]]:
    found = [column_at(each, rules.table, rules.tables) for each in references]
    if len({table for table, _ in found}) != 1:
        raise UnenforceableError("one side of it names several tables")
    return found[0][0], [field for _, field in found]


def add_relationships(rules: dict[Table, RuleSet], table: Table) -> None:
    own = rules[table]
    entries: list[tuple[Relationship, Field | None]] = [(each, None) for each in table.written.relationships or ()]
    entries += [(each, field) for field in table.fields for each in field.written.relationships or ()]
    for written, field in entries:
        # On a column, each item of a list is a reference of its own.
        for to in [[each] for each in _listed(written.to)] if field else [_listed(written.to)]:
            start = f"{table.name}.{field.name}" if field else ", ".join(_listed(written.from_))
            with own.or_listed(f"the relationship from {start} to {', '.join(to)}"):
                if written.type not in (None, "foreignKey"):
                    raise UnenforceableError(f"its type is {written.type}, not foreignKey")
                holder, fields = (table, [field]) if field else _columns_at(_listed(written.from_), own)
                _add(rules[holder], fields, to, custom.value_of(written, custom.TABLE))


def _add(rules: RuleSet, fields: list[Field], to: list[str], full_name: object) -> None:
    if len(fields) != len(to):
        raise UnenforceableError("its two sides differ in their number of columns")
    columns = [each.name for each in fields]
    if isinstance(full_name, str) and all(each.startswith(f"{full_name.rpartition('.')[2]}.") for each in to):
        name, keys = full_name, [each.partition(".")[2] for each in to]
    else:
        other, referenced = _columns_at(to, rules)
        for ours, theirs in zip(fields, referenced, strict=True):
            if ours.type != theirs.type and not (ours.type.kind in NUMBER_KINDS and theirs.type.kind in NUMBER_KINDS):
                raise UnenforceableError(f"{ours.name} is {ours.type}, and {theirs.name} is {theirs.type}")
        name, keys = str(other.target), [each.name for each in referenced]
        if other is rules.table:
            return rules.add_query(f"{'_'.join(columns)}_references", _orphans(columns, keys))
        rules.read(other)
    entry = {"columns": columns, "table": name} | ({"to": keys} if keys != columns else {})
    references = rules.values.setdefault("references", [])
    if entry not in references:
        is_second = any(each.get("columns") == columns for each in references)
        references.append(entry | ({"name": rules.name(f"{'_'.join(columns)}_in_{name}")} if is_second else {}))
    return None


def _orphans(columns: list[str], keys: list[str]) -> str:
    """A query for rows without a parent in their own table. The parent may arrive in the same load."""
    ours = [f"child.{quoted(name)}" for name in columns]
    joined = " AND ".join(f"{column} = parent.{quoted(key)}" for column, key in zip(ours, keys, strict=True))
    return (
        f"SELECT {', '.join(ours)} FROM {THIS_TABLE} AS child\nLEFT ANTI JOIN {THIS_TABLE} AS parent ON {joined}\n"
        f"WHERE {' AND '.join(f'{each} IS NOT NULL' for each in ours)}"
    )
