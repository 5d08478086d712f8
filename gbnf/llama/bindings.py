"""The part of llama-cpp-python that this package uses, with types. `library` returns these."""

import ctypes
from collections.abc import Callable, Hashable
from typing import Any, NewType, Protocol, TypeAlias

# Addresses of llama.cpp's objects. A call that makes one returns None if it fails.
ModelPointer = NewType("ModelPointer", int)
VocabPointer = NewType("VocabPointer", int)
ContextPointer = NewType("ContextPointer", int)
MemoryPointer = NewType("MemoryPointer", int)
ProjectorPointer = NewType("ProjectorPointer", int)
ChunksPointer = NewType("ChunksPointer", int)
ChunkPointer = NewType("ChunkPointer", int)
# A ctypes structure, array, pointer or callback.
CData: TypeAlias = Any


class LlamaCpp(Hashable, Protocol):
    """The module `llama_cpp`."""

    __version__: str
    Llama: type[Any]
    llama_cpp: Any  # The submodule that holds the shared library.
    llama_backend_init: Callable[[], None]
    llama_supports_gpu_offload: Callable[[], bool]
    llama_log_callback: Callable[[Callable[[int, bytes | None, object], None]], CData]
    llama_log_set: Callable[[CData, ctypes.c_void_p], None]

    LLAMA_LOAD_MODE_NONE: int
    llama_progress_callback: Callable[[Callable[..., bool]], CData]
    llama_model_default_params: Callable[[], CData]
    llama_model_load_from_file: Callable[[bytes, CData], ModelPointer | None]
    llama_model_free: Callable[[ModelPointer], None]
    llama_model_get_vocab: Callable[[ModelPointer], VocabPointer]
    llama_model_has_encoder: Callable[[ModelPointer], bool]
    llama_model_is_diffusion: Callable[[ModelPointer], bool]
    llama_model_is_hybrid: Callable[[ModelPointer], bool]
    llama_model_is_recurrent: Callable[[ModelPointer], bool]
    llama_model_n_ctx_train: Callable[[ModelPointer], int]
    llama_model_n_embd_inp: Callable[[ModelPointer], int]
    llama_model_rope_type: Callable[[ModelPointer], int]
    llama_model_n_swa: Callable[[ModelPointer], int]
    llama_adapter_lora_init: Callable[[ModelPointer, bytes], CData]
    llama_model_quantize_default_params: Callable[[], CData]
    llama_model_quantize: Callable[[bytes, bytes, CData], int]

    LLAMA_TOKEN_ATTR_CONTROL: int
    LLAMA_TOKEN_ATTR_UNKNOWN: int
    LLAMA_TOKEN_ATTR_USER_DEFINED: int
    LLAMA_VOCAB_TYPE_BPE: int
    LLAMA_VOCAB_TYPE_NONE: int
    LLAMA_VOCAB_TYPE_SPM: int
    llama_vocab_type: Callable[[VocabPointer], int]
    llama_vocab_n_tokens: Callable[[VocabPointer], int]
    llama_vocab_bos: Callable[[VocabPointer], int]
    llama_vocab_eos: Callable[[VocabPointer], int]
    llama_vocab_get_add_bos: Callable[[VocabPointer], bool]
    llama_vocab_get_attr: Callable[[VocabPointer, int], int]
    llama_vocab_get_suppress_tokens: Callable[[VocabPointer, CData], CData]
    llama_vocab_is_eog: Callable[[VocabPointer, int], bool]
    llama_token_to_piece: Callable[[VocabPointer, int, CData, int, int, bool], int]
    llama_tokenize: Callable[[VocabPointer, bytes, int, CData, int, bool, bool], int]

    llama_batch: Callable[[], CData]
    llama_context_default_params: Callable[[], CData]
    llama_init_from_model: Callable[[ModelPointer, CData], ContextPointer | None]
    llama_free: Callable[[ContextPointer], None]
    llama_n_batch: Callable[[ContextPointer], int]
    llama_n_ubatch: Callable[[ContextPointer], int]
    llama_n_rs_seq: Callable[[ContextPointer], int]
    llama_set_adapters_lora: Callable[[ContextPointer, CData, int, CData], int]
    llama_decode: Callable[[ContextPointer, CData], int]
    llama_get_logits_ith: Callable[[ContextPointer, int], CData]
    llama_synchronize: Callable[[ContextPointer], None]
    llama_state_seq_get_size_ext: Callable[[ContextPointer, int, int], int]
    llama_state_seq_get_data_ext: Callable[[ContextPointer, CData, int, int, int], int]
    llama_state_seq_set_data_ext: Callable[[ContextPointer, CData, int, int, int], int]
    llama_get_memory: Callable[[ContextPointer], MemoryPointer]
    llama_memory_clear: Callable[[MemoryPointer, bool], None]
    llama_memory_seq_cp: Callable[[MemoryPointer, int, int, int, int], None]
    llama_memory_seq_rm: Callable[[MemoryPointer, int, int, int], bool]

    llama_token_data_p: CData
    llama_token_data_array: Callable[..., CData]
    llama_sampler_init_grammar: Callable[[VocabPointer, bytes, bytes], CData]
    llama_sampler_apply: Callable[[CData, CData], None]
    llama_sampler_accept: Callable[[CData, int], None]
    llama_sampler_clone: Callable[[CData], CData]
    llama_sampler_free: Callable[[CData], None]


class Mtmd(Protocol):
    """The module `llama_cpp.mtmd_cpp`, for images."""

    MTMD_INPUT_CHUNK_TYPE_TEXT: int
    mtmd_helper_log_set: Callable[[CData, ctypes.c_void_p], None]
    mtmd_context_params_default: Callable[[], CData]
    mtmd_init_from_file: Callable[[bytes, ModelPointer, CData], ProjectorPointer | None]
    mtmd_free: Callable[[ProjectorPointer], None]
    mtmd_support_vision: Callable[[ProjectorPointer], bool]
    mtmd_decode_use_non_causal: Callable[[ProjectorPointer, ChunkPointer | None], bool]

    mtmd_default_marker: Callable[[], bytes]
    mtmd_input_text: Callable[..., CData]
    mtmd_bitmap_init: Callable[[int, int, CData], int]
    mtmd_bitmap_free: Callable[[int], None]
    mtmd_tokenize: Callable[[ProjectorPointer, ChunksPointer, CData, CData, int], int]
    mtmd_input_chunks_init: Callable[[], ChunksPointer]
    mtmd_input_chunks_size: Callable[[ChunksPointer], int]
    mtmd_input_chunks_get: Callable[[ChunksPointer, int], ChunkPointer]
    mtmd_input_chunks_free: Callable[[ChunksPointer], None]
    mtmd_input_chunk_copy: Callable[[ChunkPointer], ChunkPointer]
    mtmd_input_chunk_free: Callable[[ChunkPointer], None]
    mtmd_input_chunk_get_type: Callable[[ChunkPointer], int]
    mtmd_input_chunk_get_n_pos: Callable[[ChunkPointer], int]
    mtmd_input_chunk_get_n_tokens: Callable[[ChunkPointer], int]
    mtmd_input_chunk_get_tokens_text: Callable[[ChunkPointer, CData], CData]

    mtmd_encode_chunk: Callable[[ProjectorPointer, ChunkPointer], int]
    mtmd_get_output_embd: Callable[[ProjectorPointer], CData]
    mtmd_helper_post_decode_callback: Callable[[], CData]
    mtmd_helper_decode_image_chunk: Callable[..., int]
