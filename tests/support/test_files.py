import json

import pytest

import gbnf
from gbnf import limits
from gbnf.support import files

TEXT = 'root ::= "é\n" x\nx ::= "日本"\n'
SAVED = {
    "clean": TEXT.encode(),
    "bom": TEXT.encode("utf-8-sig"),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "utf-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": b"\xfe\xff" + TEXT.encode("utf-16-be"),
    "utf-16 without a mark": TEXT.encode("utf-16-le"),
    "utf-32": TEXT.encode("utf-32"),
    "tabs and no final newline": TEXT.replace(" ", "\t").rstrip().encode(),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_grammar_reads_the_same_however_it_was_saved(tmp_path, how):
    path = tmp_path / "my grammar.gbnf"
    path.write_bytes(SAVED[how])
    assert gbnf.Grammar.from_file(path).rules == gbnf.Grammar.from_string(TEXT).rules


def test_a_schema_from_windows(tmp_path):
    path = tmp_path / "my schema.json"
    path.write_bytes('{\r\n\t"const": "é"\r\n}'.encode("utf-16"))
    assert gbnf.Grammar.from_file(path).accepts('"é"')


def test_another_encoding_is_refused_with_its_line(tmp_path):
    path = tmp_path / "old.gbnf"
    path.write_bytes('root ::= x\nx ::= "é"'.encode("cp1252"))
    with pytest.raises(gbnf.GrammarError, match=r"old.gbnf:2: byte 0xE9 .* save it as UTF-8"):
        files.read_text(path)


@pytest.mark.parametrize(("name", "error"), [("no.gbnf", gbnf.GrammarError), ("no.json", gbnf.SchemaError)])
def test_a_missing_file(tmp_path, name, error):
    with pytest.raises(error, match=f"^cannot read .*{name}"):
        files.read_text(tmp_path / name)


def test_a_file_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 10)
    (tmp_path / "big.gbnf").write_text(TEXT, encoding="utf-8")
    with pytest.raises(gbnf.GrammarError, match="larger than the limit"):
        files.read_text(tmp_path / "big.gbnf")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n  // why\n  "type": "null"}', "line 2, column 3.*no comments"),
        ("/* why */ {}", "no comments"),
        ('# why\n{"type": "null"}', "no comments"),
        ('{"type": "null",\n}', "trailing comma"),
        ('{"enum": [1, 2,]}', "trailing comma"),
        ("type: object\nproperties:\n  a: {}", "YAML"),
        ("# why\n---\n$schema: x", "YAML"),
        ("{'type': 'null'}", "single quotes"),
        ("{“type”: 1}", "curly quotes"),
        ('{"uniqueItems": True}', "Python"),
        ('{"maximum": NaN}', "NaN"),
        ('{"pattern": "\\d"}', "backslash"),
        ('{"type":\xa0"null"}', "00A0"),
        ('root ::= "a"', "GBNF"),
        ("schemas/person.json", "path of a file"),
        ("```json\n{}\n```", "Markdown"),
        ('{"type": ', "ends before"),
        (" \n", "empty"),
        pytest.param("[" * 500_000, "nested too deeply", id="deep"),
    ],
)
def test_what_is_not_json_gets_its_cause_named(text, cause):
    with pytest.raises(gbnf.SchemaError, match=cause):
        files.parse_json(text, file="s.json")


def test_shipped_files_are_found_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert {"json", "arithmetic", "list", "chess", "csv", "sql"} <= set(files.shipped_names("grammar"))
    assert files.shipped_path("json") == files.shipped_path("json.gbnf", "grammar")
    assert json.loads(files.read_text(files.shipped_path("person")))["title"] == "Person"
    assert files.shipped_path("json", "schema") is None
    assert files.shipped_path("../pyproject.toml") is None
