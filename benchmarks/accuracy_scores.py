"""The figures of benchmarks/accuracy.py. Each margin is half of a 95% bootstrap interval over the rows."""

import numpy as np

SHARES_KEPT = (0.25, 0.5, 0.75, 1)


def with_margin(measure, rows):
    random = np.random.default_rng(0)
    draws = [measure([rows[i] for i in random.integers(len(rows), size=len(rows))]) for _ in range(1000)]
    low, high = np.nanpercentile(draws, [2.5, 97.5])
    return f"{measure(rows):.2f} ± {(high - low) / 2:.2f}"


def auroc(rows):
    """The chance that a right value outranks a wrong one. Each row is a list of (score, is right)."""
    pairs = [pair for row in rows for pair in row]
    right, wrong = (np.array([score for score, good in pairs if good == side]) for side in (True, False))
    return np.mean(np.sign(right[:, None] - wrong) / 2 + 0.5) if len(right) and len(wrong) else np.nan


def ranking(rows):
    ranked = [good for _, good in sorted((pair for row in rows for pair in row), key=lambda pair: -pair[0])]
    if len(set(ranked)) < 2:
        return []
    precisions = "/".join(f"{np.mean(ranked[: max(1, round(len(ranked) * s))]):.2f}" for s in SHARES_KEPT)
    return [f"AUROC {with_margin(auroc, rows)}", f"precision of the surest 25/50/75/100% {precisions}"]


def _only_value(reply):
    value = reply["value"]
    return next(iter(value.values()), None) if isinstance(value, dict) else value


def _folded(value):
    if isinstance(value, list):
        return sorted(map(_folded, value))
    return value.strip().casefold() if isinstance(value, str) else value


def single_answers(cases, replies):
    right = [
        _folded(_only_value(reply)) == _folded(case.expected)
        for case, reply in zip(cases, replies, strict=True)
    ]
    figures = [f"accuracy {with_margin(np.mean, right)}"]
    scores = [
        [each["probability"] for each in reply.get("probabilities") or ()][:1]
        or [field["confidence"] for field in reply.get("fields", {}).values() if field["confidence"]]
        for reply in replies
    ]
    if "usage" in replies[0]:
        figures.append(f"{np.mean([reply['usage']['decodes'] for reply in replies]):.1f} decodes a row")
    return figures + ranking([[(s, good) for s in row] for row, good in zip(scores, right, strict=True)])


def f1(counts):
    right, found, wanted = np.sum(counts, axis=0)
    return 2 * right / (found + wanted)


def slots(cases, replies):
    counts, ranked, strings = [], [], []
    for case, reply in zip(cases, replies, strict=True):
        found = {name: value for name, value in reply["value"].items() if value}
        right = {name: _folded(value) == _folded(case.expected.get(name)) for name, value in found.items()}
        counts.append((sum(right.values()), len(found), len(case.expected)))
        strings += [(value.casefold(), case.key.casefold()) for value in found.values()]
        if "fields" in reply:
            ranked.append([(reply["fields"][f"/{name}"]["confidence"], right[name]) for name in found])
    invented = sum(value not in text for value, text in strings)
    return [
        f"F1 {with_margin(f1, counts)}",
        f"{invented} of {len(strings)} strings not in the text",
        f'{sum(value == "null" for value, _ in strings)} "null"',
        *ranking(ranked),
    ]


SCORERS = {"banking77": single_answers, "snips": slots, "questions": single_answers}
