import datetime
import json
import math
import pickle

import jsonschema
import pytest
from hypothesis import given, settings
from referencing import Registry, Resource
from referencing.jsonschema import DRAFT202012

from gbnf import Grammar, SchemaError
from gbnf.grammar import constraint_of
from gbnf.schema.compiler import Mismatch, compile_schema
from gbnf.schema.examples import valid_example
from gbnf.schema.parse.spelling import misspellings
from gbnf.schema.validation import passes_everywhere
from gbnf.support.recursion import deep
from gbnf.syntax.analysis import walk
from gbnf.syntax.tree import Quoted
from tests.support import stock
from tests.support.schemas import DRAFTS, schemas

INT, STR = {"type": "integer"}, {"type": "string"}
PAIR = {"type": "object", "properties": {"a": INT, "b": {"type": "array", "items": INT}}}


def refusal(schema, **options):
    with pytest.raises(SchemaError) as caught:
        Grammar.from_json_schema(schema, **options)
    return caught.value


def nested(depth, wrap):
    schema = INT
    for _ in range(depth):
        schema = wrap(schema)
    return schema


@pytest.mark.parametrize(
    ("whitespace", "verdicts"),
    [("spaced", [True, False, False]), ("compact", [False, True, False]), ("flexible", [True, True, True])],
)
def test_layouts(whitespace, verdicts):
    grammar = Grammar.from_json_schema(PAIR, whitespace=whitespace)
    layouts = [{}, {"separators": (",", ":")}, {"indent": 4}]
    assert [grammar.accepts(json.dumps({"a": 1, "b": [2, 3]}, **layout)) for layout in layouts] == verdicts
    assert not grammar.accepts("{\n" + " " * 500 + "}")
    assert not grammar.accepts("{\n\n}")


def test_extra_keys():
    closed, opened = (Grammar.from_json_schema(PAIR, extra_keys=extra) for extra in (False, True))
    assert not closed.accepts('{"a": 1, "c": 1}')
    assert opened.accepts('{"a": 1, "c": 1, "ab": null, "": 2}')
    assert not opened.accepts('{"b": [], "a": 1}')
    assert Grammar.from_json_schema({**PAIR, "additionalProperties": STR}).accepts('{"c": ""}')
    assert Grammar.from_json_schema({"type": "object"}).accepts('{"c": 1}')


def test_an_extra_key_never_spells_a_listed_one():
    grammar = Grammar.from_json_schema({"properties": {"a/\n": INT}}, extra_keys=True)
    for key in ("a/\\n", "\\u0061/\\n", "a\\/\\n", "a/\\u000a", "a/\\u000A"):
        assert not grammar.accepts(f'{{"{key}": "text"}}')


def test_a_free_key_never_spells_one_that_a_condition_forbids():
    then = {"patternProperties": {"^x": INT}}
    schema = {"properties": {"a": {}}, "if": {"required": ["a"]}, "then": then, "not": {"required": ["x"]}}
    grammar = Grammar.from_json_schema(schema)
    assert grammar.accepts('{"a": 1, "x1": 1}') and not grammar.accepts('{"a": 1, "x": 1}')


def test_unlisted_keys_are_written_where_nothing_else_is_valid():
    assert Grammar.from_json_schema({"properties": {}, "type": "object", "minProperties": 1}).accepts(
        '{"z": 1}'
    )


def test_each_case_of_a_tag_offers_only_its_own_keys():
    cases = [
        {
            "if": {"properties": {"shape": {"const": shape}}},
            "then": {"properties": {key: INT}, "required": [key]},
        }
        for shape, key in (("circle", "radius"), ("square", "side"))
    ]
    shape = {"shape": {"enum": ["circle", "square"]}}
    grammar = Grammar.from_json_schema(
        {"type": "object", "properties": shape, "required": ["shape"], "allOf": cases}
    )
    assert grammar.accepts('{"shape": "square", "side": 1}')
    assert not grammar.accepts('{"shape": "square", "radius": 1, "side": 1}')


