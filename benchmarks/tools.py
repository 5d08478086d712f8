"""How often tool calls are valid and right on BFCL, beside `llama-server --jinja` on the same GGUF.

python -m benchmarks.tools [-m MODEL] [--rows N] [--replies FOLDER] [--threads N] [--quick] [--json FILE]

Both sides decode greedily with tool_choice="auto". Replies are kept in FOLDER, and a row that is there is
not run again.
"""

import argparse
import json
import re
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from urllib.error import HTTPError

import jsonschema

import gbnf
from benchmarks.data import rows_of
from benchmarks.llama_server import llama_server
from gbnf.models.sources import resolve

MAX_TOKENS = 512
CONTEXT = 4096


@contextmanager
def ours(path, options):
    """Gives a function from a row to the assistant's message, or to None if the request failed."""
    settings = {
        "max_tokens": MAX_TOKENS,
        "key_order": options.key_order,
        "template_options": variables(options),
    }

    def ask(row):
        try:
            return model.generate(row["messages"], tools=row["tools"], **settings).message
        except gbnf.Error:
            return None

    with gbnf.load(path, n_threads=options.threads, n_ctx=CONTEXT) as model:
        yield ask


@contextmanager
def theirs(path, options):
    settings = {"max_tokens": MAX_TOKENS, "temperature": 0, "chat_template_kwargs": variables(options)}

    def ask(row):
        body = {"messages": row["messages"], "tools": row["tools"], "parallel_tool_calls": True, **settings}
        try:
            return server.request("/v1/chat/completions", body)["choices"][0]["message"]
        except HTTPError:
            return None

    with llama_server(path, "--jinja", "--threads", options.threads, "-c", CONTEXT, "-np", 1) as server:
        yield ask


SIDES = {"gbnf": ours, "llama-server": theirs}


def variables(options):
    return {"enable_thinking": False} if options.no_thinking else {}


def replies(side, path, rows, options, folder):
    setting = [Path(path).stem, side, *variables(options), *[options.key_order] * (side == "gbnf")]
    file = folder / f"{'-'.join(filter(None, setting))}.jsonl"
    known = dict(map(json.loads, file.read_text("utf-8").splitlines())) if file.exists() else {}
    if missing := [row for row in rows if row["id"] not in known]:
        with SIDES[side](path, options) as ask, file.open("a", encoding="utf-8") as lines:
            for row in missing:
                known[row["id"]] = ask(row)
                print(json.dumps([row["id"], known[row["id"]]]), file=lines, flush=True)
    return [known[row["id"]] for row in rows]


def calls_in(message):
    """(name, arguments) pairs. The arguments are None where they are not JSON."""

    def read(text):
        try:
            return json.loads(text)
        except ValueError:
            return None

    functions = [call["function"] for call in message.get("tool_calls") or ()]
    return [(function["name"], read(function["arguments"])) for function in functions]


def is_valid(row, name, arguments):
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in row["tools"]}
    return name in schemas and jsonschema.Draft202012Validator(schemas[name]).is_valid(arguments)


def is_right(calls, wanted):
    """Whether the calls are the wanted ones, in any order."""
    if not calls or not wanted:
        return not calls and not wanted
    (name, arguments), *others = calls
    return any(
        name in call and fits(arguments, call[name]) and is_right(others, wanted[:n] + wanted[n + 1 :])
        for n, call in enumerate(wanted)
    )


def fits(value, label):
    """In a label, each key of an object lists its accepted values, and "" means that it may be left out."""
    if isinstance(label, dict):
        accepted = {key: each if isinstance(each, list) else [each] for key, each in label.items()}
        return (
            isinstance(value, dict)
            and all(key in value or "" in accepted[key] for key in label)
            and all(any(fits(item, each) for each in accepted.get(key, ())) for key, item in value.items())
        )
    if isinstance(label, list):
        return isinstance(value, list) and len(value) == len(label) and all(map(fits, value, label))
    if isinstance(label, str):
        return isinstance(value, str) and comparable(value) == comparable(label)
    return value == label and isinstance(value, bool) == isinstance(label, bool)


def comparable(text):
    return re.sub(r"[ ,./\-_*^]", "", text).casefold()


def score(rows, messages):
    counts = Counter(rows=len(rows), right=0, calls=0, valid=0, failed=0)
    for row, message in zip(rows, messages, strict=True):
        if message is None:
            counts["failed"] += 1
            continue
        calls = calls_in(message)
        counts["right"] += is_right(calls, row["calls"])
        counts["calls"] += len(calls)
        counts["valid"] += sum(is_valid(row, *call) for call in calls)
    return dict(counts)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-m", "--model", default="ibm-granite/granite-4.0-350m")
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--skip", type=int, default=0, help="rows to pass over first")
    parser.add_argument("--shorter-than", type=int, default=10**9, metavar="N", help="characters in a row")
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=list(SIDES))
    parser.add_argument("--key-order", choices=["declared", "any"])
    parser.add_argument("--no-thinking", action="store_true")
    parser.add_argument("--replies", type=Path, metavar="FOLDER")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--quick", action="store_true", help="three rows, without llama-server")
    parser.add_argument("--json", type=Path, metavar="FILE")
    options = parser.parse_args()
    rows = [
        row for row in rows_of("bfcl.jsonl.gz")[options.skip :] if len(json.dumps(row)) < options.shorter_than
    ]
    rows = rows[: 3 if options.quick else options.rows]
    path, figures = resolve(options.model).model, {}
    print("| | right | valid calls | failed requests |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.replies or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for side in ["gbnf"] if options.quick else options.sides:
            row = figures[side] = score(rows, replies(side, path, rows, options, folder))
            print("| {side} | {right} of {rows} | {valid} of {calls} | {failed} |".format(side=side, **row))
    if options.json:
        options.json.write_text(json.dumps(figures, indent=2) + "\n")


if __name__ == "__main__":
    main()
