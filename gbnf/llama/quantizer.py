"""llama.cpp's quantizer."""

import os
from pathlib import Path

from gbnf.llama import library

# Those that need no importance matrix.
TYPES = (
    *("Q6_K", "Q5_K_M", "Q5_K_S", "Q5_1", "Q5_0", "Q4_K_M", "Q4_K_S", "Q4_1", "Q4_0"),
    *("IQ4_XS", "IQ4_NL", "Q3_K_L", "Q3_K_M", "Q3_K_S", "Q2_K"),
)


def quantize(source: Path, target: Path, kind: str) -> None:
    """Write the GGUF `source`, whose weights are floats, as one of the `TYPES`."""
    llama = library.load()
    params = llama.llama_model_quantize_default_params()
    params.ftype = getattr(llama, f"LLAMA_FTYPE_MOSTLY_{kind}")
    with library.logged_call():
        if llama.llama_model_quantize(os.fsencode(source), os.fsencode(target), params):
            raise library.failure(f"quantize it to {kind}")
