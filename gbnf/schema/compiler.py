"""From a JSON Schema to a syntax tree: documents, terms, normal form, rules."""

from __future__ import annotations

import json
import os
import warnings
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from gbnf import limits
from gbnf.errors import Error, GrammarError, SchemaError
from gbnf.json.pointers import pointer_to
from gbnf.schema.conflicts import unsatisfiable
from gbnf.schema.doubts import doubts
from gbnf.schema.emit.json_text import LAYOUTS, Layout
from gbnf.schema.emit.notation import Notation
from gbnf.schema.emit.notation_rules import NotationEmitter
from gbnf.schema.emit.rules import RuleEmitter
from gbnf.schema.parse.envelopes import unwrapped
from gbnf.schema.parse.fallbacks import FALLBACKS
from gbnf.schema.parse.keywords import HANDLERS
from gbnf.schema.parse.locations import Finding, Json
from gbnf.schema.parse.reader import Handler, SchemaReader
from gbnf.schema.parse.references import Documents
from gbnf.schema.solve.algebra import Algebra
from gbnf.schema.solve.enumeration import scalars_of
from gbnf.schema.solve.logic import Logic, TooComplex
from gbnf.schema.solve.machines import Options
from gbnf.support import checks, notices
from gbnf.support.threads import cached_property
from gbnf.syntax.tree import Node, Tree

if TYPE_CHECKING:
    from referencing import Registry

_FEW_VALUES = 100
_LARGE_TEXT = 200_000


class Unenforced(NamedTuple):
    """A keyword that the grammar does not hold in full."""

    pointer: str
    keyword: str
    reason: str


class Mismatch(Error):
    """A value does not fit the schema. `path` is the JSON pointer into the value."""

    def __init__(self, path: str, message: str, keyword: str = "") -> None:
        super().__init__(f"at {path}: {message}" if path else message)
        self.path = path
        self.message = message
        self.keyword = keyword


@dataclass(frozen=True, eq=False, repr=False)
class CompiledSchema:
    tree: Tree
    schema: Json
    unenforced: tuple[Unenforced, ...]
    notices: tuple[Finding, ...]  # What anyone who compiles it must be told, such as repairs.
    documents: Documents
    _targets: tuple[tuple[Json, Json], ...]
    _scalars: list[Node] | None  # The texts of all values, if all are scalars.
    _extra_keys: bool
    _bulky: str  # Names the keywords with the largest automata, if any are large.

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledSchema, tuple(getattr(self, each.name) for each in fields(self))

    @cached_property
    def values(self) -> list[Json] | None:
        """All the valid values, if they are scalars that the schema lists, or that are few.

        Strings come first, in the schema's order, then numbers, true, false and null.
        """
        return None if self._scalars is None else scalars_of(self._scalars, _FEW_VALUES)

    def target(self, part: Json) -> Json | None:
        """What the reference in `part` names, or None if it has no reference in force.

        `part` is `schema`, an object inside it, or one inside an earlier target: the very object, not a copy.
        """
        return self._target_by_id.get(id(part))

    @cached_property
    def _target_by_id(self) -> dict[int, Json]:
        return {id(part): target for part, target in self._targets}

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """The notices, and what the schema says though its author seems to have meant otherwise."""
        return (*self.notices, *doubts(self.documents, extra_keys=self._extra_keys))

    def warn_once(self, subject: str = "the schema") -> None:
        """Gives the findings as warnings, on the first call only. A server's every request gets them."""
        findings, self._unwarned[:] = self._unwarned[:], []
        for finding in findings if notices.collected.get() is None else self.findings:
            warnings.warn(f"{subject}, {finding}", stacklevel=2)

    @cached_property
    def _unwarned(self) -> list[Finding]:
        return list(self.findings)

    def size_warning(self, text: str) -> str | None:
        """If the schema's GBNF text is large, a warning that names the keywords at fault."""
        if (size := len(text.encode())) <= _LARGE_TEXT:
            return None
        advice = f"most of it comes from {self._bulky or 'the number of its properties and enum values'}"
        return f"the grammar has {size // 1000:,} kB, which llama.cpp is slow to load; {advice}"

    def validate(self, value: Json) -> None:
        from gbnf.schema.validation import UNCHECKABLE, first_error

        try:
            error = first_error(self.documents, value)
        except RecursionError:
            raise Mismatch("", "the value is nested too deeply to be checked") from None
        except UNCHECKABLE as failure:
            raise Mismatch("", f"the value cannot be checked: {failure}") from None
        if error is not None:
            raise Mismatch(pointer_to(error.absolute_path), error.message, str(error.validator))

    def is_valid(self, value: Json) -> bool:
        try:
            self.validate(value)
        except Mismatch:
            return False
        return True


