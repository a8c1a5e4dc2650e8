"""From an HTTP file or an API to rows. Everything is first written to disk, and then read as any file is."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import httpx

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.file_options import file_options
from contractforge.contracts.for_each import ForEach, for_each_of
from contractforge.contracts.sources import Incremental, Limits
from contractforge.engines.base import Engine
from contractforge.errors import DataError, LimitError, UsageError
from contractforge.sources.files.reading import read_files
from contractforge.sources.filled_keys import refuse_findings
from contractforge.sources.http import documents
from contractforge.sources.http.client import Call, Client, parse_url, shown
from contractforge.sources.http.config import HttpConfig, Request
from contractforge.sources.http.documents import Records
from contractforge.sources.http.item_pages import ItemPages
from contractforge.sources.http.item_requests import TAGGED_ITEM, Item, item_errors, request_for, with_tagged_items
from contractforge.sources.http.items import Items
from contractforge.sources.http.json_paths import field_names
from contractforge.sources.http.pages import UNREAD_PAGE, Page, Pages, Usage, next_link, with_params
from contractforge.sources.reading import filled
from contractforge.sources.request import Probing, Reading, SourceRows, Wanted
from contractforge.sql import statements

_MAGIC = {b"\x1f\x8b": ".gz", b"PK\x03\x04": ".zip"}
_MOST_PROBED_BYTES = 1 << 20


def read_http(source: HttpConfig, reading: Reading) -> SourceRows:
    refuse_findings(source.path_errors())
    template = _item_template(reading.bundle, reading.context) if for_each_of(source) else source
    with closing(Client(source, reading.context.secrets, reading.engine.readers.temporary_file("token"))) as client:
        if for_each := for_each_of(source):
            found = _read_items(source, template, for_each, client, reading)
        else:
            found = _read_once(source, client, reading)
    return replace(found, requested_since=_since(source, reading.wanted.watermark))


def _read_once(source: HttpConfig, client: Client, reading: Reading) -> SourceRows:
    call = _first_call(source, source.request or Request(), client.home, reading.wanted.watermark)
    if _has_pages(source):
        return _read_pages(source, client, call, reading)
    return _read_file(source, client, call, reading.engine, reading.wanted)


class _ReadEnoughError(LimitError):
    """A probe has read as much as it wants, within the contract's limits."""


class _ProbeLimits(Limits):
    def require_within(self, name: str, amount: int) -> None:
        super().require_within(name, amount)
        if name.endswith("_bytes") and amount > _MOST_PROBED_BYTES:
            for other in _byte_limits(self):
                super().require_within(other, amount)
            raise _ReadEnoughError


def probe_http(source: HttpConfig, probing: Probing) -> str | None:
    """Send a first load's first request, under the contract's limits and without retries. A large body is cut off."""
    refuse_findings(source.path_errors())
    if for_each_of(source):
        _item_template(probing.bundle, probing.context)
    written = source.limits or Limits()
    seconds = min(written.timeout_seconds, probing.timeout_seconds)
    limits = _ProbeLimits.model_construct(**dict(written)).model_copy(
        update={"timeout_seconds": seconds, "retry_attempts": 1}
    )
    source, file = source.model_copy(update={"limits": limits}), probing.scratch / "response"
    client = Client(source, probing.context.secrets, probing.scratch / "token")
    with closing(client), suppress(_ReadEnoughError):
        if for_each_of(source):  # a request needs an item, and only a load reads their table
            client.sign_in()
            return None
        call = _first_call(source, source.request or Request(), client.home, None)
        if _has_pages(source):
            next(iter(Pages(source, client, call, file, file_options(source))), None)
        else:
            response = client.fetch(call, file, partial(_require_file_size, limits))
            _require_the_format(source, call, response, file.read_bytes())
    return f"{shown(client.home)} answered"


def _byte_limits(limits: Limits) -> list[str]:
    return ["max_bytes", "max_total_bytes", *["max_page_bytes"] * bool(limits.max_page_bytes)]


def _require_file_size(limits: Limits, size: int) -> None:
    for name in _byte_limits(limits):
        limits.require_within(name, size)


def _item_template(bundle: Bundle, context: RunContext) -> HttpConfig:
    """The source with everything but its items filled in. It is checked again, now that its URL is complete."""
    template = filled(with_tagged_items(bundle.ingestion.source), context)
    assert isinstance(template, HttpConfig)
    refuse_findings(item_errors(template, for_each_of(template), TAGGED_ITEM))
    return template


def _has_pages(source: HttpConfig) -> bool:
    return source.is_api or bool(source.response and source.response.records_path and "json" in str(source.file_format))


def _since(source: HttpConfig, watermark: str | None) -> str | None:
    """The watermark to send, if the contract names a place for it."""
    incremental = source.incremental or Incremental()
    is_sent = incremental.watermark_param or incremental.watermark_header or incremental.watermark_body_field
    return (watermark or incremental.watermark_value or incremental.initial_value) if is_sent else None


