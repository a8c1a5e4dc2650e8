"""The keys that an HTTP file and an API share."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from contractforge.contracts.fields import Count, Finding, FreeMap, Model, Name, Positive, Text, Word
from contractforge.contracts.for_each import EmptyStatuses
from contractforge.contracts.placeholders import PLACEHOLDER
from contractforge.contracts.sources import Source
from contractforge.sources.http.json_paths import check_path, field_names, is_json_path

_REQUEST_FIELDS = (
    *(("pagination", f"{name}_param") for name in ("page", "offset", "limit", "cursor")),
    ("incremental", "watermark_body_field"),
)
END_PATHS = ("total_pages_path", "total_records_path", "has_more_path")
_SAYS_LAST = re.compile(r"(is)?(last|lastpage|done|finished|complete|endofstream)")


@dataclass(frozen=True)
class EndPath:
    """A path into the response, or `header:Name`. A leading `not` negates a flag."""

    name: str
    is_header: bool
    is_negated: bool

    @classmethod
    def parse(cls, text: str) -> EndPath:
        found = re.fullmatch(r"\s*(not\s+)?(header\s*:\s*)?(.*?)\s*", text, re.I | re.S)
        assert found
        return cls(found[3], bool(found[2]), bool(found[1]))

    def __str__(self) -> str:
        return f"header {self.name}" if self.is_header else self.name


class Request(Model):
    url: Name | None = None
    method: Name = "GET"
    headers: dict[str, Text] = {}
    params: FreeMap = {}
    json_body: Any = Field(None, alias="json")
    body: Any = None


class Response(Model):
    mode: Word[Literal["records", "raw"]] = "records"
    records_path: Text | None = None
    raw_column: Name = "raw_response"


class Pagination(Model):
    type: Word[Literal["none", "page", "offset", "cursor", "link_header"]] = "none"
    page_param: Name | None = None
    start_page: Count | None = None
    offset_param: Name | None = None
    limit_param: Name | None = None
    page_size: Positive | None = None
    next_cursor_path: Name | None = None
    cursor_param: Name | None = None
    total_pages_path: Name | None = None
    total_records_path: Name | None = None
    has_more_path: Name | None = None
    stop_statuses: EmptyStatuses = ()

    @property
    def is_numbered(self) -> bool:
        return self.type in ("page", "offset")

    @property
    def may_start_at_0(self) -> bool:
        return self.type == "page" and self.start_page is None

    @property
    def end_paths(self) -> dict[str, EndPath]:
        return {key: EndPath.parse(text) for key in END_PATHS if (text := getattr(self, key))}

    def end_errors(self) -> Iterator[tuple[str, str]]:
        for key in (key for key in (*END_PATHS, "stop_statuses") if getattr(self, key) and self.type == "none"):
            yield key, "says where pages end, and pagination.type doesn't say how to get the next one"
        for key, path in self.end_paths.items():
            is_flag, last_name = key == "has_more_path", re.sub(r"[^a-z]", "", path.name.lower().rpartition(".")[2])
            if path.is_negated and not is_flag:
                yield key, "'not' goes only with has_more_path"
            elif is_flag and not path.is_negated and _SAYS_LAST.fullmatch(last_name):
                yield key, f"{path} is true on the last page, so write 'not {self.has_more_path}'"
            elif not is_flag and self.type == "page" and (self.start_page or 0) > 1:
                yield key, "counts from the API's first page, so start_page must be 0 or 1"
            elif path.is_header and not re.fullmatch(r"[\w.-]+", PLACEHOLDER.sub("x", path.name), re.A):
                yield key, "expected a header's name, as in header:X-Total-Count"
            elif not (path.is_header or PLACEHOLDER.search(path.name)):
                try:
                    check_path(path.name)
                except ValueError as error:
                    yield key, str(error)


class HttpConfig(Source):
    request: Request | None = None
    response: Response | None = None

    @property
    def address(self) -> str:
        return str(self.url or (self.request and self.request.url) or self.option("url") or "")

    @property
    def paging(self) -> Pagination:
        return Pagination()

    @property
    def is_raw(self) -> bool:
        return self.response is not None and self.response.mode == "raw"

    def path_errors(self) -> Iterator[Finding]:
        """A path that holds a placeholder is checked once that is filled."""
        yield from ((["pagination", key], message) for key, message in self.paging.end_errors())
        blocks = {"response": self.response, "pagination": self.paging, "incremental": self.incremental}
        for block, key in (("response", "records_path"), ("pagination", "next_cursor_path"), *_REQUEST_FIELDS):
            if not (path := getattr(blocks[block], key, None)) or PLACEHOLDER.search(path):
                continue
            try:
                (field_names if (block, key) in _REQUEST_FIELDS else check_path)(path)
            except ValueError as error:
                yield [block, key], str(error)
            if key.endswith("_param") and is_json_path(path) and not (self.request and self.request.json_body):
                yield [block, key], "a JSONPath names a field of request.json, and the request has none"
