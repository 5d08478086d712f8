"""`gbnf convert` output on a real llama-server, as docs/llama-cpp-python.md shows."""

import json
import re
import shutil
import socket
import subprocess
import sys
import time
import urllib.request

import jsonschema
import pytest

from gbnf import Grammar
from gbnf.support.files import shipped_path
from tests.conftest import THREADS

pytestmark = pytest.mark.skipif(shutil.which("llama-server") is None, reason="needs llama-server on the PATH")

SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 20},
        "age": {"type": "integer", "minimum": 18, "maximum": 65},
        "joined": {"type": "string", "format": "date"},
        "code": {"type": "string", "pattern": "^[A-Z]{2}-[0-9]{3}$"},
        "roles": {"type": "array", "items": {"enum": ["admin", "café"]}, "minItems": 1, "maxItems": 2},
    },
    "required": ["name", "age", "joined", "code", "roles"],
}


@pytest.fixture(scope="module")
def ask(model_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def request(path, body=None):
        data = body and json.dumps(body).encode()
        call = urllib.request.Request(
            f"http://127.0.0.1:{port}{path}", data, {"Content-Type": "application/json"}
        )
        with direct.open(call, timeout=300) as reply:
            return json.load(reply)

    def ask(prompt, grammar, max_tokens=200):
        body = {"messages": [{"role": "user", "content": prompt}], "grammar": grammar, "temperature": 0}
        return request("/v1/chat/completions", body | {"max_tokens": max_tokens})["choices"][0]["message"][
            "content"
        ]

    options = ["--host", "127.0.0.1", "--port", str(port), "--offline", "-c", "512", "-t", str(THREADS)]
    with subprocess.Popen(["llama-server", "-m", model_path, *options], stderr=subprocess.DEVNULL) as server:
        try:
            deadline = time.monotonic() + 120
            while True:
                try:
                    request("/health")
                    break
                except OSError:
                    assert server.poll() is None
                    assert time.monotonic() < deadline
                    time.sleep(0.1)
            yield ask
        finally:
            server.kill()


def convert(*arguments, text=None):
    command = [sys.executable, "-c", "from gbnf.cli.main import main; main()", "convert", *arguments]
    return subprocess.check_output(command, input=text, encoding="utf-8")


def test_a_schema(ask):
    reply = ask(
        "As JSON: Ann, 31, an admin with the code AB-123 since 2020-05-17.",
        convert("-", text=json.dumps(SCHEMA)),
    )
    jsonschema.validate(json.loads(reply), SCHEMA, format_checker=jsonschema.FormatChecker())


def test_a_regular_expression(ask):
    assert re.fullmatch(r"\d{3}-\d{4}", ask("Give a phone number.", convert("--regex", r"\d{3}-\d{4}")))


def test_a_grammar_that_llama_cpp_would_refuse_as_written(ask):
    text = 'root ::= my_sum "."\nmy_sum ::= my_sum "+" [0-9]\n  | [0-9]\n'
    assert Grammar.from_string(text).accepts(ask("Write a sum.", convert("-", text=text)))


@pytest.mark.parametrize("name", ["json", "sql", "invoice", "event"])
def test_shipped_files_constrain_the_reply(ask, vocab, name):
    grammar = Grammar.from_file(shipped_path(name))
    tokens = vocab.tokenize(ask("Who wrote Hamlet?", grammar.to_gbnf(), max_tokens=8))
    assert tokens
    assert all(map(grammar.matcher(vocab).accept, tokens))
