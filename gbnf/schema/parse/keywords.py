"""Reads the keywords of every draft into terms."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TypeAlias

from gbnf import limits
from gbnf.errors import GrammarError
from gbnf.regular.regex import searching
from gbnf.schema.parse import formats, unevaluated
from gbnf.schema.parse.dialects import DRAFT2020, draft_of, is_unsupported, subschemas
from gbnf.schema.parse.locations import Json, Site, brief, escaped
from gbnf.schema.parse.references import BadReference, Documents, Scope
from gbnf.schema.parse.shapes import SHAPES, TYPES
from gbnf.schema.solve.logic import Logic
from gbnf.schema.solve.terms import (
    ARRAY,
    FALSE,
    INTEGER,
    LISTING,
    NULL,
    OBJECT,
    STRING,
    TRUE,
    Above,
    AtLeast,
    Atom,
    Contains,
    Has,
    Items,
    Kinds,
    Matches,
    Members,
    MultipleOf,
    Property,
    Reference,
    Term,
    Unique,
)

Handler: TypeAlias = "Callable[[Reader, Site, Json, Scope], Term]"

_COUNTED = {"Length": STRING, "Items": ARRAY, "Properties": OBJECT}


class Reader:
    def __init__(self, documents: Documents, logic: Logic, ignored: Collection[tuple[int, str]] = ()) -> None:
        self.documents = documents
        self.logic = logic
        self.ignored = ignored  # (id of a schema, keyword), to find out which keywords conflict.
        self.visited: list[Site] = []
        self._terms: dict[tuple[int, tuple[str, ...]], Term] = {}
        self._references: dict[tuple[int, tuple[str, ...]], Reference] = {}
        self._unread: list[tuple[Reference, Json, Scope]] = []
        self._depth = 0

    def read_root(self) -> Term:
        term = self.read(self.documents.root, Scope(self.documents.draft, None))
        while self._unread:
            reference, schema, scope = self._unread.pop()
            reference.target = self.read(schema, scope)
        self._check_unused_definitions()
        return term

    def _check_unused_definitions(self) -> None:
        """They have no effect, but a mistake in them is a mistake. Their references are not followed."""
        root = self.documents.root
        if not isinstance(root, dict):
            return
        draft = self.documents.draft
        names = ["definitions"] if draft.ref_hides_siblings else ["definitions", "$defs"]
        pending = [(inner, draft) for _, inner in subschemas({name: root.get(name) for name in names})]
        while pending:
            schema, draft = pending.pop()
            if (id(schema), ()) not in self._terms:
                draft = draft_of(schema, draft)
                known = {
                    site.keyword: schema[site.keyword] for site in self.sites(schema, Scope(draft, None))
                }
                pending += [(inner, draft) for _, inner in subschemas(known)]

    def read(self, schema: Json, scope: Scope) -> Term:
        """The term of a schema, given the scope inside it."""
        if isinstance(schema, bool):
            return TRUE if schema else FALSE
        key = (id(schema), scope.dynamic)
        if key in self._terms:
            return self._terms[key]
        if "$schema" in schema:
            self._check_dialect(Site(schema, "$schema"), schema["$schema"])
        if not isinstance(identifier := schema.get(scope.draft.id_keyword, ""), str):
            site = Site(schema, scope.draft.id_keyword)
            raise self.logic.error(site, f"{site.keyword} must be a string, not {brief(identifier)}")
        sites = self.sites(schema, scope)
        self.visited += sites
        self._depth += 1
        if sites and self._depth > limits.SCHEMA_DEPTH:
            raise self.logic.error(sites[0], f"schemas are nested more than {limits.SCHEMA_DEPTH:,} deep")
        parts = [
            _HANDLERS[s.keyword](self, s, schema[s.keyword], scope) for s in sites if s.keyword in _HANDLERS
        ]
        self._depth -= 1
        term = parts[0] if len(parts) == 1 else self.logic.all_of(parts)
        if "type" not in schema and _is_nullable(schema, scope):
            term = self.logic.any_of([term, self.logic.make(Kinds, NULL)])
        self._terms[key] = term
        return term

    def sites(self, schema: dict[str, Json], scope: Scope) -> list[Site]:
        """The keywords that apply, once their values are known to be well formed."""
        known = scope.draft.keywords
        alone = scope.draft.ref_hides_siblings and "$ref" in schema
        sites = [Site(schema, keyword) for keyword in (["$ref"] if alone else schema) if keyword in known]
        for site in sites:
            wanted, fits = SHAPES[site.keyword]
            if not fits(value := schema[site.keyword]):
                raise self.logic.error(site, f"{site.keyword} must be {wanted}, not {brief(value)}")
        return [s for s in sites if (id(schema), s.keyword) not in self.ignored] if self.ignored else sites

    def inner(self, site: Site, scope: Scope, step: str | int | None = None) -> tuple[Json, Scope]:
        """The schema that a keyword holds, or one of those, and the scope inside it."""
        schema = site.schema[site.keyword] if step is None else site.schema[site.keyword][step]
        if isinstance(schema, dict):
            return schema, self.documents.entered(schema, scope)
        if not isinstance(schema, bool):
            reason = f"a schema must be an object, true or false, not {brief(schema)}"
            raise self.logic.error(site, reason, "" if step is None else f"/{escaped(step)}")
        return schema, scope

    def child(self, site: Site, scope: Scope, step: str | int | None = None) -> Term:
        return self.read(*self.inner(site, scope, step))

    def target(self, site: Site, scope: Scope) -> tuple[Json, Scope]:
        try:
            return self.documents.follow(site.keyword, site.schema[site.keyword], scope)
        except BadReference as error:
            raise self.logic.error(site, str(error)) from None

    def pattern(self, site: Site, pattern: str) -> Term:
        try:
            return self._at(site, self.logic.make(Matches, searching(pattern)))
        except GrammarError as error:
            raise self.logic.error(site, f"the pattern {brief(pattern)} cannot be read: {error}") from None

    def _at(self, site: Site, atom: Atom) -> Atom:
        self.logic.sites.setdefault(atom, site)
        return atom

    def _check_dialect(self, site: Site, uri: Json) -> None:
        if not isinstance(uri, str) or is_unsupported(uri):
            reason = f"{brief(uri)} is not supported; use draft 4, 6, 7, 2019-09 or 2020-12"
            raise self.logic.error(site, reason)

    # Any value

    def _reference(self, site: Site, reference: str, scope: Scope) -> Term:
        schema, scope = self.target(site, scope)
        key = (id(schema), scope.dynamic)
        if key not in self._references:
            self.logic.spend(10)
            self._references[key] = Reference(site, reference.rpartition("/")[2])
            self._unread.append((self._references[key], schema, scope))
        return self._references[key]

    def _type(self, site: Site, value: Json, scope: Scope) -> Term:
        names = [value] if isinstance(value, str) else value
        mask = NULL if _is_nullable(site.schema, scope) else 0
        for name in names:
            mask |= TYPES[name]
        if "integer" in names and "number" not in names:
            return self.logic.of_kind(mask, self._at(site, INTEGER))
        return self.logic.make(Kinds, mask)

    def _combination(self, site: Site, schemas: list[Json], scope: Scope) -> Term:
        parts = [self.child(site, scope, index) for index in range(len(schemas))]
        if site.keyword == "oneOf":
            return self.logic.exactly_one(parts)
        return self.logic.all_of(parts) if site.keyword == "allOf" else self.logic.any_of(parts)

    def _if(self, site: Site, _: Json, scope: Scope) -> Term:
        then, otherwise = (
            self.child(Site(site.schema, keyword), scope) if keyword in site.schema else TRUE
            for keyword in ("then", "else")
        )
        return self.logic.if_else(self.child(site, scope), then, otherwise)

    def _count(self, site: Site, value: Json, _: Scope) -> Term:
        kind, is_minimum = _COUNTED[site.keyword[3:]], site.keyword.startswith("min")
        count = int(value) if is_minimum else int(value) + 1
        if count == 0:
            return TRUE
        may_be_reported = count > (1 if kind == OBJECT else 256)
        atom = self._at(site, self.logic.make(AtLeast, kind, count, site if may_be_reported else None))
        return atom if is_minimum else self.logic.unless(atom)

    # Numbers and strings

    def _bound(self, site: Site, value: Json, _: Scope) -> Term:
        if isinstance(value, bool):  # Draft 4's flag, which `minimum` or `maximum` reads.
            return TRUE
        flag = site.schema.get(f"exclusive{site.keyword.capitalize()}")
        exclusive = site.keyword.startswith("exclusive") or flag is True
        if site.keyword.endswith("inimum"):
            return self.logic.make(Above, value, not exclusive)
        return self.logic.unless(self.logic.make(Above, value, exclusive))

    def _format(self, site: Site, name: str, _: Scope) -> Term:
        regex = formats.regex_of(name)
        if regex is None:
            return TRUE
        matches = self._at(site, self.logic.make(Matches, regex))
        if name not in formats.LONGEST:
            return matches
        too_long = self.logic.make(AtLeast, STRING, formats.LONGEST[name] + 1, None)
        return self.logic.both(matches, self.logic.unless(self._at(site, too_long)))

    # Arrays

    def _items(self, site: Site, value: Json, scope: Scope) -> Term:
        if isinstance(value, list):
            if site.keyword == "items" and scope.draft is DRAFT2020:
                raise self.logic.error(site, "in draft 2020-12 a list of schemas belongs under prefixItems")
            items = (self.logic.make(Items, i, i + 1, self.child(site, scope, i)) for i in range(len(value)))
            return self.logic.all_of(items)
        start = self.first_covered(site, scope)
        return TRUE if start is None else self.logic.make(Items, start, None, self.child(site, scope))

    def first_covered(self, site: Site, scope: Scope) -> int | None:
        """The index from which the one schema of `items` or `additionalItems` applies."""
        if site.keyword == "items":
            return len(site.schema.get("prefixItems", ())) if "prefixItems" in scope.draft.keywords else 0
        return len(items) if isinstance(items := site.schema.get("items"), list) else None

    def _contains(self, site: Site, _: Json, scope: Scope) -> Term:
        value = self.child(site, scope)
        bounds = site.schema if "minContains" in scope.draft.keywords else {}
        least, most = int(bounds.get("minContains", 1)), bounds.get("maxContains")
        parts: list[Term] = [self._at(site, self.logic.make(Contains, value, least))] if least else []
        if most is not None:
            parts.append(self.logic.unless(self._at(site, self.logic.make(Contains, value, int(most) + 1))))
        return self.logic.all_of(parts)

    # Objects

    def _properties(self, site: Site, schemas: dict[str, Json], scope: Scope) -> Term:
        make = self.logic.make
        return self.logic.all_of(
            [LISTING, *(make(Property, key, self.child(site, scope, key)) for key in schemas)]
        )

    def _pattern_properties(self, site: Site, schemas: dict[str, Json], scope: Scope) -> Term:
        return self.logic.all_of(
            self.logic.make(Members, self.pattern(site, pattern), self.child(site, scope, pattern), "pattern")
            for pattern in schemas
        )

    def _additional_properties(self, site: Site, _: Json, scope: Scope) -> Term:
        patterns = Site(site.schema, "patternProperties")
        known = [self.pattern(patterns, pattern) for pattern in site.schema.get("patternProperties", ())]
        known.append(self.logic.words(site.schema.get("properties", ())))
        others = self.logic.negation(self.logic.any_of(known))
        return self.logic.make(Members, others, self.child(site, scope), "others")

    def _property_names(self, site: Site, _: Json, scope: Scope) -> Term:
        return self.logic.make(Members, self.logic.negation(self.child(site, scope)), FALSE, "names")

    def _required(self, _: Site, keys: list[str], __: Scope) -> Term:
        return self.logic.all_of([self.logic.make(Has, key) for key in keys])

    def _dependencies(self, site: Site, dependencies: dict[str, Json], scope: Scope) -> Term:
        parts = []
        for key, value in dependencies.items():
            is_names = isinstance(value, list) and site.keyword != "dependentSchemas"
            then = self._required(site, value, scope) if is_names else self.child(site, scope, key)
            parts.append(
                self.logic.if_else(self.logic.of_kind(OBJECT, self.logic.make(Has, key)), then, TRUE)
            )
        return self.logic.all_of(parts)


def _is_nullable(schema: dict[str, Json], scope: Scope) -> bool:
    return schema.get("nullable") is True and "nullable" in scope.draft.keywords


_HANDLED_BY: dict[str, Handler] = {
    "$ref $dynamicRef $recursiveRef": Reader._reference,
    "type": Reader._type,
    "enum": lambda reader, _, values, __: reader.logic.among(values),
    "const": lambda reader, _, value, __: reader.logic.equal_to(value),
    "allOf anyOf oneOf": Reader._combination,
    "not": lambda reader, site, _, scope: reader.logic.negation(reader.child(site, scope)),
    "if": Reader._if,
    "minLength maxLength minItems maxItems minProperties maxProperties": Reader._count,
    "minimum maximum exclusiveMinimum exclusiveMaximum": Reader._bound,
    "multipleOf": lambda reader, site, value, _: reader._at(site, reader.logic.make(MultipleOf, value)),
    "pattern": lambda reader, site, pattern, _: reader.pattern(site, pattern),
    "format": Reader._format,
    "items prefixItems additionalItems": Reader._items,
    "contains": Reader._contains,
    "uniqueItems": lambda _, site, wanted, __: Unique(site) if wanted else TRUE,
    "unevaluatedItems": unevaluated.items,
    "properties": Reader._properties,
    "patternProperties": Reader._pattern_properties,
    "additionalProperties": Reader._additional_properties,
    "propertyNames": Reader._property_names,
    "required": Reader._required,
    "dependencies dependentRequired dependentSchemas": Reader._dependencies,
    "unevaluatedProperties": unevaluated.properties,
}
# The other keywords are read by a sibling: then, else, minContains, maxContains and nullable.
_HANDLERS = {keyword: handler for keywords, handler in _HANDLED_BY.items() for keyword in keywords.split()}
