import random
from itertools import combinations, pairwise

from rootcall.render.layers import Folded, layout


def test_any_graph_is_laid_out_with_no_node_lost_none_covered_and_no_edge_behind_one():
    chance = random.Random(3)
    for _ in range(150):
        names, most = [f"n{number}" for number in range(chance.randrange(2, 40))], chance.choice([3, 6])
        edges = list({tuple(chance.sample(names, 2)): None for _ in range(chance.randrange(1, 70))})
        arranged = layout(names, edges, most)
        placed = [name for item in arranged.places for name in (item.names if isinstance(item, Folded) else [item])]
        assert sorted(placed) == sorted({name for edge in edges for name in edge})
        places = list(arranged.places.values())
        assert all(0.499 <= place.offset <= arranged.width - 0.499 for place in places)
        assert all(sum(place.layer == layer for place in places) <= most for layer in range(arranged.depth))
        assert all(
            one.layer != two.layer or abs(one.offset - two.offset) > 0.999 for one, two in combinations(places, 2)
        )
        for route in arranged.routes.values():
            assert all(abs(one.layer - two.layer) == 1 for one, two in pairwise(route))
            for lane in route[1:-1]:
                assert all(place.layer != lane.layer or abs(place.offset - lane.offset) > 0.5 for place in places)
