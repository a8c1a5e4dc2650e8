"""A contract's `servers`, as a source or as the target's catalog and schema."""

from __future__ import annotations

import re

from open_data_contract_standard.model import Server

from contractforge.contracts.source_kinds import FILE_FORMATS
from contractforge.contracts.sources import format_of
from contractforge.errors import UsageError, suggestion
from contractforge.odcs.column_types import field_name
from contractforge.odcs.notes import UnenforceableError
from contractforge.odcs.remainder import Values
from contractforge.odcs.rule_set import quoted
from contractforge.odcs.standard import Contract
from contractforge.odcs.tables import Field, Table, name_part
from contractforge.odcs.yaml_text import filled

_URLS = {
    "postgres": "jdbc:postgresql://{host}/{database}",
    "mysql": "jdbc:mysql://{host}/{database}",
    "redshift": "jdbc:redshift://{host}/{database}",
    "db2": "jdbc:db2://{host}/{database}",
    "sqlserver": "jdbc:sqlserver://{host};databaseName={database}",
    "oracle": "jdbc:oracle:thin:@//{host}/{database}",
}
_SAME_AS = {"postgresql": "postgres", "synapse": "sqlserver"}
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


def chosen_server(contract: Contract, name: str | None) -> Server:
    servers = {each.server or "": each for each in contract.servers or ()}
    if not servers:
        raise UsageError("--servers-as: the contract has no servers")
    if name is None and len(servers) > 1:
        raise UsageError(f"the contract has several servers; choose one with --server: {', '.join(servers)}")
    if name is not None and name not in servers:
        raise UsageError(f"--server: '{name}' is not one of {', '.join(servers)}.{suggestion(name, servers)}")
    return servers[name] if name is not None else next(iter(servers.values()))


def _text(value: object) -> str:
    """The value as text, with each `${variable}` replaced by its default or else by a parameter placeholder."""
    if "{{" in (text := str(value or "")):  # it could name one of the user's secrets
        raise UnenforceableError(f"'{text}' would be read as a placeholder")
    return _VARIABLE.sub(lambda found: found[2] or f"{{{{ parameter:{found[1]} }}}}", text)


def home_on(server: Server) -> tuple[str, str]:
    """The catalog and the schema."""
    catalog, schema = server.catalog or server.database or server.project, server.schema_ or server.dataset
    catalog, schema = (catalog, schema) if schema else (server.catalog, server.namespace or server.database)
    names = [_VARIABLE.sub(lambda found: found[2] or found[0], each or "") for each in (catalog or "main", schema)]
    if not names[1] or "${" in "".join(names):
        raise UsageError(f"the server {server.server} names no catalog and schema; give --target CATALOG.SCHEMA")
    return name_part(names[0]), name_part(names[1])


def source_on(server: Server, table: Table) -> Values:
    """Raises UnenforceableError."""
    kind, name = _SAME_AS.get(server.type or "", server.type), table.written.physicalName or table.name
    if kind in _URLS and server.host:
        host = ":".join(filter(None, map(_text, (server.host, server.port))))
        login = {key: f"{{{{ secret:{_scope(server)}/{key} }}}}" for key in ("username", "password")}
        is_qualified = "." in name and table.written.physicalName
        parts = name.split(".") if is_qualified else [server.schema_, name]
        return {
            "type": kind,
            "url": _URLS[kind].format(host=host, database=_text(server.database or server.serviceName)),
            "table": ".".join(_in_database(_text(part), kind) for part in parts if part),
            "auth": {"type": "basic", **login},
        }
    if kind == "databricks" or (kind == "custom" and server.catalog and server.schema_):
        return {"type": "table", "table": ".".join((*home_on(server), name_part(name.rpartition(".")[2])))}
    if kind in ("local", "s3", "azure"):
        return _files_on(server, table, name)
    raise UnenforceableError(f"a server of the type {server.type} can't be read here")


def _scope(server: Server) -> str:
    return re.sub(r"\W", "_", name_part(server.server or ""), flags=re.ASCII)


def _in_database(name: str, kind: str) -> str:
    if re.fullmatch(r"[A-Za-z_]\w*|\{\{ parameter:\w+ \}\}", name):
        return name
    quote = "`" if kind == "mysql" else '"'
    return f"{quote}{name.replace(quote, quote * 2)}{quote}"


def _files_on(server: Server, table: Table, name: str) -> Values:
    written = _text(server.path or server.location)
    path = re.sub(r"\{(model|object|table)\}", lambda _: _text(name), written)
    if path == written and len(table.contract.schema_ or ()) > 1:
        raise UnenforceableError("its path has no {object}, so it doesn't say which files are this table's")
    if (kind := (server.format or "").lower() or format_of(path)) not in FILE_FORMATS:
        raise UnenforceableError(f"its files' format, {kind or 'which it leaves out'}, can't be read here")
    options = (
        {"header": True, "sep": server.delimiter if len(server.delimiter or "") == 1 else None} if kind == "csv" else {}
    )
    options |= {"encoding": _text(server.encoding)} if kind in ("csv", "json", "jsonl") else {}
    options |= {"endpoint": _text(server.endpointUrl)}
    has_types = kind not in ("csv", "json", "jsonl", "ndjson") or not table.fields
    read = {} if has_types else {"schema": read_schema(table)}
    return filled({"type": kind, "path": path, "options": filled(options), "read": read})


def read_schema(table: Table) -> str:
    """The table's columns under the source's names."""
    return ", ".join(f"{quoted(source_name)} {each.type}" for source_name, each in source_columns(table).items())


def source_columns(table: Table) -> dict[str, Field]:
    """Source column name to field. An empty or repeated name is replaced by the field's warehouse name."""
    columns: dict[str, Field] = {}
    for each in table.fields:
        name = field_name(each.written)
        columns[name if name.strip() and name.lower() not in map(str.lower, columns) else each.name] = each
    return columns
