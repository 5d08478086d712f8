import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gbnf
from tests.support.chats import family, prompt_text, saying, vocabulary_with
from tests.support.scripted import random_logits, scripted_model, writes

THINKERS = ["thinks", "thinks-control", "thinks-spelled", "opens-thought"]
each_thinker = pytest.mark.parametrize("name", THINKERS)
pytestmark = pytest.mark.filterwarnings("ignore:the result was closed early")


@dataclass
class Sum:
    total: int


def thinking(name, thought, answer):
    return saying(name, f"{'' if name == 'opens-thought' else '<think>'}{thought}</think>{answer}")


@each_thinker
@pytest.mark.parametrize("engine", ["numpy", "llama.cpp"])
@pytest.mark.parametrize("gap", ["", "\n\n"])
def test_the_thought_is_free_and_the_answer_constrained(name, engine, gap):
    model = thinking(name, '\nNot {"total": 4}, é </thin.', gap + '{"total": 5}')
    result = model.generate("2+3", output=Sum, engine=engine)
    assert (result.reasoning, result.text, result.value) == (
        'Not {"total": 4}, é </thin.',
        '{"total": 5}',
        Sum(5),
    )


@each_thinker
@pytest.mark.parametrize(
    ("output", "answer", "value"),
    [(None, "Five.", "Five."), (re.compile(r"\s5"), "\n5", "\n5"), (Literal["four", "five"], "Five", "five")],
)
def test_other_answers_after_a_thought(name, output, answer, value):
    result = thinking(name, "Hm.", "\n\n" + answer).generate("2+3", output=output)
    assert (result.reasoning, result.value) == ("Hm.", value)


@each_thinker
def test_a_call_in_a_thought_is_only_thought(name):
    call = '<tool_call>\n{"name": "Sum", "arguments": {"total": 5}}\n</tool_call>'
    result = thinking(name, "<tool_call>?", "\n\n" + call).generate("2+3", tools=[Sum])
    assert (result.reasoning, result.text, result.tool_calls[0].arguments) == (
        "<tool_call>?",
        "",
        {"total": 5},
    )


@pytest.mark.parametrize("output", [None, Sum])
def test_a_model_may_answer_without_thinking(output):
    result = saying("thinks", '{"total": 5}').generate("2+3", output=output)
    assert (result.reasoning, result.text) == (None, '{"total": 5}')


@pytest.mark.parametrize("name", ["plain", "closes-thought"])
def test_no_thought_where_the_template_has_none_or_closed_it(name):
    result = saying(name, "<think>Hm.</think>5").generate("2+3", output=re.compile("5"))
    assert (result.reasoning, result.text) == (None, "5")


@each_thinker
@pytest.mark.parametrize("output", [None, re.compile("5")])
@pytest.mark.parametrize("fast_forward", [True, False])
def test_the_budget_ends_the_thought(name, output, fast_forward):
    model = thinking(name, "x" * 50, "5")
    for budget in (0, 1, 7):
        result = model.generate("2+3", output=output, reasoning_budget=budget, fast_forward=fast_forward)
        assert (result.reasoning, result.stop_reason) == ("x" * budget, "end_of_turn")


@each_thinker
def test_the_budget_does_not_split_a_character(name):
    assert thinking(name, "😀😀😀", "5").generate("2+3", reasoning_budget=5).reasoning == "😀😀"


@each_thinker
def test_an_endless_thought_still_ends_in_a_valid_answer(name):
    result = thinking(name, "x" * 500, "").generate("2+3", output=Sum, max_tokens=60)
    assert (type(result.value), result.stop_reason) == (Sum, "out_of_tokens")
    assert result.reasoning.startswith("x" * 20)


@each_thinker
def test_a_stream_keeps_thought_and_answer_apart(name):
    chunks = list(thinking(name, "\nAdd them.\n", '\n\n{"total": 55}').stream("2+3", output=Sum))
    assert "".join(chunk.reasoning for chunk in chunks) == "Add them."
    assert "".join(chunk.text for chunk in chunks) == '{"total": 55}'


def test_a_grammar_that_handles_the_thought_itself_is_left_alone():
    grammar = gbnf.Grammar.from_string('root ::= <think> [a-z]+ </think> "5"')
    result = saying("thinks", "<think>hm</think>5").generate("2+3", output=grammar)
    assert (result.reasoning, result.text) == (None, "<think>hm</think>5")


def test_a_budget_of_zero_switches_thinking_off_in_the_template():
    vocabulary = vocabulary_with("{{ messages[0].content }} {{ enable_thinking }}")
    assert [prompt_text(vocabulary, "hi", reasoning_budget=n) for n in (0, 9)] == ["hi False", "hi True"]


@pytest.mark.parametrize(("budget", "kind"), [(-1, ValueError), (1.5, TypeError), (True, TypeError)])
def test_a_wrong_budget(budget, kind):
    with pytest.raises(kind, match="reasoning_budget"):
        saying("thinks", "").generate("hi", reasoning_budget=budget)


@settings(max_examples=40)
@given(st.sampled_from(THINKERS), st.integers(0, 1000), st.none() | st.integers(0, 40), st.integers(25, 60))
def test_any_logits_and_budgets_give_a_valid_answer(name, seed, budget, max_tokens):
    model = scripted_model(family(name), random_logits(family(name), seed))
    result = model.generate("hi", output=Sum, reasoning_budget=budget, max_tokens=max_tokens)
    assert isinstance(result.value, Sum)
    assert len(result.tokens) <= max_tokens


def test_a_real_model_thinks_after_a_prompt_that_opens_the_block(model):
    prompt = "<|im_start|>user\nWhat is 2+3?<|im_end|>\n<|im_start|>assistant\n<think>\n"
    result = model.generate(prompt, raw=True, output=Sum, reasoning_budget=8, max_tokens=40)
    assert result.reasoning and "think>" not in result.reasoning
    assert isinstance(result.value, Sum)


@pytest.mark.parametrize("budget", [None, 9])
def test_tokens_for_a_thought_do_not_make_a_model_think(budget):
    model = saying("has-think-tokens", "<think>Hm.</think>5")
    result = model.generate("2+3", output=re.compile("5"), reasoning_budget=budget)
    assert ("".join(token.text for token in result.tokens), result.reasoning) == ("5", None)


@pytest.mark.parametrize("name", ["thinks", "thinks-control", "thinks-spelled"])
@pytest.mark.parametrize("temperature", [0, 1])
def test_a_constraint_does_not_push_a_model_into_a_thought(name, temperature):
    vocabulary = family(name)
    prose, thought = writes(vocabulary, "Five."), writes(vocabulary, "<think>Hm.</think>5")
    model = scripted_model(vocabulary, lambda *so_far: np.maximum(prose(*so_far), thought(*so_far) - 5))
    result = model.generate("2+3", output=re.compile("[0-9]"), temperature=temperature, seed=0)
    assert (len(result.tokens), result.reasoning) == (1, None)


@each_thinker
def test_a_thought_that_is_cut_short_gets_last_words_which_are_not_its_reasoning(name):
    chunks = list(thinking(name, "x" * 50, "5").stream("2+3", reasoning_budget=4))
    assert re.search(
        r"xxxx\n\n[A-Z].+\.\n</think>", "".join(token.text for token in chunks[-1].result.tokens)
    )
    assert "".join(chunk.reasoning for chunk in chunks) == chunks[-1].result.reasoning == "xxxx"
