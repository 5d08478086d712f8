import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from gbnf.cli.main import app

MENU = 'root ::= size " " drink extra?\nsize ::= "small" | "large"\n'
MENU += 'drink ::= "tea" | "iced " ("tea" | "coffee")\nextra ::= "\\n" | "!"\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("menu.gbnf").write_text(MENU)


def run(cases, *flags, grammar="menu.gbnf", status=0):
    Path("cases").write_bytes(cases.encode() if isinstance(cases, str) else cases)
    result = CliRunner().invoke(app, ["test", grammar, "cases", *flags], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in flags else result.output


@pytest.mark.parametrize(
    "cases",
    [
        '# drinks\n+ small tea\n\n+"large tea\\n"\n- tea\n-\n',
        '+ small tea\r\n+"large tea\\n"\r\n- tea\r\n-'.encode("utf-8-sig"),
        '{"accept": ["small tea", "large tea\\n"],\n "reject": ["tea", ""]}',
        '{"accept": ["small tea", "large tea\\n"], "note": "x", "reject": ["tea", ""]}\n',
    ],
)
def test_each_form_of_cases(cases):
    assert run(cases).endswith("cases: 4 of 4 cases passed\n")


def test_failures_are_explained_as_match_does():
    shown = run("+ small tea\n+ small milk\n- large tea\n", status=1)
    assert 'cases:2: this text must match\nerror: wrong: "m" cannot come here' in shown
    assert "in rules: root > drink" in shown
    assert "cases:3: this text must not match" in shown and '  size "large"' in shown
    report = run("+ small milk\n- large tea\n", "--json", status=1)
    assert [(each["input"], each["status"]) for each in report["failures"]] == [
        ("cases:1", "wrong"),
        ("cases:2", "accepted"),
    ]


def test_what_no_text_reached_is_listed_once():
    def unreached(cases):
        return [tuple(each.values()) for each in run(cases, "--json")["unreached"]]

    assert unreached("+ small tea\n- large iced\n") == [
        ("size", '"large"', 2),
        ("drink", '"iced " ("tea" | "coffee")', 3),
        ("extra", None, 4),
    ]
    assert unreached('+ small tea!\n+"large iced tea\\n"') == [("drink", '"coffee"', 3)]


def test_a_schema_takes_values():
    Path("n.json").write_text('{"type": "array", "maxItems": 1}')
    assert run('{"accept": [[1], "[ ]"], "reject": [[1, 2]]}', "--json", grammar="n.json")["passed"] == 3


@pytest.mark.parametrize(
    ("cases", "said"),
    [
        ("# none\n", "holds no case"),
        ("+ small tea\nsmall tea\n", "cases:2: this line is no case"),
        ('+"open\n', "cases:1 is not valid JSON"),
        ('{"accept": ["small tea"], "rejects": ["x"]}', '"reject": [...]'),
        ('{"accept": ["small tea"]}\n{"reject": ["x"]}', "not valid JSON"),
        ('{"accept": ["small tea"], "reject": "x"}', '"reject": [...]'),
    ],
)
def test_no_case_is_skipped_in_silence(cases, said):
    assert said in run(cases, status=1)


@pytest.mark.parametrize(
    ("case", "said"),
    [
        ("- 999%", "a missing final newline"),
        ('-"999%\\n "', "unseen space"),
        ("-  999%", "unseen space"),
        ("- 999\u200b%", "unseen space"),
        ("- 50%", None),
        ("- 9999%", None),
    ],
)
def test_a_refusal_for_what_nobody_sees_is_pointed_out(case, said):
    Path("fan.gbnf").write_text('root ::= [0-9]{1,3} "%\\n"')
    cases = f'+"50%\\n"\n{case}\n'
    doubts = run(cases, "--json", grammar="fan.gbnf")["doubtful"]
    assert [said in each["message"] for each in doubts] == [True] * bool(said)
    assert ('"999%\\n" matches' in run(cases, grammar="fan.gbnf")) == bool(said)
