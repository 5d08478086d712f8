"""Takes a model from the Hugging Face Hub, into its usual cache: a GGUF file, or a checkpoint to convert."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from functools import partial
from pathlib import Path, PurePosixPath

import huggingface_hub
from huggingface_hub import constants, errors

from gbnf.errors import ModelError
from gbnf.models import cache, filenames
from gbnf.models.cache import ModelFiles
from gbnf.models.names import HubName
from gbnf.support.threads import in_thread

_CHECKPOINT_FILES = [  # The weights come last, so that a cached checkpoint that has them is whole.
    "config.json",
    "generation_config.json",
    "preprocessor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.json",
    "chat_template.jinja",
    "additional_chat_templates/*.jinja",
    "model.safetensors.index.json",
    "model*.safetensors",
]
_ATTEMPTS = 3  # To get all files from one commit.
_LISTING_SECONDS = 30


def fetch(name: HubName, *, with_projector: bool) -> ModelFiles:
    """The files of the model. `with_projector` also downloads the projector that belongs to a GGUF."""
    if name.file:
        return ModelFiles(_download_gguf(name, name.file, with_projector=with_projector))
    record = cache.choice_of(name)
    file = None
    with suppress(OSError):
        file = record.read_text(encoding="utf-8")
    if not file:
        files = _list_files(name)
        file = filenames.choose_model(files, name.quantization)
        is_offered = file is not None and name.quantization is not None
        if not is_offered and _is_convertible(name, files):
            wanted = [file for pattern in _CHECKPOINT_FILES for file in files if fnmatch(file, pattern)]
            checkpoint = partial(_download, name, wanted)
            return cache.converted(name.repo, record.parent, checkpoint, name.quantization)
        if file is None and name.quantization:
            raise ModelError(f"{name} has no {name.quantization} GGUF.{_gguf_choices(name, files)}")
        if file is None:
            raise ModelError(f"{name} holds no model: no GGUF, and no config.json with model.safetensors.")
    print(f"Using {name}/{file}", file=sys.stderr)
    model = _download_gguf(name, file, with_projector=with_projector)
    with suppress(OSError):  # The cache may be read-only.
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(file, encoding="utf-8")
    return ModelFiles(model)


def _is_convertible(name: HubName, files: list[str]) -> bool:
    """Judged before any weights are downloaded. With no GGUF to take instead, a refusal is raised."""
    from gbnf.models.convert.folder import check_architecture

    if not _has_checkpoint(files):
        return False
    config = _download(name, ["config.json"]) / "config.json"
    try:
        check_architecture(config, name.repo)
    except ModelError:
        if not filenames.models_among(files):
            raise
        return False
    return True


def _list_files(name: HubName) -> list[str]:
    """The repository's files or, if the Hub does not answer, those of them that are in the cache."""
    try:
        with _explained(name, ""):
            # The client's own limits cover downloads, but not this request.
            listing = in_thread(lambda: huggingface_hub.list_repo_files(name.repo, revision=name.revision))
            return listing.result(_LISTING_SECONDS)
    except ModelError:
        cached = list(_cached_files(name))
        if filenames.choose_model(cached, name.quantization) or _has_checkpoint(cached):
            return cached
        raise


def _has_checkpoint(files: list[str]) -> bool:
    return "config.json" in files and any(fnmatch(file, "model*.safetensors") for file in files)


def _download_gguf(name: HubName, file: str, *, with_projector: bool) -> Path:
    """A GGUF file, with its other parts if it is split. A cached one needs no request."""
    parts = filenames.parts_of(file)
    with _explained(name, file):
        cached = _cached_files(name)
    if all(part in cached for part in parts):
        return cached[file]
    files = _files_if_listed(name) if with_projector else []
    if file in files and (projector := filenames.choose_projector(file, files)):
        print(f"Fetching the projector {name}/{projector} too, for images", file=sys.stderr)
        parts.insert(0, projector)  # First, so that a cached model has it.
    return _download(name, parts) / file


