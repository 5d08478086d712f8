"""Random GBNF for property tests."""

from hypothesis import strategies as st

NAMES = ("root", "x", "y", "z")
LITERALS = ('"a"', '"b"', '"ab"', '" "', '" the"', '"1"', '"é"', '"日本"', '"\\n"', '"\\U0001F600"', '""')
CLASSES = ("[ab]", "[a-z]", "[0-9]", "[^a]", '[^"\\\\]', "[à-ÿ]", "[ \\t\\n]", "[ぁ-ゟa]", ".")
REPEATS = ("*", "+", "?", "{2}", "{0,2}", "{1,3}", "{2,}")


@st.composite
def grammar_texts(draw, *, terminals=LITERALS + CLASSES, repeats=REPEATS, max_rules=4):
    """Grammars that parse and match something. They may be ambiguous, left-recursive or loop on nothing."""
    names = NAMES[: draw(st.integers(1, max_rules))]

    def item(depth, refs):
        kind = draw(st.integers(0, 9))
        if kind < 5 or (kind < 8 and not refs) or (kind >= 8 and depth >= 2):
            text = draw(st.sampled_from(terminals))
        elif kind < 8:
            text = draw(st.sampled_from(refs))
        else:
            text = f"({options(depth + 1, refs)})"
        return text + draw(st.sampled_from(repeats)) if draw(st.integers(0, 3)) == 3 else text

    def items(depth, refs):
        return " ".join(item(depth, refs) for _ in range(draw(st.integers(1, 3))))

    def options(depth, refs):
        return " | ".join(items(depth, refs) for _ in range(draw(st.integers(1, 2))))

    rules = []
    for index, name in enumerate(names):
        # One alternative uses only later rules, so that every rule has a way out.
        way_out = items(0, names[index + 1 :])
        others = [options(0, names)] if draw(st.booleans()) else []
        rules.append(f"{name} ::= {' | '.join([*others, way_out])}\n")
    return "".join(rules)
