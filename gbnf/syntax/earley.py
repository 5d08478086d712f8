"""An Earley parser on the tree as it was written, so that it can explain a text in the author's own terms.

It is slower than the matcher, which knows only whether a text fits. Of several readings it keeps that
with the highest *score*, which each character earns by the rank of the rules that it is matched by.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple, TypeAlias

from gbnf import limits
from gbnf.errors import GrammarError
from gbnf.syntax.positions import END, Enter, Expected, Position, Positions
from gbnf.syntax.tree import Node, Ref, Tree

_LONGEST_FORCED = 10_000
_CHARACTER_SCORE = 1 << 32  # Each use of a ranked rule costs 1, so that few long ones beat many short ones.


@dataclass(frozen=True)
class Parse:
    """One use of a rule, and the offsets of the text that it matched."""

    rule: str
    start: int
    end: int
    children: list[Parse] = field(default_factory=list, compare=False, repr=False)

    def uses(self) -> Iterator[tuple[int, Parse]]:
        """This use and all inside it, each with its depth, in the order of the text."""
        pending = [(0, self)]
        while pending:
            depth, part = pending.pop()
            yield depth, part
            pending += [(depth + 1, child) for child in reversed(part.children)]


class Frame(NamedTuple):
    rule: str
    start: int


@dataclass(eq=False, slots=True)
class _Call:
    """One part of the grammar, entered at one offset, with the items that wait for it to end."""

    enter: Enter
    start: int
    waiting: list[_Item] = field(default_factory=list)
    last_end: _Ended | None = None
    outermost: _Call | None = None
    score_around: int = 0  # What the calls around it, up to `outermost`, had earned before it.


class _Ended(NamedTuple):
    """`call` ended at `end`, and with it each call around it up to `outermost`."""

    call: _Call
    outermost: _Call
    end: int
    trail: _Trail
    score: int = 0


_Trail: TypeAlias = "tuple[_Ended, _Trail, int] | None"  # The calls that an item passed, last first; a score.
_Item: TypeAlias = "tuple[Position, _Call, _Trail]"


class Parser:
    def __init__(self, tree: Tree, ranks: Mapping[str, int] | None = None) -> None:
        self._ranks = ranks or {}
        self.positions = Positions(tree)
        self._root = Ref(tree.root)

    def read(self, text: str, start: Node | None = None) -> Chart:
        """Read as much of the text as can begin a match of `start`, by default the root."""
        return Chart(self.positions, self.positions.first(start or self._root), text, self._ranks)


class Chart:
    """The state after the longest prefix of a text that can still become a match."""

    def __init__(self, positions: Positions, first: Position, text: str, ranks: Mapping[str, int]) -> None:
        self._ranks = ranks
        self._positions = positions
        self._text = ""
        self._steps = limits.EXPLAINING_STEPS
        self._whole = _Call(Enter(first), 0)
        self.offset = 0
        self._scanning = self._close([(first, self._whole, None)])
        self.read(text)

    def read(self, more: str) -> None:
        """Read on, for as long as the text can still become a match."""
        self._text += more
        for character in self._text[self.offset :]:
            code = ord(character)
            if not (moved := [item for terminal, item in self._scanning if terminal.takes(code)]):
                break
            self.offset += 1
            self._scanning = self._close(moved)

    def read_forced(self) -> str:
        """Read on for as long as only one character can follow, and return those."""
        start, self._text = self.offset, self._text[: self.offset]
        while not self.may_end and self.offset - start < _LONGEST_FORCED:
            choices = {pair for terminal, _ in self._scanning for pair in terminal.ranges}
            if len(choices) != 1 or (pair := choices.pop())[0] != pair[1]:
                break
            self.read(chr(pair[0]))
        return self._text[start:]

    @property
    def may_end(self) -> bool:
        """Whether the text up to `offset` is a whole match."""
        return self._whole.last_end is not None and self._whole.last_end.end == self.offset

    @property
    def accepted(self) -> bool:
        return self.may_end and self.offset == len(self._text)

    def expected(self) -> list[tuple[Expected, Frame]]:
        """Each expected terminal, with the rule that it stands in."""
        return [
            (terminal, Frame(call.enter.rule or "", call.start)) for terminal, (_, call, _) in self._scanning
        ]

    def stack(self) -> list[Frame]:
        """The rules that are open at `offset`, outermost first, in the reading that is furthest inside."""
        stacks = [_frames(call) for call in list(dict.fromkeys(item[1] for _, item in self._scanning))[:200]]

        def begun(stack: list[Frame]) -> list[Frame]:
            return [frame for frame in stack if frame.start < self.offset]

        deepest = max(map(begun, stacks), key=lambda s: (s[-1].start if s else 0, len(s)), default=[])
        levels = zip(*(stack for stack in stacks if begun(stack) == deepest), strict=False)
        return [frames[0] for frames in takewhile(lambda frames: len(set(frames)) == 1, levels)]

    def parse(self, without: Container[str] = ()) -> Parse:
        """One parse of the accepted text. The children of a rule in `without` go to the rule around it."""
        assert self._whole.last_end is not None
        top: list[Parse] = []
        pending = [(part, top) for part in _passed(self._whole.last_end.trail)]
        while pending:
            ended, siblings = pending.pop()
            call, outermost, end, trail, _ = ended
            while call is not outermost:
                passed = _Ended(call, call, end, trail)
                _, call, before = call.waiting[0]
                trail = (passed, before, 0)
            if call.enter.rule is not None and call.enter.rule not in without:
                siblings.append(Parse(call.enter.rule, call.start, end))
                siblings = siblings[-1].children
            pending += [(part, siblings) for part in _passed(trail)]
        return top[0]

    def _close(self, items: list[_Item]) -> list[tuple[Expected, _Item]]:
        """Enter and end all that can be at this offset. Returns each terminal with the item after it."""
        offset = self.offset
        scanning: list[tuple[Expected, _Item]] = []
        calls: dict[Enter, _Call] = {}
        best: dict[tuple[Position, _Call], int] = {}
        for position, call, trail in items:  # The list grows meanwhile.
            score = _score(trail)
            if best.get((position, call), score - 1) >= score:
                continue
            best[position, call] = score
            moves = self._positions.moves(position)
            scanning += [(terminal, (after, call, trail)) for terminal, after in moves.terminals]
            for enter, after in moves.enters:
                if enter not in calls:
                    calls[enter] = _Call(enter, offset)
                    items.append((enter.first, calls[enter], None))
                inner = calls[enter]
                inner.waiting.append((after, call, trail))
                if inner.last_end is not None:
                    items.append((after, call, _passing(inner.last_end, trail)))
            if moves.may_end and call.enter.allows(self._text, call.start, offset):
                if rank := self._ranks.get(call.enter.rule or ""):
                    score += rank * (offset - call.start) * _CHARACTER_SCORE - 1
                outermost = _outermost(call, self._ranks) if call.start < offset else call
                score += call.score_around if outermost is not call else 0
                last = outermost.last_end
                if last is None or (last.end, last.score) < (offset, score):
                    outermost.last_end = ended = _Ended(call, outermost, offset, trail, score)
                    items += [
                        (after, outer, _passing(ended, past)) for after, outer, past in outermost.waiting
                    ]
        self._steps -= len(items)
        if self._steps < 0:
            raise GrammarError(
                f"explaining this text takes more than the limit of {limits.EXPLAINING_STEPS:,} steps; "
                "try a shorter text, or make the grammar less ambiguous"
            )
        return scanning


def _outermost(call: _Call, ranks: Mapping[str, int]) -> _Call:
    """The last of the calls that end when this one does. Jumping there keeps right recursion linear."""
    passed = []
    while call.outermost is None and len(call.waiting) == 1:
        after, outer, _ = call.waiting[0]
        if after is not END or outer.enter.rule is None or outer.enter.rule in ranks:
            break
        passed.append(call)
        call = outer
    outermost, score = call.outermost or call, call.score_around
    for inner in reversed(passed):
        score += _score(inner.waiting[0][2])
        inner.outermost, inner.score_around = outermost, score
    return outermost


def _score(trail: _Trail) -> int:
    return trail[2] if trail else 0


def _passing(ended: _Ended, trail: _Trail) -> _Trail:
    return ended, trail, ended.score + _score(trail)


def _passed(trail: _Trail) -> Iterator[_Ended]:
    while trail is not None:
        ended, trail, _ = trail
        yield ended


def _frames(call: _Call) -> list[Frame]:
    frames = []
    while call.waiting:
        if call.enter.rule is not None:
            frames.append(Frame(call.enter.rule, call.start))
        call = call.waiting[0][1]
    return frames[::-1]
