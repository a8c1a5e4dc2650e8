"""Going through an API's pages."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import httpx

from contractforge.contracts.file_options import FileOptions
from contractforge.contracts.sources import Pagination, Response, Source
from contractforge.errors import DataError, SourceUnavailableError
from contractforge.sources.http import documents
from contractforge.sources.http.client import Call, Client, is_same_host, parse_url, shown
from contractforge.sources.http.limits import require_within
from contractforge.sources.text_files import open_text

UNREAD_PAGE = "the answer links to a next page, which is not read; use rest_api with pagination.type: link_header"


@dataclass(frozen=True)
class Page:
    number: int
    text: str
    rows: list[dict[str, Any]]


def with_params(call: Call, params: Mapping[str, Any]) -> Call:
    return replace(call, url=call.url.copy_merge_params(params)) if params else call


def next_link(response: httpx.Response) -> str | None:
    """httpx's own `links` cuts a URL at its first semicolon."""
    for url, parameters in re.findall(r"<([^>]*)>([^<]*)", response.headers.get("link", "")):
        relation = re.search(r"""\brel\s*=\s*["']?([^"';,]*)""", parameters, re.I)
        if relation and "next" in relation[1].lower().split():
            return str(url)
    return None


class Pages:
    def __init__(self, source: Source, client: Client, first: Call, scratch: Path, options: FileOptions) -> None:
        self._client = client
        self._scratch = scratch
        self._options = options
        self._paging = source.pagination or Pagination()
        self._response = source.response or Response()
        self._is_counted = self._paging.type in ("page", "offset")
        size = {self._paging.limit_param or "limit": self._paging.page_size} if self._paging.page_size else {}
        self._first = self._with_values(first, size)
        self._bytes = self._records = self._widest = 0
        self._seen: set[bytes] = set()
        self.warnings: list[str] = []

    def __iter__(self) -> Iterator[Page]:
        call: Call | None = self._counted(0) if self._is_counted else self._first
        was_short = False
        for number in count(1):
            if call is None:
                return
            self._require_new(
                f"{call.url} {call.body}", "the next page is one that was already read, so the pages never end"
            )
            # Some APIs answer 404 past the last page, and a page that wasn't full shows that it was the last.
            response = self._client.fetch(call, self._scratch, self._check_size, allow=404 if was_short else None)
            if response.status_code == 404:
                return
            self._bytes += self._scratch.stat().st_size
            with open_text(self._scratch, self._options) as file:
                text = file.read()
            document, rows = self._content(text, shown(call.url))
            if number > 1 and not was_short and response.status_code != 204 and not text.strip():
                raise SourceUnavailableError(f"page {number} of {shown(call.url)} came back blank; nothing was loaded")
            if self._is_counted and not rows:
                return
            self._records, self._widest = self._records + len(rows), max(self._widest, len(rows))
            was_short = self._is_counted and len(rows) < (self._paging.page_size or self._widest)
            call = self._next(number, response, document)
            if rows or call or self._response.mode == "raw":
                require_within(self._client.limits, "max_pages", number)
            require_within(self._client.limits, "max_records", self._records)
            yield Page(number, text, rows)

    def _check_size(self, size: int) -> None:
        require_within(self._client.limits, "max_page_bytes", size)
        for name in ("max_total_bytes", "max_bytes"):
            require_within(self._client.limits, name, self._bytes + size)

    def _require_new(self, content: str | bytes, fault: str) -> None:
        digest = hashlib.sha256(content.encode() if isinstance(content, str) else content).digest()
        if digest in self._seen:
            raise DataError(f"source.pagination: {fault}; nothing was loaded")
        self._seen.add(digest)

    def _content(self, text: str, origin: str) -> tuple[Any, list[dict[str, Any]]]:
        path = self._response.records_path
        if self._response.mode == "raw" and self._paging.type in ("none", "link_header") and not path:
            return None, []
        document = documents.parse(text, origin)
        records = documents.records_at(document, path, origin)
        if self._is_counted and not isinstance(records, list | None):
            raise DataError(f"source.response.records_path: must name a list, whose being empty ends {origin}'s pages")
        rows = documents.as_rows(records)
        if not rows and isinstance(document, dict) and (document.get("errors") or document.get("error")):
            raise SourceUnavailableError(f"{origin} answered with an error and no records; nothing was loaded")
        if self._is_counted and rows:
            self._require_new(
                documents.as_lines(rows), f"{origin} gave the same page twice; check the parameter's name"
            )
        return document, rows

    @staticmethod
    def _with_values(call: Call, values: Mapping[str, Any]) -> Call:
        """They go in the query string, but for those that the request's JSON has a key for."""
        body, params = call.body.get("json"), {}
        for key, value in values.items():
            path = [key] if isinstance(body, dict) and key in body else key.split(".")
            if isinstance(body, dict) and path[0] in body:
                call = replace(call, body={"json": (body := documents.with_field(body, path, value))})
            else:
                params[key] = value
        return with_params(call, params)

    def _counted(self, pages_read: int) -> Call:
        """An offset moves by what arrived, since a server may send fewer records than were asked for."""
        paging = self._paging
        if paging.type == "offset":
            return self._with_values(self._first, {paging.offset_param or "offset": self._records})
        start = 1 if paging.start_page is None else paging.start_page
        return self._with_values(self._first, {paging.page_param or "page": start + pages_read})

    def _next(self, number: int, response: httpx.Response, document: Any) -> Call | None:
        paging = self._paging
        if self._is_counted:
            return self._counted(number)
        link = next_link(response)
        if paging.type != "cursor":
            if link and paging.type == "none":
                self.warnings.append(UNREAD_PAGE)
            return self._linked(link, response) if link and paging.type == "link_header" else None
        cursor = documents.value_at(document, paging.next_cursor_path)
        if cursor is documents.ABSENT and number == 1:
            self.warnings.append(f"the first page has no {paging.next_cursor_path}, and so was taken for the only one")
        if cursor is documents.ABSENT or cursor is None or cursor is False or cursor == "":
            return None
        if isinstance(cursor, dict | list | bool):
            raise DataError("source.pagination.next_cursor_path: must name a text or a number")
        if not paging.cursor_param and str(cursor).startswith(("http://", "https://", "/", "?")):
            return self._linked(str(cursor), response)
        return self._with_values(
            self._first, {paging.cursor_param or "cursor": cursor if isinstance(cursor, int) else str(cursor)}
        )

    def _linked(self, link: str, response: httpx.Response) -> Call:
        """The link as it is given. Only a secret parameter that it leaves out is added, and only on the same host."""
        url = parse_url(link, response.url)
        given = self._first.url.params.multi_items() if is_same_host(url, self._client.home) else []
        lacking = {key: value for key, value in given if key not in url.params and self._client.is_secret(value)}
        return with_params(replace(self._first, url=url), lacking)
