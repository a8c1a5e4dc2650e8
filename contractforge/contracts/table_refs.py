"""Turning `layer.table` references into the names of tables."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from contractforge.contracts.assembly import draft_from_files
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.ingestion import Target
from contractforge.contracts.names import NamePart, TableName
from contractforge.contracts.placeholders import fill
from contractforge.contracts.project import Project
from contractforge.contracts.sources import Family, Source, TableRef

_LAYER: TypeAdapter[str] = TypeAdapter(NamePart)


def layer_and_target(data: Mapping[str, Any]) -> tuple[str, TableName] | None:
    """What a bundle means to write, as far as that can be told even if the rest of it is invalid."""
    try:
        layer, target = _LAYER.validate_python(data.get("layer") or "bronze"), Target.model_validate(data.get("target"))
    except ValueError:
        return None
    return layer, TableName(target.catalog, target.schema_name or layer, target.table)


class TableRefs:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._known: dict[Path, tuple[str, TableName] | None] = {}

    def _targets(self, layer: str, table: str) -> set[TableName]:
        candidates = self._project.mentioning(table)
        for files in candidates:
            if files.path not in self._known:
                self._known[files.path] = layer_and_target(draft_from_files(files, self._project).data)
        known = (self._known[files.path] for files in candidates)
        return {found[1] for found in known if found and (found[0], found[1].table) == (layer, table)}

    def _name(self, ref: TableRef, bundle: Bundle) -> TableName:
        own, own_layer = bundle.written_target, bundle.ingestion.layer
        layer = ref.layer or own_layer
        candidates = sorted(self._targets(layer, ref.table))
        if len(candidates) > 1 and not ref.schema_name:
            raise ValueError(f"{layer}.{ref.table} could be {' or '.join(map(str, candidates))}; write the full name")
        layered = own.schema == own_layer or own.schema.endswith(f"_{own_layer}")
        schema = own.schema.removesuffix(own_layer) + layer if layered else own.schema
        name = candidates[0] if len(candidates) == 1 else TableName(own.catalog, schema, ref.table)
        return replace(name, catalog=ref.catalog or name.catalog, schema=ref.schema_name or name.schema)

    def resolved_source(self, bundle: Bundle) -> Source:
        source = bundle.ingestion.source
        if source.ref:
            return source.model_copy(update={"ref": None, "table": str(self._name(source.ref, bundle))})

        def resolve(kind: str, name: str) -> str:
            if kind != "table_ref":
                return f"{{{{ {kind}:{name} }}}}"
            layer, table = name.split(".")
            return self._name(TableRef(layer=layer, table=table), bundle).quoted

        if source.family not in (Family.SQL, Family.TABLE):
            return source
        return source.model_copy(update=fill(source.model_dump(include={"query", "table"}, exclude_none=True), resolve))
