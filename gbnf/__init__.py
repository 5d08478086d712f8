"""Constrained generation on llama.cpp. The names exported here are the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gbnf.documents.extraction import Extraction as Extraction
    from gbnf.errors import Error as Error
    from gbnf.errors import GenerationError as GenerationError
    from gbnf.errors import GenerationTimeout as GenerationTimeout
    from gbnf.errors import GrammarError as GrammarError
    from gbnf.errors import MismatchError as MismatchError
    from gbnf.errors import ModelError as ModelError
    from gbnf.errors import SchemaError as SchemaError
    from gbnf.grammar import Grammar as Grammar
    from gbnf.matching.interface import Matcher as Matcher
    from gbnf.model import Model as Model
    from gbnf.model import load as load
    from gbnf.results import Chunk as Chunk
    from gbnf.results import Result as Result
    from gbnf.results import ResultField as ResultField
    from gbnf.results import StopReason as StopReason
    from gbnf.results import Token as Token
    from gbnf.results import ToolCall as ToolCall
    from gbnf.results import Usage as Usage
    from gbnf.sampling.sampler import Sampler as Sampler
    from gbnf.schema.python.quotes import Quote as Quote
    from gbnf.vocabulary import Vocabulary as Vocabulary

__version__ = "0.2.0"

# Imported on first use, so that commands which need no model start quickly.
_NAMES_IN = {
    "documents.extraction": ["Extraction"],
    "errors": [
        "Error",
        "GenerationError",
        "GenerationTimeout",
        "GrammarError",
        "MismatchError",
        "ModelError",
        "SchemaError",
    ],
    "grammar": ["Grammar"],
    "matching.interface": ["Matcher"],
    "model": ["Model", "load"],
    "results": ["Chunk", "Result", "ResultField", "StopReason", "Token", "ToolCall", "Usage"],
    "sampling.sampler": ["Sampler"],
    "schema.python.quotes": ["Quote"],
    "vocabulary": ["Vocabulary"],
}

if not TYPE_CHECKING:
    __all__ = sorted(name for names in _NAMES_IN.values() for name in names)

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_IN.items():
            if name in names:
                return getattr(import_module(f"gbnf.{module}"), name)
        raise AttributeError(f"module 'gbnf' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
