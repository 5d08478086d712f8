"""A constraint changes spelling, never meaning: a value is the model's own, or null, or an error."""

import json
import warnings
from datetime import date
from typing import Annotated, Literal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, create_model

import gbnf
from tests.support.chats import family, saying
from tests.support.scripted import preferring, scripted_model, writes
from tests.support.templates import laid_out, model_writing, needs_templates, source_of

ADULT = Annotated[int, Field(ge=21)]


def record(kind):
    return create_model("Row", x=(kind, ...), y=(int, ...))


def streamed(model, prompt, **options):
    """The result, once it is known to be what the stream sent and what a plain call gives."""
    chunks = list(model.stream(prompt, **options))
    result = chunks[-1].result
    assert "".join(chunk.text for chunk in chunks) == result.text == model.generate(prompt, **options).text
    return result


def wanting(vocab, written, **backend):
    """A model that writes this for `x` and 5 for `y`, whatever has become of `x`."""
    whole = f'{{"x": {written}, "y": 5}}'

    def script(prompt, reply):
        head, found, _ = vocab.detokenize(reply).partition(', "y"')
        unescaped = head.replace('\\"', '"')
        is_on_course = unescaped != head and whole.startswith(unescaped)
        text = f"{head}{found}: 5}}" if found else head + whole[len(unescaped) :] if is_on_course else whole
        return writes(vocab, text)(prompt, reply)

    return scripted_model(vocab, script, **backend)


@pytest.mark.parametrize(
    "options", [{}, {"engine": "llama.cpp"}, {"fast_forward": False}, {"logprobs": True}], ids=str
)
@pytest.mark.parametrize(
    ("said", "written", "kind", "value"),
    [
        ("ID 00731", "00731", int, 731),
        ("It is 1,200 km", "1,200", int, 1200),
        ("It is 12", '"12"', int, 12),
        ("Code 12", "12", str | None, "12"),
        ("Due 03/15/27", '"03/15/27"', date, date(2027, 3, 15)),
        ("It is RED", '"RED"', Literal["red", "ready"], "red"),
        ("Call 555 0142", '"555 0142"', Annotated[str, Field(pattern=r"^\d{3}-\d{4}$")], "555-0142"),
        ('A 27" curved screen', '"27" curved screen"', str, '27" curved screen'),
        ('Say "hi", then go', '"Say "hi", then go"', str, 'Say "hi", then go'),
        (r"In C:\new\data", r'"C:\new\data"', str, r"C:\new\data"),
        (r"Use \frac{d}{t}", r'"\frac{d}{t}"', str, r"\frac{d}{t}"),
        (r"Keep \n as it is", r'"one\ntwo"', str, "one\ntwo"),
        ("Two lines", '"one\ntwo"', str, "one\ntwo"),
        ("Noor is 9", "9", ADULT | None, None),
        ("Item KT-999", '"KT-999"', Literal["KT-991", "KT-120"] | None, None),
    ],
)
def test_a_value_is_written_rightly_or_made_null(vocab, said, written, kind, value, options):
    result = streamed(wanting(vocab, written), said, output=record(kind), **options)
    assert (result.value.x, result.value.y) == (value, 5)
    assert not result.fields["/y"].overruled


@pytest.mark.parametrize(
    ("said", "is_sure", "year"),
    [
        ("Dated 03/15/27", False, 2027),
        ("Dated 15 Mar 27", False, 2027),
        ("Dated 03/15/27, four years too late", True, 2023),
        ("Dated 03/16/27", False, 2023),
        ("Dated 03/15/27, for 2023", False, 2023),
        ("Dated 03/15/27 or 03/15/28", False, 2023),
    ],
)
def test_a_guessed_year_gives_way_to_the_short_one_of_the_text(vocab, said, is_sure, year):
    years = [2023] if is_sure else [2023, 2022]
    scripts = [writes(vocab, f'{{"x": "{year}-03-15", "y": 5}}') for year in years]

    def script(prompt, reply):
        if vocab.detokenize(reply).startswith('{"x": "2027'):
            return writes(vocab, '{"x": "2027-03-15", "y": 5}')(prompt, reply)
        return np.max([each(prompt, reply) - 0.1 * n for n, each in enumerate(scripts)], axis=0)

    result = streamed(scripted_model(vocab, script), said, output=record(date), confidence=True)
    field = result.fields["/x"]
    assert result.value.x == date(year, 3, 15)
    assert field.wanted == ("2023-03-15" if year == 2027 else None)
    assert (field.confidence > 0.7) == is_sure


