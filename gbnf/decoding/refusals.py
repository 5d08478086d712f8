"""Runs the caller's check, and finds where to go back to when a reply is refused."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from gbnf.chat.reply import InvalidReply, Leaf, Reply, faults_in
from gbnf.chat.request import Request
from gbnf.decoding.attempt import Progress
from gbnf.decoding.fields import in_bytes
from gbnf.errors import MismatchError
from gbnf.support.spans import Span
from gbnf.values.provenance import is_taken

_CLOSING = re.compile(rb"(?:\s*[\]}])?")


class Checker:
    """A check may be slow or have side effects, so it sees each candidate once: a reply, or one call."""

    def __init__(self, check: Callable[[Any], object] | None) -> None:
        self._check = check
        self._refused: dict[str, InvalidReply] = {}
        self._errors: dict[object, ValueError | None] = {}

    def validated(self, candidate: str, finish: Callable[[], Reply]) -> Reply:
        """`finish` makes a reply of the candidate, by way of the validators. Raises `InvalidReply`."""
        if candidate in self._refused:
            raise self._refused[candidate]
        try:
            reply = finish()
            if not reply.tool_calls:
                self._run(candidate, reply.value, "the output", "", reply.text)
            for index, call in enumerate(reply.tool_calls):
                key = call.name, call.arguments_json
                self._run(key, call, f"the call to {call.name!r}", f"/tool_calls/{index}/arguments", "")
        except InvalidReply as fault:
            self._refused[candidate] = fault
            raise
        return reply

    def _run(self, key: object, value: Any, subject: str, pointer: str, text: str) -> None:
        if self._check and key not in self._errors:
            try:
                self._check(value)
                self._errors[key] = None
            except ValueError as raised:
                self._errors[key] = raised
        if error := self._errors.get(key):
            message, faults = f"{subject} failed the check: {error}", faults_in(error, pointer)
            raise InvalidReply(message, text=text, by_validator=True, faults=faults) from error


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
    spellings = output.choices if output else {}
    for span in spans:
        meant = spellings.get(text[slice(*span)].decode())
        synonyms = [spelling.encode() for spelling, value in spellings.items() if value == meant]
        bans.refuse(text, span, synonyms)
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
