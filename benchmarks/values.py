"""How often a value comes back right, wrong or refused, where the constraint may overrule the model.

A refusal is null, an error or no call. It is right where the text's value does not fit the type.
llama-server gets pydantic's own schema and, for records, our prompt; pydantic then validates its reply.
"""

import inspect
import warnings
from collections import Counter
from contextlib import contextmanager
from urllib.error import HTTPError

import pydantic

import gbnf
from benchmarks.extraction import arguments, prompt_tokens, report
from benchmarks.llama_server import llama_server
from benchmarks.values_trials import FIRST, FRESH, MISFIT, VALID

MODELS = ["ibm-granite/granite-4.0-350m", "HuggingFaceTB/SmolLM2-360M-Instruct"]
BATCHES = {"first": FIRST, "fresh": FRESH}
SIDES = ["gbnf", "force", "llama-server"]
N_CTX = 2048
MAX_TOKENS = 100


def record_of(trial):
    return pydantic.create_model("Row", **{trial.field: (trial.type, ...)})


def function_of(trial):
    def function(**arguments): ...

    function.__name__, function.__doc__ = trial.tool.split(": ")
    parameter = inspect.Parameter(trial.field, inspect.Parameter.KEYWORD_ONLY, annotation=trial.type)
    function.__signature__ = inspect.Signature([parameter])
    return function


def ours(model, trial, **options):
    """The value or None, and what there is to read of the reply."""
    asked = {"tools": [function_of(trial)]} if trial.tool else {"output": record_of(trial)}
    try:
        result = model.generate(trial.text, max_tokens=MAX_TOKENS, **asked, **options)
    except gbnf.GenerationError as error:
        return None, str(error)
    if trial.tool:
        return result.tool_calls[0].arguments[trial.field] if result.tool_calls else None, result.text
    return getattr(result.value, trial.field), [field.wanted for field in result.fields.values()]


def peers(server, model, trial):
    record = record_of(trial)
    schema, greedy = record.model_json_schema(), {"temperature": 0, "max_tokens": MAX_TOKENS}
    try:
        if trial.tool:
            name, description = trial.tool.split(": ")
            tool = {
                "type": "function",
                "function": {"name": name, "description": description, "parameters": schema},
            }
            body = {"messages": [{"role": "user", "content": trial.text}], "tools": [tool], **greedy}
            message = server.request("/v1/chat/completions", body)["choices"][0]["message"]
            text = message["tool_calls"][0]["function"]["arguments"] if message.get("tool_calls") else ""
        else:
            body = {"prompt": prompt_tokens(model, trial.text, record), "json_schema": schema, **greedy}
            text = server.request("/completion", body)["content"]
        return getattr(record.model_validate_json(text), trial.field), text
    except (HTTPError, pydantic.ValidationError) as error:
        return None, " ".join(str(error).split())


@contextmanager
def answering(side, model, threads):
    if side == "llama-server":
        with llama_server(model.path, "--threads", threads, "--ctx-size", N_CTX, "--jinja") as server:
            yield lambda trial: peers(server, model, trial)
    else:
        yield lambda trial: ours(model, trial, on_mismatch="force" if side == "force" else "error")


def verdict(trial, value):
    if value is None:
        return "right" if trial.right is MISFIT else "refused"
    is_right = trial.right(value) if callable(trial.right) else trial.right in (VALID, value)
    return "right" if is_right else "wrong"


def main():
    parser = arguments(__doc__)
    parser.add_argument("--batches", nargs="+", choices=BATCHES, default=list(BATCHES))
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    parser.add_argument("--kinds", nargs="+", help="all if absent")
    parser.add_argument("--show", action="store_true", help="print each answer that is not right")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    trials = [t for name in options.batches for t in BATCHES[name] if t.kind in (options.kinds or [t.kind])]
    rows = []
    for source in [options.model] if options.model else MODELS[: 1 if options.quick else None]:
        with gbnf.load(source, n_ctx=N_CTX, n_threads=options.threads) as model:
            for side in options.sides:
                counts = Counter()
                with answering(side, model, options.threads) as answer:
                    for trial in trials[:: 20 if options.quick else 1]:
                        value, reply = answer(trial)
                        counts[found := verdict(trial, value)] += 1
                        if options.show and found != "right":
                            print(
                                f"{found}, {trial.kind}: {trial.text} -> {value!r}; {reply!s:.200}",
                                flush=True,
                            )
                figures = {name: counts[name] for name in ("right", "wrong", "refused")}
                rows.append({"model": source.split("/")[-1], "side": side, **figures})
    report(rows, options.json)


if __name__ == "__main__":
    main()
