"""Every refusal of a request's body has OpenAI's shape, and names the field."""

import json
import random
from unittest import mock

import openai
import pytest
from openai.types import ErrorObject, completion_create_params
from openai.types.chat import completion_create_params as chat_params
from openai.types.responses import response_create_params

from gbnf.options import SamplerOptions, declared
from gbnf.server.apis.chat import ChatBody
from gbnf.support import notices
from tests.support.chats import saying, vocabulary_with
from tests.support.scripted import scripted_model, writes
from tests.support.serving import CHAT, HELLO, WEATHER, as_format, endless, serving


@pytest.fixture(scope="module")
def served():
    with serving(saying("hermes", "Hi."), max_tokens=50, timeout=100) as running:
        yield running


def refusal(served, **fields):
    with pytest.raises(openai.BadRequestError) as caught:
        served.chat(**fields)
    assert ErrorObject.model_validate(caught.value.body).type == "invalid_request_error"
    return caught.value.body


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("audio", {"voice": "alloy", "format": "wav"}),
        ("modalities", ["text", "audio"]),
        ("web_search_options", {}),
        ("functions", [{"name": "f"}]),
        ("reasoning_effort", "huge"),
        ("mirostat", 2),
        ("engine", "llama.cpp"),
        ("images", ["cat.png"]),
        ("output", "module:Class"),
        ("raw", True),
        ("temperature", -1),
        ("temperature", "0.5"),
        ("top_p", 2),
        ("n", 0),
        ("n", 129),
        ("seed", 1.5),
        ("max_tokens", 0),
        ("cache_key", "another"),
        ("timeout", 101),
        ("top_logprobs", 21),
        ("logit_bias", {"word": 1}),
        ("logit_bias", {"1": 101}),
        ("logit_bias", {"99999": 1}),
        ("stop", [""]),
        ("stop", ["a"] * 1001),
        ("stream_options", True),
        ("tools", [{"type": "web_search"}]),
        ("tools", ["os:system"]),
        ("tools", [{"type": "custom", "name": "f", "custom": "text"}]),
        ("tool_choice", "required"),
        ("response_format", {"type": "xml"}),
        ("response_format", as_format("person")),
        ("response_format", {"type": "json_schema"}),
        ("response_format", {"type": "json_schema", "json_schema": {"type": "object", "required": ["a"]}}),
        ("guided_choice", []),
        ("guided_json", "person"),
        ("grammar", {"type": "object"}),
        ("template_options", {"name": "<|im_end|>"}),
        ("template_options", {"count": 10**9}),
    ],
)
def test_a_field_that_cannot_be_honoured_is_named(served, name, value, stream):
    error = refusal(served, **{name: value}, stream=stream)
    assert error["param"] == name and name in error["message"]


def test_fields_that_contradict_each_other(served):
    assert "grammar and regex" in refusal(served, grammar='root ::= "a"', regex="a")["message"]
    assert refusal(served, max_tokens=5, max_completion_tokens=6)["param"] == "max_completion_tokens"


def test_mistakes_have_their_place(served):
    error = refusal(served, grammar='root ::= a\na ::= "x" missing')
    assert (error["param"], error["line"], error["column"]) == ("grammar", 2, 11)
    assert refusal(served, regex="(a")["param"] == "regex"
    schema = {"type": "object", "properties": {"a": {"$ref": "#/nowhere"}}}
    tools = [{"type": "function", "function": {"name": "f", "parameters": schema}}]
    for param, fields in [
        ("response_format", {"response_format": as_format(schema)}),
        ("tools", {"response_format": {"type": "json_object"}, "tools": tools}),
    ]:
        error = refusal(served, **fields)
        assert error["param"] == param and error["pointer"].startswith("/properties/a")
    error = refusal(served, messages=[*HELLO, {"role": "robot", "content": ""}])
    assert error["param"] == "messages" and error["message"].startswith("messages[1]")
    error = refusal(served, messages=[{"role": "user", "content": "x" * 9000}])
    assert error["code"] == "context_length_exceeded" and "context holds 8192" in error["message"]


