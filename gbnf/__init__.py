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
_MODULE_OF = {
    "Chunk": "gbnf.results",
    "Extraction": "gbnf.documents.extraction",
    "Grammar": "gbnf.grammar",
    "Matcher": "gbnf.matching.interface",
    "Model": "gbnf.model",
    "Quote": "gbnf.schema.python.quotes",
    "Result": "gbnf.results",
    "ResultField": "gbnf.results",
    "Sampler": "gbnf.sampling.sampler",
    "StopReason": "gbnf.results",
    "Token": "gbnf.results",
    "ToolCall": "gbnf.results",
    "Usage": "gbnf.results",
    "Vocabulary": "gbnf.vocabulary",
    "load": "gbnf.model",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'gbnf' has no attribute {name!r}")
        return getattr(import_module(_MODULE_OF[name]), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