def compile_schema(
    schema: Json,
    *,
    whitespace: str = "spaced",
    extra_keys: bool = False,
    key_order: str = "declared",
    portable: bool = True,
    registry: Registry[Json] | None = None,
    path: str | os.PathLike[str] | None = None,
    pointer: str = "",
    notation: Notation | None = None,
) -> CompiledSchema:
    """`path` is the schema's file, beside which references may lead. `pointer` picks a part of it.

    Unless `portable`, the tree may hold what only the numpy matcher can: `uniqueItems` and repeated keys.
    With a `notation`, the schema must be of objects, and the tree spells them in that notation.
    """
    checks.one_of("whitespace", whitespace, tuple(LAYOUTS))
    checks.one_of("key_order", key_order, ("declared", "any"))
    options = Options(extra_keys, whitespace == "flexible", key_order == "any", portable)
    if not isinstance(schema, dict | bool) and not pointer:
        raise SchemaError(f"a schema must be an object, true or false, not {type(schema).__name__}")
    try:
        found = unwrapped(_own_copy(schema), pointer)
        documents = Documents(found.document, registry, path, found.pointer)
        compile_with = partial(_compile, documents, found.notices, options, notation or LAYOUTS[whitespace])
        for handlers in (HANDLERS, *FALLBACKS[:-1]):
            with suppress(TooComplex):
                return compile_with(handlers)
        return compile_with(FALLBACKS[-1])
    except RecursionError:
        raise SchemaError(f"the schema is nested too deeply; the limit is {limits.SCHEMA_DEPTH:,}") from None
    except GrammarError as error:
        raise SchemaError(str(error), keyword="pattern") from None


def _own_copy(schema: Json) -> Json:
    try:
        return json.loads(json.dumps(schema))
    except (TypeError, ValueError) as error:
        raise SchemaError(f"the schema is not JSON data: {error}") from None


def _compile(
    documents: Documents,
    notices: tuple[Finding, ...],
    options: Options,
    style: Notation | Layout,
    handlers: dict[str, Handler],
) -> CompiledSchema:
    locator = documents.locator
    logic = Logic(locator)
    reader, algebra = SchemaReader(documents, logic, handlers), Algebra(logic, options)
    form = algebra.solve(reader.read_root())
    if form.is_empty:
        raise unsatisfiable(documents, reader.visited)
    emitter = NotationEmitter(algebra, style) if isinstance(style, Notation) else RuleEmitter(algebra, style)
    tree = emitter.tree(form)
    unenforced = {
        Unenforced(locator.pointer(location), location.keyword, reason + locator.in_document(location)): None
        for location, reason in dict.fromkeys([*emitter.gaps, *reader.declared_gaps])
    }
    scalars = None if form.machines or form.gaps else form.scalars
    targets = tuple(reader.targets.values())
    largest = [at for at, states in logic.bulk.most_common(3) if states * 4 > max(logic.bulk.values())]
    bulky = " and ".join(map(locator.described, largest))
    return CompiledSchema(
        tree,
        documents.root,
        tuple(unenforced),
        notices,
        documents,
        targets,
        scalars,
        options.extra_keys,
        bulky,
    )
