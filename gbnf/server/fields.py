"""The names of a request's fields. Each is served, or cannot change the answer, or is refused by name."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches
from typing import Any

from pydantic_core import from_json

from gbnf.server.errors import ApiError
from gbnf.server.parts import Json

# Objects whose members count as fields of the request, under names such as "text.format".
_GROUPS = ("text", "reasoning", "structured_outputs")
# Our names, with those of OpenAI, vLLM and llama-server for the same thing.
_SPELLINGS = {
    "max_tokens": ("max_completion_tokens", "max_output_tokens", "n_predict"),
    "repetition_penalty": ("repeat_penalty",),
    "template_options": ("chat_template_kwargs",),
    "reasoning_effort": ("reasoning.effort",),
    "reasoning_budget": ("reasoning.max_tokens", "thinking_budget_tokens", "thinking_token_budget"),
    "verbosity": ("text.verbosity",),
    "response_format": ("text.format",),
    "json_schema": ("guided_json", "structured_outputs.json"),
    "json_object": ("structured_outputs.json_object",),
    "grammar": ("guided_grammar", "structured_outputs.grammar"),
    "regex": ("guided_regex", "structured_outputs.regex"),
    "choice": ("guided_choice", "structured_outputs.choice"),
}
_OUR_NAMES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}
_WITHOUT_EFFECT = {
    *("model", "client_metadata", "store", "service_tier", "prediction", "max_tool_calls"),
    *("prompt_cache_options", "prompt_cache_retention", "reasoning.summary", "reasoning.generate_summary"),
    *("guided_decoding_backend", "structured_outputs.disable_fallback", "timings_per_token"),
    *("structured_outputs.disable_any_whitespace", "return_progress", "request_id"),
}
# Values that ask for nothing, as null does.
_NEUTRAL: Json = {
    **dict.fromkeys(("max_tokens", "seed", "reasoning_budget", "id_slot"), -1),
    **dict.fromkeys(("echo", "background", "ignore_eos", "json_object", "grammar_lazy"), False),
    **dict.fromkeys(("grammar", "suffix"), ""),
    **dict.fromkeys(("mirostat", "min_tokens", "n_probs"), 0),
    **dict.fromkeys(("best_of", "typical_p"), 1),
    "structured_outputs.disable_additional_properties": False,
    **dict.fromkeys(("skip_special_tokens", "include_reasoning"), True),
    "grammar_triggers": [],
    "response_format": {"type": "text"},
    "modalities": ["text"],
    "verbosity": "medium",
}
_STATELESS = "this server stores nothing, so send the whole conversation as input"
_ADVICE = {
    "functions": "use tools",
    "function_call": "use tool_choice",
    "previous_response_id": _STATELESS,
    "conversation": _STATELESS,
    "background": "this server stores nothing, so wait for the reply or stream it",
}


def read_fields(body: bytes, known: Collection[str]) -> tuple[Json, dict[str, str]]:
    """Returns the fields that ask for something, by our names, and the client's name for each."""
    try:
        given = from_json(body, allow_inf_nan=False)
    except ValueError as error:
        raise ApiError(f"the body is not valid JSON: {error}") from None
    if not isinstance(given, dict):
        raise ApiError("the body must be a JSON object")
    fields: Json = {}
    spellings: dict[str, str] = {}
    for spelling, value in _members(given):
        name = _OUR_NAMES.get(spelling, spelling)
        if value in (None, _NEUTRAL.get(name)) or name in _WITHOUT_EFFECT:
            continue
        if name not in known:
            raise _unsupported(spelling[:100], known)
        if name in fields and fields[name] != value:
            raise ApiError(
                f"{spellings[name]} and {spelling} are one field, and their values differ", spelling
            )
        fields[name], spellings[name] = value, spelling
    return fields, spellings


def _members(body: Json) -> Iterator[tuple[str, Any]]:
    for name, value in body.items():
        if name in _GROUPS and isinstance(value, dict):
            yield from ((f"{name}.{key}", each) for key, each in value.items())
        else:
            yield name, value


def _unsupported(name: str, known: Collection[str]) -> ApiError:
    """It never advises leaving the field out: that may be a constraint, in a form that we do not know."""
    if name in _GROUPS:
        return ApiError(f"{name} must be an object", name)
    close = [f"did you mean {each}?" for each in get_close_matches(name, known, n=1, cutoff=0.8)]
    advice = (
        _ADVICE.get(name) or "".join(close) or "if it is a constraint, use response_format, grammar or regex"
    )
    return ApiError(f"{name} is not supported; {advice}", name, code="unsupported_parameter")
