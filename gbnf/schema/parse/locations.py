"""Places in a schema. A pointer is only worked out when something has to be reported."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from gbnf.json.pointers import pointer_to
from gbnf.schema.parse.dialects import Dialect

Json: TypeAlias = Any
_Place: TypeAlias = tuple[str, Json, str | int]  # A document's URI, the parent there, and the step from it.


class Scope(NamedTuple):
    """What reading a schema depends on besides the schema."""

    dialect: Dialect
    resolver: Any = None  # That of `referencing`, or None in the root resource.
    dynamic: tuple[str, ...] = ()  # The resources on the way here that have a dynamic anchor.


@dataclass(slots=True, eq=False)
class Location:
    """One keyword of one schema object."""

    schema: dict[str, Json]
    keyword: str
    scope: Scope

    @property
    def value(self) -> Json:
        return self.schema[self.keyword]

    def sibling(self, keyword: str) -> "Location":
        return Location(self.schema, keyword, self.scope)


class Gap(NamedTuple):
    """A place where the grammar allows more than the schema does."""

    location: Location
    reason: str


class Finding(NamedTuple):
    """Something doubtful in a schema that compiles. `code` names its kind."""

    code: str
    pointer: str
    message: str
    hint: str

    def __str__(self) -> str:
        return f"at #{self.pointer}: {self.message}; {self.hint}"


class Locator:
    """Finds the JSON pointer of any object in the documents that a schema is made of."""

    def __init__(self, root: Json, others: dict[str, Json]) -> None:
        self._root = root
        self._others = others  # By URI. More are added as references lead to them.
        self._places: dict[int, _Place] = {}

    def pointer(self, location: Location) -> str:
        path: list[str | int] = [location.keyword]
        _, parent, step = self._place(location.schema)
        while parent is not None:
            path.append(step)
            _, parent, step = self._place(parent)
        return pointer_to(reversed(path))

    def described(self, location: Location) -> str:
        return f"{location.keyword} {brief(location.value)} at #{self.pointer(location)}"

    def in_document(self, location: Location) -> str:
        """Words that name the location's document, if that is not the root."""
        uri = self._place(location.schema)[0]
        return f" (in {uri})" if uri else ""

    def _place(self, wanted: Json) -> _Place:
        if id(wanted) not in self._places:
            documents = [*reversed(self._others.items()), ("", self._root)]
            pending: list[tuple[Json, _Place]] = [(node, (uri, None, "")) for uri, node in documents]
            places: dict[int, _Place] = {}
            while pending:
                node, place = pending.pop()
                if isinstance(node, dict | list) and id(node) not in places:
                    places[id(node)] = place
                    steps = node.items() if isinstance(node, dict) else enumerate(node)
                    pending += [(child, (place[0], node, step)) for step, child in steps]
            self._places = places
        return self._places.get(id(wanted), ("", None, ""))


def brief(value: Json) -> str:
    text = json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()
    return text if len(text) <= 60 else text[:57] + "..."
