"""What each of llama.cpp's chat templates is made to show of tools and of untidy conversations."""

import enum
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from tests.support.chats import prompt_text
from tests.support.templates import FOLDER, needs_templates, source_of, vocabulary_of

pytestmark = [needs_templates, pytest.mark.filterwarnings("ignore:the model's chat template has tools")]
NOT_FOR_CHAT = ("-tts", "Qwen3-ASR", "translategemma")
each_template = pytest.mark.parametrize(
    "name",
    [path.stem for path in sorted(FOLDER.glob("*.jinja")) if not any(w in path.stem for w in NOT_FOR_CHAT)],
)


class Speed(enum.Enum):
    slow = "xSlow"
    fast = "xFast"


class Address(BaseModel):
    x_street: str = Field(description="xStreetWords")
    type: Literal["xHome", "xWork"] | None = None


class Box(BaseModel):
    x_inside: list["Box"] = Field(description="xInsideWords")


class Card(BaseModel):
    x_digits: int


def ship(
    x_to: Address,
    x_stops: list[Address],
    x_box: Box,
    x_pay: Card | Literal["xCash"],
    description: Annotated[str, "xNamedLikeAKeyword"],
    x_speed: Speed | None = None,
    x_days: Literal[9001, 9003] = 9001,
    x_note: Annotated[str | None, "xNoteWords"] = None,
):
    """xPurpose"""


EITHER = {
    "name": "either",
    "parameters": {
        "properties": {"x_any": True, "x_mixed": {"enum": ["xOne", 9005, None], "default": None}},
        "oneOf": [{"properties": {key: {"const": f"{key}Value"}}, "required": [key]} for key in ("xA", "xB")],
    },
}
WORDS = """x_to x_stops x_box x_pay x_speed x_days x_note x_street x_inside x_digits x_any x_mixed
xSlow xFast xHome xWork xCash 9003 xOne 9005 xAValue xBValue
xStreetWords xInsideWords xNamedLikeAKeyword xNoteWords xPurpose"""


def shown(name, messages, tools=({"name": "stock"},)):
    return prompt_text(vocabulary_of(source_of(name), "spelled"), messages, tools=tools)


@each_template
def test_every_name_choice_and_description_reaches_the_prompt(name):
    text = shown(name, "Go.", [ship, EITHER])
    assert [word for word in WORDS.split() if word not in text] == []


@pytest.mark.parametrize("name", ["google-gemma-4-31B-it", "Qwen-Qwen2.5-7B-Instruct"])
def test_what_a_template_can_show_is_shown_once_and_in_its_own_way(name):
    def pay(x_card: Card | None = None, x_speed: Speed = Speed.slow):
        """Pay."""

    text = shown(name, "Go.", [pay])
    assert (text.count("x_digits"), text.count("xFast"), "$ref" in text, "nullable" in text) == (
        2,
        1,
        False,
        True,
    )


def test_references_that_multiply_are_not_all_inlined():
    def pair(n):
        return {"properties": {key: {"$ref": f"#/$defs/d{n + 1}"} for key in "ab"}}

    schema = pair(-1) | {"$defs": {f"d{n}": pair(n) for n in range(30)} | {"d30": {"const": "xEnd"}}}
    text = shown("Qwen-Qwen2.5-7B-Instruct", "Go.", [{"name": "f", "parameters": schema}])
    assert "xEnd" in text and len(text) < 30_000


def user(text):
    return {"role": "user", "content": text}


def calling(*ids, content=None, arguments="{}"):
    calls = [{"id": each, "function": {"name": "stock", "arguments": arguments}} for each in ids]
    return {"role": "assistant", "content": content, "tool_calls": calls}


def result(call_id, text=None):
    return {"role": "tool", "tool_call_id": call_id, "content": f"x{call_id}x" if text is None else text}


ASK, AGAIN = user("xAsk"), user("xAgain")


@each_template
def test_results_are_shown_in_the_order_of_their_calls(name):
    start = [ASK, calling("a", "b")]
    in_order = shown(name, [*start, result("a"), result("b"), AGAIN])
    assert shown(name, [*start, result("b"), result("a"), AGAIN]) == in_order
    assert shown(name, [*start, result("b"), AGAIN, result("a")]) == in_order
    assert shown(name, [*start, result("a")]) != shown(name, [*start, result("b", "xax")])
    late = shown(name, [*start, result("b"), {"role": "assistant", "content": "xWait"}, result("a")])
    assert late.index("xbx") < late.index("xWait") < late.index("xax")


@each_template
def test_nothing_in_the_past_blocks_a_conversation(name):
    empty = [
        {"role": "assistant", **rest} for rest in ({"content": ""}, {"content": []}, {"reasoning": "Hm."})
    ]
    broken = [[calling("a", arguments=text), result("a")] for text in ('{"path": "no', "[1]", "", "null")]
    for past in (*([each] for each in empty), *broken, [calling("a")], [calling("a"), result("a", "")]):
        text = shown(name, [ASK, *past, AGAIN])
        assert text.index("xAsk") < text.index("xAgain")


@each_template
def test_text_beside_a_call_leaves_the_turn_as_open_as_it_is_without(name):
    def ending(content):
        rounds = [calling("a", content=content), result("a"), calling("b", content=content), result("b")]
        return shown(name, [ASK, *rounds]).partition("xbx")[2]

    assert ending("xLook") == ending(None)


def test_gemma_keeps_the_text_beside_a_call():
    past = [ASK, calling("a", content="xLook"), result("a")]
    assert all("xLook" in shown("google-gemma-4-31B-it", each) for each in (past, [*past, AGAIN]))


@pytest.mark.parametrize(
    "part",
    [
        {"type": "thinking", "thinking": "xHm"},
        {"type": "thinking", "thinking": [{"type": "text", "text": "xHm"}]},
        {"type": "reasoning", "text": "xHm"},
    ],
)
def test_a_thinking_part_is_the_messages_reasoning(part):
    name = "mistralai-Ministral-3-14B-Reasoning-2512"
    past = {"role": "assistant", "content": [part, {"type": "text", "text": "xHi"}]}
    assert "[THINK]xHm[/THINK]xHi" in shown(name, [ASK, past, AGAIN])
