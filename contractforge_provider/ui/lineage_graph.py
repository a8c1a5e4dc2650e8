"""The project's lineage, from sources through tables to consumers, laid out in columns."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from contractforge.state.attempts import TONES, Label
from contractforge_provider.ui.overview import ContractStatus

MOST_NODES = 48
"""A larger project is shown as one table's neighbourhood."""
WIDTH, HEIGHT, _STEP_X, _STEP_Y = 200, 64, 244, 78


@dataclass(eq=False)
class Node:
    name: str
    kind: str
    """`source`, `table` or `consumer`."""
    status: ContractStatus | None = None
    owner: str | None = None
    before: list[Node] = field(default_factory=list)
    after: list[Node] = field(default_factory=list)

    @property
    def label(self) -> Label:
        """A table's load or, if that is worse, its freshness."""
        if self.status is None:
            return Label("Table without a contract here" if self.kind == "table" else self.kind.capitalize())
        load, freshness = self.status.state.load, self.status.state.freshness
        return freshness if freshness.tone == "bad" and load.tone not in ("bad", "warn") else load


class Lineage:
    def __init__(self, statuses: Sequence[ContractStatus]) -> None:
        """`statuses` are sorted by urgency, so a table with several bundles shows the worst."""
        self._nodes: dict[tuple[str, str], Node] = {}
        self.tables: dict[str, Node] = {}
        for status in statuses:
            card = status.contract.card
            self.tables.setdefault(card.table, self._node("table", card.table, status, card.contacts.owner))
        for card in (status.contract.card for status in statuses):
            table = self.tables[card.table]
            for name in card.inputs:  # a contract too broken to parse is known only by the last part of its name
                self._link(
                    self.tables.get(name) or self.tables.get(name.rpartition(".")[2]) or self._node("table", name),
                    table,
                )
            if card.source and not card.reads:
                self._link(self._node("source", card.source), table)
            for consumer in card.consumers:
                self._link(table, self._node("consumer", consumer["id"], owner=consumer.get("owner")))

    def _node(self, kind: str, name: str, status: ContractStatus | None = None, owner: str | None = None) -> Node:
        return self._nodes.setdefault((kind, name), Node(name, kind, status, owner))

    @staticmethod
    def _link(first: Node, second: Node) -> None:
        if first is not second and first not in second.before:
            first.after.append(second)
            second.before.append(first)

    def __len__(self) -> int:
        return len(self._nodes)

    def drawing(self, focus: Node | None) -> Drawing:
        if focus is None or len(self) <= MOST_NODES:
            return Drawing(list(self._nodes.values()))
        above, below = reach(focus, "before"), reach(focus, "after")
        above = above[: max(MOST_NODES // 3, MOST_NODES - 1 - len(below))]
        return Drawing(list(dict.fromkeys([focus, *above, *below]))[:MOST_NODES])


def reach(start: Node, direction: str) -> list[Node]:
    """All that lies `before` or `after` the node, nearest first."""
    found, seen = [start], {start}
    for node in found:
        fresh = [each for each in getattr(node, direction) if each not in seen]
        found += sorted(fresh, key=lambda each: TONES.index(each.label.tone))
        seen.update(fresh)
    return found[1:]


def _depths(nodes: Iterable[Node]) -> dict[Node, int]:
    """Each node stands to the right of all that it reads. Tables on a cycle keep their order of discovery."""
    depths = dict.fromkeys(nodes, 0)
    for _ in range(MOST_NODES):
        deeper = {n: max((depths[b] + 1 for b in n.before if b in depths), default=0) for n in depths}
        if deeper == depths:
            break
        depths = deeper
    columns = sorted(set(depths.values()))
    return {node: columns.index(depth) for node, depth in depths.items()}


class Drawing:
    def __init__(self, nodes: Sequence[Node]) -> None:
        columns: dict[int, list[Node]] = defaultdict(list)
        for node, depth in _depths(nodes).items():
            columns[depth].append(node)
        places: dict[Node, tuple[int, int]] = {}
        for depth in sorted(columns):
            wanted = {node: _beside_its_inputs(node, places) for node in columns[depth]}
            y = -_STEP_Y
            for node in sorted(wanted, key=lambda node: (wanted[node], node.name)):
                places[node] = depth * _STEP_X, (y := max(y + _STEP_Y, wanted[node]))
        self.places = places
        self.width = max((x for x, _ in places.values()), default=0) + WIDTH
        self.height = max((y for _, y in places.values()), default=0) + HEIGHT

    @property
    def edges(self) -> list[tuple[Node, Node, str]]:
        """Each with its SVG path."""
        pairs = [(first, second) for second in self.places for first in second.before if first in self.places]
        return [(first, second, _curve(self.places[first], self.places[second])) for first, second in pairs]

    def left_out(self, node: Node) -> int:
        return sum(each not in self.places for each in (*node.before, *node.after))


def _beside_its_inputs(node: Node, places: Mapping[Node, tuple[int, int]]) -> int:
    heights = [places[each][1] for each in node.before if each in places]
    return sum(heights) // len(heights) if heights else 0


def _curve(start: tuple[int, int], end: tuple[int, int]) -> str:
    x1, y1, x2, y2 = start[0] + WIDTH, start[1] + HEIGHT // 2, end[0], end[1] + HEIGHT // 2
    bend = (_STEP_X - WIDTH) // 2
    return f"M{x1} {y1}C{x1 + bend} {y1} {x2 - bend} {y2} {x2} {y2}"
