"""`gbnf serve` beside a native llama-server, under 1, 8 and 32 clients. It needs Linux.

Each client sends its next extraction prompt when it has the last reply. No prompt is sent twice, and each
load gets a new server, so the caches start empty. Both decode greedily from the same prompt tokens: ours gets
a chat request with `response_format`, and llama-server gets the tokens that we make of it, with
`json_schema`. Replies are judged by `jsonschema`.

With --memory, it reads the memory of `gbnf serve` over 2,000 short requests instead. With --fairness, it
times a short call alone, beside requests with `n=64`, and beside requests with a huge list of tools.
"""

import http.client
import json
import shlex
import time
import urllib.error
import uuid
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import jsonschema
import numpy as np

import gbnf
from benchmarks import memory
from benchmarks.data import request_of
from benchmarks.extraction import MAX_TOKENS, N_CTX, PEER_FLAGS, WARM_UP, arguments, report, tasks
from benchmarks.llama_server import Server, gbnf_server, llama_server
from gbnf.models.sources import resolve

# For each number of clients, the number of requests.
REQUESTS = {1: 12, 8: 24, 32: 32}


def chat_body(prompt, schema):
    return {
        "messages": [{"role": "user", "content": prompt}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}},
        "temperature": 0,
        "max_tokens": MAX_TOKENS,
    }


def peer_body(prompt, schema, vocabulary):
    tokens = list(request_of(prompt, vocabulary, output=schema).prompt)
    return {"prompt": tokens, "json_schema": schema, "temperature": 0, "max_tokens": MAX_TOKENS}


def is_valid(reply, schema):
    choice = reply["choices"][0]
    try:
        jsonschema.validate(json.loads(choice.get("text") or choice["message"]["content"]), schema)
    except (ValueError, KeyError, jsonschema.ValidationError):
        return False
    return True


def measure(server, path, body_of, jobs, clients):
    def timed(body):
        start = time.perf_counter()
        return server.request(path, body), time.perf_counter() - start

    bodies = [body_of(*job) for job in jobs]
    server.request(path, body_of(*WARM_UP))
    start, cpu_before = time.perf_counter(), server.cpu_seconds()
    with ThreadPoolExecutor(clients) as pool:
        replies, latencies = zip(*pool.map(timed, bodies), strict=True)
    seconds = time.perf_counter() - start
    valid = sum(is_valid(reply, schema) for reply, (_, schema) in zip(replies, jobs, strict=True))
    return {
        "valid": f"{valid}/{len(jobs)}",
        "tokens written": sum(reply["usage"]["completion_tokens"] for reply in replies),
        "requests/min": 60 * len(jobs) / seconds,
        "p50 s": float(np.percentile(latencies, 50)),
        "p99 s": float(np.percentile(latencies, 99)),
        "CPU s": server.cpu_seconds() - cpu_before,
    }


def throughput(options):
    path = resolve(options.model).model
    vocabulary = gbnf.Vocabulary.from_gguf(path)
    every_job = [(prompt, task.schema) for task in tasks() for prompt in task.prompts]
    for clients in options.clients:
        jobs = every_job[: 2 if options.quick else options.requests or REQUESTS.get(clients)]
        with gbnf_server(path, "--threads", options.threads, "--n-ctx", N_CTX) as server:
            ours = measure(server, "/v1/chat/completions", chat_body, jobs, clients)
        yield {"clients": clients, "server": "gbnf serve", **ours, "ours / this": 1.0}
        for flags in options.peer_flags or [PEER_FLAGS]:
            flags = flags.format(clients=clients)
            with llama_server(path, "--threads", options.threads, *shlex.split(flags)) as server:
                theirs = measure(
                    server, "/v1/completions", lambda *job: peer_body(*job, vocabulary), jobs, clients
                )
            ratio = ours["requests/min"] / theirs["requests/min"]
            yield {"clients": clients, "server": f"llama-server {flags}", **theirs, "ours / this": ratio}


