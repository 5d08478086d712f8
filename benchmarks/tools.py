"""How often a model's tool calls are valid and right, with and without constraints.

python -m benchmarks.tools [-m MODEL] [--threads N] [--quick] [--json FILE]
"""

import argparse
import json
import re
import sys
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import jsonschema

import gbnf
from benchmarks.data import request_of
from benchmarks.tool_requests import REQUESTS, SMALL_TALK, TOOLBOXES, TUNING
from gbnf.schema.python.functions import function_schema

MAX_TOKENS = 128
CALL_START = re.compile(
    r'function_call:\s*(?P<generic>\w*)\(?|\{\s*"name":\s*"(?P<json>[^"]*)",\s*"(?:arguments|parameters)":'
)


@dataclass
class Score:
    """Counts of requests. `valid` are those whose every call names a tool and fits its schema."""

    requests: int = 0
    called: int = 0
    valid: int = 0
    right_tool: int = 0
    right_arguments: int = 0

    def add(self, request, calls):
        """`calls` holds (name, arguments) pairs, or None for a call that cannot be read."""
        self.requests += 1
        self.called += bool(calls)
        if not calls or not all(call and is_valid(*call, request.tools) for call in calls):
            return
        self.valid += 1
        if [name for name, _ in calls] == [request.tool]:
            self.right_tool += 1
            self.right_arguments += comparable(calls[0][1]) == comparable(request.arguments)


def is_valid(name, arguments, tools):
    schemas = {tool.__name__: function_schema(tool).schema for tool in tools}
    return (
        isinstance(name, str)
        and name in schemas
        and jsonschema.Draft202012Validator({**schemas[name], "additionalProperties": False}).is_valid(
            arguments
        )
    )


def comparable(value):
    """Ignores case, and takes null for an argument left out."""
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [comparable(item) for item in value]
    return value.casefold() if isinstance(value, str) else value


def constrained(model, texts, tools, tool_choice="auto"):
    results = model.batch(texts, tools=tools, tool_choice=tool_choice, max_tokens=MAX_TOKENS)
    return [[None] if isinstance(result, Exception) else calls_in(result.message) for result in results]


def calls_in(message):
    functions = [call["function"] for call in message.get("tool_calls", ())]
    return [(function["name"], json.loads(function["arguments"])) for function in functions]


def unconstrained(model, texts, tools):
    """The same prompts without a grammar. Calls are read leniently, wherever they stand in a reply."""
    vocabulary = model.vocabulary
    prompts = [vocabulary.detokenize(request_of(text, vocabulary, tools=tools).prompt) for text in texts]
    replies = [result.text for result in model.batch(prompts, raw=True, max_tokens=MAX_TOKENS)]
    return [
        [read_call(reply[start.end() :].lstrip(), start) for start in CALL_START.finditer(reply)]
        for reply in replies
    ]


def read_call(rest, start):
    name = start["json"] or start["generic"]
    if rest.startswith(")"):
        return name, {}
    try:
        return name, json.JSONDecoder().raw_decode(rest)[0]
    except ValueError:
        return None


WAYS = {
    "no constraint": unconstrained,
    'tool_choice="auto"': constrained,
    'tool_choice="required"': partial(constrained, tool_choice="required"),
}


def measure(model, way, requests, small_talk, verbose):
    score, needless = Score(), 0
    for index, tools in enumerate(TOOLBOXES):
        asked = [request for request in requests if request.tools == tools]
        texts = [*(request.text for request in asked), *small_talk[index :: len(TOOLBOXES)]]
        replies = way(model, texts, tools)
        for request, calls in zip(asked, replies, strict=False):
            score.add(request, calls)
        needless += sum(map(bool, replies[len(asked) :]))
        if verbose:
            print(*zip(texts, replies, strict=True), sep="\n", file=sys.stderr)
    return {**asdict(score), "small_talk": len(small_talk), "needless_calls": needless}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-m", "--model")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--quick", action="store_true", help="a few requests only")
    parser.add_argument("--tuning", action="store_true", help="use the requests kept for tuning the prompt")
    parser.add_argument("--verbose", action="store_true", help="print every call")
    parser.add_argument("--json", type=Path, metavar="FILE")
    options = parser.parse_args()
    requests = (TUNING if options.tuning else REQUESTS)[:: 12 if options.quick else 1]
    figures = {}
    print(
        "| | made a call | valid | right tool | right arguments | needless calls |\n|---|---|---|---|---|---|"
    )
    with gbnf.load(options.model, n_threads=options.threads) as model:
        for name, way in WAYS.items():
            small_talk = () if "required" in name else SMALL_TALK[:: 9 if options.quick else 1]
            row = figures[name] = measure(model, way, requests, small_talk, options.verbose)
            total = row["requests"]
            needless = f"{row['needless_calls']} of {row['small_talk']}" if small_talk else ""
            print(
                f"| {name} | {row['called']} of {total} | {row['valid']} of {row['called']} "
                f"| {row['right_tool']} of {total} | {row['right_arguments']} of {total} | {needless} |",
                flush=True,
            )
    if options.json:
        options.json.write_text(json.dumps(figures, indent=2) + "\n")


if __name__ == "__main__":
    main()
