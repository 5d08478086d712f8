"""A job under other validators is another job, and one under other comments is not."""

import sys
from pathlib import Path

import pytest

FILES = {
    "shop_row.py": """
from typing import Annotated
from pydantic import AfterValidator, BaseModel
import shop_rules
from shop_rules import LIMIT as MOST

class Inner(BaseModel):
    ok: Annotated[bool, AfterValidator(shop_rules.flip)]

class Row(BaseModel):
    inner: "Inner"
    n: Annotated[bool, AfterValidator(lambda value: value and MOST > 0)]

def unrelated():
    return "apples"

if __name__ == "__main__":
    print(Row, "pears")
""",
    "shop_rules.py": """
LIMIT = 5
TABLE = {}
TABLE[True] = False
OTHER = 7

def flip(value):  # A comment.
    return TABLE.get(value, True)
""",
}


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("> 0", "> 1", False),
        ("LIMIT = 5", "LIMIT = 6", False),
        ("] = False", "] = True", False),
        ("(value, True)", "(value, False)", False),
        ("A comment.", "Another.", True),
        ("apples", "plums", True),
        ("pears", "plums", True),
        ("OTHER = 7", "OTHER = 8", True),
    ],
)
def test_what_the_class_uses_is_part_of_the_job(batch, monkeypatch, old, new, is_same):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("in.txt").write_text("one\n")

    def run(change):
        for name, text in FILES.items():
            Path(name).write_text(change(text))
        try:
            return batch("in.txt", "-o", "out.jsonl", "--schema", "shop_row.py:Row").stderr
        finally:
            del sys.modules["shop_row"], sys.modules["shop_rules"]

    assert "1 succeeded" in run(str)
    words = "all done" if is_same else "another validator or check,"
    assert words in run(lambda text: text.replace(old, new))
