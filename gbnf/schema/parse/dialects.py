"""The dialects of JSON Schema, one for each draft, and which keywords each one knows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gbnf.json.pointers import JsonPath
from gbnf.support.graphs import reached


@dataclass(frozen=True, eq=False)
class Dialect:
    draft: str  # As jsonschema names its validator.
    keywords: frozenset[str]  # Those that constrain a value.
    id_keyword: str = "$id"
    ref_hides_siblings: bool = False


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_4 = _names("""
    $ref type enum allOf anyOf oneOf not multipleOf minimum maximum exclusiveMinimum exclusiveMaximum
    minLength maxLength pattern format items additionalItems minItems maxItems uniqueItems properties
    patternProperties additionalProperties required minProperties maxProperties dependencies x-quote
""")
_6 = _4 | _names("const contains propertyNames")
_7 = _6 | _names("if then else")
_2019 = _7 - {"dependencies"} | _names("""
    $recursiveRef dependentRequired dependentSchemas minContains maxContains unevaluatedItems
    unevaluatedProperties
""")
_2020 = _2019 - {"$recursiveRef", "additionalItems"} | {"$dynamicRef", "prefixItems"}

DRAFT4 = Dialect("Draft4", _4, "id", ref_hides_siblings=True)
DRAFT6 = Dialect("Draft6", _6, ref_hides_siblings=True)
DRAFT7 = Dialect("Draft7", _7, ref_hides_siblings=True)
DRAFT2019 = Dialect("Draft201909", _2019)
DRAFT2020 = Dialect("Draft202012", _2020)
# Without `$schema`: 2020-12, with the spellings of the older drafts and of OpenAPI.
UNDECLARED = Dialect("Draft202012", _7 | _2019 | _2020 | {"nullable"})

_DECLARED = {"04": DRAFT4, "06": DRAFT6, "07": DRAFT7, "2019-09": DRAFT2019, "2020-12": DRAFT2020}
_DRAFT_URI = re.compile(r"https?://json-schema\.org/draft[-/]([\d-]+)/(?:hyper-)?schema#?")

HOLD_SCHEMAS = _names("""
    allOf anyOf oneOf not if then else items prefixItems additionalItems unevaluatedItems contains
    additionalProperties unevaluatedProperties propertyNames contentSchema
""")
NAME_SCHEMAS = _names("properties patternProperties dependencies dependentSchemas definitions $defs")


def dialect_of(schema: Any, default: Dialect) -> Dialect:
    uri = schema.get("$schema") if isinstance(schema, dict) else None
    match = _DRAFT_URI.fullmatch(uri) if isinstance(uri, str) else None
    return _DECLARED.get(match[1], default) if match else default


def is_unsupported(uri: str) -> bool:
    match = _DRAFT_URI.fullmatch(uri)
    return match is not None and match[1] not in _DECLARED


def subschemas(schema: Any) -> Iterator[tuple[JsonPath, dict[str, Any]]]:
    """The schema objects directly inside one, each with the steps that lead to it."""
    for keyword, value in schema.items() if isinstance(schema, dict) else ():
        if keyword in NAME_SCHEMAS and isinstance(value, dict):
            yield from (((keyword, name), item) for name, item in value.items() if isinstance(item, dict))
        elif keyword in HOLD_SCHEMAS and isinstance(value, list):
            yield from (((keyword, i), item) for i, item in enumerate(value) if isinstance(item, dict))
        elif keyword in HOLD_SCHEMAS and isinstance(value, dict):
            yield (keyword,), value


def walk(root: Any) -> Iterator[tuple[JsonPath, dict[str, Any]]]:
    """Each schema object once, with its path, in the document's order. The caller may edit it meanwhile."""

    def inside(found: tuple[JsonPath, Any]) -> list[tuple[JsonPath, Any]]:
        return [((*found[0], *steps), part) for steps, part in subschemas(found[1])]

    return reached([((), root)] if isinstance(root, dict) else [], inside, lambda found: id(found[1]))
