import csv
import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from gbnf.cli.main import app
from tests.support.checkpoints import tiny_gguf


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return tiny_gguf(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def batch(tiny, tmp_path, monkeypatch):
    """Runs `gbnf batch` in this process, in an empty folder, on a tiny model of random weights."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, model=tiny):
        chosen = ["-m", str(model)] if model else []
        return CliRunner().invoke(
            app, ["batch", *arguments, *chosen, "--threads", "1"], catch_exceptions=False
        )

    return run


@pytest.fixture
def written():
    """Reads the rows of an output, by what it holds."""

    def read(name):
        with Path(name).open(encoding="utf-8-sig", newline="") as file:
            is_json = Path(name).read_bytes().startswith(b"{")
            if is_json:
                return [json.loads(line) for line in file]
            delimiter = re.search(r'"([,;\t])"', Path(name).read_text("utf-8"))[1]
            return list(csv.DictReader(file, delimiter=delimiter))

    return read
