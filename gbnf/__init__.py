"""Constrained generation on llama.cpp. The names exported here are the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING

from gbnf.errors import Error, GenerationError, GrammarError, ModelError, SchemaError

if TYPE_CHECKING:
    from gbnf.generation.model import Model, load
    from gbnf.generation.results import Result, StopReason, ToolCall
    from gbnf.grammar import Grammar
    from gbnf.llama.vocabulary import Vocabulary
    from gbnf.matching.interface import Matcher
    from gbnf.sampling.sampler import Sampler

__version__ = "0.1.0"

__all__ = [
    "Error",
    "GenerationError",
    "Grammar",
    "GrammarError",
    "Matcher",
    "Model",
    "ModelError",
    "Result",
    "Sampler",
    "SchemaError",
    "StopReason",
    "ToolCall",
    "Vocabulary",
    "load",
]

# Imported on first use, so that commands which need no model start quickly.
_MODULE_OF = {
    "Grammar": "gbnf.grammar",
    "Matcher": "gbnf.matching.interface",
    "Model": "gbnf.generation.model",
    "Result": "gbnf.generation.results",
    "Sampler": "gbnf.sampling.sampler",
    "StopReason": "gbnf.generation.results",
    "ToolCall": "gbnf.generation.results",
    "Vocabulary": "gbnf.llama.vocabulary",
    "load": "gbnf.generation.model",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'gbnf' has no attribute {name!r}")
        return getattr(import_module(_MODULE_OF[name]), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
