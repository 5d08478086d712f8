import json
from dataclasses import dataclass
from datetime import date
from typing import Literal

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, field_validator

import gbnf
from tests.support.chats import family, prompt_text, saying
from tests.support.scripted import random_logits, scripted_model


def weather(city: str, day: date | None = None):
    """Get the forecast.

    Args:
        city: A city's name.
    """
    return f"{city} {day and day.year}"


def ping():
    """Check the line."""


class Refund(BaseModel):
    """Pay money back."""

    euros: int

    @field_validator("euros")
    @classmethod
    def _not_unlucky(cls, euros):
        assert euros != 13, "unlucky"
        return euros


@dataclass
class Person:
    name: str


TOOLS = [weather, ping]
MARKUP = ("<tool_call>", "[TOOL_CALLS]", "function_call:")
SINGLE = {"parallel_tool_calls": False}
OSLO, ROME = '{"city": "Oslo", "day": "2027-01-02"}', '{"city": "</tool_call> {\\"name\\": é"}'
HERMES = (
    f'<tool_call>\n{{"name": "weather", "arguments": {OSLO}}}\n</tool_call>',
    f'\n<tool_call>\n{{"name": "weather", "arguments": {ROME}}}\n</tool_call>'.replace("</tool_call> ", ""),
    "",
)
# The first call, the second, and what ends the list.
CALLS = {
    "plain": (f"function_call: weather({OSLO})", f"\nfunction_call: weather({ROME})", ""),
    "hermes": HERMES,
    "hermes-spelled": HERMES,
    "hermes-control": HERMES,
    "llama": (
        f'{{"name": "weather", "parameters": {OSLO}}}',
        f'; {{"name": "weather", "parameters": {ROME}}}',
        "",
    ),
    "mistral-list": (
        f'[TOOL_CALLS][{{"name": "weather", "arguments": {OSLO}}}',
        f', {{"name": "weather", "arguments": {ROME}}}',
        "]",
    ),
    "mistral": (f"[TOOL_CALLS]weather[ARGS]{OSLO}", f"[TOOL_CALLS]weather[ARGS]{ROME}", ""),
}
each_family = pytest.mark.parametrize("name", CALLS)


def one_call(name):
    return CALLS[name][0] + CALLS[name][2]


def generic(name, arguments):
    return f"function_call: {name}({json.dumps(arguments)})"


@each_family
@pytest.mark.parametrize("engine", ["numpy", "llama.cpp"])
def test_text_and_calls_are_told_apart(name, engine):
    result = saying(name, "One moment.\n" + "".join(CALLS[name])).generate("hi", tools=TOOLS, engine=engine)
    first, second = result.tool_calls
    assert (result.text, result.value, result.stop_reason) == ("One moment.", None, "end_of_message")
    assert (first.name, weather(**first.arguments)) == ("weather", "Oslo 2027")
    assert second.arguments["city"].endswith('{"name": é')
    assert first.call_id != second.call_id
    assert len(first.call_id) == 9 and first.call_id.isalnum()


@each_family
def test_a_free_answer_stays_free(name):
    text = 'a <tool is [TOOL and {"name": "Bob"} or <tool_'
    result = saying(name, text).generate("hi", tools=TOOLS)
    assert (result.text, result.tool_calls, result.stop_reason) == (text, (), "end_of_turn")


@each_family
def test_a_call_is_constrained_from_the_moment_it_starts(name):
    result = saying(name, one_call(name).replace("weather", "pirate")).generate("hi", tools=TOOLS, **SINGLE)
    assert (result.text, [(call.name, call.arguments) for call in result.tool_calls]) == ("", [("ping", {})])


@each_family
def test_parallel_calls_can_be_switched_off(name):
    result = saying(name, "".join(CALLS[name])).generate("hi", tools=TOOLS, **SINGLE)
    assert [call.arguments["city"] for call in result.tool_calls] == ["Oslo"]


@each_family
@pytest.mark.parametrize("choice", ["ping", {"type": "function", "function": {"name": "ping"}}])
def test_a_named_tool_is_the_one_called(name, choice):
    result = saying(name, one_call(name)).generate("hi", tools=TOOLS, tool_choice=choice, **SINGLE)
    assert [call.name for call in result.tool_calls] == ["ping"]


@each_family
def test_required_leaves_no_room_for_text(name):
    result = saying(name, "No.").generate("hi", tools=[ping], tool_choice="required", **SINGLE)
    assert (result.text, [call.name for call in result.tool_calls]) == ("", ["ping"])