def test_strings_take_every_escape_but_no_lone_surrogate():
    grammar = Grammar.from_json_schema({**STR, "maxLength": 2})
    assert grammar.accepts(r'"\ud83d\uDE00\/"')
    assert not any(map(grammar.accepts, [r'"\ud83d"', r'"\x41"', '"\n"']))


@pytest.mark.parametrize("bounds", [{}, {"minimum": 0}, {"minimum": 3}, {"exclusiveMaximum": 1}])
def test_no_number_overflows_or_goes_on_for_ever(bounds):
    grammar = Grammar.from_json_schema({"type": "number", **bounds}, whitespace="flexible")
    texts = ["1e999", "-1e999", "9e308", "-9e308", "9" * 400, "3." + "3" * 400, "0.99999999999999999999e999"]
    assert not any(map(grammar.accepts, texts))


def test_a_numeral_that_rounds_onto_an_exclusive_bound_is_left_out():
    assert not Grammar.from_json_schema({"exclusiveMaximum": 1}).accepts("0.99999999999999999999")


def test_dates_are_those_of_the_calendar():
    grammar = Grammar.from_json_schema({**STR, "format": "date"})
    for year in (1900, 2000, 2023, 2024):
        real = {str(datetime.date(year, 1, 1) + datetime.timedelta(days)) for days in range(366)}
        for text in (f"{year}-{month:02}-{day:02}" for month in range(14) for day in range(33)):
            assert grammar.accepts(f'"{text}"') == (text in real)


@pytest.mark.parametrize(
    "pattern", [{}, {"pattern": "^[a-z]+$"}, {"pattern": "^a"}, {"pattern": "^a+(-a+)*$"}]
)
def test_large_lengths_are_exact_and_small(pattern):
    grammar = Grammar.from_json_schema({**STR, "minLength": 3000, "maxLength": 20_000, **pattern})
    verdicts = [grammar.accepts(json.dumps("a" * length)) for length in (2999, 3000, 20_000, 20_001)]
    assert verdicts == [False, True, True, False]
    text = grammar.to_gbnf()
    assert len(text) < 300_000
    assert [stock.accepts(text, json.dumps("a" * length)) for length in (2999, 3000)] == [False, True]


def test_a_url_with_the_usual_length_limit():
    grammar = Grammar.from_json_schema({**STR, "format": "uri", "maxLength": 2083})
    assert grammar.accepts(json.dumps("http://[::1]/".ljust(2083, "a")))
    assert not grammar.accepts(json.dumps("http://[::1]/".ljust(2084, "a")))


def test_size_is_linear_in_optional_properties():
    def size(count):
        schema = {"type": "object", "properties": {f"k{n:04}": STR for n in range(count)}}
        text = Grammar.from_json_schema(schema, extra_keys=True).to_gbnf()
        assert stock.loads(text)
        return len(text)

    assert size(600) < 12 * size(60)


UNENFORCED = [
    (
        {"properties": {"t": {"items": STR, "uniqueItems": True}}},
        "/properties/t/uniqueItems",
        {"t": ["a", "b"]},
    ),
    ({"type": "object", "minProperties": 2}, "/minProperties", {"a": 1, "b": 2}),
    ({**STR, "pattern": r"^(\w)\1$"}, "/pattern", "aa"),
    ({**STR, "not": {"pattern": r"^(\w)\1$"}}, "/not/pattern", "ab"),
    ({**STR, "not": {"pattern": "(a|b)*a(a|b){40}"}}, "/not/pattern", "ab"),
    ({**STR, "format": "regex"}, "/format", "a+"),
    ({**INT, "multipleOf": 123_457}, "/multipleOf", 246_914),
    ({"type": "array", "not": {"uniqueItems": True}}, "/not/uniqueItems", [1, 1]),
]


@pytest.mark.parametrize(("schema", "pointer", "valid"), UNENFORCED)
def test_what_a_grammar_cannot_hold_is_refused_or_listed(schema, pointer, valid):
    keyword = pointer.rpartition("/")[2]
    error = refusal(schema)
    assert (error.pointer, error.keyword) == (pointer, keyword)
    with pytest.warns(UserWarning, match=keyword):
        grammar = Grammar.from_json_schema(schema, strict=False)
    assert [gap[:2] for gap in grammar.unenforced] == [(pointer, keyword)]
    assert grammar.accepts(json.dumps(valid))
    assert constraint_of(grammar).schema.is_valid(valid)