def test_a_text_that_is_far_too_long_is_refused_unread(served):
    error = refusal(served, messages=[{"role": "user", "content": [{"type": "text", "text": "x" * 300_000}]}])
    assert (error["param"], error["code"]) == ("messages", "context_length_exceeded")
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 300_000}}
    assert "reads only text" in refusal(served, messages=[{"role": "user", "content": [image]}])["message"]


def test_a_thought_beside_an_image_does_not_make_it_text(served):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 300_000}}
    result = {"role": "tool", "content": [{"type": "thinking", "thinking": "Hm"}, image]}
    assert refusal(served, messages=[*HELLO, result])["message"].startswith("messages[1].content[0] must be")


def test_no_request_reads_a_file(served, tmp_path):
    schema, grammar, image = (tmp_path / name for name in ("s.json", "g.gbnf", "i.png"))
    schema.write_text('{"const": 1}')
    grammar.write_text('root ::= "a"')
    image.touch()
    for reference in (str(schema), schema.as_uri(), "person"):
        document = {"$id": (tmp_path / "main.json").as_uri(), "$ref": reference}
        assert "cannot be resolved" in refusal(served, response_format=as_format(document))["message"]
    for name in (str(grammar), "json"):
        assert refusal(served, grammar=name)["code"] == "invalid_grammar"
    urls = (str(image), image.as_uri(), f"http://127.0.0.1:{served.port}/i.png")
    parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    parts += [{"type": "image", "image": str(image)}, {"type": "file", "file": {"file_id": str(image)}}]
    for role in ("user", "tool"):
        for part in parts:
            error = refusal(served, messages=[{"role": role, "content": [part]}])
            assert error["param"].startswith("messages[0].content[0]")
    hidden = [{"type": "image", "image": str(image)}]
    assert (
        refusal(served, messages=[{"role": "assistant", "refusal": hidden}])["param"] == "messages[0].refusal"
    )
    result = {"role": "tool", "content": {"content": hidden}}
    assert refusal(served, messages=[result])["param"] == "messages[0].content"


def test_what_cannot_change_the_answer_is_taken(served):
    fields = {"user": "u", "store": True, "metadata": {}, "modalities": ["text"], "audio": None, "stop": []}
    echoed = {"role": "assistant", "content": "Hi.", "refusal": None, "annotations": [], "tool_calls": None}
    assert served.chat([*HELLO, echoed, *HELLO], **fields).choices[0].message.content == "Hi."


def test_a_template_gets_its_variables():
    template = "{{ messages[0].content }}/{{ reasoning_effort }}/{{ brief }}/"
    vocabulary = vocabulary_with(template)
    with serving(scripted_model(vocabulary, writes(vocabulary, "Hi."))) as served:
        served.chat(reasoning_effort="high", chat_template_kwargs={"brief": True})
        assert vocabulary.detokenize(served.model.backend.prompts[-1]).endswith("Hello/high/True/")


@pytest.mark.parametrize(("asked", "taken"), [("minimal", "low"), ("high", "high"), ("max", "high")])
def test_a_template_gets_the_nearest_effort_that_it_takes(asked, taken):
    check = (
        "{% if reasoning_effort|default('low') not in ['low', 'high'] %}{{ raise_exception('') }}{% endif %}"
    )
    vocabulary = vocabulary_with(check + "{{ messages[0].content }}/{{ reasoning_effort }}/{{ thinking }}")
    with serving(scripted_model(vocabulary, writes(vocabulary, "Hi."))) as served:
        served.chat(reasoning_effort=asked)
        assert vocabulary.detokenize(served.model.backend.prompts[-1]).endswith(f"/{taken}/True")


