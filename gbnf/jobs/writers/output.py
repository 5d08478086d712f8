"""The output file, which is also the job's only record of what is done.

Rows are appended whole and in the input's order. So whatever stops a run, the file is some finished rows and
at most one torn one, which the next run cuts off.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

from gbnf.jobs.errors import JobError
from gbnf.jobs.identity import Identity
from gbnf.jobs.outcome import Outcome, Written
from gbnf.jobs.readers.rows import Row
from gbnf.jobs.writers import json_lines, table

_SYNC_SECONDS = 2
_SAMPLE_BYTES = 1 << 16


class RowFormat(Protocol):
    """How results are written. A record is the bytes of one row, and `job` is the job's identity."""

    header: bytes

    def start(self, job: str, row: Row) -> bytes:
        """How the row's record begins, whatever its outcome."""

    def encode(self, job: str, row: Row, outcome: Outcome) -> bytes: ...

    def split(self, lines: Iterable[bytes], job: str) -> Iterator[tuple[bytes, bool]]:
        """Each record, and whether it is whole."""

    def decode(self, record: bytes) -> Written | None:
        """None for what is no record."""


class Earlier(NamedTuple):
    """What the first row of an output tells of the run that wrote it."""

    identity: Identity | None = None
    is_json_lines: bool = False


def inspect(path: Path) -> Earlier:
    """Check an output path, as far as that can be done before the model is fetched."""
    if str(path) == "-" or (os.path.exists(path) and not os.path.isfile(path)):
        raise JobError(
            f"the output must be a regular file, so that the job can resume from it; {path} is not"
        )
    if not os.path.isdir(path.absolute().parent):
        raise JobError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.path.exists(path):
        return Earlier()
    try:
        with path.open("rb") as file:
            start = file.read(_SAMPLE_BYTES)
    except OSError as error:
        raise JobError(f"cannot read {path}: {error.strerror}") from error
    if row := json_lines.ROW_START.match(start):
        _check_version(path, start)
        is_whole = start[row.end() :].startswith(b'"')
        return Earlier(Identity.parse(row["job"].decode()) if is_whole else None, is_json_lines=True)
    end = table.ROW_END.search(start)
    return Earlier(end and Identity.parse(end["job"].decode()))


class OutputFile:
    """Open, locked against other runs, until `close`. Read `finished` to its end before any `append`."""

    def __init__(self, path: Path, identity: Identity, format: RowFormat | None = None) -> None:
        self._path = path
        self._identity = identity
        self._job = str(identity)
        self._format = format or json_lines.JsonLines()
        self._synced = time.monotonic()
        self._is_new = not os.path.lexists(path)
        try:
            self._file = path.open("a+b", buffering=0)
        except OSError as error:
            raise JobError(f"cannot write {path}: {error.strerror}") from error
        if not _lock(self._file.fileno()):
            self._file.close()
            raise JobError(f"another run is writing {path}; wait for it, or stop it")

    def finished(self, rows: Iterator[Row]) -> Iterator[Written]:
        """What earlier runs wrote for these rows. Nothing is changed unless all of the file is this job's."""
        header, end, line = self._format.header, 0, 1 + self._format.header.count(b"\n")
        with self._path.open("rb") as file:
            if not _could_start(file.read(_SAMPLE_BYTES), header or self._format.start(self._job, Row(0))):
                raise self._foreign(1, None)
            file.seek(len(header))
            for record, is_whole in self._format.split(file, self._job):
                row = next(rows, None)
                if not is_whole and _could_start(record, self._format.start(self._job, row or Row(0))):
                    break
                written = self._format.decode(record) if is_whole else None
                if written is None or written.job != self._job:
                    _check_version(self._path, record)
                    raise self._foreign(line, written)
                if row is None or row.line != written.line:
                    raise refusal(
                        f"rows were removed from {self._path} or added to it, near its line {line}, "
                        "so it cannot be resumed"
                    )
                yield written
                end = (end or len(header)) + len(record)
                line += record.count(b"\n")
        self._file.truncate(end)

    def append(self, row: Row, outcome: Outcome) -> None:
        end = self._file.seek(0, os.SEEK_END)
        data = (b"" if end else self._format.header) + self._format.encode(self._job, row, outcome)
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

    def _foreign(self, line: int, written: Written | None) -> JobError:
        other = Identity.parse(written.job) if written else inspect(self._path).identity
        if other and other != self._identity:
            what = self._identity.differences(other)
            return refusal(f"{self._path} holds the results of another {what}, so it cannot be resumed")
        if line > 1:
            return refusal(f"line {line} of {self._path} was not written by this job")
        if other:
            return refusal(f"{self._path} has another header or delimiter than this command writes")
        resaved = ", or a spreadsheet has saved it since" if self._format.header else ""
        return refusal(f"{self._path} exists and is not the output of `gbnf batch`{resaved}")

    def _unwritable(self, error: OSError) -> JobError:
        return JobError(
            f"cannot write {self._path}: {error.strerror}. The rows so far are safe; "
            "make room, and run the same command to resume."
        )


def refusal(reason: str) -> JobError:
    return JobError(f"{reason}. Nothing was changed. Choose another output file, or delete this one.")


def _check_version(path: Path, record: bytes) -> None:
    row = json_lines.ROW_START.match(record)
    if row and (version := row["version"].decode(errors="replace")) != str(json_lines.VERSION):
        raise JobError(
            f"{path} was written by another version of gbnf: it has a row of version {version}, and this one "
            f"reads version {json_lines.VERSION}. Nothing was changed. Upgrade, or choose another output."
        )


def _could_start(data: bytes, start: bytes) -> bool:
    """Whether the two agree as far as both go. After a power cut, the end of a file can be zeros."""
    return start.startswith(data.rstrip(b"\0")[: len(start)])


def _lock(descriptor: int) -> bool:
    """The system drops the lock when the process ends, however it ends."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return not isinstance(error, BlockingIOError)  # Some network file systems have no locks.
    return True
