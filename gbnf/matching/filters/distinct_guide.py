"""Decoding that repeats no item or key, and never walks into a dead end on that account."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from gbnf.errors import GenerationError
from gbnf.matching.expressions import core as ex
from gbnf.matching.expressions.core import Expr, Pool, advance
from gbnf.matching.expressions.without import Without
from gbnf.matching.filters.distinct import Repeats, atom_text, notes_on
from gbnf.matching.filters.guide import FilterGuide
from gbnf.matching.filters.interface import Filtered, plan
from gbnf.matching.filters.search import PLAIN_BYTES
from gbnf.matching.masks.scanner import Scanner
from gbnf.matching.masks.sets import Flags, Mask, handed_out
from gbnf.matching.masks.suffixes import Indexes
from gbnf.matching.matcher import TextMatcher

_FEW_TOKENS = 40
_PLENTY = 10**9
_UP_TO_A_QUOTE = re.compile(rb'(?:[^"\\]|\\.)*(?=")', re.DOTALL)
_STARTS_AN_ATOM = re.compile(rb'\s*("(?:[^"\\]|\\[^u]|\\$)*|[-+.\w]+)')
_WHOLE_STRING = re.compile(rb'\s*("[^"\\]*)"')
_BLANKS = re.compile(rb"\s+")

_Groups = dict[bytes, list[int]]  # Tokens that fare alike, by the text that they share.


class DistinctGuide(FilterGuide):
    """Wraps a matcher that was compiled with `forbid_repeats`. `containers` are its arrays and objects.

    A mask starts as that of the same state with repeats allowed. Only the few tokens that could lead to a
    repeat are then tried.
    """

    def __init__(self, inner: TextMatcher, containers: frozenset[Expr]) -> None:
        super().__init__(inner)
        self._containers = containers
        if self.plan(inner.state) is None:
            raise GenerationError(
                "found no output without a repeated item or key: the schema asks for more different"
                " ones (minItems, minProperties) than it allows"
            )

    def mask(self, out: Flags | None = None) -> Flags:
        opened: list[Repeats] = []
        plain = self.inner.at(self.inner.run(_with_repeats, self.inner.state, opened))
        flags = plain.mask()
        if refused := list(self._refused(plain, flags, opened)):
            flags = flags.copy()
            flags[refused] = False
        return handed_out(flags, out)

    def _refused(self, plain: TextMatcher, flags: Flags, opened: list[Repeats]) -> Iterator[int]:
        corpus = plain.scanner.corpus
        if np.count_nonzero(flags) <= _FEW_TOKENS:
            yield from self.refused(np.flatnonzero(flags).tolist())
            return
        if not plain.run(plain.scanner.pool.interned, _all_can_end, self._containers):
            yield from self.refused(corpus.tokens_matching(rb'[][{}",\\]', flags))
        if not opened:
            yield from self.refused(corpus.tokens_matching(rb"[\[{].*,", flags))
            return
        tracked = [repeats for repeats in opened if not repeats.in_value]
        text = atom_text(tracked[0].atom) if tracked else b""
        if opened[0].escaped or text is None:
            yield from self.refused(corpus.tokens_matching(rb'"', flags))
        elif opened[0].in_string:
            atoms = _atoms_from(text, tracked)
            yield from self._refused_closers(plain, opened, text, atoms)
            if not _is_free_text(plain.state):
                yield from self._refused_continuations(plain, flags, text, atoms)
        else:
            yield from self._refused_outside_strings(plain, bool(text), tracked)
            yield from self._refused_digits(plain, flags, text, tracked)

    def _refused_closers(
        self, plain: TextMatcher, opened: list[Repeats], text: bytes, atoms: set[bytes]
    ) -> Iterator[int]:
        """The refused tokens that close the string. Unless it is a repeat, those with one tail fare alike."""
        by_tail, by_head = plain.scanner.interned(_groups, plain.stored_mask(), True)
        heads = by_head.items() if atoms else ()
        old = {token for head, tokens in heads if atom_text(text + head) in atoms for token in tokens}
        yield from self.refused(old)
        verdicts = plain.scanner.interned(notes_on, plain.state, *[repeats.members for repeats in opened])
        for tail, tokens in by_tail.items():
            if tail not in verdicts and (new := next((t for t in tokens if t not in old), None)) is not None:
                verdicts[tail] = self.allows(new)
            if not verdicts.get(tail, True):
                yield from (token for token in tokens if token not in old)

    def _refused_outside_strings(
        self, plain: TextMatcher, in_atom: bool, tracked: list[Repeats]
    ) -> Iterator[int]:
        count = sum(len(repeats.atoms) for repeats in tracked)
        verdicts: dict[object, bool] = {}
        for text, tokens in plain.scanner.interned(_groups, plain.stored_mask(), False)[0].items():
            is_start = not in_atom and _STARTS_AN_ATOM.fullmatch(text)
            if is_start and plain.scanner.interned(_ways, plain.state, tokens[0]) > count:
                continue
            whole = _WHOLE_STRING.match(text)
            is_new = whole and not any(whole[1] in repeats.atoms for repeats in tracked)
            kind = (text[whole.end() :],) if whole and is_new else text
            if kind not in verdicts:
                verdicts[kind] = self.allows(tokens[0])
            if not verdicts[kind]:
                yield from tokens

    def _refused_digits(
        self, plain: TextMatcher, flags: Flags, text: bytes, tracked: list[Repeats]
    ) -> Iterator[int]:
        """The refused tokens of digits. Only one with few continuations, such as 0, can have all used up."""
        if not (count := sum(len(repeats.atoms) for repeats in tracked)):
            return
        tokens, ways = plain.scanner.interned(_digits, plain.state, plain.stored_mask())
        if len(doubtful := tokens[ways <= count]) <= _FEW_TOKENS:
            yield from self.refused(doubtful.tolist())
        else:
            yield from self._refused_continuations(plain, flags, text, _atoms_from(text, tracked))

    def _refused_continuations(
        self, plain: TextMatcher, flags: Flags, text: bytes, atoms: set[bytes]
    ) -> Iterator[int]:
        """The refused tokens inside an atom: those after which every way to finish it is a repeat."""
        taken: Counter[bytes] = Counter()
        for atom in atoms:
            rest = atom[len(text) :][: plain.scanner.corpus.longest]
            taken.update([rest[:size] for size in range(1, len(rest) + 1)])
        for piece, count in taken.items():
            for token in plain.scanner.corpus.whole_tokens.bucket(piece[0]).tokens.get(piece, ()):
                is_doubtful = flags[token] and plain.scanner.interned(_ways, plain.state, token) <= count
                if is_doubtful and not self.allows(token):
                    yield token


def _groups(scanner: Scanner, mask: Mask, in_string: bool) -> tuple[_Groups, _Groups]:
    """Tokens by their text. In a string: by what follows its closing quote, and by what comes before."""
    by_text: _Groups = {}
    by_head: _Groups = {}
    for token in scanner.corpus.tokens_matching(rb'"' if in_string else rb"\D", mask.array()):
        text = scanner.corpus.pieces[token]
        if in_string:
            if (head := _UP_TO_A_QUOTE.match(text)) is None:
                continue
            by_head.setdefault(head[0], []).append(token)
            text = text[head.end() + 1 :]
        by_text.setdefault(text if b'"' in text else _BLANKS.sub(b" ", text), []).append(token)
    scanner.tables.spend(200 * (len(by_text) + len(by_head)))
    return by_text, by_head


def _digits(scanner: Scanner, state: Expr, mask: Mask) -> tuple[Indexes, Indexes]:
    """The state's tokens of digits, and the ways to go on after each."""
    tokens = scanner.corpus.tokens_matching(rb"\A\d+\Z", mask.array())
    scanner.tables.spend(16 * len(tokens))
    return np.array(tokens, int), np.array([_ways(scanner, state, token) for token in tokens])


