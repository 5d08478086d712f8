"""Frames, examples, prefill, retries and truncation."""

import re
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, BaseModel, Field

import gbnf
from tests.support.chats import family, prompt_text, saying
from tests.support.scripted import random_logits, scripted_model, writes


class Line(BaseModel):
    item: gbnf.Quote
    price: Decimal = Field(alias="unit price")
    day: date | None = None


@pytest.mark.parametrize(
    ("output", "text"),
    [(int, "8"), (str, '"a}"'), (list[dict], '[{"a": {}}]'), (bool, "true"), (Literal["a}"], '"a}"')],
)
@pytest.mark.parametrize(
    ("name", "opening"), [("plain", " "), ("thinks", '<think>Hm</think>\n\n{"answer": ')]
)
def test_a_bare_value_is_asked_for_in_a_record_and_comes_without_it(output, text, name, opening):
    shown = prompt_text(family(name), "hi", output=output)
    assert '{"answer": ' in shown
    assert shown.endswith('{"answer":') == (name == "plain")
    chunks = list(saying(name, f"{opening}{text}}}").stream("hi", output=output))
    assert "".join(chunk.text for chunk in chunks) == chunks[-1].result.text == text


@pytest.mark.parametrize(
    "options", [{"output": Line}, {"output": int, "raw": True}, {"output": re.compile("1")}]
)
def test_objects_raw_prompts_and_grammars_have_no_frame(options):
    assert "answer" not in prompt_text(family("plain"), "hi", **options)


def test_a_real_model_gives_a_bare_number(model):
    assert model.generate("The box holds 17 chairs. How many chairs does it hold?", output=int).value == 17


@pytest.mark.parametrize(
    "value",
    [
        Line(item="Té", day=date(2025, 1, 2), **{"unit price": Decimal("1.50")}),
        {"day": "2025-01-02", "unit price": Decimal("1.50"), "item": "Té"},
    ],
)
def test_examples_are_earlier_exchanges_as_the_grammar_would_write_them(value):
    shown = prompt_text(family("plain"), "Milk", output=Line, system="Read.", examples=[("Té, 1.50", value)])
    answer = '{"item": "Té", "unit price": 1.50, "day": "2025-01-02"}'
    assert re.findall(r"start\|>(\w+)\n([^<\n]*)", shown)[:4] == [
        ("system", "Read."),
        ("user", "Té, 1.50"),
        ("assistant", answer),
        ("user", "Milk"),
    ]


def test_an_example_in_a_union_has_the_order_of_its_own_member():
    class Fee(BaseModel):
        day: date
        price: Decimal
        reason: str

    class Gift(BaseModel):
        reason: str
        day: date

    value = [Gift(reason="Yule", day=date(2025, 1, 2)), Fee(day=date(2025, 1, 3), price=2, reason="Late")]
    shown = prompt_text(family("plain"), "hi", output=list[Fee | Gift], examples=[("q", value)])
    assert '[{"reason": "Yule", "day": "2025-01-02"}, {"day": "2025-01-03", "price": 2, "reason"' in shown


def test_examples_follow_the_frame_and_the_grammars_layout():
    compact = gbnf.Grammar.from_json_schema({"type": "object"}, whitespace="compact")
    for output, value, text in [
        (int, 3, '{"answer": 3}'),
        (compact, {"a": [1, 2]}, '{"a":[1,2]}'),
        (None, "x", "x"),
    ]:
        assert f"assistant\n{text}<" in prompt_text(
            family("plain"), "hi", output=output, examples=[("q", value)]
        )


@pytest.mark.parametrize(
    ("output", "examples", "words"),
    [
        (int, [("a", 1), ("b", "x")], r"examples\[1\] does not fit"),
        (Line, [("Tea", {"item": "Milk", "unit price": 1})], "quote that is not in its text"),
        (Line, [("Tea", {"item": "Tea", "unit price": 1, "x": 1})], "a key that the schema does not list"),
        (re.compile("a+"), [("q", "b")], "does not allow"),
        (None, [("q", 3)], "must be a string"),
        (int, [("q", object())], "cannot be written as JSON"),
        (int, ["ab"], "must be a pair"),
        (int, {"q": 1}, "list of"),
    ],
)
def test_a_wrong_example_is_named(output, examples, words):
    with pytest.raises((TypeError, ValueError), match=words):
        saying("plain", "").generate("hi", output=output, examples=examples)


def test_examples_are_cached():
    model, examples = saying("plain", "1"), [("one " * 30, 1), ("two " * 30, 2)]
    usage = [model.generate(text, output=int, examples=examples).usage for text in "ab"][1]
    assert usage.prompt_tokens - usage.cached_tokens < 40 < usage.cached_tokens


