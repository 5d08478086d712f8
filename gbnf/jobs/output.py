"""The output file, which is also the job's only record of what is done.

Rows are appended whole and in the input's order. So whatever stops a run, the file is some finished rows and
at most one torn one, which the next run cuts off.
"""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gbnf.jobs.errors import JobError
from gbnf.jobs.identity import Identity

FORMAT_VERSION = 1
_SYNC_SECONDS = 2
# Python's splitlines() and some other readers take these for line ends.
_LINE_SEPARATORS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


@dataclass(frozen=True)
class Outcome:
    """One row's result. `value` is JSON text on one line."""

    line: int
    id: Any
    value: str = "null"
    error: str | None = None
    stop_reason: str | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0


class Output:
    """Open, locked against other runs, until `close`. Read `finished` to its end before any `append`."""

    def __init__(self, path: Path, identity: Identity) -> None:
        self._path = path
        self._identity = identity
        self._start = f'{{"version": {FORMAT_VERSION}, "job": "{identity}", '.encode()
        self._synced = time.monotonic()
        check_writable(path)
        self._is_new = not os.path.lexists(path)
        try:
            self._file = path.open("a+b", buffering=0)
        except OSError as error:
            raise JobError(f"cannot write {path}: {error.strerror}") from error
        if not _lock(self._file.fileno()):
            self._file.close()
            raise JobError(f"another run is writing {path}; wait for it, or stop it")

    def finished(self) -> Iterator[dict[str, Any]]:
        """The rows of earlier runs. Nothing is changed unless the whole file proves to be this job's."""
        end = 0
        with self._path.open("rb") as file:
            if not self._could_start_row(start := file.read(1 << 16)):
                raise self._foreign(1, start.partition(b"\n")[0])
            file.seek(0)
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n") and self._could_start_row(line):
                    break
                row = _parsed(line)
                if not line.startswith(self._start) or not {"line", "error"} <= row.keys():
                    raise self._foreign(number, line)
                yield row
                end += len(line)
        self._file.truncate(end)

    def append(self, outcome: Outcome) -> None:
        usage = {"prompt_tokens": outcome.prompt_tokens, "completion_tokens": outcome.completion_tokens}
        rest = (
            f'"id": {_json(outcome.id)}, "line": {outcome.line}, "value": {outcome.value}, '
            f'"error": {_json(outcome.error)}, "stop_reason": {_json(outcome.stop_reason)}, '
            f'"usage": {_json(usage)}}}\n'
        )
        data = self._start + rest.translate(_LINE_SEPARATORS).encode(errors="backslashreplace")
        end = self._file.seek(0, os.SEEK_END)
        try:
            while data:
                data = data[self._file.write(data) :]
            if time.monotonic() - self._synced > _SYNC_SECONDS:
                self.sync()
        except OSError as error:
            self._file.truncate(end)
            raise self._unwritable(error) from error

    def sync(self) -> None:
        try:
            os.fsync(self._file.fileno())
        except OSError as error:
            raise self._unwritable(error) from error
        self._synced = time.monotonic()

    def close(self) -> None:
        is_empty = self._file.seek(0, os.SEEK_END) == 0
        self._file.close()
        if self._is_new and is_empty:
            self._path.unlink(missing_ok=True)

    def _could_start_row(self, data: bytes) -> bool:
        # After a power cut, the end of a file can be zeros.
        return self._start.startswith(data[: len(self._start)].rstrip(b"\0")) and (
            data[:1] != b"\0" or not data.strip(b"\0")
        )

    def _foreign(self, number: int, line: bytes) -> JobError:
        row, advice = _parsed(line), "Nothing was changed. Choose another output file, or delete this one."
        if line.startswith(b'{"version": ') and not row:  # A torn row, or one too long for the sample.
            row = _parsed(b",".join(line.split(b",")[:2]) + b"}")
        job = row.get("job")
        if isinstance(job, str) and row.get("version") != FORMAT_VERSION and "usage" in row:
            return JobError(f"{self._path} was written by another version of gbnf. {advice}")
        if isinstance(job, str) and job != str(self._identity) and "version" in row:
            other = self._identity.differences(job)
            return JobError(
                f"{self._path} holds the results of another {other}, so it cannot be resumed. {advice}"
            )
        if number > 1:
            return JobError(f"line {number} of {self._path} was not written by this job. {advice}")
        return JobError(f"{self._path} exists and is not the output of `gbnf batch`. {advice}")

    def _unwritable(self, error: OSError) -> JobError:
        return JobError(
            f"cannot write {self._path}: {error.strerror}. The rows so far are safe; "
            "make room, and run the same command to resume."
        )


def check_writable(path: Path) -> None:
    """What can be said of an output path before the model is fetched."""
    if str(path) == "-" or (os.path.exists(path) and not os.path.isfile(path)):
        raise JobError(
            f"the output must be a regular file, so that the job can resume from it; {path} is not"
        )
    if not os.path.isdir(path.absolute().parent):
        raise JobError(f"cannot write {path}: there is no folder {path.parent}")


def _lock(descriptor: int) -> bool:
    """The system drops the lock when the process ends, however it ends."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return not isinstance(error, BlockingIOError)  # Some network file systems have no locks.
    return True


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _parsed(line: bytes) -> dict[str, Any]:
    try:
        row = json.loads(line, parse_int=_integer)
    except (ValueError, RecursionError):
        return {}
    return row if isinstance(row, dict) else {}


def _integer(digits: str) -> int | str:
    """A model may write a number that is too long for `int()`."""
    return int(digits) if len(digits) < 100 else digits
