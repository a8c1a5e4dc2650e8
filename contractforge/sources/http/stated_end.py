"""What an API states about where its pages end, at the paths that the contract gives."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import Any

import httpx

from contractforge.errors import DataError, SourceUnavailableError
from contractforge.sources.http.config import END_PATHS, EndPath, Pagination
from contractforge.sources.http.json_paths import select

_FLAGS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_COUNT = re.compile(r"([0-9]{1,18})(\.0*)?")
_PAGES, _RECORDS, _MORE = END_PATHS


class StatedEnd:
    """Tracks one sequence of pages. A total that a later page omits keeps its last value."""

    def __init__(self, paging: Pagination) -> None:
        self._paging = paging
        self._paths = paging.end_paths
        self._totals: dict[str, int] = {}
        self._read = {_PAGES: 0, _RECORDS: 0}
        self._is_blank = True
        self.has_more: bool | None = None
        self.warnings: list[str] = []

    def note(self, response: httpx.Response, document: Any, size: int) -> None:
        """Record a page of `size` records."""
        is_first, self._is_blank = self._is_blank, False
        # An empty page doesn't count towards the total, except under cursor or link pagination.
        self._read[_PAGES] += bool(size) or not self._paging.is_numbered
        self._read[_RECORDS] += size
        self.has_more = None
        for key, path in self._paths.items():
            value, hint = _value_at(key, path, response, document)
            if value is None:
                if is_first and size:
                    raise DataError(f"source.pagination.{key}: the first page has no {path}.{hint}")
            elif key == _MORE:
                self.has_more = _as_flag(value) != path.is_negated
            elif size or is_first:  # past the end, some APIs give a total of 0
                self._note_total(key, _as_count(key, value))

    def _note_total(self, key: str, total: int) -> None:
        before = self._totals.get(key, total)
        # a cursor keeps its place, so only records that existed throughout are expected
        if not self._paging.is_numbered:
            total = min(total, before)
        elif total < before:
            raise SourceUnavailableError(
                f"source.pagination.{key}: the total fell from {before:,} to {total:,} during the read, so records "
                "may have moved to pages that were already read; nothing was loaded"
            )
        elif total > before and not self.warnings:
            self.warnings.append("the API's total grew during the read, so a record may have come on two pages")
        self._totals[key] = total

    @property
    def is_reached(self) -> bool:
        """Whether the API has said that no page follows. A flag overrides a total."""
        if self.has_more is not None:
            return not self.has_more
        return bool(self._totals) and all(self._read[key] >= total for key, total in self._totals.items())

    @property
    def has_a_total(self) -> bool:
        return bool(self._totals)

    @property
    def counts_records(self) -> bool:
        return _RECORDS in self._totals

    def require_reached(self, end: str) -> None:
        """Raise if the API has said that there is more. `end` describes what ended the pages."""
        if self.has_more:
            raise SourceUnavailableError(
                f"source.pagination: {end}, but {self._paths[_MORE]} says that there is more; nothing was loaded. "
                "If that recurs, check that the pagination's type and keys are the API's"
            )
        may_start_at_0 = self._paging.may_start_at_0
        for key, total in self._totals.items():
            # Many APIs count an empty list as one page. But an API that counts from 0 answers page 1 of 1 the same way.
            is_an_empty_list = key == _PAGES and total == 1 and (self.counts_records or not may_start_at_0)
            if self._read[key] < total and not is_an_empty_list:
                hint = ". Set start_page to the number of the API's first page, 0 or 1" if may_start_at_0 else ""
                raise SourceUnavailableError(
                    f"source.pagination.{key}: {end}, but only {self._read[key]:,} of the {total:,} "
                    f"{'pages' if key == _PAGES else 'records'} were read; nothing was loaded{hint}"
                )

    def require_credible(self) -> None:
        """Raise if a total is less than what was read: it counts something else, and can't say where the pages end."""
        for key, total in self._totals.items() if self.has_more is None else ():
            if self._read[key] > total:
                raise DataError(
                    f"source.pagination.{key}: {self._paths[key]} is {total:,}, and {self._read[key]:,} were already "
                    f"read, so it is not the number of all {'pages' if key == _PAGES else 'records'}"
                )


def _value_at(key: str, path: EndPath, response: httpx.Response, document: Any) -> tuple[Any, str]:
    if path.is_header:
        return response.headers.get(path.name) or None, ""
    found = select(document, path.name)
    if len(found.values) > 1:
        raise DataError(f"source.pagination.{key}: selects several values")
    return next(iter(found.values), None), found.hint


def _as_flag(value: Any) -> bool:
    if (flag := _FLAGS.get(str(value).strip().lower())) is None:
        raise DataError(f"source.pagination.{_MORE}: must name true or false; for a cursor, use next_cursor_path")
    return flag


def _as_count(key: str, value: Any) -> int:
    if not (isinstance(value, str | int | Decimal) and (found := _COUNT.fullmatch(str(value).strip()))):
        raise DataError(f"source.pagination.{key}: must name a whole number, 0 or more")
    return int(found[1])
