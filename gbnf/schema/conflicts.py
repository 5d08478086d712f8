"""Explains why a schema allows no value, by leaving out keywords for as long as it stays that way."""

import re

from gbnf import limits
from gbnf.errors import SchemaError
from gbnf.schema.parse.dialects import subschemas
from gbnf.schema.parse.keywords import HANDLERS
from gbnf.schema.parse.locations import Location
from gbnf.schema.parse.reader import SchemaReader
from gbnf.schema.parse.references import Documents
from gbnf.schema.solve.algebra import Algebra
from gbnf.schema.solve.machines import Options

_MOST_NAMED = 6
_DELIMITED = re.compile("/.*/[a-z]*", re.DOTALL)


def unsatisfiable(documents: Documents, visited: list[Location]) -> SchemaError:
    core = _core(documents, visited)
    holders = {id(location.schema) for location in core}

    def only_leads_to_others(location: Location) -> bool:
        inside = subschemas({location.keyword: location.value})
        return location.keyword not in ("not", "oneOf") and any(id(inner) in holders for _, inner in inside)

    named = [location for location in core if not only_leads_to_others(location)]
    on_the_way = {id(at.schema) for at in core if at.keyword == "properties" and at not in named}
    gist = [at for at in named if id(at.schema) not in on_the_way or at.keyword not in ("type", "required")]
    named = gist if len(gist) > 1 else named
    if not named:
        return SchemaError("the schema is false, which allows no value")
    locator = documents.locator
    parts = list(map(locator.described, named))
    if len(parts) > _MOST_NAMED:
        parts[_MOST_NAMED - 1 : -1] = [f"{len(parts) - _MOST_NAMED} more"]
    conflict = (
        f"{', '.join(parts[:-1])} and {parts[-1]} cannot hold together"
        if parts[1:]
        else f"nothing fits {parts[0]}"
    )
    reason = f"the schema is unsatisfiable, it allows no value: {conflict}"
    if any(each.keyword == "pattern" and _DELIMITED.fullmatch(each.value) for each in named):
        reason += "; a pattern is written without the slashes that delimit it in JavaScript"
    return SchemaError(reason, pointer=locator.pointer(named[-1]), keyword=named[-1].keyword)


def _core(documents: Documents, locations: list[Location]) -> list[Location]:
    """A small set of the keywords that still allows no value, found by leaving out ever smaller chunks."""
    steps_left = limits.SCHEMA_STEPS // 2
    ignored: set[tuple[int, str]] = set()
    size = len(locations)
    while size > 1:
        size = (size + 1) // 2
        for chunk in [locations[start : start + size] for start in range(0, len(locations), size)]:
            trial = ignored | {(id(location.schema), location.keyword) for location in chunk}
            reader = SchemaReader(documents, HANDLERS, steps_left)
            reader.ignored = trial
            try:
                form = Algebra(reader.logic, Options(extra_keys=True)).solve(reader.read_root())
                reader.logic.spend(500 + 20 * len(reader.visited))
            except SchemaError:
                return locations
            steps_left = reader.logic.steps_left
            if form.is_empty:
                ignored, locations = trial, reader.visited
    return locations
