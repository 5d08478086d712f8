from pathlib import Path

from gbnf.cli.batch_progress import run_with_progress
from gbnf.jobs.outcome import Outcome
from gbnf.jobs.running import Tally


def test_names_and_errors_reach_the_terminal_without_their_escapes(capsys):
    class Failing:
        tally = Tally(total=1, done=1, failed=1)

        def run(self, runner, report):
            report(Outcome(1, 1, error="cannot read \x1b[31m.png"))

    run_with_progress(Failing(), None, "in\x1b[2J.txt", Path("out\x07.jsonl"))
    shown = capsys.readouterr().err
    assert "in\\x1B[2J.txt, line 1: cannot read \\x1B[31m.png" in shown
    assert shown.replace("\n", "").isprintable()
