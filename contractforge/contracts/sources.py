"""The `source` block of an ingestion contract: the keys that kinds share, and what a contract asks of a kind."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import StrEnum
from functools import cache
from inspect import get_annotations
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, SerializeAsAny

from contractforge.contracts.documents import without
from contractforge.contracts.fields import (
    ByColumn,
    Count,
    Finding,
    FreeMap,
    Listed,
    Model,
    Name,
    Positive,
    SchemaText,
    Seconds,
    Text,
    TypeName,
    Word,
    as_word,
    keys_of,
)
from contractforge.contracts.names import NamePart
from contractforge.contracts.source_kinds import BUILT_IN, FILE_FORMATS, kind_class, name_clashes
from contractforge.errors import LimitError
from contractforge.sql.types import STRING, Column, Schema, parse_type

MAX_PARTITIONS = 256
PARTITIONING = ("partition_column", "lower_bound", "upper_bound", "num_partitions")
DELTA_IS_NO_FILE = "a Delta table is no file; read it with type: delta, and a watermark"
SPARK_FORMATS = ("xml",)
_OTHER_SUFFIXES = {"txt": "text"} | dict.fromkeys(("xlsx", "xlsm", "xls", "xlsb", "ods"), "excel")
_KEYS_OF_ANY_KIND = ("type", "connector", "connection", "system", "name", "intent", "format")
_BLOCKS_OF_ANY_KIND = ("read", "options", "auth", "limits")
AUTH_KEYS_BY_TYPE = {
    "none": ((), ()),
    "basic": (("username", "password"), ()),
    "username_password": (("username", "password"), ()),
    "bearer_token": (("token",), ()),
    "api_key": (("value",), ("header",)),
    "oauth_client_credentials": (("client_id", "client_secret"), ("token_url", "tenant_id", "scope", "scopes")),
}
"""Auth type to its required keys and its optional keys."""
_DEFAULT_LIMITS = {
    "max_pages": 100_000,
    "max_page_bytes": 256 << 20,
    "max_total_bytes": 100 << 30,
    "max_bytes": 100 << 30,
}


def _known_kind(kind: str) -> str:
    if kind != "connector":
        kind_class(kind)
    return kind


KindName = Annotated[Word[str], AfterValidator(_known_kind)]


class _SharedBlock(Model):
    # Built once at import. With a deferred build, pydantic would generate its schema again for every kind.
    model_config = ConfigDict(defer_build=False)


class TableRef(_SharedBlock):
    layer: NamePart | None = None
    table: NamePart
    schema_name: NamePart | None = Field(None, alias="schema")
    catalog: NamePart | None = None


def _ref_as_block(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value.count(".") != 1:
        raise ValueError("write it as layer.table")
    return dict(zip(("layer", "table"), value.split("."), strict=True))


Ref = Annotated[TableRef, BeforeValidator(_ref_as_block)]


class Read(_SharedBlock):
    """`source.read`. It may hold keys for other platforms' readers, so an unknown key is only a warning."""

    model_config = ConfigDict(extra="allow")

    ddl: SchemaText | None = Field(None, alias="schema")
    columns: Any = None
    file_regex: Name | None = None
    file_column: Name | None = None
    folder_columns: ByColumn[TypeName] = {}
    on_changed_file: Word[Literal["warn", "fail", "reload"]] = "warn"
    changes: bool = False
    source_complete: bool = False
    full_snapshot: bool = False
    fetchsize: Positive | None = None
    partition_column: Name | None = None
    lower_bound: Any = None
    upper_bound: Any = None
    num_partitions: Annotated[Positive, Field(le=MAX_PARTITIONS)] | None = None

    @property
    def folder_schema(self) -> Schema:
        return Schema.of(Column(name, parse_type(text)) for name, text in self.folder_columns.items())

    @property
    def path_schema(self) -> Schema:
        """The columns taken from a file's path. They come after the columns inside the file."""
        return Schema((*self.folder_schema, *([Column(self.file_column, STRING)] if self.file_column else [])))

    def with_path_columns(self, inside: Schema) -> Schema:
        """The source's columns: the columns `inside` its files, then the path columns."""
        added = self.path_schema
        return Schema((*(column for column in inside if column.name not in added), *added))


