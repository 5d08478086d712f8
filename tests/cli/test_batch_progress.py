from pathlib import Path

from gbnf.cli.batch_progress import Reporter
from gbnf.jobs.outcome import Outcome
from gbnf.jobs.running import Tally


def test_names_and_errors_reach_the_terminal_without_their_escapes(capsys):
    tally = Tally(total=1)
    with Reporter("in\x1b[2J.txt", Path("out\x07.jsonl")) as reporter:
        reporter.started(tally)
        tally.done = tally.failed = 1
        reporter.finished(Outcome(1, 1, error="cannot read \x1b[31m.png"))
    shown = capsys.readouterr().err
    assert "in\\x1B[2J.txt, line 1: cannot read \\x1B[31m.png" in shown
    assert shown.replace("\n", "").isprintable()
