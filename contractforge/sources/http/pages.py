"""Paginating through an API."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import httpx

from contractforge.contracts.file_options import FileOptions
from contractforge.errors import ContractForgeError, DataError, SourceUnavailableError, TerminalError, UsageError
from contractforge.file_formats.text_files import open_text
from contractforge.sources.http import documents, last_page
from contractforge.sources.http.client import Call, Client, is_same_host, parse_url, shown
from contractforge.sources.http.config import HttpConfig, Response
from contractforge.sources.http.documents import Records
from contractforge.sources.http.json_paths import Selection, field_names, is_json_path, select
from contractforge.sources.http.page_zero import check_page_0
from contractforge.sources.http.stated_end import StatedEnd

UNREAD_PAGE = "the answer links to a next page, which is not read; use rest_api with pagination.type: link_header"
_PARTIAL_ANSWER_WARNING = "the API reported an error beside its records, so some may be missing"
_QUOTED = r'"(?:[^"\\]|\\.)*"'


@dataclass(frozen=True)
class Page:
    number: int
    text: str
    rows: list[dict[str, Any]]


@dataclass(frozen=True)
class _Content:
    document: Any = None
    rows: list[dict[str, Any]] = field(default_factory=list)
    size: int = 0
    """How many items the API sent. A path with a filter turns only some of them into rows."""


@dataclass
class Usage:
    """The totals that count towards the limits, and what is known of the API. All items of `for_each` share them."""

    pages: int = 0
    records: int = 0
    size: int = 0
    has_tried_page_0: bool = False


def with_params(call: Call, params: Mapping[str, Any]) -> Call:
    try:
        return replace(call, url=call.url.copy_merge_params(params)) if params else call
    except httpx.InvalidURL:
        raise UsageError("source.request: its parameters make the URL too long") from None


def next_link(response: httpx.Response) -> str | None:
    """httpx's own `links` cuts a URL at its first semicolon."""
    for url, parameters in re.findall(rf"<([^>]*)>((?:{_QUOTED}|[^<])*)", response.headers.get("link", "")):
        for name, value in re.findall(rf"([\w*-]+)\s*=\s*({_QUOTED}|[^;,]*)", parameters):
            if name.lower() == "rel" and "next" in value.strip("\"' ").lower().split():
                return str(url)
    return None


