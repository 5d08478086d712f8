"""Small vocabularies with chat templates in the manner of each family of models, and scripted replies."""

import tempfile
from functools import cache
from pathlib import Path
from unittest import mock

import gbnf
from gbnf.chat.request import make_request
from gbnf.options import checked
from gbnf.vocabulary import tokenizer_of
from tests.support import vocabularies
from tests.support.scripted import scripted_model, writes


def _template(calls="", opening="", extra=""):
    listing = "{% if tools %}Tools: {{ tools | tojson }}\n{% endif %}" if calls else ""
    calls = "{% if m.tool_calls %}" + calls + "{% endif %}"
    return (
        f"{extra}{listing}{{% for m in messages %}}<|im_start|>{{{{ m.role }}}}\n{{{{ m.content }}}}{calls}"
        f"<|im_end|>\n{{% endfor %}}<|im_start|>assistant\n{opening}\n"
    )


def _each(call, separator=""):
    call = call.replace("NAME", "{{ c.function.name }}").replace(
        "ARGUMENTS", "{{ c.function.arguments | tojson }}"
    )
    return (
        "{% for c in m.tool_calls %}"
        + call
        + "{{ '' if loop.last else "
        + repr(separator)
        + " }}{% endfor %}"
    )


_HERMES = _each('<tool_call>\n{"name": "NAME", "arguments": ARGUMENTS}\n</tool_call>', "\n")

# name: (template, control tokens, other special tokens)
FAMILIES = {
    "plain": (_template(), [], []),
    "hermes": (_template(_HERMES), [], ["<tool_call>", "</tool_call>"]),
    "hermes-spelled": (_template(_HERMES), [], []),
    "hermes-control": (_template(_HERMES), ["<tool_call>", "</tool_call>"], []),
    "llama": (_template(_each('{"name": "NAME", "parameters": ARGUMENTS}')), ["<|python_tag|>"], []),
    "mistral-list": (
        _template("[TOOL_CALLS][" + _each('{"name": "NAME", "arguments": ARGUMENTS}', ", ") + "]"),
        ["[TOOL_CALLS]"],
        [],
    ),
    "mistral": (_template(_each("[TOOL_CALLS]NAME[ARGS]ARGUMENTS")), ["[TOOL_CALLS]", "[ARGS]"], []),
    "has-think-tokens": (_template(_HERMES), [], ["<think>", "</think>"]),
    "thinks": (_template(_HERMES, extra="{# </think> #}"), [], ["<think>", "</think>"]),
    "thinks-control": (_template(_HERMES, extra="{# </think> #}"), ["<think>", "</think>"], []),
    "thinks-spelled": (_template(_HERMES, extra="{# </think> #}"), [], []),
    "opens-thought": (_template(_HERMES, opening="<think>\n"), [], []),
    "closes-thought": (_template(opening="<think></think>"), [], ["<think>", "</think>"]),
    "inline": ("{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:", [], []),
}


def vocabulary_with(template, control=(), special=()):
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(vocabularies, "CONTROL", [*vocabularies.CONTROL, *control]),
        mock.patch.object(vocabularies, "USER_DEFINED", list(special)),
    ):
        path = Path(folder) / "vocabulary.gguf"
        # The extra pieces straddle the ends of markup.
        vocabularies.sentencepiece_gguf(path, chat_template=template, extra=[">{", ".<", "</"])
        return gbnf.Vocabulary.from_gguf(path)


@cache
def family(name):
    return vocabulary_with(*FAMILIES[name])


def saying(name, reply):
    """A model of the family that wants to write `reply`."""
    return scripted_model(family(name), writes(family(name), reply), n_ctx=8192)


def request_of(prompt, vocabulary, *, projector=None, output=None, **options):
    """What `generate` would hand to the engine."""
    return make_request(prompt, output, checked(options), tokenizer_of(vocabulary), projector)


def prompt_text(vocabulary, prompt, **options):
    """What the model would read, without the spaces that SentencePiece adds after control tokens."""
    text = vocabulary.detokenize(request_of(prompt, vocabulary, **options).prompt)
    return text.replace("|> ", "|>").replace("<s> ", "<s>").removeprefix("<s>")
