"""Downloads from the Hugging Face Hub, into its usual cache."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants, errors

from gbnf.errors import ModelError

_CHECKPOINT_FILES = [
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
_FIRST_PART = re.compile(r"(.*)-00001-of-(\d{5})\.gguf")


def download_gguf(repo: str, name: str) -> Path:
    """A GGUF file, with its other parts if it is split. The network is used only for what is not cached."""
    names = [name]
    if split := _FIRST_PART.fullmatch(name):
        names += [f"{split[1]}-{part:05}-of-{split[2]}.gguf" for part in range(2, int(split[2]) + 1)]
    with _explained(repo, name):
        cached = [huggingface_hub.try_to_load_from_cache(repo, part) for part in names]
        if all(isinstance(path, str) for path in cached):
            return Path(str(cached[0]))
        first, *_ = [huggingface_hub.hf_hub_download(repo, part) for part in names]
        return Path(str(first))


def download_config(repo: str) -> Path:
    with _explained(repo, "config.json"):
        return Path(str(huggingface_hub.hf_hub_download(repo, "config.json")))


def download_checkpoint(repo: str) -> Path:
    """The folder with a repository's weights, settings and tokenizer."""
    with _explained(repo, "model.safetensors"):
        # File by file, since some mirrors of the Hub list a branch but not a commit, as a snapshot needs.
        for name in huggingface_hub.list_repo_files(repo):
            if any(fnmatch(name, pattern) for pattern in _CHECKPOINT_FILES):
                huggingface_hub.hf_hub_download(repo, name)
    return download_config(repo).parent


def gguf_choices(repo: str) -> str:
    """A sentence that lists the repository's GGUF files, or nothing."""
    with suppress(Exception):  # Only a hint for another error.
        names = [name for name in huggingface_hub.list_repo_files(repo) if name.endswith(".gguf")]
        if names:
            return " Name one of its GGUF files:" + "".join(f"\n  {repo}/{name}" for name in names[:30])
    return ""


@contextmanager
def _explained(repo: str, name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The Hub's client lets through the errors of whichever HTTP library it uses.
        raise ModelError(_explain(error, repo, name)) from error


def _explain(error: Exception, repo: str, name: str) -> str:
    answer = error if hasattr(error, "response") else error.__cause__
    status = getattr(getattr(answer, "response", None), "status_code", None)
    if isinstance(error, errors.GatedRepoError):
        return f"{repo} is gated: accept its terms on the Hugging Face Hub, then log in with `hf auth login`"
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError) or status in (401, 403):
        return (
            f"{repo} is neither a local path nor a repository that you can read on the Hugging Face Hub. "
            "Check its spelling; for a private one, log in with `hf auth login`."
        )
    if status == 404:
        return f"{repo} has no file {name}.{gguf_choices(repo)}"
    if constants.HF_HUB_OFFLINE:
        return f"{repo} is neither a local path nor in the cache, and HF_HUB_OFFLINE forbids a download"
    if isinstance(error, errors.LocalEntryNotFoundError):
        return (
            f"{repo} is neither a local path nor in the cache, and the Hugging Face Hub cannot be reached. "
            "Check the network, or give the path of a GGUF file."
        )
    if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError | TimeoutError):
        return (
            f"cannot store {repo} in {constants.HF_HUB_CACHE}: {error.strerror}. "
            "Set HF_HOME to a writable folder with enough room."
        )
    return f"the download of {repo} was interrupted ({error}). Run the same command to try again."