class Pages:
    def __init__(
        self,
        source: HttpConfig,
        client: Client,
        first: Call,
        scratch: Path,
        options: FileOptions,
        usage: Usage | None = None,
        skip_statuses: Collection[int] = (),
    ) -> None:
        self._usage = usage or Usage()
        self._skip_statuses = skip_statuses
        self.skipped_for: int | None = None
        """The status of the first response, if it is in `skip_statuses`."""
        self._end = StatedEnd(source.paging)
        self._client = client
        self._scratch = scratch
        self._options = options
        self._paging = source.paging
        self._response = source.response or Response()
        self._is_numbered = self._paging.is_numbered
        size = {self._paging.limit_param or "limit": self._paging.page_size} if self._paging.page_size else {}
        self._first = self._with_values(first, size)
        self._items = self._largest_page = 0
        self._total: tuple[str, int] | None = None
        self._has_more = False
        """Whether the last page said that there are more."""
        self._seen: set[bytes] = set()
        self.warnings: list[str] = []

    def __iter__(self) -> Iterator[Page]:
        first = last = None
        for last in self._read():
            first = first or last
            yield last
        if self._may_have_missed_page_0():
            ends = (first.rows, last.rows) if first and last else ([], [])
            self._usage.has_tried_page_0, doubts = check_page_0(self._records_on, *ends)
            self.warnings += doubts
        self.warnings += self._end.warnings
        if self._total and self._total[1] > self._items and not self._end.counts_records:
            self.warnings.append(
                f"the answer's {self._total[0]} is {self._total[1]:,}, and {self._items:,} records were read; "
                f"check source.pagination{', whose start_page may be 0' if self._paging.may_start_at_0 else ''}"
            )

    def _may_have_missed_page_0(self) -> bool:
        is_counted = self._end.has_a_total or (self._total and self._total[1] == self._items)
        return self._paging.may_start_at_0 and not (is_counted or self.skipped_for or self._usage.has_tried_page_0)

    def _records_on(self, number: int) -> Records:
        """The records of one page, without retries. Empty after a refusal. An outage is raised."""
        call, check_size = (
            self._numbered_call(number - 1),
            partial(self._client.limits.require_within, "max_page_bytes"),
        )
        with suppress(TerminalError):
            if self._client.fetch_once(call, self._scratch, check_size).is_success:
                found = select(documents.parse(self._text(), shown(call.url)), self._response.records_path)
                return documents.as_rows(found.records) if isinstance(found.records, list) else []
        return []

    def _text(self) -> str:
        with open_text(self._scratch, self._options) as file:
            return file.read()

    def _read(self) -> Iterator[Page]:
        call: Call | None = self._numbered_call(0) if self._is_numbered else self._first
        was_short = is_capped = False
        for number in count(1):
            if call is None:
                return
            origin = self._shown(call)
            self._require_unseen(
                f"{call.url} {call.body}", "the next page is one that was already read, so the pages never end"
            )
            # Some APIs answer 404 past the last page, and a page that wasn't full shows that it was the last.
            past_the_end = {*self._paging.stop_statuses, *([404] if was_short and not self._has_more else [])}
            allowed = self._skip_statuses if number == 1 else past_the_end
            with self._naming_the_page(number, call):
                response = self._client.fetch(call, self._scratch, self._check_size, allow=allowed)
            if response.status_code in allowed:
                if number == 1:
                    self.skipped_for = response.status_code
                else:
                    self._end_at_status(number, response.status_code, was_short=was_short, is_capped=is_capped)
                return
            self._usage.size += self._scratch.stat().st_size
            text = self._text()
            with self._naming_the_page(number, call):
                content = self._content(text, origin)
                if response.status_code == 202 and not content.size and self._response.mode != "raw":
                    raise SourceUnavailableError(
                        f"{origin} answered 202: its records are not ready; nothing was loaded"
                    )
            is_blank = not text.strip() or (text.strip() == "null" and not self._is_numbered)
            if number > 1 and is_blank and response.status_code != 204 and (is_capped or not was_short):
                raise SourceUnavailableError(f"page {number} of {origin} came back blank; nothing was loaded")
            self._end.note(response, content.document, content.size)
            if self._is_numbered and not content.size:
                self._require_no_more([content.document], f"page {number} is empty")
                return
            self._tally(content)
            was_short = self._is_numbered and content.size < (self._paging.page_size or self._largest_page)
            is_capped = was_short and number > 1 and content.size == self._largest_page
            call = self._next(number, response, content)
            if content.rows or call or self._response.mode == "raw":
                self._usage.pages += 1
                self._client.limits.require_within("max_pages", self._usage.pages)
            self._client.limits.require_within("max_records", self._usage.records)
            yield Page(number, text, content.rows)

    def _shown(self, call: Call) -> str:
        """The first page's URL, or only the host if that is another, since a link's path may hold a cursor."""
        is_home = is_same_host(call.url, self._first.url)
        return shown(self._first.url if is_home else call.url.copy_with(path="/"))

    @contextmanager
    def _naming_the_page(self, number: int, call: Call) -> Iterator[None]:
        """By its place in this read, counted from 1, since a cursor may be personal or secret."""
        try:
            yield
        except ContractForgeError as error:
            if self._paging.type != "none":
                error.args = (f"page {number:,}: {str(error).replace(shown(call.url), self._shown(call))}",)
            raise

    def _end_at_status(self, number: int, status: int, *, was_short: bool, is_capped: bool) -> None:
        """Check that a status really ended the pages.

        A search with a result limit refuses the next page the same way.
        """
        end = f"page {number} answered {status}"
        self._end.require_reached(end)
        if status not in self._paging.stop_statuses:
            if is_capped:
                self.warnings.append(
                    f"{end} and was taken for the end, but the API sends {self._largest_page} "
                    "records a page whatever page_size asks, so the page before it was full"
                )
        elif self._has_more:
            raise SourceUnavailableError(
                f"source.pagination.stop_statuses: {end}, but the page before said there is more; nothing was loaded"
            )
        elif self._total and self._total[1] > self._items and (is_capped or not was_short):
            raise SourceUnavailableError(
                f"source.pagination.stop_statuses: {end} after {self._items:,} records, but the answer's "
                f"{self._total[0]} is {self._total[1]:,}; nothing was loaded. If the API gives no more, ask for less"
            )

    def _tally(self, content: _Content) -> None:
        self._usage.records += len(content.rows)
        self._items += content.size
        self._largest_page = max(self._largest_page, content.size)
        self._has_more = last_page.more_flag([content.document]) is not None
        if self._is_enveloped(content):
            self._total = last_page.stated_total(content.document) or self._total
            if last_page.reports_an_error(content.document) and _PARTIAL_ANSWER_WARNING not in self.warnings:
                self.warnings.append(_PARTIAL_ANSWER_WARNING)

    @staticmethod
    def _is_enveloped(content: _Content) -> bool:
        """Whether the response wraps its records in an envelope, and is not itself the record."""
        return not (content.rows and content.rows[0] is content.document)

    def _check_size(self, size: int) -> None:
        self._client.limits.require_within("max_page_bytes", size)
        for name in ("max_total_bytes", "max_bytes"):
            self._client.limits.require_within(name, self._usage.size + size)

    def _require_unseen(self, content: str | bytes, fault: str) -> None:
        digest = hashlib.sha256(content.encode() if isinstance(content, str) else content).digest()
        if digest in self._seen:
            raise DataError(f"source.pagination: {fault}; nothing was loaded")
        self._seen.add(digest)

    def _content(self, text: str, origin: str) -> _Content:
        path = self._response.records_path
        is_unread = self._paging.type in ("none", "link_header") and not (path or self._paging.end_paths)
        if self._response.mode == "raw" and is_unread:
            return _Content()
        document = documents.parse(text, origin)
        if (found := select(document, path)).is_absent:
            raise DataError(f"source.response.records_path: the answer of {origin} has no {path}.{found.hint}")
        if self._is_numbered and not isinstance(found.records, list | None):
            raise DataError(f"source.response.records_path: must name a list, whose being empty ends {origin}'s pages")
        rows = documents.as_rows(found.records)
        items = rows if found.listed is None else documents.as_rows(found.listed)
        if not items and last_page.reports_an_error(document):
            raise SourceUnavailableError(f"{origin} answered with an error and no records; nothing was loaded")
        if self._paging.type == "offset" and len(rows) > len(items):
            raise DataError(
                "source.response.records_path: takes records from several lists, so it is not known what the offset "
                "counts; name the outer list, and explode the inner one with shape.arrays"
            )
        if self._is_numbered and items:
            self._require_unseen(
                documents.as_lines(items), f"{origin} gave the same page twice; check the parameter's name"
            )
        return _Content(document, rows, len(items))

    @staticmethod
    def _with_values(call: Call, values: Mapping[str, Any]) -> Call:
        """Each value goes in the request's JSON if that has its key, and otherwise in the query string."""
        body, params = call.body.get("json"), {}
        for key, value in values.items():
            path = [key] if isinstance(body, dict) and key in body else field_names(key)
            if isinstance(body, dict) and (path[0] in body or is_json_path(key)):
                call = replace(call, body={"json": (body := documents.with_field(body, path, value))})
            else:
                params[key] = value
        return with_params(call, params)

    def _numbered_call(self, pages_read: int) -> Call:
        """An offset moves by what arrived, since a server may send fewer records than were asked for."""
        paging = self._paging
        if paging.type == "offset":
            return self._with_values(self._first, {paging.offset_param or "offset": self._items})
        start = 1 if paging.start_page is None else paging.start_page
        return self._with_values(self._first, {paging.page_param or "page": start + pages_read})

    def _next(self, number: int, response: httpx.Response, content: _Content) -> Call | None:
        if self._is_stated_last(response, content):
            self._require_no_more([content.document], f"page {number} is given as the last")
            return None
        if self._is_numbered:
            return self._numbered_call(number)
        link, document = next_link(response), content.document
        if self._paging.type == "cursor":
            return self._at_cursor(number, response, content)
        if self._paging.type == "none":
            if link:
                self.warnings.append(UNREAD_PAGE)
            elif sign := last_page.next_field(document) or last_page.more_flag([document]):
                self.warnings.append(f"the answer's {sign} shows a next page, which is not read; set source.pagination")
            return None
        if link:
            return self._linked(link, response)
        if number == 1 and (pointer := last_page.next_field(document)):
            raise DataError(
                f"source.pagination: the answer has no Link header, but its {pointer} shows a next page; "
                "use type: cursor, with that as next_cursor_path. Nothing was loaded"
            )
        self._require_no_more([document], f"page {number} has no next link")
        return None

    def _is_stated_last(self, response: httpx.Response, content: _Content) -> bool:
        """Whether the API says this is the last page.

        A total may be estimated or capped, so a cursor or link overrides it.
        """
        if not self._end.is_reached:
            return False
        if self._end.has_more is False:
            return True
        if not self._is_numbered:
            return not content.size
        if next_link(response):
            return False
        self._end.require_credible()
        return True

    def _require_no_more(self, blocks: list[Any], end: str) -> None:
        self._end.require_reached(end)
        if self._end.has_more is None and (flag := last_page.more_flag(blocks)):
            raise SourceUnavailableError(
                f"source.pagination: {end}, but its {flag} is true; nothing was loaded. "
                "If that recurs, check that the pagination's type and keys are the API's"
            )

    def _at_cursor(self, number: int, response: httpx.Response, content: _Content) -> Call | None:
        paging, document = self._paging, content.document
        found = select(document, paging.next_cursor_path)
        cursors = [value for value in found.values if value is not None and value is not False and value != ""]
        if not cursors:
            if number == 1 and not self._end.is_reached and not found.values and (found.is_absent or content.size):
                self._check_missing_cursor(response, content, found)
            self._require_no_more([document, *found.holders], f"page {number} has no cursor")
            return None
        cursor = cursors[0]
        if any(other != cursor for other in cursors):
            raise DataError("source.pagination.next_cursor_path: selects several values; for a list's last, use [-1]")
        if isinstance(cursor, dict | list | bool):
            raise DataError("source.pagination.next_cursor_path: must name a text or a number")
        if not paging.cursor_param and str(cursor).startswith(("http://", "https://", "/", "?")):
            return self._linked(str(cursor), response)
        return self._with_values(
            self._first, {paging.cursor_param or "cursor": cursor if isinstance(cursor, int) else str(cursor)}
        )

    def _check_missing_cursor(self, response: httpx.Response, content: _Content, found: Selection) -> None:
        """With no cursor on the first page, either that is the only page or the path is wrong."""
        path = self._paging.next_cursor_path
        if pointer := last_page.next_field(content.document):
            remedy = f"its {pointer} shows a next page; point the path at that"
        elif next_link(response):
            remedy = "its Link header shows a next page; use type: link_header"
        else:
            if found.is_absent or (found.listed and content.size):
                self.warnings.append(f"the first page has no {path}, and so was taken for the only one.{found.hint}")
            return
        raise DataError(
            f"source.pagination.next_cursor_path: the first page has no {path}, but {remedy}. Nothing was loaded"
        )

    def _linked(self, link: str, response: httpx.Response) -> Call:
        """The request for a next link. Secret parameters that the link omits are added, but only on the same host."""
        url = parse_url(link, response.url)
        given = self._first.url.params.multi_items() if is_same_host(url, self._client.home) else []
        lacking = {key: value for key, value in given if key not in url.params and self._client.is_secret(value)}
        return with_params(replace(self._first, url=url), lacking)
