"""What the standard's own fields say about each table, as the keys of a bundle."""

from __future__ import annotations

from collections.abc import Sequence

from pydantic import BaseModel

from contractforge.odcs import custom
from contractforge.odcs.notes import Notes
from contractforge.odcs.read_constraints import Value, add_constraints
from contractforge.odcs.read_governance import annotations_of, grants_of, operations_of
from contractforge.odcs.read_quality import add_quality
from contractforge.odcs.read_relationships import add_relationships
from contractforge.odcs.remainder import Values
from contractforge.odcs.rule_set import RuleSet
from contractforge.odcs.standard import Contract
from contractforge.odcs.tables import Table
from contractforge.odcs.yaml_text import filled

PRIMARY_KEY = "primary_key"
"""Not a bundle's key: it becomes `grain` or `merge_keys`."""

_ELEMENT = {"id", "name", "physicalName", "physicalType", "logicalType", "properties", "quality"}
_DESCRIBED = {"description", "businessName", "synonyms", "deprecated", "tags", "relationships"}
_READ_IN_PARTS = _ELEMENT | {"logicalTypeOptions", "required", "unique", "enum", "items", "map"}
_READ_IN_COLUMNS = _READ_IN_PARTS | _DESCRIBED | {
    "primaryKey", "primaryKeyPosition", "partitioned", "partitionKeyPosition", "classification", "criticalDataElement",
    "semanticType",
}  # fmt: skip
_READ_IN_CONTRACTS = {
    "apiVersion", "kind", "schema_", "servers", "domain", "tags", "team", "roles", "support", "slaProperties",
    "slaDefaultElement", "description",
}  # fmt: skip
_IDENTITY = {"id", "name", "version", "status"}


def purpose_of(contract: Contract) -> str | None:
    return contract.description.purpose if contract.description else None


def describes_project(contract: Contract) -> bool:
    """Whether the contract's description is the project's, as in an export of several bundles."""
    return len(contract.schema_ or ()) > 1 and custom.value_of(contract, custom.PROJECT) is not None


def _leave_unread(element: BaseModel, read: set[str], place: str, notes: Notes) -> None:
    for key, value in element:
        if key == "customProperties":
            value = [each for each in value or () if not (each.property or "").startswith(custom.BUNDLE)]
        if key not in read and value and value != -1:
            notes.leave(key, place)


def _add_rules(rules: RuleSet) -> None:
    table = rules.table
    for field in table.fields:
        for value in Value.of(field).with_parts():
            add_constraints(rules, value)
            add_quality(rules, value.written.quality, value)
            read = _READ_IN_COLUMNS if value.column else _READ_IN_PARTS
            _leave_unread(value.written, read, f"{table.name}.{value.label}", rules.notes)
    add_quality(rules, table.written.quality)


def _values(rules: RuleSet) -> Values:
    table, contract, notes = rules.table, rules.table.contract, rules.notes
    _leave_unread(table.written, _ELEMENT | _DESCRIBED, table.name, notes)
    _leave_unread(contract, _READ_IN_CONTRACTS | (_IDENTITY if table.remainder else set()), "the contract", notes)
    if contract.description:
        _leave_unread(contract.description, {"purpose"}, "the contract's description", notes)
    operations, layout = operations_of(rules), filled({"partition_columns": table.partitions})
    if len(table.partitions) == len(table.fields) > 0:
        notes.leave("partitioned (a table can't be partitioned by all of its columns)", table.name)
        layout = {}
    elif any(table.schema[name].type.is_nested for name in table.partitions):
        notes.leave("partitioned (a nested column can't be a partition)", table.name)
        layout = {}
    columns = {
        each.name: {"type": str(each.type)} | ({"nullable": False} if each.written.required else {})
        for each in table.fields
    }
    return filled(
        {
            "description": None if describes_project(contract) else purpose_of(contract),
            "domain": contract.domain,
            "target": {"table": table.target.table},
            PRIMARY_KEY: table.primary_key,
            "grain": rules.values.pop("grain", None),
            "columns": columns,
            "quality_rules": rules.values,
            "extensions": filled({"databricks": layout}),
            "annotations": annotations_of(table),
            "operations": operations,
            "access": filled({"grants": grants_of(table, notes)}),
        }
    )


def read_tables(tables: Sequence[Table], notes: Notes) -> dict[Table, Values]:
    rules = {table: RuleSet(table, tables, notes) for table in tables}
    for table in tables:  # first, so that a dependency cycle drops a query rule and keeps the reference
        add_relationships(rules, table)
    for table in tables:
        _add_rules(rules[table])
    return {table: _values(rules[table]) for table in tables}
