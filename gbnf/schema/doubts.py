"""Finds what a schema forbids or allows though its author seems to have meant otherwise."""

from collections.abc import Iterator
from contextlib import suppress

from gbnf import limits
from gbnf.errors import SchemaError
from gbnf.json.pointers import pointer_to
from gbnf.schema.parse.dialects import UNDECLARED
from gbnf.schema.parse.keywords import HANDLERS
from gbnf.schema.parse.locations import Finding, Json, Location, brief
from gbnf.schema.parse.reader import SchemaReader, is_nullable
from gbnf.schema.parse.references import Documents
from gbnf.schema.solve.algebra import Algebra
from gbnf.schema.solve.machines import Options
from gbnf.schema.solve.terms import FALSE, OBJECT, Branching, Has, Members, Not, Property, Term, conjuncts

_ANNOTATIONS = {"title", "description", "definitions", "id", "default", "examples"}
_COMBINING = ("properties", "allOf", "$ref", "anyOf", "oneOf", "then")
# How much a term allows: nothing, only objects with unlisted keys, or values that its schema describes.
_NOTHING, _UNLISTED_KEYS, _LISTED = range(3)


def doubts(documents: Documents, *, extra_keys: bool) -> list[Finding]:
    """The warnings about a schema. The search stops after half the budget of steps for compiling."""
    found: list[Finding] = []
    with suppress(SchemaError):
        found.extend(_Search(documents, extra_keys).run())  # It keeps those before an error.
    return found


class _Search:
    def __init__(self, documents: Documents, extra_keys: bool) -> None:
        self._reader = SchemaReader(documents, HANDLERS, limits.SCHEMA_STEPS // 2)
        self._logic = self._reader.logic
        self._algebra = Algebra(self._logic, Options(extra_keys, portable=False))
        self._reported: set[Property] = set()

    def run(self) -> Iterator[Finding]:
        yield from _no_schema(self._reader.documents)
        self._algebra.solve(self._reader.read_root())
        schemas = list(self._reader.schemas.values())
        for keywords, _ in schemas:
            for at in filter(None, map(keywords.get, ("enum", "const"))):
                yield from self._lost_null(at)
        # A property is blamed where it stands if it can be, and else where schemas are combined.
        for keywords, term in sorted(schemas, key=lambda each: "allOf" in each[0] or "$ref" in each[0]):
            if first := next(filter(None, map(keywords.get, _COMBINING)), None):
                yield from self._dead_properties(first, term)
        for keywords, term in schemas:
            if "oneOf" in keywords:
                yield from self._dead_branches(keywords["oneOf"], term)

    def _finding(self, code: str, at: Location, step: str | int | None, message: str, hint: str) -> Finding:
        locator = self._logic.locator
        pointer = locator.pointer(at) + ("" if step is None else pointer_to([step]))
        return Finding(code, pointer, message + locator.in_document(at), hint)

    def _lost_null(self, at: Location) -> Iterator[Finding]:
        kinds = at.schema.get("type")
        allows_null = is_nullable(at.schema, at.scope) or (isinstance(kinds, list) and "null" in kinds)
        if kinds and allows_null and None not in (at.value if at.keyword == "enum" else [at.value]):
            message = f"{at.keyword} rules out the null that the type allows"
            yield self._finding("nullable-enum", at, None, message, "add null to the enum")

    def _dead_properties(self, at: Location, term: Term) -> Iterator[Finding]:
        parts = conjuncts(self._logic.restrict(term, OBJECT))
        listed = [part for part in parts if isinstance(part, Property)]
        branches = [branch for part in parts if isinstance(part, Branching) for branch in part.parts]
        offered = [each for branch in branches for each in conjuncts(branch) if isinstance(each, Property)]
        for rule in parts:
            if isinstance(rule, Members) and rule.value is FALSE and rule.role == "others":
                listed += [each for each in offered if self._algebra.strings.holds(rule.keys, each.key)]
        if not listed:
            return
        machines = [each for each in self._algebra.form(term).machines if each.kind == OBJECT]
        written = {
            e.key for m in machines for state in m.states for e in state.edges if isinstance(e.key, str)
        }
        forbidden = {part.part.key for part in parts if isinstance(part, Not) and isinstance(part.part, Has)}
        own = at.value if at.keyword == "properties" else {}
        forbidden |= {
            p.key for p in listed if p.value.resolved() is FALSE and _means_never(own.get(p.key, False))
        }
        for part in listed:
            is_empty = part.key not in written and self._algebra.is_empty(part.value)
            if part.key in written or part.key in forbidden or not (machines or is_empty):
                continue
            if part not in self._reported or (is_empty and part.key in own):
                self._reported.add(part)
                cause = "no value fits its schema" if is_empty else "the keywords beside it rule it out"
                hint = (
                    "look for keywords that conflict; the enum of an array belongs under items"
                    if is_empty
                    else "additionalProperties sees only the properties that stand directly beside it"
                )
                message = f"the property {brief(part.key)} can never be written: {cause}"
                step = part.key if part.key in own else None
                yield self._finding("dead-property", at, step, message, hint)

    def _dead_branches(self, at: Location, term: Term) -> Iterator[Finding]:
        logic = self._logic
        branches = self._reader.branches(at)
        one_of = conjuncts(logic.exactly_one(branches))
        beside = logic.all_of(part for part in conjuncts(term) if part not in one_of)
        objects = [logic.restrict(branch, OBJECT) for branch in branches]
        required, _ = self._algebra.tags.outline(logic.restrict(beside, OBJECT))
        for index, rivals in enumerate(self._algebra.tags.rivals(objects, required)):
            if _means_never(at.value[index]):
                continue
            alone = logic.both(beside, branches[index])
            chosen = self._reach(logic.both(alone, *(logic.negation(branches[other]) for other in rivals)))
            if chosen == _NOTHING == self._reach(alone):
                message = "this branch of oneOf can never be chosen, as no value fits it"
                yield self._finding("dead-branch", at, index, message, "mend or remove it")
            elif chosen != _LISTED and chosen != self._reach(alone):
                unless = " without a key that it does not list" if chosen == _UNLISTED_KEYS else ""
                message = f"this branch of oneOf can never be chosen{unless}: its values fit another too"
                hint = "use anyOf, or give the branches a required constant that tells them apart"
                yield self._finding("dead-branch", at, index, message, hint)

    def _reach(self, term: Term) -> int:
        form = self._algebra.form(term)
        if form.scalars or not all(machine.forced_open for machine in form.machines):
            return _LISTED
        return _UNLISTED_KEYS if form.machines else _NOTHING


def _no_schema(documents: Documents) -> Iterator[Finding]:
    """Warns of a document without keywords, which is likely sample data or an unknown envelope."""
    root = documents.root
    if not isinstance(root, dict) or root.keys() & UNDECLARED.keywords:
        return
    if any(key not in _ANNOTATIONS and not key.startswith(("$", "x-")) for key in root):
        message = "nothing here is a keyword that constrains, so this allows any JSON"
        hint = 'a schema describes the data, as in {"type": "object", "properties": {...}}'
        yield Finding("no-keywords", documents.pointer, message, hint)


def _means_never(schema: Json) -> bool:
    return schema is False or (isinstance(schema, dict) and schema.get("not") in ({}, True))
