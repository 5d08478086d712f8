"""Explains why a schema allows no value, by leaving out keywords for as long as it stays that way."""

from gbnf import limits
from gbnf.errors import SchemaError
from gbnf.schema.parse.dialects import subschemas
from gbnf.schema.parse.keywords import Reader
from gbnf.schema.parse.locations import Site, brief
from gbnf.schema.parse.references import Documents
from gbnf.schema.solve.algebra import Algebra
from gbnf.schema.solve.logic import Logic

_MOST_NAMED = 6


def unsatisfiable(documents: Documents, visited: list[Site]) -> SchemaError:
    core = _core(documents, visited)
    holders = {id(site.schema) for site in core}

    def only_leads_to_others(site: Site) -> bool:
        inside = subschemas({site.keyword: site.schema[site.keyword]})
        return site.keyword not in ("not", "oneOf") and any(id(inner) in holders for _, inner in inside)

    named = [site for site in core if not only_leads_to_others(site)]
    on_the_way = {id(site.schema) for site in core if site.keyword == "properties" and site not in named}
    gist = [
        site
        for site in named
        if id(site.schema) not in on_the_way or site.keyword not in ("type", "required")
    ]
    named = gist if len(gist) > 1 else named
    if not named:
        return SchemaError("the schema is false, which allows no value")
    locator = documents.locator
    parts = [
        f"{site.keyword} {brief(site.schema[site.keyword])} at #{locator.pointer(site)}" for site in named
    ]
    if len(parts) > _MOST_NAMED:
        parts[_MOST_NAMED - 1 : -1] = [f"{len(parts) - _MOST_NAMED} more"]
    conflict = (
        f"{', '.join(parts[:-1])} and {parts[-1]} cannot hold together"
        if parts[1:]
        else f"nothing fits {parts[0]}"
    )
    reason = f"the schema is unsatisfiable, it allows no value: {conflict}"
    return SchemaError(reason, pointer=locator.pointer(named[-1]), keyword=named[-1].keyword)


def _core(documents: Documents, sites: list[Site]) -> list[Site]:
    steps_left = limits.SCHEMA_STEPS // 2
    ignored: set[tuple[int, str]] = set()
    size = len(sites)
    while size > 1:
        size = (size + 1) // 2
        for chunk in [sites[start : start + size] for start in range(0, len(sites), size)]:
            trial = ignored | {(id(site.schema), site.keyword) for site in chunk}
            logic = Logic(documents.locator, steps_left)
            reader = Reader(documents, logic, trial)
            try:
                form = Algebra(logic, extra_keys=True, exponents=False).solve(reader.read_root())
                logic.spend(500 + 20 * len(reader.visited))
            except SchemaError:
                return sites
            steps_left = logic.steps_left
            if not form.machines and not form.scalars:
                ignored, sites = trial, reader.visited
    return sites
