"""The cache of converted models."""

import hashlib
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from gbnf.errors import ModelError
from gbnf.llama import quantizer
from gbnf.models.names import HubName
from gbnf.support.caches import cache_folder

DEFAULT_TYPE = "Q8_0"
TYPES = (DEFAULT_TYPE, *quantizer.TYPES, "F16", "BF16", "F32")
_INPUT_SUFFIXES = (".json", ".jinja", ".safetensors")
_CONVERTER_VERSION = 1  # Raising it converts every model anew, which batch jobs take for another model.


@dataclass(frozen=True)
class ModelFiles:
    model: Path
    mmproj: Path | None = None


def place_of(name: HubName) -> Path:
    """The folder for one revision of a repository."""
    return cache_folder() / quote(str(name).replace("/", "--", 1), safe="@")


def choice_of(name: HubName) -> Path:
    """The file that notes which of a repository's GGUFs the name meant, so that it keeps that meaning."""
    return place_of(name) / f"choice-{(name.quantization or 'default').lower()}.txt"


def converted_folder(folder: Path, kind: str | None = None) -> ModelFiles:
    """The conversion of a local checkpoint, made again whenever its files change."""
    try:
        if not (folder / "config.json").is_file():
            choices = "".join(f"\n  {path}" for path in sorted(folder.glob("*.gguf"))[:30])
            raise ModelError(
                f"{folder} is not a model folder: it has no config.json."
                + (f" Name one of its GGUF files:{choices}" if choices else "")
            )
        inputs = [path for path in folder.iterdir() if path.suffix in _INPUT_SUFFIXES]
        state = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in sorted(inputs)]
    except OSError as error:
        raise ModelError(f"{error.filename} cannot be read: {error.strerror}") from error
    place = cache_folder() / f"{folder.name[:80]}-{_digest(folder)}"
    return converted(folder.name, place, lambda: folder, kind, stamp=f"-{_digest(state)}")


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:10]


def _stem(name: str, stamp: str) -> str:
    return f"{name.rpartition('/')[2][:80]}{stamp}-v{_CONVERTER_VERSION}-"


def finished(name: str, place: Path, kind: str | None = None, stamp: str = "") -> ModelFiles | None:
    """The conversion to that type in `place`, if there is one. Reading it needs no lock or write."""
    model = place / f"{_stem(name, stamp)}{(kind or DEFAULT_TYPE).upper()}.gguf"
    mmproj = place / f"mmproj-{model.name}"
    return ModelFiles(model, mmproj if os.path.isfile(mmproj) else None) if os.path.isfile(model) else None


def converted(
    name: str, place: Path, checkpoint: Callable[[], Path], kind: str | None = None, *, stamp: str = ""
) -> ModelFiles:
    """The conversion in `place`, made first if need be."""
    if (kind := (kind or DEFAULT_TYPE).upper()) not in TYPES:
        raise ModelError(f"cannot convert {name} to {kind}; the types are {', '.join(TYPES)}")
    try:
        while (files := finished(name, place, kind, stamp)) is None:
            _convert_once(name, checkpoint, place, _stem(name, stamp), kind)
    except OSError as error:
        if str(error.filename).endswith(_INPUT_SUFFIXES):
            raise ModelError(f"cannot convert {name}: {error.filename}: {error.strerror}") from error
        raise ModelError(
            f"cannot write the converted model to {place}: {error.strerror or error}. "
            "Set GBNF_CACHE to a writable folder with enough room."
        ) from error
    return files


def _convert_once(name: str, checkpoint: Callable[[], Path], place: Path, stem: str, kind: str) -> None:
    from filelock import FileLock, Timeout

    from gbnf.models.convert.folder import convert

    model = place / f"{stem}{kind}.gguf"
    place.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{place}.lock")
    try:
        held = lock.acquire(timeout=0)
    except Timeout:
        print(f"Waiting for another process, which is converting {name}", file=sys.stderr)
        held = lock.acquire()
    with held:
        if not model.is_file():
            folder = checkpoint()
            place.mkdir(exist_ok=True)
            outdated = [path for path in place.glob("*.gguf") if stem not in path.name]
            for path in [*outdated, *place.glob("*.partial")]:
                path.unlink()
            convert(folder, name, model, place / f"mmproj-{model.name}", kind)
