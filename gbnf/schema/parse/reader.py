"""Reads a schema of any dialect into a term."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

from gbnf import limits
from gbnf.errors import GrammarError, SchemaError
from gbnf.json.pointers import pointer_to
from gbnf.regular.regex import searching
from gbnf.schema.parse import discriminators
from gbnf.schema.parse.dialects import UNDECLARED, dialect_of, is_unsupported, subschemas
from gbnf.schema.parse.locations import Gap, Json, Location, Scope, brief
from gbnf.schema.parse.references import Documents
from gbnf.schema.parse.shapes import SHAPES
from gbnf.schema.solve.logic import Logic
from gbnf.schema.solve.terms import FALSE, NULL, STRING, TRUE, Atom, Has, Matches, Property, Reference, Term

Handler: TypeAlias = "Callable[[SchemaReader, Location], Term]"

# Annotations by which a schema gives the reason for a check that none of its keywords expresses.
UNENFORCED = "x-unenforced"
CHECKED_LATER = "x-checked-later"  # Like a validator, such a check does not make a strict grammar fail.
_BESIDE_A_REFERENCE = frozenset({"$ref", "x-quote"})


class SchemaReader:
    """Walks a schema and its references, checks each keyword's shape, and gives it to its handler."""

    def __init__(self, documents: Documents, handlers: Mapping[str, Handler], steps: int) -> None:
        self.documents = documents
        self.logic = Logic(documents.locator, steps)
        self._handlers = handlers
        self.ignored: set[tuple[int, str]] = set()  # (id of a schema, keyword), to find those that conflict.
        self.visited: list[Location] = []
        self.declared_gaps: list[Gap] = []
        self.targets: dict[int, tuple[Json, Json]] = {}  # Each schema with a reference, and what that names.
        # Each schema object that has been read, the inner ones first: the keywords in force, and its term.
        self.schemas: dict[tuple[int, tuple[str, ...]], tuple[dict[str, Location], Term]] = {}
        self._references: dict[tuple[int, tuple[str, ...]], Reference] = {}
        self._unread: list[tuple[Reference, Json, Scope]] = []
        self._depth = 0

    def read_root(self) -> Term:
        term = self.read(self.documents.root, self.documents.scope)
        while self._unread:
            reference, schema, scope = self._unread.pop()
            reference.target = self.read(schema, scope)
        if isinstance(root := self.documents.root, dict):
            scope = self.documents.scope
            folders = ["definitions"] if scope.dialect.ref_hides_siblings else ["definitions", "$defs"]
            self._check_unused({name: root.get(name) for name in folders}, scope)
        for keywords, meaning in self.schemas.values():
            if (at := keywords.get("x-quote")) and at.value and self.logic.restrict(meaning, STRING) is FALSE:
                reason = "only a string can be a quote; for a list or map of quotes, mark its items or values"
                raise self.logic.error(at, reason)
        return term

    def _check_unused(self, holder: dict[str, Json], outer: Scope) -> None:
        """Checks the shapes in definitions that nothing refers to. Their references are not followed."""
        for _, schema in subschemas(holder):
            if (id(schema), ()) not in self.schemas:
                scope = Scope(dialect_of(schema, outer.dialect))
                self._check_unused({at.keyword: at.value for at in self.locations(schema, scope)}, scope)

    def read(self, schema: Json, scope: Scope) -> Term:
        """The term of a schema, given the scope inside it."""
        if isinstance(schema, bool):
            return TRUE if schema else FALSE
        key = (id(schema), scope.dynamic)
        if key in self.schemas:
            return self.schemas[key][1]
        if "$schema" in schema and (not isinstance(uri := schema["$schema"], str) or is_unsupported(uri)):
            reason = f"{brief(uri)} is not supported; use draft 4, 6, 7, 2019-09 or 2020-12"
            raise self.logic.error(Location(schema, "$schema", scope), reason)
        if not isinstance(schema.get(scope.dialect.id_keyword, ""), str):
            at = Location(schema, scope.dialect.id_keyword, scope)
            raise self.logic.error(at, f"{at.keyword} must be a string, not {brief(at.value)}")
        locations = self.locations(schema, scope)
        self.visited += locations
        for keyword in (UNENFORCED, CHECKED_LATER):
            if keyword in schema:
                self.declared_gaps.append(Gap(Location(schema, keyword, scope), str(schema[keyword])))
        self._depth += 1
        if locations and self._depth > limits.SCHEMA_DEPTH:
            raise self.logic.error(locations[0], f"schemas are nested more than {limits.SCHEMA_DEPTH:,} deep")
        parts = [self._handlers[at.keyword](self, at) for at in locations if at.keyword in self._handlers]
        self._depth -= 1
        term = parts[0] if len(parts) == 1 else self.logic.all_of(parts)
        if "type" not in schema and is_nullable(schema, scope):
            term = self.logic.any_of([term, self.logic.of_kind(NULL)])
        self.schemas[key] = {at.keyword: at for at in locations}, term
        return term

    def locations(self, schema: dict[str, Json], scope: Scope) -> list[Location]:
        """The keywords that apply, once their values are known to be well formed."""
        known = scope.dialect.keywords
        if scope.dialect.ref_hides_siblings and "$ref" in schema:
            known = _BESIDE_A_REFERENCE
        locations = [Location(schema, keyword, scope) for keyword in schema if keyword in known]
        for at in locations:
            wanted, fits = SHAPES[at.keyword]
            if not fits(schema[at.keyword]):
                raise self.logic.error(at, f"{at.keyword} must be {wanted}, not {brief(at.value)}")
        if self.ignored:
            return [at for at in locations if (id(schema), at.keyword) not in self.ignored]
        return locations

    def inner(self, at: Location, step: str | int | None = None) -> tuple[Json, Scope]:
        """The schema that a keyword holds, or one of those, and the scope inside it."""
        schema = at.value if step is None else at.value[step]
        if isinstance(schema, dict):
            return schema, self.documents.entered(schema, at.scope)
        if not isinstance(schema, bool):
            reason = f"a schema must be an object, true or false, not {brief(schema)}"
            raise self.logic.error(at, reason, "" if step is None else pointer_to([step]))
        return schema, at.scope

    def child(self, at: Location, step: str | int | None = None) -> Term:
        return self.read(*self.inner(at, step))

    def branches(self, at: Location) -> list[Term]:
        """Those of an `anyOf` or `oneOf`, each with the tag that a discriminator gives it."""
        logic = self.logic
        parts = [self.child(at, index) for index in range(len(at.value))]
        if "discriminator" in at.schema and at.scope.dialect is UNDECLARED:
            key, names = discriminators.tags(at.schema, at.keyword, self.documents.resolver_in(at.scope))
            for index, values in names.items():
                tag = logic.make(Property, key, logic.among(list(values))), logic.make(Has, key)
                parts[index] = logic.both(parts[index], *tag)
        return parts

    def target(self, at: Location) -> tuple[Json, Scope]:
        try:
            return self.documents.follow(at.keyword, at.value, at.scope)
        except SchemaError as error:
            raise self.logic.error(at, error.reason) from None

    def pattern(self, at: Location, pattern: str, dialect: str = "ecma") -> Term:
        try:
            return self.atom(at, Matches, searching(pattern, dialect))
        except GrammarError as error:
            raise self.logic.error(at, f"the pattern {brief(pattern)} cannot be read: {error}") from None

    def reference(self, at: Location) -> Term:
        schema, scope = self.target(at)
        self.targets.setdefault(id(at.schema), (at.schema, schema))
        key = (id(schema), scope.dynamic)
        if key not in self._references:
            self.logic.spend(10)
            self._references[key] = Reference(at, at.value.rpartition("/")[2])
            self._unread.append((self._references[key], schema, scope))
        return self._references[key]

    def atom(self, at: Location, kind: Callable[..., Atom], *fields: object) -> Atom:
        """Makes an atom, and notes where it stands in case it must be reported."""
        atom = self.logic.make(kind, *fields)
        self.logic.locations.setdefault(atom, at)
        return atom


def is_nullable(schema: dict[str, Json], scope: Scope) -> bool:
    return schema.get("nullable") is True and "nullable" in scope.dialect.keywords


def first_covered(at: Location) -> int | None:
    """The index from which the one schema of `items` or `additionalItems` applies."""
    if at.keyword == "items":
        return len(at.schema.get("prefixItems", ())) if "prefixItems" in at.scope.dialect.keywords else 0
    return len(items) if isinstance(items := at.schema.get("items"), list) else None
