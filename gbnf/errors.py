"""The package's exceptions."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Error(Exception):
    """The base of every error that this package raises on purpose.

    `option` names the argument that is at fault, such as "tools", and `code` the kind of fault, if known.
    """

    def __init__(self, message: str = "", *, option: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.option = option
        self.code = code

    def __reduce__(self) -> tuple[Any, ...]:
        # Without `__init__`, whose arguments differ from `args` in the subclasses.
        return type(self).__new__, (type(self),), {**vars(self), "args": self.args}


class OptionError(Error, ValueError):
    """An argument has a value that cannot be used."""


class OptionTypeError(Error, TypeError):
    """An argument has the wrong type."""


@contextmanager
def about(option: str) -> Iterator[None]:
    """Name `option` as the fault in the errors of a block, or of a function that this decorates."""
    try:
        yield
    except Error as error:
        error.option = option
        raise
    except (TypeError, ValueError) as error:
        if type(error) not in (TypeError, ValueError):  # A caller may catch it by its own class.
            raise
        kind = OptionError if isinstance(error, ValueError) else OptionTypeError
        raise kind(str(error), option=option).with_traceback(error.__traceback__) from error.__cause__


class GrammarError(Error):
    """A grammar or regular expression cannot be used. `line` and `column` count from 1."""

    def __init__(self, message: str, *, line: int | None = None, column: int | None = None) -> None:
        super().__init__(message, code="invalid_grammar")
        self.line = line
        self.column = column


class SchemaError(Error):
    """A JSON Schema is malformed, allows no value, or asks for what a grammar cannot hold."""

    def __init__(self, reason: str, *, pointer: str = "", keyword: str | None = None) -> None:
        super().__init__(f"at #{pointer}: {reason}", code="invalid_schema")
        self.reason = reason
        self.pointer = pointer
        self.keyword = keyword


class ModelError(Error):
    """A model, vocabulary or image cannot be found, read or run."""


class GenerationError(Error):
    """A completion gave no valid result. `text` is what the model wrote."""

    def __init__(self, message: str, *, text: str = "", **fault: str | None) -> None:
        super().__init__(message, **fault)
        self.text = text


class MismatchError(GenerationError):
    """The model took a value from the conversation, and the output does not allow it.

    `pointer` names the field, `wanted` is the model's own text, and `keyword` is the one that it breaks.
    """

    def __init__(self, message: str, *, pointer: str, wanted: str, keyword: str, text: str = "") -> None:
        super().__init__(message, text=text, code="mismatch")
        self.pointer = pointer
        self.wanted = wanted
        self.keyword = keyword


class GenerationTimeout(GenerationError, TimeoutError):
    """A completion had no result within its `timeout`."""
