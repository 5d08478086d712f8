"""The options of a completion, declared once: for Python, the command line and the server."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from types import NoneType
from typing import Annotated, Any, Literal, TypedDict, cast, get_args, get_origin, get_type_hints

from gbnf.errors import about
from gbnf.support import checks

Engine = Literal["numpy", "llama.cpp"]
# The size of a document's chunks. benchmarks/documents.py compares sizes.
CHUNK_TOKENS = 48
PARALLEL = 16


@dataclass(frozen=True)
class Option:
    """What an annotation cannot say. An option that has `help` also has a flag on the command line.

    A number, flag, string or literal is checked by its annotation, a value with `read` by that function,
    and any other by the code that uses it.
    """

    default: Any = None
    help: str = ""
    least: float = 0
    most: float = math.inf
    read: Callable[[Any], Any] | None = None


def _stop_strings(stop: object) -> tuple[str, ...]:
    strings = () if stop is None else (stop,) if isinstance(stop, str) else stop
    if not isinstance(strings, list | tuple | set) or not all(isinstance(each, str) for each in strings):
        raise TypeError(f"stop must be a string or a list of strings, not {stop!r}")
    if "" in strings:
        raise ValueError("a stop string cannot be empty")
    return tuple(strings)


def _source(source: object) -> object:
    for text in source if isinstance(source, list | tuple) else () if source is None else [source]:
        checks.text("source", text)
    return source


def _check(check: object) -> object:
    if check is not None and (not callable(check) or inspect.iscoroutinefunction(check)):
        raise TypeError(f"check must be a plain function of the value, not {check!r:.80}")
    return check


class SamplerOptions(TypedDict, total=False):
    temperature: Annotated[float, Option(0.0, "0 is greedy.")]
    top_k: Annotated[int, Option(0, "Keep the K likeliest tokens; 0 is off.", least=-1)]
    top_p: Annotated[float, Option(1.0, "Keep the fewest tokens that hold this probability.", most=1)]
    min_p: Annotated[float, Option(0.0, "Drop tokens below this share of the likeliest.", most=1)]
    min_keep: Annotated[int, Option(1, least=1)]
    repetition_penalty: Annotated[float, Option(1.0, "Above 1 discourages repeated tokens.")]
    presence_penalty: Annotated[
        float, Option(0.0, "Subtracted for a token that has occurred.", least=-2, most=2)
    ]
    frequency_penalty: Annotated[
        float, Option(0.0, "Subtracted for each time that it has.", least=-2, most=2)
    ]
    no_repeat_ngram_size: Annotated[int, Option(0)]
    logit_bias: Annotated[
        Mapping[int, float] | Mapping[str, float] | None,
        Option(None, "Add to the logit of a token, by id or text."),
    ]
    seed: Annotated[int | None, Option(None, "Makes sampling repeatable.")]


class Options(SamplerOptions, total=False):
    """Every option but `output`, whose type decides that of the result."""

    # The prompt
    system: Annotated[str | None, Option(None, "A system message.")]
    examples: Annotated[Sequence[tuple[str, Any]], Option(())]
    prefill: Annotated[str | None, Option(None, "Text that the reply starts with.")]
    continue_final_message: Annotated[bool, Option(False)]
    images: Annotated[Sequence[Any], Option(())]
    raw: Annotated[bool, Option(False, "Skip the chat template.")]
    show_schema: Annotated[bool, Option(True, "Put the schema in the prompt.")]
    template_options: Annotated[Mapping[str, Any] | None, Option(None, "A variable for the chat template.")]
    truncate: Annotated[bool, Option(False, "Drop the oldest content when the context is full.")]

    # The reply
    tools: Annotated[Sequence[Any] | None, Option()]
    tool_choice: Annotated[str | Mapping[str, Any] | None, Option("auto")]
    parallel_tool_calls: Annotated[bool, Option(True)]
    key_order: Annotated[Literal["declared", "any"] | None, Option()]
    source: Annotated[str | Sequence[str] | None, Option(read=_source)]
    reasoning_budget: Annotated[
        int | None, Option(None, "The most tokens to reason for before answering; 0 is off.")
    ]
    max_tokens: Annotated[
        int | None, Option(None, "The most tokens to generate. Without it: the room in the context.", least=1)
    ]
    stop: Annotated[str | Sequence[str] | None, Option((), read=_stop_strings)]
    on_mismatch: Annotated[
        Literal["error", "force"],
        Option("error", "For a value that does not fit: null or an error, or plain masking."),
    ]
    check: Annotated[
        Callable[[Any], object] | None,
        Option(None, "A function that raises ValueError to refuse a reply.", read=_check),
    ]
    retries: Annotated[int, Option(0, "How often to ask again when a reply is refused.", most=100)]
    timeout: Annotated[float | None, Option(None, "Give up on a reply after this many seconds.")]

    # What the result tells
    logprobs: Annotated[bool, Option(False)]
    top_logprobs: Annotated[int, Option(0, most=1000)]
    probabilities: Annotated[bool, Option(False, "Give the probability of each value of a choice.")]
    confidence: Annotated[bool, Option(False, "Give a confidence for each field.")]

    # Decoding
    engine: Annotated[Engine, Option("numpy", "What computes the allowed tokens.")]
    fast_forward: Annotated[bool, Option(True)]
    drafts: Annotated[bool | None, Option()]
    cache_key: Annotated[str | None, Option()]


class BatchOptions(Options, total=False):
    per_prompt: Sequence[Mapping[str, Any]] | None
    parallel: int


class ExtractOptions(Options, total=False):
    chunk_tokens: int
    parallel: int


@cache
def declared() -> dict[str, tuple[Any, Option]]:
    """Each option's type and declaration."""
    hints = get_type_hints(Options, include_extras=True)
    return {name: (hint.__origin__, hint.__metadata__[0]) for name, hint in hints.items()}


