"""Constrained generation on llama.cpp. The names exported here are the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING

from gbnf.errors import (
    Error,
    GenerationError,
    GenerationTimeout,
    GrammarError,
    MismatchError,
    ModelError,
    SchemaError,
)

if TYPE_CHECKING:
    from gbnf.documents.extraction import Extraction
    from gbnf.grammar import Grammar
    from gbnf.matching.interface import Matcher
    from gbnf.model import Model, load
    from gbnf.results import Chunk, Result, ResultField, StopReason, Token, ToolCall, Usage
    from gbnf.sampling.sampler import Sampler
    from gbnf.schema.python.quotes import Quote
    from gbnf.vocabulary import Vocabulary

__version__ = "0.2.0"

__all__ = [
    "Chunk",
    "Error",
    "Extraction",
    "GenerationError",
    "GenerationTimeout",
    "Grammar",
    "GrammarError",
    "Matcher",
    "MismatchError",
    "Model",
    "ModelError",
    "Quote",
    "Result",
    "ResultField",
    "Sampler",
    "SchemaError",
    "StopReason",
    "Token",
    "ToolCall",
    "Usage",
    "Vocabulary",
    "load",
]

# Imported on first use, so that commands which need no model start quickly.
_NAMES_IN = {
    "documents.extraction": ["Extraction"],
    "grammar": ["Grammar"],
    "matching.interface": ["Matcher"],
    "model": ["Model", "load"],
    "results": ["Chunk", "Result", "ResultField", "StopReason", "Token", "ToolCall", "Usage"],
    "sampling.sampler": ["Sampler"],
    "schema.python.quotes": ["Quote"],
    "vocabulary": ["Vocabulary"],
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_IN.items():
            if name in names:
                return getattr(import_module(f"gbnf.{module}"), name)
        raise AttributeError(f"module 'gbnf' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
