"""Turning `layer.table` references into the names of tables."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from contractforge.contracts.assembly import draft_from_files
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.fields import Finding
from contractforge.contracts.for_each import for_each_of
from contractforge.contracts.ingestion import Target
from contractforge.contracts.names import NamePart, TableName, split_name
from contractforge.contracts.placeholders import as_written, fill
from contractforge.contracts.project import Project
from contractforge.contracts.quality import QualityRules
from contractforge.contracts.sources import Source, TableRef
from contractforge.errors import suggestion

_LAYER: TypeAdapter[str] = TypeAdapter(NamePart)


def layer_and_target(data: Mapping[str, Any]) -> tuple[str, TableName] | None:
    """A bundle's layer and target, if those two keys are valid. The rest of the bundle need not be."""
    try:
        layer, target = _LAYER.validate_python(data.get("layer") or "bronze"), Target.model_validate(data.get("target"))
    except ValueError:
        return None
    return layer, TableName(target.catalog, target.schema_name or layer, target.table)


class TableRefs:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._known: dict[Path, tuple[str, TableName] | None] = {}

    def _loaders_of(self, table: str) -> set[tuple[str, TableName]]:
        """The layer and target of each bundle that loads a table of this name."""
        candidates = self._project.mentioning(table)
        for files in candidates:
            if files.path not in self._known:
                self._known[files.path] = layer_and_target(draft_from_files(files, self._project).data)
        known = (self._known[files.path] for files in candidates)
        return {found for found in known if found and found[1].table == table}

    def _targets(self, layer: str, table: str) -> set[TableName]:
        return {target for its_layer, target in self._loaders_of(table) if its_layer == layer}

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

    def _guess_warning(self, ref: TableRef, bundle: Bundle) -> str | None:
        """A warning if no bundle has that layer and table, so that the schema is a guess."""
        layer = ref.layer or bundle.ingestion.layer
        if ref.schema_name or self._targets(layer, ref.table):
            return None
        if layers := sorted(its_layer for its_layer, _ in self._loaders_of(ref.table)):
            hint = f" Did you mean '{layers[0]}.{ref.table}'?"
        else:
            hint = suggestion(
                ref.table, {files.stem for files in self._project.bundle_files} - {bundle.stem, ref.table}
            )
        name = bundle.real_name(self._name(ref, bundle).parts)
        return f"no bundle here loads {layer}.{ref.table}, so it is taken to be the table {name}.{hint}"

    def resolved_source(self, bundle: Bundle) -> tuple[Source, list[Finding]]:
        """The source with its tables' full names, and a warning for each name that was guessed."""
        source, fallbacks = bundle.ingestion.source, {}
        key = "ref" if source.ref else "query" if source.query else "table"

        def named(ref: TableRef) -> TableName:
            if message := self._guess_warning(ref, bundle):
                fallbacks[message] = ["source", key]
            return self._name(ref, bundle)

        def resolve(kind: str, name: str) -> str:
            if kind != "table_ref":
                return as_written(kind, name)
            layer, table = name.split(".")
            return named(TableRef(layer=layer, table=table)).quoted

        if source.ref:
            source = source.model_copy(update={"ref": None, "table": str(named(source.ref))})
        elif source.reads_warehouse:
            written = source.model_dump(include={"query", "table"}, exclude_none=True)
            source = source.model_copy(update=fill(written, resolve))
        elif for_each := for_each_of(source):
            table = self._referenced(for_each.table, bundle)
            if table == str(bundle.written_target):
                raise ValueError("is this bundle's own table; the items come from another")
            source = source.model_copy(update={"for_each": for_each.model_copy(update={"table": table})})
        return source, [(path, message) for message, path in fallbacks.items()]

    def resolved_rules(self, bundle: Bundle) -> tuple[QualityRules, list[Finding]]:
        """The rules with their tables' full names, and a warning for each name that was guessed. Raises ValueError."""
        rules, guesses = bundle.ingestion.quality_rules, list[Finding]()

        def in_query(index: int, kind: str, name: str) -> str:
            if kind != "table_ref":
                return as_written(kind, name)
            ref = TableRef(layer=name.split(".")[0], table=name.split(".")[1])
            if message := self._guess_warning(ref, bundle):
                guesses.append((["quality_rules", "queries", index, "query"], message))
            return self._name(ref, bundle).quoted

        references = [
            each.model_copy(update={"table": self._referenced(each.table, bundle)}) for each in rules.references
        ]
        queries = [
            each.model_copy(update={"query": fill(each.query, partial(in_query, index))})
            for index, each in enumerate(rules.queries)
        ]
        return rules.model_copy(update={"references": tuple(references), "queries": tuple(queries)}), guesses

    def _referenced(self, written: str, bundle: Bundle) -> str:
        """Resolve a name as SQL would.

        If no bundle loads that table, try the name as `layer.table` or as a bare table name.
        """
        parts = split_name(written)
        name, loaders = bundle.written_target.sibling(parts), self._loaders_of(parts[-1])
        if len(parts) == 3 or name == bundle.written_target or name in (target for _, target in loaders):
            return str(name)
        targets = sorted({target for layer, target in loaders if len(parts) == 1 or layer == parts[0]})
        if len(targets) > 1:
            raise ValueError(f"{written} could be {' or '.join(map(str, targets))}; write the full name")
        return str(targets[0] if targets else name)

    def read_table(self, written: str, bundle: Bundle) -> str:
        """The full name of a table that the source reads, given as a name or as `layer.table`. Raises ValueError."""
        parts = split_name(written)
        name = bundle.written_target.sibling(parts)
        if len(parts) == 2 and bundle.real_name(parts) not in bundle.reads:
            name = self._name(TableRef(layer=parts[0], table=parts[1]), bundle)
        if bundle.real_name(name.parts) not in bundle.reads:
            reads = ", ".join(map(str, bundle.reads)) or "no table by its name"
            raise ValueError(f"the source doesn't read {written}; it reads {reads}")
        return str(name)
