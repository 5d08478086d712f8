"""`Quote`: a string that can only be a span of the source."""

from typing import Annotated, Any, TypeAlias


class _FromTheSource:
    def __get_pydantic_json_schema__(self, core_schema: Any, handler: Any) -> dict[str, Any]:
        return {**handler(core_schema), "x-quote": True}

    def __repr__(self) -> str:
        return "gbnf.Quote"

    def __reduce__(self) -> str:
        return "_MARK"


_MARK = _FromTheSource()

Quote: TypeAlias = Annotated[str, _MARK]
