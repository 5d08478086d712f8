"""Checks the formats against the chat templates in llama.cpp's source, found through LLAMA_CPP_SOURCE."""

import os
from pathlib import Path

import pytest

from gbnf.chat.formats import calls as call_formats
from gbnf.chat.template import ChatTemplate
from tests.support.chats import FAMILIES, prompt_text, vocabulary_with

TEMPLATES = Path(os.environ.get("LLAMA_CPP_SOURCE", "llama.cpp")) / "models" / "templates"
needs_source = pytest.mark.skipif(
    not TEMPLATES.is_dir(), reason="LLAMA_CPP_SOURCE is not a llama.cpp checkout"
)

REAL = {
    "NousResearch-Hermes-2-Pro-Llama-3-8B-tool_use": call_formats.HERMES,
    "NousResearch-Hermes-3-Llama-3.1-8B-tool_use": call_formats.HERMES,
    "Qwen-Qwen2.5-7B-Instruct": call_formats.HERMES,
    "Qwen-Qwen3-0.6B": call_formats.HERMES,
    "Qwen-QwQ-32B": call_formats.HERMES,
    "ibm-granite-granite-4.0": call_formats.HERMES,
    "meta-llama-Llama-3.1-8B-Instruct": call_formats.LLAMA_3,
    "meta-llama-Llama-3.2-3B-Instruct": call_formats.LLAMA_3,
    "meta-llama-Llama-3.3-70B-Instruct": call_formats.LLAMA_3,
    "mistralai-Mistral-Nemo-Instruct-2407": call_formats.MISTRAL_LIST,
    "Mistral-Small-3.2-24B-Instruct-2506": call_formats.MISTRAL,
    "mistralai-Ministral-3-14B-Reasoning-2512": call_formats.MISTRAL,
    "unsloth-mistral-Devstral-Small-2507": call_formats.MISTRAL,
    "Qwen3-Coder": call_formats.GENERIC_TAGGED,
    "google-gemma-2-2b-it": call_formats.GENERIC,
    "microsoft-Phi-3.5-mini-instruct": call_formats.GENERIC,
    "HuggingFaceTB-SmolLM3-3B": call_formats.GENERIC,
    "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B": call_formats.GENERIC,
}


def weather(city: str, days: list[int] | None = None, detail=None):
    """Get the forecast."""


def ping(): ...


def call(call_id, city):
    return {"id": call_id, "type": "function", "function": {"name": "weather", "arguments": {"city": city}}}


CONVERSATION = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Oslo or Rome?"},
    {"role": "assistant", "content": "", "tool_calls": [call("a", "Bergen"), call("b", "Milan")]},
    {"role": "tool", "tool_call_id": "a", "content": "sleet"},
    {"role": "tool", "tool_call_id": "b", "content": "haze"},
]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("plain", call_formats.GENERIC),
        ("hermes", call_formats.HERMES),
        ("llama", call_formats.LLAMA_3),
        ("mistral-list", call_formats.MISTRAL_LIST),
        ("mistral", call_formats.MISTRAL),
    ],
)
def test_the_format_is_read_off_the_template(name, expected):
    assert call_formats.format_of(ChatTemplate(FAMILIES[name][0])) == expected


def test_a_template_that_lays_out_calls_but_lists_no_tools_is_not_native():
    source = FAMILIES["hermes"][0].replace("{{ tools | tojson }}", "")
    assert call_formats.format_of(ChatTemplate(source)) == call_formats.GENERIC_TAGGED


@needs_source
@pytest.mark.parametrize("name", REAL)
def test_a_real_template_has_its_format_and_takes_a_whole_exchange(name):
    source = (TEMPLATES / f"{name}.jinja").read_text(encoding="utf-8")
    assert call_formats.format_of(ChatTemplate(source)) == REAL[name]
    text = prompt_text(vocabulary_with(source), CONVERSATION, tools=[weather, ping])
    for words in (
        "Get the forecast.",
        "ping",
        "Be brief.",
        "Oslo or Rome?",
        "Bergen",
        "Milan",
        "sleet",
        "haze",
    ):
        assert words in text
