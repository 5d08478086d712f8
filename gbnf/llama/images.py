"""Turns whatever a user gives as an image into upright RGB pixels."""

import base64
import io
import os
import re
import warnings
from contextlib import nullcontext
from typing import Any
from urllib.parse import unquote, unquote_to_bytes

import numpy as np

from gbnf import limits
from gbnf.errors import ModelError
from gbnf.llama.header import as_path

try:
    from PIL import Image, ImageOps, UnidentifiedImageError
except ImportError:
    raise ModelError("images need an extra: pip install 'llama-gbnf[images]'") from None

# Pillow reads more, but some of the rest (EPS) run another program on the file.
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "JPEG2000", "PPM", "ICO", "HEIF")


def read_image(source: Any) -> Image.Image:
    """A new RGB image from a path, a file's bytes, a `data:` URL or a PIL image, which is not changed."""
    name, file = ("the image", None) if isinstance(source, Image.Image) else _named_file(source)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow's warnings of size and of odd EXIF data.
            Image.init()
            formats = [known for known in _FORMATS if known in Image.OPEN]
            with nullcontext(source) if file is None else Image.open(file, formats=formats) as image:
                return _normalized(image)
    except FileNotFoundError:
        raise ModelError(f"{name}: no such file") from None
    except Image.DecompressionBombError:
        limit = f"the limit is {limits.IMAGE_PIXELS:,} pixels"
        raise ModelError(f"{name} is too large: {limit}. Scale it down first.") from None
    except UnidentifiedImageError:
        raise ModelError(
            f"{name} is corrupt, or is not in a format that can be read (PNG, JPEG, WebP, GIF, BMP, TIFF)"
        ) from None
    except Exception as error:  # Pillow's decoders raise many kinds.
        reason = getattr(error, "strerror", None) or f"it is corrupt or truncated ({error})"
        raise ModelError(f"{name} cannot be read: {reason}") from error


def _named_file(source: object) -> tuple[str, str | io.BytesIO]:
    """What errors call the image, and what Pillow can open."""
    if isinstance(source, bytes | bytearray | memoryview):
        return "the image", io.BytesIO(source)
    if isinstance(source, str) and source[:5].lower() == "data:":
        return "the image", io.BytesIO(_decode_data_url(source))
    if isinstance(source, str) and re.match(r"[A-Za-z][\w+.-]+://", source):
        raise ValueError(
            f"nothing is fetched from the network: download {source[:100]} yourself, "
            "and give its bytes, its path or a data: URL"
        )
    if isinstance(source, str | os.PathLike):
        path = str(as_path(source, "an image"))
        return f"the image {path if len(path) <= 300 else path[:60] + '...'}", path
    raise TypeError(f"an image is a path, bytes, a data: URL or a PIL image, not {type(source).__name__}")


def _decode_data_url(url: str) -> bytes:
    kind, comma, data = url.partition(",")
    if not comma:
        raise ModelError("the image's data: URL has no comma; write data:image/png;base64,<data>")
    if not kind.lower().endswith(";base64"):
        return unquote_to_bytes(data)
    letters = "".join(unquote(data).split()).rstrip("=")
    try:
        return base64.b64decode(letters + "=" * (-len(letters) % 4), altchars=b"-_", validate=True)
    except ValueError as error:
        raise ModelError(f"the image's data: URL is not valid base64 ({error})") from None


def _normalized(image: Image.Image) -> Image.Image:
    if image.width * image.height > limits.IMAGE_PIXELS:
        raise Image.DecompressionBombError
    if 0 in image.size:
        raise ValueError("it has no pixels")
    image = _as_rgb(ImageOps.exif_transpose(image) or image)
    image.thumbnail((limits.IMAGE_SIDE, limits.IMAGE_SIDE))
    image.info = {}
    return image


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _as_eight_bits(image)
    if image.has_transparency_data:
        colours = (image.convert("LA") if image.mode == "La" else image).convert("RGBA")
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), colours).convert("RGB")
    return image.convert("RGB")


def _as_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep greys, which turns most 16-bit scans white."""
    levels = np.nan_to_num(np.asarray(image, dtype=np.float32))
    if image.mode.startswith("I;16") or levels.max() > 255:
        levels /= 257
    elif image.mode == "F" and levels.max() <= 1:
        levels *= 255
    return Image.fromarray(levels.round().clip(0, 255).astype(np.uint8))
