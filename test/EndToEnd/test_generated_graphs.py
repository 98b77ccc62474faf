"""A fixed set of generated graphs, and the means by which a fault is found."""

import pytest

from tenon_utils.graphs.compare import find_fault, shrink
from tenon_utils.graphs.steps import generate


@pytest.mark.parametrize("seed", range(32))
def test_graph(seed):
    assert find_fault(generate(seed), [], special=seed % 4 == 3) == ""


def test_a_seed_gives_one_graph():
    assert generate(5).model() == generate(5).model() != generate(6).model()


def test_a_wrong_value_is_found():
    graph = generate(0)
    name = graph.outputs[-1]
    graph.values[name] = graph.values[name] + 0.01
    assert f"output {name} has " in find_fault(graph, [], special=False)


def test_shrinking_leaves_the_culprit():
    graph = generate(0)
    culprit = graph.nodes[len(graph.nodes) // 2]
    small = shrink(graph, lambda candidate: culprit in candidate.nodes)
    assert len(graph.nodes) > 5 and small.nodes == [culprit]
    assert find_fault(small, [], special=False) == ""
