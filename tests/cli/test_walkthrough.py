"""The output in docs/debugging.md is what the commands print."""

import re
import shlex
from pathlib import Path

from typer.testing import CliRunner

from gbnf.cli.main import app

PAGE = Path(__file__).resolve().parents[2] / "docs" / "debugging.md"
BLOCK = re.compile(r"^(?:<!-- (?P<note>.*) -->\n)?```(?P<kind>\w+)\n(?P<body>(?s:.*?))^```$", re.MULTILINE)


def replayed(block):
    note, body = block["note"] or "", block["body"]
    if note.startswith("file: "):
        Path(note.removeprefix("file: ")).write_text(body, encoding="utf-8")
    if block["kind"] != "console" or note.startswith("not run"):
        return block[0]
    commands = re.findall(r"^\$ gbnf (.*)", body, re.MULTILINE)
    outputs = (
        CliRunner().invoke(app, shlex.split(command), catch_exceptions=False).output for command in commands
    )
    return "```console\n" + "".join(map("$ gbnf {}\n{}".format, commands, outputs)) + "```"


def test_the_walkthrough_shows_real_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = PAGE.read_text("utf-8")
    assert "$ gbnf check" in page
    assert BLOCK.sub(replayed, page) == page
