"""Arguments that are not JSON are held to the same schema, and come back with the same types."""

import json
from decimal import Decimal

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gbnf
from gbnf.chat.formats.arguments import read_arguments
from gbnf.chat.formats.derive import format_of
from gbnf.constraints.constraint import schema_constraint
from tests.support.scripted import random_logits, scripted_model
from tests.support.templates import (
    laid_out,
    model_writing,
    needs_templates,
    source_of,
    template_in,
    vocabulary_of,
)

pytestmark = needs_templates
NOTATIONS = [
    *("Qwen3-Coder", "GLM-4.7-Flash", "ByteDance-Seed-OSS", "deepseek-ai-DeepSeek-V4", "Kimi-K3"),
    *("MiniMax-M3", "openbmb-MiniCPM5-1B", "google-gemma-4-31B-it", "LFM2.5-8B-A1B"),
]
each_notation = pytest.mark.parametrize("name", NOTATIONS)


def schema_of(value):
    if isinstance(value, dict):
        return {"type": "object", "properties": {key: schema_of(item) for key, item in value.items()}}
    if isinstance(value, list):
        return {"type": "array", "prefixItems": list(map(schema_of, value))} if value else {"type": "array"}
    return {"type": {str: "string", int: "integer", float: "number", bool: "boolean"}[type(value)]}


def written(name, arguments):
    """The family's notation, and the template's text from the start of the arguments."""
    call = {"id": "call00000", "type": "function", "function": {"name": "probe", "arguments": arguments}}
    text = laid_out(source_of(name), {"role": "assistant", "content": "", "tool_calls": [call]}, ())[1]
    notation = format_of(template_in(source_of(name))).calls.notation
    return notation, text.partition("probe")[2].removeprefix('" index="1')


texts = st.lists(
    st.sampled_from(["a", "é", " ", "\n", "12", "true", "None", "[1]", "{", '"', "'", "<", "/>"]), max_size=4
)
scalars = texts.map("".join) | st.integers(-99, 99) | st.sampled_from([1.5, True, False])
keys = st.sampled_from(["z", "a", "a_b", "é"])
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner), max_leaves=4
)


@each_notation
@settings(max_examples=25)
@given(st.dictionaries(keys, values, max_size=3))
def test_what_the_template_writes_is_allowed_and_reads_back(name, arguments):
    notation, text = written(name, arguments)
    as_json = schema_constraint(schema_of(arguments), key_order="any")
    read = read_arguments(notation, text, 0)
    assert json.dumps(json.loads(read.json(as_json.allows_start)), sort_keys=True) == json.dumps(
        arguments, sort_keys=True
    )
    assert schema_constraint(schema_of(arguments), key_order="any", notation=notation).accepts(
        text[: read.end]
    )
    for length in range(read.end):
        start = read_arguments(notation, text[:length], 0)
        assert start.end is None
        assert read.json(as_json.allows_start).startswith(start.settled(as_json.allows_start))


STRICT = {
    "type": "object",
    "properties": {
        "code": {"type": "string", "pattern": "^[0-9<]{2}$"},
        "note": {"type": "string", "maxLength": 3},
        "size": {"enum": ["1", 2, None, True, 'a"b']},
        "pair": {"type": "array", "items": {"type": "integer", "minimum": 5, "maximum": 9}, "maxItems": 2},
        "in": {"type": "object", "properties": {"k": {"const": "7"}}, "required": ["k"]},
    },
    "required": ["code", "note", "size", "pair", "in"],
}


@each_notation
@pytest.mark.parametrize(("engine", "tags"), [("numpy", "control"), ("llama.cpp", "user-defined")])
def test_any_logits_give_valid_arguments(name, engine, tags):
    vocabulary = vocabulary_of(source_of(name), tags)
    for seed in range(2):
        model = scripted_model(vocabulary, random_logits(vocabulary, seed), n_ctx=16384)
        options = {"tool_choice": "required", "parallel_tool_calls": False, "reasoning_budget": 0}
        result = model.generate("Go.", tools=[{"name": "f", "parameters": STRICT}], engine=engine, **options)
        jsonschema.validate(result.tool_calls[0].arguments, STRICT)


def tagged(**parameters):
    inside = "".join(f"<parameter={key}>\n{text}\n</parameter>\n" for key, text in parameters.items())
    return model_writing(
        source_of("Qwen3-Coder"), f"<tool_call>\n<function=f>\n{inside}</function>\n</tool_call>"
    )


def test_a_later_argument_can_decide_the_type_of_an_earlier_one():
    def case(kind):
        return {
            "properties": {"value": {"type": kind}, "kind": {"const": kind}},
            "required": ["value", "kind"],
        }

    tool = {"name": "f", "parameters": {"oneOf": [case("integer"), case("string")]}}
    for kind, value in [("integer", 12), ("string", "12")]:
        assert (
            tagged(value="12", kind=kind).generate("Go.", tools=[tool]).tool_calls[0].arguments["value"]
            == value
        )


def test_python_types_and_the_digits_of_a_decimal_survive():
    def f(price: Decimal, note: str | None, extra):
        pass

    model = tagged(price="12345678901234567.89", note="None", extra="[1, true]")
    (call,) = model.generate("Go.", tools=[f]).tool_calls
    assert call.arguments == {"price": Decimal("12345678901234567.89"), "note": None, "extra": [1, True]}


def test_a_call_that_is_cut_short_is_an_error():
    with pytest.raises(gbnf.GenerationError, match="never closed early"):
        tagged(a="x" * 500).generate(
            "Go.", tools=[{"name": "f", "parameters": schema_of({"a": ""})}], max_tokens=90
        )
