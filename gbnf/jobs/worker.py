"""Runs tasks on one model, in this process or in a Ray worker."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_jsonable_python

from gbnf.grammar import Grammar
from gbnf.jobs.outcome import Outcome, to_text
from gbnf.jobs.prompts import Task
from gbnf.jobs.readers.header import ABSENT
from gbnf.jobs.serializer import Serializer
from gbnf.model import Model, load, runner_of
from gbnf.models.sources import ModelFiles
from gbnf.options import PARALLEL
from gbnf.results import Result

Numbered = tuple[int, Task]


@dataclass(frozen=True)
class Work:
    """What is the same for every row.

    `options` go to `Model.generate` and `load_options` to `load`; `schema_options` made `grammar`.
    `type` is the Python type that the grammar is of, if any. `code` is the source of its validators
    and of the check.
    """

    model: str | None = None
    mmproj: str | None = None
    grammar: Grammar | None = None
    schema_options: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    load_options: dict[str, Any] = field(default_factory=dict)
    parallel: int | None = None
    type: Any = None
    code: list[str] = field(default_factory=list)

    @property
    def output(self) -> Any:
        """A type goes to the model itself, so that its validators run."""
        return self.grammar if self.type is None else self.type

    def load(self, files: ModelFiles) -> Model:
        return load(files.model, mmproj=files.mmproj, **self.load_options)


def run_tasks(model: Model, work: Work, tasks: Iterable[Numbered]) -> Iterator[tuple[int, Outcome]]:
    """Each task's number and outcome, as they finish."""

    def request(number: int, task: Task) -> tuple[Numbered, Any, dict[str, Any]]:
        options = {**work.options, "output": work.output, "images": list(task.images), "source": task.source}
        if options.get("seed") is not None:
            options["seed"] += number  # Equal prompts differ, and a row is the same wherever it runs.
        return (number, task), task.prompt, options

    runner_of(model).check_shared({**work.options, "output": work.output})
    serializer = None if work.type is None else Serializer(work.type)
    requests = (request(number, task) for number, task in tasks)
    for (number, task), result in runner_of(model).outcomes(requests, work.parallel or PARALLEL):
        yield number, _outcome(serializer, task, result)


def _outcome(serializer: Serializer | None, task: Task, result: Result[Any] | Exception) -> Outcome:
    if isinstance(result, Exception):
        return Outcome(task.line, task.id, error=str(result) or type(result).__name__)
    try:
        value = serializer.plain(result.value) if serializer else result.value
        text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    except Exception as error:  # A computed field or a serializer can raise anything.
        if serializer:
            return Outcome(task.line, task.id, error=f"the value cannot be written as JSON: {error!r}")
        value, text = None, result.text.replace("\n", " ").replace("\r", " ")  # 1e999 is JSON, but no float.
    shares = {
        to_text(to_jsonable_python(label, fallback=str)): share
        for label, share in (result.probabilities or {}).items()
    }
    return Outcome(
        task.line,
        task.id,
        value=text,
        stop_reason=str(result.stop_reason),
        prompt_tokens=result.usage.prompt_tokens,
        completion_tokens=result.usage.completion_tokens,
        truncated_tokens=result.usage.truncated_tokens,
        fields=dict(_fields(serializer, result, value)) or None,
        probabilities=shares or None,
        looped=result.looped or None,
    )


def _fields(serializer: Serializer | None, result: Result[Any], value: Any) -> Iterator[tuple[str, Any]]:
    """The fields that have more to tell than their value, by their pointers in the written value."""
    for pointer, leaf in result.fields.items():
        facts = {key: fact for key, fact in vars(leaf).items() if key != "value"}
        if serializer:
            pointer, written = serializer.locate(pointer, value)
            if written is ABSENT or (
                serializer.has_validators and (written is None or written != leaf.value)
            ):
                facts["wanted"] = None  # It may be the very text that the class hides.
        if any(fact is not None and fact is not False for fact in facts.values()):
            yield pointer, facts
