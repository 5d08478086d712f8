"""Reads the public data sets, which are not part of the repository: see docs/performance.md."""

import gzip
import json
import os
from pathlib import Path

from gbnf.chat.request import make_request
from gbnf.options import checked
from gbnf.vocabulary import tokenizer_of

SHARED_DATA = Path(os.environ.get("GBNF_SHARED_DATA") or Path(__file__).resolve().parents[2] / "shared/data")


def real_schemas():
    """Half of MaskBench. Each row is {"id", "schema", "tests": [{"valid", "data"}]}."""
    return [{"tests": [], **row} for row in rows_of("schemas.jsonl.gz")]


def test_suite():
    """The JSON Schema Test Suite, in rows of the same shape."""
    return rows_of("test-suite.jsonl.gz")


def rows_of(name):
    path = SHARED_DATA / name
    if not path.is_file():
        raise SystemExit(f"{path} is missing; set GBNF_SHARED_DATA to the folder that holds {name}")
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def request_of(prompt, vocabulary, *, projector=None, output=None, **options):
    """What `generate` would hand to the engine."""
    return make_request(prompt, output, checked(options), tokenizer_of(vocabulary), projector)
