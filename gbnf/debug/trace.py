"""A traced completion, and the places in it where the grammar overruled the model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from gbnf.syntax.diagnostics import visible

if TYPE_CHECKING:
    from gbnf.results import TraceStep

_FIGHTS = 5
_LEAST_FIGHT = 0.1  # Of the probability removed.
_CONTEXT = 24


@dataclass(frozen=True)
class Fight:
    index: int
    before: str
    step: TraceStep

    @property
    def place(self) -> str:
        more = "..." * (len(self.before) > _CONTEXT)
        return f"after {label(more + self.before[-_CONTEXT:])}" if self.before else "at the start"

    @property
    def wanted(self) -> str:
        """The likeliest token that was not allowed."""
        refused = next((choice for choice in self.step.top if not choice.allowed), None)
        return (
            f"{label(refused.text)} ({percent(refused.probability)})" if refused else "many unlikely tokens"
        )

    @property
    def got(self) -> str:
        return f"{label(self.step.text)} ({percent(self.step.probability)})"

    def describe(self) -> str:
        return f"{percent(self.step.removed_mass)} removed {self.place}: wanted {self.wanted}, got {self.got}"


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

    def hardest(self) -> list[Fight]:
        ranked = sorted(enumerate(self.steps), key=lambda pair: -pair[1].removed_mass)
        return [
            Fight(index, "".join(earlier.text for earlier in self.steps[:index]), step)
            for index, step in ranked[:_FIGHTS]
            if step.removed_mass >= _LEAST_FIGHT
        ]


def label(text: str) -> str:
    """A token's text between marks that are rare in it, so that JSON's quotes need no escapes."""
    return f"‹{visible(text)}›"


def percent(probability: float) -> str:
    return "<0.1%" if 0 < probability < 0.0005 else f"{probability:.1%}"