def test_a_list_that_the_model_opens_in_another_way_does_not_come_back_empty(vocab):
    model = preferring(
        vocab, '{"x": ["Ada"], "y": 5}', '{"x": [], "y": 5}', '{"x": [{"Ada": 3}], "y": 5}', step=1
    )
    output = record(list[dict[str, int]])
    assert model.generate("Ada has 3", output=output, on_mismatch="force").value.x == []
    assert streamed(model, "Ada has 3", output=output).value.x == [{"Ada": 3}]


@pytest.mark.parametrize(("said", "value"), [("Go", "Paris"), ("Send a string", "string")])
def test_a_bare_word_becomes_a_string_only_if_it_was_said(vocab, said, value):
    replies = ['{"x": string, "y": 5}', '{"x": "Paris", "y": 5}', '{"x": "string", "y": 5}']
    assert streamed(preferring(vocab, *replies, step=1), said, output=record(str)).value.x == value


@pytest.mark.parametrize("can_rewind", [True, False])
@pytest.mark.parametrize(
    ("written", "kind", "keyword"),
    [
        ("9", ADULT, "minimum"),
        ("-12", Annotated[int, Field(ge=0)], "minimum"),
        ("340", Annotated[int, Field(le=50)], "maximum"),
        ("3.5", int, "type"),
        ('"9021"', Annotated[str, Field(pattern=r"^\d{5}$")], "pattern"),
        ('"ORD-12"', Annotated[str, Field(pattern=r"^INV-\d+$")], "pattern"),
        ('"940011189922"', Annotated[str, Field(max_length=8)], "maxLength"),
        ('"03/04/27"', date, "format"),
    ],
)
def test_a_told_value_that_does_not_fit_is_an_error(vocab, written, kind, keyword, can_rewind):
    model, text = wanting(vocab, written, can_rewind=can_rewind), written.strip('"')
    with pytest.raises(gbnf.MismatchError) as caught:
        model.generate(f"It is {text}.", output=record(kind))
    assert (caught.value.pointer, caught.value.wanted, caught.value.keyword) == ("/x", text, keyword)
    assert model.generate(f"It is {text}.", output=record(kind), on_mismatch="force", max_tokens=99).value


@pytest.mark.parametrize("gap", ["", "  ", "\n "])
def test_the_models_own_layout_hides_no_value(vocab, gap):
    model = scripted_model(vocab, writes(vocab, f'{{"x":{gap}9}}'))
    assert model.generate("Noor is 9", output=create_model("Row", x=(ADULT | None, ...))).value.x is None


def test_what_was_wanted_is_in_the_field_without_confidence(vocab):
    result = wanting(vocab, "9").generate("Noor is 9", output=record(ADULT | None))
    assert result.fields["/x"] == gbnf.ResultField(None, overruled=True, wanted="9")


def test_an_invented_value_is_chosen_again_from_its_start(vocab):
    child, adult = (writes(vocab, f'{{"x": {age}, "y": 5}}') for age in (9, 34))
    model = scripted_model(vocab, lambda *read: np.maximum(child(*read), adult(*read) - 3))
    result = streamed(model, "Invent somebody.", output=record(ADULT))
    assert (result.value.x, result.fields["/x"].wanted, result.fields["/x"].overruled) == (34, "9", True)


def test_a_required_choice_gives_its_best_whole_label(vocab):
    wanted, second = (writes(vocab, f'{{"x": "{label}", "y": 5}}') for label in ("very good", "good"))
    model = scripted_model(vocab, lambda *read: np.maximum(wanted(*read), second(*read) - 3))
    assert model.generate("It is very good", output=record(Literal["good", "very bad"])).value.x == "good"


def test_a_closing_token_that_carries_a_comma_ends_the_last_value(vocab):
    class Person(BaseModel):
        name: str

    model = scripted_model(vocab, writes(vocab, '{"name": "Ada Byron", "age": 36}'))
    result = streamed(model, "Ada Byron, 36", output=Person)
    assert (result.value.name, result.fields["/name"].overruled) == ("Ada Byron", False)


