import json

from typer.testing import CliRunner

from gbnf.cli.main import app
from tests.support.chats import FAMILIES
from tests.support.vocabularies import sentencepiece_gguf


def inspect(*arguments):
    result = CliRunner().invoke(app, ["inspect", *map(str, arguments)])
    assert result.exit_code == 0, result.output
    return result.stdout


def test_a_real_model(model_path):
    report = json.loads(inspect(model_path, "--json"))
    assert (report["cache"], report["context_length"], report["reasoning"]) == ("plain", 8192, "none")
    assert report["call_format"].startswith("generic")
    assert report["sample_call"] in report["sample_prompt"]


def test_a_familys_own_formats_are_shown_and_its_escapes_are_not(tmp_path):
    text = inspect(
        sentencepiece_gguf(tmp_path / "a.gguf", chat_template="\x1b[2J" + FAMILIES["opens-thought"][0])
    )
    assert "its own, with JSON arguments" in text
    assert "between <think> and </think>; by default on" in text
    assert '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Oslo", "days": 2}}' in text
    assert "\x1b" not in text


def test_a_model_without_a_template(tmp_path):
    assert "has no chat template" in inspect(sentencepiece_gguf(tmp_path / "a.gguf", chat_template=None))