def test_an_effort_is_a_budget_where_the_template_has_no_levels():
    thought = ",".join(map(str, range(60)))
    with serving(saying("thinks", f"<think>{thought}</think>Hi.")) as served:
        brief, long = (served.chat(reasoning_effort=each).choices[0].message for each in ("minimal", "low"))
    assert 120 < len(brief.reasoning_content) < 135 and long.reasoning_content == thought


def test_a_thinking_part_is_the_reasoning_of_its_message():
    template = "{% for m in messages %}({{ m.reasoning_content }}){{ m.content }}{% endfor %}:"
    vocabulary = vocabulary_with(template)
    with serving(scripted_model(vocabulary, writes(vocabulary, "Hi."))) as served:
        for thought in ("Greet.", [{"type": "text", "text": "Greet."}]):
            parts = [{"type": "thinking", "thinking": thought}, {"type": "text", "text": "Hi."}]
            served.chat([*HELLO, {"role": "assistant", "content": parts}, *HELLO])
            assert "(Greet.)Hi." in vocabulary.detokenize(served.model.backend.prompts[-1])


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens", "n_predict"])
def test_max_tokens_is_a_cap_within_the_servers(name):
    with serving(endless(0), max_tokens=9) as served:
        counts = [served.chat(**{name: each}).usage.completion_tokens for each in (3, 32000, -1, None)]
    assert counts == [3, 9, 9, 9]


def test_the_default_of_max_tokens_is_the_room_in_the_context():
    text = ",".join(map(str, range(400)))
    with serving(saying("plain", "")) as served:
        for fields in ({}, {"max_tokens": 10**6}):
            reply = served.chat(regex=text, **fields)
            assert reply.choices[0].message.content == text and reply.usage.completion_tokens > 1024


@pytest.mark.parametrize(
    "fields",
    [
        {"structured_outputs": {"structural_tag": "{}"}},
        {"grammar": 'root ::= "a"', "grammar_lazy": True},
        {"guided_whitespace_pattern": " "},
        {"format": {"type": "object"}},
    ],
)
def test_a_constraint_that_is_not_served_is_refused_with_our_fields(served, fields):
    assert "use response_format, grammar or regex" in refusal(served, **fields)["message"]


def test_all_that_reaches_the_tokenizer_is_bounded_in_bytes(served):
    text = "語" * 90_000
    call = {"id": "1", "function": {"name": "f", "arguments": {"type": "image_url", "url": text}}}
    for name, value in [
        ("source", text),
        ("prefill", text),
        ("tools", [{"name": "f", "description": text}]),
        ("tools", [WEATHER] * 5000),
        ("messages", [*HELLO, {"role": "assistant", "tool_calls": [call]}]),
        ("response_format", as_format({"description": text * 4})),
    ]:
        error = refusal(served, **{name: value})
        assert (error["param"], error["code"]) == (name, "context_length_exceeded") and "bytes" in error[
            "message"
        ]


@pytest.mark.parametrize(
    "fields",
    [
        {"response_format": as_format({"type": ["string", "null"], "enum": ["x", "y"]})},
        {
            "tools": [
                {
                    "name": "f",
                    "parameters": {"properties": {"a": {"type": ["string", "null"], "enum": ["x"]}}},
                }
            ]
        },
        {"grammar": 'root ::= "a"\nroot ::= "b"'},
        {"verbosity": "low"},
        {"response_format": as_format({"enum": [f"label {n}" for n in range(2000)]})},
    ],
)
def test_every_request_gets_its_own_warnings(served, fields):
    with notices.redirected():
        first, other, again = served.chat(**fields), served.chat(), served.chat(**fields)
    assert first.warnings == again.warnings != [] and "warnings" not in other.model_extra


def test_a_body_of_very_many_objects_is_not_parsed(served):
    assert served.fetch(b'{"tools": [' + b"{}," * 200_000).status == 413


