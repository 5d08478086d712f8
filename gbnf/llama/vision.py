"""Images for a model's context, through llama.cpp's mtmd library."""

from __future__ import annotations

import ctypes
import hashlib
import math
import os
import threading
import weakref
from collections import OrderedDict
from typing import TYPE_CHECKING, Any

from gbnf.errors import ModelError
from gbnf.llama import library
from gbnf.llama.bindings import CData, ChunkPointer, ContextPointer, Mtmd, ProjectorPointer
from gbnf.llama.header import Header, as_path, read_header
from gbnf.llama.images import read_image
from gbnf.llama.weights import Weights

if TYPE_CHECKING:
    from PIL.Image import Image

_EMBEDDING_CACHE_BYTES = 64 << 20
_MAX_ASPECT = 32  # Some of mtmd's resizers round the short side of a thinner image to nothing.
_TILE_SLACK = 1 / 8  # An image that overhangs its tiles by less is shrunk, not given another row.


class ImageChunk:
    """An image, or one tile of it, as a run of cells in the context. Equal chunks have equal pixels."""

    def __init__(self, mtmd: Mtmd, chunk: ChunkPointer, key: tuple[bytes, int]) -> None:
        self.key = key
        self.pointer = mtmd.mtmd_input_chunk_copy(chunk)
        weakref.finalize(self, mtmd.mtmd_input_chunk_free, self.pointer).atexit = False
        self.n_tokens: int = mtmd.mtmd_input_chunk_get_n_tokens(chunk)
        self.n_positions: int = mtmd.mtmd_input_chunk_get_n_pos(chunk)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ImageChunk) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return f"<ImageChunk {self.key[0].hex()[:8]}/{self.key[1]}: {self.n_tokens} tokens>"


