"""Pins the names, signatures and flags that the manual shows. A release may add some, and take none away."""

import dataclasses
import enum
import inspect
import re
from pathlib import Path

import typer

import gbnf
from gbnf import options
from gbnf.cli.main import app

PINNED = Path(__file__).parent / "data" / "public-api.txt"
ERRORS = [
    gbnf.GrammarError("", line=1, column=1),
    gbnf.SchemaError(""),
    gbnf.GenerationError(""),
]


def function_lines(name, function):
    yield f"{name}()"
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for index, parameter in enumerate(parameters):
        place = index if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else parameter.kind.description
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        yield f"{name}({place}: {parameter.name}{default})"


def class_lines(kind):
    yield f"{kind.__name__}({', '.join(base.__name__ for base in kind.__bases__)})"
    if issubclass(kind, enum.Enum):
        yield from (f"{kind.__name__}.{member.name} = {member.value!r}" for member in kind)
        return
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    for name in {*vars(kind), *fields}:
        member = getattr(kind, name, None)
        if not name.startswith("_") or (name == "__init__" and kind is gbnf.Sampler):
            label = f"{kind.__name__}.{name}"
            yield from function_lines(label, member) if inspect.isroutine(member) else [label]


def library_lines():
    for name in gbnf.__all__:
        member = getattr(gbnf, name)
        yield from class_lines(member) if inspect.isclass(member) else function_lines(name, member)
    yield from (f"{type(error).__name__}.{name}" for error in ERRORS for name in vars(error))
    yield from (f"option {name}" for name in options.BatchOptions.__annotations__)


def command_lines():
    group = typer.main.get_command(app)
    for name, command in [("", group), *group.commands.items()]:
        for parameter in command.params:
            for flag in (*parameter.opts, *parameter.secondary_opts):
                yield re.sub(" +", " ", f"gbnf {name} {flag}")


def test_the_public_api_is_the_pinned_one():
    current, pinned = {*library_lines(), *command_lines()}, set(PINNED.read_text("utf-8").splitlines())
    assert sorted(pinned - current) == [], "programs rely on these"
