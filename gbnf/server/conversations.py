"""What the readers of chat completions and of the Responses API share: tools, and reasoning."""

import re
import warnings
from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field

from gbnf.chat.template import template_of, thinking_switch
from gbnf.model import Model
from gbnf.server.body import MOST_TOP_LOGPROBS, Body
from gbnf.server.errors import ApiError
from gbnf.server.parts import Json, Message, Tool
from gbnf.server.settings import Settings
from gbnf.vocabulary import tokenizer_of

MOST_MESSAGES = 20_000
# The tokens of thought for each level of effort, where the chat template has no levels of its own.
_BUDGETS = {"minimal": 128, "low": 512, "medium": 2048, "high": 8192, "xhigh": 32768, "max": 131072}


def _switch_or_word(value: object) -> object:
    """A template trusts its variables: text could become markup, and a number the length of a loop."""
    if not (isinstance(value, bool) or (isinstance(value, str) and re.fullmatch(r"[\w-]{1,32}", value))):
        raise ValueError("must be true, false or a single word")
    return value


class ConversationBody(Body):
    passed_on: ClassVar[tuple[str, ...]] = (
        *Body.passed_on,
        *("tool_choice", "parallel_tool_calls", "logprobs", "reasoning_budget", "prefill", "show_schema"),
    )

    tools: list[Tool] = Field([])
    top_logprobs: int = Field(0, ge=0, le=MOST_TOP_LOGPROBS)
    template_options: dict[str, Annotated[Any, AfterValidator(_switch_or_word)]] = Field({})
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    verbosity: Literal["low", "high"] | None = None

    @abstractmethod
    def conversation(self) -> list[Message]: ...

    def prompts(self) -> list[Any]:
        return [[message.for_library() for message in self.conversation()]]

    def size(self) -> int:
        rules: Json = {"exclude_defaults": True, "exclude": {"content": {"__all__": {"image_url"}}}}
        return sum(len(each.model_dump_json(**rules).encode()) for each in self.conversation())

    def options(self, settings: Settings, model: Model) -> Json:
        options = super().options(settings, model)
        options |= self.model_dump(include={"tools", "top_logprobs", "template_options"}, exclude_none=True)
        if self.verbosity:
            warnings.warn("verbosity has no effect on this model; ask for it in the prompt", stacklevel=1)
        if self.reasoning_effort == "none":
            if options.setdefault("reasoning_budget", 0):
                message = 'reasoning_effort is "none", so there can be no reasoning_budget'
                raise ApiError(message, "reasoning_effort")
        elif self.reasoning_effort and (level := _level_in_template(self.reasoning_effort, model)):
            thinks = thinking_switch(options.get("reasoning_budget") != 0)
            options["template_options"] = thinks | self.template_options | {"reasoning_effort": level}
        elif self.reasoning_effort:
            options.setdefault("reasoning_budget", _BUDGETS[self.reasoning_effort])
        return options


def _level_in_template(effort: str, model: Model) -> str | None:
    """The level nearest to `effort` that the chat template takes, or None if it reads none."""
    template, levels = template_of(tokenizer_of(model.vocabulary)), list(_BUDGETS)
    if "reasoning_effort" in template.source:
        for level in sorted(levels, key=lambda level: abs(levels.index(level) - levels.index(effort))):
            if template.try_render([{"role": "user", "content": "."}], variables={"reasoning_effort": level}):
                return level
    return None
