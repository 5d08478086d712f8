from gbnf.support.graphs import objects_in, reached


def test_each_node_comes_once_and_depth_first():
    graph = {"a": "bc", "b": "da", "c": "d", "d": ""}
    assert "".join(reached("a", graph.get)) == "abdc"


def test_a_long_chain_needs_no_recursion():
    assert sum(1 for _ in reached([0], lambda n: [n + 1] * (n < 9_999))) == 10_000


def test_equal_objects_differ_and_a_cycle_ends():
    first, second = {}, {}
    root = {"items": [first, (second, 1)]}
    root["self"] = root
    assert list(map(id, objects_in(root))) == [id(root), id(first), id(second)]
