"""Turns whatever a user gives as an image into upright RGB pixels."""

from __future__ import annotations

import base64
import io
import os
import re
import warnings
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, unquote_to_bytes

from gbnf import limits
from gbnf.errors import ModelError
from gbnf.llama.header import as_path

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow reads more, but some of the rest (EPS) run another program on the file.
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "JPEG2000", "PPM", "ICO", "HEIF")


def read_image(source: Any) -> Image:
    """A new RGB image from a path, a file's bytes, a `data:` URL or a PIL image, which is not changed."""
    try:
        import PIL.Image
    except ImportError:
        raise ModelError("images need an extra: pip install 'llama-gbnf[images]'") from None

    name, file = ("the image", None) if isinstance(source, PIL.Image.Image) else _named_file(source)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow's warnings of size and of odd EXIF data.
            PIL.Image.init()
            formats = [known for known in _FORMATS if known in PIL.Image.OPEN]
            with nullcontext(source) if file is None else PIL.Image.open(file, formats=formats) as image:
                return _normalized(image, name)
    except ModelError:
        raise
    except FileNotFoundError:
        raise ModelError(f"{name}: no such file") from None
    except PIL.Image.DecompressionBombError:
        raise ModelError(_too_large(name, "is too large")) from None
    except PIL.UnidentifiedImageError:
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


def _too_large(name: str, finding: str) -> str:
    return f"{name} {finding}: the limit is {limits.IMAGE_PIXELS:,} pixels. Scale it down first."


def _normalized(image: Image, name: str) -> Image:
    from PIL import ImageOps

    width, height = image.size
    if width * height > limits.IMAGE_PIXELS:
        raise ModelError(_too_large(name, f"is too large, at {width:,} x {height:,}"))
    if not width or not height:
        raise ModelError(f"{name} has no pixels")
    image = _as_rgb(ImageOps.exif_transpose(image) or image)
    image.thumbnail((limits.IMAGE_SIDE, limits.IMAGE_SIDE))
    image.info = {}
    return image


def _as_rgb(image: Image) -> Image:
    import PIL.Image

    if image.mode.startswith(("I", "F")):
        image = _as_eight_bits(image)
    if image.has_transparency_data:
        colours = (image.convert("LA") if image.mode == "La" else image).convert("RGBA")
        return PIL.Image.alpha_composite(PIL.Image.new("RGBA", image.size, "white"), colours).convert("RGB")
    return image.convert("RGB")


def _as_eight_bits(image: Image) -> Image:
    """Pillow's own conversion clips deep greys, which turns most 16-bit scans white."""
    import numpy as np
    import PIL.Image

    levels = np.nan_to_num(np.asarray(image, dtype=np.float32))
    if image.mode.startswith("I;16") or levels.max() > 255:
        levels /= 257
    elif image.mode == "F" and levels.max() <= 1:
        levels *= 255
    return PIL.Image.fromarray(levels.round().clip(0, 255).astype(np.uint8))
