"""Groups of flags that several commands share. typer reads a command's flags from its signature."""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

Command = Callable[..., None]


def flag(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def flag_group(
    name: str, flags: Sequence[inspect.Parameter], gather: Callable[..., object] = dict
) -> Callable[[Command], Command]:
    """Puts the flags in place of a command's parameter `name`, which gets `gather(**their values)`."""

    def decorate(command: Command) -> Command:
        own = inspect.signature(command, eval_str=True).parameters
        if name not in own:
            return command

        @wraps(command)
        def run(**given: Any) -> None:
            group = gather(**{each.name: given.pop(each.name) for each in flags})
            command(**given, **{name: group})

        parameters = [each for one in own.values() for each in (flags if one.name == name else [one])]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate
