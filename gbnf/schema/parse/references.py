"""Where references lead: the schema itself, the caller's registry, the metaschemas and files nearby."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote, urldefrag, urlsplit

from referencing import Anchor, Registry, Resource, Specification
from referencing.exceptions import NoSuchResource, Unresolvable, Unretrievable
from referencing.jsonschema import DynamicAnchor, lookup_recursive_ref

from gbnf.errors import Error, SchemaError
from gbnf.json.pointers import steps_of
from gbnf.schema.parse.dialects import NAME_SCHEMAS, UNDECLARED, Dialect, dialect_of, subschemas, walk
from gbnf.schema.parse.locations import Json, Locator, Scope
from gbnf.support import files
from gbnf.support.threads import cached_property

if TYPE_CHECKING:
    from referencing._core import Resolver

# What `referencing` lets out when a document is not shaped as it expects.
_MISSHAPEN = (AttributeError, TypeError, ValueError, LookupError)
_DYNAMIC_ANCHORS = {"$dynamicAnchor", "$recursiveAnchor"}


def ensure_stack_room(frames: int = 50) -> None:
    """Raises RecursionError here, since inside the compiled maps of `referencing` it becomes a panic."""
    if frames:
        ensure_stack_room(frames - 1)


class Documents:
    """The schema, `root`, stands at `pointer` in `document`, which was read from the file `path`."""

    def __init__(
        self,
        document: Json,
        registry: Registry[Json] | None,
        path: str | os.PathLike[str] | None,
        pointer: str = "",
        retrieved: dict[str, Json] | None = None,
    ) -> None:
        if registry is not None and not isinstance(registry, Registry):
            raise TypeError(f"registry must be a referencing.Registry, not {type(registry).__name__}")
        self.document = document
        self.pointer = pointer
        self.retrieved = dict(retrieved or {})  # The other documents that references have led to, by URI.
        self.locator = Locator(document, self.retrieved)
        self.given = registry
        self.path = None if path is None else Path(path).resolve()
        self._is_dynamic: dict[str, bool] = {}
        self.dialect = dialect_of(document, UNDECLARED)
        self.root, self.scope = document, Scope(self.dialect)
        if pointer:
            self.root, self.scope = self.follow("$ref", f"#{quote(pointer)}", self.scope)

    def __reduce__(self) -> tuple[Any, ...]:
        """The documents that were read travel along, in place of the registry and the files."""
        return Documents, (self.document, None, self.path, self.pointer, self.retrieved)

    @cached_property
    def _root_resolver(self) -> Resolver[Json]:
        resource = _specification(self.dialect).create_resource(self.document)
        uri = self.path.as_uri() if self.path else "urn:gbnf:schema"
        registry: Registry[Json] = Registry(retrieve=self._retrieve)  # type: ignore[call-arg]
        registry = registry.with_resource(uri, resource)
        with suppress(*_MISSHAPEN):
            registry = registry.crawl()
        with suppress(*_MISSHAPEN):
            return registry.resolver(uri).in_subresource(resource)
        return registry.resolver(uri)

    def resolver_in(self, scope: Scope) -> Resolver[Json]:
        return scope.resolver or self._root_resolver

    def entered(self, schema: dict[str, Json], scope: Scope) -> Scope:
        """The scope inside a schema that stands within another one."""
        if "$schema" in schema:
            scope = scope._replace(dialect=dialect_of(schema, scope.dialect))
        if scope.dialect.id_keyword in schema:
            ensure_stack_room()
            resource = _specification(scope.dialect).create_resource(schema)
            with suppress(ValueError):
                return scope._replace(resolver=self.resolver_in(scope).in_subresource(resource))
        return scope

    def _in_root_resource(self, reference: str) -> Json:
        """The schema at a plain pointer that passes no identifier, or else None. Most references are such."""
        part = self.document
        for step in steps_of(unquote(reference)):
            part = part.get(step) if isinstance(part, dict) else None
            if (
                not isinstance(part, dict)
                or isinstance(part.get(self.dialect.id_keyword), str)
                or "$schema" in part
            ):
                return None
        return part

    def follow(self, keyword: str, reference: str, scope: Scope) -> tuple[Json, Scope]:
        is_local = keyword == "$ref" and scope.resolver is None and reference.startswith("#/")
        if is_local and (target := self._in_root_resource(reference)) is not None:
            return target, scope
        ensure_stack_room()
        resolver, dialect = self.resolver_in(scope), scope.dialect
        try:
            found = (
                lookup_recursive_ref(resolver) if keyword == "$recursiveRef" else resolver.lookup(reference)
            )
            if not reference.startswith("#"):
                dialect = dialect_of(resolver.lookup(urldefrag(reference).url).contents, dialect)
            visited = dict.fromkeys(reversed([uri for uri, _ in found.resolver.dynamic_scope()]))
            dynamic = tuple(uri for uri in visited if self._has_dynamic_anchor(uri, found.resolver))
        except (Unresolvable, *_MISSHAPEN) as error:
            reason = f"{reference!r} cannot be resolved: {self._why(error)}"
            raise SchemaError(reason, pointer=self.pointer) from None
        if not isinstance(found.contents, dict | bool):
            raise SchemaError(f"{reference!r} leads to something that is not a schema", pointer=self.pointer)
        return found.contents, Scope(dialect_of(found.contents, dialect), found.resolver, dynamic)

    def _why(self, error: Exception) -> str:
        cause = error.__cause__
        while isinstance(cause, Unretrievable):
            cause = cause.__cause__
        if cause is not error.__cause__:
            return str(cause)
        if type(error) is not Unresolvable:
            return "nothing is at that place"
        return (
            "no such document is known, and none is ever fetched; pass it in a referencing.Registry, "
            "or load the schema from a file beside it"
        )

    def _has_dynamic_anchor(self, uri: str, resolver: Resolver[Json]) -> bool:
        if uri not in self._is_dynamic:
            self._is_dynamic[uri] = False
            with suppress(Unresolvable):
                parts = walk(resolver.lookup(uri).contents)
                self._is_dynamic[uri] = any(not _DYNAMIC_ANCHORS.isdisjoint(part) for _, part in parts)
        return self._is_dynamic[uri]

    def _retrieve(self, uri: str) -> Resource[Json]:
        if uri not in self.retrieved:
            self.retrieved[uri] = self._document(uri)
        contents = self.retrieved[uri]
        return _specification(dialect_of(contents, self.dialect)).create_resource(contents)

    def _document(self, uri: str) -> Json:
        if self.given is not None:
            with suppress(NoSuchResource):
                return self.given.get_or_retrieve(uri).value.contents
        if urlsplit(uri).hostname == "json-schema.org":
            from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]

            return REGISTRY.contents(uri)
        path = self._neighbour(uri)
        if path is None:
            raise NoSuchResource(ref=uri)  # type: ignore[call-arg]
        if not path.is_file():
            raise Error(f"there is no file {path}, and nothing is fetched from the network")
        return files.parse_document(files.read_text(path), file=str(path))

    def _neighbour(self, uri: str) -> Path | None:
        """The file for a URI that is relative to the schema's own file, or to its `$id`."""
        if self.path is None:
            return None
        wanted = urlsplit(uri)
        for base in map(urlsplit, (self.path.as_uri(), _identifier(self.document, self.dialect) or "")):
            if base[:2] == wanted[:2] and base.scheme:
                folder = unquote(base.path).rpartition("/")[0] or "/"
                return (self.path.parent / os.path.relpath(unquote(wanted.path), folder)).resolve()
        return None


