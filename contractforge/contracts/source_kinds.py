"""Finding the class of a kind of source, built in or installed as a plug-in."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pkgutil import resolve_name
from traceback import extract_tb
from typing import Any

from contractforge.errors import UsageError, suggestion
from contractforge.unexpected import is_a_bug

ENTRY_POINTS = "contractforge.sources"
FILE_FORMATS = ("csv", "json", "jsonl", "ndjson", "parquet", "delta", "orc", "text", "avro", "xml", "excel")
_DATABASES = ("postgres", "jdbc", "mysql", "mariadb", "sqlserver", "oracle", "redshift", "db2", "sqlalchemy")
_REGISTERED = {
    "warehouse:SqlSource": ("sql",),
    "warehouse:TableSource": ("table", "delta_table", "view"),
    "files.kinds:FileSource": FILE_FORMATS,
    "files.kinds:PathSource": ("s3", "adls", "gcs", "azure_blob", "blob", "object_storage"),
    "files.kinds:IncrementalFiles": ("incremental_files",),
    "databases.kinds:DatabaseSource": _DATABASES,
    "databases.kinds:SqliteSource": ("sqlite",),
    "postgres_log.kinds:PostgresLog": ("postgres_cdc",),
    "http.kinds:HttpFile": ("http_file", "http_csv", "http_json", "http_text"),
    "http.kinds:RestApi": ("rest_api",),
    "python.kinds:PythonSource": ("python",),
    "iceberg.kinds:IcebergTable": ("iceberg_table",),
    "kafka.kinds:KafkaAvailableNow": ("kafka_available_now",),
    "kafka.kinds:KafkaBounded": ("kafka_bounded",),
    "in_memory:FrameSource": ("dataframe",),
}
BUILT_IN = {name: f"contractforge.sources.{target}" for target, names in _REGISTERED.items() for name in names}
"""Kind name to `module:class`, as in an entry point. The built-in kinds are listed here because scanning is slow."""
_RESERVED = (*BUILT_IN, "connector", "connection")
_UNSUPPORTED_PREFIXES = ("delta_shar", "native_passthrough", "custom_transform")
_READ_AS_KAFKA = ("kafka", "eventhubs", "event_hubs")


@cache
def kind_class(name: str) -> Any:
    """The subclass of `SourceKind` with this name. Raises ValueError."""
    if name in BUILT_IN:
        return resolve_name(BUILT_IN[name])
    installed = plugins()
    if name in installed:
        return _load(name, installed[name])
    if name.startswith(_READ_AS_KAFKA):
        way = "use" if name.startswith("kafka") else "read Event Hubs through its Kafka endpoint, with"
        raise ValueError(
            f"'{name}' is not a kind of source; {way} kafka_available_now for the messages since the last load, "
            "or kafka_bounded for a fixed range"
        )
    if name.startswith(_UNSUPPORTED_PREFIXES):
        raise ValueError(f"{name} sources are not supported yet")
    raise ValueError(f"'{name}' is not a kind of source.{suggestion(name, [*BUILT_IN, *installed])}")


def plugins() -> dict[str, list[EntryPoint]]:
    """The installed entry points, by name, normalised like a contract's `type`."""
    found: dict[str, list[EntryPoint]] = {}
    for point in entry_points(group=ENTRY_POINTS):
        found.setdefault(point.name.lower().replace("-", "_"), []).append(point)
    return found


def _package(point: EntryPoint) -> str:
    return point.dist.name if point.dist else point.module


def name_clashes(name: str | None = None) -> dict[str, str]:
    """Package name to an error, for each plug-in that takes the built-in `name` (by default, any built-in name)."""
    return {
        _package(point): f"the plug-in {_package(point)} is not used: it registers '{taken}', which is built in"
        for taken, points in plugins().items()
        if taken in _RESERVED and name in (None, taken)
        for point in points
    }


def _load(name: str, points: list[EntryPoint]) -> Any:
    packages = sorted(map(_package, points))
    if len(points) > 1:
        raise ValueError(f"{' and '.join(packages)} both register {name} sources; uninstall one")
    if clash := name_clashes().get(packages[0]):
        raise ValueError(clash)
    try:
        kind = points[0].load()
        if not (isinstance(kind, type) and issubclass(kind, resolve_name("contractforge.sources.base:SourceKind"))):
            raise TypeError(f"{points[0].value} is not a subclass of contractforge.sources.base.SourceKind")
        if lacking := ", ".join(sorted(getattr(kind, "__abstractmethods__", ()))):
            raise TypeError(f"{points[0].value} doesn't define {lacking}")
        kind.model_rebuild()  # type: ignore[attr-defined]
    except Exception as error:
        raise ValueError(f"the plug-in {packages[0]} can't be loaded: {type(error).__name__}: {error}") from None
    return kind


@contextmanager
def blaming_plugin(name: str) -> Iterator[None]:
    """Report a plug-in's bug as the plug-in's, without the exception's text, which may be a value of the data."""
    try:
        yield
    except Exception as error:
        if name in _RESERVED or not is_a_bug(error):
            raise
        place = extract_tb(error.__traceback__)[-1]
        raise UsageError(
            f"the plug-in for {name} sources failed: {type(error).__name__} at {place.filename}:{place.lineno}"
        ) from None
