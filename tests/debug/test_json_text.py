import json

from hypothesis import given
from hypothesis import strategies as st

from gbnf.debug.json_text import compacted, path_at, span_of_path, spelled_path

VALUES = st.recursive(
    st.none() | st.integers() | st.text('a ,:"\\[]{}', max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text('a "/', max_size=2), inner, max_size=3)
    ),
)


def places(value, path=()):
    yield path, value
    if isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(inner, (*path, step))


@given(VALUES)
def test_paths_and_offsets_lead_to_each_other(value):
    text = json.dumps(value, indent=2)
    for path, inner in places(value):
        span = span_of_path(text, path)
        assert json.JSONDecoder().raw_decode(text, span.start)[0] == inner
        assert path_at(text, span.start) == path


@given(VALUES)
def test_compacting_drops_only_the_layout(value):
    text = json.dumps(value, indent="\t") + "\n"
    compact, offsets = compacted(text)
    assert compact == json.dumps(value, separators=(",", ":"))
    assert "".join(text[offset] for offset in offsets[:-1]) == compact


def test_words_are_not_run_together():
    assert compacted("[1 2, tr ue]")[0] == "[1 2,tr ue]"


def test_odd_keys_are_quoted():
    assert spelled_path(("items", 0, "unit price")) == '$.items[0]["unit price"]'
