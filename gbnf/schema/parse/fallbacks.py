"""Ways to read a schema whose logic is too complex: each leaves more keywords to validation.

All that negates goes first. What remains then only narrows, so leaving more out never forbids a valid value.
"""

from gbnf.schema.parse.keywords import HANDLERS
from gbnf.schema.parse.locations import Gap, Location
from gbnf.schema.parse.reader import SchemaReader
from gbnf.schema.solve.terms import TRUE, Members, Term

_REASON = "the schema is too complex: its conditions have too many combinations to write as a grammar"
_NEGATING = """
    if not contains dependencies dependentRequired dependentSchemas unevaluatedProperties unevaluatedItems
"""
_COSTLY = """
    allOf anyOf oneOf pattern format multipleOf uniqueItems patternProperties propertyNames minProperties
    maxProperties
"""


def _left_out(reader: SchemaReader, at: Location) -> Term:
    reader.declared_gaps.append(Gap(at, _REASON))
    # It may have listed keys of its own, which must not be closed out.
    return reader.logic.make(Members, TRUE, TRUE, "others")


def _as_any_of(reader: SchemaReader, at: Location) -> Term:
    reader.declared_gaps.append(Gap(at, _REASON))
    return HANDLERS["anyOf"](reader, at)


def _additional_properties(reader: SchemaReader, at: Location) -> Term:
    return _left_out(reader, at) if "patternProperties" in at.schema else HANDLERS[at.keyword](reader, at)


_WITHOUT_CONDITIONS = HANDLERS | dict.fromkeys(_NEGATING.split(), _left_out) | {"oneOf": _as_any_of}
_WITHOUT_COSTLY = _WITHOUT_CONDITIONS | dict.fromkeys(_COSTLY.split(), _left_out)
FALLBACKS = (_WITHOUT_CONDITIONS, _WITHOUT_COSTLY | {"additionalProperties": _additional_properties})
