"""Thoughts and answers in each family's own markup."""

import re
from dataclasses import dataclass

import pytest

from gbnf.chat.formats.derive import format_of
from tests.support.chats import prompt_text
from tests.support.templates import (
    WITH_CALLS,
    laid_out,
    model_writing,
    needs_templates,
    source_of,
    template_in,
    vocabulary_of,
)

pytestmark = needs_templates

ON = {"enable_thinking": True, "thinking": True, "reasoning_effort": "high"}
# What models write whose templates lay out no thought before an answer.
IN_TAGS = "<think>Add them.</think>ANSWER"
WRITTEN = {
    "CohereForAI-c4ai-command-r7b-12-2024-tool_use": (
        "<|START_THINKING|>Add them.<|END_THINKING|><|START_RESPONSE|>ANSWER<|END_RESPONSE|>"
    ),
    "google-gemma-4-31B-it": "<|channel>thought\nAdd them.\n<channel|>ANSWER",
    "HuggingFaceTB-SmolLM3-3B": IN_TAGS,
    "ibm-granite-granite-3.3-2B-Instruct": "<think>Add them.</think><response>ANSWER</response>",
    "Kimi-K2-Thinking": IN_TAGS,
    "LFM2.5-Instruct": IN_TAGS,
    "unsloth-Apriel-1.5": (
        "Here are my reasoning steps:\nAdd them.\n[BEGIN FINAL RESPONSE]\nANSWER\n[END FINAL RESPONSE]"
    ),
    "Apriel-1.6-15b-Thinker-fixed": "Add them.\n[BEGIN FINAL RESPONSE]\nANSWER",
    **dict.fromkeys(
        [
            *("Qwen-QwQ-32B", "NVIDIA-Nemotron-Nano-v2", "llama-cpp-deepseek-r1", "llama-cpp-rwkv-world"),
            *(
                f"deepseek-ai-DeepSeek-{kind}"
                for kind in ("R1-Distill-Llama-8B", "R1-Distill-Qwen-32B", "V3.1")
            ),
        ],
        "Add them.\n</think>\n\nANSWER",
    ),
}
NOT_THINKING = (
    *(
        "command-r-plus",
        "GigaChat",
        "Kimi-K2-Instruct",
        "moonshotai",
        "MiMo",
        "MiniMax-M1",
        "Mistral-",
        "Devstral",
    ),
    *("Hermes", "Qwen2.5", "Qwen3-Coder", "fireworks", "granite-4", "functionary", "meta-llama"),
)
THINKING = sorted(
    {name for name in WITH_CALLS if not any(word in name for word in NOT_THINKING)} | {*WRITTEN}
)


@dataclass
class Sum:
    total: int


def thinking_model(name, answer, tags):
    source = source_of(name)
    message = {"role": "assistant", "content": "ANSWER", "reasoning_content": "Add them."}
    text = WRITTEN.get(name) or laid_out(source, message, (), **ON)[1]
    return model_writing(source, text.replace("ANSWER", answer), tags)


@pytest.mark.parametrize("name", THINKING)
def test_the_thought_ends_up_in_reasoning(name):
    for output, answer, tags in [(None, "Five.", "control"), (Sum, '{"total": 5}', "user-defined")]:
        chunks = list(thinking_model(name, answer, tags).stream("Go.", output=output, template_options=ON))
        result = chunks[-1].result
        assert (result.reasoning, result.text, result.stop_reason) == ("Add them.", answer, "end_of_turn")
        assert "".join(chunk.reasoning for chunk in chunks) == "Add them."
        assert "".join(chunk.text for chunk in chunks) == answer


@pytest.mark.parametrize("name", ["openai-gpt-oss-120b", "Kimi-K3", "google-gemma-4-31B-it", "Cohere2MoE"])
@pytest.mark.parametrize("tags", ["control", "user-defined", "spelled"])
def test_a_budget_closes_the_thought_in_the_familys_markup(name, tags):
    model = thinking_model(name, "5", tags)
    result = model.generate("Go.", output=re.compile("5"), template_options=ON, reasoning_budget=3)
    assert (result.text, result.stop_reason) == ("5", "end_of_turn")
    assert result.reasoning and "Add them".startswith(result.reasoning)


def test_templates_that_do_not_think():
    thinks = {name for name in WITH_CALLS if format_of(template_in(source_of(name))).thinking}
    assert thinks <= set(THINKING)


def test_gpt_oss_opens_its_final_channel_before_a_constrained_answer():
    model = model_writing(source_of("openai-gpt-oss-120b"), "<|channel|>commentary")
    result = model.generate("Go.", output=re.compile("5"))
    assert ("".join(token.text for token in result.tokens), result.reasoning) == (
        "<|channel|>final<|message|>5",
        None,
    )


def test_gpt_oss_may_announce_a_call_and_name_the_tool_after_the_channel():
    reply = (
        "<|channel|>analysis<|message|>Add.<|end|>"
        "<|start|>assistant<|channel|>commentary<|message|>One moment.<|end|>"
        '<|start|>assistant<|channel|>commentary to=functions.Sum <|constrain|>json<|message|>{"total": 5}'
    )
    result = model_writing(source_of("openai-gpt-oss-120b"), reply).generate("Go.", tools=[Sum])
    assert (result.reasoning, result.text, result.tool_calls[0].arguments) == (
        "Add.",
        "One moment.",
        {"total": 5},
    )


@pytest.mark.parametrize(
    ("name", "options", "ending"),
    [
        ("google-gemma-4-31B-it", {}, "<|channel>thought\n<channel|>"),
        ("google-gemma-4-31B-it", {"reasoning_budget": 50}, "<|turn>model\n"),
        ("Qwen3.5-4B", {}, "<think>\n"),
        ("Qwen3.5-4B", {"template_options": {"enable_thinking": False}}, "</think>\n\n"),
        ("Kimi-K3", {"reasoning_budget": 0}, "<|open|>response<|sep|>"),
    ],
)
def test_thinking_is_the_templates_default_unless_asked_for(name, options, ending):
    assert prompt_text(vocabulary_of(source_of(name), "spelled"), "Go.", **options).endswith(ending)


def test_template_options_reach_the_template():
    vocabulary = vocabulary_of(source_of("openai-gpt-oss-120b"), "spelled")
    assert "Reasoning: low" in prompt_text(vocabulary, "Go.", template_options={"reasoning_effort": "low"})


@pytest.mark.parametrize(
    ("name", "default"),
    [
        ("mistralai-Ministral-3-14B-Reasoning-2512", "[THINK]Your thoughts"),
        ("HuggingFaceTB-SmolLM3-3B", "<think> Thought section </think>"),
        ("ibm-granite-granite-4.0", "You are a helpful assistant."),
        ("Qwen-Qwen2.5-7B-Instruct", "You are Qwen"),
        ("moonshotai-Kimi-K2", "You are a helpful assistant"),
        ("Mistral-Small-3.2-24B-Instruct-2506", "You are Mistral Small"),
    ],
)
def test_instructions_follow_the_default_system_message(name, default):
    vocabulary = vocabulary_of(source_of(name), "spelled")
    text = prompt_text(vocabulary, "Go.", output=Sum)
    assert text.index(default) < text.index("total") < text.index("Go.")
    assert default not in prompt_text(vocabulary, "Go.", output=Sum, system="Be brief.")
