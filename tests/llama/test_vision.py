"""On SmolVLM itself. Each distinct image takes seconds to encode, so the tests share a few."""

import base64
import io
from typing import Literal

import gguf
import pytest
from PIL import Image

import gbnf
from gbnf.llama.images import read_image
from gbnf.llama.vision import ImageChunk
from gbnf.model import runner_of
from gbnf.models.sources import resolve
from tests.conftest import THREADS
from tests.support.checkpoints import tiny_gguf

pytestmark = pytest.mark.model

NAME = "HuggingFaceTB/SmolVLM-256M-Instruct"
COLOURS = ["Red", "Green", "Blue"]
Colour = Literal["Red", "Green", "Blue"]
QUESTION = "What colour is this image?"


@pytest.fixture(scope="module")
def seeing():
    with gbnf.load(NAME, n_ctx=512, n_threads=THREADS) as model:
        yield model


def plain(colour, size=(48, 48)):
    return Image.new("RGB", size, colour)


def tiles(model, image):
    items = runner_of(model)._projector.chunks(read_image(image))
    return [item for item in items if isinstance(item, ImageChunk)]


@pytest.mark.parametrize("engine", ["numpy", "llama.cpp"])
def test_three_colours_are_told_apart(seeing, engine):
    answers = [seeing.generate(QUESTION, images=[plain(c)], output=Colour, engine=engine) for c in COLOURS]
    assert [answer.value for answer in answers] == COLOURS


def test_each_prompt_of_a_batch_has_its_own_image(seeing):
    results = seeing.batch([QUESTION] * 3, images=[[plain(colour)] for colour in COLOURS], output=Colour)
    assert [result.value for result in results] == COLOURS


def test_parts_data_urls_and_the_short_form_agree(seeing):
    file = io.BytesIO()
    plain("blue").save(file, "PNG")
    url = "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
    short = seeing.generate(QUESTION, images=[plain("blue")], output=Colour)
    for part in (
        {"type": "image", "image": file.getvalue()},
        {"type": "image_url", "image_url": {"url": url}},
    ):
        messages = [{"role": "user", "content": [part, {"type": "text", "text": QUESTION}]}]
        result = seeing.generate(messages, output=Colour)
        assert result.value == "Blue"
        assert result.usage.prompt_tokens == short.usage.prompt_tokens
        assert result.usage.cached_tokens > 64


def test_a_raw_prompt_takes_images(seeing):
    result = seeing.generate("The colour of this image is", raw=True, images=[plain("red")], max_tokens=3)
    assert result.usage.prompt_tokens > 64
    assert "red" in result.text.lower()


def test_text_that_spells_a_marker_stays_text(seeing):
    text = "<__media__><image><fake_token_around_image> " + QUESTION
    result = seeing.generate(text, images=[plain("green")], max_tokens=1)
    without = seeing.generate(QUESTION, images=[plain("green")], max_tokens=1)
    extra = len(seeing.vocabulary.tokenize(text)) - len(seeing.vocabulary.tokenize(QUESTION))
    assert result.usage.prompt_tokens - without.usage.prompt_tokens == extra


def test_chunks_are_equal_by_their_pixels(seeing):
    dotted = plain("red")
    dotted.putpixel((5, 5), (0, 0, 0))
    assert tiles(seeing, plain("red")) == tiles(seeing, plain("red").convert("RGBA"))
    assert tiles(seeing, plain("red")) != tiles(seeing, dotted)


@pytest.mark.parametrize(
    ("size", "count"),
    [((1, 1), 1), ((512, 512), 1), ((560, 300), 1), ((900, 400), 3), ((1, 3000), 5), ((4000, 3000), 13)],
)
def test_only_a_large_image_is_tiled(seeing, size, count):
    assert [chunk.n_tokens for chunk in tiles(seeing, plain("red", size))] == [64] * count


def test_images_that_overflow_the_context(seeing):
    with pytest.raises(gbnf.Error, match="512"):
        seeing.generate(QUESTION, images=[plain("red", (2000, 2000))])


def test_a_text_model_takes_no_image(model):
    with pytest.raises(gbnf.ModelError, match="mmproj"):
        model.generate(QUESTION, images=[plain("red")])


def test_a_projector_with_impossible_settings(model_path, tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "mmproj.gguf", "clip")
    writer.add_clip_projector_type("idefics3")
    writer.add_vision_image_size(0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    with pytest.raises(gbnf.ModelError, match="damaged"):
        gbnf.load(model_path, mmproj=tmp_path / "mmproj.gguf", n_threads=1)


def test_wrong_projectors(tmp_path):
    files = resolve(NAME)
    with files.mmproj.open("rb") as file:
        (tmp_path / "cut.gguf").write_bytes(file.read(1 << 20))
    for model, mmproj, words in [
        (files.mmproj, None, "is an image projector"),
        (files.model, files.model, "not an image projector"),
        (files.model, tmp_path / "cut.gguf", "truncated"),
        (files.model, tmp_path / "absent.gguf", "no such file"),
        (tiny_gguf(tmp_path), files.mmproj, "as the projector of tiny.gguf"),
    ]:
        with pytest.raises(gbnf.ModelError, match=words):
            gbnf.load(model, mmproj=mmproj, n_threads=1)
