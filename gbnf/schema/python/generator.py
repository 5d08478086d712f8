"""Pydantic's generator of JSON Schema, changed to allow just what pydantic will then accept."""

import enum
from collections.abc import Mapping
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode
from pydantic_core import core_schema as core

from gbnf.schema.labels import MEMBER_NAMES
from gbnf.schema.parse.reader import CHECKED_LATER, UNENFORCED
from gbnf.schema.python import constraints, datetimes, decimals, network, records, strings
from gbnf.schema.python.enums import ODD_KEYS, lists_odd_keys
from gbnf.schema.python.keys import key_schema
from gbnf.schema.python.keywords import Schema, both, spelled_out

_LONGEST_WEB_URL = 2083  # HttpUrl's own limit. Counting to it would take too large a grammar.
_MOST_FLAG_VALUES = 1024


class SchemaGenerator(GenerateJsonSchema):
    """Each method gets a core schema, which is pydantic's description of how it validates a type."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default", "skipped-discriminator"}  # noqa: RUF012
    _settings: Mapping[str, Any] = {}  # The configuration of the innermost model.

    def generate(self, schema: core.CoreSchema, mode: JsonSchemaMode = "validation") -> Schema:
        result = super().generate(schema, mode)
        records.finish(result)
        return result

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: Schema, parent_key: str | None = None) -> Schema:
        return value

    def generate_inner(self, schema: Any) -> Schema:
        outer, self._settings = self._settings, schema.get("config", self._settings)
        try:
            result = super().generate_inner(schema)
        finally:
            self._settings = outer
        if "ref" not in schema:
            return self._amended(result, schema)
        definition = self._resolved(result)  # Pydantic has filed it already.
        amended = self._amended(dict(definition), schema)
        definition.clear()
        definition.update(amended)
        return result

    def _amended(self, result: Schema, schema: Mapping[str, Any]) -> Schema:
        """The changes that must follow pydantic's own additions to a schema."""
        if schema["type"] == "decimal" and result.get("type") == "number":  # From WithJsonSchema.
            result = result | {"format": decimals.FORMAT}
        if validator := _validator_in(schema):
            result = strings.of_validator(result, validator)
            if "decimal_places" in result:  # Its validator also limits the digits before the point.
                result = result | constraints.limits_in(getattr(validator, "keywords", {}))
        if path := self._alias_path(schema.get("validation_alias")):
            result = result | {records.ALIAS_PATH: path}
        return constraints.with_keywords(result, self._resolved)

    def _resolved(self, schema: Schema) -> Schema:
        """What a reference names. One to a record that is still being generated stays as it is."""
        try:
            return self.resolve_ref_schema(schema)
        except (RuntimeError, LookupError):
            return schema

    def _alias_path(self, alias: Any) -> list[str | int] | None:
        """The path of a field that pydantic finds under no plain key."""
        by_name = self._settings.get("validate_by_name") or self._settings.get("populate_by_name")
        if not isinstance(alias, list) or by_name:
            return None
        paths = alias if isinstance(alias[0], list) else [alias]
        return None if paths is alias and any(len(path) == 1 for path in paths) else paths[0]

    # Strings

    def str_schema(self, schema: core.StringSchema) -> Schema:
        return strings.constrained(super().str_schema(schema), schema, self._settings)

    def chain_schema(self, schema: core.ChainSchema) -> Schema:
        """A pattern after a validator is a later step, which wraps the schema of a string."""
        result = super().chain_schema(schema)
        for step in schema["steps"][1:]:
            if step["type"] == "function-wrap" and step["schema"]["type"] == "str":
                text = self.generate_inner(step["schema"])
                result = both(result, {key: value for key, value in text.items() if key != "type"})
        return result

    def bytes_schema(self, schema: core.BytesSchema) -> Schema:
        encoding = self._settings.get("val_json_bytes", "utf8")
        if encoding == "utf8":
            result = super().bytes_schema(schema) | {"format": "binary"}
        else:
            result = strings.of_format("hex" if encoding == "hex" else "base64url")
        if "max_length" in schema or (encoding != "utf8" and "min_length" in schema):
            result[UNENFORCED] = "its length is counted in bytes, not in characters"
        return result

    def json_schema(self, schema: core.JsonSchema) -> Schema:
        reason = "a grammar cannot hold JSON inside a string; use the inner type in place of Json[...]"
        return super().json_schema(schema) | {UNENFORCED: reason}

    def uuid_schema(self, schema: core.UuidSchema) -> Schema:
        if "version" not in schema:
            return super().uuid_schema(schema)
        digit = "[0-9a-f]"
        groups = [f"{digit}{{8}}", f"{digit}{{4}}", f"{schema['version']}{digit}{{3}}", f"[89ab]{digit}{{3}}"]
        return spelled_out("uuid", f"^{'-'.join(groups)}-{digit}{{12}}$")

    def url_schema(self, schema: Mapping[str, Any]) -> Schema:
        longest = schema.get("max_length") or _LONGEST_WEB_URL
        result = spelled_out("uri", f"^{network.url(schema)}$")
        return result | {"maxLength": longest} if longest < _LONGEST_WEB_URL else result

    multi_host_url_schema = url_schema

    # Times

    def date_schema(self, schema: Mapping[str, Any]) -> Schema:
        return datetimes.schema_of(schema) | constraints.limits_in(schema)

    time_schema = datetime_schema = timedelta_schema = date_schema

    # Numbers

    def decimal_schema(self, schema: core.DecimalSchema) -> Schema:
        return decimals.schema_of() | constraints.limits_in(schema)

    def fraction_schema(self, schema: Mapping[str, Any]) -> Schema:
        text = strings.of_format("fraction")
        if constraints.limits_in(schema):
            text[UNENFORCED] = "a grammar cannot compare a fraction with a bound"
        return {"anyOf": [{"type": "number"}, text]}

    def complex_schema(self, schema: core.ComplexSchema) -> Schema:
        return strings.of_format("complex")

    def literal_schema(self, schema: core.LiteralSchema) -> Schema:
        return super().literal_schema(schema) | _member_names(schema["expected"])

    def enum_schema(self, schema: core.EnumSchema) -> Schema:
        """The members of a Flag may be combined."""
        result = super().enum_schema(schema)
        members = schema["members"]
        if not issubclass(schema["cls"], enum.Flag):
            return result | _member_names(members)
        values = {0}
        for member in result["enum"]:
            values |= {value | member for value in values}
            if len(values) > _MOST_FLAG_VALUES:
                raise TypeError(f"{schema['cls'].__name__} has too many combinations; use a set of an Enum")
        names = ["+".join(m.name for m in members if m.value & value) or "none" for value in sorted(values)]
        return result | {"enum": sorted(values), MEMBER_NAMES: names}

    # Containers and unions

    def dict_schema(self, schema: Any) -> Schema:
        of_values: Any = {key: part for key, part in schema.items() if key != "keys_schema"}
        result = super().dict_schema(of_values)
        keys = key_schema(self.generate_inner(schema.get("keys_schema", core.any_schema())), self._resolved)
        if lists_odd_keys(schema.get("keys_schema", {})):
            result[CHECKED_LATER] = ODD_KEYS
        return result | {"propertyNames": keys} if keys else result

    counter_schema = frozendict_schema = ordered_dict_schema = dict_schema

    def tagged_union_schema(self, schema: core.TaggedUnionSchema) -> Schema:
        """The tag must be written even where it has a default, and it makes the choices disjoint."""
        result = super().tagged_union_schema(schema)
        if "oneOf" in result:
            result["anyOf"] = result.pop("oneOf")
        if discriminator := result.pop("discriminator", None):
            result["required"] = [discriminator["propertyName"]]
        else:
            result[records.PICKED_BY_FUNCTION] = [str(tag) for tag in schema["choices"]]
        return result

    # What has no JSON form

    def is_subclass_schema(self, schema: core.IsSubclassSchema) -> Schema:
        return self.handle_invalid_for_json_schema(schema, "a class")

    def function_plain_schema(self, schema: core.PlainValidatorFunctionSchema) -> Schema:
        if (getattr(_validator_in(schema), "__module__", None) or "").startswith("pydantic.v1"):
            raise TypeError("it is or holds a model of pydantic.v1; derive that from pydantic.BaseModel")
        return super().function_plain_schema(schema)


def _member_names(values: list[Any]) -> Schema:
    """The names of an Enum's members, if one of their values says less than its name, as 1 or "r" does."""
    members = [value for value in values if isinstance(value, enum.Enum)]
    if all(isinstance(member.value, str) and 2 * len(member.value) >= len(member.name) for member in members):
        return {}
    return {MEMBER_NAMES: [value.name if isinstance(value, enum.Enum) else "" for value in values]}


def _validator_in(schema: Mapping[str, Any]) -> Any:
    """The function that a core schema calls on JSON, if it calls one."""
    schema = schema.get("lax_schema", schema)
    return schema["function"]["function"] if schema["type"].startswith("function-") else None