class Auth(_SharedBlock):
    type: Word[Literal["none", "basic", "username_password", "bearer_token", "api_key", "oauth_client_credentials"]] = (
        "none"
    )
    username: Text | None = None
    password: Text | None = None
    token: Text | None = None
    value: Text | None = None
    header: Name = "X-Api-Key"
    token_url: Name | None = None
    tenant_id: Name | None = None
    client_id: Name | None = None
    client_secret: Text | None = None
    scope: Text | None = None
    scopes: Listed[Name] = ()
    access_key_id: Text | None = None
    secret_access_key: Text | None = None
    session_token: Text | None = None
    account_key: Text | None = None
    sas_token: Text | None = None
    service_account_key: Text | None = None
    private_key: Text | None = None
    passphrase: Text | None = None
    host_key: Listed[Name] = ()

    @property
    def honoured_keys(self) -> set[str]:
        return {key for keys in AUTH_KEYS_BY_TYPE[self.type] for key in keys}

    def errors(self) -> Iterator[Finding]:
        lacking = (key for key in AUTH_KEYS_BY_TYPE[self.type][0] if getattr(self, key) is None)
        yield from ((["auth", key], f"{self.type} needs this key") for key in lacking)
        if self.type == "oauth_client_credentials" and not (self.token_url or self.tenant_id):
            yield ["auth", "token_url"], f"{self.type} needs token_url or tenant_id"


class Limits(_SharedBlock):
    timeout_seconds: Annotated[Seconds, Field(gt=0)] = 60
    retry_attempts: Count | None = None
    retry_backoff_seconds: Seconds | None = None
    rate_limit_per_minute: Positive | None = None
    max_pages: Positive | None = None
    max_records: Positive | None = None
    max_bytes: Positive | None = None
    max_page_bytes: Positive | None = None
    max_total_bytes: Positive | None = None

    def require_within(self, name: str, amount: int) -> None:
        limit = getattr(self, name) or _DEFAULT_LIMITS.get(name)
        if limit and amount > limit:
            raise LimitError(f"the source goes past limits.{name} ({limit:,}), so nothing was loaded; raise the limit")


class Incremental(_SharedBlock):
    watermark_column: Name | None = None
    initial_value: Text | None = None
    watermark_value: Text | None = None
    watermark_param: Name | None = None
    watermark_header: Name | None = None
    watermark_body_field: Name | None = None


class Log(StrEnum):
    """What a source's rows are, if it reads a log. `Wanted.changes` then asks for the columns of `sources.changes`."""

    CHANGES = "changes"
    """Each row is a change to a row of the source table."""
    MESSAGES = "messages"
    """The rows are ordered messages. A keyed mode applies them in that order unless the contract gives another."""


