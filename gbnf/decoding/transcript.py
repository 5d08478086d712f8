"""The record of one reply: its tokens, the matcher's states and what was decided. It can be rewound."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from gbnf.decoding.items import common_prefix
from gbnf.matching.interface import Guide
from gbnf.results import Token, TraceStep

Encode: TypeAlias = Callable[[bytes], list[int]]
Outcome: TypeAlias = Literal["respelled", "made null", "skipped", "cut", "chosen again", "masked", "refused"]

# How many rewinds of one attempt may end no further on than an earlier one did.
_SETBACKS = 16


@dataclass(slots=True)
class Entry:
    """One token of the reply. `guide` is the state after it, where that has been kept.

    For a token that the model chose, and if anything needs them: `probability` is its part in a confidence,
    and `certainty` its log-probability among the tokens that were not banned. `overruled` tells that the
    model's first choice was not allowed, and `closed_early` that the budget called for an ending.
    """

    forced: bool
    guide: Guide | None = None
    probability: float | None = None
    certainty: float | None = None
    overruled: bool = False
    closed_early: bool = False
    logprob: float | None = None
    top_logprobs: tuple[Token, ...] = ()
    step: TraceStep | None = None


class Revision(NamedTuple):
    """What became of a value or a list that the model could not write as it `wanted`.

    `offset` is a byte of the reply that lies in it. `probability`, if given, is its confidence.
    """

    pointer: str
    offset: int
    outcome: Outcome
    wanted: str | None = None
    probability: float | None = None
    is_overruled: bool = True  # By the grammar, and not by the budget.


class Tape:
    """Tokens, with their text."""

    def __init__(self, pieces: Sequence[bytes]) -> None:
        self.tokens: list[int] = []
        self.text = b""
        self._pieces = pieces
        self._ends: list[int] = []

    def __len__(self) -> int:
        return len(self.tokens)

    def count_before(self, offset: int) -> int:
        """How many tokens lie wholly before the byte offset."""
        return bisect_right(self._ends, offset)

    def offset_of(self, index: int) -> int:
        """Where the token with this index begins."""
        return self._ends[index - 1] if index else 0

    def before(self, index: int) -> bytes:
        """The text before the token with this index."""
        return self.text[: self.offset_of(index)]

    def extend(self, tokens: Sequence[int]) -> None:
        for token in tokens:
            self.text += self._pieces[token]
            self._ends.append(len(self.text))
        self.tokens += tokens

    def cut(self, count: int) -> None:
        self.text = self.text[: self.offset_of(count)]
        del self.tokens[count:], self._ends[count:]

    def start_of_edit(self, offset: int, floor: int = 0) -> int:
        """The first token to write anew for a change at the offset. It splits no character, nor a word
        from the space before it.
        """
        count = self.count_before(offset)
        while count > floor and (self.text[: self.offset_of(count)].endswith(b" ") or self._splits(count)):
            count -= 1
        return count

    def _splits(self, count: int) -> bool:
        end = self.offset_of(count)
        return self.text[max(0, end - 4) : end].decode(errors="replace").endswith("\ufffd")


class Edit(NamedTuple):
    """New tokens for the reply and for the context, each after the first so many of the old ones.

    The two texts differ up to `patched`, an offset in the new reply, and are alike from there on.
    """

    kept: int
    tokens: list[int]
    kept_context: int
    context: list[int]
    patched: int | None = None


class Transcript:
    """The `reply` is what the caller gets, and the `context` is what the model reads after its prompt.

    They differ where a value was withdrawn: a model that reads a null which it did not choose takes it for
    the pattern to follow, and one that does not see a skipped item writes it again.

    The first `committed` tokens are final, and only those are streamed. The first `examined` have been
    compared with the model's logits, as far as they need to be.
    """

    def __init__(self, pieces: Sequence[bytes], guide: Guide | None) -> None:
        self.reply, self.context = Tape(pieces), Tape(pieces)
        self.entries: list[Entry] = []
        self.end: Entry | None = None  # Of the token with which the model ended its turn.
        self.revisions: list[Revision] = []
        self.committed = self.examined = 0
        self.given = 0  # Tokens of the caller's prefill.
        self.rewinds = 0
        self._first_guide = guide
        # From each of these offsets of the reply on, the context is so many bytes ahead.
        self._shifts = [(0, 0)]
        self._furthest, self._setbacks = -1, _SETBACKS

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def guide(self) -> Guide | None:
        return self.guide_at(len(self))

    @guide.setter
    def guide(self, guide: Guide) -> None:
        if self.entries:
            self.entries[-1].guide = guide
        else:
            self._first_guide = guide

    def guide_at(self, count: int) -> Guide | None:
        """The state after the first so many tokens. Nobody may change it."""
        if self._first_guide is None:
            return None
        known = count
        while known and self.entries[known - 1].guide is None:
            known -= 1
        guide = self.entries[known - 1].guide if known else self._first_guide
        assert guide is not None
        return guide if known == count else after(guide, self.reply.tokens[known:count])

    def context_index(self, index: int) -> int:
        """The index in the context of a token of the reply, after which the two must not differ."""
        return len(self.context) - (len(self) - index)

    def context_offset(self, offset: int) -> int:
        """The offset in the context that corresponds to one in the reply."""
        return offset + next(shift for start, shift in reversed(self._shifts) if start <= offset)

    def append(self, tokens: Sequence[int], guide: Guide | None, first: Entry | None = None) -> None:
        """Adds tokens that lead to `guide`. All are forced, but for the `first` if its entry is given."""
        self.context.extend(tokens)
        entries = [Entry(forced=True) if index or not first else first for index in range(len(tokens))]
        self._extend(tokens, entries, guide)

    def drop_unexamined(self) -> None:
        """Removes the forced tokens that have not been examined, without counting a rewind."""
        self.context.cut(self.context_index(self.examined))
        self._cut(self.examined)

    def edit(self, text: bytes, encode: Encode, stand_in: bytes | None, suffix: int) -> Edit | None:
        """The edit after which the reply is `text`, or None if that would change committed tokens.

        `stand_in` is the context's new text, if it is to differ. The two share their last `suffix` bytes.
        """
        same = common_prefix(self.reply.text, text)
        kept = self.reply.start_of_edit(same, self.committed)
        if kept < self.committed:
            return None
        tokens = encode(text[self.reply.offset_of(kept) :])
        if stand_in is None and len(self._shifts) == 1:
            return Edit(kept, tokens, kept, tokens)
        read = self.context.text[: self.context_offset(same)] + text[same:] if stand_in is None else stand_in
        kept_context = self.context.start_of_edit(common_prefix(self.context.text, read))
        context = encode(read[self.context.offset_of(kept_context) :])
        return Edit(kept, tokens, kept_context, context, None if stand_in is None else len(text) - suffix)

    def may_rewind(self, edit: Edit) -> bool:
        """Whether the edit makes progress: it ends further on than any before it, or is one of a few that
        need not. As the context is finite, so is the number of rewinds.
        """
        return self._setbacks > 0 or edit.kept_context + len(edit.context) > self._furthest

    def rewind(self, edit: Edit, entries: list[Entry], guide: Guide | None) -> None:
        """Goes back, and writes the edit's tokens, which lead to `guide`."""
        if not self.may_rewind(edit) or edit.kept < self.committed:
            raise AssertionError("a rewind must make progress, and leave committed tokens alone")
        end = edit.kept_context + len(edit.context)
        self._setbacks -= end <= self._furthest
        self._furthest = max(self._furthest, end)
        old = self.reply.text
        self._cut(edit.kept)
        self._extend(edit.tokens, entries, guide)
        self.context.cut(edit.kept_context)
        self.context.extend(edit.context)
        self.examined, self.end = len(self), None
        self.rewinds += 1
        same = common_prefix(old, self.reply.text)
        while len(self._shifts) > 1 and self._shifts[-1][0] > same:
            self._shifts.pop()
        while self.revisions and self.revisions[-1].offset >= same + (same == len(old)):
            self.revisions.pop()
        if edit.patched is not None:
            self._shifts.append((edit.patched, len(self.context.text) - len(self.reply.text)))

    def reopen(self) -> None:
        """Lets a further attempt go back to any point after the prefill."""
        self.committed, self._furthest, self._setbacks = min(self.given, len(self)), -1, _SETBACKS

    def _extend(self, tokens: Sequence[int], entries: list[Entry], guide: Guide | None) -> None:
        self.reply.extend(tokens)
        self.entries += entries
        if tokens:
            self.entries[-1].guide = guide

    def _cut(self, count: int) -> None:
        self.reply.cut(count)
        del self.entries[count:]


def after(guide: Guide, tokens: Sequence[int]) -> Guide | None:
    """A copy of the guide that has taken the tokens, or None if it refuses one."""
    guide = guide.copy()
    return guide if all(map(guide.accept, tokens)) else None
