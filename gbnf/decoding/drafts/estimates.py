"""What drafting learns while a model runs: how long its decodes take, and which guesses come true."""

from collections import Counter, deque
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

_REMEMBERED_DECODES = 256
_REMEMBERED_PLACES = 1024
_LONGEST_TIMED_DECODE = 64
# How many trials an assumed chance counts for, and after how many the older ones count half.
_PRIOR_TRIALS = 8
_PRIOR_TRIALS_AT_A_PLACE = 2
_MEMORY_TRIALS = 256
# Until decodes have been timed, they are taken for a CPU's.
_ASSUMED_SIZES = (1, 2, 3, 4, 8, 16, 32)
_ASSUMED_SECONDS = (0.03, 0.007, 0.003, -0.018)


class Guess(NamedTuple):
    """A token that may come next. Guesses of one `kind` share a chance, which starts at `prior`."""

    token: int
    kind: Hashable
    prior: float


class Estimates:
    """What is noted takes effect only at `learn`, so that a call that is repeated drafts as it did before.

    A *place* is a point in a reply that other replies have too, such as one word into the value of a key.
    """

    def __init__(self, longest_span: int = _LONGEST_TIMED_DECODE) -> None:
        # The most tokens that one sequence may have in a decode with drafts.
        self.longest_span = longest_span
        # The key of the sequence that is drafting. Callers with different keys share no places.
        self.cache_key: str | None = None
        self._timings: deque[tuple[int, float]] = deque(maxlen=_REMEMBERED_DECODES)
        self._outcomes: deque[tuple[Hashable, list[Guess], int]] = deque(maxlen=_REMEMBERED_PLACES)
        # The seconds for any decode, for each token, for an odd number of tokens and for a lone one.
        self.coefficients: tuple[float, ...] = _ASSUMED_SECONDS
        self._by_kind: dict[Hashable, tuple[float, float]] = {}
        self._places: dict[Hashable, _Place] = {}

    def note_decode(self, tokens: int, seconds: float) -> None:
        if tokens <= _LONGEST_TIMED_DECODE and seconds > 0:
            self._timings.append((tokens, seconds))

    def note_outcome(self, place: Hashable, guesses: list[Guess], written: int) -> None:
        """Whether or not the guesses were decoded, the token that was written tells if they were right."""
        self._outcomes.append((place, guesses, written))

    def learn(self) -> None:
        if self._timings:
            self.coefficients = _fitted(self._timings)
        while self._outcomes:
            key, guesses, written = self._outcomes.popleft()
            place = self._places.pop(key, _Place({}, Counter()))
            self._places[key] = place  # Now the most recent.
            if len(place.tokens) < _PRIOR_TRIALS or written in place.tokens:
                place.tokens[written] += 1
            for guess in guesses:
                for tallies in (self._by_kind, place.by_kind):
                    tallies[guess.kind] = _tallied(tallies.get(guess.kind, (0, 0)), guess.token == written)
            if len(self._places) > _REMEMBERED_PLACES:
                del self._places[next(iter(self._places))]

    @property
    def seconds_a_token(self) -> float:
        return self.coefficients[1]

    def seconds(self, tokens: int) -> float:
        """The time for a decode of so many tokens."""
        fixed, each, odd, lone = self.coefficients
        return fixed + each * tokens + odd * (tokens % 2) + lone * (tokens == 1)

    def chance(self, guess: Guess, place: Hashable) -> float:
        hits, trials = self._by_kind.get(guess.kind, (0, 0))
        chance = (hits + guess.prior * _PRIOR_TRIALS) / (trials + _PRIOR_TRIALS)
        if known := self._places.get(place):
            hits, trials = known.by_kind.get(guess.kind, (0, 0))
            chance = (hits + chance * _PRIOR_TRIALS_AT_A_PLACE) / (trials + _PRIOR_TRIALS_AT_A_PLACE)
        return chance

    def usual_token(self, place: Hashable) -> tuple[int, float] | None:
        """The token most often written at the place, and a cautious share of the times that it was."""
        if not (known := self._places.get(place)):
            return None
        [(token, count)] = known.tokens.most_common(1)
        return token, count / (known.tokens.total() + 1)


class _Place(NamedTuple):
    by_kind: dict[Hashable, tuple[float, float]]
    tokens: Counter[int]


def _tallied(tally: tuple[float, float], is_hit: bool) -> tuple[float, float]:
    hits, trials = tally[0] + is_hit, tally[1] + 1
    return (hits / 2, trials / 2) if trials > _MEMORY_TRIALS else (hits, trials)


def _terms(sizes: np.ndarray) -> np.ndarray:
    """CPU kernels may take tokens in pairs, and hide a lone one behind the reading of the weights."""
    return np.column_stack([np.ones_like(sizes), sizes, sizes % 2, sizes == 1])


def _fitted(timings: deque[tuple[int, float]]) -> tuple[float, ...]:
    """Least squares on relative errors. The assumed times, scaled and with little weight, fill the gaps."""
    sizes, seconds = np.array(timings).T
    timed, assumed = _terms(sizes), _terms(np.array(_ASSUMED_SIZES, dtype=float))
    scale = np.median(seconds / (timed @ _ASSUMED_SECONDS))
    rows = np.vstack([timed / seconds[:, None], assumed / (scale * assumed @ _ASSUMED_SECONDS)[:, None]])
    weights = np.repeat([1, 0.2], [len(timed), len(assumed)])
    fixed, each, odd, lone = np.linalg.lstsq(rows * weights[:, None], weights, rcond=None)[0].tolist()
    return max(fixed, 0), max(each, 1e-9), odd, lone