class Source(Model):
    """The base of every kind. A kind takes `query`, `table`, `ref`, `path`, `url` or `incremental` by declaring it."""

    tracks_files: ClassVar[bool] = False
    """A load reads only the files that earlier loads haven't."""
    keeps_position: ClassVar[bool] = False
    """A read may return a position, which is committed with the rows and passed to the next read."""
    is_in_memory: ClassVar[bool] = False
    """The rows are a DataFrame or an Arrow table that the caller passes in."""
    reads_warehouse: ClassVar[bool] = False
    """`table` and `query` name the warehouse's own tables."""
    is_api: ClassVar[bool] = False
    """The watermark narrows the read only where `incremental` says how to send it."""

    type: KindName
    connector: KindName | None = None
    connection: Text | None = None
    system: Text | None = None
    name: Text | None = None
    intent: Text | None = None

    query: Name | None = None
    table: Name | None = None
    ref: Ref | None = None
    path: Name | None = None
    format: Word[str] | None = None
    url: Name | None = None
    conn_id: Name | None = None

    read: Read = Read()
    options: FreeMap = {}
    auth: Auth | None = None
    limits: Limits | None = None
    incremental: Incremental | None = None

    @classmethod
    def canonical(cls, data: Mapping[str, Any]) -> Mapping[str, Any]:
        if "table_ref" not in data or "ref" in data:
            return data
        return {"ref" if key == "table_ref" else key: value for key, value in data.items()}

    @classmethod
    def suggested_keys(cls) -> frozenset[str]:
        return keys_of(cls) | _built_in_keys()

    @classmethod
    def declared_keys(cls) -> set[str]:
        """The fields that the kind's own classes declare or redeclare."""
        return {name for base in cls.__mro__ if base not in Source.__mro__ for name in get_annotations(base)}

    @property
    def foreign_keys(self) -> list[str]:
        """The keys in the contract that only other kinds of source take."""
        return sorted(self.model_fields_set - {*_KEYS_OF_ANY_KIND, *_BLOCKS_OF_ANY_KIND} - self.declared_keys())

    @property
    def kind(self) -> str:
        return self.connector if self.type == "connector" and self.connector else self.type

    @property
    def address(self) -> str:
        """The URL of a database, an HTTP file or an API."""
        return str(self.url or self.option("url") or "")

    @property
    def warehouse_query(self) -> str | None:
        """The query, if it is Spark SQL over the warehouse's tables."""
        return self.query if self.reads_warehouse else None

    def option(self, name: str) -> Any:
        return next((value for key, value in self.options.items() if key.lower() == name), None)

    @property
    def file_format(self) -> str | None:
        """The format of the files or API pages that are read. If there is one, `options` are checked against it."""
        return None

    @property
    def is_delta_table(self) -> bool:
        return self.file_format == "delta"

    @property
    def log(self) -> Log | None:
        return None

    @property
    def repeats_its_range(self) -> bool:
        """For a log source: whether every load starts at the same position."""
        return False

    @property
    def how_to_start_over(self) -> str:
        """For a log: the end of a sentence that says how to load all of the source's rows again."""
        return "run a full refresh"

    @property
    def needs_spark(self) -> bool:
        return self.file_format in SPARK_FORMATS

    @property
    def instead_of_spark(self) -> str:
        """Where `needs_spark` holds, the end of a sentence that says what else would read the source."""
        return ""

    @property
    def may_read_through_spark(self) -> bool:
        """Whether probing this source on the spark engine needs a Spark session."""
        return not self.file_format and bool(self.needs_spark or self.spark_packages)

    @property
    def extras(self) -> tuple[str, ...]:
        """The package's extras that a read needs, as `contractforge.extras` names them."""
        may_be_binary = not (self.path or "").lower().endswith((".xlsx", ".xlsm", ".ods"))
        return ("excel",) if self.file_format == "excel" and may_be_binary else ()

    @property
    def spark_packages(self) -> tuple[str, ...]:
        """Maven coordinates that a new Spark session must have."""
        return ()

    @property
    def job_refusal(self) -> str | None:
        """Why a job on Databricks can't read this source, if it can't."""
        if self.kind in BUILT_IN:
            return None
        return (
            f"{self.kind} sources come from a plug-in, which a Databricks job doesn't install; "
            "call ingest in a notebook that has the plug-in"
        )

    @property
    def refusal_in_a_job(self) -> str | None:
        """Why a Databricks job can't read this source: the kind's `job_refusal`, or its Airflow connection."""
        if not self.conn_id:
            return self.job_refusal
        return "a Databricks job can't see Airflow's connections; in place of conn_id, write secrets in url and auth"

    def errors(self) -> Iterable[Finding]:
        """The kind's own errors, beyond the types of its keys. Values may still hold placeholders."""
        return ()

    def warnings(self) -> Iterable[Finding]:
        return ()

    def honoured_keys(self) -> dict[str, set[str]]:
        """Block name to the fields that this kind reads. Setting any other field draws a warning."""
        return {}

    def missing(self, values: Mapping[str, object]) -> Iterator[Finding]:
        """A helper for `errors`: a finding for each dotted key whose value is empty."""
        return ((key.split("."), f"a {self.kind} source needs this key") for key, given in values.items() if not given)

    def at_most_one(self, *keys: str) -> Iterator[Finding]:
        if len(given := [key for key in keys if getattr(self, key)]) > 1:
            yield [given[1]], f"give {given[0]} or {given[1]}, not both"


@cache
def _built_in_keys() -> frozenset[str]:
    return frozenset(key for name in BUILT_IN for key in keys_of(kind_class(name)))


def parse_source(value: Any) -> Source:
    """The source as an instance of its kind. A plain string is a table's name."""
    data = {"type": "table", "table": value} if isinstance(value, str) else value
    if not isinstance(data, Mapping):
        return Source.model_validate(data)
    name = as_word(data.get("type"))
    name = str(as_word(data.get("connector")) if name == "connector" else name)
    kind = Source
    with suppress(ValueError):  # the field's own validator reports it, at its key
        kind = kind_class(name)
    unknown = data.keys() - keys_of(kind) - {"table_ref"}
    foreign = unknown & _built_in_keys() if unknown else set()
    if unknown - foreign and name in BUILT_IN and (clashes := name_clashes(name)):
        raise ValueError("; ".join(clashes.values()))
    source = kind.model_validate(without(data, *foreign))
    # Another kind's key is reported with the checks that span keys, so that one pass shows all errors.
    source.model_fields_set.update(key for key in foreign if data[key] is not None)
    return source


AnySource = Annotated[SerializeAsAny[Source], BeforeValidator(parse_source)]


def format_of(name: str) -> str | None:
    """The file format that a name's extension implies, ignoring a compression suffix."""
    suffix = re.sub(r"\.(gz|zip|bz2|xz)$", "", name.lower()).rpartition(".")[2]
    return suffix if suffix in FILE_FORMATS else _OTHER_SUFFIXES.get(suffix)
