import base64
import io
from dataclasses import dataclass
from typing import Literal

import pytest
from PIL import Image

import gbnf
from tests.support.chats import family, prompt_text, request_of


def user(content):
    return [{"role": "user", "content": content}]


def test_roles_and_text_parts():
    messages = [
        {"role": "system", "content": "s"},
        *user([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]),
        {"role": "assistant", "content": None, "tool_calls": [{"name": "f", "arguments": {"x": 1}}]},
        {"role": "ipython", "content": {"y": 2}},
    ]
    assert prompt_text(family("llama"), messages) == (
        "<|im_start|>system\ns<|im_end|>\n<|im_start|>user\na\nb<|im_end|>\n"
        '<|im_start|>assistant\n{"name": "f", "parameters": {"x": 1}}<|im_end|>\n'
        '<|im_start|>tool\n{"y": 2}<|im_end|>\n<|im_start|>assistant\n'
    )


def test_the_callers_messages_are_not_changed():
    messages = [{"role": "system", "content": "s"}, *user("hi")]
    request_of(messages, family("plain"), output=int)
    assert messages == [{"role": "system", "content": "s"}, *user("hi")]


@pytest.mark.parametrize(
    ("prompt", "options", "kind", "message"),
    [
        (None, {}, TypeError, "a string or a list of messages"),
        ([], {}, ValueError, "at least one message"),
        (["a", "b"], {}, TypeError, r"prompt\[0\].*model.batch"),
        ([{"role": "robot", "content": "a"}], {}, ValueError, "role 'robot'"),
        ([{"role": "user"}], {}, ValueError, "no content"),
        (user(3), {}, TypeError, r"prompt\[0\].content must be"),
        (user([{"type": "audio"}]), {}, ValueError, r"content\[0\] must be"),
        (user([{"type": "image_url", "image_url": {"url": "cat.png"}}]), {}, ValueError, "only a data: URL"),
        (user("hi"), {"raw": True}, TypeError, "must be a string"),
        ("hi", {"images": "cat.png"}, TypeError, r"images=\[...\]"),
        ("hi", {"images": ["cat.png"]}, gbnf.ModelError, "reads only text"),
        ("\ud800", {}, ValueError, "surrogate"),
    ],
)
def test_mistakes_are_named(prompt, options, kind, message):
    with pytest.raises(kind, match=message):
        request_of(prompt, family("plain"), **options)


@dataclass(frozen=True)
class Seen:
    width: int
    n_tokens: int = 1


class WidthProjector:
    def chunks(self, image):
        return (Seen(image.width),)


def png(width):
    data = io.BytesIO()
    Image.new("RGB", (width, 1)).save(data, "PNG")
    return data.getvalue()


def shown(prompt, **options):
    vocabulary = family("inline")
    items = request_of(prompt, vocabulary, projector=WidthProjector(), **options).prompt
    pieces = (b"[%d]" % item.width if isinstance(item, Seen) else vocabulary.piece(item) for item in items)
    return "".join(b"".join(pieces).decode().split())


def test_images_keep_their_places(tmp_path):
    (tmp_path / "a.png").write_bytes(png(1))
    url = "data:image/png;base64," + base64.b64encode(png(2)).decode()
    parts = [
        {"type": "image", "image": tmp_path / "a.png"},
        {"type": "text", "text": "<__media__><image>\U00013001"},
        {"type": "image_url", "image_url": {"url": url}},
        {"type": "image", "image": Image.new("L", (3, 1))},
    ]
    assert shown(user(parts), images=[png(4)]) == "<s>user:[4][1]<__media__><image>\U00013001[2][3]assistant:"


def test_choices_follow_a_question_about_an_image():
    assert shown("Which?", images=[png(1)], output=Literal["b", "a"]).startswith(
        "<s>user:[1]Which?Options:a,b"
    )


def test_images_come_first_in_a_raw_prompt():
    assert shown("hello", raw=True, images=[png(1), png(2)]) == "<s>[1][2]hello"


def test_a_bad_image_is_named_by_its_place():
    with pytest.raises(gbnf.ModelError, match=r"images\[1\]"):
        shown("hello", images=[png(1), b"not a picture"])
