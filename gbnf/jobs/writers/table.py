"""Results as a table for a spreadsheet: the input's columns, the result's, and the job's own."""

import codecs
import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from gbnf.grammar import constraint_of
from gbnf.jobs.outcome import Outcome, Row, Written, from_json, to_text
from gbnf.jobs.worker import Work
from gbnf.jobs.writers.columns import Keys, column_name, fields_of
from gbnf.jobs.writers.spreadsheet import csv_line
from gbnf.json.pointers import pointer_to, steps_of

ROW_END = re.compile(rb'(?:\b(?P<line>\d{1,18})[^"]{1,4})?"(?P<job>v\d+(?:-[0-9a-f]{10}){4,5})"\r\n')
_FACTS = ("overruled", "closed_early", "wanted")
_TOKENS = ("prompt_tokens", "completion_tokens", "truncated_tokens")
_OWN_COLUMNS = ("error", "stop_reason", *_FACTS, "looped", *_TOKENS, "line", "digest", "job")


class Table:
    """CSV, with the methods of `JsonLines`. `own` names the job's own columns in a table that 0.2 began."""

    def __init__(
        self, inputs: Sequence[str], work: Work, delimiter: str = ",", own: Sequence[str] = ()
    ) -> None:
        self._own = own or _OWN_COLUMNS
        self._inputs = inputs
        self._delimiter = delimiter
        schema = constraint_of(work.grammar).schema if work.grammar else None
        self._fields = fields_of(work)
        self._places = list(self._fields.columns())
        self._rated = self._places if work.options.get("confidence") else []
        self._quoted = [keys for keys in self._places if self._fields.at(keys).has_quote and not own]
        self._choices: list[str | None] = []  # None is one column for all of them.
        if work.options.get("probabilities"):
            self._choices += (
                dict.fromkeys(map(to_text, schema.values)) if schema and schema.values else [None]
            )
        results = [
            *map(column_name, self._places),
            *(".".join([*keys, "confidence"]) for keys in self._rated),
            *(".".join([*keys, "span"]) for keys in self._quoted),
            *("probabilities" if name is None else f"probabilities.{name}" for name in self._choices),
        ]
        self.columns = _distinct(inputs, {"result.": results, "gbnf.": self._own})
        self.header = codecs.BOM_UTF8 + csv_line(self.columns, delimiter)

    def start(self, job: str, row: Row) -> bytes:
        cells: list[Any] = row.cells[: len(self._inputs)] or [row.columns.get(name) for name in self._inputs]
        return csv_line([*cells, *[None] * (len(self._inputs) - len(cells) + 1)], self._delimiter, end="")

    def encode(self, job: str, row: Row, outcome: Outcome, digest: str) -> bytes:
        parts = dict(self._fields.cells(from_json(outcome.value)))
        fields, probabilities = outcome.fields or {}, outcome.probabilities or {}
        cells = [
            *(parts.pop(keys, None) for keys in self._places),
            *(min(facts_within(fields, keys, "confidence").values(), default=None) for keys in self._rated),
            *(_spans(fields, keys) for keys in self._quoted),
            *(outcome.probabilities if name is None else probabilities.get(name) for name in self._choices),
        ]
        error = f"a part of the value has no column: {outcome.value}" if parts else outcome.error
        own = vars(outcome) | {"error": error, "digest": digest, "job": job}
        for fact in _FACTS:
            told = {column_name(tuple(steps_of(at))): it for at, it in facts_within(fields, (), fact).items()}
            own[fact] = (told if fact == "wanted" else ", ".join(told)) or None
        return self.start(job, row) + csv_line([*cells, *(own[name] for name in self._own)], self._delimiter)

    def split(self, lines: Iterable[bytes], job: str) -> Iterator[tuple[bytes, bool]]:
        """A record ends at a line end outside quotes, or at the job's name, so that damage cannot spread."""
        taken, quotes, end = [], 0, f'"{job}"\r\n'.encode()
        for line in lines:
            taken.append(line)
            quotes += line.count(b'"')
            if line.endswith(end if quotes % 2 else b"\n"):
                yield b"".join(taken), True
                taken, quotes = [], 0
        if taken:
            yield b"".join(taken), False

    def decode(self, record: bytes) -> Written | None:
        csv.field_size_limit(max(csv.field_size_limit(), len(record)))
        try:
            text = record.decode().replace("\0", "")  # Python 3.10 reads no NUL.
            [cells] = csv.reader([text], delimiter=self._delimiter, strict=True)
            own = dict(zip(self._own, cells[len(self.columns) - len(self._own) :], strict=True))
            ending = own["error"] or None, own["stop_reason"] or None, int(own.get("truncated_tokens", 0))
            return Written(own["job"], int(own["line"]), *ending, own.get("digest"))
        except (ValueError, csv.Error):
            return None


def facts_within(fields: dict[str, dict[str, Any]], keys: Keys, fact: str) -> dict[str, Any]:
    """One fact of each leaf in a cell, by its pointer. A leaf of which it says nothing is left out."""
    place = f"{pointer_to(keys)}/"  # A null record above the cell is its leaf too.
    within = (
        (at, fields[at].get(fact))
        for at in fields
        if f"{at}/".startswith(place) or place.startswith(f"{at}/")
    )
    return {at: told for at, told in within if told is not None and told is not False}


def _spans(fields: dict[str, dict[str, Any]], keys: Keys) -> Any:
    spans = facts_within(fields, keys, "span")
    return spans.get(pointer_to(keys)) or [*spans.values()] or None


def _distinct(inputs: Sequence[str], added: dict[str, Sequence[str]]) -> list[str]:
    """The input's names stay. One that is added, and taken already, gets its group's prefix."""
    columns = list(inputs)
    for prefix, names in added.items():
        for name in names:
            while name in columns:
                name = prefix + name
            columns.append(name)
    return columns
