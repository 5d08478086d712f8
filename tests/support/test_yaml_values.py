import pytest

import gbnf
from gbnf.support import files

API = """\
openapi: 3.0.3
components:
  schemas:
    Lamp:
      required: [on, "200", owner]
      properties:
        on: &switch {type: string, enum: [on, off, NO]}
        200: {<<: *switch, enum: [2027-01-01]}
        owner: {$ref: "people.yml#/Name"}
"""


def read(text):
    return files.parse_document(text, file="s.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_openapi_document_with_a_neighbour(tmp_path, encoding):
    (tmp_path / "api.yaml").write_text(API, encoding, newline="\r\n")
    (tmp_path / "people.yml").write_text("Name: {const: é}", encoding)
    grammar = gbnf.Grammar.from_file(f"{tmp_path}/api.yaml#/components/schemas/Lamp")
    assert grammar.accepts('{"on": "NO", "200": "2027-01-01", "owner": "é"}')
    assert not grammar.accepts('{"on": false, "200": "2027-01-01", "owner": "é"}')


def test_scalars_have_the_types_of_yaml_1_2():
    texts = ["yes", "No", "y", "12:30", "1_000", "0b1", "2027-01-01", "1.2.3", "=", "tRue", ".inf"]
    assert read(f"[{', '.join(texts)}]") == texts
    values = read("[True, false, ~, NULL, 010, 0o10, 0x1F, -3, 1e3, .5, '1', !!str 2, !!int '3']")
    assert repr(values) == "[True, False, None, None, 10, 8, 31, -3, 1000.0, 0.5, '1', '2', 3]"
    assert read("---\nnull:\n1.0: |\n  3\n---\n") == {"null": None, "1.0": "3\n"}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a: 1\nb: [2\nc: 3", "line 3"),
        ("a:\n\tb: 1", "line 2"),
        ("```yaml\na: 1\n```", "remove the ```"),
        ("a:\xa01\nb: 2", "00A0"),
        ("a: 1\na: 2", "line 2.*twice"),
        ("a: !include b.yaml", "!include"),
        ("a: &a [*a]", "holds itself"),
        ("a: {<<: 1}", "merges only"),
        ("a: 1\n---\nb: 2", "2 documents"),
        ("# nothing", "0 documents"),
        ("a: \x01", "character"),
        ("a: " + "9" * 5000, "digits"),
        (
            "a0: &a0 "
            + "x" * 999
            + "\n"
            + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "too much",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes_are_named(text, said):
    with pytest.raises(gbnf.SchemaError, match=f"s.yaml is not valid YAML: .*{said}"):
        read(text)


def test_deep_nesting_is_an_error(tmp_path):
    (tmp_path / "s.yaml").write_text("- " * 100_000)
    with pytest.raises(gbnf.Error, match="nest"):
        gbnf.Grammar.from_file(tmp_path / "s.yaml")
