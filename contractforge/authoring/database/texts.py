"""A plan as the text of a bundle's files."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from contractforge.authoring.database import record
from contractforge.authoring.database.planning import Plan, PlannedColumn
from contractforge.authoring.database.references import PlannedReference
from contractforge.authoring.database.yaml_lines import WIDTH, comma_lines, comment_lines, flow, scalar
from contractforge.sql.types import quoted_field_name


def misfit_note(column: PlannedColumn) -> str:
    return f"The column {column.source.name!r} has {column.misfit}, so it is read as {column.type}."


def ingestion_lines(plan: Plan, references: Sequence[PlannedReference], connection_path: str) -> list[str]:
    return [
        *(line for caution in plan.table.cautions for line in comment_lines(caution)),
        *_source(plan, connection_path),
        f"target: {flow(dict(zip(('catalog', 'schema', 'table'), plan.target.parts, strict=True)))}",
        "",
        *_mode(plan),
        "",
        *_columns(plan),
        "",
        *_rules(references),
        "",
        *_record(plan),
    ]


def _source(plan: Plan, connection_path: str) -> Iterator[str]:
    is_plain = re.fullmatch(r"project://[\w./-]+", connection_path)
    yield from ("source:", "  type: connection")
    yield f"  connection_path: {connection_path if is_plain else scalar(connection_path)}"
    if plan.query:
        yield "  # A query, since a contract can't spell one of these names or tell two of them apart."
    yield f"  query: {scalar(plan.query)}" if plan.query else f"  table: {scalar(str(plan.table.name))}"
    misfits = [column for column in plan.columns if column.misfit]
    if not misfits:
        return
    yield "  read:"
    yield from (line for column in misfits for line in comment_lines(misfit_note(column), "    "))
    fields = [
        f"{quoted_field_name(each.name if plan.query else each.source.name)} {each.type}" for each in plan.columns
    ]
    if all(map(str.isprintable, fields)):
        yield from ("    schema: >-", *comma_lines(fields, "      "))
    else:
        yield f"    schema: {scalar(', '.join(fields))}"


def _mode(plan: Plan) -> Iterator[str]:
    if plan.mode_reason:
        yield from comment_lines(f"{plan.mode_reason}, so each load replaces all rows.")
    yield f"mode: {plan.mode}"
    if plan.key:
        yield from (f"merge_keys: {flow(plan.key)}", "detect_deletes: true")
    yield "allow_empty: true"
    if mark := plan.watermark:
        yield from comment_lines(
            f"{mark.column} may be a watermark, but {mark.doubt}. If every insert and update does set it, "
            "these lines read only the changed rows:"
        )
        yield f"# watermark_columns: {flow([mark.column])}"
        yield "# watermark_lookback: 1 hour"


def _columns(plan: Plan) -> Iterator[str]:
    if not plan.query and (renamed := [each for each in plan.columns if each.name != each.source.name]):
        yield "column_mapping:"
        yield from (f"  {scalar(each.source.name)}: {scalar(each.name)}" for each in renamed)
    yield "columns:"
    for each in plan.columns:
        kind = str(each.type)
        yield f"  {scalar(each.name)}: {kind if each.source.nullable else f'{{type: {scalar(kind)}, nullable: false}}'}"


def _rules(references: Sequence[PlannedReference]) -> Iterator[str]:
    rules = [each.rule for each in references if each.rule]
    yield "quality_rules:"
    for each in references:
        if each.left_out_because:
            yield from comment_lines(f"No rule for the foreign key {each.foreign_key}: {each.left_out_because}.", "  ")
    yield from ["  references:"] if rules else []
    yield from (f"    - {flow(rule.model_dump(exclude_defaults=True))}" for rule in rules)
    yield "  max_removed_ratio: 0.5"
    if rules:
        yield "  # Tables are read one after another, so a new row may arrive a load before the row that it references."
    yield f"  severities: {{{'references: warn, ' * bool(rules)}max_removed_ratio: warn}}"


def _record(plan: Plan) -> Iterator[str]:
    found = record.Record.of(plan.table)
    yield "# The table as init found it. Only init --check reads this."
    yield from ("_metadata:", f"  {record.KEY}:")
    yield f"    table: {scalar(found.table)}"
    columns = [f"{scalar(name)}: {scalar(text)}" for name, text in found.columns.items()]
    if len(line := f"    columns: {{{', '.join(columns)}}}") <= WIDTH:
        yield line
    else:
        first, *others = comma_lines(columns, " " * 7)
        yield "    columns:"
        yield "\n".join([f"      {{{first.lstrip()}", *others]) + "}"
    yield from [f"    key: {flow(found.key)}"] if found.key else []
    yield from ["    references:"] if found.references else []
    yield from (f"      - {flow(each.model_dump())}" for each in found.references)


def annotations_lines(plan: Plan) -> list[str]:
    description = (plan.table.comment or "").strip() or f"Loaded from {plan.table.name}."
    lines = ["table:", f"  description: {scalar(description)}"]
    noted = [each for each in plan.columns if each.pii or (each.source.comment or "").strip()]
    if any(each.pii for each in noted):
        lines += [
            "",
            "# Each pii is a guess from the column's name or its first values. Check them, and the other columns.",
        ]
    lines += ["columns:"] if noted else []
    for each in noted:
        lines.append(f"  {scalar(each.name)}:")
        if comment := (each.source.comment or "").strip():
            lines.append(f"    description: {scalar(comment)}")
        if each.pii:
            lines.append(f"    pii: {{type: {each.pii}, sensitivity: restricted}}")
    return lines
