"""The description of a family's replies, from which both the grammar and the parser are made.

A reply is an optional thought, and then an answer or tool calls. A free answer may also stand before calls.
Wherever a field is a tuple, its texts are alternatives, and the first is the one that the template writes.
"""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from string import ascii_letters, digits

from gbnf.chat.formats.markup import marker
from gbnf.schema.emit.notation import Notation

# Stand for a tool's name, for an id that the model makes up, and for a call's number.
NAME, ID, NUMBER = "\0NAME\0", "\0ID\0", "\0NUMBER\0"
# The characters that the model may write there, and how many.
PLACEHOLDERS = {ID: (f"{ascii_letters}{digits}_-", 40), NUMBER: (digits, 4)}


@dataclass(frozen=True)
class CallFormat:
    """Calls are written as `start head arguments (between head arguments)* end`.

    A head begins with NAME. After the text of an answer, one of `after_text` takes the place of the start.
    """

    starts: tuple[str, ...]
    heads: tuple[str, ...]
    ends: tuple[str, ...]
    betweens: tuple[str, ...] = ()  # None if a reply can hold only one call.
    after_text: tuple[str, ...] = ()
    notation: Notation | None = None  # Of the arguments, unless they are JSON.
    whitespace: str = "spaced"  # Of arguments in JSON.
    opening: str = ""  # For calls that are bare JSON: a reply that starts like this must be a call.
    unwrapped: str = ""  # A start that lacks its first tag. Only a tool's name and arguments make it one.

    @staticmethod
    def plain(start: str, head: str, end: str, between: str = "") -> "CallFormat":
        """A format with one spelling. Unless `between` is given, each call starts a line."""
        return CallFormat((start,), (NAME + head,), (end,), (between or f"{end}\n{start}",), (start,))

    @property
    def first_starts(self) -> tuple[str, ...]:
        """The starts of calls that no text precedes, less their white space."""
        return *map(str.lstrip, self.starts), *filter(None, [self.unwrapped])

    @property
    def later_starts(self) -> tuple[str, ...]:
        return *self.after_text, *filter(None, [self.unwrapped])

    @property
    def openings(self) -> tuple[str, ...]:
        """What arguments start with."""
        return (self.notation.object.open, self.notation.object.empty) if self.notation else ("{",)

    def written_name(self, name: str) -> str:
        in_json = self.starts[0].endswith('"') and self.notation is None
        return json.dumps(name, ensure_ascii=False)[1:-1] if in_json else name

    def named(self, name: str) -> list[str]:
        """The heads of a call to this tool."""
        return [head.replace(NAME, self.written_name(name)) for head in self.heads]

    def markers(self, names: list[str]) -> set[str]:
        """The texts by which a call is known in free text. A start that prose could hold needs a name too."""
        found = set()
        for start in self.later_starts:
            if start != self.unwrapped and any(map(str.isalpha, marker(start))):
                found.add(marker(start))
            else:
                after_name = self.heads[0].removeprefix(NAME) + os.path.commonprefix(self.openings)  # noqa: RUF071
                after_name = after_name.partition("\0")[0] if start == self.unwrapped else after_name[0]
                found.update(start + self.written_name(name) + after_name for name in names)
        return found


@dataclass(frozen=True)
class AnswerFormat:
    """The markup around an answer. A model may stop anywhere in `end`, whose last tag ends its turn."""

    starts: tuple[str, ...] = ("",)
    end: str = ""
    other_starts: tuple[str, ...] = ()  # Of free text only, which mostly announces calls.
    between: str = ""  # Leads from free text to a further message: a thought, more text or calls.


PLAIN_ANSWER = AnswerFormat()


@dataclass(frozen=True)
class Thinking:
    """The markup around a thought, and the white space before (`lead`) and after it (`gap`)."""

    start: str
    end: str
    lead: str = ""
    gap: str = "\n\n"
    skippable: bool = False  # A model that does not think writes `end` alone.
    is_message: bool = False  # It ends as any message does, with the start of the next.


@dataclass(frozen=True)
class ReplyFormat:
    """`turn_start` is what the template writes between a user's message and any reply."""

    calls: CallFormat
    answer: AnswerFormat = PLAIN_ANSWER
    thinking: Thinking | None = None
    turn_start: str = ""
    # What the template does itself. The rest is done in the text of the messages.
    lists_tools: bool = False
    shows_calls: bool = False
    shows_parallel_calls: bool = False
    shows_results: bool = False
    is_generic: bool = False  # The calls are in a format of ours, which the model was not trained on.
    is_fallback: bool = False  # And that though the template shows that it has one of its own.

    def markup(self) -> Iterator[str]:
        calls = self.calls
        yield from (*calls.starts, *calls.heads, *calls.ends, *calls.betweens, *calls.after_text)
        yield from (*self.answer.starts, *self.answer.other_starts, self.answer.end, self.answer.between)
        yield from (self.thinking.start, self.thinking.end) if self.thinking else ()
        yield from calls.notation.markup() if calls.notation else ()


GENERIC = CallFormat.plain("function_call: ", "(", ")")
