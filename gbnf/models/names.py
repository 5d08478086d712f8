"""Reads the names that people give to a model on the Hugging Face Hub."""

import os
import re
from dataclasses import dataclass
from urllib.parse import unquote

_SITE = r"(?:https?://)?(?:www\.)?(?:huggingface\.co|hf\.co)/|hf://(?:models/)?"
_REPO = r"(?P<repo>\w[\w.-]*/\w[\w.-]*)"
_REVISION = r"(?P<revision>refs/(?:pr|heads|tags)/\w[\w.-]*|\w[\w.%+-]*)"
_QUANTIZATION = r"(?P<quantization>\w[\w.-]*)"
_FILE = r"(?P<file>.+\.gguf)"
_FORMS = [
    re.compile(_REPO + form, re.ASCII)
    for form in (
        rf"/(?:resolve|blob)/{_REVISION}/{_FILE}",
        rf"/tree/{_REVISION}(?:/{_QUANTIZATION})?/?",  # A folder there is named after its quantization.
        rf"(?:@{_REVISION})?(?:[/:]{_FILE}|:{_QUANTIZATION}|/)?",
        rf"(?:[/:]{_FILE}|:{_QUANTIZATION})@{_REVISION}",
    )
]


@dataclass(frozen=True)
class HubName:
    """A repository at a branch, tag or commit, and perhaps one GGUF in it, by path or by quantization."""

    repo: str
    revision: str = "main"
    file: str | None = None
    quantization: str | None = None

    def __str__(self) -> str:
        return self.repo if self.revision == "main" else f"{self.repo}@{self.revision}"


def hub_name(text: str) -> HubName | None:
    """What the text names on the Hub, or None if it is no such name."""
    text = text.strip()
    mirror = os.environ.get("HF_ENDPOINT", "").rstrip("/")
    site = re.match(_SITE + (f"|{re.escape(mirror)}/" if mirror else ""), text, re.IGNORECASE)
    if site:
        text = re.split("[?#]", text[site.end() :])[0]
    match = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
    if match is None or (match["repo"].endswith(".gguf") and not site):
        return None
    file, quantization = match.groupdict().get("file"), match.groupdict().get("quantization")
    return HubName(
        match["repo"],
        unquote(match["revision"] or "main"),
        unquote(file) if file and site else file,
        None if quantization == "latest" else quantization,  # Ollama's word for the default.
    )
