"""A source of changes to a few keys."""

import json
from typing import NamedTuple

from hypothesis import strategies as st

from tests.model.contract_text import spelled
from tests.model.reference.contract import BAD, GOOD

KEYS = [1, 2, 3, 4]


class Edit(NamedTuple):
    key: int
    value: str | None
    """None takes the key out of the source."""
    is_later: bool = False
    op: str = "U"
    step: int = 1
    """From the greatest sequence that the key has had."""
    day: int | None = None
    """By default the source's latest, or the next if `is_later`."""


EDIT = st.builds(
    Edit,
    st.sampled_from(KEYS),
    st.sampled_from([*BAD, *GOOD, None]),
    st.booleans(),
    st.sampled_from("UUD"),
    st.sampled_from([1, 1, 1, 0, -1]),
    st.none(),
)
_ROW = st.fixed_dictionaries({"day": st.sampled_from([1, 2, 3]), "v": st.sampled_from([*BAD, *GOOD])})
SOURCE = st.lists(st.none() | _ROW | _ROW, min_size=3, max_size=3).filter(any)


def as_lines(rows, renamed=()):
    return "".join(json.dumps({spelled(name, renamed): v for name, v in row.items()}) + "\n" for row in rows)


class Feed:
    """Each key's latest change. Under `sequence_by` it also delivers the change before, and after the latest."""

    def __init__(self, first_rows):
        self.latest, self.earlier, self.sequences = {}, {}, dict.fromkeys(KEYS, 0)
        self.withheld = set()
        for key, row in enumerate(first_rows, 1):
            if row:
                self._put(key, row["day"], row["v"], "U", 1)

    def _put(self, key, day, value, op, step):
        if key in self.latest:
            self.earlier[key] = self.latest[key]
        n, team = self.sequences[key] + step, "odd" if key % 2 else "even"
        self.latest[key] = {"id": key, "team": team, "day": day, "n": n, "v": value, "op": op}
        self.sequences[key] = max(n, self.sequences[key])
        if self.earlier.get(key, {}) | {"op": op} == self.latest[key]:
            del self.earlier[key]

    def change(self, edits):
        for key, value, is_later, op, step, day in (Edit(*edit) for edit in edits):
            if value:
                self._put(key, day or max(row["day"] for row in self.latest.values()) + is_later, value, op, step)
            elif len(self.latest) > 1:
                self.latest.pop(key, None)
                self.earlier.pop(key, None)

    def rows(self, contract):
        rows = [*self.latest.values(), *(self.earlier.values() if contract.has_sequence else ())]
        return [row for row in rows if row["id"] not in self.withheld]
