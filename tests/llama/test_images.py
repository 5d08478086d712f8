import base64
import io
import runpy
import struct
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gbnf import ModelError
from gbnf.llama import images
from gbnf.llama.images import read_image

RED, WHITE = (255, 0, 0), (255, 255, 255)


def saved(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def test_every_kind_of_source_gives_the_same_pixels(tmp_path):
    image = Image.new("RGB", (5, 3), RED)
    data = saved(image)
    (tmp_path / "red.png").write_bytes(data)
    url = "data:image/png;base64," + base64.encodebytes(data).decode()
    for source in (image, data, bytearray(data), tmp_path / "red.png", str(tmp_path / "red.png"), url):
        assert read_image(source).tobytes() == image.tobytes()
    assert read_image(image) is not image


def test_exif_rotation_is_applied_once():
    image = Image.new("RGB", (32, 16), WHITE)
    image.paste(RED, (0, 0, 16, 16))
    exif = Image.Exif()
    exif[0x0112] = 6  # To be shown turned clockwise, which puts the left half on top.
    data = saved(image, "JPEG", exif=exif)
    for upright in (read_image(data), read_image(Image.open(io.BytesIO(data))), read_image(read_image(data))):
        assert upright.size == (16, 32)
        assert upright.getpixel((8, 4)) == pytest.approx(RED, abs=8)


@pytest.mark.parametrize(
    ("data", "colour"),
    [
        (saved(Image.new("RGBA", (4, 4), (0, 0, 255, 0))), WHITE),
        (saved(Image.new("RGBA", (4, 4), (255, 0, 0, 128))), (255, 127, 127)),
        (saved(Image.new("LA", (4, 4), (0, 0))), WHITE),
        (saved(Image.new("P", (4, 4), 0), "GIF", transparency=0), WHITE),
        (saved(Image.new("RGB", (4, 4), RED), transparency=RED), WHITE),
        (saved(Image.new("L", (4, 4), 100)), (100, 100, 100)),
        (saved(Image.new("1", (4, 4), 1)), WHITE),
        (saved(Image.fromarray(np.full((4, 4), 100 * 257, np.uint16))), (100, 100, 100)),
        (saved(Image.new("F", (4, 4), 0.5), "TIFF"), (128, 128, 128)),
        (saved(Image.new("CMYK", (4, 4), (0, 255, 255, 0)), "JPEG"), RED),
        (saved(Image.new("CMYK", (4, 4), (0, 255, 255, 0)), "TIFF", icc_profile=b"broken"), RED),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else str(value),
)
def test_colour_modes(data, colour):
    assert read_image(data).getpixel((1, 1)) == pytest.approx(colour, abs=2)


@pytest.mark.parametrize("side", [9_000, 60_000])
def test_an_enormous_image_is_refused_from_its_header(side):
    data = saved(Image.new("L", (1, 1)))
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    with pytest.raises(ModelError, match=r"too large.*80,000,000 pixels"):
        read_image(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


def test_a_long_side_is_scaled_down():
    assert read_image(Image.new("L", (8192, 100))).size == (4096, 50)


@pytest.mark.parametrize(
    ("source", "error", "words"),
    [
        ("absent.png", ModelError, "absent.png: no such file"),
        (".", ModelError, "directory"),
        (b"", ModelError, "corrupt"),
        (saved(Image.effect_noise((64, 64), 50))[:900], ModelError, "truncated"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", ModelError, "format"),
        ("data:image/png;base64,@@@", ModelError, "base64"),
        (Image.new("RGB", (0, 0)), ModelError, "no pixels"),
        ("https://example.invalid/a.png", ValueError, "nothing is fetched"),
        (3, TypeError, "not int"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_images(source, error, words):
    with pytest.raises(error, match=words):
        read_image(source)


@given(st.sampled_from(["PNG", "JPEG", "GIF", "WEBP"]), st.integers(0, 400), st.integers(0, 255))
def test_a_damaged_byte_gives_an_image_or_a_model_error(format, place, byte):
    data = bytearray(saved(Image.linear_gradient("L").resize((16, 16)), format))
    data[place % len(data)] = byte
    try:
        assert read_image(data).mode == "RGB"
    except ModelError as error:
        assert "the image" in str(error)


def test_without_pillow_the_install_command_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)
    with pytest.raises(ModelError, match=r"pip install 'llama-gbnf\[images\]'"):
        runpy.run_path(images.__file__)
