"""The short texts of a tree, worked out by brute force: a judge that shares no logic with the package."""

from itertools import product

from gbnf.syntax import tree as t

ALPHABET = "abc"
SMALL_TERMINALS = ('"a"', '"b"', '"c"', '"ab"', '""', "[ab]", "[^a]", "[c-a]")


def all_texts(longest):
    return ["".join(letters) for size in range(longest + 1) for letters in product(ALPHABET, repeat=size)]


def language(tree, longest):
    """Every text over ALPHABET that the tree matches, up to that length."""
    rules = {name: set() for name in tree.rules}

    def joined(firsts, seconds):
        return {a + b for a in firsts for b in seconds if len(a) + len(b) <= longest}

    def texts(node):
        match node:
            case t.Literal(text):
                return {text} if len(text) <= longest and set(text) <= set(ALPHABET) else set()
            case t.AnyChar():
                return set(ALPHABET)
            case t.Chars(ranges, negated):
                return {c for c in ALPHABET if any(low <= ord(c) <= high for low, high in ranges) != negated}
            case t.Ref(name):
                return rules[name]
            case t.Group(item) | t.Distinct(item):
                return texts(item)
            case t.Except(item, words):
                return texts(item) - words
            case t.Choice(options):
                return set().union(*map(texts, options))
            case t.Sequence(items):
                found = {""}
                for item in items:
                    found = joined(found, texts(item))
                return found
            case t.Repeat(item, low, high):
                one, rounds, found = texts(item), {""}, set()
                for count in range(1 + (low + longest if high is None else min(high, low + longest))):
                    found |= rounds if count >= low else set()
                    rounds = joined(rounds, one)
                return found
            case t.Automaton(_, edges, accepting):
                found, paths = set(), {("", 0)}
                while paths:
                    found |= {text for text, state in paths if state in accepting}
                    paths = {
                        (longer, target)
                        for text, state in paths
                        for label, target in edges[state]
                        for longer in joined({text}, texts(label))
                    }
                return found

    while (grown := {name: texts(body) for name, body in tree.rules.items()}) != rules:
        rules = grown
    return rules[tree.root]
