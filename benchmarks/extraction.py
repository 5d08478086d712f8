"""What the end-to-end benchmarks share: the tasks, the peers, and the command line.

extractions.json holds 48 model-written texts with model-labelled fields, for six schemas. None has a
`maxLength`, because llama-cpp-python crashes on one above about 250.
"""

import argparse
import json
import shlex
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import gbnf
from benchmarks.data import request_of
from benchmarks.llama_server import llama_server
from gbnf.support.threads import in_thread

MAX_TOKENS = 300
N_CTX = 8192
WARM_UP = ("Say yes.", {"enum": ["yes", "no"]})
PEER_FLAGS = "--parallel {clients} --kv-unified-per-slot 1024 --no-kv-unified"


@dataclass(frozen=True)
class Task:
    name: str
    instruction: str
    schema: dict
    examples: list

    def prompt(self, text):
        return f"{self.instruction}\n\n{text}"

    @property
    def prompts(self):
        return [self.prompt(example["text"]) for example in self.examples]


@dataclass(frozen=True)
class Run:
    text: str
    tokens: int
    decodes: int
    seconds: float


def tasks():
    return [Task(**task) for task in json.loads(Path(__file__).with_name("extractions.json").read_text())]


def prompt_tokens(model, prompt, schema):
    return list(request_of(prompt, model.vocabulary, output=schema).prompt)


def run_ours(model, prompt, **options):
    start = time.perf_counter()
    result = model.generate(prompt, **{"max_tokens": MAX_TOKENS, **options})
    return Run(result.text, len(result.tokens), result.usage.decodes, time.perf_counter() - start)


@contextmanager
def loaded(options):
    """The model that the command line names, warmed up."""
    with gbnf.load(options.model, n_ctx=N_CTX, n_threads=options.threads) as model:
        model.generate(WARM_UP[0], output=WARM_UP[1])
        yield model


@contextmanager
def native_peer(model, options, clients=1):
    """A function that has llama-server answer a prompt, from the same GGUF, prompt tokens and threads."""
    flags = shlex.split(options.peer_flags.format(clients=clients))
    with llama_server(model.path, "--threads", options.threads, *flags) as server:

        def run(prompt, schema):
            body = {"prompt": prompt_tokens(model, prompt, schema), "json_schema": schema}
            start = time.perf_counter()
            reply = server.request("/completion", {**body, "temperature": 0, "n_predict": MAX_TOKENS})
            count = reply["tokens_predicted"]
            return Run(reply["content"], count, count, time.perf_counter() - start)

        run(*WARM_UP)
        yield run


def model_arguments(description):
    parser = arguments(description)
    parser.add_argument("--peer-flags", default=PEER_FLAGS, help="for llama-server")
    return parser


class Peer:
    """llama-cpp-python on the same GGUF, prompt tokens and threads. It too reuses a shared prefix."""

    def __init__(self, model, threads):
        import llama_cpp

        self._model = model
        self._grammar_of = llama_cpp.LlamaGrammar.from_json_schema
        self._llama = llama_cpp.Llama(
            str(model.path), n_ctx=N_CTX, n_threads=threads, n_threads_batch=threads, verbose=False
        )

    def forget(self):
        self._llama.reset()

    def run(self, prompt, schema):
        """In a thread that ends: its OpenMP threads would otherwise stay, and make ours sleep between ops."""
        return in_thread(lambda: self._run(prompt, schema)).result()

    def _run(self, prompt, schema):
        tokens = prompt_tokens(self._model, prompt, schema)
        grammar = self._grammar_of(json.dumps(schema), verbose=False)
        start = time.perf_counter()
        reply = self._llama.create_completion(tokens, grammar=grammar, temperature=0, max_tokens=MAX_TOKENS)
        seconds = time.perf_counter() - start
        count = reply["usage"]["completion_tokens"]
        return Run(reply["choices"][0]["text"], count, count + 1, seconds)


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", help="such as owner/repo:Q4_0; the default model if absent")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--quick", action="store_true", help="a few cases, to check that it runs")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    return parser


def report(rows, path):
    """Print rows, which are dicts with the same keys, as a Markdown table."""
    columns = list(rows[0])
    print(f"| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    for row in rows:
        cells = (row.get(column, "") for column in columns)
        print(f"| {' | '.join(f'{cell:.2f}' if isinstance(cell, float) else str(cell) for cell in cells)} |")
    if path:
        path.write_text(json.dumps(rows, indent=1) + "\n")
