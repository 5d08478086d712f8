import json

from hypothesis import given, settings
from hypothesis import strategies as st

from gbnf.json.cursor import JsonCursor
from gbnf.json.scanner import values

SCALARS = st.none() | st.booleans() | st.integers() | st.text('a,]}"\\ ', max_size=4)
DATA = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text('k:"', max_size=2), inner, max_size=3)
    ),
    max_leaves=8,
)


@settings(max_examples=60)
@given(st.lists(DATA, max_size=3), st.sampled_from([None, 1]), st.randoms(use_true_random=True))
def test_the_cursor_names_each_scalar_however_the_text_grows_and_shrinks(data, indent, chance):
    text, cursor = json.dumps(data, indent=indent), JsonCursor(0)
    scalars = [value for value in values(text) if text[value.span.start] not in "[{"]
    for path, (start, end), _, _ in chance.sample(scalars, len(scalars)):
        cursor.at(text[:start].encode() + b'"other", [{"x": ')
        position = cursor.at(text[: chance.randint(start, end)].encode())
        assert (position.expects, position.start, position.member.path) == ("value", start, path)
    assert cursor.at(text.encode()).expects == "nothing"
