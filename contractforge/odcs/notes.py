"""What an import tells its user."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class Notes:
    to_say: list[str] = field(default_factory=list)
    """Decisions and fixes that are left to the user."""
    not_enforced: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    """Names and types that the import had to change."""
    not_carried: dict[str, list[str]] = field(default_factory=dict)
    """A key of the standard to the places where it was not imported."""

    def leave(self, key: str, place: str) -> None:
        self.not_carried.setdefault(key, []).append(place)

    def lists(self) -> dict[str, list[str]]:
        left = [f"{key}: {', '.join(dict.fromkeys(places))}" for key, places in self.not_carried.items()]
        lists = {"not_carried": left, "changed": self.changed, "not_enforced": self.not_enforced, "to_say": self.to_say}
        return {name: list(dict.fromkeys(lines)) for name, lines in lists.items()}


class UnenforceableError(Exception):
    """A rule can't be carried over. The message says why."""
