"""The package's exceptions."""

from typing import Any


class Error(Exception):
    """The base of every error that this package raises on purpose."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self), self.args), self.__dict__


def _restore(kind: type[Error], args: tuple[Any, ...]) -> Error:
    error = kind.__new__(kind)
    error.args = args
    return error


class GrammarError(Error):
    """A grammar or regular expression cannot be used. `line` and `column` count from 1."""

    def __init__(self, message: str, *, line: int | None = None, column: int | None = None) -> None:
        super().__init__(message)
        self.line = line
        self.column = column


class SchemaError(Error):
    """A JSON Schema is malformed, allows no value, or asks for what a grammar cannot hold."""

    def __init__(self, reason: str, *, pointer: str = "", keyword: str | None = None) -> None:
        super().__init__(f"at #{pointer}: {reason}")
        self.reason = reason
        self.pointer = pointer
        self.keyword = keyword


class ModelError(Error):
    """A model, vocabulary or image cannot be found, read or run."""


class GenerationError(Error):
    """A completion gave no valid result. `text` is what the model wrote."""

    def __init__(self, message: str, *, text: str = "") -> None:
        super().__init__(message)
        self.text = text


class MismatchError(GenerationError):
    """The model took a value from the conversation, and the output does not allow it.

    `pointer` names the field, `wanted` is the model's own text, and `keyword` is the one that it breaks.
    """

    def __init__(self, message: str, *, pointer: str, wanted: str, keyword: str, text: str = "") -> None:
        super().__init__(message, text=text)
        self.pointer = pointer
        self.wanted = wanted
        self.keyword = keyword


class GenerationTimeout(GenerationError, TimeoutError):
    """A completion had no result within its `timeout`."""
