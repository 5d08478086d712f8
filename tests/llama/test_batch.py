from hypothesis import given
from hypothesis import strategies as st

from gbnf.llama.batch import Span, attend_apart, split


@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=30), min_size=1, max_size=8))
def test_groups_keep_every_token_and_output_in_order_within_their_limits(wanted):
    def listed(spans):
        return [
            (span.sequence, span.position + at, token, at in span.outputs)
            for span in spans
            for at, token in enumerate(span.tokens)
        ]

    spans = [
        Span(sequence, 7, range(len(flags)), [at for at, flag in enumerate(flags) if flag])
        for sequence, flags in enumerate(wanted)
    ]
    groups = list(split(spans, most_outputs=6, most_uneven=20))
    assert [each for group in groups for each in listed(group)] == listed(spans)
    for group in groups:
        assert sum(len(span.outputs) for span in group) <= 6
        assert len({len(span.tokens) for span in group}) == 1 or len(listed(group)) <= 20


def test_only_sequences_with_little_in_common_are_attended_for_apart():
    spans = [Span(sequence, 300, range(1 + sequence), []) for sequence in range(16)]
    assert attend_apart(spans)
    assert not attend_apart([span._replace(shared=280) for span in spans])
    assert not attend_apart(spans[:2])
