"""Images for a model's context, through llama.cpp's mtmd library."""

from __future__ import annotations

import ctypes
import hashlib
import math
import os
import threading
from dataclasses import dataclass, field
from itertools import product
from typing import TYPE_CHECKING, Any

from gbnf.errors import ModelError
from gbnf.llama import library
from gbnf.llama.header import Header, read_header
from gbnf.llama.native_context import NativeContext
from gbnf.llama.weights import Weights

if TYPE_CHECKING:
    from PIL.Image import Image

_EMBEDDING_CACHE_BYTES = 64 << 20
_MAX_ASPECT = 32  # Some of mtmd's resizers round the short side of a thinner image to nothing.
_TILE_SLACK = 1 / 8  # An image that overhangs its tiles by less is shrunk, not given another row.


@dataclass(frozen=True)
class ImageChunk:
    """An image, or one tile of it, as a run of cells in the context. Equal chunks have equal pixels."""

    key: tuple[bytes, int]
    n_tokens: int
    n_positions: int
    pointer: Any = field(compare=False)


class Projector:
    """A vision model's image encoder. Close it before its weights."""

    def __init__(self, path: os.PathLike[str], weights: Weights, *, n_threads: int, n_batch: int) -> None:
        """`n_batch` is the most tokens that the model decodes in one step."""
        header = read_header(path, "mmproj")
        if header.architecture != "clip":
            raise ModelError(f"{path} is not an image projector; those are usually named mmproj-*.gguf")
        header.check_tensors()
        _check_settings(header)
        self._mtmd = mtmd = library.load_mtmd()
        self._weights = weights
        self._in_use = threading.RLock()
        self._embeddings: dict[tuple[bytes, int], ctypes.Array[ctypes.c_float]] = {}  # The oldest first.

        params = mtmd.mtmd_context_params_default()
        params.n_threads = n_threads
        params.use_gpu = weights.uses_gpu
        params.print_timings = params.warmup = False
        self._tile: int | None = None
        if header.values.get("clip.projector_type") == "idefics3":
            self._tile = header.values.get("clip.vision.image_size")
            self._longest_side: Any = header.values.get("clip.vision.preproc_image_size", self._tile)
            params.image_max_tokens = 1  # Keeps mtmd to one tile, as `_tiled` does the tiling.
        self._open(path, params)
        if not self._tile and mtmd.mtmd_decode_use_non_causal(self._pointer, None):
            # This model reads an image in one step, which only a loaded projector tells.
            self._free()
            params.image_max_tokens = n_batch
            self._open(path, params)
        if not mtmd.mtmd_support_vision(self._pointer):
            self.close()
            raise ModelError(f"{path} encodes sound, not images")

    def chunks(self, image: Image) -> tuple[int | ImageChunk, ...]:
        """An RGB picture, with the tokens that the model expects around it. Nothing is encoded yet."""
        from PIL.ImageOps import expand

        least = math.ceil(max(image.size) / _MAX_ASPECT)
        pixels = expand(image, (0, 0, max(0, least - image.width), max(0, least - image.height)), "white")
        with self._in_use:
            if not self._free.alive:
                raise ModelError("the model is closed")
            return tuple(self._tiled(pixels, self._tile) if self._tile else self._tokenize(pixels))

    def evaluate(self, context: NativeContext, chunk: ImageChunk, sequence: int, position: int) -> None:
        """Encode the chunk, and decode it into one of the context's sequences."""
        mtmd, pointer, n_batch = self._mtmd, self._pointer, context.n_ubatch
        if chunk.n_tokens > n_batch and mtmd.mtmd_decode_use_non_causal(pointer, chunk.pointer):
            raise ModelError(
                f"this model reads an image in one step, but the image takes {chunk.n_tokens} tokens and "
                f"a step holds {n_batch}. Scale the image down."
            )
        embedding = self._embedding(chunk)
        place = (position, sequence, n_batch, ctypes.byref(ctypes.c_int32()))
        no_callback = (mtmd.mtmd_helper_post_decode_callback(), None)
        decode = mtmd.mtmd_helper_decode_image_chunk
        if status := decode(pointer, context.pointer, chunk.pointer, embedding, *place, *no_callback):
            raise library.failure(f"decode an image (status {status})")

    def close(self) -> None:
        with self._in_use:
            self._embeddings.clear()
            self._free()

    def _open(self, path: os.PathLike[str], params: Any) -> None:
        with library.logged_call():
            self._pointer = self._mtmd.mtmd_init_from_file(os.fsencode(path), self._weights.pointer, params)
            if not self._pointer:
                raise library.failure(f"load {path} as the projector of {self._weights.path.name}")
            self._free = library.freed_with(self, self._mtmd.mtmd_free, self._pointer)

    def _embedding(self, chunk: ImageChunk) -> ctypes.Array[ctypes.c_float]:
        """Encoding takes seconds, so recent results are kept for other questions about the same image."""
        if (embedding := self._embeddings.pop(chunk.key, None)) is None:
            if self._mtmd.mtmd_encode_chunk(self._pointer, chunk.pointer):
                raise library.failure("encode an image")
            size = chunk.n_tokens * library.load().llama_model_n_embd_inp(self._weights.pointer)
            output = ctypes.string_at(self._mtmd.mtmd_get_output_embd(self._pointer), 4 * size)
            embedding = (ctypes.c_float * size).from_buffer_copy(output)
        self._embeddings[chunk.key] = embedding
        while sum(map(ctypes.sizeof, self._embeddings.values())) > _EMBEDDING_CACHE_BYTES:
            del self._embeddings[next(iter(self._embeddings))]
        return embedding

    def _tiled(self, image: Image, tile: int) -> list[int | ImageChunk]:
        """Idefics3's layout: rows of tiles, then the whole image as one more.

        mtmd would first scale every image up to 2,048 pixels, so that an icon took 17 tiles, not one.
        """
        from PIL.Image import Resampling

        def markup(text: str) -> list[int]:
            return self._weights.tokenizer.tokenize(text, special=True)

        def chunk(square: Image) -> ImageChunk:
            return [item for item in self._tokenize(square) if isinstance(item, ImageChunk)][-1]

        scale = min(1, self._longest_side / max(image.size))
        columns, rows = (max(1, math.ceil(side * scale / tile - _TILE_SLACK)) for side in image.size)
        items: list[int | ImageChunk] = []
        before = ""
        if columns * rows > 1:
            grid = image.resize((columns * tile, rows * tile), Resampling.LANCZOS)
            for row, column in product(range(rows), range(columns)):
                left, top = column * tile, row * tile
                items += markup(f"{before}<fake_token_around_image><row_{row + 1}_col_{column + 1}>")
                items.append(chunk(grid.crop((left, top, left + tile, top + tile))))
                before = "\n" if column == columns - 1 else ""
            before = "\n\n"
        items += markup(f"{before}<fake_token_around_image><global-img>")
        items.append(chunk(image.resize((tile, tile), Resampling.LANCZOS)))
        return items + markup("<fake_token_around_image>")

    def _tokenize(self, image: Image) -> list[int | ImageChunk]:
        mtmd, data = self._mtmd, image.tobytes()
        digest = hashlib.sha256(repr(image.size).encode() + data).digest()
        marker = mtmd.mtmd_default_marker()
        text = mtmd.mtmd_input_text(text=marker, text_len=len(marker), add_special=False, parse_special=True)
        bitmap = mtmd.mtmd_bitmap_init(*image.size, (ctypes.c_uint8 * len(data)).from_buffer_copy(data))
        chunks = mtmd.mtmd_input_chunks_init()
        try:
            with library.logged_call():
                if mtmd.mtmd_tokenize(self._pointer, chunks, text, (ctypes.c_void_p * 1)(bitmap), 1):
                    raise library.failure("prepare an image")
            items: list[int | ImageChunk] = []
            for index in range(mtmd.mtmd_input_chunks_size(chunks)):
                chunk = mtmd.mtmd_input_chunks_get(chunks, index)
                if mtmd.mtmd_input_chunk_get_type(chunk) == mtmd.MTMD_INPUT_CHUNK_TYPE_TEXT:
                    count = ctypes.c_size_t()
                    items += mtmd.mtmd_input_chunk_get_tokens_text(chunk, ctypes.byref(count))[: count.value]
                else:
                    sizes = mtmd.mtmd_input_chunk_get_n_tokens(chunk), mtmd.mtmd_input_chunk_get_n_pos(chunk)
                    own = ImageChunk((digest, index), *sizes, mtmd.mtmd_input_chunk_copy(chunk))
                    items.append(own)
                    library.freed_with(own, mtmd.mtmd_input_chunk_free, own.pointer)
            return items
        finally:
            mtmd.mtmd_input_chunks_free(chunks)
            mtmd.mtmd_bitmap_free(bitmap)


def _check_settings(header: Header) -> None:
    """mtmd ends the process on these, in place of giving an error."""

    def value(name: str) -> Any:
        found = header.setting(f"vision.{name}", 1)
        return 1 if isinstance(found, str) else found  # mtmd does report a wrong type.

    is_sound = 0 <= value("attention.layer_norm_epsilon") <= 1
    if header.values.get("clip.projector_type") == "idefics3":
        cell, heads = value("patch_size") * value("projector.scale_factor"), value("attention.head_count")
        is_sound = is_sound and 0 < cell <= value("image_size") and value("image_size") % cell == 0
        is_sound = is_sound and heads > 0 and value("embedding_length") % heads == 0
    if not is_sound:
        raise ModelError(f"{header.path} is damaged: its settings do not describe an image encoder")
