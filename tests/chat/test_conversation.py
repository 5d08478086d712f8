"""Conversations as other programs write them."""

import base64

import pytest
from mcp import types as mcp

import gbnf
from tests.chat.test_messages import WidthProjector, png
from tests.support.chats import FAMILIES, family, prompt_text, request_of, saying, vocabulary_with

ASK = {"role": "user", "content": "Weather?"}
CALL = gbnf.ToolCall("a", "weather", {})


def calling(*ids):
    return {"role": "assistant", "tool_calls": [{"id": each, "name": f"tool_{each}"} for each in ids]}


def shown(messages, name="hermes", **options):
    return prompt_text(family(name), messages, **options)


def test_a_developers_message_joins_the_system_message():
    messages = [{"role": "system", "content": "One."}, {"role": "developer", "content": "Two."}, ASK]
    assert shown(messages).startswith("<|im_start|>system\nOne.\n\nTwo.<|im_end|>")


@pytest.mark.parametrize("name", ["plain", "hermes"])
def test_a_user_may_speak_after_a_result_where_roles_must_alternate(name):
    demand = (
        "{% for m in messages if m.role in ('user', 'assistant') and not m.tool_calls %}"
        "{% if (m.role == 'user') != (loop.index0 % 2 == 0) %}{{ raise_exception('alternate') }}{% endif %}"
        "{% endfor %}"
    )
    messages = [ASK, calling("a"), CALL.reply("sleet"), {"role": "user", "content": "And Rome?"}]
    text = prompt_text(vocabulary_with(demand + FAMILIES[name][0]), messages)
    assert text.index("tool_a") < text.index("sleet") < text.index("And Rome?")


def test_openais_older_function_messages():
    call = {"role": "assistant", "content": None, "function_call": {"name": "tool_a", "arguments": "{}"}}
    older = [ASK, call, {"role": "function", "name": "tool_a", "content": "sleet"}]
    assert shown(older) == shown([ASK, calling("a"), CALL.reply("sleet")])


@pytest.mark.parametrize(
    "refusal", [{"content": [{"type": "refusal", "refusal": "No."}]}, {"content": None, "refusal": "No."}]
)
def test_a_refusal_is_the_assistants_text(refusal):
    assert "assistant\nNo.<|im_end|>" in shown([ASK, {"role": "assistant", **refusal}, ASK])


def test_a_thought_kept_in_the_text_of_a_reply_is_not_shown_as_its_answer():
    assert "assistant\nRain.<" in shown(
        [ASK, {"role": "assistant", "content": "<think>Hm.</think>Rain."}, ASK], "thinks"
    )


def test_results_find_their_calls_by_id_and_else_in_order():
    results = [{"role": "tool", "tool_call_id": "b", "content": "haze"}, {"role": "tool", "content": "sleet"}]
    assert "tool_a returned: sleet\ntool_b returned: haze" in shown(
        [ASK, calling("a", "b"), *results], "plain"
    )


@pytest.mark.parametrize("before", [[ASK], [ASK, calling("b", "c")]])
def test_an_unknown_call_id_is_an_error(before):
    with pytest.raises(ValueError, match=rf"prompt\[{len(before)}\] has the tool_call_id 'a'"):
        shown([*before, CALL.reply("sleet")])


@pytest.mark.parametrize("nested", [True, False])
@pytest.mark.parametrize(("mode", "called"), [("auto", []), ("required", ["b"])])
def test_allowed_tools(nested, mode, called):
    allowed = {"mode": mode, "tools": [{"type": "function", "function": {"name": "b"}}]}
    choice = {"type": "allowed_tools", **({"allowed_tools": allowed} if nested else allowed)}
    options = {"tools": [{"name": "a"}, {"name": "b"}], "tool_choice": choice, "parallel_tool_calls": False}
    assert [call.name for call in saying("hermes", "No.").generate("Go.", **options).tool_calls] == called
    wanting_a = saying("hermes", '<tool_call>\n{"name": "a", "arguments": {}}\n</tool_call>')
    assert [call.name for call in wanting_a.generate("Go.", **options).tool_calls] == ["b"]


def test_an_exception_tells_the_model_that_the_tool_failed():
    assert CALL.reply(KeyError("Oslo"))["content"] == "The tool failed. KeyError: 'Oslo'"


def test_the_mcp_sdks_tools():
    schema = {"type": "object", "properties": {"city": {"const": "Oslo"}}, "required": ["city"]}
    tool = mcp.Tool(name="weather", inputSchema=schema)
    result = saying("hermes", "").generate("Go.", tools=[tool], tool_choice="required")
    assert result.tool_calls[0].arguments == {"city": "Oslo"}


SLEET = mcp.TextContent(type="text", text="sleet")
NOTE = mcp.EmbeddedResource(type="resource", resource=mcp.TextResourceContents(uri="file:///a", text="cold"))


@pytest.mark.parametrize(
    ("result", "content"),
    [
        (mcp.CallToolResult(content=[SLEET, NOTE]), "sleet\ncold"),
        (mcp.CallToolResult(content=[SLEET]).model_dump(by_alias=True), "sleet"),
        (mcp.CallToolResult(content=[SLEET], isError=True), "The tool failed. sleet"),
        (mcp.CallToolResult(content=[], structuredContent={"mm": 3}), '{"mm": 3}'),
        ([SLEET], "sleet"),
        ({"content": [1]}, '{"content": [1]}'),
    ],
)
def test_the_mcp_sdks_results(result, content):
    assert CALL.reply(result)["content"] == content
    assert f"tool\n{content}<" in shown([ASK, calling("a"), {"role": "tool", "content": result}])


def test_an_image_in_an_mcp_result_is_shown():
    image = mcp.ImageContent(type="image", data=base64.b64encode(png(7)).decode(), mimeType="image/png")
    messages = [ASK, calling("a"), CALL.reply(mcp.CallToolResult(content=[SLEET, image]))]
    prompt = request_of(messages, family("hermes"), projector=WidthProjector()).prompt
    assert [item.width for item in prompt if not isinstance(item, int)] == [7]


@pytest.mark.parametrize(
    ("given", "kind", "message"),
    [({"messages": []}, ValueError, "cannot set 'messages'"), ("low", TypeError, "must be a dict")],
)
def test_wrong_template_options(given, kind, message):
    with pytest.raises(kind, match=message):
        shown([ASK], template_options=given)
