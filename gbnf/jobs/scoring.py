"""The statistics of answers that were judged right or wrong. Intervals hold 95%."""

import math
import random
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple

from gbnf.jobs.outcome import from_json
from gbnf.jobs.writers.spreadsheet import unguarded

PRECISIONS = (0.8, 0.9, 0.95, 0.99)
_TWO_SIDED, _ONE_SIDED = 1.96, 1.645


class Judged(NamedTuple):
    """An answer without a confidence, such as a failed row's, passes no threshold."""

    is_right: bool
    confidence: float | None = None


class Point(NamedTuple):
    """Of the answers whose confidence is at least `threshold`: how many there are, and how many are right."""

    threshold: float
    kept: int
    right: int


def comparable(value: Any) -> Any:
    """The value less its case, spacing and order of items. Text that is JSON counts as its value."""
    if isinstance(value, str):
        value = unicodedata.normalize("NFC", unguarded(" ".join(value.split()))).casefold()
        with suppress(ValueError, RecursionError):
            return comparable(from_json(value)) if not value[:1].isalpha() or value == "null" else value
        return value or None
    if isinstance(value, list | tuple):
        return sorted(map(comparable, value), key=repr) or None
    if isinstance(value, dict):
        items = sorted(
            (key.casefold(), repr(item)) for key in value if (item := comparable(value[key])) is not None
        )
        return dict(items) or None
    if isinstance(value, bool):
        return str(value).lower()
    return int(value) if isinstance(value, float) and value.is_integer() else value


def same(found: Any, expected: Any) -> bool:
    return bool(comparable(found) == comparable(expected))


def interval(right: int, total: int, z: float = _TWO_SIDED) -> tuple[float, float]:
    """Wilson's interval for a share, which also holds for few answers and near 0 or 1."""
    centre, spread = right + z * z / 2, z * math.sqrt(right * (total - right) / max(total, 1) + z * z / 4)
    return max(0, (centre - spread) / (total + z * z)), min(1, (centre + spread) / (total + z * z))


def curve(answers: Sequence[Judged]) -> list[Point]:
    """A point for each confidence that occurs, from the highest down."""
    rated = sorted((each.confidence, each.is_right) for each in answers if each.confidence is not None)
    points = [Point(math.inf, 0, 0)]
    for confidence, group in groupby(reversed(rated), lambda each: each[0]):
        rights = [is_right for _, is_right in group]
        points.append(Point(confidence, points[-1].kept + len(rights), points[-1].right + sum(rights)))
    return points[1:]


def figures(answers: Sequence[Judged], precision: float | None = None) -> dict[str, Any]:
    """Accuracy, the most that is kept at each of `PRECISIONS`, and the threshold for `precision`."""
    right, total, points = sum(each.is_right for each in answers), len(answers), curve(answers)
    kept = []
    for wanted in PRECISIONS if points else ():
        best = next((each for each in reversed(points) if each.right / each.kept >= wanted), None)
        kept.append(
            {"precision": wanted, "kept": best.kept / total if best else 0, "threshold": best and best[0]}
        )
    return {
        "accuracy": right / total,
        "interval": interval(right, total),
        "right": right,
        "rows": total,
        "kept": kept,
        "threshold": None if precision is None else threshold(answers, precision),
        "curve": [
            (each.kept / total, each.right / each.kept) for each in points[:: -1 - len(points) // 200][::-1]
        ],
    }


def threshold(answers: Sequence[Judged], precision: float) -> dict[str, Any]:
    """Chooses a threshold on one half of the answers and checks it on the other, or gives a `reason`.

    It is the lowest that surely reaches the precision. One that just does would miss it half the time.
    """
    shuffled = random.Random(0).sample(answers, len(answers))
    points, others = curve(shuffled[::2]), shuffled[1::2]
    sure = [each.threshold for each in points if interval(each.right, each.kept, _ONE_SIDED)[0] >= precision]
    result: dict[str, Any] = {"precision": precision, "value": None, "reason": None}
    needed = 2 * math.ceil(_ONE_SIDED**2 * precision / (1 - precision))
    if all(each.confidence is None for each in answers):
        return result | {"reason": "the answers have no confidence, which needs --schema and --confidence"}
    if not sure:
        may_reach = len(answers) < needed or any(each.right / each.kept >= precision for each in points)
        too_few = f"the rows are too few; it takes {needed} confident ones, and more if some are wrong"
        return result | {"reason": too_few if may_reach else "even the surest answers are wrong too often"}
    kept = [each.is_right for each in others if each.confidence is not None and each.confidence >= sure[-1]]
    right = sum(kept)
    result["check"] = {
        "rows": len(kept),
        "of": len(others),
        "right": right,
        "interval": interval(right, len(kept)),
    }
    if not kept or right / len(kept) < precision:
        return result | {"reason": f"{sure[-1]:.4g} was chosen on half of the rows, but failed on the others"}
    return result | {"value": sure[-1]}


def comparison(first: Sequence[bool], second: Sequence[bool]) -> dict[str, Any]:
    """What the second run gains on the same rows. `p` is that of McNemar's exact test."""
    pairs = list(zip(first, second, strict=True))
    gained, lost = pairs.count((False, True)), pairs.count((True, False))
    ways = tail = 1
    for count in range(min(gained, lost)):
        ways = ways * (gained + lost - count) // (count + 1)
        tail += ways
    p = min(1, 2 * tail / 2 ** (gained + lost))
    return {"difference": (gained - lost) / len(pairs), "gained": gained, "lost": lost, "p": p}
