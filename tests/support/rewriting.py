"""Checks every rewriting of one grammar against brute force and against llama.cpp."""

from gbnf.syntax.analysis import NEVER, Lengths, left_recursions, reachable, walk
from gbnf.syntax.earley import Parser
from gbnf.syntax.llama_cpp.compatibility import stock_tree
from gbnf.syntax.parse.parser import parse
from gbnf.syntax.printer import to_gbnf
from gbnf.syntax.rewrite.runnable import runnable
from gbnf.syntax.tree import Repeat
from tests.support import stock
from tests.support.reference import all_texts, language


def check_rewriting(text, native_length=2):
    """llama.cpp reads texts up to `native_length`; a very ambiguous grammar takes it minutes a character."""
    tree = parse(text)
    wanted = language(tree, 4)
    if Lengths(tree).rules["root"] == NEVER:
        assert not wanted
        return
    rewritten = runnable(tree)
    lengths = Lengths(rewritten)
    nodes = list(walk(*rewritten.rules.values()))
    assert language(rewritten, 4) == wanted
    assert not left_recursions(rewritten, lengths)
    assert not any(isinstance(node, Repeat) and lengths.nullable(node.item) for node in nodes)
    assert all(lengths.of(node) < NEVER for node in nodes)
    assert reachable(rewritten.rules, "root") == set(rewritten.rules)
    parser = Parser(tree)
    assert {text for text in all_texts(3) if parser.read(text).accepted} == {t for t in wanted if len(t) < 4}
    printed = to_gbnf(stock_tree(tree))
    assert language(parse(printed), 4) == wanted
    matched = {text for text in all_texts(native_length) if stock.accepts(printed, text)}
    assert matched == {text for text in wanted if len(text) <= native_length}
