"""Ways to read a schema whose logic is too complex: each leaves more keywords to validation.

All that negates goes first. What remains then only narrows, so leaving more out never forbids a valid value.
"""

from gbnf.schema.parse.keywords import HANDLERS
from gbnf.schema.parse.locations import Gap, Json, Location
from gbnf.schema.parse.reader import Handler, SchemaReader
from gbnf.schema.parse.references import Scope
from gbnf.schema.solve.terms import TRUE, Members, Term

_REASON = "the schema is too complex: its conditions have too many combinations to write as a grammar"
_NEGATING = "if not dependencies dependentRequired dependentSchemas unevaluatedProperties unevaluatedItems"
_COSTLY = """
    allOf anyOf oneOf pattern format multipleOf uniqueItems patternProperties propertyNames minProperties
    maxProperties
"""


def _left_out(reader: SchemaReader, location: Location, _: Json, __: Scope) -> Term:
    reader.declared_gaps.append(Gap(location, _REASON))
    # It may have listed keys of its own, which must not be closed out.
    return reader.logic.make(Members, TRUE, TRUE, "others")


def _as_any_of(reader: SchemaReader, location: Location, schemas: Json, scope: Scope) -> Term:
    reader.declared_gaps.append(Gap(location, _REASON))
    return reader.logic.any_of(reader.branches(location, scope))


def _additional_properties(reader: SchemaReader, location: Location, value: Json, scope: Scope) -> Term:
    handler = _left_out if "patternProperties" in location.schema else HANDLERS[location.keyword]
    return handler(reader, location, value, scope)


_WITHOUT_CONDITIONS: dict[str, Handler] = {
    **HANDLERS,
    **dict.fromkeys((*_NEGATING.split(), "contains"), _left_out),
    "oneOf": _as_any_of,
}
_BARE: dict[str, Handler] = {
    **_WITHOUT_CONDITIONS,
    **dict.fromkeys(_COSTLY.split(), _left_out),
    "additionalProperties": _additional_properties,
}
FALLBACKS = (_WITHOUT_CONDITIONS, _BARE)