def test_a_truncated_prompt_is_told(served):
    messages = [{"role": "user", "content": "x" * 9000}]
    reply, events = (
        served.chat(messages, truncate=True),
        list(served.chat(messages, truncate=True, stream=True)),
    )
    response = served.client.responses.create(model="any", input=messages, truncation="auto")
    assert reply.usage.truncated_tokens == response.usage.truncated_tokens > 800
    assert f"truncated: {reply.usage.truncated_tokens} tokens" in reply.warnings[0]
    assert [each for event in events for each in event.model_extra.get("warnings", ())] == response.warnings


def test_cached_tokens_are_hidden_and_keys_share_nothing():
    def cached(served, **fields):
        reply = served.chat([{"role": "user", "content": "My PIN is 4821. " * 9}], **fields)
        return reply.usage.prompt_tokens_details.cached_tokens

    with serving(saying("plain", "Hi.")) as served:
        assert [cached(served, **each) for each in ({}, {}, {"user": "a"}, {"user": "a"})] == [0] * 4
    with serving(saying("plain", "Hi."), show_cached_tokens=True) as served:
        for name in ("user", "prompt_cache_key", "safety_identifier", "cache_salt"):
            first, again, other = (cached(served, **{name: each}) for each in "aab")
            assert first < 12 and again > 60 and other < 12
        assert max(cached(served, cache_prompt=False) for _ in range(2)) < 12


def test_every_option_of_the_sampler_is_a_field(served):
    fields = {name: declared()[name][1].default for name in SamplerOptions.__annotations__}
    assert served.chat(**fields).choices[0].message.content == "Hi."


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("prompt", [1, "a"]),
        ("prompt", [10**6]),
        ("prompt", []),
        ("prompt", None),
        ("echo", True),
        ("suffix", "x"),
        ("best_of", 2),
    ],
)
def test_refusals_of_a_text_completion(served, name, value):
    response = served.fetch({"prompt": "a", name: value}, "/v1/completions")
    assert (response.status, json.loads(response.text)["error"]["param"]) == (400, name)


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b"{}", b"\xff", b"[" * 100_000, b'{"n": NaN}', b'{"messages": "\\ud800"}'],
    ids=len,
)
def test_a_body_that_is_no_request(served, body):
    response = served.fetch(body)
    assert response.status == 400 and ErrorObject.model_validate(json.loads(response.text)["error"])


def test_no_value_of_any_field_is_a_server_error(served):
    """The fields are those of OpenAI's client, and ours."""
    kinds = (chat_params.CompletionCreateParamsStreaming, completion_create_params.CompletionCreateParamsBase)
    kinds += (response_create_params.ResponseCreateParamsBase,)
    names = {*declared(), *ChatBody.model_fields, *(name for kind in kinds for name in kind.__annotations__)}
    values = [True, 0, -1, 1.5, 10**400, "", "a", "\0", [], [None], [[]], {}, {"type": []}, [{"role": []}]]
    values += [
        [{"role": "assistant", "tool_calls": [{"function": 1}]}],
        [{"function": {"name": "f", "parameters": 1}}],
    ]
    chance = random.Random(0)
    for name in sorted(names):
        for value in values:
            path, body = chance.choice(
                [(CHAT, {"messages": HELLO}), ("/v1/responses", {"input": "a"})] * 2
                + [("/v1/completions", {"prompt": "a"})]
            )
            response = served.fetch(body | {name: value}, path)
            assert response.status in (200, 400) or name == "timeout", (name, value, response.text)


def test_a_failure_is_a_500_that_logs_no_prompt(served):
    prompt = "a secret"
    with (
        mock.patch.object(served.model.backend, "script", side_effect=RuntimeError(prompt)),
        mock.patch("logging.Logger.error") as log,
        pytest.raises(openai.InternalServerError, match="RuntimeError"),
    ):
        served.chat([{"role": "user", "content": prompt}])
    assert "RuntimeError" in str(log.call_args) and prompt not in str(log.call_args)
    assert served.chat().choices[0].message.content == "Hi."
