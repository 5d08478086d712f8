"""Quick tests that tell terms apart by their tags: the constants that they list, and their kinds."""

from collections.abc import Iterator, Sequence

from gbnf.schema.solve.logic import Logic
from gbnf.schema.solve.terms import FALSE, KINDS, OPEN_KINDS, Among, Has, Property, Term, conjuncts


class Tags:
    def __init__(self, logic: Logic) -> None:
        self.logic = logic
        self._outlines: dict[Term, tuple[set[str], dict[str, Term]]] = {}
        self._tags: dict[Term, tuple[frozenset[object], frozenset[object]]] = {}

    def outline(self, formula: Term) -> tuple[set[str], dict[str, Term]]:
        """The keys that an object formula plainly requires, and the values that it gives to keys."""
        if formula not in self._outlines:
            parts = conjuncts(formula)
            self._outlines[formula] = (
                {part.key for part in parts if isinstance(part, Has)},
                {part.key: part.value for part in parts if isinstance(part, Property)},
            )
        return self._outlines[formula]

    def plainly_differ(self, left: Term, right: Term) -> bool:
        """A quick test for disjoint terms, by their kinds and their listed values. It may miss some."""
        left_tags, right_tags = self._tags_of(left), self._tags_of(right)
        return left_tags[0].isdisjoint(right_tags[1]) and left_tags[1].isdisjoint(right_tags[0])

    def is_listed(self, term: Term) -> bool:
        """Whether the term plainly allows only a list of scalars."""
        return self._tags_of(term)[0].isdisjoint(OPEN_KINDS)

    def rivals(self, branches: Sequence[Term], required: set[str]) -> Iterator[list[int]]:
        """For each branch about objects, the indexes of the others that its tag does not plainly rule out.

        The tag is the key for which the branches list the most values. All objects have the `required` keys.
        """
        outlines = [self.outline(branch) for branch in branches]
        by_value: dict[str, dict[object, list[int]]] = {}
        for index, (own, values) in enumerate(outlines):
            for key, value in values.items():
                if (key in own or key in required) and self.is_listed(value):
                    for tag in self._tags_of(value)[0]:
                        by_value.setdefault(key, {}).setdefault(tag, []).append(index)
        sharing = max(by_value.values(), key=len, default={}).values()
        groups: dict[int, list[list[int]]] = {}
        for group in sharing:
            for index in group:
                groups.setdefault(index, []).append(group)
        everyone = range(len(branches))
        untagged = [index for index in everyone if index not in groups]
        for index in everyone:
            others = sorted(set(untagged).union(*groups[index])) if index in groups else everyone
            self.logic.spend(len(others) // 2)
            yield [other for other in others if other != index]

    def _tags_of(self, term: Term) -> tuple[frozenset[object], frozenset[object]]:
        """Returns the term's tags, which are kinds or (kind, value) pairs, and the same plus their kinds."""
        if term not in self._tags:
            tags: set[object] = set()
            kinds = set()
            for kind in KINDS:
                formula = self.logic.restrict(term, kind)
                listed = next((p for p in conjuncts(formula) if isinstance(p, Among)), None)
                if listed is not None:
                    tags.update((kind, value) for value in listed.members)
                    kinds.add(kind)
                elif formula is not FALSE:
                    tags.add(kind)
            self._tags[term] = (frozenset(tags), frozenset(tags | kinds))
        return self._tags[term]
