import json
import re
from dataclasses import dataclass
from datetime import date
from enum import Enum
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, BaseModel, Field, PastDate
from typing_extensions import TypedDict

import gbnf
from gbnf.chat.choices import choices_in
from gbnf.chat.formats.parser import partial_json
from gbnf.schema.compiler import compile_schema
from gbnf.schema.outline import sketch
from tests.support.chats import family, prompt_text, saying


class Mood(Enum):
    glad = "glad"
    sad = "sad"


class Line(TypedDict):
    count: Annotated[int, Field(ge=1)]


class Order(BaseModel):
    """A customer's order."""

    day: date = Field(description="When it was placed")
    lines: list[Line]
    mood: Mood | None = None


@dataclass
class Note:
    text: str


@pytest.mark.parametrize(
    ("output", "text", "value"),
    [
        (
            Order,
            '{"day": "2027-01-02", "lines": [{"count": 2}]}',
            Order(day=date(2027, 1, 2), lines=[{"count": 2}]),
        ),
        (Note, '{"text": "é"}', Note("é")),
        (int | Note, "7", 7),
        (list[Mood], '["sad"]', [Mood.sad]),
        (set[int], "[1, 2]", {1, 2}),
        (Mood, '"sad"', Mood.sad),
        (bool, "false", False),
        (str, '"hi"', "hi"),
        (date, '"2027-01-02"', date(2027, 1, 2)),
        ({"type": "array"}, "[null]", [None]),
        (True, "1.5", 1.5),
        (re.compile("a+"), "aa", "aa"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_the_value_has_the_type_asked_for(output, text, value):
    result = saying("plain", text).generate("hi", output=output)
    assert (result.text, result.value, type(result.value)) == (text, value, type(value))


def test_a_grammar_gives_text_unless_it_came_from_a_schema():
    model = saying("plain", "12")
    assert model.generate("hi", output=gbnf.Grammar.from_string("root ::= [0-9]+")).value == "12"
    assert model.generate("hi", output=gbnf.Grammar.from_json_schema({"type": "integer"})).value == 12


def test_a_failing_validator_is_an_error_with_the_text():
    def even(number):
        if number % 2:
            raise ValueError("must be even")
        return number

    with pytest.raises(gbnf.GenerationError, match="must be even") as caught:
        saying("plain", "7").generate("hi", output=Annotated[int, AfterValidator(even)])
    assert caught.value.text == "7"


def test_a_told_value_that_fails_a_check_which_no_schema_holds_is_a_mismatch():
    with pytest.raises(gbnf.MismatchError, match="in the past") as caught:
        saying("plain", '"9999-01-01"').generate("Born 9999-01-01", output=PastDate)
    assert (caught.value.wanted, caught.value.keyword) == ("9999-01-01", "date_past")


@pytest.mark.parametrize(
    ("output", "hint"), [("root ::= 'a'", "from_string"), (["a"], "Literal"), (len, "tools="), (3, "not int")]
)
def test_a_wrong_output_says_what_to_pass(output, hint):
    with pytest.raises(TypeError, match=hint):
        saying("plain", "").generate("hi", output=output)


@pytest.mark.parametrize("wanted", ["Blue", "blue", '"Blue"', " Blue", " blue", "Blue, I think."])
@pytest.mark.parametrize("raw", [True, False])
def test_a_choice_is_the_one_the_model_means_however_it_spells_it(wanted, raw):
    schema = {"enum": ["Red", "Blue", None]}
    for output in (
        Literal["Red", "Blue"],
        Literal["Blue", "Red"],
        schema,
        gbnf.Grammar.from_json_schema(schema),
    ):
        result = saying("inline", wanted).generate("hi", output=output, raw=raw)
        assert (result.value, result.text) == ("Blue", '"Blue"')


@pytest.mark.parametrize(
    ("output", "wanted", "value"),
    [
        (Literal["Redwood", "Red"], "Red.", "Red"),
        (Literal["Red", "Redwood"], "Redwood", "Redwood"),
        (Literal["a", "A"], "A", "A"),
        (Literal["1", 1], '"1"', "1"),
        (Literal["x", ""], '""', ""),
        (Mood | None, "None", None),
        (bool, "Yes, it is.", True),
        (bool, "No", False),
    ],
)
def test_choices_that_are_alike(output, wanted, value):
    assert saying("plain", wanted).generate("hi", output=output).value == value


@pytest.mark.parametrize("schema", [{"enum": [1, 2]}, {"type": "string"}, True])
def test_only_lists_of_words_are_choices(schema):
    assert not choices_in(compile_schema(schema))


@pytest.mark.parametrize(
    "schema", [{"enum": ["a", "bb"], "maxLength": 1}, {"enum": ["a", 1], "type": "string", "minLength": 1}]
)
def test_the_choices_are_the_values_that_every_keyword_allows(schema):
    assert set(choices_in(compile_schema(schema)).values()) == {'"a"'}


def test_the_space_after_a_templates_colon_is_not_part_of_the_text():
    assert saying("inline", ' {"text": "a"}').generate("hi", output=Note).text == '{"text": "a"}'
    assert saying("inline", " hello").generate("hi").text == "hello"
    assert saying("inline", " hello").generate("hi", raw=True).text == " hello"


def test_control_tokens_are_not_text():
    assert saying("plain", "a<|im_start|>b").generate("hi").text == "ab"


def test_the_schema_and_its_descriptions_are_shown_unless_switched_off():
    vocabulary = family("plain")
    for output in (Order, Order.model_json_schema(), gbnf.Grammar.from_type(Order)):
        shown = prompt_text(vocabulary, "hi", output=output)
        assert all(words in shown for words in ("A customer's order.", "When it was placed", "count", "glad"))
    assert prompt_text(vocabulary, "hi", output=Order, show_schema=False) == prompt_text(vocabulary, "hi")
    assert prompt_text(vocabulary, "hi", output=Order, raw=True) == "hi"


def test_a_sketch_names_shared_and_recursive_definitions_once():
    node = {"properties": {"next": {"$ref": "#/$defs/Node"}}, "description": "A link"}
    schema = {"type": "array", "items": {"$ref": "#/$defs/Node"}, "maxItems": 2, "$defs": {"Node": node}}
    assert sketch(compile_schema(schema)) == '[Node, ...] (up to 2 items)\nNode = {"next"?: Node} (A link)'


def test_a_sketch_follows_anchors():
    schema = {"items": {"$ref": "#day"}, "$defs": {"a": {"$anchor": "day", "enum": ["Mon", "Tue"]}}}
    assert sketch(compile_schema(schema)) == '["Mon" | "Tue", ...]'


def test_a_sketch_of_a_huge_enum_is_short():
    with pytest.warns(UserWarning, match="of 10,000 labels"):
        compiled = compile_schema({"enum": [f"value {n}" for n in range(10_000)]})
        assert len(sketch(compiled, room=8_000)) < 2_100


def test_every_prefix_of_json_has_a_partial_value():
    value = {"a": [1.5, 'x"é\n😀', {"b": None}], "c": True}
    for text in (json.dumps(value), json.dumps(value, ensure_ascii=False)):
        partials = [partial_json(text[:end]) for end in range(1, len(text) + 1)]
        assert all(isinstance(partial, dict) for partial in partials)
        assert {"a": [1.5, "x"]} in partials
        assert partials[-1] == value


def test_streamed_values_grow_to_the_result():
    chunks = list(saying("plain", '{"text": "x😀y"}').stream("hi", output=Note))
    values = [chunk.value for chunk in chunks]
    assert values.index({"text": "x"}) < values.index({"text": "x😀"})
    assert "".join(chunk.text for chunk in chunks) == '{"text": "x😀y"}'
    assert chunks[-1].value == Note("x😀y")


@pytest.mark.parametrize("options", [("Red", "Blue", "Green"), ("Green", "Blue", "Red")])
def test_a_real_model_picks_what_it_believes(model, options):
    for prompt, expected in [("The colour of grass is", "Green"), ("The colour of blood is", "Red")]:
        assert model.generate(prompt, raw=True, output=Literal[options]).value == expected
    assert model.generate("What colour is a clear sky?", output=Literal[options]).value == "Blue"


@pytest.mark.parametrize(
    "schema",
    [
        {"$id": "urn:colour", "type": ["string", "null"], "enum": ["Red", "Blue", None], "x-order": 1},
        {"type": "string", "oneOf": [{"const": "Red"}, {"const": "Blue"}]},
        {
            "$schema": "http://json-schema.org/draft-07/schema#",
            "anyOf": [{"const": "Red"}, {"const": "Blue"}],
        },
        {"allOf": [{"$ref": "#/definitions/colour"}], "definitions": {"colour": {"enum": ["Red", "Blue"]}}},
    ],
)
def test_a_choice_is_one_however_the_schema_spells_it(schema):
    assert saying("plain", "blue").generate("hi", output=schema).value == "Blue"


def test_a_value_in_two_options_of_one_of_is_no_choice():
    choices = choices_in(compile_schema({"oneOf": [{"enum": ["a", "b"]}, {"const": "a"}]}))
    assert set(choices.values()) == {'"b"'}


@pytest.mark.parametrize("keyword", ["$defs", "definitions"])
def test_unused_malformed_definitions_do_no_harm(keyword):
    assert saying("plain", '"a"').generate("hi", output={"enum": ["a"], keyword: 5}).value == "a"


def test_descriptions_of_choices_and_bounds_of_dates_are_shown():
    schema = {"oneOf": [{"const": "a", "description": "The first"}, {"const": "b"}]}
    assert '"a" (The first)' in prompt_text(family("plain"), "hi", output=schema)
    shown = prompt_text(family("plain"), "hi", output=Annotated[date, Field(ge=date(2020, 1, 1))])
    assert ": string (YYYY-MM-DD) & string (>= 2020-01-01)" in shown
