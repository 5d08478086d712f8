"""Decides what to take from a repository on the Hub: one of its GGUF files, or its checkpoint."""

import sys
from contextlib import suppress
from functools import partial

from gbnf.errors import ModelError
from gbnf.models import cache, filenames, hub
from gbnf.models.cache import ModelFiles
from gbnf.models.names import HubName


def fetch(name: HubName, *, with_projector: bool) -> ModelFiles:
    """The files of the model. `with_projector` also downloads the projector that belongs to a GGUF."""
    if name.file:
        return ModelFiles(hub.download_gguf(name, name.file, with_projector=with_projector))
    record = cache.choice_of(name)
    file = None
    with suppress(OSError):
        file = record.read_text(encoding="utf-8")
    if not file:
        files = hub.list_files(name)
        file = filenames.choose_model(files, name.quantization)
        is_offered = file is not None and name.quantization is not None
        if not is_offered and _is_convertible(name, files, has_gguf=bool(filenames.models_among(files))):
            checkpoint = partial(hub.download_checkpoint, name, files)
            return cache.converted(name.repo, record.parent, checkpoint, name.quantization)
        if file is None and name.quantization:
            raise ModelError(f"{name} has no {name.quantization} GGUF.{hub.gguf_choices(name, files)}")
        if file is None:
            raise ModelError(f"{name} holds no model: no GGUF, and no config.json with model.safetensors.")
    print(f"Using {name}/{file}", file=sys.stderr)
    model = hub.download_gguf(name, file, with_projector=with_projector)
    with suppress(OSError):  # The cache may be read-only.
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(file, encoding="utf-8")
    return ModelFiles(model)


def _is_convertible(name: HubName, files: list[str], *, has_gguf: bool) -> bool:
    """Judged before any weights are downloaded. With no GGUF to take instead, a refusal is raised."""
    from gbnf.models.convert.folder import check_architecture

    if not hub.has_checkpoint(files):
        return False
    config = hub.download(name, ["config.json"]) / "config.json"
    try:
        check_architecture(config, name.repo)
    except ModelError:
        if not has_gguf:
            raise
        return False
    return True