def _download(name: HubName, files: list[str]) -> Path:
    """The folder of the one commit that these files come from.

    Some mirrors of the Hub serve a branch but not a commit. So each file is asked for by the revision as
    given, and all of them again if the branch moved meanwhile.
    """
    for _ in range(_ATTEMPTS):
        commits = set()
        for file in files:
            with _explained(name, file):
                path = Path(str(huggingface_hub.hf_hub_download(name.repo, file, revision=name.revision)))
            commits.add(path.parents[len(PurePosixPath(file).parts) - 1])
        if len(commits) == 1:
            return commits.pop()
    raise ModelError(f"{name} changed during each download. Name one commit, as {name.repo}@COMMIT.")


def _gguf_choices(name: HubName, files: list[str]) -> str:
    """A sentence that lists the repository's GGUF files, or nothing."""
    lines = [f"\n  {name}/{file}" for file in files if file.endswith(".gguf")]
    return " Name one of its GGUF files:" + "".join(lines[:30]) if lines else ""


def _files_if_listed(name: HubName) -> list[str]:
    with suppress(ModelError):
        return _list_files(name)
    return []


def _cached_files(name: HubName) -> dict[str, Path]:
    root = Path(constants.HF_HUB_CACHE, "models--" + name.repo.replace("/", "--"))
    commit = name.revision
    with suppress(OSError):
        commit = (root / "refs" / name.revision).read_text(encoding="ascii")
    snapshot = root / "snapshots" / commit
    return {path.relative_to(snapshot).as_posix(): path for path in snapshot.rglob("*") if path.is_file()}


@contextmanager
def _explained(name: HubName, file: str) -> Iterator[None]:
    """`file` is empty where the list of files is asked for."""
    try:
        yield
    except Exception as error:  # The Hub's client lets through the errors of whichever HTTP library it uses.
        raise ModelError(_explain(error, name, file)) from error


def _explain(error: Exception, name: HubName, file: str) -> str:
    repo = name.repo
    answer = error if hasattr(error, "response") else error.__cause__
    status = getattr(getattr(answer, "response", None), "status_code", None)
    if isinstance(error, errors.GatedRepoError):
        return f"{repo} is gated: accept its terms on the Hugging Face Hub, then log in with `hf auth login`"
    if isinstance(error, errors.RevisionNotFoundError):
        return f"{repo} has no branch, tag or commit {name.revision!r}"
    is_unknown = isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError)
    if is_unknown or status in (401, 403) or (status == 404 and not file):
        return (
            f"{name} is neither a local path nor a repository that you can read on the Hugging Face Hub. "
            "Check its spelling; for a private one, log in with `hf auth login`."
        )
    if status == 429:
        return (
            f"the Hugging Face Hub limits the rate of requests (429), and refused those for {repo}. "
            "Wait a few minutes, or log in with `hf auth login` or HF_TOKEN for a higher limit."
        )
    if status and status >= 500:
        return f"the Hugging Face Hub failed with status {status} for {repo}. Try again later."
    if status == 404:
        return f"{name} has no file {file}.{_gguf_choices(name, _files_if_listed(name))}"
    if constants.HF_HUB_OFFLINE:
        return f"{name} is neither a local path nor in the cache, and HF_HUB_OFFLINE forbids a download"
    if isinstance(error, errors.LocalEntryNotFoundError) or not file:
        return (
            f"{name} is neither a local path nor in the cache, and the Hugging Face Hub cannot be reached. "
            "Check the network, or give the path of a GGUF file."
        )
    if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError | TimeoutError):
        return (
            f"cannot store {repo} in {constants.HF_HUB_CACHE}: {error.strerror}. "
            "Set HF_HOME to a writable folder with enough room."
        )
    return f"the download of {repo} was interrupted ({error}). Run the same command to try again."