def test_an_unused_keyword_is_not_reported():
    assert not compile_schema({"type": "string", "uniqueItems": True, "minProperties": 5}).unenforced


def test_validation_names_the_place():
    compiled = compile_schema({"properties": {"a/b": {"items": {"pattern": r"^(\w)\1$"}}}})
    with pytest.raises(Mismatch, match="does not match") as caught:
        compiled.validate({"a/b": ["aa", "ab"]})
    assert caught.value.path == "/a~1b/1"


def test_validation_reads_patterns_alike_behind_a_reference_to_the_root():
    schema = {"$schema": DRAFTS[7], "items": {"$ref": "#"}, "pattern": r"^\p{Lu}$"}
    assert [compile_schema(schema).is_valid([[text]]) for text in "Aa"] == [True, False]


def test_validation_of_unevaluated_properties_reads_ecma_patterns():
    compiled = compile_schema({"patternProperties": {r"^\p{Lu}\d$": {}}, "unevaluatedProperties": False})
    assert [compiled.is_valid({key: 1}) for key in ("É1", "é1", "É٣")] == [True, False, False]


@pytest.mark.parametrize(
    ("schema", "pointer"),
    [
        ({"type": "str"}, "/type"),
        ({"properties": {"a": {"required": True}}}, "/properties/a/required"),
        ({"properties": {"a/b": "string"}}, "/properties/a~1b"),
        ({"items": {"minLength": -1}}, "/items/minLength"),
        ({"anyOf": [{}, 3]}, "/anyOf/1"),
        ({"oneOf": []}, "/oneOf"),
        ({"$schema": DRAFTS[4], "anyOf": [{"id": {}}]}, "/anyOf/0/id"),
        ({"pattern": "(a"}, "/pattern"),
        ({"multipleOf": 0}, "/multipleOf"),
        ({"const": math.nan}, "/const"),
        ({"$ref": "#/$defs/missing"}, "/$ref"),
        ({"$ref": "#"}, "/$ref"),
        ({"$defs": {"unused": {"type": "str"}}}, "/$defs/unused/type"),
        ({"$schema": "http://json-schema.org/draft-03/schema#"}, "/$schema"),
        ({"$schema": DRAFTS[2020], "items": [INT]}, "/items"),
    ],
)
def test_a_malformed_schema_is_an_error_with_its_pointer(schema, pointer):
    assert refusal(schema).pointer == pointer


def test_python_objects_in_a_schema_are_an_error():
    assert "not JSON" in str(refusal({"properties": {"a": int}}))


def test_an_unsatisfiable_schema_names_the_conflict():
    inner = {**INT, "multipleOf": 2, "minimum": 5, "maximum": 3}
    message = str(refusal({"type": "object", "properties": {"b": STR, "n": inner}, "required": ["b", "n"]}))
    assert "minimum 5 at #/properties/n/minimum and maximum 3 at #/properties/n/maximum" in message
    assert "multipleOf" not in message


