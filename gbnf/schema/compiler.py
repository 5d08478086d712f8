"""From a JSON Schema to a syntax tree: documents, terms, normal form, rules."""

from __future__ import annotations

import json
import os
import warnings
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from gbnf import limits
from gbnf.errors import Error, GrammarError, SchemaError
from gbnf.json.pointers import pointer_to
from gbnf.schema.conflicts import unsatisfiable
from gbnf.schema.doubts import doubts
from gbnf.schema.emit.json_text import LAYOUTS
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
from gbnf.schema.solve.logic import TooComplex
from gbnf.schema.solve.machines import Options
from gbnf.support import checks, notices
from gbnf.support.threads import cached_property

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


class CompiledSchema:
    """A schema's tree, and what was learnt in writing it. Every caller must be told the `notices`."""

    def __init__(self, reader: SchemaReader, emitter: RuleEmitter, notices: tuple[Finding, ...]) -> None:
        self.documents = reader.documents
        self.schema = self.documents.root
        self.notices = notices
        locator, bulk = self.documents.locator, reader.logic.bulk
        root = reader.read_root()
        form = emitter.algebra.solve(root)
        if form.is_empty:
            raise unsatisfiable(self.documents, reader.visited)
        self.tree = emitter.tree(root)
        unenforced = (
            Unenforced(locator.pointer(location), location.keyword, reason + locator.in_document(location))
            for location, reason in dict.fromkeys([*emitter.gaps, *reader.declared_gaps])
        )
        self.unenforced = tuple(dict.fromkeys(unenforced))
        self._scalars = None if form.machines or form.gaps else form.scalars
        self._targets = reader.targets
        self._extra_keys = emitter.algebra.options.extra_keys
        largest = [at for at, states in bulk.most_common(3) if states * 4 > max(bulk.values())]
        self._bulky = " and ".join(map(locator.described, largest))
        self._has_warned = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        targets = {id(part): (part, target) for part, target in state["_targets"].values()}
        vars(self).update(state, _targets=targets, _has_warned=False)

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
        return self._targets[id(part)][1] if id(part) in self._targets else None

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """The notices, and what the schema says though its author seems to have meant otherwise."""
        return (*self.notices, *doubts(self.documents, extra_keys=self._extra_keys))

    def warn_once(self, subject: str = "the schema") -> None:
        """Gives the findings as warnings, on the first call only. A server's every request gets them."""
        is_due, self._has_warned = not self._has_warned, True
        for finding in self.findings if is_due or notices.collected.get() is not None else ():
            warnings.warn(f"{subject}, {finding}", stacklevel=2)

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
    layout = LAYOUTS[checks.one_of("whitespace", whitespace, tuple(LAYOUTS))]
    checks.one_of("key_order", key_order, ("declared", "any"))
    options = Options(extra_keys, whitespace == "flexible", key_order == "any", portable)
    if not isinstance(schema, dict | bool) and not pointer:
        raise SchemaError(f"a schema must be an object, true or false, not {type(schema).__name__}")

    def compile_with(handlers: dict[str, Handler]) -> CompiledSchema:
        reader = SchemaReader(documents, handlers, limits.SCHEMA_STEPS)
        algebra = Algebra(reader.logic, options)
        emitter = NotationEmitter(algebra, notation) if notation else RuleEmitter(algebra, layout)
        return CompiledSchema(reader, emitter, found.notices)

    try:
        found = unwrapped(_own_copy(schema), pointer)
        documents = Documents(found.document, registry, path, found.pointer)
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
