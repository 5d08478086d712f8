"""Makes a result's fields of a reply's leaves: each with its place in the source and its confidence."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import accumulate

from gbnf.decoding.confidence import Decisions
from gbnf.decoding.request import Leaf
from gbnf.matching.filters.source import Source
from gbnf.results import ResultField

Span = tuple[int, int]

# How many characters before a span may hold its label, as in "Ship to: Paris".
_LABEL_REACH = 40
_WORD_OF_A_NAME = re.compile(r"[^\W\d_][^\W\d_A-Z]{2,}")


def fields_of(
    leaves: Sequence[Leaf],
    written: str,
    quote_starts: Sequence[int],
    source: Source,
    decisions: Decisions | None,
) -> dict[str, ResultField]:
    """`written` is the text of all the reply's tokens, and `quote_starts` are offsets into its bytes."""
    if not quote_starts and decisions is None:
        return {leaf.pointer: ResultField(leaf.value) for leaf in leaves}
    offsets = list(accumulate((len(character.encode()) for character in written), initial=0))
    fields: dict[str, ResultField] = {}
    taken: list[Span] = []
    for leaf in leaves:
        start, end = offsets[leaf.start], offsets[leaf.end]
        is_quote = isinstance(leaf.value, str) and any(start <= at < end for at in quote_starts)
        if span := _likeliest_span(leaf, source, taken) if is_quote else None:
            taken.append(span)
        verdict = (
            decisions.on_value(start, end, is_number=type(leaf.value) in (int, float)) if decisions else ()
        )
        fields[leaf.pointer] = ResultField(leaf.value, span, *verdict)
    return fields


def _likeliest_span(leaf: Leaf, source: Source, taken: list[Span]) -> Span | None:
    """Of a value's occurrences, prefer in turn: one that no earlier field has taken, one that comes soon
    after words of the field's name, one not before the previous quote, and the nearest to that quote.
    """
    words = [word.lower() for word in _WORD_OF_A_NAME.findall(leaf.pointer)]
    previous = taken[-1][0] if taken else 0

    def unlikeliness(span: Span) -> tuple[bool, int, bool, int]:
        start = span[0]
        label = source.text[max(0, start - _LABEL_REACH) : start].rpartition(leaf.value)[2].lower()
        return span in taken, -sum(word in label for word in words), start < previous, abs(start - previous)

    return min(source.spans(leaf.value), key=unlikeliness, default=None)
