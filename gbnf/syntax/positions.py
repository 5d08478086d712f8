"""The places inside a rule at which a parser can stand, and the moves from each."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass, field
from typing import Any

from gbnf.support.graphs import reached
from gbnf.syntax.analysis import NEVER, Lengths
from gbnf.syntax.member_sets import Written, bits
from gbnf.syntax.printer import quoted, spelled
from gbnf.syntax.ranges import EVERY_CHARACTER, characters_of
from gbnf.syntax.traversal import Stage, ways
from gbnf.syntax.tree import (
    AnyChar,
    AnyOrder,
    Chars,
    Except,
    Literal,
    Node,
    Ranges,
    Ref,
    Repeat,
    SpelledToken,
    Tokens,
    Tree,
)

_SHOWN = 40  # Characters of a long literal or class.


@dataclass(frozen=True, eq=False)
class Expected:
    """One character of a terminal node: that at `index`, if the node has several."""

    ranges: Ranges
    node: Node
    index: int = 0

    def takes(self, code: int) -> bool:
        following = bisect_right(self.ranges, (code, NEVER))
        return following > 0 and code <= self.ranges[following - 1][1]

    def __str__(self) -> str:
        if isinstance(self.node, Literal):
            rest = self.node.text[self.index :]
            whole = f" (of {quoted(self.node.text)})" if self.index and len(self.node.text) <= _SHOWN else ""
            return quoted(rest[:_SHOWN]) + "..." * (len(rest) > _SHOWN) + whole
        if isinstance(self.node, AnyChar):
            return "any character"
        text = spelled(self.node)
        return text if len(text) <= 2 * _SHOWN else f"{text[:_SHOWN]}...]"


@dataclass(eq=False, slots=True)
class Position:
    """`node` from `index` on (a character, a count, a state or the members so far), and then `after`."""

    node: Node | None
    index: Any
    after: Position | None
    moves: Moves | None = None


END = Position(None, 0, None)


@dataclass(eq=False, slots=True)
class Enter:
    """A rule, or a nameless part whose text must not be one of `refused`."""

    first: Position
    rule: str | None = None
    refused: frozenset[str] = frozenset()

    def allows(self, text: str, start: int, end: int) -> bool:
        return not self.refused or text[start:end] not in self.refused


@dataclass(slots=True)
class Moves:
    terminals: list[tuple[Expected, Position]] = field(default_factory=list)
    enters: list[tuple[Enter, Position]] = field(default_factory=list)
    may_end: bool = False


class Positions:
    """Made on demand, and once each. Without a vocabulary, a token terminal stands for its spelling."""

    def __init__(self, tree: Tree) -> None:
        self._rules = tree.rules
        self._lengths = Lengths(tree)
        self._positions: dict[tuple[int, Any, Position], Position] = {}
        self._enters: dict[str | int, Enter] = {}
        self._classes: dict[Node, Expected] = {}

    def first(self, node: Node) -> Position:
        return self._at(node, 0, END)

    def _at(self, node: Node, index: Any, after: Position) -> Position:
        return self._positions.setdefault((id(node), index, after), Position(node, index, after))

    def moves(self, start: Position) -> Moves:
        if start.moves is None:
            moves = Moves()
            # Unfolding each position adds its moves.
            list(reached([start], lambda position: self._unfold(position, moves)))
            start.moves = moves
        return start.moves

    def _unfold(self, position: Position, moves: Moves) -> list[Position]:
        """Add the position's own moves, and return the positions that it also stands at."""
        node, index, after = position.node, position.index, position.after
        if node is None or after is None:
            moves.may_end = True
        elif self._lengths.of(node) == NEVER:
            pass
        elif isinstance(node, AnyOrder):
            return self._any_order(node, index or None, after)
        elif isinstance(node, Except):
            moves.enters.append((self._part(node, node.words), after))
        elif (onward := ways(node, index)) is not None:
            if not (isinstance(node, Repeat) and onward[0] and self._lengths.nullable(node.item)):
                return [self._along(way, after) for way in onward]
            moves.enters.append((self._part(node, frozenset({""})), self._along(onward[0][1:], after)))
            return [after]
        elif isinstance(node, Ref):
            rule = Enter(self.first(self._rules[node.name]), node.name)
            moves.enters.append((self._enters.setdefault(node.name, rule), after))
        elif isinstance(node, Chars | AnyChar) or (isinstance(node, Tokens | SpelledToken) and node.negated):
            if node not in self._classes:
                ranges = characters_of(node) if isinstance(node, Chars) else EVERY_CHARACTER
                self._classes[node] = Expected(ranges, node)
            moves.terminals.append((self._classes[node], after))
        else:
            text = node.text if isinstance(node, Literal) else spelled(node)
            if not text:
                return [after]
            code = ord(text[index])
            following = after if index + 1 == len(text) else self._at(node, index + 1, after)
            moves.terminals.append((Expected(((code, code),), node, index), following))
        return []

    def _along(self, way: tuple[Stage, ...], after: Position) -> Position:
        for node, index in reversed(way):
            after = self._at(node, index, after)
        return after

    def _any_order(self, node: AnyOrder, index: Written | None, after: Position) -> list[Position]:
        """The positions of the members that may come next."""
        written = index or node.sets.start
        open_members, may_end = node.sets.outlook(written)
        onward = []
        for member in bits(open_members):
            rest = self._at(node, node.sets.after(written, member), after)
            position = self._at(node.members[member], 0, rest)
            onward.append(self._at(node.separator, 0, position) if index else position)
        return onward + [after] * (may_end and index is not None)

    def _part(self, node: Repeat | Except, refused: frozenset[str]) -> Enter:
        return self._enters.setdefault(id(node), Enter(self.first(node.item), refused=refused))