class Projector:
    """A vision model's image encoder. Close it before its weights."""

    _pointer: ProjectorPointer
    _free: weakref.finalize[..., Projector]

    def __init__(
        self, path: str | os.PathLike[str], weights: Weights, *, n_threads: int, n_batch: int
    ) -> None:
        """`n_batch` is the most tokens that the model decodes in one step."""
        self.path = as_path(path, "mmproj")
        header = read_header(self.path)
        if not header.is_projector:
            raise ModelError(f"{self.path} is not an image projector; those are usually named mmproj-*.gguf")
        header.check_tensors()
        _check_settings(header)
        self._mtmd = mtmd = library.load_mtmd()
        self._weights = weights
        self._in_use = threading.RLock()
        self._embeddings: OrderedDict[tuple[bytes, int], ctypes.Array[ctypes.c_float]] = OrderedDict()

        params = mtmd.mtmd_context_params_default()
        params.n_threads = n_threads
        params.use_gpu = weights.n_gpu_layers != 0
        params.print_timings = params.warmup = False
        self._tile: int | None = None
        if header.values.get("clip.projector_type") == "idefics3":
            self._tile = header.values.get("clip.vision.image_size")
            self._longest_side: Any = header.values.get("clip.vision.preproc_image_size", self._tile)
            params.image_max_tokens = 1  # Keeps mtmd to one tile, as `_tiled` does the tiling.
        self._open(params)
        if not self._tile and mtmd.mtmd_decode_use_non_causal(self._pointer, None):
            # This model reads an image in one step, which only a loaded projector tells.
            self._free()
            params.image_max_tokens = n_batch
            self._open(params)
        if not mtmd.mtmd_support_vision(self._pointer):
            self.close()
            raise ModelError(f"{self.path} encodes sound, not images")

    def chunks(self, image: object) -> tuple[int | ImageChunk, ...]:
        """One picture, with the tokens that the model expects around it. Nothing is encoded yet."""
        pixels = _padded_if_thin(read_image(image))
        with self._in_use:
            return tuple(self._tiled(pixels, self._tile) if self._tile else self._tokenize(pixels))

    def evaluate(
        self,
        context_pointer: ContextPointer,
        chunk: ImageChunk,
        *,
        sequence: int,
        position: int,
        n_batch: int,
    ) -> None:
        """Encode the chunk and decode it into a sequence of a `llama_context`."""
        mtmd, pointer = self._mtmd, self._open_pointer()
        if chunk.n_tokens > n_batch and mtmd.mtmd_decode_use_non_causal(pointer, chunk.pointer):
            raise ModelError(
                f"this model reads an image in one step, but the image takes {chunk.n_tokens} tokens and "
                f"a step holds {n_batch}. Scale the image down."
            )
        embedding = self._embedding(chunk)
        with library.logged_call():
            status = mtmd.mtmd_helper_decode_image_chunk(
                pointer,
                context_pointer,
                chunk.pointer,
                embedding,
                position,
                sequence,
                n_batch,
                ctypes.byref(ctypes.c_int32()),
                mtmd.mtmd_helper_post_decode_callback(),
                None,
            )
        if status != 0:
            raise ModelError(f"llama.cpp cannot decode an image (status {status}): {library.recent_errors()}")

    def close(self) -> None:
        with self._in_use:
            self._embeddings.clear()
            self._free()

    def _open(self, params: CData) -> None:
        mtmd, weights = self._mtmd, self._weights
        with library.logged_call():
            if pointer := mtmd.mtmd_init_from_file(os.fsencode(self.path), weights.pointer, params):
                self._pointer = pointer
                self._free = weakref.finalize(self, _free, mtmd, pointer, weights)
                self._free.atexit = False
        if not pointer:
            raise ModelError(
                f"llama.cpp cannot load {self.path} as the projector of {weights.path.name}: "
                f"{library.recent_errors()}"
            )

    def _open_pointer(self) -> ProjectorPointer:
        if not (self._free.alive and self._weights.pointer):
            raise ModelError("the model is closed")
        return self._pointer

    def _embedding(self, chunk: ImageChunk) -> ctypes.Array[ctypes.c_float]:
        """Encoding takes seconds, so recent results are kept for other questions about the same image."""
        if chunk.key in self._embeddings:
            self._embeddings.move_to_end(chunk.key)
            return self._embeddings[chunk.key]
        with library.logged_call():
            status = self._mtmd.mtmd_encode_chunk(self._pointer, chunk.pointer)
        if status != 0:
            raise ModelError(f"llama.cpp cannot encode an image: {library.recent_errors()}")
        width = library.load().llama_model_n_embd_inp(self._weights.pointer)
        embedding: ctypes.Array[ctypes.c_float] = (ctypes.c_float * (chunk.n_tokens * width))()
        ctypes.memmove(embedding, self._mtmd.mtmd_get_output_embd(self._pointer), ctypes.sizeof(embedding))
        self._embeddings[chunk.key] = embedding
        while sum(map(ctypes.sizeof, self._embeddings.values())) > _EMBEDDING_CACHE_BYTES:
            self._embeddings.popitem(last=False)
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
            for row in range(rows):
                for column in range(columns):
                    items += markup(f"{before}<fake_token_around_image><row_{row + 1}_col_{column + 1}>")
                    items.append(
                        chunk(grid.crop((column * tile, row * tile, (column + 1) * tile, (row + 1) * tile)))
                    )
                    before = "\n" if column == columns - 1 else ""
            before = "\n\n"
        items += markup(f"{before}<fake_token_around_image><global-img>")
        items.append(chunk(image.resize((tile, tile), Resampling.LANCZOS)))
        return items + markup("<fake_token_around_image>")

    def _tokenize(self, image: Image) -> list[int | ImageChunk]:
        mtmd, pointer = self._mtmd, self._open_pointer()
        data = image.tobytes()
        digest = hashlib.sha256(repr(image.size).encode() + data).digest()
        marker = mtmd.mtmd_default_marker()
        text = mtmd.mtmd_input_text(text=marker, text_len=len(marker), add_special=False, parse_special=True)
        bitmap = mtmd.mtmd_bitmap_init(*image.size, (ctypes.c_uint8 * len(data)).from_buffer_copy(data))
        chunks = mtmd.mtmd_input_chunks_init()
        try:
            with library.logged_call():
                status = mtmd.mtmd_tokenize(
                    pointer, chunks, ctypes.byref(text), (ctypes.c_void_p * 1)(bitmap), 1
                )
            if status != 0:
                raise ModelError(f"llama.cpp cannot prepare an image: {library.recent_errors()}")
            items: list[int | ImageChunk] = []
            for index in range(mtmd.mtmd_input_chunks_size(chunks)):
                chunk = mtmd.mtmd_input_chunks_get(chunks, index)
                if mtmd.mtmd_input_chunk_get_type(chunk) == mtmd.MTMD_INPUT_CHUNK_TYPE_TEXT:
                    count = ctypes.c_size_t()
                    tokens = mtmd.mtmd_input_chunk_get_tokens_text(chunk, ctypes.byref(count))
                    items += tokens[: count.value]
                else:
                    items.append(ImageChunk(mtmd, chunk, (digest, index)))
            return items
        finally:
            mtmd.mtmd_input_chunks_free(chunks)
            mtmd.mtmd_bitmap_free(bitmap)


def _check_settings(header: Header) -> None:
    """mtmd ends the process on these, in place of giving an error."""

    def value(name: str) -> Any:
        found = header.values.get(f"clip.vision.{name}", 1)
        return 1 if isinstance(found, str) else found  # mtmd does report a wrong type.

    is_sound = 0 <= value("attention.layer_norm_epsilon") <= 1
    if header.values.get("clip.projector_type") == "idefics3":
        cell, heads = value("patch_size") * value("projector.scale_factor"), value("attention.head_count")
        is_sound = is_sound and 0 < cell <= value("image_size") and value("image_size") % cell == 0
        is_sound = is_sound and heads > 0 and value("embedding_length") % heads == 0
    if not is_sound:
        raise ModelError(f"{header.path} is damaged: its settings do not describe an image encoder")


def _free(mtmd: Mtmd, pointer: ProjectorPointer, weights: Weights) -> None:
    """Takes `weights` so that they are not collected first."""
    mtmd.mtmd_free(pointer)


def _padded_if_thin(image: Image) -> Image:
    import PIL.Image

    least = math.ceil(max(image.size) / _MAX_ASPECT)
    if min(image.size) >= least:
        return image
    page = PIL.Image.new("RGB", (max(image.width, least), max(image.height, least)), "white")
    page.paste(image)
    return page