def checked(options: Mapping[str, Any]) -> Options:
    """All options: the given ones checked, and the others at their defaults. `output` is passed over."""
    _check_names(options)
    values: dict[str, Any] = {
        name: _checked(name, options[name], kind, option) if name in options else option.default
        for name, (kind, option) in declared().items()
    }
    values["logprobs"] |= values["top_logprobs"] > 0
    return cast(Options, values)


def _checked(name: str, value: object, kind: Any, option: Option) -> object:
    if option.read:
        with about(name):
            return option.read(value)
    if get_args(kind)[1:] == (NoneType,):
        return None if value is None else _checked(name, value, get_args(kind)[0], option)
    if get_origin(kind) is Literal:
        return checks.one_of(name, value, get_args(kind))
    if kind in (int, float):
        return (checks.integer if kind is int else checks.number)(name, value, option.least, option.most)
    if kind in (bool, str):
        return (checks.flag if kind is bool else checks.text)(name, value)
    return value


def _check_names(options: Mapping[str, Any]) -> None:
    known = ["output", *declared()]
    for name in options:
        if name not in known:
            is_constraint = name in ("grammar", "schema", "json_schema", "regex", "response_format")
            close = ["output"] if is_constraint else get_close_matches(str(name), known, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"the options are {', '.join(known)}"
            raise TypeError(f"unknown option {name!r}; {hint}")


def split_batch(
    prompts: Iterable[Any], options: Mapping[str, Any], per_prompt: Sequence[Mapping[str, Any]] | None
) -> tuple[dict[str, Any], list[tuple[int, Any, dict[str, Any]]]]:
    """A batch's shared options, and each prompt with its index and all of its options."""
    if isinstance(prompts, str | bytes | Mapping) or not isinstance(prompts, Iterable):
        raise TypeError(
            f"prompts must be a list of prompts, not one {type(prompts).__name__}; see generate()"
        )
    prompts = list(prompts)
    if prompts and all(isinstance(prompt, Mapping) for prompt in prompts):
        raise TypeError("prompts is one conversation; a batch takes a list of them")

    def one_each(name: str, values: Any) -> Sequence[Any]:
        if not isinstance(values, list | tuple):
            raise TypeError(f"in a batch, {name} must be a list with an entry for each prompt")
        if len(values) != len(prompts):
            raise ValueError(f"{name} has {len(values)} entries for {len(prompts)} prompts")
        return values

    shared = dict(options)
    own: list[dict[str, Any]] = [{} for _ in prompts]
    if isinstance(shared.get("output"), list | tuple):
        for each, output in zip(own, one_each("output", shared.pop("output")), strict=True):
            each["output"] = output
    if (images := shared.pop("images", None)) not in (None, (), []):
        for each, entry in zip(own, one_each("images", images), strict=True):
            each["images"] = () if entry is None else entry if isinstance(entry, list | tuple) else [entry]
    if per_prompt is not None:
        for each, overrides in zip(own, one_each("per_prompt", per_prompt), strict=True):
            if not isinstance(overrides, Mapping):
                raise TypeError(f"each entry of per_prompt must be a dict of options, not {overrides!r}")
            _check_names(overrides)
            each.update(overrides)
    return shared, [(index, prompt, shared | own[index]) for index, prompt in enumerate(prompts)]
