"""Formats that a template only describes, and templates that have none."""

import pytest

from tests.support.chats import FAMILIES, prompt_text, saying, vocabulary_with
from tests.support.templates import model_writing, needs_templates, source_of, vocabulary_of


def weather(city: str, days: int = 1):
    """Get the forecast."""


# As SmolLM3's: it lists the tools and shows the format, but leaves out earlier calls.
DESCRIBING = FAMILIES["plain"][0].replace(
    "{% for m in",
    '{% if tools %}{{ tools }} Write:\n<deed>\n{"name": <name>, "arguments": <object>}\n</deed>\n'
    "{% endif %}{% for m in",
)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("", '<deed>\n{"name": "weather", "arguments": {"city": "Oslo", "days": 2}}\n</deed>'),
        *(
            pytest.param(*case, marks=needs_templates)
            for case in [
                (
                    "ibm-granite-granite-3.3-2B-Instruct",
                    '<|tool_call|>[{"name": "weather", "arguments": {"city": "Oslo", "days": 2}}]',
                ),
                ("LFM2-8B-A1B", '<|tool_call_start|>[weather(city="Oslo", days=2)]<|tool_call_end|>'),
                ("LFM2.5-Instruct", '<|tool_call_start|>[weather(city="Oslo", days=2)]<|tool_call_end|>'),
            ]
        ),
    ],
)
def test_a_template_that_lists_tools_but_lays_out_no_calls(name, call):
    source = source_of(name) if name else DESCRIBING
    result = model_writing(source, call).generate("Go.", tools=[weather])
    assert (result.text, result.tool_calls[0].arguments) == ("", {"city": "Oslo", "days": 2})
    messages = [{"role": "user", "content": "Go."}, result.message, result.tool_calls[0].reply("sleet")]
    text = prompt_text(vocabulary_of(source, "spelled"), messages, tools=[weather])
    assert text.index("Get the forecast.") < text.index(call) < text.index("sleet")


def test_a_template_that_lays_out_calls_but_lists_no_tools_has_them_described():
    vocabulary = vocabulary_with(FAMILIES["hermes"][0].replace("{{ tools | tojson }}", ""))
    text = prompt_text(vocabulary, "Go.", tools=[weather])
    assert "Get the forecast." in text and '<tool_call>\n{"name": "function_name"' in text


def test_falling_back_to_the_generic_format_warns():
    source = "{{ tools }}" + FAMILIES["plain"][0]
    with pytest.warns(UserWarning, match="generic.*gbnf inspect"):
        result = model_writing(source, 'function_call: weather({"city": "Oslo"})').generate(
            "Go.", tools=[weather]
        )
    assert result.tool_calls[0].arguments == {"city": "Oslo"}


@pytest.mark.filterwarnings("error")
def test_a_template_that_knows_no_tools_gives_no_warning():
    assert saying("plain", "Hello.").generate("Go.", tools=[weather]).text == "Hello."


@needs_templates
def test_a_notation_that_does_not_read_back_is_not_used():
    source = source_of("GLM-4.7-Flash").replace("if v is not string else v", "if v is not string else v | e")
    with pytest.warns(UserWarning, match="generic"):
        prompt_text(vocabulary_of(source, "spelled"), "Go.", tools=[weather])
