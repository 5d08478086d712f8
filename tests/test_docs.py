"""Runs the Python blocks of the README and the manual.

A page's blocks share one namespace, and run in an empty folder. A block that follows the line
`<!-- not run: why -->` is only compiled.
"""

import csv
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest

import gbnf
from tests.conftest import THREADS

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r"^(?P<skip><!-- not run: [^\n]+ -->\s*?\n)?```(?:python|py)\n(?P<code>.*?)^```",
    re.MULTILINE | re.DOTALL,
)


@dataclass
class Block:
    code: object
    runs: bool


def blocks_of(page):
    text = page.read_text(encoding="utf-8")
    return [
        # Padded, so that a traceback gives the page's own line numbers.
        Block(
            compile("\n" * text.count("\n", 0, found.start("code")) + found["code"], page, "exec"),
            not found["skip"],
        )
        for found in BLOCK.finditer(text)
    ]


def test_blocks_are_found_and_can_be_skipped(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```python\nx = 1\n```\n\n<!-- not run: needs a GPU -->\n\n```python\nx = 2\n```\n```sh\nls\n```\n"
    )
    assert [block.runs for block in blocks_of(page)] == [True, False]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```py" in page.read_text("utf-8")], ids=lambda page: page.name
)
def test_the_examples_run(page, model_path, tmp_path, monkeypatch):
    if page.name != "recipes.md":  # The small model invents quotes and columns, which are rightly refused.
        monkeypatch.setenv("GBNF_MODEL", os.fspath(model_path))
    monkeypatch.setattr(gbnf, "load", partial(gbnf.load, n_threads=THREADS), raising=False)
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    try:
        for block in blocks_of(page):
            if block.runs:
                exec(block.code, namespace)
    finally:
        for value in namespace.values():
            if isinstance(value, gbnf.Model):
                value.close()


def test_the_recipes_for_the_shell_run(model_path, tmp_path):
    scripts = re.findall(
        r"^```sh\n(.*?)^```", (ROOT / "docs/recipes.md").read_text("utf-8"), re.MULTILINE | re.DOTALL
    )
    script = "".join(scripts)
    command = f'gbnf() {{ "{sys.executable}" -m gbnf "$@" --threads {THREADS}; }}\n{script}'
    subprocess.run(
        ["sh", "-ec", command], cwd=tmp_path, env={**os.environ, "GBNF_MODEL": model_path}, check=True
    )
    with open(tmp_path / "out.csv", encoding="utf-8-sig", newline="") as table:
        assert [(row["id"], row["error"]) for row in csv.DictReader(table)] == [("1", ""), ("2", "")]


def anchors_of(page):
    """As GitHub makes them of headings."""
    text = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_and_anchor_leads_somewhere():
    links = []
    for page in PAGES:
        prose = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)
        links += [(page.parent, link, page) for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose)]
    for source in (ROOT / "gbnf").rglob("*.py"):
        links += [
            (ROOT, link, source) for link in re.findall(r"docs/[\w-]+\.md[#\w-]*", source.read_text("utf-8"))
        ]
    dead = []
    for folder, link, page in links:
        name, _, anchor = link.partition("#")
        target = folder / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            dead.append((page.name, link))
    assert len(links) > 50
    assert dead == []