@each_family
def test_none_gives_neither_a_call_nor_its_markup(name):
    result = saying(name, one_call(name)).generate("hi", tools=TOOLS, tool_choice="none")
    assert result.tool_calls == ()
    assert not any(markup in result.text for markup in MARKUP)
    assert name != "llama" or '{"name": "weather"' not in result.text


@each_family
def test_tools_and_output_together(name):
    called = saying(name, one_call(name)).generate("hi", tools=TOOLS, output=Person)
    assert (called.text, called.value, called.tool_calls[0].name) == ("", None, "weather")
    answered = saying(name, '{"name": "weather"}').generate("hi", tools=TOOLS, output=Person)
    assert (answered.value, answered.tool_calls) == (Person("weather"), ())


@each_family
@pytest.mark.parametrize("options", [{}, {"tool_choice": "required"}, {"output": Person}], ids=str)
@pytest.mark.filterwarnings("ignore:the result was closed early")
def test_a_call_is_never_closed_early(name, options):
    model = saying(name, one_call(name))
    whole = model.generate("hi", tools=TOOLS, **options)
    refusals = 0
    for budget in range(1, len(whole.tokens), 2):
        try:
            result = model.generate("hi", tools=TOOLS, max_tokens=budget, **options)
        except gbnf.GenerationError:
            refusals += 1
        else:
            assert (result.tool_calls, result.stop_reason) == ((), "out_of_tokens")
            assert "output" in options or result.text == ""
    assert refusals


@each_family
def test_streamed_calls_form_and_leak_nothing(name):
    model = saying(name, "Wait. " + "".join(CALLS[name]))
    chunks = list(model.stream("hi", tools=TOOLS))
    result = chunks[-1].result
    assert result == model.generate("hi", tools=TOOLS)
    assert "".join(chunk.text for chunk in chunks) == "Wait."
    firsts = [chunk.tool_calls[0] for chunk in chunks if chunk.tool_calls]
    assert {"city": "Os"} in [call.arguments for call in firsts]
    assert {call.call_id for call in firsts} == {result.tool_calls[0].call_id}


@each_family
def test_the_next_turn_shows_calls_and_results(name):
    result = saying(name, "".join(CALLS[name])).generate("hi", tools=TOOLS)
    first, second = result.tool_calls
    messages = [
        {"role": "user", "content": "hi"},
        result.message,
        first.reply({"rain": True}),
        second.reply("dry"),
    ]
    text = prompt_text(family(name), json.loads(json.dumps(messages)), tools=TOOLS).replace(" ", "")
    places = [text.index(part.replace(" ", "")) for part in (OSLO, '{"rain": true}', "dry")]
    assert places == sorted(places)
    assert "Acity'sname." in text and "Gettheforecast." in text


