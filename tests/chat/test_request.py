"""What the decoder asks of a request: its variants, its regions and its content."""

import re
from dataclasses import dataclass
from typing import Literal
from unittest import mock

import pytest

import gbnf
from gbnf.chat.messages import Turn
from gbnf.chat.template import ChatTemplate
from tests.support.chats import family, request_of, saying
from tests.support.templates import needs_templates, source_of, vocabulary_of


@dataclass
class Sum:
    total: int


def text_of(request, indices=None):
    items = request.prompt if indices is None else [request.prompt[index] for index in indices]
    return b"".join(map(request.tokenizer.piece, items)).decode()


def starts(request, text):
    return [(region.start, region.pointer) for region in request.regions(text)]


@pytest.mark.parametrize("name", ["plain", "hermes", "inline"])
@pytest.mark.parametrize("options", [{"output": Sum}, {"output": int}, {"output": Sum, "tools": [Sum]}])
def test_the_answer_after_reasoning_goes_on_from_the_free_prompt(name, options):
    request = request_of("2+3", family(name), **options)
    free, after = request.free(), request.after_reasoning("It is five.")
    assert not free.constrains_answer and not free.sections.tools and "in JSON" not in text_of(free)
    assert after.prompt[: len(free.prompt)] == free.prompt
    assert re.search(r"It is five\..*Answer in JSON", text_of(after), re.DOTALL)
    assert after.sections == request.sections


def test_more_turns_leave_the_source_alone():
    request = request_of("2+3", family("plain")).followed_by(
        Turn("assistant", ("5",)), Turn("user", ("Why?",))
    )
    assert (request.source.text, "Why?" in text_of(request)) == ("2+3", True)


def test_only_a_model_with_thoughts_can_think():
    names = ["thinks", "opens-thought", "plain", "has-think-tokens", "closes-thought"]
    can_think = [request_of("2+3", family(name), reasoning_budget=9).can_think for name in names]
    assert can_think == [True, True, False, False, False]


@pytest.mark.parametrize(
    ("name", "output", "before", "value"),
    [
        ("plain", Sum, "", '{"total": 5}'),
        ("inline", Sum, " ", '{"total": 5}'),
        ("plain", int, " ", "5}"),
        ("thinks", Sum, "<think>{é}</think>\n\n", '{"total": 5}'),
        ("opens-thought", int, 'Hm.</think>{"answer": ', "5}"),
    ],
)
def test_an_answers_region_is_listed_from_its_start_on(name, output, before, value):
    request = request_of("2+3", family(name), output=output)
    for length in range(len(value) + 1):
        assert starts(request, before + value[:length]) == [(len(before), "")]


def test_no_region_in_a_thought_or_a_frame():
    request = request_of("2+3", family("thinks"), output=int)
    assert [starts(request, text) for text in ("<thi", '<think>{"answer": 5', '{"ans')] == [[], [], []]
    assert starts(request_of("2+3", family("plain"), output=Literal["a", "b"]), "a") == [(0, "")]


@needs_templates
@pytest.mark.parametrize(
    ("name", "head", "arguments", "between"),
    [
        (
            "Qwen-Qwen2.5-7B-Instruct",
            '<tool_call>\n{"name": "Sum", "arguments": ',
            '{"total": 5}',
            "}\n</tool_call>\n",
        ),
        ("google-gemma-4-31B-it", "<|tool_call>call:Sum", "{total:5}<tool_call|>", ""),
    ],
)
def test_each_call_has_a_region_from_its_start_on(name, head, arguments, between):
    request = request_of("2+3", vocabulary_of(source_of(name), "spelled"), tools=[Sum])
    text = "Well. " + head + arguments + between + head + arguments
    first, second = len("Well. " + head), len(text) - len(arguments)
    expected = [(first, "/tool_calls/0/arguments"), (second, "/tool_calls/1/arguments")]
    for length in range(len(text) + 1):
        assert starts(request, text[:length]) == [each for each in expected if each[0] <= length]
    assert (request.regions(text)[0].notation is None) == ("Qwen" in name)


def test_content_is_found_with_one_more_layout_however_long_the_chat():
    texts = [f"user <|im_end|> é {n}" for n in range(41)]
    chat = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
    request = request_of(chat, family("plain"), system="user", output=Sum)
    with mock.patch.object(ChatTemplate, "render", autospec=True, side_effect=ChatTemplate.render) as render:
        assert [text_of(request, indices) for indices in request.content()] == texts
    assert render.call_count == 1


@pytest.mark.parametrize(
    "output",
    [re.compile(r"<think>[a-z]+</think>5"), gbnf.Grammar.from_string('root ::= "<think>hm</think>" [0-9]')],
)
def test_a_pattern_that_writes_the_thought_itself_is_left_alone(output):
    result = saying("thinks-spelled", "<think>hm</think>5").generate("2+3", output=output)
    assert (result.reasoning, result.text) == (None, "<think>hm</think>5")


def test_stop_strings_end_free_text_and_never_a_constrained_part():
    call = '<tool_call>\n{"name": "Sum", "arguments": {"total": 5}}\n</tool_call>'
    assert saying("hermes", '{"total": 5}').generate("2+3", output=Sum, stop="total").value == Sum(5)
    for choice in ("auto", "required"):
        result = saying("hermes", call).generate("2+3", tools=[Sum], tool_choice=choice, stop=["total", "\n"])
        assert result.tool_calls[0].arguments == {"total": 5}
    result = saying("hermes", f"The total. {call}").generate("2+3", tools=[Sum], stop="total")
    assert (result.text, result.tool_calls) == ("The ", ())


def begun(text):
    return [{"role": "user", "content": "2+3"}, {"role": "assistant", "content": text}]


@pytest.mark.parametrize("name", ["hermes", "inline", "opens-thought"])
def test_a_final_message_is_continued_in_its_own_turn(name):
    request = request_of(begun("It <|im_end|> is"), family(name), continue_final_message=True)
    opened = request_of("2+3", family(name), prefill="It <|im_end|> is")
    assert (request.prompt, request.prefill) == ((*opened.prompt, *opened.prefill), [])


@pytest.mark.parametrize("tools", [None, [Sum]])
def test_the_text_is_the_continuation_or_else_the_whole_constrained_answer(tools):
    options = {"continue_final_message": True, "tools": tools}
    parser = request_of(begun("It is"), family("hermes"), **options).parser()
    for token in request_of("", family("hermes")).tokenizer.tokenize_continuation(b" five."):
        parser.feed(token)
    assert parser.finish(closed_early=False).text == " five."
    result = saying("hermes", '{"total": 55}').generate(begun('{"total": 5'), output=Sum, **options)
    assert result.text == '{"total": 55}'


def test_only_the_assistants_text_can_be_continued():
    with pytest.raises(ValueError, match="ends with the assistant's text"):
        request_of("2+3", family("plain"), continue_final_message=True)


def test_token_ids_are_a_raw_prompt_as_they_stand():
    tokens = family("plain").tokenize("2+3 is")
    request = request_of(tokens, family("plain"), raw=True)
    assert (list(request.prompt), request.source.text.strip()) == (tokens, "2+3 is")
    for wrong, words in [
        ([5, 10**9], r"prompt\[1\] must be from 0"),
        ([5, 1.5], "integer"),
        ([-1], "from 0"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            request_of(wrong, family("plain"), raw=True)
