import dataclasses

from gbnf.constraints.constraint import Constraint
from gbnf.syntax import tree
from gbnf.syntax.builder import Rules
from gbnf.syntax.parse.parser import parse
from gbnf.syntax.traversal import WITH_CHILDREN, children, leaf_mapper, map_children
from gbnf.syntax.tree import Literal, Ref, Sequence, Tree


def test_every_node_that_holds_nodes_is_traversed():
    kinds = [kind for kind in vars(tree).values() if isinstance(kind, type) and issubclass(kind, tree.Node)]
    holders = {kind for kind in kinds if any("Node" in field.type for field in dataclasses.fields(kind))}
    assert holders - {tree.Automaton} == {kind for kind in kinds if issubclass(kind, WITH_CHILDREN)}


def test_a_rebuilt_node_keeps_its_bounds_and_place():
    node = parse('root ::= "a"{2,5}').rules["root"]
    rebuilt = map_children(node, lambda _: Literal("b"))
    assert (children(rebuilt), rebuilt.low, rebuilt.high, rebuilt.span) == ((Literal("b"),), 2, 5, node.span)


def test_shared_parts_are_mapped_once():
    node, seen = Ref("a"), []
    for _ in range(60):
        node = Sequence((node, node))
    leaf_mapper(lambda leaf: seen.append(leaf) or leaf)(node)
    assert seen == [Ref("a")]


def test_embedded_rules_clash_with_no_others():
    rules = Rules(["root"])
    own = rules.add("x-item", Literal("0"))
    first, second = (rules.embed(parse(f'root ::= item+\nitem ::= "{c}"'), "x") for c in "ab")
    whole = Constraint(Tree({"root": Sequence((own, first, second)), **rules.bodies}))
    assert [whole.accepts(text) for text in ("0aabb", "0bb", "aab", "0aa")] == [True, False, False, False]
