"""Finds the GGUF files for what a user names, downloading and converting as needed."""

import os
from pathlib import Path

from gbnf.errors import ModelError
from gbnf.llama.header import as_path
from gbnf.models import cache, filenames
from gbnf.models.cache import ModelFiles as ModelFiles
from gbnf.models.names import HubName, hub_name

DEFAULT_MODEL = "ibm-granite/granite-4.0-350m"

Source = str | os.PathLike[str]


def resolve(source: Source | None, mmproj: Source | None = None) -> ModelFiles:
    """The files of a GGUF path, a safetensors folder, or a name on the Hugging Face Hub."""
    projector = None if mmproj is None else _projector_file(mmproj)
    try:
        files = _model_files(default_model() if source is None else source, with_projector=projector is None)
    except ModelError as error:
        if source is not None or not os.environ.get("GBNF_MODEL"):
            raise
        raise ModelError(f"{error}\nThis model was named by the environment variable GBNF_MODEL.") from error
    return ModelFiles(files.model, projector or files.mmproj)


def default_model() -> str:
    """The name of the model for a user who names none."""
    return os.environ.get("GBNF_MODEL") or DEFAULT_MODEL


def projector_beside(model: Path) -> Path | None:
    """The projector that lies with a GGUF file and, going by the names, belongs to it."""
    folders = filenames.projector_folders(model.as_posix())
    files = [path.as_posix() for folder in folders for path in Path(folder).glob("*.gguf")]
    found = filenames.choose_projector(model.as_posix(), files)
    return Path(found) if found else None


def _model_files(source: Source, *, with_projector: bool) -> ModelFiles:
    path = as_path(source, "the model")
    if os.path.isdir(path):
        return cache.converted_folder(path.resolve())
    if os.path.exists(path):
        return ModelFiles(path.absolute())
    folder, _, kind = str(path).rpartition(":")
    if folder and os.path.isfile(Path(folder, "config.json")):
        return cache.converted_folder(Path(folder).resolve(), kind)
    name = _on_hub(source)
    is_gguf = name.file or (name.quantization and os.path.exists(cache.choice_of(name)))
    if not is_gguf and (files := cache.finished(name.repo, cache.place_of(name), name.quantization)):
        return files
    from gbnf.models import hub  # The Hub's client is slow to import.

    return hub.fetch(name, with_projector=with_projector)


def _projector_file(source: Source) -> Path:
    if os.path.exists(path := as_path(source, "mmproj")):
        return path.absolute()
    if not _on_hub(source).file:
        raise ModelError(f"{source}: no such file. mmproj is a path, or owner/repo/file.gguf on the Hub.")
    return _model_files(source, with_projector=False).model


def _on_hub(source: Source) -> HubName:
    """What a name means, given that it is no local path."""
    name = hub_name(source) if isinstance(source, str) else None
    if name and not (os.path.isdir(name.repo) and str(source).startswith(f"{name.repo}/")):
        return name
    raise ModelError(
        f"{source}: no such file or folder. A model is a GGUF path, a folder with safetensors, or on the "
        "Hugging Face Hub owner/repo, owner/repo:Q4_K_M, owner/repo/file.gguf or the URL of one of these."
    )