@pytest.mark.parametrize("fast_forward", [True, False])
@pytest.mark.parametrize("name", ["plain", "inline", "opens-thought"])
@pytest.mark.parametrize(
    ("output", "prefill"), [(None, "Well, th"), (list[int], "[1, "), (re.compile("[a-z]{9}"), "the")]
)
def test_the_reply_starts_with_the_prefill(name, output, prefill, fast_forward):
    model = scripted_model(family(name), random_logits(family(name)))
    options = {"max_tokens": 9} if output is None else {"logit_bias": {"]": 9}}
    assert model.generate(
        "hi", output=output, prefill=prefill, fast_forward=fast_forward, **options
    ).text.startswith(prefill)


def test_the_last_token_of_a_prefill_is_healed(model):
    assert model.generate(
        "Capital of France?", prefill="The capital of France is ", max_tokens=7
    ).text.endswith("Paris.")


def test_a_prefill_that_cannot_work_is_refused():
    with pytest.raises(ValueError, match="goes wrong at ' x"):
        saying("plain", "").generate("hi", output=list[int], prefill="[1, x")
    with pytest.raises(gbnf.GenerationError, match="max_tokens is 2"):
        saying("plain", "").generate("hi", prefill="one two three four", max_tokens=2)


def even(number):
    if number % 2:
        raise ValueError("must be even")
    return number


def test_retries_show_the_model_what_the_validator_said():
    model = saying(
        "plain", lambda prompt: "8" if re.search(r'(?s)"answer": 7}.*must be even', prompt) else "7"
    )
    chunks = list(model.stream("hi", output=Annotated[int, AfterValidator(even)], retries=1))
    assert chunks[-1].result.value == 8
    assert [chunk.restarted for chunk in chunks].count(True) == 1
    assert [chunk.provisional for chunk in chunks] == [True] * (len(chunks) - 1) + [False]


def test_retries_end_in_the_validators_error():
    seen = []

    def never(number):
        seen.append(number)
        raise ValueError("must be another")

    with pytest.raises(gbnf.GenerationError, match=r"3 attempts.*must be another") as caught:
        saying("plain", "7").generate("hi", output=Annotated[int, AfterValidator(never)], retries=2)
    assert (seen[0], len(set(seen)), caught.value.text) == (7, 3, str(seen[-1]))


@pytest.mark.parametrize("options", [{"retries": 1}, {"examples": [("a", "b")]}])
def test_what_needs_a_conversation_is_refused_with_a_raw_prompt(options):
    with pytest.raises(ValueError, match="needs the chat template"):
        saying("plain", "").generate("hi", raw=True, **options)


def conversation(*texts):
    return [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]


@pytest.mark.parametrize(
    ("prompt", "roles"),
    [
        ("old " * 500 + "newest", ["system", "user", "assistant"]),
        (conversation("old " * 500, "ok", "mid", "ok", "newest"), ["system", *["user", "assistant"] * 2]),
        (conversation("a", "b", "old " * 500 + "newest"), ["system", "user", "assistant"]),
    ],
)
def test_truncate_keeps_instructions_and_markup_and_says_what_it_dropped(vocab, prompt, roles):
    options = {"system": "Count.", "output": int}
    whole = scripted_model(vocab, writes(vocab, "7")).generate(prompt, **options).usage
    model = scripted_model(vocab, writes(vocab, "7"), n_ctx=128)
    usage = model.generate(prompt, truncate=True, **options).usage
    shown = vocab.detokenize(model.backend.prompts[0])
    assert re.findall(r"<\|im_start\|>(\w+)\n", shown) == roles
    assert all(words in shown for words in ("Count.", "Answer in JSON", "newest<|im_end|>"))
    assert (whole.truncated_tokens, usage.prompt_tokens + usage.truncated_tokens) == (0, whole.prompt_tokens)


def test_a_long_reply_pushes_out_content_and_not_instructions(vocab):
    seen = []

    def script(prompt, reply):
        seen.append(vocab.detokenize([*prompt, *reply]))
        return random_logits(vocab)(prompt, reply)

    model = scripted_model(vocab, script, n_ctx=96)
    result = model.generate("old " * 30, system="Count.", output=re.compile("[0-9]{200}"), truncate=True)
    assert "old" not in seen[-1]
    assert all("Count." in each and "<|im_start|>assistant\n" in each for each in seen)
    assert result.usage.truncated_tokens > 100


def test_instructions_that_fill_the_context_are_an_error(vocab):
    with pytest.raises(gbnf.GenerationError, match="drops only the text of other messages"):
        scripted_model(vocab, writes(vocab, "7"), n_ctx=64).generate("hi", system="a " * 99, truncate=True)
