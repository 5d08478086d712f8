"""Whole workloads through `gbnf serve` and a native llama-server, both with their defaults. It needs Linux.

Both get the same greedy requests at /v1/chat/completions, one at a time, and write JSON in their own layout.
A workload's first request warms the server up, and is not counted. "cold start" is one `gbnf generate`,
beside the start of llama-server and its first reply. Every ratio is llama-server's time over ours.
"""

import json
import resource
import statistics
import subprocess
import sys
import time
from itertools import product

from benchmarks.data import rows_of
from benchmarks.extraction import arguments, report, tasks
from benchmarks.llama_server import gbnf_server, llama_server
from gbnf.models.sources import resolve

QUESTIONS = [
    "Name one person, company or product in the text.",
    "Which number comes first in the text?",
    "Is any place named in the text?",
    "What is the first paragraph about, in three words?",
]
NAMES = ("Ana Boris Chen Dara Emil", "Okafor Lindgren Moreau Tanaka")
CITIES = ["Leeds", "Porto", "Osaka", "Lagos", "Quito", "Turin", "Perth"]


def request(system, text, schema=None, max_tokens=300):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    wanted = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
    return {"messages": messages, "max_tokens": max_tokens} | ({"response_format": wanted} if schema else {})


def record(**fields):
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def users():
    """Twelve users take turns, with four questions each about a text of their own."""
    texts = [example["text"] for task in tasks() for example in task.examples]
    own = ["\n\n".join(texts[user::12]) for user in range(12)]
    schema = record(answer={"type": "string", "maxLength": 60})
    asked = [("", "Hello"), *((text, question) for question in QUESTIONS for text in own)]
    return [request("Answer briefly, in JSON.", f"{text}\n\n{question}", schema) for text, question in asked]


def records():
    task = tasks()[0]
    return [request(task.instruction, example["text"], task.schema) for example in task.examples]


def long_list():
    people = [" ".join(name) for name in product(*map(str.split, NAMES))]
    person = record(name={"type": "string"}, age={"type": "integer"}, city={"type": "string"})
    lines = [f"{name}, {21 + 2 * at}, lives in {CITIES[at % 7]}." for at, name in enumerate(people)]
    system, schema = (
        "List every person of the text in JSON.",
        record(people={"type": "array", "items": person}),
    )
    return [request(system, " ".join(part), schema, 1000) for part in (lines[-2:], lines)]


def labels():
    rows = rows_of("banking77.jsonl.gz")
    names = sorted({row["label"] for row in rows})
    system = f"Classify this message to a bank as one of: {', '.join(names)}."
    return [request(system, row["text"], record(intent={"enum": names})) for row in rows[:25]]


def tool_calls():
    rows = rows_of("bfcl.jsonl.gz")[:9]
    return [{"messages": row["messages"], "tools": row["tools"], "max_tokens": 200} for row in rows]


def free_text():
    topics = ("cats", "how tides work", "the history of printing", "what a compiler does")
    return [request("You write clear essays.", f"Write about {topic}.", max_tokens=100) for topic in topics]


WORKLOADS = {
    "12 users": users,
    "records": records,
    "list of 20": long_list,
    "77 labels": labels,
    "tool calls": tool_calls,
    "free text": free_text,
}


def ask(server, body):
    return server.request("/v1/chat/completions", body | {"temperature": 0})["usage"]


def measure(server, bodies):
    ask(server, bodies[0])
    start, cpu_before = time.perf_counter(), server.cpu_seconds()
    usages = [ask(server, body) for body in bodies[1:]]
    tokens = [sum(usage[name] for usage in usages) for name in ("prompt_tokens", "completion_tokens")]
    return time.perf_counter() - start, server.cpu_seconds() - cpu_before, *tokens


def cold_starts(path, threads, repeats):
    """The median run of each side, measured as `measure` does."""
    task = tasks()[0]
    text = task.examples[0]["text"]
    command = [sys.executable, "-m", "gbnf", "generate", "-m", path, "--threads", str(threads), "--json"]
    command += ["--system", task.instruction, "--schema", "-", text]

    def ours():
        return json.loads(subprocess.check_output(command, input=json.dumps(task.schema), text=True))["usage"]

    def theirs():
        with llama_server(path, "--threads", threads) as server:
            return ask(server, request(task.instruction, text, task.schema))

    def timed(run):
        start, cpu_before = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        usage = run()
        cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_before
        return time.perf_counter() - start, cpu, usage["prompt_tokens"], usage["completion_tokens"]

    return [statistics.median_low(timed(run) for _ in range(repeats)) for run in (ours, theirs)]


def row(name, ours, theirs):
    return {
        "workload": name,
        "prompt tokens": f"{ours[2]} / {theirs[2]}",
        "tokens written": f"{ours[3]} / {theirs[3]}",
        "our s": ours[0],
        "llama-server s": theirs[0],
        "speed": theirs[0] / ours[0],
        "by CPU time": theirs[1] / ours[1],
    }


def main():
    parser = arguments(__doc__)
    names = [*WORKLOADS, "cold start"]
    parser.add_argument("--workloads", nargs="+", choices=names, default=names)
    options = parser.parse_args()
    path, flags = resolve(options.model).model, ("--threads", options.threads)
    rows = []
    if served := [name for name in options.workloads if name in WORKLOADS]:
        with gbnf_server(path, *flags) as ours, llama_server(path, *flags) as theirs:
            for name in served:
                bodies = WORKLOADS[name]()[: 2 if options.quick else None]
                rows.append(row(name, measure(ours, bodies), measure(theirs, bodies)))
    if "cold start" in options.workloads:
        rows.append(row("cold start", *cold_starts(path, options.threads, 1 if options.quick else 3)))
    report(rows, options.json)


if __name__ == "__main__":
    main()
