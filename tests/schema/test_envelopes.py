import json
import pickle

import jsonschema
import pytest

from gbnf import SchemaError
from gbnf.constraints.constraint import schema_constraint
from gbnf.debug.schema_lint import lint_schema
from gbnf.schema.parse.envelopes import read_tool, tools_in

INT = {"type": "integer"}
STEP = {"$ref": "#/$defs/Step", "$defs": {"Step": {"enum": ["up"]}}}
OPENAPI = {
    "openapi": "3.0.3",
    "paths": {},
    "components": {
        "schemas": {
            "Loan": {"type": "object", "properties": {"days": {"$ref": "#/components/schemas/a~1 %25b"}}},
            "a/ %b": {**INT, "nullable": True},
        }
    },
}


def having(**properties):
    return {"type": "object", "properties": properties}


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        ({**having(a=INT), "required": None}, {}, {"a": ""}),
        ({**having(a=INT), "required": "a"}, {"a": 1}, {}),
        ({**having(a=INT), "required": {}}, {}, {"a": ""}),
        ({"type": "object", "properties": None}, {}, []),
        ({"type": "object", "properties": []}, {}, []),
        ({"type": "OBJECT", "properties": {"a": {"type": ["STRING", None]}}}, {"a": None}, {"a": 1}),
        (
            {"type": "dict", "properties": {"a": {"type": "float"}, "b": {"type": "any"}}},
            {"a": 0.5},
            {"a": ""},
        ),
        (having(a={**INT, "required": True}, b={**INT, "required": False}), {"a": 1}, {"b": 1}),
        (having(a={**having(b={"required": True}), "required": True}), {"a": {"b": 1}}, {"a": {}}),
        (having(a="string"), {"a": ""}, {"a": 1}),
        (having(a={"type": "array", "maxItems": "1", "items": None}), {"a": [1]}, {"a": [1, 2]}),
        (having(a={"type": "array", "items": STEP}), {"a": ["up"]}, {"a": ["left"]}),
        (having(a=STEP, b={**STEP, "$defs": {"Step": INT}}), {"a": "up", "b": 1}, {"b": "up"}),
    ],
)
def test_a_tools_plain_mistakes_are_repaired_with_one_warning(schema, valid, invalid):
    tool = {"name": "lend", "inputSchema": schema}
    before = json.dumps(tool)
    with pytest.warns(UserWarning, match="tool 'lend'.*repaired: at #") as warned:
        parameters = read_tool(tool, "").parameters
    assert len(warned) == 1 and json.dumps(tool) == before
    jsonschema.validate(valid, parameters)
    constraint = schema_constraint(tool)
    assert constraint.accepts(json.dumps(valid)) and not constraint.accepts(json.dumps(invalid))
    assert [notice.code for notice in constraint.schema.notices] == ["repaired"]
    with pytest.raises(SchemaError):
        schema_constraint(schema)


@pytest.mark.parametrize(
    ("tool", "message"),
    [
        ({"inputSchema": having(a={"type": "date"})}, "type must be"),
        ({"inputSchema": having(a={"$ref": "#/$defs/Gone"})}, "cannot be resolved"),
        ({"input_schema": {"isbn": "string"}}, "'isbn' inside"),
        ({"parameters": {"isbn": {"type": "string"}}}, "'isbn' inside"),
        ({"args_schema": having(a=INT)}, "not 'args_schema'"),
        ({"args": {"isbn": {"type": "string"}}}, "not 'args'"),
    ],
)
def test_what_has_no_plain_meaning_is_an_error(tool, message):
    with pytest.raises(SchemaError, match=message):
        schema_constraint({"name": "lend", **tool})


def test_a_pointer_picks_a_part_whose_references_lead_through_the_document():
    with pytest.raises(SchemaError, match=r"OpenAPI.*FILE#/components/schemas/Loan"):
        schema_constraint(OPENAPI)
    with pytest.raises(SchemaError, match="nothing is at that place"):
        schema_constraint(OPENAPI, pointer="/components/schemas/Gone")
    loan = schema_constraint(OPENAPI, pointer="/components/schemas/Loan")
    for each in (loan, pickle.loads(pickle.dumps(loan))):
        assert each.accepts('{"days": null}') and not each.accepts('{"days": ""}')
        assert each.schema.is_valid({"days": 1}) and not each.schema.is_valid({"days": ""})
        assert each.schema.target(each.schema.schema["properties"]["days"])["nullable"]


@pytest.mark.parametrize("pointer", ["/tools/1", "/tools/1/function", "/tools/1/function/parameters"])
def test_a_pointer_picks_a_tool(pointer):
    parameters = {**having(a={"$ref": "#/$defs/n"}), "$defs": {"n": INT}}
    document = {"tools": [{"name": "a"}, {"function": {"name": "b", "parameters": parameters}}]}
    assert schema_constraint(document, pointer=pointer).schema.schema == parameters


def test_each_tool_of_a_file_is_checked_at_its_place():
    tools = [{"name": "a"}, {"name": "b", "parameters": having(day={"format": "datetime"}, n={"type": "x"})}]
    document = {"jsonrpc": "2.0", "result": {"tools": tools}}
    assert [tool for _, tool in tools_in(document)] == tools
    text = json.dumps(document)
    found = [(each.code, text[slice(*each.span)]) for each in lint_schema(text, document, None)]
    assert found == [("bad-schema", '"type"'), ("misspelt-format", '"format"')]
