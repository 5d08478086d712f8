"""Makes a result's fields of a reply's leaves: each with its place in the source and what was decided."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from gbnf.chat.reply import Leaf
from gbnf.decoding.confidence import confidence_of, entries_of
from gbnf.decoding.transcript import Revision, Transcript
from gbnf.json.pointers import steps_of
from gbnf.matching.filters.source import Source
from gbnf.results import ResultField


def in_bytes(leaves: Sequence[Leaf], transcript: Transcript) -> list[Leaf]:
    """The leaves, with offsets that count bytes of the reply and not characters."""
    text = transcript.reply.text.decode(errors="replace") if leaves else ""
    if text.isascii():
        return list(leaves)
    offsets = list(accumulate((len(character.encode()) for character in text), initial=0))
    return [leaf._replace(start=offsets[leaf.start], end=offsets[leaf.end]) for leaf in leaves]


def fields_of(
    leaves: Sequence[Leaf], transcript: Transcript, source: Source, *, with_confidence: bool
) -> dict[str, ResultField]:
    """The offsets of the leaves count bytes. A list that has lost items gets a field too."""
    starts = sorted(transcript.guide.quote_starts) if transcript.guide else []
    quotes = [
        (leaf.pointer, leaf.value)
        for leaf in leaves
        if isinstance(leaf.value, str) and bisect_left(starts, leaf.start) < bisect_left(starts, leaf.end)
    ]
    spans = dict(zip(dict(quotes), source.locate(quotes), strict=True))
    revisions: dict[str, list[Revision]] = {}
    for revision in transcript.revisions:
        revisions.setdefault(revision.pointer, []).append(revision)

    def field(pointer: str, value: Any, start: int = 0, end: int = 0) -> ResultField:
        entries = entries_of(transcript, start, end, is_number=type(value) in (int, float)) if end else []
        revised = revisions.pop(pointer, [])
        is_cut = any(entry.closed_early for entry in entries) or any(
            each.outcome == "cut" for each in revised
        )
        known = [each.probability for each in revised if each.probability is not None]
        confidence = 0.0 if is_cut else known[-1] if known else confidence_of(entries)
        return ResultField(
            value,
            spans.get(pointer),
            confidence if with_confidence else None,
            overruled=any(entry.overruled for entry in entries) or any(each.is_overruled for each in revised),
            closed_early=is_cut,
            wanted=next((each.wanted for each in revised if each.wanted is not None), None),
        )

    fields = {leaf.pointer: field(*leaf) for leaf in leaves}
    for pointer in [*revisions]:
        if inside := [leaf for leaf in leaves if leaf.pointer.startswith(f"{pointer}/")]:
            fields[pointer] = field(pointer, _assembled(inside, len(steps_of(pointer))))
    return fields


def _assembled(leaves: Sequence[Leaf], depth: int) -> Any:
    """The value that holds just these leaves, from `depth` steps into their pointers on."""
    members: dict[str, list[Leaf]] = {}
    for leaf in leaves:
        if len(steps := steps_of(leaf.pointer)) == depth:
            return leaf.value
        members.setdefault(steps[depth], []).append(leaf)
    values = {step: _assembled(inside, depth + 1) for step, inside in members.items()}
    return [*values.values()] if [*values] == [*map(str, range(len(values)))] else values
