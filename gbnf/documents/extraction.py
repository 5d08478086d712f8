"""Asks for the records of each chunk of a document, and makes one result of the replies."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import astuple, dataclass, field
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_origin

from pydantic import Field

from gbnf.chat.outputs import read_output
from gbnf.documents.chunks import chunks_of, sentences_around
from gbnf.documents.records import Record, doubts, merged, records_of
from gbnf.errors import GenerationError, OptionError, OptionTypeError
from gbnf.results import Result, StopReason, Usage
from gbnf.runtime.runner import Runner
from gbnf.schema.python.types import is_type
from gbnf.support import checks
from gbnf.support.recursion import deep
from gbnf.support.spans import Span
from gbnf.support.tool_results import to_json
from gbnf.vocabulary import Vocabulary

T_co = TypeVar("T_co", covariant=True)

_PURPOSE = "List every record that the text has, or [] if it has none."
# Without examples of an empty answer, a small model makes records of whatever a chunk holds.
_EMPTY_TEXTS = (
    "The next section goes on in the same way, and has nothing to add.",
    "The group met again as usual. Some of them talked about the plans, and the rest of the day was quiet.",
)
_CUT_SHORT = "the reply ran out of tokens, so records may be missing"


class ChunkFailure(NamedTuple):
    """A part of a document whose records are missing, and why."""

    span: Span
    error: Exception


@dataclass(frozen=True)
class Extraction(Result[T_co]):
    """A document's records. `spans` tells where each one stands, and `failures` which parts gave an error."""

    spans: tuple[Span, ...] = field(default=(), repr=False)
    failures: tuple[ChunkFailure, ...] = ()


class _Reply(NamedTuple):
    chunk: Span
    records: list[Record]
    error: Exception | None
    usage: Usage


class Findings(NamedTuple):
    records: list[Record]
    failures: list[ChunkFailure]
    usage: Usage

    def as_result(self, text: str) -> Extraction[Any]:
        """Warns of failures, and raises the first if there is no record at all."""
        if self.failures:
            (start, end), error = self.failures[0]
            report = f"characters {start} to {end} of the text: {error}"
            if not self.records:
                error.args = (report,)
                raise error
            warnings.warn(
                f"{len(self.failures)} of the chunks failed (see `failures`); {report}", stacklevel=3
            )
        values = [record.value for record in self.records]
        return Extraction(
            to_json(values),
            values,
            (),
            StopReason.end_of_turn,
            self.usage,
            fields={
                f"/{index}{pointer}": each
                for index, record in enumerate(self.records)
                for pointer, each in record.fields.items()
            },
            source=text,
            spans=tuple(record.span for record in self.records),
            failures=tuple(self.failures),
        )


class Extractor:
    """Reads any number of documents with the same options, which are those of `Model.generate`."""

    def __init__(
        self, runner: Runner, vocabulary: Vocabulary, options: Mapping[str, Any], size: int, parallel: int
    ) -> None:
        for name in filter(options.get, ("source", "tools", "probabilities", "stop")):
            raise OptionError(f"extract takes no {name}: each reply lists a chunk's records", option=name)
        self._runner = runner
        self._count_tokens = lambda text: len(vocabulary.tokenize(text))
        self._size = checks.integer("chunk_tokens", size, 8, 2**24)
        self._parallel = parallel
        self._options = {**options, "output": list_of(options["output"])}
        if not options.get("raw"):
            given = map(_with_a_list, options.get("examples") or ())
            self._options["examples"] = [*((text, []) for text in _EMPTY_TEXTS), *given]
        if callable(check := options.get("check")):
            self._options["check"] = lambda records: [*map(check, records)]
        runner.check_shared(self._options)

    def chunks(self, text: str) -> list[Span]:
        return chunks_of(text, self._size, self._count_tokens)

    def read(self, text: str, chunks: list[Span], advance: Callable[[int], object] = bool) -> Findings:
        """`advance` is called as each of the chunks ends, with the number of its prompt's tokens."""
        replies = list(self._replies(text, chunks, advance))
        # One bad record fails its whole chunk, so the others get a second chance in smaller ones.
        parts = {reply.chunk: self._parts(text, reply) for reply in replies if reply.error}
        replies += self._replies(text, sorted({part for each in parts.values() for part in each}), bool)
        replies.sort(key=lambda reply: reply.chunk)
        failures = [
            ChunkFailure(chunk, error) for chunk, _, error, _ in replies if error and not parts.get(chunk)
        ]
        records = merged(record for reply in replies for record in reply.records)
        # A model seldom errs on one sentence, so what it finds there takes the place of a doubtful record.
        doubted = {
            record: {sentences_around(text, place, record.chunk) for place in places}
            for record, places in doubts(records).items()
        }
        second_looks = list(self._replies(text, sorted(set().union(*doubted.values())), bool))
        answered = {reply.chunk for reply in second_looks if not reply.error}
        kept = [record for record in records if record not in doubted or doubted[record] - answered]
        records = merged([*kept, *(record for reply in second_looks for record in reply.records)])
        usages = [Usage(0, 0), *(reply.usage for reply in replies + second_looks)]
        return Findings(records, failures, Usage(*map(sum, zip(*map(astuple, usages), strict=True))))

    def _replies(self, text: str, chunks: list[Span], advance: Callable[[int], object]) -> Iterator[_Reply]:
        requests = ((chunk, text[chunk.start : chunk.end], self._options) for chunk in chunks)
        with closing(self._runner.outcomes(requests, self._parallel)) as outcomes:
            for chunk, outcome in outcomes:
                if isinstance(outcome, Result):
                    is_cut = outcome.stop_reason is StopReason.out_of_tokens
                    error = GenerationError(_CUT_SHORT, text=outcome.text) if is_cut else None
                    reply = _Reply(chunk, records_of(outcome, text, chunk), error, outcome.usage)
                elif isinstance(outcome, TypeError | ValueError) and not isinstance(outcome, GenerationError):
                    raise outcome  # The options are at fault, and not the chunk.
                else:
                    reply = _Reply(chunk, [], outcome, Usage(0, 0))
                advance(reply.usage.prompt_tokens)
                yield reply

    def _parts(self, text: str, failed: _Reply) -> list[Span]:
        start, end = failed.chunk
        parts = chunks_of(text[start:end], self._size // 4, self._count_tokens)
        parts = [part.moved(start) for part in parts]
        return [] if failed.chunk in parts or isinstance(failed.error, TimeoutError) else parts


def _with_a_list(example: Any) -> Any:
    match example:
        case (text, record) if not isinstance(record, list | tuple):
            return text, [record]
    return example


@deep
def list_of(output: Any) -> Any:
    """The output for a chunk, given that for a record. A list is taken as the list of records."""
    if is_type(output):
        [record] = get_args(output) if get_origin(output) is list else [output]
        return Annotated[list[record], Field(description=_PURPOSE)]  # type: ignore[valid-type]
    wanted = read_output(output)
    if not (wanted and wanted.shape and isinstance(schema := wanted.shape.compiled.schema, dict)):
        raise OptionTypeError(f"output must be the type or JSON Schema of a record, not {output!r:.80}")
    if schema.get("type") == "array":
        return {"description": _PURPOSE, **schema, "minItems": 0}
    # With an id of its own, a "#" inside it still means the record.
    record = {"$id": "record", **schema}
    dialect = {"$schema": record.pop("$schema")} if "$schema" in record else {}
    return {**dialect, "description": _PURPOSE, "type": "array", "items": record}
