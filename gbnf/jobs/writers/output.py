"""The output file, which is also the job's only record of what is done.

Rows are appended whole and in the input's order. So whatever stops a run, the file is some finished rows and
at most one torn one, which the next run cuts off. To replace a row, a new file takes this one's place.

A row's `digest` is the mark of its own bytes, which shows an edit, and then that of its images, if any.
"""

import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from gbnf.jobs.errors import JobError, failing_as
from gbnf.jobs.identity import SCHEME, Identity, Mark
from gbnf.jobs.outcome import Outcome, Row, Written
from gbnf.jobs.writers import json_lines, table

_SYNC_SECONDS = 2
_REWRITE_SECONDS = 10  # Or ten times as long as the last rewrite took.
_SAMPLE_BYTES = 1 << 16
_FIRST_ROW_BYTES = 1 << 24

RowFormat = json_lines.JsonLines | table.Table


class Earlier(NamedTuple):
    """What the first row of an output tells of the run that wrote it. `line` is its line in the input."""

    identity: Identity | None = None
    is_json_lines: bool = False
    line: int | None = None

    @property
    def is_released(self) -> bool:
        """Whether version 0.1 or 0.2 began the job."""
        return self.identity is not None and self.identity.scheme in ("", "v2-")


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
    with failing_as(f"cannot read {path}"), path.open("rb") as file:
        start = file.read(_FIRST_ROW_BYTES)
    if row := json_lines.ROW_START.match(start):
        _check_version(path, start)
        is_whole = start[row.end() :].startswith(b'"')
        first = json_lines.JsonLines().decode(start.partition(b"\n")[0])
        return Earlier(Identity.parse(row["job"].decode()) if is_whole else None, True, first and first.line)
    if end := table.ROW_END.search(start):
        return Earlier(Identity.parse(end["job"].decode()), line=int(end["line"] or 0) or None)
    return Earlier()


class OutputFile:
    """Open, locked against other runs, until `close`. Read `finished` to its end before any `write`."""

    def __init__(self, path: Path, identity: Identity, format: RowFormat) -> None:
        self._path = path
        self._identity = identity
        self._job = str(identity)
        self._format = format
        self._synced = time.monotonic()
        self._is_new = not os.path.lexists(path)
        self._replacements: dict[int, bytes] = {}
        self._rewrite_at = time.monotonic() + _REWRITE_SECONDS
        self._rows = 0
        self._open()

    def _open(self) -> None:
        with failing_as(f"cannot write {self._path}"):
            self._file = self._path.open("a+b", buffering=0)
        if not _lock(self._file.fileno()):
            self._file.close()
            raise JobError(f"another run is writing {self._path}; wait for it, or stop it")
        self._size = self._file.seek(0, os.SEEK_END)

    def finished(self, rows: Iterator[Row]) -> Iterator[tuple[Row, Written]]:
        """What earlier runs wrote for these rows. Nothing is changed unless all of the file is this job's."""
        header, end, line = self._format.header, 0, 1 + self._format.header.count(b"\n")
        with self._path.open("rb") as file:
            if not _could_start(file.read(_SAMPLE_BYTES), header or self._format.start(self._job, Row(0))):
                raise self._foreign(1, None)
            file.seek(len(header))
            for record, is_whole in self._format.split(file, self._job):
                row = next(rows, None)
                # A table's record starts with the row's cells, which a release may have read otherwise.
                is_vague = header and row and self._identity.scheme != SCHEME
                start = b"" if is_vague else self._format.start(self._job, row or Row(0))
                if not is_whole and _could_start(record, start):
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
                if not self._is_intact(record, written.digest):
                    raise refusal(f"line {line} of {self._path} was edited, so the job cannot be resumed")
                yield row, written
                self._rows += 1
                end = (end or len(header)) + len(record)
                line += record.count(b"\n")
        self._check_untouched()
        self._size = self._file.truncate(end)

    def write(self, number: int, row: Row, outcome: Outcome, images: str) -> None:
        """Appends the next row, or replaces an earlier one. `images` is the mark of the row's images."""
        digest = f"{Mark(self._format.encode(self._job, row, outcome, ''))}-{images}".rstrip("-")
        record = self._format.encode(self._job, row, outcome, digest)
        if number < self._rows:
            self._replacements[number] = record
        else:
            self._append((b"" if self._size else self._format.header) + record)
        if time.monotonic() > self._rewrite_at:
            self.rewrite()
        if time.monotonic() - self._synced > _SYNC_SECONDS:
            self.sync()

    def sync(self) -> None:
        with self._writing():
            os.fsync(self._file.fileno())
        self._synced = time.monotonic()

    def close(self) -> None:
        try:
            self.rewrite()
        finally:
            self._file.close()
        with suppress(OSError):
            if self._is_new and not self._path.stat().st_size:
                self._path.unlink()

    def _append(self, data: bytes) -> None:
        size = self._size + len(data)
        with self._writing():
            try:
                while data:
                    data = data[self._file.write(data) :]
            except OSError:
                self._file.truncate(self._size)
                raise
        self._size, self._rows = size, self._rows + 1

    def rewrite(self) -> None:
        """Copies the file with the replacements in it, so that a crash leaves the old file or the new one."""
        replacements, self._replacements, began = self._replacements, {}, time.monotonic()
        if not replacements:
            return
        target = self._path.resolve()
        copy = target.with_name(f".{target.name}.gbnf-copy")
        with self._writing(), ExitStack() as cleanup:
            cleanup.callback(copy.unlink, missing_ok=True)
            copy.unlink(missing_ok=True)
            with target.open("rb") as old, copy.open("xb") as new:
                shutil.copymode(target, copy)
                new.write(old.read(len(self._format.header)))
                for number, (record, _) in enumerate(self._format.split(old, self._job)):
                    new.write(replacements.get(number, record))
                new.flush()
                os.fsync(new.fileno())
            self._file.close()  # Windows replaces no open file.
            copy.replace(target)
        self._open()
        self._rewrite_at = began + max(_REWRITE_SECONDS, 10 * (time.monotonic() - began))

    def _check_untouched(self) -> None:
        """An editor or a sync program saves a file by putting another in its place."""
        with suppress(OSError):
            named = self._path.stat()
            if os.path.samestat(named, os.fstat(self._file.fileno())) and named.st_size == self._size:
                return
        raise JobError(f"{self._path} was replaced, changed or deleted while the job ran")

    def _is_intact(self, record: bytes, digest: str | None) -> bool:
        if digest is None:
            return self._identity.scheme != SCHEME
        before, _, after = record.rpartition(f'"{digest}"'.encode(errors="replace"))
        return str(Mark(before + b'""' + after)) == digest.partition("-")[0]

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

    @contextmanager
    def _writing(self) -> Iterator[None]:
        self._check_untouched()
        advice = ". The rows so far are safe; make room, and run the same command to resume."
        with failing_as(f"cannot write {self._path}", advice):
            yield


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
