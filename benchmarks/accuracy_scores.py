"""The figures of benchmarks/accuracy.py, judged as `gbnf eval` judges. A row that raised is wrong.

Accuracy has Wilson's 95% interval. F1 and AUROC have half of a 95% bootstrap interval over the rows.
"""

import numpy as np

from gbnf.jobs.scoring import Judged, curve, figures, same

SHARES_KEPT = (0.25, 0.5, 0.75, 1)


def with_margin(measure, rows):
    random = np.random.default_rng(0)
    draws = [measure([rows[i] for i in random.integers(len(rows), size=len(rows))]) for _ in range(1000)]
    low, high = np.nanpercentile(draws, [2.5, 97.5])
    return f"{measure(rows):.2f} ± {(high - low) / 2:.2f}"


def auroc(rows):
    """The chance that a right value outranks a wrong one. Each row is a list of `Judged`."""
    rated = [each for row in rows for each in row if each.confidence is not None]
    right, wrong = (np.array([each.confidence for each in rated if each.is_right == side]) for side in (1, 0))
    return np.mean(np.sign(right[:, None] - wrong) / 2 + 0.5) if len(right) and len(wrong) else np.nan


def ranking(rows):
    points = curve([each for row in rows for each in row])
    if not points or points[-1].right in (0, points[-1].kept):
        return []
    surest = [next(each for each in points if each.kept >= share * points[-1].kept) for share in SHARES_KEPT]
    precisions = "/".join(f"{each.right / each.kept:.2f}" for each in surest)
    return [f"AUROC {with_margin(auroc, rows)}", f"precision of the surest 25/50/75/100% {precisions}"]


def errors(replies):
    count = sum("error" in reply for reply in replies)
    return [f"{count} raised"] if count else []


def judged(case, reply):
    value = reply["value"]
    value = next(iter(value.values()), None) if isinstance(value, dict) else value
    scores = [each["probability"] for each in reply.get("probabilities") or ()][:1]
    scores = scores or [field["confidence"] for field in reply.get("fields", {}).values()]
    confidence = min((score for score in scores if score is not None), default=None)
    return Judged("error" not in reply and same(value, case.expected), confidence)


def single_answers(cases, replies):
    answers = [judged(case, reply) for case, reply in zip(cases, replies, strict=True)]
    found = figures(answers)
    texts = ["accuracy {:.2f} ({:.2f} to {:.2f})".format(found["accuracy"], *found["interval"])]
    if decodes := [reply["usage"]["decodes"] for reply in replies if "usage" in reply]:
        texts.append(f"{np.mean(decodes):.1f} decodes a row")
    return [*texts, *errors(replies), *ranking([[each] for each in answers])]


def f1(counts):
    right, found, wanted = np.sum(counts, axis=0)
    return 2 * right / (found + wanted)


def slots(cases, replies):
    """A row that raised has found none of its slots."""
    counts, ranked, strings = [], [], []
    for case, reply in zip(cases, replies, strict=True):
        found = {name: value for name, value in reply["value"].items() if value}
        right = {
            name: name in case.expected and same(value, case.expected[name]) for name, value in found.items()
        }
        counts.append((sum(right.values()), len(found), len(case.expected)))
        strings += [(value.casefold(), case.key.casefold()) for value in found.values()]
        if "fields" in reply:
            ranked.append([Judged(right[name], reply["fields"][f"/{name}"]["confidence"]) for name in found])
    invented = sum(value not in text for value, text in strings)
    return [
        f"F1 {with_margin(f1, counts)}",
        f"{invented} of {len(strings)} strings not in the text",
        f'{sum(value == "null" for value, _ in strings)} "null"',
        *errors(replies),
        *ranking(ranked),
    ]


SCORERS = {"banking77": single_answers, "snips": slots, "questions": single_answers}
