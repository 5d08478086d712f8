"""A job is known by what the user gave, so that it resumes under a later version."""

from pathlib import Path

import pytest

FILES = {
    "in.txt": "one\n",
    "s.json": '{"$ref": "part.json"}',
    "part.json": '{"enum": [1, 2]}',
    "g.gbnf": 'root ::= root "+" n | n\n',
    "row.py": "from enum import Enum\nfrom typing import Literal\nfrom pydantic import BaseModel\n"
    'class Row(BaseModel):\n    size: Enum("Size", ["S", "M"])\n    counts: dict[Literal[1, 2], bool]\n',
    "g.lark": 'start: "a" | "b"\n',
}
SCHEMA = ["--schema", "s.json"]
COMPOSED = ["--grammar", "g.gbnf", "--rule", "n=part.json"]


@pytest.fixture
def run(batch):
    for name, text in FILES.items():
        Path(name).write_text(text)
    return lambda *arguments: batch("in.txt", "-o", "out.jsonl", "--max-tokens", "5", *arguments).stderr


@pytest.mark.parametrize(
    ("arguments", "marks"),
    [
        ([], "v3-41ead4c905-2e38e77b22-3a67c88305"),
        ([*SCHEMA, "--whitespace", "compact", "--seed", "1"], "v3-41ead4c905-5fc829f847-a973afb626"),
        (["--schema", "row.py:Row", "--max-tokens", "40"], "v3-41ead4c905-0f1b7d31be-546cffd3b1"),
        (COMPOSED, "v3-41ead4c905-23320b8483-3a67c88305"),
        (
            ["--grammar", "g.lark", "--template", "Say {text}", "--system", "Be brief."],
            "v3-41ead4c905-c74ebc9aae-5374f5b8be",
        ),
    ],
)
def test_stored_marks_are_found_again(run, written, arguments, marks):
    """A change that fails here strands users' half-done jobs."""
    run(*arguments)
    scheme, of_input, of_grammar, _, of_options, _ = written("out.jsonl")[0]["job"].split("-")
    assert f"{scheme}-{of_input}-{of_grammar}-{of_options}" == marks


@pytest.mark.parametrize(
    ("arguments", "file", "text", "more", "words"),
    [
        (COMPOSED, "g.gbnf", f"# Sums\n\n{FILES['g.gbnf']}", [], "all done"),
        (SCHEMA, "part.json", '{ "enum": [1,2] }', ["--timeout", "60", "--engine", "llama.cpp"], "all done"),
        (SCHEMA, "part.json", '{"enum": [1, 2, 3]}', [], "another schema or grammar,"),
        (COMPOSED, "part.json", '{"enum": [1, 2, 3]}', [], "another schema or grammar,"),
        (COMPOSED, "in.txt", "one", ["--root", "n"], "another schema or grammar,"),
        (["--grammar", "g.lark"], "g.lark", 'start: "a"\n', [], "another schema or grammar,"),
        (SCHEMA, "in.txt", "one", ["--retries", "1"], "another template or options,"),
        (SCHEMA, "in.txt", "one", ["--chat-template", "chatml"], "another template or options,"),
        (SCHEMA, "in.txt", "one", ["--lora", "g.lark"], "another template or options,"),
        (SCHEMA, "in.txt", "one", ["--cache-mb", "1"], "all done"),
    ],
)
def test_what_makes_another_job(run, arguments, file, text, more, words):
    assert "0 failed" in run(*arguments)
    Path(file).write_text(text)
    assert words in run(*arguments, *more)
