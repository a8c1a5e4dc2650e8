import random
import re
from itertools import combinations

import pytest


def drawn(count, links):
    from contractforge_provider.ui.lineage_graph import Drawing, Node

    nodes = [Node(f"t{number}", "table") for number in range(count)]
    for first, second in links:
        nodes[first].after.append(nodes[second])
        nodes[second].before.append(nodes[first])
    return Drawing(nodes)


@pytest.mark.parametrize("seed", range(10))
def test_no_edge_runs_behind_a_box_and_no_boxes_overlap(seed):
    from contractforge_provider.ui.lineage_graph import HEIGHT, WIDTH

    drawing = drawn(14, random.Random(seed).sample(list(combinations(range(14), 2)), 20))
    boxes = list(drawing.places.values())
    assert all(x1 != x2 or abs(y1 - y2) > HEIGHT for (x1, y1), (x2, y2) in combinations(boxes, 2))
    crossed = 0
    for first, second, path in drawing.edges:
        lanes = {int(right) - WIDTH: int(y) for y, right in re.findall(r"(\d+)H(\d+)", path)}
        for x, top in boxes:
            if drawing.places[first][0] < x < drawing.places[second][0]:
                assert not top <= lanes[x] <= top + HEIGHT
                assert 0 <= lanes[x] <= drawing.height
                crossed += 1
    assert crossed


def test_tables_on_a_cycle_are_drawn_with_all_their_edges():
    drawing = drawn(5, [(0, 1), (1, 2), (2, 3), (3, 1), (0, 4), (3, 4)])
    assert (len(drawing.places), len(drawing.edges)) == (5, 6)
