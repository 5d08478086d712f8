"""Reads a schema of any dialect into a term."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import TypeAlias

from gbnf import limits
from gbnf.errors import GrammarError
from gbnf.json.pointers import pointer_to
from gbnf.regular.regex import searching
from gbnf.schema.parse import discriminators
from gbnf.schema.parse.dialects import UNDECLARED, dialect_of, is_unsupported, subschemas
from gbnf.schema.parse.locations import Gap, Json, Location, brief
from gbnf.schema.parse.references import BadReference, Documents, Scope
from gbnf.schema.parse.shapes import SHAPES
from gbnf.schema.solve.logic import Logic
from gbnf.schema.solve.terms import (
    FALSE,
    NULL,
    STRING,
    TRUE,
    Atom,
    Has,
    Kinds,
    Matches,
    Property,
    Reference,
    Term,
)

Handler: TypeAlias = "Callable[[SchemaReader, Location, Json, Scope], Term]"

# Annotations by which a schema gives the reason for a check that none of its keywords expresses.
UNENFORCED = "x-unenforced"
CHECKED_LATER = "x-checked-later"  # Like a validator, such a check does not make a strict grammar fail.
_BESIDE_A_REFERENCE = frozenset({"$ref", "x-quote"})


class SchemaReader:
    """Walks a schema and its references, checks each keyword's shape, and gives it to its handler."""

    def __init__(
        self,
        documents: Documents,
        logic: Logic,
        handlers: Mapping[str, Handler],
        ignored: Collection[tuple[int, str]] = (),
    ) -> None:
        self.documents = documents
        self.logic = logic
        self._handlers = handlers
        self.ignored = ignored  # (id of a schema, keyword), to find out which keywords conflict.
        self.visited: list[Location] = []
        self.declared_gaps: list[Gap] = []
        self.targets: dict[int, tuple[Json, Json]] = {}  # Each schema with a reference, and what that names.
        self._read: dict[tuple[int, tuple[str, ...]], tuple[dict[str, Json], Scope, Term]] = {}
        self._references: dict[tuple[int, tuple[str, ...]], Reference] = {}
        self._unread: list[tuple[Reference, Json, Scope]] = []
        self._depth = 0

    def read_root(self) -> Term:
        term = self.read(self.documents.root, self.documents.scope)
        while self._unread:
            reference, schema, scope = self._unread.pop()
            reference.target = self.read(schema, scope)
        self._check_unused_definitions()
        for schema, _, meaning in self._read.values():
            if schema.get("x-quote") is True and self.logic.restrict(meaning, STRING) is FALSE:
                reason = "only a string can be a quote; for a list or map of quotes, mark its items or values"
                raise self.logic.error(Location(schema, "x-quote"), reason)
        return term

    def _check_unused_definitions(self) -> None:
        """They have no effect, but a mistake in them is a mistake. Their references are not followed."""
        root = self.documents.root
        if not isinstance(root, dict):
            return
        dialect = self.documents.scope.dialect
        names = ["definitions"] if dialect.ref_hides_siblings else ["definitions", "$defs"]
        pending = [
            (inner, dialect) for _, inner in subschemas({name: root[name] for name in names if name in root})
        ]
        while pending:
            schema, dialect = pending.pop()
            if (id(schema), ()) not in self._read:
                dialect = dialect_of(schema, dialect)
                known = {
                    location.keyword: schema[location.keyword]
                    for location in self.locations(schema, Scope(dialect, None))
                }
                pending += [(inner, dialect) for _, inner in subschemas(known)]

    def read(self, schema: Json, scope: Scope) -> Term:
        """The term of a schema, given the scope inside it."""
        if isinstance(schema, bool):
            return TRUE if schema else FALSE
        key = (id(schema), scope.dynamic)
        if key in self._read:
            return self._read[key][2]
        if "$schema" in schema:
            self._check_dialect(Location(schema, "$schema"), schema["$schema"])
        if not isinstance(identifier := schema.get(scope.dialect.id_keyword, ""), str):
            location = Location(schema, scope.dialect.id_keyword)
            raise self.logic.error(location, f"{location.keyword} must be a string, not {brief(identifier)}")
        locations = self.locations(schema, scope)
        self.visited += locations
        for keyword in (UNENFORCED, CHECKED_LATER):
            if keyword in schema:
                self.declared_gaps.append(Gap(Location(schema, keyword), str(schema[keyword])))
        self._depth += 1
        if locations and self._depth > limits.SCHEMA_DEPTH:
            raise self.logic.error(locations[0], f"schemas are nested more than {limits.SCHEMA_DEPTH:,} deep")
        parts = [
            self._handlers[s.keyword](self, s, schema[s.keyword], scope)
            for s in locations
            if s.keyword in self._handlers
        ]
        self._depth -= 1
        term = parts[0] if len(parts) == 1 else self.logic.all_of(parts)
        if "type" not in schema and is_nullable(schema, scope):
            term = self.logic.any_of([term, self.logic.make(Kinds, NULL)])
        self._read[key] = schema, scope, term
        return term

    def locations(self, schema: dict[str, Json], scope: Scope) -> list[Location]:
        """The keywords that apply, once their values are known to be well formed."""
        known = scope.dialect.keywords
        if scope.dialect.ref_hides_siblings and "$ref" in schema:
            known = _BESIDE_A_REFERENCE
        locations = [Location(schema, keyword) for keyword in schema if keyword in known]
        for location in locations:
            wanted, fits = SHAPES[location.keyword]
            if not fits(value := schema[location.keyword]):
                raise self.logic.error(location, f"{location.keyword} must be {wanted}, not {brief(value)}")
        return (
            [s for s in locations if (id(schema), s.keyword) not in self.ignored]
            if self.ignored
            else locations
        )

    def inner(self, location: Location, scope: Scope, step: str | int | None = None) -> tuple[Json, Scope]:
        """The schema that a keyword holds, or one of those, and the scope inside it."""
        schema = (
            location.schema[location.keyword] if step is None else location.schema[location.keyword][step]
        )
        if isinstance(schema, dict):
            return schema, self.documents.entered(schema, scope)
        if not isinstance(schema, bool):
            reason = f"a schema must be an object, true or false, not {brief(schema)}"
            raise self.logic.error(location, reason, "" if step is None else pointer_to([step]))
        return schema, scope

    def child(self, location: Location, scope: Scope, step: str | int | None = None) -> Term:
        return self.read(*self.inner(location, scope, step))

    def branches(self, location: Location, scope: Scope) -> list[Term]:
        """Those of an `anyOf` or `oneOf`, each with the tag that a discriminator gives it."""
        logic, schema = self.logic, location.schema
        parts = [self.child(location, scope, index) for index in range(len(schema[location.keyword]))]
        if "discriminator" in schema and scope.dialect is UNDECLARED:
            key, names = discriminators.tags(
                schema, location.keyword, scope.resolver or self.documents.resolver
            )
            for index, values in names.items():
                tag = logic.make(Property, key, logic.among(list(values))), logic.make(Has, key)
                parts[index] = logic.both(parts[index], *tag)
        return parts

    def schemas_read(self) -> list[tuple[dict[str, Json], Scope, Term]]:
        """Each schema object that has been read, the inner ones first."""
        return list(self._read.values())

    def target(self, location: Location, scope: Scope) -> tuple[Json, Scope]:
        try:
            return self.documents.follow(location.keyword, location.schema[location.keyword], scope)
        except BadReference as error:
            raise self.logic.error(location, str(error)) from None

    def pattern(self, location: Location, pattern: str, dialect: str = "ecma") -> Term:
        try:
            return self.at(location, self.logic.make(Matches, searching(pattern, dialect)))
        except GrammarError as error:
            raise self.logic.error(
                location, f"the pattern {brief(pattern)} cannot be read: {error}"
            ) from None

    def reference(self, location: Location, reference: str, scope: Scope) -> Term:
        schema, scope = self.target(location, scope)
        self.targets.setdefault(id(location.schema), (location.schema, schema))
        key = (id(schema), scope.dynamic)
        if key not in self._references:
            self.logic.spend(10)
            self._references[key] = Reference(location, reference.rpartition("/")[2])
            self._unread.append((self._references[key], schema, scope))
        return self._references[key]

    def first_covered(self, location: Location, scope: Scope) -> int | None:
        """The index from which the one schema of `items` or `additionalItems` applies."""
        if location.keyword == "items":
            return (
                len(location.schema.get("prefixItems", ())) if "prefixItems" in scope.dialect.keywords else 0
            )
        return len(items) if isinstance(items := location.schema.get("items"), list) else None

    def at(self, location: Location, atom: Atom) -> Atom:
        """Notes where the atom stands, in case it must be reported."""
        self.logic.locations.setdefault(atom, location)
        return atom

    def _check_dialect(self, location: Location, uri: Json) -> None:
        if not isinstance(uri, str) or is_unsupported(uri):
            reason = f"{brief(uri)} is not supported; use draft 4, 6, 7, 2019-09 or 2020-12"
            raise self.logic.error(location, reason)


def is_nullable(schema: dict[str, Json], scope: Scope) -> bool:
    return schema.get("nullable") is True and "nullable" in scope.dialect.keywords