def test_the_prompt_keeps_the_order_of_a_schemas_keywords():
    schema = {"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}}
    text = prompt_text(family("llama"), "hi", tools=[{"name": "f", "parameters": schema}])
    assert text.index('"required"') < text.index('"properties"')


def test_llama_takes_its_python_tag_and_one_call_a_message():
    result = saying("llama", "<|python_tag|>" + "".join(CALLS["llama"])).generate("hi", tools=TOOLS)
    first, second = result.tool_calls
    messages = [{"role": "user", "content": "hi"}, result.message, second.reply("dry"), first.reply("wet")]
    text = prompt_text(family("llama"), messages)
    assert result.text == ""
    assert text.index("Oslo") < text.index("wet") < text.index("é") < text.index("dry")


@settings(max_examples=30)
@given(st.sampled_from(list(CALLS)), st.integers(0, 1000), st.sampled_from(["auto", "required"]))
def test_any_logits_give_valid_calls_or_an_error(name, seed, choice):
    schema = {"type": "object", "properties": {"n": {"enum": [1, "<tool_call>"]}}, "required": ["n"]}
    model = scripted_model(family(name), random_logits(family(name), seed))
    try:
        result = model.generate(
            "hi", tools=[{"name": "f", "parameters": schema}], tool_choice=choice, max_tokens=150
        )
    except gbnf.GenerationError as error:
        assert "never closed early" in str(error)
        return
    assert result.tool_calls or choice == "auto"
    for call in result.tool_calls:
        jsonschema.validate(call.arguments, schema)


def test_every_kind_of_tool_with_odd_names_and_clashing_definitions():
    def defining(value):
        return {
            "properties": {"x": {"$ref": "#/$defs/X"}},
            "required": ["x"],
            "$defs": {"X": {"const": value}},
        }

    tools = [
        {"type": "function", "function": {"name": 'say "hi"/1.0', "parameters": defining(1)}},
        {"name": "天気", "description": None, "inputSchema": defining("two")},
        {"type": "function", "name": "auto"},
        {"name": "a", "parameters": {"type": "object"}},
        Refund,
        Person,
    ]
    calls = [('say "hi"/1.0', {"x": 1}), ("天気", {"x": "two"}), ("auto", {}), ("a", {})]
    calls += [("Refund", {"euros": 5}), ("Person", {"name": "Ada"})]
    result = saying("plain", "\n".join(generic(*call) for call in calls)).generate("hi", tools=tools)
    assert [(call.name, call.arguments) for call in result.tool_calls] == calls


def test_five_hundred_tools():
    tools = [{"name": f"tool_{n}", "parameters": {"properties": {"n": {"const": n}}}} for n in range(500)]
    model = saying("plain", "Hm. " + generic("tool_417", {"n": 417}))
    (call,) = model.generate("hi", tools=tools, raw=True).tool_calls
    assert (call.name, call.arguments) == ("tool_417", {"n": 417})


def test_tools_with_a_choice_as_output():
    assert saying("plain", "Blue").generate("hi", tools=TOOLS, output=Literal["Red", "Blue"]).value == "Blue"


def test_a_failing_validator_names_the_tool_and_the_field():
    with pytest.raises(gbnf.GenerationError, match=r"'Refund'.*euros.*unlucky") as caught:
        saying("plain", generic("Refund", {"euros": 13})).generate("hi", tools=[Refund])
    assert "13" in caught.value.text


def opaque(link: type(iter([]))): ...


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"tools": weather}, TypeError, r"tools=\[...\]"),
        ({"tools": [3]}, TypeError, r"tools\[0\] must be a function"),
        ({"tools": [ping, {}]}, ValueError, r"tools\[1\] has no name"),
        ({"tools": [ping, ping]}, ValueError, "already a tool named 'ping'"),
        ({"tools": [opaque]}, gbnf.SchemaError, "tool opaque, parameter 'link'"),
        ({"tools": [{"name": "f", "params": {"properties": {}}}]}, ValueError, "'f'.*not 'params'"),
        ({"tools": [{"name": "f", "parameters": "x"}]}, TypeError, "'f': parameters must be"),
        ({"tools": [{"name": "f", "parameters": {"type": "array"}}]}, gbnf.SchemaError, "'f'.*an object"),
        (
            {"tools": [{"name": "f", "parameters": {"properties": {"age": {"type": "years"}}}}]},
            gbnf.SchemaError,
            "/properties/age.*tool 'f'",
        ),
        ({"tools": TOOLS, "tool_choice": "pong"}, ValueError, "'pong'.*'weather', 'ping'"),
        ({"tools": TOOLS, "tool_choice": 1}, TypeError, "tool_choice must be"),
        ({"tool_choice": "required"}, ValueError, "no tools were given"),
    ],
)
def test_mistakes_are_named(options, kind, message):
    with pytest.raises(kind, match=message):
        saying("plain", "").generate("hi", **options)


def test_a_real_model_calls_a_tool_and_reads_its_result(model):
    def get_weather(city: str):
        """Get the weather in a city."""
        return f"It is snowing in {city}."

    messages = [{"role": "user", "content": "What is the weather in Paris?"}]
    result = model.generate(messages, tools=[get_weather], tool_choice="required")
    (call,) = result.tool_calls
    assert call.arguments == {"city": "Paris"}
    messages += [result.message, call.reply(get_weather(**call.arguments))]
    assert "snow" in model.generate(messages, tools=[get_weather], tool_choice="none", max_tokens=30).text


@pytest.mark.parametrize("start", ['{"type": "function", "name": "', '{"name":"', '{\n  "name": "'])
def test_llamas_other_ways_to_start_a_call_are_calls(start):
    model = saying("llama", f'{start}weather", "parameters": {OSLO}}}')
    chunks = list(model.stream("hi", tools=TOOLS))
    assert "".join(chunk.text for chunk in chunks) == ""
    assert [call.arguments["city"] for call in chunks[-1].result.tool_calls] == ["Oslo"]


@pytest.mark.parametrize("name", ["hermes", "hermes-spelled", "hermes-control"])
def test_a_line_break_after_a_call_does_not_force_another(name):
    result = saying(name, HERMES[0] + "\n").generate("hi", tools=TOOLS)
    assert (result.text, len(result.tool_calls)) == ("", 1)


def test_parameters_outside_properties_are_an_error():
    tool = {"name": "weather", "parameters": {"city": {"type": "string"}}}
    with pytest.raises(ValueError, match=r"'weather'.*'city'.*properties"):
        saying("plain", "").generate("hi", tools=[tool])
