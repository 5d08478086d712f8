"""From the body of a request to the arguments of `Model.generate`, as far as the APIs agree.

Only what is listed reaches the library, so no request can name a file, a Python object or the engine.
"""

from __future__ import annotations

import hashlib
import uuid
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, ConfigDict, Field, Strict, ValidationError
from pydantic_core import to_json

from gbnf.model import Model
from gbnf.options import SamplerOptions, checked
from gbnf.server.constraints import Constraints
from gbnf.server.errors import BAD_ARGUMENTS, ApiError, invalid, refusal
from gbnf.server.fields import read_fields
from gbnf.server.parts import Json, Part, or_string
from gbnf.server.settings import Settings
from gbnf.support import checks
from gbnf.support.threads import check_cancelled

MOST_CHOICES = 128
MOST_TOP_LOGPROBS = 20
_MOST_STOP_CHARACTERS = 1000
# Ordinary text has about 4. Tokenizing cannot be interrupted, so far too long a text never gets there.
_MOST_BYTES_PER_TOKEN = 32
# The prompt shows only an outline of a schema, so a schema may have this many bytes in any context.
_SCHEMA_BYTES = 2**20
# Parsing JSON stops all other threads, and its time goes into objects and arrays.
_BRACKETS = 100_000


@dataclass(frozen=True)
class ApiRequest:
    """A request for `body.n` choices of each prompt. `params` maps the library's options to its fields."""

    body: Body
    prompts: list[Any]
    options: Json
    params: dict[str, str]

    def choices(self) -> Iterator[tuple[Any, Json]]:
        """Each choice's prompt and options. It compiles a grammar, which can take long."""
        options, seed = self.options | {"output": self.body.output()}, self.body.seed
        for prompt, index in product(self.prompts, range(self.body.n)):
            check_cancelled()
            yield prompt, options | {"seed": None if seed is None else seed % 2**64 + (index << 64)}


def _short(strings: list[str]) -> list[str]:
    if sum(map(len, strings)) > _MOST_STOP_CHARACTERS:
        raise ValueError(f"may have {_MOST_STOP_CHARACTERS:,} characters in all")
    return strings


class StreamOptions(Part):
    include_usage: bool = False


class Body(Constraints):
    """The fields of every API. Those in `passed_on` are the library's options, which it checks itself."""

    model_config = ConfigDict(extra="allow")
    prompt_field: ClassVar[str]
    passed_on: ClassVar[tuple[str, ...]] = (
        *SamplerOptions.__annotations__,
        *("truncate", "retries", "on_mismatch", "key_order", "source", "probabilities", "confidence"),
    )

    n: int = Field(1, ge=1)
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    max_tokens: int | None = Field(None, ge=1)
    timeout: float | None = None
    seed: int | None = Field(None, ge=-(2**63), lt=2**64)
    stop: Annotated[list[str], or_string(), AfterValidator(_short)] = Field([])
    logit_bias: dict[Annotated[int, Strict(False)], Annotated[float, Field(ge=-100, le=100)]] = Field({})
    metadata: Any = None
    # Requests that differ in any of these four share nothing in the cache.
    user: Any = None
    safety_identifier: Any = None
    prompt_cache_key: Any = None
    cache_salt: Any = None
    cache_prompt: bool = True

    @classmethod
    def read(cls, data: bytes, settings: Settings, model: Model) -> ApiRequest:
        if data.count(b"{") + data.count(b"[") > (brackets := _BRACKETS + model.n_ctx):
            raise ApiError(f"the body has more than {brackets:,} opening brackets and braces", status=413)
        fields, params = read_fields(data, {*cls.model_fields, *cls.passed_on})
        constraints = [params[name] for name in Constraints.model_fields if name in fields]
        if len(constraints) > 1:
            raise ApiError(f"{' and '.join(constraints)} cannot be used together", constraints[-1])
        params |= {"prompt": cls.prompt_field} | dict(zip(["output"], constraints, strict=False))
        most = model.n_ctx * _MOST_BYTES_PER_TOKEN
        for name in fields.keys() & {"tools", "source", "prefill", "template_options"}:
            _check_size(params[name], len(to_json(fields[name])), most)
        try:
            body = cls.model_validate(fields)
            _check_size(cls.prompt_field, body.size(), most)
            if fields.get("show_schema", True) and constraints:
                _check_size(params["output"], len(to_json(body.document)), max(most, _SCHEMA_BYTES))
            prompts = body.prompts()
            checks.integer("n", body.n, 1, MOST_CHOICES // len(prompts))
            return ApiRequest(body, prompts, body.options(settings, model), params)
        except ValidationError as error:
            raise invalid(error, fields, params) from None
        except BAD_ARGUMENTS as error:
            raise refusal(error, params) from None

    @abstractmethod
    def prompts(self) -> list[Any]:
        """The prompts, as the library takes them."""

    @abstractmethod
    def size(self) -> int:
        """The bytes of the longest prompt, without its images."""

    def options(self, settings: Settings, model: Model) -> Json:
        """The library's options. A request may lower the server's limits, and not raise them."""
        options = dict(self.model_extra or {})
        given = checked(options)
        if self.n > 1 or given["top_k"] > 0 or given["top_p"] < 1 or given["min_p"] > 0:
            options.setdefault("temperature", 1.0)  # These mean nothing to greedy decoding.
        tokens = self.max_tokens and min(self.max_tokens, settings.max_tokens or model.n_ctx)
        seconds = settings.timeout if self.timeout is None else self.timeout
        return options | {
            "max_tokens": tokens or settings.max_tokens,
            "timeout": checks.number("timeout", seconds, 0, settings.timeout),
            "stop": self.stop,
            "logit_bias": self.logit_bias,
            "cache_key": self._cache_key(),
        }

    def _cache_key(self) -> str | None:
        if not self.cache_prompt:
            return uuid.uuid4().hex
        names = [self.user, self.safety_identifier, self.prompt_cache_key, self.cache_salt]
        # A digest, as the cache keeps the key and a name may be long.
        return hashlib.sha256(to_json(names)).hexdigest() if names != [None] * len(names) else None


def _check_size(field: str, size: int, most: int) -> None:
    if size > most:
        message = f"{field} has {size:,} bytes, and the limit for this server's context is {most:,}"
        raise ApiError(message, field, code="context_length_exceeded")
