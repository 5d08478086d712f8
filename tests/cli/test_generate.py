import json
import os
import re
import subprocess
import sys

import pytest

from tests.conftest import THREADS
from tests.support.scripted import scripted_model, writes

PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer"}},
    "required": ["name", "age"],
}
COMMAND = [sys.executable, "-c", "from gbnf.cli.main import main; main()", "generate"]


@pytest.fixture
def person(tmp_path):
    path = tmp_path / "person.json"
    path.write_text(json.dumps(PERSON))
    return str(path)


@pytest.fixture
def run(vocab, monkeypatch, capsys):
    """Runs the command in this process on a model that wants to write `reply`."""
    from gbnf.cli.main import main

    def run(*arguments, reply="", terminal=False):
        model = scripted_model(vocab, writes(vocab, reply))
        monkeypatch.setattr("gbnf.cli.model_options.open_model", lambda *_, **__: model)
        monkeypatch.setattr(sys, "argv", ["gbnf", "generate", *arguments])
        monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
        try:
            main()
            status = 0
        except SystemExit as exit:
            status = exit.code or 0
        return status, *capsys.readouterr()

    return run


def test_a_real_extraction_from_standard_input_prints_only_the_result(model_path, person):
    done = subprocess.run(
        [*COMMAND, "--schema", person, "--threads", str(THREADS), "--engine", "llama.cpp", "-"],
        input="\ufeffExtract the person: Alice is 31 years old.\r\n".encode(),
        env={**os.environ, "GBNF_MODEL": str(model_path)},
        capture_output=True,
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b'{"name": "Alice", "age": 31}\n', b"")


@pytest.mark.parametrize("terminal", [False, True])
def test_a_shipped_grammar_by_name(run, terminal):
    assert run("--grammar", "json", "Go", reply='{"a": 1}', terminal=terminal) == (0, '{"a": 1}\n', "")


def test_a_result_closed_early_is_valid_and_says_so(run, person):
    status, out, err = run("--schema", person, "--max-tokens", "14", "Go", reply='{"name": "' + "la " * 50)
    assert status == 0
    assert list(json.loads(out)) == ["name", "age"]
    assert re.fullmatch(r"warning: the result was closed early[^\n]*\n", err)


def test_free_text_that_is_cut_off_says_so(run):
    status, out, err = run("--max-tokens", "2", "Go", reply="one two three")
    assert (status, out) == (0, "one two\n")
    assert "cut off" in err


def test_a_logit_bias(run):
    assert run("--logit-bias", "no=200", "--max-tokens", "1", "Go", reply="yes")[1] == "no\n"
    assert run("--logit-bias", "no", "Go")[0] == 2


def test_a_terminal_gets_no_escape_sequence(run):
    assert run("Go", reply="\x1b[2Jhi", terminal=True)[1] == "\\u001b[2Jhi\n"


def test_tool_calls_are_printed_as_json(run, tmp_path):
    tools = tmp_path / "tools.json"
    tools.write_text(json.dumps({"tools": [{"name": "greet", "inputSchema": PERSON}]}))
    arguments = {"name": "Ada", "age": 36}
    status, out, _ = run("--tools", str(tools), "Go", reply=f"function_call: greet({json.dumps(arguments)})")
    [call] = json.loads(out)
    assert (status, call["name"], call["arguments"]) == (0, "greet", arguments)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--grammar", "json", "--schema", "x"], 2, "not both"),
        (["--grammar", "json", "--stop", "x"], 2, "--stop"),
        (["--top-p", "3"], 2, "top-p"),
        (["--engine", "torch"], 2, "engine"),
        (["--tool-choice", "auto"], 2, "needs --tools"),
        (["--grammar", "missing.gbnf"], 1, "missing.gbnf"),
        (["--tools", "missing.json"], 1, "missing.json"),
        (["--image", "cat.png"], 1, "only text"),
        (["--temperature", "nan"], 1, "temperature"),
    ],
)
def test_errors(run, arguments, status, message):
    got, out, err = run(*arguments, "Go")
    assert (got, out) == (status, "")
    assert message in err


def test_json_and_html_show_spans_in_the_source(run, tmp_path):
    schema, source, examples, page = (tmp_path / name for name in ("s.json", "s.txt", "e.csv", "out.html"))
    schema.write_text(json.dumps({"type": "string", "x-quote": True}))
    source.write_text("Zoë met Ada", encoding="utf-8")
    examples.write_text("text,value\nBob came,Bob\n")
    files = ["--schema", schema, "--source", source, "--examples", examples, "--html", page]
    status, out, _ = run(*map(str, files), "--json", "--confidence", "Who?", reply='"Ada"')
    field = json.loads(out)["fields"][""]
    assert (status, field["span"], round(field["confidence"])) == (0, [8, 11], 1)
    assert re.search("Zoë met <mark[^>]*>Ada</mark>", page.read_text(encoding="utf-8"))


def test_examples_take_an_encoding(run, tmp_path):
    examples = tmp_path / "e.csv"
    examples.write_text("text,value\nZoë came,Zoë\n", encoding="cp1252")
    assert "add --encoding cp1252" in run("--examples", str(examples), "Who?")[2]
    assert run("--examples", str(examples), "--encoding", "cp1252", "Who?", reply="Ada") == (0, "Ada\n", "")


@pytest.mark.parametrize("flag", ["--source", "--examples", "--tools", "--image"])
def test_the_page_never_takes_the_place_of_an_input(run, tmp_path, flag):
    file = tmp_path / "mine.txt"
    file.write_text("mine")
    assert run(flag, str(file), "--html", str(file), "Go")[0] == 2
    assert file.read_text() == "mine"


def test_truncate_says_how_much_it_dropped(run):
    status, out, err = run("--truncate", "word " * 3000, reply="ok")
    assert (status, out) == (0, "ok\n")
    assert re.search(r"dropped the oldest 1,\d+ tokens", err)
