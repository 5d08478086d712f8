import random
import textwrap
from itertools import pairwise

import pytest

from gbnf.documents.chunks import chunks_of


def words(text):
    return len(text.split())


def texts(text, size):
    return [text[start:end] for start, end in chunks_of(text, size, words)]


def test_a_chunk_ends_with_the_start_of_the_next():
    assert texts("a 1\nb 2\nc 3\nd 4\ne 5", 4) == ["a 1\nb 2\nc 3", "c 3\nd 4\ne 5", "e 5"]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_wrapped_prose_is_split_between_sentences_however_long(line_end):
    sentences = [f"Clause {n} says that The Supplier shall {'duly and ' * n}pay." for n in range(12)]
    text = textwrap.fill(" ".join(sentences), 60).replace("\n", line_end)
    chunks = texts(text, 16)
    assert len(chunks) > 8
    assert all(chunk.startswith("Clause") and chunk.endswith("pay.") for chunk in chunks)


def test_long_lines_without_full_stops_stay_whole():
    lines = [f"user number {n} has logged in from a machine in another town" for n in range(9)]
    assert {line for chunk in texts("\n".join(lines), 30) for line in chunk.split("\n")} == set(lines)


@pytest.mark.parametrize("seed", range(20))
def test_no_text_is_lost(seed):
    choose = random.Random(seed)
    parts = [
        "word ",
        "Dr. ",
        "end. ",
        "\n",
        "\n\n",
        "\r\n",
        "東京。",
        "😀",
        "\ud800",
        "\0",
        "x" * 50,
        " " * 9,
    ]
    text = "".join(choose.choices(parts, k=choose.randrange(300)))
    chunks = chunks_of(text, choose.choice([2, 8, 40]), len)
    covered = {offset for start, end in chunks for offset in range(start, end)}
    assert all(offset in covered or character.isspace() for offset, character in enumerate(text))
    assert all(one.start < other.start < one.end for one, other in pairwise(chunks))