def _first_call(source: HttpConfig, request: Request, url: httpx.URL, watermark: str | None) -> Call:
    incremental = source.incremental or Incremental()
    headers, json_body = dict(request.headers), request.json_body
    params = {key: value for key, value in request.params.items() if value is not None}
    if any(isinstance(value, dict) for value in params.values()):
        raise UsageError("source.request.params: a value is a text, a number or a list, and not a map")
    if since := _since(source, watermark):
        params |= {incremental.watermark_param: since} if incremental.watermark_param else {}
        headers |= {incremental.watermark_header: since} if incremental.watermark_header else {}
        if incremental.watermark_body_field:
            if request.body is not None:
                raise UsageError("source.incremental.watermark_body_field: goes with request.json, not request.body")
            json_body = documents.with_field(json_body, field_names(incremental.watermark_body_field), since)
    body = {"json": json_body} if json_body is not None else {}
    if request.body is not None:
        body = {"data": request.body} if isinstance(request.body, dict) else {"content": str(request.body)}
    return with_params(Call(request.method.upper(), url, headers, body), params)


def _read_file(source: HttpConfig, client: Client, call: Call, engine: Engine, wanted: Wanted) -> SourceRows:
    # Spark skips a name that starts with a dot or an underscore.
    stem = re.sub(r"[^A-Za-z0-9.-]+", "-", call.url.path.rpartition("/")[2])[-80:].strip(".-") or "response"
    file = engine.readers.temporary_file(re.sub(r"\.(gz|zip)$", "", stem, flags=re.I))
    response = client.fetch(call, file, partial(_require_file_size, client.limits))
    with file.open("rb") as content:
        start = content.read(512)
    _require_the_format(source, call, response, start)
    # The name doesn't show the compression: a server may have the client unpack a .gz, or send an archive from any URL.
    if source.file_format != "excel":
        file = file.rename(f"{file}{next((end for magic, end in _MAGIC.items() if start.startswith(magic)), '')}")
    if response.charset_encoding and source.option("encoding") is None and "json" not in str(source.file_format):
        source = source.model_copy(update={"options": source.options | {"encoding": response.encoding}})
    found = read_files(source, [file], engine, wanted)
    return replace(found, warnings=[*found.warnings, UNREAD_PAGE]) if next_link(response) else found


def _require_the_format(source: HttpConfig, call: Call, response: httpx.Response, start: bytes) -> None:
    if source.file_format not in ("text", "xml") and re.match(rb"(\xef\xbb\xbf)?\s*<(!doctype|html)", start, re.I):
        raise DataError(
            f"{shown(call.url)} answered with a web page, such as a login form, and no {source.file_format}"
        )
    if (
        source.file_format == "csv"
        and "json" in response.headers.get("content-type", "")
        and start.lstrip()[:1] in (b"{", b"[")
    ):
        raise DataError(f"{shown(call.url)} answered with JSON, such as an error, and no csv")


def _records_of(source: HttpConfig, page: Page) -> Records:
    if source.response and source.is_raw and source.is_api:
        return [{source.response.raw_column: page.text, "response_page_number": page.number}]
    return page.rows


def _ddl(source: HttpConfig) -> str | None:
    if source.response and source.is_raw and source.is_api:
        return f"{statements.name(source.response.raw_column)} string, response_page_number int"
    return source.read.ddl


def _spooled(source: HttpConfig, pages: Iterable[Records], ddl: str | None, reading: Reading) -> SourceRows:
    spool = reading.engine.readers.temporary_file("records.json")
    with spool.open("wb") as lines:
        lines.writelines(map(documents.as_lines, pages))
    options = {key: value for key, value in source.options.items() if key.lower() != "encoding"}
    as_file = source.model_copy(update={"options": options, "read": source.read.model_copy(update={"ddl": ddl})})
    files: list[Path] = [spool] if spool.stat().st_size else []
    return read_files(as_file, files, reading.engine, reading.wanted)


def _read_pages(source: HttpConfig, client: Client, call: Call, reading: Reading) -> SourceRows:
    pages = Pages(source, client, call, reading.engine.readers.temporary_file("response"), file_options(source))
    found = _spooled(source, (_records_of(source, page) for page in pages), _ddl(source), reading)
    return replace(found, warnings=[*pages.warnings, *found.warnings])


def _read_items(
    source: HttpConfig, template: HttpConfig, for_each: ForEach, client: Client, reading: Reading
) -> SourceRows:
    ddl, wanted = _ddl(source), reading.wanted
    items, usage = Items(for_each, reading, ddl), Usage()
    scratch, options = reading.engine.readers.temporary_file("response"), file_options(source)

    if items.all:  # so that a failure to get a token isn't reported as the first item's
        client.sign_in()

    def pages_of(item: Item) -> Pages:
        since = wanted.watermark and wanted.item_watermarks.get(tuple(value.stored for value in item.values()))
        request = request_for(template, item)
        call = _first_call(source, request, parse_url(str(request.url)), since)
        return Pages(source, client, call, scratch, options, usage, for_each.skip_statuses)

    pages = ItemPages(for_each, source.address, items, pages_of, partial(_records_of, source))
    found = items.as_columns(_spooled(source, pages, ddl and items.carrying(ddl), reading))
    return replace(found, warnings=[*pages.warnings, *found.warnings])
