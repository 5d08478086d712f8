"""Finds the GGUF files for what a user names, downloading and converting as needed."""

from __future__ import annotations

import hashlib
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gbnf.errors import ModelError
from gbnf.models.header import as_path

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"

_HUB_NAME = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:/(?P<file>.+\.gguf))?", re.ASCII)
_INPUT_SUFFIXES = (".json", ".jinja", ".safetensors")
_CONVERTER_VERSION = 1  # Raise it when the converter's output changes, so that old results are not reused.

Source = str | os.PathLike[str]


@dataclass(frozen=True)
class ModelFiles:
    model: Path
    mmproj: Path | None = None


def resolve(source: Source | None, mmproj: Source | None = None) -> ModelFiles:
    """The files of a GGUF path, `owner/repo/file.gguf`, or a safetensors repository or folder."""
    projector = None if mmproj is None else _projector_file(mmproj)
    if source is not None:
        files = _model_files(source)
    elif chosen := os.environ.get("GBNF_MODEL"):
        try:
            files = _model_files(chosen)
        except ModelError as error:
            raise ModelError(
                f"{error}\nThis model was named by the environment variable GBNF_MODEL."
            ) from error
    else:
        files = _model_files(DEFAULT_MODEL)
    return ModelFiles(files.model, projector or files.mmproj)


def cache_folder() -> Path:
    """Where converted models are kept."""
    if chosen := os.environ.get("GBNF_CACHE"):
        return Path(os.path.expanduser(chosen)).absolute()
    return Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or "~/.cache"), "gbnf").absolute()


def _model_files(source: Source) -> ModelFiles:
    path = as_path(source, "the model")
    if os.path.isdir(path):
        return _of_folder(path.resolve())
    if os.path.exists(path):
        return ModelFiles(path.absolute())
    repo, file = _on_hub(source, path)
    if file:
        from gbnf.models import hub

        return ModelFiles(hub.download_gguf(repo, file))
    return _converted(repo, cache_folder() / repo.replace("/", "--"), lambda: _download(repo))


def _projector_file(source: Source) -> Path:
    path = as_path(source, "mmproj")
    if os.path.exists(path):
        return path.absolute()
    repo, file = _on_hub(source, path)
    if not file:
        raise ModelError(f"{path}: no such file. mmproj is a path, or owner/repo/file.gguf on the Hub.")
    from gbnf.models import hub

    return hub.download_gguf(repo, file)


def _on_hub(source: Source, path: Path) -> tuple[str, str | None]:
    """The repository and file that a name means, given that it is no local path."""
    name = _HUB_NAME.fullmatch(source) if isinstance(source, str) else None
    if name and not name["repo"].endswith(".gguf") and not os.path.isdir(name["repo"]):
        return name["repo"], name["file"]
    raise ModelError(
        f"{path}: no such file or folder. A model is a GGUF path, a folder with safetensors, or "
        "owner/repo or owner/repo/file.gguf on the Hugging Face Hub."
    )


def _download(repo: str) -> Path:
    from gbnf.models import hub
    from gbnf.models.convert.folder import check_architecture

    config = hub.download_config(repo)
    try:
        check_architecture(config, repo)
    except ModelError as error:
        raise ModelError(f"{error}{hub.gguf_choices(repo)}") from None
    return hub.download_checkpoint(repo)


def _of_folder(folder: Path) -> ModelFiles:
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
    return _converted(folder.name, place, lambda: folder, stamp=f"-{_digest(state)}")


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:10]


def _converted(name: str, place: Path, checkpoint: Callable[[], Path], *, stamp: str = "") -> ModelFiles:
    """The conversion in `place`, made first if need be. Reading a finished one needs no lock or write."""
    stem = f"{name.rpartition('/')[2][:80]}{stamp}-v{_CONVERTER_VERSION}-Q8_0"
    model, mmproj = place / f"{stem}.gguf", place / f"mmproj-{stem}.gguf"
    if not os.path.isfile(model):
        try:
            _convert_once(name, checkpoint, model, mmproj)
        except OSError as error:
            if str(error.filename).endswith(_INPUT_SUFFIXES):
                raise ModelError(f"cannot convert {name}: {error.filename}: {error.strerror}") from error
            raise ModelError(
                f"cannot write the converted model to {place}: {error.strerror or error}. "
                "Set GBNF_CACHE to a writable folder with enough room."
            ) from error
    return ModelFiles(model, mmproj if os.path.isfile(mmproj) else None)


def _convert_once(name: str, checkpoint: Callable[[], Path], model: Path, mmproj: Path) -> None:
    from filelock import FileLock, Timeout

    from gbnf.models.convert.folder import convert

    model.parent.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{model.parent}.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        print(f"Waiting for another process, which is converting {name}", file=sys.stderr)
        lock.acquire()
    try:
        if not model.is_file():
            folder = checkpoint()
            model.parent.mkdir(exist_ok=True)
            for outdated in [*model.parent.glob("*.gguf"), *model.parent.glob("*.partial")]:
                outdated.unlink()
            convert(folder, name, model, mmproj)
    finally:
        lock.release()
