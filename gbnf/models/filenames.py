"""Picks among GGUF files by their names: the model to run, its other parts, and its projector."""

import re
from collections.abc import Iterable
from posixpath import basename, dirname

_MODEL_PREFERENCE = ("Q4_K_M", "Q4_K_S", "Q4_0", "MXFP4", "Q5_K_M", "Q6_K", "Q8_0", "F16", "BF16")
_PROJECTOR_PREFERENCE = ("F16", "BF16", "Q8_0", "F32")
_PART = re.compile(r"-(\d{5})-of-(\d{5})\.gguf$")
_QUANTIZATION = re.compile(r"(?<![a-z0-9])(?:ud-|i1-)?(?:[it]?q\d|mxfp\d|(?:bf|fp?)(?:16|32))\w*", re.I)
_ACCESSORY = re.compile(r"mmproj|^(?:mtp|draft|eagle3|dflash|dspark)-|^imatrix|imatrix\.gguf$", re.I)


def models_among(files: Iterable[str]) -> list[str]:
    """The files that can be opened as a model: no projector or draft, and of a split one only part 1."""
    return [
        file
        for file in sorted(files)
        if file.endswith(".gguf")
        and not _ACCESSORY.search(basename(file))
        and not ((part := _PART.search(file)) and int(part[1]) != 1)
    ]


def choose_model(files: Iterable[str], quantization: str | None) -> str | None:
    """The model of that quantization. Without one, the usual compromise between size and quality."""
    models = [file for file in models_among(files) if not quantization or _is_labelled(file, quantization)]
    return _preferred(models, _MODEL_PREFERENCE)


def parts_of(model: str) -> list[str]:
    """The file, and its other parts if it is the first of a split model."""
    part = _PART.search(model)
    if not part or int(part[1]) != 1:
        return [model]
    return [f"{model[: part.start()]}-{n:05}-of-{part[2]}.gguf" for n in range(1, max(int(part[2]), 1) + 1)]


def choose_projector(model: str, files: Iterable[str]) -> str | None:
    """The projector that bears the model's name, or else the only one, if no other model could own it."""
    folders = projector_folders(model)
    nearby = [file for file in files if file.endswith(".gguf") and dirname(file) in folders]
    projectors = [file for file in nearby if "mmproj" in basename(file).lower()]
    if model in projectors:
        return None
    own = [file for file in projectors if _title(file) == _title(model)]
    is_alone = all(_title(file) == _title(model) for file in models_among(nearby))
    if not own and is_alone and len(set(map(_title, projectors))) == 1:
        own = projectors
    return _preferred(own, _PROJECTOR_PREFERENCE)


def projector_folders(model: str) -> list[str]:
    """The model's own folder and, if that is named after a quantization, the one above."""
    folder = dirname(model)
    return [folder, dirname(folder)] if _QUANTIZATION.fullmatch(basename(folder)) else [folder]


def _is_labelled(file: str, label: str) -> bool:
    return re.search(rf"(?<![a-z0-9]){re.escape(label)}(?!\w)", file, re.IGNORECASE) is not None


def _preferred(files: list[str], labels: tuple[str, ...]) -> str | None:
    def rank(file: str) -> tuple[int, int, str]:
        place = next((i for i, label in enumerate(labels) if _is_labelled(file, label)), len(labels))
        return place, len(file), file

    return min(files, key=rank, default=None)


def _title(file: str) -> str:
    """What is left of a name without its quantization, its part number and the words that any file has."""
    stem = _QUANTIZATION.sub("", _PART.sub("", basename(file))).lower()
    return re.sub(r"mmproj|model|gguf|[\W_]", "", stem)