@pytest.mark.parametrize("most", range(12, 30, 3))
def test_prose_ends_after_a_whole_word(vocab, most):
    prose = "the meeting was moved because nobody could come"
    result = streamed(
        wanting(vocab, f'"{prose}"'), prose, output=record(Annotated[str, Field(max_length=most)])
    )
    assert result.value.x == prose[: most + 1].rpartition(" ")[0]
    assert result.fields["/x"].closed_early


@pytest.mark.parametrize("items", [[1, 22, 333], ["a", "b", "c"], [{"a": 1}, {"a": 2}, {"a": 3}]], ids=str)
def test_a_full_list_ends_after_a_whole_item_and_says_so(vocab, items):
    output = record(Annotated[list[type(items[0])], Field(max_length=2)])
    result = streamed(wanting(vocab, json.dumps(items)), "Go", output=output)
    assert result.value.x == result.fields["/x"].value == items[:2]
    assert result.fields["/x"].closed_early


def test_a_set_skips_what_it_has_already(vocab):
    result = streamed(wanting(vocab, '["Al", "Bo", "Al", "Cy"]'), "Al, Bo, Al, Cy", output=record(set[str]))
    assert result.value.x == {"Al", "Bo", "Cy"}


@pytest.mark.parametrize("most", range(8, 70, 5))
def test_under_max_tokens_a_list_ends_after_its_last_whole_item(vocab, most):
    class Ship(BaseModel):
        name: str
        tons: int

    ships = [
        {"name": f"The {word} Heron", "tons": 4120 + n} for n, word in enumerate(["Red", "Old", "Big", "Wet"])
    ]
    model = scripted_model(vocab, writes(vocab, f" {json.dumps(ships)}}}"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        result = streamed(model, "Go", output=list[Ship], max_tokens=most)
    assert [ship.model_dump() for ship in result.value] == ships[: len(result.value)]
    assert len(result.value) >= most // 22
    assert (len(result.value) < 4) == ("" in result.fields and result.fields[""].closed_early)


def test_without_max_tokens_a_reply_may_fill_the_context(vocab):
    numbers = list(range(10_000, 10_160))
    result = scripted_model(vocab, writes(vocab, f" {numbers}}}")).generate("Count.", output=list[int])
    assert (result.value, result.usage.completion_tokens > 1024) == (numbers, True)


def test_a_bound_rule_follows_the_same_rule(vocab):
    grammar = gbnf.Grammar.from_string(
        'root ::= "Row " row " aged " age "."', rules={"row": record(int), "age": ADULT}
    )

    def model(age):
        def script(prompt, reply):
            head, found, _ = vocab.detokenize(reply).partition(', "y"')
            return writes(vocab, (head if found else 'Row {"x": 007') + f', "y": 5}} aged {age}.')(
                prompt, reply
            )

        return scripted_model(vocab, script)

    assert model(30).generate("007 is 30", output=grammar).text == 'Row {"x": 7, "y": 5} aged 30.'
    with pytest.raises(gbnf.MismatchError) as caught:
        model(9).generate("007 is 9", output=grammar)
    assert (caught.value.pointer, caught.value.wanted) == ("/captures/age/0", "9")


def transfer(amount: Annotated[int, Field(ge=100)]):
    """Send money."""


def calling(amount):
    return f'<tool_call>\n{{"name": "transfer", "arguments": {{"amount": {amount}}}}}\n</tool_call>'


def test_a_model_that_need_not_call_is_told_and_may_answer_in_words():
    model = saying(
        "hermes", lambda prompt: "That is too little." if "at least 100" in prompt else calling(40)
    )
    chunks = list(model.stream("Send 40 euros", tools=[transfer]))
    assert (chunks[-1].result.text, chunks[-1].result.tool_calls) == ("That is too little.", ())
    assert all(chunk.provisional for chunk in chunks if chunk.tool_calls)
    with pytest.raises(gbnf.MismatchError, match="/tool_calls/0/arguments/amount would be 40"):
        model.generate("Send 40 euros", tools=[transfer], tool_choice="required")


def test_a_call_with_another_amount_stands_only_where_retries_were_asked_for():
    model = saying("hermes", lambda prompt: calling(100 if "at least 100" in prompt else 40))
    with pytest.raises(gbnf.MismatchError):
        model.generate("Send 40 euros", tools=[transfer])
    for choice in ("auto", "required"):
        result = model.generate("Send 40 euros", tools=[transfer], tool_choice=choice, retries=1)
        assert result.tool_calls[0].arguments == {"amount": 100}


NOTATIONS = ["Qwen3.5-4B", "GLM-4.7-Flash", "deepseek-ai-DeepSeek-V4", "MiniMax-M3", "google-gemma-4-31B-it"]
NOTATIONS += ["LFM2.5-8B-A1B", "Kimi-K3"]


@needs_templates
@pytest.mark.parametrize("tags", ["control", "spelled"])
@pytest.mark.parametrize("name", NOTATIONS)
def test_the_rule_holds_in_every_notation(name, tags):
    def arguments(wanted, **properties):
        tool = {
            "name": "f",
            "parameters": {"type": "object", "properties": properties, "required": [*properties]},
        }
        tools = [{"type": "function", "function": {"description": "F.", **tool}}]
        call = {"id": "call00000", "type": "function", "function": {"name": "f", "arguments": wanted}}
        message = {"role": "assistant", "content": "", "tool_calls": [call]}
        text = laid_out(source_of(name), message, tools, enable_thinking=False, thinking=False)[1]
        options = {
            "tools": tools,
            "tool_choice": "required",
            "reasoning_budget": 0,
            "max_tokens": 400,
            "parallel_tool_calls": False,
        }
        result = model_writing(source_of(name), text, tags).generate("Noor of new york is 9", **options)
        return result.tool_calls[0].arguments

    age, quote = {"type": "integer", "minimum": 21}, {"type": ["string", "null"], "x-quote": True}
    wanted = {"a": 9, "b": "Zed", "c": "Noor"}
    assert arguments(wanted, a=age | {"type": ["integer", "null"]}, b=quote, c=quote) == {
        "a": None,
        "b": None,
        "c": "Noor",
    }
    assert arguments({"a": "New York"}, a=quote) == {"a": "new york"}
    with pytest.raises(gbnf.MismatchError, match="arguments/a would be 9"):
        arguments({"a": 9}, a=age)
    with pytest.raises(gbnf.MismatchError, match="maxLength"):
        arguments({"a": "new york"}, a={"type": "string", "maxLength": 5})


NUMBER_RULES = st.fixed_dictionaries(
    {"type": st.sampled_from(["integer", "number"])},
    optional={
        "minimum": st.integers(-50, 500),
        "maximum": st.integers(600, 9000),
        "multipleOf": st.sampled_from([2, 5]),
    },
)
STRING_RULES = st.fixed_dictionaries(
    {"type": st.just("string")},
    optional={
        "minLength": st.integers(0, 4),
        "maxLength": st.integers(5, 7),
        "pattern": st.sampled_from([r"^\d+$", r"^[A-Z]{2}\d{3}$", r"^AB", r"7$", r"^\d{5}$"]),
    },
)
NUMBERS = st.integers(-999, 99_999) | st.integers(1, 9999).map(lambda n: n / 4)


@settings(max_examples=60)
@given(
    st.tuples(NUMBER_RULES, NUMBERS) | st.tuples(STRING_RULES, st.text("AB0179", min_size=2, max_size=9)),
    st.booleans(),
    st.fixed_dictionaries({"fast_forward": st.booleans(), "engine": st.sampled_from(["numpy", "llama.cpp"])}),
)
def test_a_told_value_comes_back_as_itself_or_null_or_an_error(case, is_nullable, options):
    (rules, value), vocabulary = case, family("plain")
    field = {"anyOf": [rules, {"type": "null"}]} if is_nullable else rules
    schema = {"type": "object", "properties": {"x": field, "y": {"type": "integer"}}, "required": ["x", "y"]}
    model = wanting(vocabulary, json.dumps(value), n_ctx=8192)
    try:
        result = model.generate(f"It is {value} today.", output=schema, max_tokens=99, **options)
    except gbnf.MismatchError:
        assert not is_nullable
    else:
        assert result.value["x"] == value or (is_nullable and result.value["x"] is None)
