"""The project's lineage, from sources through tables to consumers, laid out in columns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from contractforge.state.attempts import TONES, Label
from contractforge_provider.ui.overview import ContractStatus

MOST_NODES = 48
"""A larger project is shown as one table's neighbourhood."""
WIDTH, HEIGHT, _STEP_X, _GAP_Y = 200, 64, 244, 14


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
    """An edge that crosses a column gets a lane between its boxes, or it would seem to join the box that hides it."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._depths = _depths(nodes)
        self.places: dict[Node, tuple[int, int]] = {}
        self.height = HEIGHT
        self._middles: list[dict[Node, int]] = []
        """For each column, the y of the middle of each box and of each lane. A node's edges share their lanes."""
        for depth in sorted(set(self._depths.values())):
            self._middles.append(self._fill_column(depth))
        self.width = max((x for x, _ in self.places.values()), default=0) + WIDTH

    def _fill_column(self, depth: int) -> dict[Node, int]:
        previous = self._middles[-1] if depth else {}
        boxes = {node: _beside_its_inputs(node, previous) for node, at in self._depths.items() if at == depth}
        lanes = {node: y for node, y in previous.items() if any(self._depths.get(n, 0) > depth for n in node.after)}
        wanted, middles, free = boxes | lanes, {}, 0
        for node in sorted(wanted, key=lambda node: (wanted[node], node.name)):
            height = HEIGHT if node in boxes else 0
            top = max(free, wanted[node] - height // 2)
            if node in boxes:
                self.places[node] = depth * _STEP_X, top
            middles[node], free = top + height // 2, top + height + _GAP_Y
            self.height = max(self.height, top + (height or _GAP_Y))
        return middles

    @property
    def edges(self) -> list[tuple[Node, Node, str]]:
        """Each with its SVG path."""
        pairs = [(first, second) for second in self.places for first in second.before if first in self.places]
        return [(first, second, self._path(first, second)) for first, second in pairs]

    def _path(self, first: Node, second: Node) -> str:
        start, end = self._depths[first], self._depths[second]
        x, y = start * _STEP_X + WIDTH, self._middles[start][first]
        path = f"M{x} {y}"
        for depth in range(start + 1, end):
            left, lane = depth * _STEP_X, self._middles[depth][first]
            path += f"{_curve(x, y, left, lane)}H{left + WIDTH}"
            x, y = left + WIDTH, lane
        return path + _curve(x, y, end * _STEP_X, self._middles[end][second])

    def left_out(self, node: Node) -> int:
        return sum(each not in self.places for each in (*node.before, *node.after))


def _beside_its_inputs(node: Node, middles: Mapping[Node, int]) -> int:
    heights = [middles[each] for each in node.before if each in middles]
    return sum(heights) // len(heights) if heights else HEIGHT // 2


def _curve(x1: int, y1: int, x2: int, y2: int) -> str:
    bend = (_STEP_X - WIDTH) // 2
    return f"C{x1 + bend} {y1} {x2 - bend} {y2} {x2} {y2}"
