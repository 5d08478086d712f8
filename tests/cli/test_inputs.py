"""Every command takes every way to name a constraint."""

import json
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from gbnf.cli import inputs
from gbnf.cli.main import app
from tests.support import stock

LEND = {
    "type": "object",
    "properties": {"days": {"$ref": "#/$defs/days"}},
    "required": ["days"],
    "$defs": {"days": {"enum": [7, 14]}},
}
FILES = {
    "found.gbnf": 'root ::= "Found " pet ("," code)?\n',
    "sum.lark": 'start: NUMBER ("+" NUMBER | "-" name)*\nname: /x|yz/\n%import common.NUMBER\n%ignore " "\n',
    "tools.json": json.dumps({"tools": [{"name": "lend", "inputSchema": LEND}, {"name": "ping"}]}),
    "api.json": json.dumps({"openapi": "3.1.0", "components": {"schemas": {"a b": {"const": 5}}}}),
    "my_pets.py": (
        "import pydantic\n"
        "class Pet(pydantic.BaseModel):\n"
        "    age: int\n"
        "    @pydantic.field_validator('age')\n"
        "    @classmethod\n"
        "    def born(cls, age):\n"
        "        assert age >= 0, 'not born yet'\n"
        "        return age\n"
        "def feed(grams: int): ...\n"
        "TOOLS = [feed, Pet]\n"
    ),
}
BOUND = ["found.gbnf", "--rule", "pet=my_pets.py:Pet", "--rule", "code=/[A-Z]{2}/"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, text in FILES.items():
        Path(name).write_text(text)
    yield
    sys.modules.pop("my_pets", None)


def run(*arguments, stdin=None, status=0):
    result = CliRunner().invoke(app, list(arguments), input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.mark.parametrize(
    ("named", "good", "bad"),
    [
        (["sum.lark"], "1 + 2.5-yz", "1 +"),
        (["sum.lark", "--root", "name"], "x", "1"),
        (
            ["tools.json"],
            '{"name": "lend", "arguments": {"days": 7}}',
            '{"name": "ping", "arguments": {"days": 7}}',
        ),
        (["tools.json#/tools/0"], '{"days": 14}', '{"days": 1}'),
        (["api.json#/components/schemas/a%20b"], "5", "6"),
        (["my_pets:Pet"], '{"age": 3}', "{}"),
        (["my_pets.py:feed"], '{"grams": 3}', "{}"),
        (["my_pets.py:TOOLS"], '{"name": "feed", "arguments": {"grams": 3}}', '{"grams": 3}'),
        (BOUND, 'Found {"age": 3},AB', "Found 3"),
    ],
)
def test_every_command_takes_it(named, good, bad):
    assert ": ok" in run("check", *named)
    run("match", *named, "--text", good)
    run("match", *named, "--text", bad, status=1)
    run("test", *named, "-", stdin=f"+ {good}\n- {bad}\n")
    assert json.loads(run("next", *named, "--prefix", good, "--json"))["complete"]
    exported = run("convert", *named)
    assert stock.accepts(exported, good) and not stock.accepts(exported, bad)
    assert all(stock.accepts(exported, text) for text in json.loads(run("examples", *named, "--json")))
    assert "root ::=" in run("dump", *named)
    run("diagram", *named, "-o", "out.html")


def test_lark_is_known_without_its_suffix():
    run("match", "-", "--text", "1+2", stdin=FILES["sum.lark"])


def test_the_users_own_names_are_shown():
    assert run("match", *BOUND, "--tree", "--text", 'Found {"age": 3},AB').split("\n")[2:-1] == [
        '  pet "{\\"age\\": 3}"',
        '  code "AB"',
    ]
    assert "in rules: root > pet\n" in run("match", *BOUND, "--text", 'Found {"age": x', status=1)
    assert "expected: NUMBER\n" in run("match", "sum.lark", "--text", "1+ x", status=1)
    run("diagram", "sum.lark", "-o", "out.html")
    assert "ignored" not in Path("out.html").read_text("utf-8")


def test_a_python_class_keeps_its_validators():
    assert "not born yet" in run("match", "my_pets:Pet", "--text", '{"age": -1}', status=1)
    assert "not born yet" in run("match", *BOUND, "--text", 'Found {"age": -1}', status=1)
    assert inputs.read_input("my_pets:Pet").output(inputs.ConstraintFlags()).__name__ == "Pet"


def test_a_file_may_have_the_name_of_another_module():
    Path("json.py").write_text("Count = int")
    run("match", "json.py:Count", "--text", "3")


@pytest.mark.parametrize(
    ("source", "count"),
    [("tools.json", 2), ("tools.json#/tools/1", 1), ("my_pets:TOOLS", 2), ("my_pets:feed", 1)],
)
def test_tools(source, count):
    assert len(inputs.read_tools(source)) == count


@pytest.mark.parametrize(
    ("command", "status", "said"),
    [
        ("dump found.gbnf --rule pet", 2, "NAME=SOURCE"),
        ("dump found.gbnf --rule pet=json --rule pet=json", 2, "each name once"),
        ("dump found.gbnf --rule pet=json --rule code=/(/", 1, "malformed"),
        ("check found.gbnf --rule pet=gone.json --rule code=json", 1, "no such file: gone.json"),
        ("check json --rule spare=json", 1, "'spare' is bound, but never used"),
        ("dump person --rule a=json", 1, "is a JSON Schema"),
        ("dump api.json#/nowhere", 1, "/nowhere"),
        ("dump sum.lark#/start", 1, "points into JSON"),
        ("dump gone.py:Pet", 1, "no such file"),
        ("dump my_pets:pydantic", 1, "not module"),
        ("convert my_pets.py:Pet -o my_pets.py", 2, "is the input"),
        ("convert tools.json#/tools/0 -o tools.json", 2, "is the input"),
    ],
)
def test_failures(command, status, said):
    assert said in run(*command.split(), status=status)
