"""Places each chunk's records in the document, and keeps one of a record that two chunks have found."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import groupby, product
from operator import attrgetter
from statistics import mean
from typing import Any

from gbnf.matching.filters.source import Source
from gbnf.results import Result, ResultField
from gbnf.support.spans import Span

# A field counts as copied from the text if so many of its distinct values stand there.
_COPIED_SHARE = 0.75


@dataclass(frozen=True, eq=False)
class Record:
    """`fields` and `places` go by the pointer inside the record, and their offsets count in the document.

    `places` has the quotes, and the other strings and numbers that stand in the chunk. `span` reaches from
    the first to the last of them. A record that has none has the span of its chunk.
    """

    value: Any
    fields: Mapping[str, ResultField]
    places: Mapping[str, Span]
    span: Span
    chunk: Span


def records_of(result: Result[Any], text: str, chunk: Span) -> list[Record]:
    """The records of one chunk's reply, less those that are empty or cut short."""
    places = _places(result.fields, text[chunk.start : chunk.end])
    grouped: dict[int, tuple[dict[str, ResultField], dict[str, Span]]] = {}
    for pointer in filter(None, result.fields):  # The empty pointer is the list's own.
        field = result.fields[pointer]
        number, slash, rest = pointer[1:].partition("/")
        fields, own = grouped.setdefault(int(number), ({}, {}))
        if place := places.get(pointer):
            own[slash + rest] = Span(*place).moved(chunk.start)
        fields[slash + rest] = replace(field, span=field.span and own[slash + rest][:])
    records = []
    for index, (fields, own) in grouped.items():
        values = [field.value for field in fields.values()]
        is_cut = result.stop_reason == "out_of_tokens" and any(each.closed_early for each in fields.values())
        if is_cut or not (own or any(values)):
            continue
        starts, ends = zip(*own.values() or [chunk], strict=True)
        records.append(Record(result.value[index], fields, own, Span(min(starts), max(ends)), chunk))
    return records


def _places(fields: Mapping[str, ResultField], text: str) -> dict[str, tuple[int, int] | None]:
    source = Source(text)
    found = {}
    for pointer, field in fields.items():
        spellings = (span for wanted in _as_text(field.value) for span in source.find(wanted))
        if spelling := next(spellings, None):
            found[pointer] = spelling
    places = dict(zip(found, source.locate(list(found.items())), strict=True))
    return places | {pointer: field.span for pointer, field in fields.items() if field.span}


def _as_text(value: object) -> list[str]:
    if isinstance(value, float):
        return [str(value).removesuffix(".0"), str(value), f"{value:.2f}"]
    if type(value) is int:
        return [str(value), f"{value}.00"]
    return [value] if isinstance(value, str) else []


def merged(found: Iterable[Record]) -> list[Record]:
    """Each record once, in the text's order."""
    done: list[Record] = []
    recent: list[Record] = []
    for (start, _), records in groupby(sorted(found, key=attrgetter("chunk")), attrgetter("chunk")):
        done += [record for record in recent if record.span.end <= start]
        distinct = {(repr(_values_of(record)), *record.places.values()): record for record in records}
        recent = _joined([record for record in recent if record.span.end > start], [*distinct.values()])
    return sorted(done + recent, key=lambda record: record.span)


def _values_of(record: Record) -> list[Any]:
    return [field.value for field in record.fields.values()]


def _joined(earlier: list[Record], later: list[Record]) -> list[Record]:
    """Pairs off the records that are the same, the most alike first, and keeps the better of each pair."""
    pairs = sorted(product(earlier, later), key=lambda pair: -_likeness(*pair))
    paired: set[Record] = set()
    dropped: set[Record] = set()
    for first, second in pairs:
        if _likeness(first, second) > 0 and paired.isdisjoint((first, second)):
            paired |= {first, second}
            # The fuller one is better, and else the one that lies further from where its chunk was cut.
            margins = first.chunk.end - first.span.end, second.span.start - second.chunk.start
            dropped.add(
                second if (len(first.places), margins[0]) > (len(second.places), margins[1]) else first
            )
    for pair in pairs:
        dropped |= {
            part for part, whole in (pair, pair[::-1]) if part not in paired and _is_fragment(part, whole)
        }
    return [record for record in earlier + later if record not in dropped]


def _likeness(first: Record, second: Record) -> float:
    """The number of fields whose places overlap, less those whose places do not. Equal values add 0.5."""
    shared = [(first.places[key], second.places[key]) for key in first.places.keys() & second.places.keys()]
    balance = sum(1 if _overlap(*pair) else -1 for pair in shared)
    return balance + (_values_of(first) == _values_of(second) and (balance > 0 or not shared)) / 2


def _is_fragment(part: Record, whole: Record) -> bool:
    """Whether `part` is only the piece of `whole` that lies within the edge of its own chunk."""
    is_cut_by_edge = _within(part.span, whole.chunk) and not _within(whole.span, part.chunk)
    return is_cut_by_edge and _share_text(part, whole)


def doubts(records: list[Record]) -> dict[Record, list[Span]]:
    """The records that may be made up, each with the places to read again. The records are in order.

    One is in doubt if a value is not in the text though the others copy that field, or if it reaches across
    a record with which it shares nothing, as when the model mixes up two lines.
    """
    is_found: dict[str, dict[object, bool]] = defaultdict(dict)
    for record in records:
        for pointer, field in record.fields.items():
            if _as_text(field.value):
                is_found[pointer][field.value] = pointer in record.places
    copied = {pointer for pointer, found in is_found.items() if mean(found.values()) >= _COPIED_SHARE}
    found: dict[Record, list[Span]] = {}
    for index, record in enumerate(records):
        inner = (other for other in records[index + 1 : index + 3] if _within(other.span, record.span))
        if record.places and any(other.places and not _share_text(record, other) for other in inner):
            found[record] = list(record.places.values())
        elif any(
            _as_text(record.fields[key].value) for key in copied & record.fields.keys() - record.places.keys()
        ):
            found[record] = [record.span] if record.places else []
    return found


def _share_text(one: Record, other: Record) -> bool:
    return any(_overlap(*pair) for pair in product(one.places.values(), other.places.values()))


def _overlap(one: Span, other: Span) -> bool:
    return one.start < other.end and other.start < one.end


def _within(inner: Span, outer: Span) -> bool:
    return outer.start <= inner.start and inner.end <= outer.end
