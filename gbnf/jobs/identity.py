"""A short mark of everything that decides a job's results. Each output row carries it."""

from __future__ import annotations

import hashlib
from dataclasses import astuple, dataclass

from gbnf.jobs.errors import JobError
from gbnf.models.sources import ModelFiles

_SAMPLES = 256
_SAMPLE_BYTES = 1 << 16
_PARTS = ("input", "schema or grammar", "model", "template or options")


@dataclass(frozen=True)
class Identity:
    input: str
    grammar: str
    model: str
    options: str

    def __str__(self) -> str:
        return "-".join(astuple(self))

    def differences(self, other: str) -> str:
        """In words, the parts in which another job's mark differs."""
        theirs = other.split("-")
        if len(theirs) != len(_PARTS):
            return "job"
        return " and ".join(part for part, a, b in zip(_PARTS, astuple(self), theirs, strict=True) if a != b)


class Mark:
    """A running digest of values that have a stable `ascii()`."""

    def __init__(self, *values: object) -> None:
        self._hash = hashlib.sha256()
        self.add(*values)

    def add(self, *values: object) -> None:
        self._hash.update(ascii(values).encode())

    def __str__(self) -> str:
        return self._hash.hexdigest()[:10]


def model_mark(files: ModelFiles) -> str:
    """By content, so that a moved model is the same. Evenly spread samples keep it quick for any size."""
    mark = Mark()
    for path in filter(None, (files.model, files.mmproj)):
        try:
            size = path.stat().st_size
            mark.add(size)
            with path.open("rb") as file:
                for start in [
                    *range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)),
                    max(0, size - _SAMPLE_BYTES),
                ]:
                    file.seek(start)
                    mark.add(hashlib.sha256(file.read(_SAMPLE_BYTES)).digest())
        except OSError as error:
            raise JobError(f"{path} cannot be read: {error.strerror}") from error
    return str(mark)
