"""Writes the instances of a Python type as JSON, as the type itself says."""

from typing import Any

from pydantic import TypeAdapter

from gbnf.jobs.readers.header import ABSENT
from gbnf.json.pointers import pointer_to, steps_of
from gbnf.schema.python.types import standard_typeddicts
from gbnf.support.graphs import objects_in


class Serializer:
    """`has_validators` tells that functions may change a value on its way from the model to the output."""

    def __init__(self, kind: Any) -> None:
        with standard_typeddicts():
            self._adapter: TypeAdapter[Any] = TypeAdapter(kind)
        nodes = list(objects_in(self._adapter.core_schema))
        self.has_validators = any(str(node.get("type")).startswith("function-") for node in nodes)
        self._written_as: dict[str, list[str]] = {}
        for fields in filter(None, (node.get("fields") for node in nodes)):
            named = fields.items() if isinstance(fields, dict) else ((each["name"], each) for each in fields)
            for name, field in named:
                if isinstance(field, dict):
                    for key in {name, *_strings(field.get("validation_alias"))}:
                        self._written_as.setdefault(key, []).append(field.get("serialization_alias") or name)

    def schema(self) -> dict[str, Any]:
        """The JSON Schema of what is written, which has computed fields and may have other names."""
        return self._adapter.json_schema(mode="serialization")

    def plain(self, instance: Any) -> Any:
        return self._adapter.dump_python(instance, mode="json", by_alias=True, warnings=False)

    def locate(self, pointer: str, written: Any) -> tuple[str, Any]:
        """For a pointer into the model's JSON: its place in what was written, and the value or ABSENT."""
        path = []
        for key in steps_of(pointer):
            if isinstance(written, dict):
                key = next((name for name in self._written_as.get(key, ()) if name in written), key)
                written = written.get(key, ABSENT)
            else:
                is_item = isinstance(written, list) and key.isdecimal() and int(key) < len(written)
                written = written[int(key)] if is_item else ABSENT
            path.append(key)
        return pointer_to(path), written


def _strings(alias: Any) -> list[str]:
    """An alias is a name, a path, or a choice of paths."""
    return [text for each in alias for text in _strings(each)] if isinstance(alias, list) else [str(alias)]
