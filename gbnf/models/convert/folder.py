"""Converts a whole model folder, so that its GGUF files appear complete or not at all."""

import os
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gbnf.errors import ModelError
from gbnf.llama import quantizer
from gbnf.models.convert.architectures import MODEL_CLASSES, architecture_of
from gbnf.models.convert.checkpoint import Unsupported, read_json, read_tensors
from gbnf.models.convert.projector import projector
from gbnf.models.convert.text import text_model
from gbnf.models.convert.writer import GgufFile

_VISION_CLASSES = {
    "idefics3": "Idefics3ForConditionalGeneration",
    "smolvlm": "SmolVLMForConditionalGeneration",
}
_IMAGE_SIDE = ("model.vision_model.", "model.connector.")
_ADVICE = ". Bring a GGUF instead: give the path of one, or owner/repo/file.gguf on the Hugging Face Hub."


def check_architecture(config_file: Path, name: str) -> None:
    """Raise if the model with this config.json cannot be converted; no weights are needed to tell."""
    with _explained(name):
        config = read_json(config_file)
        kind, declared = config.get("model_type"), (config.get("architectures") or [None])[0]
        text_config = config["text_config"] if kind in _VISION_CLASSES else config
        text_kind = text_config.get("model_type") or "llama"
        expected = (MODEL_CLASSES | _VISION_CLASSES).get(str(kind), MODEL_CLASSES["llama"])
        if not (declared or kind):
            raise Unsupported("its architecture is not declared")
        if text_kind not in MODEL_CLASSES or declared not in (None, expected):
            raise Unsupported(
                f"its architecture is {text_kind if declared in (None, expected) else declared}, "
                "and only Llama, Granite, SmolLM3 and Idefics3 (SmolVLM) are converted"
            )
        if config.get("quantization_config"):
            raise Unsupported("its weights are already quantized for another runtime")
        architecture_of(text_config)


def convert(folder: Path, name: str, model: Path, mmproj: Path, kind: str = "Q8_0") -> None:
    """Write `model` as `kind`, and `mmproj` if the model takes images. The caller holds the lock on both."""
    check_architecture(folder / "config.json", name)
    with _explained(name):
        config = read_json(folder / "config.json")
        tensors = read_tensors(folder)
        outputs: dict[Path, GgufFile] = {}
        if config.get("model_type") in _VISION_CLASSES:
            image_side = {key: tensors.pop(key) for key in list(tensors) if key.startswith(_IMAGE_SIDE)}
            outputs[mmproj] = projector(folder, config, image_side)
            tensors = {key.replace("model.text_model.", "model."): value for key, value in tensors.items()}
            config = {"tie_word_embeddings": config.get("tie_word_embeddings")} | config["text_config"]
        # Last, since its presence means that all is done.
        outputs[model] = text_model(folder, config, tensors, "BF16" if kind in quantizer.TYPES else kind)
        print(f"Converting {name} to GGUF (once)", file=sys.stderr)
        for path, output in outputs.items():
            output.header.add_name(name)
            _write_atomically(output, path, kind if path == model else "Q8_0")


def _write_atomically(output: GgufFile, path: Path, kind: str) -> None:
    # Fixed names, so that the next conversion replaces what a killed one left.
    partial, floats = path.with_name(f"{path.name}.partial"), path.with_name(f"{path.stem}.floats.partial")
    try:
        output.write(partial)
        if kind in quantizer.TYPES:
            quantizer.quantize(partial.replace(floats), partial, kind)
        with partial.open("ab") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
        floats.unlink(missing_ok=True)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        advice = _ADVICE if isinstance(error, Unsupported) else ""
        raise ModelError(f"cannot convert {name}: {error}{advice}") from None
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, struct.error) as error:
        raise ModelError(
            f"cannot convert {name}: its JSON files lack a setting, or have one of the wrong kind ({error!r})"
        ) from error
