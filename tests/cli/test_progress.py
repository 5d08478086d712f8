import threading

from gbnf.cli import progress
from gbnf.cli.progress import Progress


def test_it_speaks_while_nothing_has_finished(monkeypatch):
    said, spoke = [], threading.Event()
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0.01)
    monkeypatch.setattr(progress, "say", lambda text: (said.append(text), spoke.set()))
    shown = Progress(40, "rows", done=8)
    shown.tokens_read = lambda: 2048
    with shown:
        assert spoke.wait(60)
    assert said[0].startswith("8/40 rows in ")
    assert said[0].endswith(", 2,048 prompt tokens read")


def test_the_estimate_counts_the_rows_that_are_under_way(monkeypatch):
    monkeypatch.setattr(progress.time, "monotonic", lambda: 0)
    shown = Progress(34, "rows")
    shown.tokens_read = lambda: 16_000
    monkeypatch.setattr(progress.time, "monotonic", lambda: 60)
    shown.advance(1000)
    assert shown.status().endswith("about 0:03:00 left")
