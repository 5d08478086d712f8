"""Runs the caller's check, and finds where to go back to when a reply is refused."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from gbnf.chat.reply import InvalidReply, Leaf, Reply, faults_in
from gbnf.decoding.fields import in_bytes
from gbnf.errors import MismatchError
from gbnf.support.spans import Span
from gbnf.values.provenance import is_taken

if TYPE_CHECKING:
    from gbnf.chat.request import Request
    from gbnf.decoding.attempt import Progress

_CLOSING = re.compile(rb"(?:\s*[\]}])?")


class Checker:
    """A check may be slow or have side effects, so it sees each candidate once: a reply, or one call."""

    def __init__(self, check: Callable[[Any], object] | None) -> None:
        self._check = check
        self._refused: dict[str, InvalidReply] = {}
        self._calls: dict[tuple[str, str], ValueError | None] = {}

    def validated(self, candidate: str, finish: Callable[[], Reply]) -> Reply:
        """`finish` makes a reply of the candidate, by way of the validators."""
        if candidate in self._refused:
            raise self._refused[candidate]
        try:
            reply = finish()
            if self._check:
                self._run(self._check, reply)
        except InvalidReply as fault:
            self._refused[candidate] = fault
            raise
        return reply

    def _run(self, check: Callable[[Any], object], reply: Reply) -> None:
        if not reply.tool_calls and (error := _error_of(check, reply.value)):
            raise _invalid("the output", error, "", reply.text) from error
        for index, call in enumerate(reply.tool_calls):
            if (key := (call.name, call.arguments_json)) not in self._calls:
                self._calls[key] = _error_of(check, call)
            if error := self._calls[key]:
                raise _invalid(
                    f"the call to {call.name!r}", error, f"/tool_calls/{index}/arguments", ""
                ) from error


def refuse(fault: InvalidReply | MismatchError, request: Request, progress: Progress) -> int:
    """Bans the value that is at fault, or else the whole reply. Returns the byte offset to go back to."""
    transcript, detokenizer, bans = progress
    text = transcript.reply.text
    transcript.reopen()
    earliest = len(b"".join(map(request.tokenizer.piece, request.prefill)))
    if isinstance(fault, MismatchError):
        return max(earliest, min(transcript.revisions.pop().offset, len(text)))
    leaves = in_bytes(detokenizer.parser.leaves(), transcript)
    output, spans = request.sections.output, []
    for pointer in fault.faults:
        known = _known_part(pointer, leaves)
        inside = [leaf for leaf in leaves if f"{leaf.pointer}/".startswith(f"{known}/")]
        if inside and (known or (output and output.shape)):
            closing = _CLOSING.match(text, inside[-1].end) if inside[-1].pointer != known else None
            spans.append(Span(inside[0].start, closing.end() if closing else inside[-1].end))
    spellings = output.choices.spellings if output and output.choices else {}
    for span in spans:
        meant = spellings.get(text[slice(*span)].decode())
        bans.refuse(
            text, span, [spelling.encode() for spelling, value in spellings.items() if value == meant]
        )
    if spans:
        return max(earliest, min(spans).start)
    bans.refuse(text, None, [])
    written = text.decode(errors="surrogateescape")
    return max(earliest, len(written[: request.answer_start(written) or 0].encode(errors="surrogateescape")))


def as_mismatch(fault: InvalidReply, leaves: Sequence[Leaf], said: str) -> MismatchError | None:
    """The fault as a mismatch, if it is that of a value which the model took from the conversation."""
    for pointer, keyword in fault.faults.items():
        pointer = _known_part(pointer, leaves)
        for text in (leaf.text for leaf in leaves if leaf.pointer == pointer):
            if is_taken(text, said):
                return MismatchError(
                    str(fault), pointer=pointer, wanted=text, keyword=keyword, text=fault.text
                )
    return None


def _known_part(pointer: str, leaves: Sequence[Leaf]) -> str:
    """The pointer less the steps that the JSON lacks, such as pydantic's name for a member of a union."""
    known = ""
    for step in pointer.split("/")[1:]:
        if any(f"{leaf.pointer}/".startswith(f"{known}/{step}/") for leaf in leaves):
            known += f"/{step}"
    return known


def _error_of(check: Callable[[Any], object], value: Any) -> ValueError | None:
    try:
        check(value)
    except ValueError as error:
        return error
    return None


def _invalid(subject: str, error: ValueError, pointer: str, text: str) -> InvalidReply:
    faults = faults_in(error, pointer)
    return InvalidReply(f"{subject} failed the check: {error}", text=text, by_validator=True, faults=faults)