@pytest.mark.parametrize(
    "schema",
    [
        False,
        {"enum": []},
        {"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]},
        {**STR, "format": "uuid", "maxLength": 10},
        {"type": "array", "items": {**INT, "minimum": 1, "maximum": 20}, "uniqueItems": True, "minItems": 21},
    ],
)
def test_unsatisfiable(schema):
    assert "allows no value" in str(refusal(schema, strict=False))


def test_nothing_is_fetched_but_a_registry_is_read():
    schema = {"items": {"$ref": "https://schemas.test/n.json#/$defs/n"}}
    assert "ever fetched" in str(refusal(schema))
    resource = Resource({"$defs": {"n": INT}}, DRAFT202012)
    grammar = Grammar.from_json_schema(
        schema, registry=Registry().with_resource("https://schemas.test/n.json", resource)
    )
    for each in (grammar, pickle.loads(pickle.dumps(grammar))):
        assert each.accepts("[1]") and not each.accepts('["a"]')
        assert constraint_of(each).schema.is_valid([1]) and not constraint_of(each).schema.is_valid(["a"])


@pytest.mark.parametrize("identifier", [{}, {"$id": "https://schemas.test/v1/root.json"}])
def test_references_to_neighbouring_files(tmp_path, identifier):
    (tmp_path / "my parts").mkdir()
    files = {
        "root.json": {**identifier, "items": {"$ref": "my%20parts/a.json"}},
        "my parts/a.json": {"$ref": "../b.json#/$defs/n"},
        "b.json": {"$defs": {"n": INT}},
    }
    for name, schema in files.items():
        (tmp_path / name).write_text(json.dumps(schema))
    grammar = Grammar.from_file(tmp_path / "root.json")
    assert grammar.accepts("[1]") and not grammar.accepts('["a"]')
    (tmp_path / "b.json").unlink()
    with pytest.raises(SchemaError, match=r"there is no file .*b\.json"):
        Grammar.from_file(tmp_path / "root.json")


@pytest.mark.parametrize(
    "envelope",
    [
        {"type": "json_schema", "json_schema": {"name": "n", "strict": True, "schema": PAIR}},
        {"response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": PAIR}}},
        {"text": {"format": {"type": "json_schema", "name": "n", "schema": PAIR}}},
        {"type": "json_object", "schema": PAIR},
        {"name": "n", "schema": PAIR},
        {"type": "function", "function": {"name": "n", "parameters": PAIR}},
        {"type": "function", "name": "n", "parameters": PAIR},
        {"name": "n", "description": "d", "input_schema": PAIR},
        {"name": "n", "inputSchema": PAIR},
        {"toolSpec": {"name": "n", "inputSchema": {"json": PAIR}}},
    ],
)
def test_envelopes_are_unwrapped(envelope):
    assert compile_schema(envelope).schema == PAIR


def test_envelopes_without_a_schema():
    assert Grammar.from_json_schema({"type": "function", "function": {"name": "n"}}).example(seed=0) == "{}"
    assert "holds no schema" in str(refusal({"type": "json_schema", "json_schema": {"name": "n"}}))
    assert "must hold a schema" in str(refusal({"name": "n", "parameters": json.dumps(PAIR)}))
    assert compile_schema({"type": "object", "schema": INT}).schema["type"] == "object"


def test_misspelt_keywords():
    schema = {"properties": {"typ": {"max_length": 3, "x-note": 1, "title": ""}}, "requried": ["typ"]}
    assert [(each.pointer, each.hint) for each in misspellings(schema)] == [
        ("/requried", "did you mean 'required'?"),
        ("/properties/typ/max_length", "did you mean 'maxLength'?"),
    ]


def test_deep_schemas():
    assert Grammar.from_json_schema(nested(500, lambda s: {"type": "array", "items": s})).accepts("[[]]")
    assert "nested" in str(refusal(nested(50_000, lambda s: {"items": s})))


@pytest.mark.parametrize("frames", range(12))
def test_the_stack_may_run_out_anywhere_in_a_deep_value(frames):
    compiled = compile_schema({"type": "array", "items": {"$ref": "#"}})
    value = json.loads("[" * 300 + "]" * 300)

    def check(frames):
        return check(frames - 1) if frames else passes_everywhere(compiled.documents, value)

    assert deep(check)(frames)


def test_many_independent_choices_do_not_multiply():
    choices = [{"oneOf": [{"required": [f"a{n}"]}, {"required": [f"b{n}"]}]} for n in range(60)]
    grammar = Grammar.from_json_schema({"type": "object", "allOf": choices})
    value = {f"{'ab'[n % 2]}{n}": 0 for n in range(60)}
    assert grammar.accepts(json.dumps(value))
    assert not grammar.accepts(json.dumps(value | {"a59": 0}))


