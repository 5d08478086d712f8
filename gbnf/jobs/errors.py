"""What can go wrong in a job."""

from collections.abc import Iterator
from contextlib import contextmanager

from gbnf.errors import Error


class JobError(Error):
    """The job cannot start or go on."""


class RowError(Error):
    """One row gives no prompt. It is reported, and the job goes on."""


@contextmanager
def failing_as(what: str, advice: str = "") -> Iterator[None]:
    """Turns an OSError into a JobError, with the system's reason between `what` and `advice`."""
    try:
        yield
    except OSError as error:
        raise JobError(f"{what}: {error.strerror}{advice}") from error


@contextmanager
def reading_as(kind: str, name: str) -> Iterator[None]:
    """Turns the failures of the `tables` extra's libraries into messages."""
    try:
        yield
    except ImportError as error:
        raise JobError(f"reading {name} needs an extra: pip install 'llama-gbnf[tables]'") from error
    except (JobError, MemoryError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:  # On a damaged file, the libraries raise whatever their parsers do.
        raise JobError(f"{name} cannot be read as {kind} ({error})") from error
