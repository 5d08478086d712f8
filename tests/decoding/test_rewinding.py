"""Whatever a model wants, decoding ends, the result is valid, and a stream adds up to it."""

import random
import warnings
import zlib

import jsonschema
import numpy as np
import pytest

import gbnf
from gbnf.decoding.transcript import Edit, Entry, Transcript
from gbnf.vocabulary import tokenizer_of
from tests.support.chats import family
from tests.support.scripted import random_logits, scripted_model
from tests.support.templates import needs_templates, source_of, vocabulary_of
from tests.support.tiny_models import KINDS, tiny_model

QUOTE = {"type": "string", "x-quote": True}
PROPERTIES = {
    "a": QUOTE | {"type": ["string", "null"]},
    "b": {"type": "array", "items": QUOTE},
    "c": {"type": ["integer", "null"], "minimum": 21},
    "d": {"type": "string", "maxLength": 12},
    "e": {"type": "array", "items": {"enum": ["x", "xy", "y"]}, "maxItems": 2},
    "f": QUOTE,
}
SCHEMA = {"type": "object", "properties": PROPERTIES, "required": [*"abcde"], "additionalProperties": False}
PROMPT = 'a nullable column of Ann, 9, in C:\\new or 27" wide'
WISHES = [
    '"',
    '"null"',
    "null",
    '"Ann"',
    '"ann"',
    '"Zed"',
    "nullable",
    "9",
    "09",
    ",",
    ", ",
    "]",
    "}",
    "\\n",
    "\n",
    " of",
]


def hostile(vocabulary, seed):
    """Wants pieces of values, in an order that depends on the seed and on the last few tokens only."""
    noise, tokenizer = random_logits(vocabulary, seed, scale=1.0), tokenizer_of(vocabulary)
    wishes = [tokenizer.tokenize_continuation(wish.encode()) for wish in WISHES]

    def script(prompt, reply):
        logits = noise(prompt, reply).copy()
        chance = random.Random(zlib.crc32(repr([seed, reply[-(1 + seed % 5) :]]).encode()))
        for rank, wish in enumerate(chance.sample(wishes, 5)):
            logits[wish[0]] += 20 - rank
        for wish in wishes:
            for done in range(1, len(wish)):
                logits[wish[done]] += 15 * done * (reply[-done:] == wish[:done] and chance.random() < 0.8)
        return logits

    return script


def options_of(seed):
    return {
        "engine": ["numpy", "llama.cpp"][seed % 2],
        "fast_forward": seed % 3 > 0,
        "temperature": seed % 4 // 3,
        "seed": seed,
        "logprobs": seed % 5 == 0,
        "confidence": True,
    }


def outcome(model, **options):
    """The result that the stream adds up to, or None for a clear error."""
    text, arguments = "", ""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for chunk in model.stream(PROMPT, **options):
                text = "" if chunk.restarted else text
                text += chunk.text
                latest = chunk.tool_calls[0].arguments_json if chunk.tool_calls else ""
                assert latest.startswith(arguments) or chunk.restarted
                arguments = latest
    except gbnf.GenerationError as error:
        assert isinstance(error, gbnf.MismatchError) or "tokens ran out" in str(error)
        return None
    assert text == chunk.result.text
    return chunk.result


def check(value):
    jsonschema.validate(value, SCHEMA)
    assert all(quote in PROMPT for quote in [value["a"] or "", *value["b"], value.get("f", "")])


@pytest.mark.parametrize("backend", [{}, {"can_rewind": False}, {"n_batch": 7}], ids=str)
def test_a_hostile_model_gives_valid_json(backend):
    vocabulary, valid = family("plain"), 0
    for seed in range(12):
        model = scripted_model(vocabulary, hostile(vocabulary, seed), **backend)
        if result := outcome(model, output=SCHEMA, max_tokens=60 + 9 * seed, **options_of(seed)):
            check(result.value)
            valid += 1
    assert valid >= 9


@needs_templates
@pytest.mark.parametrize(
    "name",
    [
        *(
            "Qwen-Qwen3-0.6B",
            "Qwen3.5-4B",
            "GLM-4.7-Flash",
            "deepseek-ai-DeepSeek-V4",
            "MiniMax-M3",
            "Kimi-K3",
        ),
        *("google-gemma-4-31B-it", "LFM2.5-8B-A1B", "Cohere2MoE", "Mistral-Small-3.2-24B-Instruct-2506"),
    ],
)
def test_a_hostile_model_ends_in_every_call_notation(name):
    tools = [{"name": "f", "parameters": SCHEMA}]
    for seed in range(3):
        vocabulary = vocabulary_of(source_of(name), ["control", "user-defined"][seed % 2])
        model = scripted_model(vocabulary, hostile(vocabulary, seed), n_ctx=8192)
        options = {"tool_choice": "required", "parallel_tool_calls": False, "reasoning_budget": 0}
        if result := outcome(model, tools=tools, max_tokens=400, **options, **options_of(seed)):
            check(result.tool_calls[0].arguments)


@pytest.mark.parametrize("engine", ["numpy", "llama.cpp"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_rewound_reply_has_the_logits_of_a_fresh_one(tmp_path, kind, engine):
    path = tiny_model(tmp_path, kind)
    number = {"type": "integer", "minimum": 1000, "maximum": 5000}
    schema = {"type": "object", "properties": dict.fromkeys("ab", number), "required": [*"ab"]}
    bias = {5 + ord(digit): 30 for digit in "123456789"}  # So it looks ahead at an endless number.
    options = {"output": schema, "engine": engine, "top_logprobs": 3, "reasoning_budget": 0, "raw": True}
    with gbnf.load(path, n_threads=1, n_ctx=512) as model, gbnf.load(path, n_threads=1, n_ctx=512) as fresh:
        for prompt in ("Go on. " * 12, "Again. " * 12):
            ids = model.vocabulary.tokenize(prompt)
            result = model.generate(ids, logit_bias=bias, **options)
            for index in range(3, len(result.tokens), 4):
                fresh_ids = [*ids, *(token.id for token in result.tokens[:index])]
                [token] = fresh.generate(
                    fresh_ids, raw=True, max_tokens=1, top_logprobs=3, logit_bias=bias
                ).tokens
                logprobs = [
                    [top.logprob for top in each.top_logprobs] for each in (token, result.tokens[index])
                ]
                assert np.allclose(*logprobs, atol=0.02)
            assert result.usage.decodes > len(result.tokens)


def test_only_a_few_rewinds_may_fail_to_get_further():
    transcript, edit = Transcript([b"a", b"b"], None), Edit(0, [1], 0, [1])
    rewinds = 0
    while transcript.may_rewind(edit):
        transcript.rewind(edit, [Entry(forced=True)], None)
        rewinds += 1
        assert rewinds < 99
    assert transcript.may_rewind(Edit(0, [1, 1], 0, [1, 1]))
