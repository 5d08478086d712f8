"""Groups of flags that several commands share. typer reads a command's flags from its signature."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import wraps
from typing import Annotated, Any

import typer

Command = Callable[..., None]


def flag(name: str, kind: Any, default: Any, *spellings: str, **settings: Any) -> inspect.Parameter:
    """`spellings` and `settings` are those of `typer.Option`."""
    annotation = Annotated[kind, typer.Option(*spellings, **settings)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def dataclass_group(name: str, group: type, without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Puts a dataclass's fields in place of a command's parameter `name`, which gets an instance."""
    fields = inspect.signature(group, eval_str=True).parameters.values()
    flags = [each.replace(kind=each.KEYWORD_ONLY) for each in fields if each.name not in without]
    return flag_group(name, flags, group)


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


def refuse(mistakes: Mapping[str, object]) -> None:
    """Ends the command with the first message whose condition is true, as bad usage."""
    for message, applies in mistakes.items():
        if applies:
            raise typer.BadParameter(message)
