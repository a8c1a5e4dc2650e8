"""Running a dlt source or resource without a pipeline. Import this module only once dlt has been imported."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any, cast

from dlt.common.configuration.container import Container
from dlt.common.configuration.resolve import inject_section
from dlt.common.configuration.specs.config_section_context import ConfigSectionContext
from dlt.common.pipeline import StateInjectableContext
from dlt.common.schema import Schema as DltSchema
from dlt.extract import DltResource, DltSource
from dlt.extract.extractors import ImportFileMeta
from dlt.extract.hints import HintsMeta
from dlt.extract.items import TableNameMeta
from dlt.extract.pipe_iterator import PipeIterator
from dlt.extract.reference import SourceFactory
from dlt.extract.source import SourceInjectableContext, SourceSchemaInjectableContext

from contractforge.errors import UsageError, suggestion

_SOURCE_OF_A_LONE_RESOURCE = "contractforge"


def is_a_source_or_resource(found: Any) -> bool:
    """Also true for dlt's own factory functions, such as `rest_api_source`."""
    if isinstance(found, DltResource | DltSource | SourceFactory):
        return True
    is_dlts = inspect.isfunction(found) and found.__module__.startswith("dlt.sources.")
    return is_dlts and found.__annotations__.get("return") in (DltSource, DltResource)


def is_ready_to_run(found: Any) -> bool:
    """Whether the source or resource already has its arguments."""
    return isinstance(found, DltSource) or (
        isinstance(found, DltResource) and (found.args_bound or not callable(found._pipe.gen))
    )


def is_runnable(result: Any) -> bool:
    return isinstance(result, DltResource | DltSource)


def with_state(state: dict[str, Any]) -> AbstractContextManager[object]:
    """A context in which dlt keeps its cursors and its resources' state in this dict."""
    return cast(AbstractContextManager[object], Container().injectable_context(StateInjectableContext(state=state)))


class Extraction:
    def __init__(self, given: DltResource | DltSource, name: str | None) -> None:
        if isinstance(given, DltResource):
            given = DltSource(DltSchema(_SOURCE_OF_A_LONE_RESOURCE), given.section or "", [given])
        names = list(given.resources if name else given.selected_resources)
        if name and name not in names:
            raise UsageError(f"source.resource: the dlt source has {', '.join(names)}.{suggestion(name, names)}")
        if not name and len(names) != 1:
            raise UsageError(
                f"the dlt source has the resources {', '.join(names) or '(none)'}, and a bundle loads one table; "
                "choose one with source.resource"
            )
        self._source = given.with_resources(name or names[0])
        self._resource = self._source.resources[name or names[0]]

    def __iter__(self) -> Iterator[Any]:
        source, container = self._source, Container()
        section = ConfigSectionContext(sections=("sources", source.section, source.name), source_state_key=source.name)
        with (
            container.injectable_context(SourceSchemaInjectableContext(source.schema)),
            container.injectable_context(SourceInjectableContext(source)),
            inject_section(section),
            PipeIterator.from_pipes(source.resources.selected_pipes) as items,
        ):
            self._require_one_table(None)
            for each in items:
                if each.meta is not None:
                    self._note(each.meta)
                yield each.item

    def _note(self, meta: Any) -> None:
        if isinstance(meta, ImportFileMeta):
            raise UsageError(f"the dlt resource {self._resource.name} imports files; read them with a file source")
        if isinstance(meta, HintsMeta) and meta.hints:
            self._require_one_table(meta.hints.get("table_name"))
            self._resource.merge_hints(meta.hints)
        elif isinstance(meta, TableNameMeta):
            self._require_one_table(meta.table_name)

    def _require_one_table(self, table: object) -> None:
        resource = self._resource
        if resource.has_dynamic_table_name or table not in (None, resource.name, resource.table_name):
            raise UsageError(
                f"the dlt resource {resource.name} sends rows to several tables, and a bundle loads one; "
                "yield one table's rows without a table name"
            )

    def hints(self) -> Mapping[str, Any]:
        """The resource's table as dlt describes it. A hint can depend on the rows only if the table's name does."""
        return dict(self._resource.compute_table_schema())
