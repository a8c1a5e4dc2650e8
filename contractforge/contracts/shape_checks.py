"""What can be told to be wrong with a `shape` without its source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from contractforge.contracts.fields import Finding
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.shape import Shape, steps_of
from contractforge.errors import suggestion


def shape_errors(ingestion: Ingestion) -> Iterator[Finding]:
    if ingestion.reshaping:
        at, shape = ingestion.reshaping
        findings = (*_schemas(shape, list(ingestion.schemas)), *_explosions(shape, ingestion.layer), *_names(shape))
        yield from (([*at, *path], message) for path, message in findings)


def _schemas(shape: Shape, known: Sequence[str]) -> Iterator[Finding]:
    for index, step in enumerate(shape.parse_json):
        if (step.ddl is None) == (step.schema_ref is None):
            yield ["parse_json", index], "give either schema or schema_ref"
        elif step.schema_ref and step.schema_ref not in known:
            yield ["parse_json", index, "schema_ref"], f"schemas has no such entry.{suggestion(step.schema_ref, known)}"
        if step.drop_source and len(steps_of(step.column)) > 1:
            yield ["parse_json", index, "drop_source"], "can drop a column, and this is a field of one"


def _explosions(shape: Shape, layer: str) -> Iterator[Finding]:
    last: str | None = None
    inside: set[str] = set()
    for index, step in enumerate(shape.arrays):
        is_inside = steps_of(step.path)[0].lower() in inside
        if not step.explodes:
            inside |= {step.name.lower()} if is_inside else set()
            continue
        if layer == "bronze" and not shape.allow_cardinality_change_on_bronze:
            yield ["arrays", index, "mode"], "in the bronze layer this needs allow_cardinality_change_on_bronze: true"
        if last and not is_inside and not step.allow_cartesian:
            advice = "use zip_arrays to pair them by position, or set allow_cartesian"
            yield ["arrays", index], f"this would pair every element with every element of {last}; {advice}"
        last, inside = step.path, {step.name.lower()}


def _names(shape: Shape) -> Iterator[Finding]:
    taken: dict[str, str] = {}
    for path, name in shape.listed.items():
        if taken.setdefault(name.lower(), path) != path:
            yield ["columns", path], f"{taken[name.lower()]} is also named '{name}'"
    for index, step in enumerate(shape.zip_arrays):
        if len({name.lower() for name in step.columns.values()}) < len(step.columns):
            yield ["zip_arrays", index, "columns"], "two arrays have the same field name"
