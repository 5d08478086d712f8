import json

from hypothesis import given
from hypothesis import strategies as st

from gbnf.json.pointers import pointer_to, spelled_path
from gbnf.json.scanner import compacted, end_of_value, path_at, span_of_path, values

VALUES = st.recursive(
    st.none() | st.integers() | st.text('a ,:"\\[]{}', max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text('a "/', max_size=2), inner, max_size=3)
    ),
)


def spans(text, start=0):
    return {pointer_to(value.path): value.span for value in values(text, start)}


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


@given(VALUES)
def test_every_pointer_has_the_span_of_its_value(value):
    text = f"call({json.dumps(value, indent=1)} , [1])"
    found = {pointer: json.loads(text[start:end]) for pointer, (start, end) in spans(text, 5).items()}
    assert found == {pointer_to(path): inner for path, inner in places(value)}
    assert text[end_of_value(text, 5) :] == " , [1])"


@given(VALUES)
def test_a_text_cut_short_has_the_spans_that_have_begun(value):
    text = json.dumps([value])
    for end in range(len(text)):
        begun = {pointer: (a, min(b, end)) for pointer, (a, b) in spans(text).items() if a < end}
        assert spans(text[:end]) == begun
        assert end_of_value(text[:end]) is None