def memory_readings(options):
    """Eight clients. Every request has a new schema, and one in ten is refused."""
    count = 40 if options.quick else options.requests or 2000
    path = resolve(options.model or memory.SMALL_MODEL).model
    with (
        gbnf_server(path, "--threads", options.threads, "--n-ctx", 512) as server,
        ThreadPoolExecutor(8) as pool,
    ):

        def ask(number):
            schema = memory.schema(number) if number % 10 else {"type": f"mistake {number}"}
            body = chat_body("Answer.", schema) | {"show_schema": False, "max_tokens": 32}
            try:
                return is_valid(server.request("/v1/chat/completions", body), schema)
            except urllib.error.HTTPError as error:
                error.close()
                return False

        valid = 0
        for part in np.array_split(np.arange(count), 8):
            valid += sum(pool.map(ask, part.tolist()))
            yield {"requests": int(part[-1]) + 1, "valid": valid, "resident MB": server.resident_megabytes()}


def tool_list(count):
    """Each schema is new to the server, so that all are compiled."""

    def tool(name):
        properties = {"id": {"type": "string", "pattern": f"^{name}-[0-9]+$"}, "count": {"type": "integer"}}
        return {"name": name, "description": "Look up a record.", "parameters": {"properties": properties}}

    return [tool(f"find_{uuid.uuid4().hex[:8]}") for _ in range(count)]


LOADS = {
    "nothing": None,
    "n=64": lambda: {"n": 64, "max_tokens": 64},
    "40 new tools": lambda: {"tools": tool_list(40), "max_tokens": 1},
    "1,000 new tools": lambda: {"tools": tool_list(1000), "max_tokens": 1},
    "50,000 tools (10 MB)": lambda: {"tools": tool_list(1) * 50_000, "max_tokens": 1},
}


def status_of(server, body):
    try:
        server.request("/v1/chat/completions", body)
    except urllib.error.HTTPError as error:
        error.close()
        return error.code
    except (OSError, http.client.HTTPException):  # The server was stopped.
        return None
    return 200


def keep_busy(url, name):
    """Send heavy requests one after another until the server stops, and return their statuses."""
    server, load, statuses = Server(url, None), LOADS[name], set()
    messages = [{"role": "user", "content": "Tell a long story."}]
    while load and (status := status_of(server, {"messages": messages, **load()})):
        statuses.add(status)
    return statuses


def fairness(options):
    """A short call writes 5 tokens. "CPU" is the time that the whole server uses while the call waits."""
    path = resolve(options.model or memory.SMALL_MODEL).model
    for name in LOADS:
        calls = []
        # In a process of its own, or writing its JSON would hold up the short calls here.
        with ProcessPoolExecutor(1) as pool, gbnf_server(path, "--threads", options.threads) as server:
            statuses = pool.submit(keep_busy, server.url, name)
            for number in range(5 if options.quick else options.requests or 30):
                time.sleep(0.1)
                body = {"messages": [{"role": "user", "content": f"Count from {number}."}], "max_tokens": 5}
                start, cpu_before = time.perf_counter(), server.cpu_seconds()
                status = status_of(server, body)
                calls.append((status, time.perf_counter() - start, server.cpu_seconds() - cpu_before))
        answers, seconds, cpu_seconds = zip(*calls, strict=True)
        yield {
            "beside": name,
            "its statuses": " ".join(map(str, sorted(statuses.result()))),
            "short calls answered": f"{answers.count(200)}/{len(calls)}",
            "p50 s": float(np.percentile(seconds, 50)),
            "p99 s": float(np.percentile(seconds, 99)),
            "p99 CPU s": float(np.percentile(cpu_seconds, 99)),
        }


def main():
    parser = arguments(__doc__)
    parser.add_argument("--clients", type=int, nargs="+", default=list(REQUESTS))
    parser.add_argument(
        "--requests", type=int, help="for each load, up to 48; in the other modes, any number"
    )
    parser.add_argument(
        "--peer-flags",
        action="append",
        metavar="FLAGS",
        help=f"a configuration of llama-server; repeat it to compare several (default: {PEER_FLAGS})",
    )
    parser.add_argument("--memory", action="store_true")
    parser.add_argument("--fairness", action="store_true")
    options = parser.parse_args()
    benchmark = memory_readings if options.memory else fairness if options.fairness else throughput
    report(list(benchmark(options)), options.json)


if __name__ == "__main__":
    main()
