"""A traced completion, and the places in it where the grammar overruled the model."""

from dataclasses import dataclass
from typing import NamedTuple

from gbnf.debug.page import page
from gbnf.results import TraceChoice, TraceStep
from gbnf.syntax.diagnostics import visible

_FIGHTS = 5
_LEAST_FIGHT = 0.1  # Of the probability removed.
_CONTEXT = 24


class Fight(NamedTuple):
    """The step with this `number`, in words. `wanted` is the likeliest token that was not allowed."""

    number: int
    removed: str
    place: str
    wanted: str
    got: str


@dataclass(frozen=True)
class Decision:
    """What became of a value that the model could not write as it wanted: "respelled" or "refused", say."""

    pointer: str
    wanted: str | None
    outcome: str

    def describe(self) -> str:
        wanted = "" if self.wanted is None else f"wanted {label(self.wanted)}, "
        return f"{visible(self.pointer) or 'the answer'}: {wanted}{self.outcome}"


@dataclass(frozen=True)
class Trace:
    grammar: str
    model: str
    prompt: str
    text: str
    stop_reason: str
    steps: list[TraceStep]
    rules: list[str]  # For each step, the rule that it is in, or "" if the user wrote none.
    decisions: list[Decision]

    def as_page(self) -> str:
        """A heat map in HTML."""
        title = f"Trace of {self.grammar}"
        return page(title, template="trace.html", trace=self, label=label, percent=percent)

    def hardest(self) -> list[Fight]:
        """The steps at which the grammar removed the most probability."""
        fought = [number for number, step in enumerate(self.steps) if step.removed_mass >= _LEAST_FIGHT]
        return list(map(self._fight, sorted(fought, key=lambda at: -self.steps[at].removed_mass)[:_FIGHTS]))

    def _fight(self, number: int) -> Fight:
        step, before = self.steps[number], "".join(earlier.text for earlier in self.steps[:number])
        more = "..." * (len(before) > _CONTEXT)
        place = f"after {label(more + before[-_CONTEXT:])}" if before else "at the start"
        wanted = next((each for each in step.top if not each.allowed), None)
        words = _with_probability(wanted) if wanted else "many unlikely tokens"
        return Fight(number, percent(step.removed_mass), place, words, _with_probability(step))


def _with_probability(token: TraceStep | TraceChoice) -> str:
    return f"{label(token.text)} ({percent(token.probability)})"


def label(text: str) -> str:
    """A token's text between marks that are rare in it, so that JSON's quotes need no escapes."""
    return f"‹{visible(text)}›"


def percent(probability: float) -> str:
    return "<0.1%" if 0 < probability < 0.0005 else f"{probability:.1%}"
