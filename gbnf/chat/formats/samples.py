"""Has a chat template lay out sample replies, whose parts are words that can be found again."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from gbnf.chat.formats.markup import TAG, common_start
from gbnf.chat.message_forms import Message, as_message, as_tool
from gbnf.chat.template import ChatTemplate, thinking_switch
from gbnf.support.threads import cached_property

QUESTION, ANSWER, THOUGHT = "SampleQuestion", "SampleAnswer", "SampleThought"
PURPOSE, RESULT = "SamplePurpose", "SampleResult"
TOOL, OTHER_TOOL = "SampleToolA", "SampleToolB"
KEY_1, KEY_2 = "SampleKeyA", "SampleKeyB"  # In alphabetical order, as some templates sort keys.
IDS = ("sampleida", "sampleidb")  # Mistral's templates take nine characters and no other number.
_PROPERTIES = {key: {"type": "string", "description": "Text."} for key in (KEY_1, KEY_2)}
_PARAMETERS = {"type": "object", "properties": _PROPERTIES, "required": []}
_TOOLS = [as_tool(name, PURPOSE, _PARAMETERS) for name in (TOOL, OTHER_TOOL)]


class Samples:
    def __init__(self, template: ChatTemplate) -> None:
        self._template = template
        self._trailer = cache(self._find_trailer)

    def prompt(self, *, thinking: bool | None = None) -> str:
        """The whole prompt for the question."""
        return self._render([], thinking, prompts=True)

    def before_reply(self, *, thinking: bool | None = None) -> str:
        """What the prompt has after the question."""
        text = self.prompt(thinking=thinking).partition(QUESTION)[2]
        trailer = self._trailer(thinking)
        return text if text.endswith(trailer) else text.replace(trailer, "")

    def reply(self, content: str = "", calls: Sequence[dict[str, Any]] = (), *, thought: str = "") -> str:
        """The text after the question, or nothing if it is refused. `calls` has each call's arguments."""
        thinking = bool(thought) or self._keeps_thinking_on
        text = self._render([_reply(content, calls, thought)], thinking).partition(QUESTION)[2]
        return text.removesuffix(self._trailer(thinking))

    @cached_property
    def _keeps_thinking_on(self) -> bool:
        """Samples are plainest with thinking off, unless that changes the user's message."""
        return not common_start(self.before_reply(thinking=True), self.before_reply(thinking=False))

    def _find_trailer(self, thinking: bool | None) -> str:
        """What some templates write after every conversation, such as the start of another turn."""
        unasked, answered, asked = (
            self._render(messages, thinking, prompts=prompts).partition(QUESTION)[2]
            for messages, prompts in (([], False), ([_reply(ANSWER)], False), ([], True))
        )
        end_of_turn = TAG.search(unasked)
        trailer = unasked[end_of_turn.end() :] if end_of_turn else ""
        is_extra = not answered.startswith(unasked) or asked == unasked
        return trailer if is_extra and answered.endswith(trailer) else ""

    def after_answer(self) -> str:
        """What stands between an answer and the user's next message."""
        text = self._render([_reply(ANSWER), {"role": "user", "content": RESULT}], False)
        return text.partition(ANSWER)[2].partition(RESULT)[0]

    def shows_result(self) -> bool:
        result = {"role": "tool", "content": RESULT, "tool_call_id": IDS[0], "name": TOOL}
        return RESULT in self._render([_reply("", [{}]), result], None, prompts=True)

    def _render(self, messages: list[Message], thinking: bool | None, *, prompts: bool = False) -> str:
        messages = [{"role": "user", "content": QUESTION}, *messages]
        return self._template.try_render(messages, _TOOLS, thinking_switch(thinking), prompts)


def _reply(content: str, calls: Sequence[dict[str, Any]] = (), thought: str = "") -> Message:
    return as_message("assistant", content, thought, [*zip(IDS, (TOOL, OTHER_TOOL), calls, strict=False)])
