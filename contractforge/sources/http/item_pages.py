"""The pages of each `for_each` item in turn. No message quotes an item's value, which may be personal."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from contractforge.contracts.for_each import ForEach
from contractforge.errors import ContractForgeError, LimitError, SourceRefusedError
from contractforge.sources.http.documents import Records
from contractforge.sources.http.item_requests import Item
from contractforge.sources.http.items import Items
from contractforge.sources.http.pages import Page, Pages

_MOST_WARNINGS = 5
_URL = re.compile(r"https?://\S+")


class ItemPages:
    def __init__(
        self,
        for_each: ForEach,
        address: str,
        items: Items,
        pages_of: Callable[[Item], Pages],
        records_of: Callable[[Page], Records],
    ) -> None:
        self._for_each, self._items, self._pages_of, self._records_of = for_each, items, pages_of, records_of
        self._address = re.sub(r"(?<=://)[^/]*@", "", address.partition("?")[0])
        self.warnings = list(items.warnings)

    def __iter__(self) -> Iterator[Records]:
        total, skipped, warned = len(self._items.all), Counter[int](), Counter[str]()
        for number, item in enumerate(self._items.all, 1):
            with self._naming_the_item(number):
                pages = self._pages_of(item)
                for page in pages:
                    yield [self._items.carried_by(record, item) for record in self._records_of(page)]
            warned.update(pages.warnings)
            skipped.update([pages.skipped_for] if pages.skipped_for else [])
        if total and skipped.total() == total:
            raise SourceRefusedError(
                f"source.for_each.skip_statuses: {self._address} answered {' or '.join(map(str, skipped))} for every "
                "item, as a wrong URL would; nothing was loaded"
            )
        self.warnings += [f"{n:,} of {total:,} items answered {code}, and were skipped" for code, n in skipped.items()]
        self.warnings += [f"for {n:,} of {total:,} items, {text}" for text, n in warned.most_common(_MOST_WARNINGS)]
        if len(warned) > _MOST_WARNINGS:
            self.warnings.append(f"the items drew {len(warned) - _MOST_WARNINGS:,} more warnings")

    @contextmanager
    def _naming_the_item(self, number: int) -> Iterator[None]:
        """Add the item's number to errors, and replace each URL, which may hold its value, with the contract's."""
        try:
            yield
        except ContractForgeError as error:
            message = _URL.sub(lambda _: self._address, str(error))
            if re.search(r"answered (404|410)", message) and not self._for_each.skip_statuses:
                message += "; if the API has deleted that item, list the status in for_each.skip_statuses"
            if isinstance(error, LimitError):
                message += ", which counts all items together" if "max_page_bytes" not in message else ""
            order = ", ".join(self._for_each.columns)
            place = f"source.for_each: item {number:,} of {len(self._items.all):,}, in the order of {order}"
            error.args = (f"{place}: {message}",)
            raise
