from hypothesis import given
from hypothesis import strategies as st

from gbnf.regular.phrases import text_without
from gbnf.syntax.tree import Tree
from tests.support.matching import accepts

words = st.frozensets(st.text("ab", min_size=1, max_size=4), max_size=3)


@given(words, words, st.lists(st.text("ab é", max_size=8), min_size=5))
def test_it_matches_just_the_texts_without_the_words(forbidden, openings, texts):
    tree = Tree({"root": text_without(forbidden, openings)})
    for text in texts:
        clean = not any(word in text for word in forbidden) and not text.lstrip().startswith(tuple(openings))
        assert accepts(tree, text) == clean
