"""The fields of a request that become the library's options, in OpenAI's forms and within our limits."""

import re
from typing import Any

from gbnf.chat.template import template_source
from gbnf.errors import about
from gbnf.model import Model
from gbnf.options import SamplerOptions, checked, declared
from gbnf.server.settings import Settings
from gbnf.support import checks
from gbnf.vocabulary import tokenizer_of

# The library's options that a request may set.
OPTIONS = (
    *SamplerOptions.__annotations__,
    *("max_tokens", "stop", "timeout", "truncate", "retries", "key_order", "source"),
    *("logprobs", "probabilities", "confidence"),
)
CHAT_OPTIONS = (
    *("tools", "tool_choice", "parallel_tool_calls", "top_logprobs"),
    *("reasoning_budget", "prefill", "show_schema", "template_options"),
)

_MOST_TOP_LOGPROBS = 20
_MOST_BIAS = 100
_MOST_STOP_CHARACTERS = 1000
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


def read_options(fields: dict[str, Any], settings: Settings, model: Model, *, chat: bool) -> dict[str, Any]:
    """Raises TypeError or ValueError, with the name of the field."""
    options = _options(fields, chat=chat) | _limits(fields, settings, model.n_ctx)
    given = checked(options)
    if "reasoning_effort" in fields:
        options |= _effort(fields["reasoning_effort"], options, model)
    if fields.get("n", 1) > 1 or given["top_k"] > 0 or given["top_p"] < 1 or given["min_p"] > 0:
        options.setdefault("temperature", 1.0)  # These mean nothing to greedy decoding.
    return options


def _limits(fields: dict[str, Any], settings: Settings, n_ctx: int) -> dict[str, Any]:
    """A request may lower the server's limits on tokens and time, and not raise them."""
    usual = settings.max_tokens or min(declared()["max_tokens"][1].default, n_ctx)
    tokens, seconds = fields.get("max_tokens", usual), fields.get("timeout", settings.timeout)
    return {
        "max_tokens": checks.integer("max_tokens", tokens, 1, settings.max_tokens or n_ctx),
        "timeout": checks.number("timeout", seconds, 0, settings.timeout),
    }


def _options(fields: dict[str, Any], *, chat: bool) -> dict[str, Any]:
    options = {name: fields[name] for name in (*OPTIONS, *CHAT_OPTIONS) if name in fields}
    if not chat:
        options["raw"] = True
        if "logprobs" in options:  # Here it counts the alternatives.
            count = checks.integer("logprobs", options["logprobs"], 0, _MOST_TOP_LOGPROBS)
            options |= {"logprobs": True, "top_logprobs": count}
    for name in _READERS.keys() & options.keys():
        with about(name):
            options[name] = _READERS[name](options[name])
    return options


@about("reasoning_effort")
def _effort(effort: object, options: dict[str, Any], model: Model) -> dict[str, Any]:
    """The options for `reasoning_effort`, whose levels only some chat templates know."""
    if checks.one_of("reasoning_effort", effort, _EFFORTS) == "none":
        if options.get("reasoning_budget"):
            raise ValueError('reasoning_effort is "none", so there can be no reasoning_budget')
        return {"reasoning_budget": 0}
    if "reasoning_effort" not in template_source(tokenizer_of(model.vocabulary)):
        raise ValueError('reasoning_effort can only be "none" for this model; use reasoning_budget')
    return {"template_options": options.get("template_options", {}) | {"reasoning_effort": effort}}


def _logit_bias(biases: object) -> dict[int, float]:
    if not isinstance(biases, dict) or not all(re.fullmatch("[0-9]{1,10}", key) for key in biases):
        raise ValueError('logit_bias must map token ids to numbers, as in {"42": -100}')
    return {
        int(key): checks.number(f"logit_bias[{key}]", bias, -_MOST_BIAS, _MOST_BIAS)
        for key, bias in biases.items()
    }


def _stop(stop: object) -> object:
    if sum(map(len, checked({"stop": stop})["stop"] or ())) > _MOST_STOP_CHARACTERS:
        raise ValueError(f"stop may have {_MOST_STOP_CHARACTERS:,} characters in all")
    return stop


def _tools(tools: object) -> object:
    if not isinstance(tools, list):
        raise TypeError("tools must be a list")
    for index, tool in enumerate(tools):
        if not isinstance(tool, dict) or tool.get("type", "function") != "function":
            raise ValueError(f'tools[{index}] must be {{"type": "function", "function": {{...}}}}')
    return tools


def _template_options(options: object) -> object:
    """A template trusts its variables: text could become markup, and a number the length of a loop."""
    if not isinstance(options, dict) or not all(
        isinstance(value, bool) or (isinstance(value, str) and re.fullmatch(r"[\w-]{1,32}", value))
        for value in options.values()
    ):
        raise ValueError("template_options (chat_template_kwargs) takes only true, false and single words")
    return options


_READERS = {
    "seed": lambda seed: checks.integer("seed", seed, -(2**63), 2**64 - 1) % 2**64,
    "top_logprobs": lambda count: checks.integer("top_logprobs", count, 0, _MOST_TOP_LOGPROBS),
    "logit_bias": _logit_bias,
    "stop": _stop,
    "tools": _tools,
    "template_options": _template_options,
}
