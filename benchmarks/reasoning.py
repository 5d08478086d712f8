"""GSM8K as an `int`: answered at once, by default, and with a budget, beside the model left free.

python -m benchmarks.reasoning [--model MODEL] [--rows 60]
"""

import argparse
import re
import time
import warnings

import gbnf
from benchmarks.data import rows_of

SIDES = {
    "free": {"max_tokens": 512},
    "at once": {"output": int, "reasoning_budget": 0},
    "default": {"output": int},
    "budget": {"output": int, "reasoning_budget": 512},
}


def number_of(outcome):
    """A free reply's answer is its last number."""
    if isinstance(outcome, Exception):
        return None
    if isinstance(outcome.value, int):
        return outcome.value
    numbers = re.findall(r"-?\d[\d,]*(?:\.\d+)?", outcome.text)
    return float(numbers[-1].replace(",", "")) if numbers else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--rows", type=int, default=60)
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=[*SIDES][:3])
    arguments = parser.parse_args()
    rows = rows_of("gsm8k.jsonl.gz")[: arguments.rows]
    warnings.simplefilter("ignore")
    with gbnf.load(arguments.model, n_threads=arguments.threads) as model:
        for side in arguments.sides:
            start = time.perf_counter()
            outcomes = model.batch([row["question"] for row in rows], **SIDES[side])
            right = sum(number_of(each) == row["answer"] for each, row in zip(outcomes, rows, strict=True))
            reasoned = sum(bool(getattr(each, "reasoning", None)) for each in outcomes)
            seconds = time.perf_counter() - start
            print(f"{side:8} {right} of {len(rows)} right, {reasoned} reasoned, {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
