"""The chat templates in llama.cpp's source, found through LLAMA_CPP_SOURCE, and what they lay out."""

import os
import re
from functools import cache
from pathlib import Path

import pytest

from gbnf.chat.template import compiled_template
from tests.support.chats import vocabulary_with
from tests.support.scripted import scripted_model, writes

FOLDER = Path(os.environ.get("LLAMA_CPP_SOURCE", "llama.cpp")) / "models" / "templates"
needs_templates = pytest.mark.skipif(
    not FOLDER.is_dir(), reason="LLAMA_CPP_SOURCE is not a llama.cpp checkout"
)

WITHOUT_CALLS = (
    *("-tts", "Qwen3-ASR", "rwkv-world", "gemma-2", "translategemma", "Phi-3.5"),
    *("SmolLM3", "LFM2-8B", "LFM2.5-Instruct", "granite-3.3"),
)
WITH_CALLS = [
    path.stem for path in sorted(FOLDER.glob("*.jinja")) if not any(w in path.stem for w in WITHOUT_CALLS)
]

_TAG = re.compile(r"<[^<>\s=']{3,}>|\[/?[A-Z_]{4,}\]|｜DSML｜|\]<\]minimax\[>\[")
# A model writes its end token where the template has one of these.
_END_OF_TURN = re.compile(
    r"\s*(</s>|<\|(im_end|end_of_text|eot_id|eom_id|eot|call|calls|return|END_OF_TURN_TOKEN|end_of_msg|role_end"
    r"|ifm\|im_end|content_model_end_sampling)\|>|<seed:eos>|<end_of_sentence>|\[e~\[|<SPECIAL_12>|<sep>|</assistant>"
    r"|<.end.of.sentence.>|<.hy_eos.*|<\|tool_response>|<turn\|>|<\|message_sep\|>\s*$|<\|end\|>\s*(</s>|$)"
    r"|<\|START_OF_TURN_TOKEN\|>).*",
    re.DOTALL,
)


@cache
def source_of(name):
    return (FOLDER / f"{name}.jinja").read_text(encoding="utf-8")


def template_in(source):
    return compiled_template(source, "<s>", "</s>")


@cache
def vocabulary_of(source, tags):
    """A small vocabulary that has the template's tags as "control" or "user-defined" tokens, or "spelled"."""
    # By `<|tool_response>` and `<|flush|>`, llama.cpp decides whether `</s>` and `<|end|>` end a turn.
    known = {"<s>", "</s>", "<|im_start|>", "<|im_end|>", "<|tool_response>"}
    found = sorted({*_TAG.findall(source), "<|flush|>"} - known)
    return vocabulary_with(source, found * (tags == "control"), found * (tags == "user-defined"))


def laid_out(source, message, tools, **variables):
    """For a reply to "Go.": the end of the prompt that the template drops, and what the model must write."""
    template = template_in(source)
    question = {"role": "user", "content": "Go."}
    prompt = template.render([question], tools=tools, variables=variables).rpartition("Go.")[2]
    whole = template.try_render([question, message], tools=tools, variables=variables, prompts=False)
    whole = whole.rpartition("Go.")[2]
    pieces = (re.findall(rf"{_TAG.pattern}|.", text, re.DOTALL) for text in (prompt, whole))
    shared = "".join(os.path.commonprefix(list(pieces)))  # noqa: RUF071
    if "Write 'Action:'" in prompt:  # Command R+ has a system message before the reply, and after it.
        shared = whole.partition("\nAction:")[0]
    return prompt[len(shared) :], _END_OF_TURN.sub("", whole[len(shared) :]).rstrip("\n")


def model_writing(source, text, tags="user-defined"):
    vocabulary = vocabulary_of(source, tags)
    return scripted_model(vocabulary, writes(vocabulary, text), n_ctx=32768)