def test_logic_that_explodes_is_refused(monkeypatch):
    monkeypatch.setattr("gbnf.limits.SCHEMA_STEPS", 200_000)
    keys = {f"{letter}{n}": {} for letter in "ab" for n in range(60)}
    pairs = [(n, (step * n + 1) % 60) for n in range(60) for step in (1, 7, 23)]
    choices = [{"anyOf": [{"required": [f"a{a}"]}, {"required": [f"b{b}"]}]} for a, b in pairs]
    assert "too complex" in str(refusal({"properties": keys, "allOf": choices}))


def test_logic_that_explodes_is_left_to_validation(monkeypatch):
    monkeypatch.setattr("gbnf.limits.SCHEMA_STEPS", 50_000)
    needs = {f"a{n}": [f"a{(step * n + 1) % 60}" for step in (7, 23)] for n in range(60)}
    schema = {"properties": dict.fromkeys(needs, INT), "dependentRequired": needs}
    with pytest.warns(UserWarning, match=r"dependentRequired.*too complex"):
        grammar = Grammar.from_json_schema(schema, strict=False)
    assert grammar.accepts('{"a0": 1}') and not grammar.accepts('{"a0": ""}')
    assert not constraint_of(grammar).schema.is_valid({"a0": 1})


@pytest.mark.parametrize("shared", [False, True])
def test_a_tagged_choice_costs_the_same_for_each_branch(monkeypatch, shared):
    monkeypatch.setattr("gbnf.limits.SCHEMA_STEPS", 150_000)
    required = {"type": "object", "required": ["kind"]}
    branches = [
        {"properties": {"kind": {"const": n}, f"k{n}": INT}, **({} if shared else required)}
        for n in range(400)
    ]
    grammar = Grammar.from_json_schema({"oneOf": branches, **(required if shared else {})})
    assert grammar.accepts('{"kind": 399, "k399": 1}') and not grammar.accepts('{"kind": 39, "k399": 1}')


def test_a_quote_is_marked_where_the_schema_demands_one():
    def marks(schema):
        return sum(isinstance(node, Quoted) for node in walk(*compile_schema(schema).tree.rules.values()))

    quote = {**STR, "x-quote": True}
    assert (
        marks({"x-quote": True, "anyOf": [STR, {"type": "null"}]})
        == marks({"anyOf": [quote, {"const": "-"}]})
        == 1
    )
    assert marks({"anyOf": [quote, STR]}) == marks({"not": quote}) == 0
    assert marks({"propertyNames": quote}) == 1
    assert Grammar.from_json_schema({"oneOf": [{**quote, "maxLength": 2}, INT]}).accepts('"ab"')


def test_examples_pass_a_validator_that_divides_floats():
    schema = {"type": "array", "minItems": 4, "items": {"type": "number", "multipleOf": 0.01, "maximum": 99}}
    for seed in range(20):
        jsonschema.validate(json.loads(valid_example(compile_schema(schema), seed)), schema)


@settings(max_examples=40)
@given(schemas())
def test_llama_cpp_loads_every_grammar_and_accepts_its_examples(schema):
    grammar = Grammar.from_json_schema(schema)
    text = grammar.example(seed=0)
    assert "\0" in text or stock.accepts(grammar.to_gbnf(), text)


@pytest.mark.parametrize(
    ("schema", "values"),
    [
        ({"enum": ["b", "", "a", None], "minLength": 1}, ["b", "a", None]),
        ({"$ref": "#x", "$defs": {"d": {"$anchor": "x", "type": "boolean"}}}, [True, False]),
        ({"oneOf": [{"enum": ["a", "b"]}, {"const": "b"}, {"const": 1.0}]}, ["a", 1]),
        ({"enum": list(map(str, range(5000)))}, list(map(str, range(5000)))),
        ({**INT, "minimum": 1, "maximum": 3}, [1, 2, 3]),
        ({**INT, "minimum": 1}, None),
        ({"enum": ["a", {}]}, None),
        ({"pattern": "^a$"}, None),
    ],
)
def test_the_values_are_listed_where_they_are_few(schema, values):
    assert compile_schema(schema).values == values
