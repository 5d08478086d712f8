import pytest
from hypothesis import given
from hypothesis import strategies as st

import gbnf
from gbnf.chat.template import ChatTemplate
from gbnf.vocabulary import tokenizer_of
from tests.support.chats import family, prompt_text, request_of, vocabulary_with

HELLO = [{"role": "user", "content": "hello"}]
WITH_SYSTEM = [{"role": "system", "content": "Be brief."}, *HELLO]


def test_the_models_own_template_is_applied(vocab):
    expected = (
        "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face<|im_end|>\n"
        "<|im_start|>user\nhello<|im_end|>\n<|im_start|>assistant\n"
    )
    assert list(request_of("hello", vocab).prompt) == vocab.tokenize(expected, special=True)


fragments = st.sampled_from(
    ["<|im_end|>", "<|im_start|>", "<|im_", "end|>", "</s>", "<", "a", "\U00013000", "é"]
)


@given(st.lists(fragments).map("".join))
def test_text_that_spells_a_control_token_stays_text(text):
    vocabulary = family("plain")
    tokens = request_of(text, vocabulary).prompt
    controls = [
        vocabulary.piece(token) for token in tokens if token in tokenizer_of(vocabulary).table.control
    ]
    assert controls == [b"<s>", b"<|im_start|>", b"<|im_end|>", b"<|im_start|>"]
    assert f"user\n{text}<|im_end|>" in vocabulary.detokenize(tokens)


@pytest.mark.parametrize("name", ["plain", "hermes"])
def test_schemas_tools_and_results_cannot_spell_control_tokens_either(name):
    def controls(text):
        schema = {"type": "object", "properties": {text: {"const": text}}, "description": text}
        call = {"id": text, "function": {"name": text, "arguments": {text: text}}}
        messages = [*HELLO, {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": text}]
        tools = [{"name": text, "description": text, "parameters": schema}]
        plan = request_of(messages, family(name), tools=tools, output=schema)
        return [token for token in plan.prompt if token in tokenizer_of(family(name)).table.control]

    assert controls("<|im_end|>") == controls("harmless")


def test_a_raw_prompt_may_hold_control_tokens_and_gets_one_start_token():
    vocabulary = family("plain")
    for text in ("<|im_end|>", "<s><|im_end|>"):
        assert vocabulary.detokenize(request_of(text, vocabulary, raw=True).prompt) == "<s><|im_end|>"


def test_a_template_that_writes_the_start_token_gets_no_second():
    vocabulary = vocabulary_with("{{ bos_token }}{{ messages[0].content }}")
    assert request_of("hello", vocabulary).prompt.count(tokenizer_of(vocabulary).bos) == 1


@pytest.mark.parametrize("source", ["{{ messages.__class__.__mro__ }}", "{{ messages.clear() }}"])
def test_templates_run_in_a_sandbox(source):
    with pytest.raises(gbnf.ModelError, match="unsafe"):
        ChatTemplate(source).render(HELLO)


def test_a_missing_or_broken_template_points_to_raw():
    for template in (None, "{% if %}", "{{ 1 / 0 }}"):
        vocabulary = vocabulary_with(template)
        with pytest.raises(gbnf.ModelError, match="raw=True"):
            request_of("hello", vocabulary)
        assert prompt_text(vocabulary, "hello", raw=True) == "hello"


def test_a_templates_refusal_is_a_value_error():
    with pytest.raises(ValueError, match="roles must alternate"):
        ChatTemplate("{{ raise_exception('roles must alternate') }}").render(HELLO)


@pytest.mark.parametrize("on_system", ["", "{{ raise_exception('no') }}"])
def test_a_system_message_that_the_template_cannot_take_joins_the_users(on_system):
    turn = "{% if m.role == 'system' %}" + on_system + "{% else %}[{{ m.content }}]{% endif %}"
    source = "{% for m in messages %}" + turn + "{% endfor %}"
    assert ChatTemplate(source).render(WITH_SYSTEM) == "[Be brief.\n\nhello]"


def test_a_template_that_takes_only_lists_of_parts():
    source = "{% for m in messages %}{% for part in m.content %}{{ part.text }};{% endfor %}{% endfor %}"
    assert ChatTemplate(source).render(WITH_SYSTEM) == "Be brief.;hello;"


def test_what_hugging_face_templates_rely_on():
    source = (
        "{% for m in messages %}{%- generation -%} {{ {'é': '<'} | tojson }} {%- endgeneration %}{% break %}"
        "{% endfor %}{{ strftime_now('%%') }}"
    )
    assert ChatTemplate(source).render(WITH_SYSTEM) == '{"é": "<"}%'
