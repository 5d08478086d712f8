"""Makes a result's fields of a reply's leaves: each with its place in the source and its confidence."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from gbnf.chat.reply import Leaf
from gbnf.decoding.confidence import Decisions
from gbnf.matching.filters.source import Source
from gbnf.results import ResultField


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
    quotes = {
        leaf.pointer: leaf.value
        for leaf in leaves
        if isinstance(leaf.value, str)
        and any(offsets[leaf.start] <= at < offsets[leaf.end] for at in quote_starts)
    }
    spans = dict(zip(quotes, source.locate(list(quotes.items())), strict=True))
    fields: dict[str, ResultField] = {}
    for leaf in leaves:
        start, end = offsets[leaf.start], offsets[leaf.end]
        verdict = (
            decisions.on_value(start, end, is_number=type(leaf.value) in (int, float)) if decisions else ()
        )
        fields[leaf.pointer] = ResultField(leaf.value, spans.get(leaf.pointer), *verdict)
    return fields
