"""The options that `generate`, `stream` and `batch` share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Literal, TypedDict

from gbnf.engines import checked_engine
from gbnf.generation.plan import Plan
from gbnf.sampling import checks
from gbnf.sampling.sampler import Sampler

_MOST_ALTERNATIVES = 1000


class _PlanOptions(TypedDict, total=False):
    tools: Sequence[Any] | None
    tool_choice: str
    parallel_tool_calls: bool
    raw: bool
    images: Sequence[Any]
    show_schema: bool
    reasoning_budget: int | None


class _SamplerOptions(TypedDict, total=False):
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    min_keep: int
    repetition_penalty: float
    no_repeat_ngram_size: int
    seed: int | None


class Options(_PlanOptions, _SamplerOptions, total=False):
    """Every option but `output`, whose type decides that of the result."""

    max_tokens: int | None
    stop: str | Sequence[str] | None
    truncate: bool
    logprobs: bool
    top_logprobs: int
    engine: Literal["numpy", "llama.cpp"]
    fast_forward: bool
    drafts: bool | None


class BatchOptions(Options, total=False):
    per_prompt: Sequence[Mapping[str, Any]] | None
    parallel: int


@dataclass(frozen=True)
class Settings:
    """Checked options. The plan checks its own."""

    plan: dict[str, Any]
    sampler: Sampler
    max_tokens: int | None
    stop: tuple[str, ...]
    truncate: bool
    logprobs: bool
    top_logprobs: int
    engine: str
    fast_forward: bool
    drafts: bool | None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Settings:
        _check_names(options)
        max_tokens = options.get("max_tokens", 1024)
        top_logprobs = checks.integer("top_logprobs", options.get("top_logprobs", 0), 0, _MOST_ALTERNATIVES)
        sampling = {name: options[name] for name in _SamplerOptions.__annotations__ if name in options}
        return cls(
            plan={
                name: options[name] for name in ("output", *_PlanOptions.__annotations__) if name in options
            },
            sampler=Sampler(**{"temperature": 0.0, **sampling}),
            max_tokens=None if max_tokens is None else checks.integer("max_tokens", max_tokens, 1),
            stop=_stop_strings(options.get("stop")),
            truncate=checks.flag("truncate", options.get("truncate", False)),
            logprobs=checks.flag("logprobs", options.get("logprobs", False)) or top_logprobs > 0,
            top_logprobs=top_logprobs,
            engine=checked_engine(options.get("engine", "numpy")),
            fast_forward=checks.flag("fast_forward", options.get("fast_forward", True)),
            drafts=None if options.get("drafts") is None else checks.flag("drafts", options["drafts"]),
        )

    def check_against(self, plan: Plan) -> None:
        if self.stop and plan.constrains_answer:
            raise ValueError("stop strings would cut a constrained result short; leave out stop")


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


def _check_names(options: Mapping[str, Any]) -> None:
    known = ["output", *Options.__annotations__]
    for name in options:
        if name not in known:
            is_constraint = name in ("grammar", "schema", "json_schema", "regex", "response_format")
            close = ["output"] if is_constraint else get_close_matches(str(name), known, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"the options are {', '.join(known)}"
            raise TypeError(f"unknown option {name!r}; {hint}")


def _stop_strings(stop: object) -> tuple[str, ...]:
    strings = () if stop is None else (stop,) if isinstance(stop, str) else stop
    if not isinstance(strings, list | tuple | set) or not all(isinstance(each, str) for each in strings):
        raise TypeError(f"stop must be a string or a list of strings, not {stop!r}")
    if "" in strings:
        raise ValueError("a stop string cannot be empty")
    return tuple(strings)