def _identifier(schema: Json, dialect: Dialect) -> str | None:
    if not isinstance(schema, dict) or (dialect.ref_hides_siblings and "$ref" in schema):
        return None
    identifier = schema.get(dialect.id_keyword)
    return identifier if isinstance(identifier, str) and not identifier.startswith("#") else None


@cache
def _specification(dialect: Dialect) -> Specification[Json]:
    """How `referencing` finds identifiers. Its own ways trip over mixed drafts and malformed schemas."""

    def anchors_in(specification: Specification[Json], schema: Json) -> Iterator[Any]:
        for keyword in ("$anchor", "$dynamicAnchor", "$id", "id") if isinstance(schema, dict) else ():
            name = schema.get(keyword)
            if isinstance(name, str) and name.startswith("#") == keyword.endswith("id"):
                kind: Any = DynamicAnchor if keyword == "$dynamicAnchor" else Anchor
                yield kind(name=name.lstrip("#"), resource=specification.create_resource(schema))

    def maybe_in_subresource(
        segments: Sequence[int | str], resolver: Resolver[Json], subresource: Resource[Json]
    ) -> Resolver[Json]:
        steps = iter(segments)
        for step in steps:
            if isinstance(step, str) and step in NAME_SCHEMAS:
                if next(steps, None) is None:
                    return resolver
            elif isinstance(step, str) and step not in dialect.keywords:
                return resolver
        return resolver.in_subresource(subresource)

    return Specification(  # type: ignore[call-arg]
        name=dialect.draft,
        id_of=lambda schema: _identifier(schema, dialect),
        subresources_of=lambda schema: (inner for _, inner in subschemas(schema)),
        anchors_in=anchors_in,
        maybe_in_subresource=maybe_in_subresource,
    )
