"""Random regular expressions that Python's `re` and ECMA-262 read alike on short ASCII texts."""

import os
import random
import time

_ATOMS = ["a", "a", "b", "b", "c", "1", "-", ".", r"\d", r"\w", r"\W", r"\s", r"\S", "[ab]", "[^a]", "[a-c1]"]
_ATOMS += [r"[\d-]", r"[^\w]", r"\.", '"', r"\\", r"\x61", " ", "A", r"\n"]
_ASSERTIONS = ["^", "$", r"\b", r"\B"]
_QUANTIFIERS = ["*", "+", "?", "{2}", "{0,2}", "{1,3}", "{2,}", "{2,4}", "*?", "+?", "{0}"]
ALPHABET = 'aaabbc1- A."\\'


def random_pattern(rng, depth=3):
    def item():
        roll = rng.random()
        if roll < 0.1:
            return rng.choice(_ASSERTIONS)
        if roll < 0.18 and depth:
            return f"(?{rng.choice('=!')}{random_pattern(rng, depth - 1)})"
        if roll < 0.22:
            behind = rng.choice(["", "^"]) + "".join(rng.choices(_ATOMS, k=rng.randint(1, 2)))
            return f"(?<{rng.choice('=!')}{behind})"
        atom = rng.choice(_ATOMS)
        if roll < 0.45 and depth:
            atom = f"({rng.choice(['', '?:'])}{random_pattern(rng, depth - 1)})"
        return atom + (rng.choice(_QUANTIFIERS) if rng.random() < 0.4 else "")

    options = rng.choice([1, 1, 1, 2, 3])
    return "|".join("".join(item() for _ in range(rng.choice([0, 1, 1, 2, 2, 3, 4]))) for _ in range(options))


def random_text(rng, alphabet=ALPHABET):
    return "".join(rng.choices(alphabet, k=rng.choice([0, 1, 1, 2, 2, 3, 3, 4, 5, 7])))


def fuzz_runs(quick):
    """Seeded generators: `quick` of them, or fresh ones for GBNF_FUZZ_SECONDS."""
    seconds = float(os.environ.get("GBNF_FUZZ_SECONDS", "0"))
    first = seed = random.randrange(10**9) if seconds else 0
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline if seconds else seed < quick:
        yield seed, random.Random(seed)
        seed += 1
    print(f"{seed - first:,} cases from seed {first}")
