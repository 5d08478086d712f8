import warnings

import pytest

from gbnf import Grammar, SchemaError
from gbnf.constraints.constraint import schema_constraint
from gbnf.schema.compiler import compile_schema

INT, STR = {"type": "integer"}, {"type": "string"}


def having(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def vehicles(sort=STR, **more):
    parts = {"Van": having("sort", sort=sort, doors=INT), "Bike": having("sort", sort=sort, bell=STR)}
    return {"oneOf": [{"$ref": "#/$defs/Van"}, {"$ref": "#/$defs/Bike"}], "$defs": parts, **more}


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        (having(a={"type": "array", "enum": ["x"]}), {"/properties/a": "dead-property"}),
        (
            having(a=having(b={**INT, "minimum": 2, "maximum": 1})),
            {"/properties/a/properties/b": "dead-property"},
        ),
        (
            {"allOf": [having(a=INT), {**having(b=INT), "additionalProperties": False}]},
            {"/allOf": "dead-property"},
        ),
        ({**STR, "nullable": True, "enum": ["x"]}, {"/enum": "nullable-enum"}),
        (having(a={"type": ["string", "null"], "const": "x"}), {"/properties/a/const": "nullable-enum"}),
        ({"oneOf": [STR, {"enum": ["latest"]}]}, {"/oneOf/1": "dead-branch"}),
        ({"oneOf": [INT, {"type": "number"}]}, {"/oneOf/0": "dead-branch"}),
        ({**STR, "oneOf": [{"minLength": 1}, INT]}, {"/oneOf/1": "dead-branch"}),
        (vehicles(), {"/oneOf/0": "dead-branch", "/oneOf/1": "dead-branch"}),
        (vehicles(discriminator={"propertyName": "sort"}), {}),
        (
            {**having(a=INT), "additionalProperties": False, "if": having("a"), "then": having(b=INT)},
            {"/properties": "dead-property"},
        ),
        ({"isbn": "string"}, {"": "no-keywords"}),
        (having(a=False, b={"not": {}}, c={"$ref": "#"}), {}),
        ({"allOf": [having(a=INT), having(a=False)]}, {}),
        ({"type": ["string", "null"], "enum": ["x", None]}, {}),
        ({**having(a=INT, b=INT), "oneOf": [{"required": ["a"]}, {"required": ["b"]}]}, {}),
    ],
)
def test_what_can_never_be_written_is_found(schema, expected):
    assert {each.pointer: each.code for each in compile_schema(schema).findings} == expected


def test_each_finding_is_warned_of_once():
    compiled = compile_schema(having(a={"enum": []}, b={"enum": []}))
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        compiled.warn_once()
        compiled.warn_once()
    assert ["#/properties/a" in str(each.message) for each in warned] == [True, False]


@pytest.mark.parametrize("sort", [STR, {"enum": ["Van", "van", "Bike"]}])
@pytest.mark.parametrize(
    ("mapping", "van"), [({}, "Van"), ({"van": "#/$defs/Van"}, "van"), ({"van": "Van"}, "van")]
)
def test_a_discriminator_picks_the_branch(sort, mapping, van):
    constraint = schema_constraint(vehicles(sort, discriminator={"propertyName": "sort", "mapping": mapping}))
    assert constraint.accepts(f'{{"sort": "{van}", "doors": 4}}') and constraint.accepts('{"sort": "Bike"}')
    assert not constraint.accepts('{"sort": "Bike", "doors": 4}') and not constraint.accepts('{"sort": "x"}')
    assert constraint.schema.is_valid({"sort": van, "doors": 4})
    assert not constraint.schema.is_valid({"sort": van, "doors": ""})


def test_a_discriminator_leaves_branches_their_own_tags():
    schema = vehicles(discriminator={"propertyName": "sort"})
    for number, part in enumerate(schema["$defs"].values()):
        part["properties"]["sort"] = {"const": number}
    assert schema_constraint(schema).accepts('{"sort": 1, "bell": ""}')


def test_only_a_nested_object_without_properties_is_a_map():
    assert schema_constraint(having(a=having())).accepts('{"a": {"b": 1}}')
    assert not schema_constraint(having()).accepts('{"b": 1}')


def test_a_pattern_between_slashes_is_named():
    with pytest.raises(SchemaError, match="slashes"):
        compile_schema({**STR, "pattern": "/^[0-9]+$/i"})


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        (
            having(a={**STR, "format": "hostname"}, b={**STR, "format": "date"}),
            'format "hostname" at #/properties/a/format',
        ),
        ({"type": "array", "items": {"enum": list("abcdefghijk")}, "uniqueItems": True}, "uniqueItems"),
    ],
)
def test_a_large_text_is_blamed_on_its_keyword(schema, cause):
    assert cause in compile_schema(schema).size_warning(Grammar.from_json_schema(schema).to_gbnf())
    assert compile_schema(INT).size_warning(Grammar.from_json_schema(INT).to_gbnf()) is None
