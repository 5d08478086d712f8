import json
import pickle

import pytest

import gbnf
from gbnf import Grammar
from gbnf.grammar import constraint_of

PERSON = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
UNIQUE = {"type": "array", "items": {"type": "string"}, "uniqueItems": True}


def test_equal_schemas_compile_once():
    assert Grammar.from_json_schema(PERSON) is Grammar.from_json_schema(json.dumps(PERSON, indent=2))
    assert Grammar.from_json_schema(PERSON) is not Grammar.from_json_schema(PERSON, whitespace="compact")


def test_schemas_that_python_calls_equal_are_told_apart():
    assert Grammar.from_json_schema({"const": 1}).example() == "1"
    assert Grammar.from_json_schema({"const": True}).example() == "true"


def test_changing_a_schema_later_changes_no_grammar():
    schema = {"enum": ["kept"]}
    grammar = Grammar.from_json_schema(schema)
    schema["enum"].append("added")
    assert not grammar.accepts('"added"') and constraint_of(grammar).schema.schema == {"enum": ["kept"]}
    assert Grammar.from_json_schema(schema).accepts('"added"')


def test_strictness_is_applied_each_time():
    for _ in range(2):
        with pytest.warns(UserWarning, match="uniqueItems"):
            assert [gap.keyword for gap in Grammar.from_json_schema(UNIQUE, strict=False).unenforced] == [
                "uniqueItems"
            ]
        with pytest.raises(gbnf.SchemaError, match="strict=False") as caught:
            Grammar.from_json_schema(UNIQUE)
        assert caught.value.keyword == "uniqueItems"


def test_files_and_shipped_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "name.json").write_text('{"type": "string"}')
    (tmp_path / "person.json").write_text('{"type": "array", "items": {"$ref": "name.json"}}')
    (tmp_path / "yes.gbnf").write_text('answer ::= "yes"')
    assert Grammar.from_file("person.json").accepts('["a"]')
    assert Grammar.from_file(tmp_path / "yes.gbnf", root="answer").accepts("yes")
    assert Grammar.from_file("json").accepts('{"a": [1]}')
    with pytest.raises(gbnf.GrammarError, match="cannot read missing"):
        Grammar.from_file("missing.gbnf")


@pytest.mark.parametrize(
    "make",
    [
        lambda: Grammar.from_string('root ::= root "a" | "b"'),
        lambda: Grammar.from_regex(r"\d{3}-(a|bc)+"),
        lambda: Grammar.from_json_schema({**PERSON, "patternProperties": {"^x": {"format": "date"}}}),
        lambda: Grammar.from_type(list[int]),
    ],
)
def test_grammars_pickle_after_use(make):
    grammar = make()
    example = grammar.example(seed=1)
    assert grammar.accepts(example) and grammar.rules
    restored = pickle.loads(pickle.dumps(grammar))
    assert restored.to_gbnf() == grammar.to_gbnf() and restored.accepts(example)
    assert (constraint_of(restored).schema is None) == (constraint_of(grammar).schema is None)


def test_elements_have_llama_cpps_layout():
    grammar = Grammar.from_string('root ::= [a-c] x\nx ::= "y"')
    assert dict(grammar.symbol_ids) == {"root": 0, "x": 1}
    assert [list(rule) for rule in grammar.rules] == [[(3, 97), (5, 99), (2, 1), (0, 0)], [(3, 121), (0, 0)]]
    arrays = grammar.c_rules()
    assert (arrays[0][1].type, arrays[0][1].value, arrays[1][0].value) == (5, 99, 121)


def test_text_with_a_lone_surrogate_matches_nothing():
    assert not Grammar.from_string("root ::= .*").accepts("a\ud800")


@pytest.mark.parametrize(
    ("call", "hint"),
    [
        (lambda: Grammar(), "from_string"),
        (lambda: Grammar.from_string(b"root ::= 'a'"), "str"),
        (lambda: Grammar.from_json_schema(int), "from_type"),
        (lambda: Grammar.from_string('root ::= "a"').accepts(None), "str"),
    ],
)
def test_wrong_types_say_what_to_use(call, hint):
    with pytest.raises(TypeError, match=hint):
        call()


def test_keys_in_any_order_and_what_gbnf_cannot_hold():
    schema = {"properties": {"a": {"type": "array", "uniqueItems": True}, "b": {}}, "required": ["a", "b"]}
    options = {"key_order": "any", "portable": False}
    alone = gbnf.Grammar.from_json_schema(schema, **options)
    composed = gbnf.Grammar.from_string("root ::= x", rules={"x": schema}, **options)
    for grammar in (alone, composed):
        assert grammar.accepts('{"b": 1, "a": []}') and grammar.unenforced == ()
        with pytest.warns(UserWarning) as caught:
            grammar.to_gbnf()
        assert len(caught) == 2
