"""The pages of keys: a section for each model, headed by the path at which it is written."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, get_type_hints

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from contractforge.authoring.json_schemas import MODELS, SYNONYMS
from contractforge.authoring.key_descriptions import described_keys, descriptions
from contractforge.contracts.bundle import SIBLINGS
from contractforge.contracts.file_options import XML_OPTIONS, FileOptions
from contractforge.contracts.source_kinds import BUILT_IN, kind_class
from contractforge.contracts.sources import Source
from contractforge.contracts.store_options import AUTH_KEYS
from contractforge.contracts.store_options import OPTIONS as STORE_OPTIONS
from scripts.reference.markdown import code, explained_in, link, paragraphs, table
from scripts.reference.value_types import default_in_words, models_in, type_in_words

Model = type[BaseModel]

_INGESTION = """# Keys of an ingestion file

This page lists every key of `<stem>.ingestion.yaml`. Other pages list those of
[sources and connection files](source-keys.md), of [a bundle's other files](bundle-keys.md), and of
[the project and its environments](project-keys.md).

| Type | How to write it |
|---|---|
| list of text | A list. One item may stand alone, without the brackets |
| map of text | Names of your own, mostly of columns, each with a value of that type |
| block | The keys of the section that it links to |
| ratio | A number from 0 to 1, or a percentage such as `5%` |
| SQL expression, SQL type, SQL schema | Spark SQL, such as `amount > 0`, `decimal(12,2)` and `id bigint, name string` |
| A choice of words | One of them, in any letter case |

A name in parentheses is another spelling. Every file takes `_metadata`, a free map for your own notes."""

_SOURCES = """# Keys of a source

This page lists every key under `source` in an ingestion file. A connection file has the same keys, at its top
or under `source`. The types are explained with [the ingestion file's keys](keys.md)."""

_BUNDLE = """# Keys of a bundle's other files

These files stand beside `<stem>.ingestion.yaml`. All but the tests file may have their keys under their own name,
such as `access:`, and may repeat the bundle's `target`.
The types are explained with [the ingestion file's keys](keys.md)."""

_PROJECT = """# Keys of a project

An environment file is one that `project.yaml` names, or a bundle's own `<stem>.environment.yaml`. It may have its
keys under `environment:`. The types are explained with [the ingestion file's keys](keys.md)."""

_PAGES = {
    "keys.md": (_INGESTION, ["ingestion"]),
    "source-keys.md": (_SOURCES, ["connection"]),
    "bundle-keys.md": (_BUNDLE, ["annotations", "operations", "access", "consumers", "tests"]),
    "project-keys.md": (_PROJECT, ["project", "environment"]),
}
_HEADINGS = {"ingestion": "The top level", "connection": "Every kind", "project": "project.yaml"}
_TOPICS = {
    "Ingestion": "contracts loading replacing checks bad-values changes erasure",
    "Target": "contracts",
    "DeclaredColumn": "contracts changes",
    "Refresh": "aggregates",
    "Transform": "contracts",
    "Shape": "contracts",
    "QualityRules": "checks",
    "Extensions": "tables",
    "Execution": "windows",
    "Source": "sources connections",
    "Read": "sources feeds databases delta-changes",
    "Auth": "apis sources sftp",
    "Limits": "apis",
    "Incremental": "databases apis",
    "FileOptions": "sources exports",
    "SqlSource": "sources",
    "TableSource": "sources delta-changes",
    "FileSource": "sources exports avro sftp",
    "PathSource": "sources",
    "IncrementalFiles": "feeds",
    "DatabaseSource": "databases",
    "SqliteSource": "databases",
    "PostgresLog": "postgres-cdc",
    "HttpFile": "apis",
    "RestApi": "apis",
    "PythonSource": "python",
    "IcebergTable": "iceberg",
    "KafkaAvailableNow": "kafka",
    "KafkaBounded": "kafka",
    "FrameSource": "commands",
    "Annotations": "contracts",
    "Operations": "contracts airflow",
    "Access": "access",
    "Consumers": "changes",
    "TestsFile": "testing",
    "ProjectFile": "contracts",
    "Environment": "contracts",
}
"""Model name to the pages that explain it. A model that isn't listed uses its parent model's pages."""
_BESIDE_FIELDS: dict[str, dict[str, Any]] = {
    "Ingestion": dict(SIBLINGS),
    "Source": {"options": FileOptions, "connection_path": str, "query_file": str},
    "Access": {"access_policy": dict},
    "Operations": {"ownership": dict},
}
"""The types of the keys that are read before, or apart from, their model's validation."""


@dataclass(frozen=True)
class Key:
    name: str
    hint: Any
    field: FieldInfo | None = None


@dataclass(frozen=True)
class Section:
    page: str
    heading: str
    level: int
    topics: str


def _kinds() -> dict[Any, list[str]]:
    """Each class of source, with the names that it goes by."""
    return {kind: [name for name in BUILT_IN if kind_class(name) is kind] for kind in map(kind_class, BUILT_IN)}


def _keys(model: Model) -> list[Key]:
    hints, names = get_type_hints(model, include_extras=True), list(model.model_fields)
    if model is Source:
        taken_by_some = {name for kind in _kinds() for name in kind.declared_keys()} - {"limits"}
        names = [name for name in names if name not in taken_by_some]
    elif issubclass(model, Source):
        names = [name for name in names if name in model.declared_keys()]
    fields = [Key(model.model_fields[name].alias or name, hints[name], model.model_fields[name]) for name in names]
    beside = [Key(name, hint) for name, hint in _BESIDE_FIELDS.get(model.__name__, {}).items()]
    return list({key.name: key for key in (*fields, *beside)}.values())


def _sections() -> dict[Model, Section]:
    """Each model's section, in page order. A model that several keys use is listed under the first of them."""
    found: dict[Model, Section] = {}

    def add(model: Model, page: str, heading: str, level: int, path: str, topics: str = "") -> None:
        found[model] = Section(page, heading, level, topics := _TOPICS.get(model.__name__, topics))
        # The shallowest path is claimed first: `shape`, and not `transform.shape`.
        below = {inner: key for key in reversed(_keys(model)) for inner in models_in(key.hint)}
        new = {inner: key for inner, key in reversed(below.items()) if inner not in {*found, *claimed}}
        claimed.update(new)
        for inner, key in new.items():
            own = f"{path}{key.name}"
            is_taken = any((each.page, each.heading) == (page, f"`{own}`") for each in found.values())
            title = f"`{own}` of {heading}" if is_taken else f"`{own}`"
            add(inner, page, title, 3 if path or page != "keys.md" else 2, f"{own}.", topics)

    claimed: set[Model] = set(MODELS.values())
    for page, (_, parts) in _PAGES.items():
        for part in parts:
            add(MODELS[part], page, _HEADINGS.get(part, f"The {part} file"), 2, "")
    for kind, names in _kinds().items():
        add(kind, "source-keys.md", f"`{names[0]}`" + (" and others" if names[1:] else ""), 2, "")
    return found


def _rows(model: Model, sections: dict[Model, Section]) -> Iterator[tuple[str, ...]]:
    def block(inner: Model) -> str:
        page = sections[inner].page
        return link("block", "" if page == sections[model].page else page, sections[inner].heading)

    texts = described_keys(model)
    synonyms = {other: name for base in model.__mro__ for other, name in SYNONYMS.get(base.__name__, {}).items()}
    for key in _keys(model):
        if key.name not in texts:
            raise LookupError(f"describe {key.name} under [{model.__name__}] in key_descriptions.toml")
        if not _is_listed_above(model, key, sections):
            others = code(other for other, name in synonyms.items() if name == key.name)
            name = f"`{key.name}`" + (f" ({others})" if others else "")
            yield name, type_in_words(key.hint, block), default_in_words(key.field), texts[key.name]


def _is_listed_above(model: Model, key: Key, sections: dict[Model, Section]) -> bool:
    """Whether a source's block inherits this key from a base model that has a section of its own."""
    base = model.__mro__[1]
    is_source_block = sections[model].page == "source-keys.md" and not issubclass(model, Source)
    return is_source_block and base in sections and key.name in base.model_fields


def _store_options() -> str:
    texts = descriptions()["StoreOptions"]
    rows = []
    for name in dict.fromkeys(name for name in STORE_OPTIONS.values() if name not in AUTH_KEYS):
        others = code(other for other, meant in STORE_OPTIONS.items() if meant == name != other)
        rows.append((f"`{name}`" + (f" ({others})" if others else ""), texts[name]))
    return paragraphs(
        f"An `xml` source passes {code(XML_OPTIONS)} to Spark's reader, and needs `rowTag`. "
        "A path in an object store also takes these:",
        table(("Key", "Meaning"), rows),
    )


def _section_text(model: Model, sections: dict[Model, Section]) -> str:
    section, names = sections[model], _kinds().get(model, [])
    lead = f"The kinds {code(names)}. " if names[1:] else ""
    if model is FileOptions:
        lead = "These are the options of files, in any letter case. Other kinds' options are on their own pages. "
    rows = list(_rows(model, sections))
    keys = table(("Key", "Type", "Default", "Meaning"), rows)
    first_alike = next(kind for kind in _kinds() if list(_rows(kind, sections)) == rows) if names else model
    if first_alike is not model:
        heading = sections[first_alike].heading
        keys = f"It has the keys of {link(heading, '', heading)}."
    return paragraphs(
        f"{'#' * section.level} {section.heading}",
        lead + explained_in(section.topics),
        keys or "It has no keys of its own.",
        _store_options() if model is FileOptions else "",
    )


def key_pages() -> dict[str, str]:
    sections = _sections()
    return {
        page: paragraphs(intro, *(_section_text(model, sections) for model in sections if sections[model].page == page))
        for page, (intro, _) in _PAGES.items()
    }
