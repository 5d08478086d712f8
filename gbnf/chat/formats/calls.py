"""How each family of models writes a tool call, and which family a chat template belongs to."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from gbnf.chat.template import ChatTemplate


@dataclass(frozen=True)
class CallFormat:
    """Calls are written as `start call (separator call)* end`.

    In `call`, NAME stands for the tool's name and ARGUMENTS for a JSON object.
    """

    call: str
    start: str = ""
    separator: str = ""
    end: str = ""
    # Parts of the markup that may be control tokens. Free text never holds them.
    markers: tuple[str, ...] = ()
    # A control token that the model may write before its calls.
    lead: str = ""
    # For formats without a marker: a reply that starts like this must be a call.
    opening: str = ""
    # What models also write in place of the text before NAME.
    variants: tuple[str, ...] = ()
    # What the model may write after its last call, before it ends its turn.
    trailer: str = ""
    # The template takes only one call in each message of the history.
    one_per_message: bool = False
    # The template lists the tools and lays out earlier calls itself.
    native: bool = True

    def naming(self, name: str) -> str:
        """A call up to the end of its name."""
        before, quoted, _ = self.call.partition('"NAME"')
        return before + _json(name) if quoted else self.call.partition("NAME")[0] + name

    def head(self, name: str) -> str:
        """A call up to its arguments."""
        between = self.call.partition("NAME")[2].partition("ARGUMENTS")[0]
        return self.naming(name) + between.removeprefix('"')

    @property
    def before_name(self) -> str:
        return self.call.partition("NAME")[0]

    def spellings(self, start: str) -> list[str]:
        """The start of a call, and the other ways to write it."""
        return [start, *(variant + start.removeprefix(self.before_name) for variant in self.variants)]

    @property
    def tail(self) -> str:
        return self.call.partition("ARGUMENTS")[2]

    def write(self, calls: Iterable[tuple[str, dict[str, Any]]]) -> str:
        written = (self.head(name) + _json(arguments) + self.tail for name, arguments in calls)
        return self.start + self.separator.join(written) + self.end


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


HERMES = CallFormat(
    '<tool_call>\n{"name": "NAME", "arguments": ARGUMENTS}\n</tool_call>',
    separator="\n",
    markers=("<tool_call>", "</tool_call>"),
    trailer="\n",
)
LLAMA_3 = CallFormat(
    '{"name": "NAME", "parameters": ARGUMENTS}',
    separator="; ",
    lead="<|python_tag|>",
    opening='{"name"',
    variants=('{"type": "function", "name": "', '{"name":"', '{\n  "name": "', '{\n    "name": "'),
    one_per_message=True,
)
MISTRAL_LIST = CallFormat(
    '{"name": "NAME", "arguments": ARGUMENTS}',
    start="[TOOL_CALLS][",
    separator=", ",
    end="]",
    markers=("[TOOL_CALLS]",),
)
MISTRAL_SPACED_LIST = replace(MISTRAL_LIST, start="[TOOL_CALLS] [")
MISTRAL = CallFormat("[TOOL_CALLS]NAME[ARGS]ARGUMENTS", markers=("[TOOL_CALLS]", "[ARGS]"))
GENERIC = CallFormat(
    "function_call: NAME(ARGUMENTS)", separator="\n", markers=("function_call:",), native=False
)
# For models that know the tags, but whose templates put something other than JSON between them.
GENERIC_TAGGED = replace(HERMES, native=False)

_NATIVE = (HERMES, MISTRAL_LIST, MISTRAL_SPACED_LIST, MISTRAL, LLAMA_3)

_PROBE_ARGUMENTS = {"city": "Oslo"}
_PROBE_TOOL = {
    "name": "probe",
    "description": "probe-description",
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string", "description": "A city."}},
        "required": ["city"],
    },
}
_PROBE_CALL = {
    "id": "probe0001",
    "type": "function",
    "function": {"name": "probe", "arguments": _PROBE_ARGUMENTS},
}
_PROBE_CONVERSATION: list[dict[str, Any]] = [
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "", "tool_calls": [_PROBE_CALL]},
    {"role": "tool", "content": "probe-result", "tool_call_id": "probe0001", "name": "probe"},
]
# Templates add an id to earlier calls, which the model need not write.
_PROBE_ID = re.compile(r'(, "id": "|\[CALL_ID\])probe0001"?')


@lru_cache(maxsize=16)
def format_of(template: ChatTemplate) -> CallFormat:
    """The format in which the template lays out a sample call, or else the generic one."""
    text = template.try_render(_PROBE_CONVERSATION, tools=[{"type": "function", "function": _PROBE_TOOL}])
    text = _PROBE_ID.sub("", text)
    if "probe-description" in text and "probe-result" in text:
        for known in _NATIVE:
            if known.write([("probe", _PROBE_ARGUMENTS)]) in text:
                return known
    return GENERIC_TAGGED if HERMES.markers[0] in template.source else GENERIC
