"""Runs tasks on one model, in this process or in a Ray worker."""

from __future__ import annotations

import json
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pydantic_core import to_jsonable_python

from gbnf.jobs.outcome import Outcome, to_text
from gbnf.jobs.prompts import Task
from gbnf.model import Model, load, runner_of
from gbnf.runtime.runner import PARALLEL

if TYPE_CHECKING:
    from gbnf.grammar import Grammar
    from gbnf.models.sources import ModelFiles
    from gbnf.results import Result

Numbered = tuple[int, Task]


@dataclass(frozen=True)
class Work:
    """What is the same for every row.

    `options` go to `Model.generate` and `load_options` to `load`; `schema_options` made `grammar`.
    `type` is the Python type that the grammar is of, if any.
    """

    model: str | None = None
    mmproj: str | None = None
    grammar: Grammar | None = None
    schema_options: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    load_options: dict[str, Any] = field(default_factory=dict)
    parallel: int | None = None
    type: Any = None

    @property
    def output(self) -> Any:
        """A type goes to the model itself, so that its validators run."""
        return self.grammar if self.type is None else self.type

    def load(self, files: ModelFiles) -> Model:
        return load(files.model, mmproj=files.mmproj, **self.load_options)


def run_here(
    work: Work, files: ModelFiles, tasks: Iterable[Numbered]
) -> Generator[tuple[int, Outcome], None, None]:
    with work.load(files) as model:
        yield from run_tasks(model, work, tasks)


def run_tasks(model: Model, work: Work, tasks: Iterable[Numbered]) -> Iterator[tuple[int, Outcome]]:
    """Each task's number and outcome, as they finish."""

    def request(number: int, task: Task) -> tuple[Numbered, Any, dict[str, Any]]:
        options = {**work.options, "output": work.output, "images": list(task.images), "source": task.source}
        if options.get("seed") is not None:
            options["seed"] += number  # Equal prompts differ, and a row is the same wherever it runs.
        return (number, task), task.prompt, options

    runner_of(model).check_shared({**work.options, "output": work.output})
    requests = (request(number, task) for number, task in tasks)
    for (number, task), result in runner_of(model).outcomes(requests, work.parallel or PARALLEL):
        yield number, _outcome(work, task, result)


def _outcome(work: Work, task: Task, result: Result[Any] | Exception) -> Outcome:
    if isinstance(result, Exception):
        return Outcome(task.line, task.id, error=str(result) or type(result).__name__)
    return Outcome(
        task.line,
        task.id,
        value=_value(work, result),
        stop_reason=str(result.stop_reason),
        prompt_tokens=result.usage.prompt_tokens,
        completion_tokens=result.usage.completion_tokens,
        fields=_fields(result),
        probabilities=_probabilities(result),
    )


def _fields(result: Result[Any]) -> dict[str, dict[str, Any]] | None:
    """Those that have more to tell than their value."""
    return {
        pointer: {key: fact for key, fact in vars(leaf).items() if key != "value"}
        for pointer, leaf in result.fields.items()
        if leaf.confidence is not None or leaf.span is not None
    } or None


def _probabilities(result: Result[Any]) -> dict[str, float] | None:
    if result.probabilities is None:
        return None
    return {to_text(to_jsonable_python(value)): share for value, share in result.probabilities.items()}


def _value(work: Work, result: Result[Any]) -> str:
    """As the validators left it."""
    try:
        plain = result.value if work.type is None else to_jsonable_python(result.value, by_alias=True)
        return json.dumps(plain, ensure_ascii=False, allow_nan=False)
    except (ValueError, TypeError):  # A number such as 1e999 is JSON, but no float.
        return result.text.replace("\n", " ").replace("\r", " ")