def _ways(scanner: Scanner, state: Expr, token: int) -> int:
    """A lower bound on the number of different alphanumeric texts that may follow the token."""
    after = scanner.pool.caches.run(advance, state, scanner.corpus.pieces[token])
    return 0 if after is None else scanner.pool.caches.run(scanner.pool.interned, _ways_to_go_on, after)


def _atoms_from(text: bytes, containers: list[Repeats]) -> set[bytes]:
    return {atom for repeats in containers for atom in repeats.atoms if atom.startswith(text)}


def _all_can_end(pool: Pool, containers: frozenset[Expr]) -> bool:
    return all(map(plan, containers))


def _with_repeats(state: Expr, opened: list[Repeats]) -> Expr:
    """The state without the filters of its open arrays and objects. Appends those to `opened`."""
    if isinstance(state, Filtered) and isinstance(state.filter, Repeats) and state.filter.depth:
        opened.append(state.filter)
        return _with_repeats(state.item, opened)
    if isinstance(state, ex.Stack):
        return state.pool.push(_with_repeats(state.head, opened), state.tail)
    if isinstance(state, ex.Alt):
        before = len(opened)
        options = [_with_repeats(option, opened) for option in state.options]
        return state.pool.alternatives(options) if len(opened) > before else state
    return state


def _is_free_text(state: Expr) -> bool:
    """Whether the state is in a string that takes any characters, and any number of them."""
    while isinstance(state, ex.Seq | Without):
        state = state.head if isinstance(state, ex.Seq) else state.item
    return isinstance(state, ex.Loop) and state.high is None and state.first.bit_count() > 140


def _ways_to_go_on(pool: Pool, state: Expr) -> int:
    ways = 1
    for _ in range(12):
        moves = [((bits & PLAIN_BYTES).bit_count(), target) for bits, target in state.moves()]
        count, state = max(moves, key=lambda move: move[0], default=(0, state))
        if not count or ways > _PLENTY:
            break
        ways *= count
    return ways
