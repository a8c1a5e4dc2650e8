"""Detecting that a dlt source, resource or cursor was renamed. dlt keys its state by name, so it would start over."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from contractforge.errors import UsageError


class _Watched(dict[str, Any]):
    """Records the keys that dlt uses. dlt reaches each part of its state through `setdefault`."""

    def __init__(self, content: dict[str, Any]) -> None:
        super().__init__(content)
        self.used: set[str] = set()

    def setdefault(self, key: str, default: Any = None, /) -> Any:
        self.used.add(key)
        return super().setdefault(key, default)


def _places(state: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any], str]]:
    """The name, the dict and the key of each cursor, and of each resource that has state but no cursor."""
    for source, content in state.get("sources", {}).items():
        for resource, kept in (resources := content.get("resources", {})).items():
            cursors = kept.get("incremental", {})
            yield from ((f"{source}.{resource}.{path}", cursors, path) for path in cursors)
            yield from [(f"{source}.{resource}", resources, resource)] if kept and not cursors else []


class Cursors:
    def __init__(self, state: dict[str, Any]) -> None:
        """`state` is dlt's state before the read, which changes it in place."""
        for content in (each for each in state.get("sources", {}).values() if "resources" in each):
            content["resources"] = _Watched(content["resources"])
            for kept in (each for each in content["resources"].values() if "incremental" in each):
                kept["incremental"] = _Watched(kept["incremental"])
        self._state, self._before = state, list(_places(state))

    def require_same_names(self) -> None:
        """After a read in an append mode, refuse a cursor that has replaced one with another name."""
        new = {name for name, _, _ in _places(self._state)} - {name for name, _, _ in self._before}
        unused = [name for name, where, key in self._before if isinstance(where, _Watched) and key not in where.used]
        if new and unused:
            raise UsageError(
                f"the dlt state is for {unused[0]}, and {min(new)} has none, so it would append the loaded rows "
                "again; go back to the old names, or run a full refresh"
            )
