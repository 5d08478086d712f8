"""Results as JSON Lines."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from gbnf.jobs.outcome import Outcome, Row, Written, from_json
from gbnf.json.values import to_json

VERSION = 1
ROW_START = re.compile(rb'\{"version": (?P<version>[^,]{1,20}), "job": "(?P<job>[\w-]*)')
# Python's splitlines() and some other readers take these for line ends.
_LINE_SEPARATORS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


class JsonLines:
    """One object a line. A record is the bytes of one row, and `job` is the job's identity."""

    header = b""

    def start(self, job: str, row: Row) -> bytes:
        """How the row's record begins, whatever its outcome."""
        return f'{{"version": {VERSION}, "job": "{job}", '.encode()

    def encode(self, job: str, row: Row, outcome: Outcome, digest: str) -> bytes:
        usage = {"prompt_tokens": outcome.prompt_tokens, "completion_tokens": outcome.completion_tokens}
        usage |= {"truncated_tokens": outcome.truncated_tokens} if outcome.truncated_tokens else {}
        end: dict[str, Any] = {"error": outcome.error, "stop_reason": outcome.stop_reason, "usage": usage}
        end |= {key: told for key in ("fields", "probabilities", "looped") if (told := vars(outcome)[key])}
        end["digest"] = digest
        rest = f'"id": {to_json(outcome.id)}, "line": {outcome.line}, "value": {outcome.value}, '
        rest += f"{to_json(end)[1:]}\n"
        return self.start(job, row) + rest.translate(_LINE_SEPARATORS).encode(errors="backslashreplace")

    def split(self, lines: Iterable[bytes], job: str) -> Iterator[tuple[bytes, bool]]:
        """Each record, and whether it is whole."""
        return ((line, line.endswith(b"\n")) for line in lines)

    def decode(self, record: bytes) -> Written | None:
        """None for what is no record."""
        try:
            row = from_json(record)
            ending = row["error"], row.get("stop_reason"), row["usage"].get("truncated_tokens", 0)
            digest = str(row["digest"]) if "digest" in row else None
            written = Written(str(row["job"]), int(row["line"]), *ending, digest)
            return written if row["version"] == VERSION else None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return None
