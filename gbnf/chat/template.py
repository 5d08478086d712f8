"""Runs a GGUF's chat template in a sandbox, with messages in the form that this template takes."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache, partial
from itertools import islice
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from gbnf.chat import message_forms as forms
from gbnf.chat.message_forms import Message, as_message
from gbnf.errors import ModelError, OptionError, about
from gbnf.llama.templates import as_jinja
from gbnf.llama.tokenizer import Tokenizer
from gbnf.support.threads import cached_property

Messages = Sequence[Message]
Variables = Mapping[str, Any]

_GENERATION_TAG = re.compile(r"(\{%-?\s*)(end)?generation(\s*-?%\})")
_WAY_OUT = "Write the prompt in the model's format yourself and pass raw=True."
_WORD = re.compile(r"\w+")
_PROBE = "ProbeText"
_PRINTED_PART = re.compile(r"""['"](thinking|text)['"]: ?['"]""" + _PROBE)
_UNSET: Variables = {}
_GREETING: Message = {"role": "user", "content": "Hi"}


def thinking_switch(on: bool | None) -> dict[str, bool]:
    """The variables by which templates switch thinking. None leaves it to the template."""
    return {} if on is None else {"enable_thinking": on, "thinking": on}


@about("template_options")
def read_variables(template_options: object, reasoning_budget: int | None) -> Variables:
    """A budget switches thinking on, or off if it is 0. Without one the template's own default holds."""
    given = {} if template_options is None else template_options
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise TypeError(f"template_options must be a dict of variables by name, not {given!r:.80}")
    if taken := sorted(_OWN_VARIABLES & given.keys()):
        raise ValueError(f"template_options cannot set {taken[0]!r}, which comes from the model or the call")
    return {**thinking_switch(None if reasoning_budget is None else reasoning_budget > 0), **given}


def _refuse(message: str) -> NoReturn:
    raise OptionError(f"the model's chat template refuses these messages: {message}", option="prompt")


_FUNCTIONS = {"raise_exception": _refuse, "strftime_now": lambda pattern: datetime.now().strftime(pattern)}
_OWN_VARIABLES = {"messages", "tools", "add_generation_prompt", "bos_token", "eos_token", *_FUNCTIONS}
_to_json = partial(json.dumps, ensure_ascii=False, default=list)


class _Missing(jinja2.ChainableUndefined):
    """Empty text, since templates take for granted that each parameter has a type and a description."""

    def __add__(self, other: Any) -> Any:
        return other

    __radd__ = __add__


class _Sandbox(ImmutableSandboxedEnvironment):
    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        """Kimi's templates keep a queue. Every list that a template is given is a copy."""
        is_queue = type(obj) is list and attr in ("append", "pop")
        return is_queue or super().is_safe_attribute(obj, attr, value)

    def unsafe_undefined(self, obj: Any, attribute: str) -> NoReturn:
        raise jinja2.exceptions.SecurityError(f"access to the attribute {attribute!r} is unsafe")


class ChatTemplate:
    """A Jinja chat template. It is given OpenAI-style messages whose content is a string."""

    def __init__(self, source: str, bos: str = "", eos: str = "") -> None:
        self.source = source
        environment = _Sandbox(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"], undefined=_Missing
        )
        environment.filters["tojson"] = _to_json
        names = {"bos_token": bos, "eos_token": eos, **_FUNCTIONS}
        # `generation` blocks only mark text for training.
        plain = _GENERATION_TAG.sub(lambda tag: tag[1] + ("endif" if tag[2] else "if true") + tag[3], source)
        try:
            tree = environment.parse(plain)
            self._names = {name.name for name in tree.find_all(nodes.Name)}
            self._template = environment.from_string(tree, globals=names)
        except (jinja2.TemplateError, RecursionError, SyntaxError) as error:
            raise ModelError(f"the model's chat template cannot be read: {error}. {_WAY_OUT}") from None

    def render(self, messages: Messages, tools: Messages = (), variables: Variables = _UNSET) -> str:
        """The text of the conversation, up to the start of the assistant's next turn."""
        if any(message["role"] == "system" for message in messages[1:]) and not self._shows_later_system:
            messages = [messages[0], *forms.as_user(messages[1:])]
        if messages[0]["role"] == "system":  # Some refuse it, or drop it unless the user spoke last.
            probe = [as_message("system", _PROBE), *forms.alternating(messages[1:])]
            if _PROBE not in self.try_render(probe, tools, variables):
                messages = [*forms.alternating(forms.as_user(messages[:2])), *messages[2:]]
        try:
            return self._run(self._adapted(messages), tools, variables)
        except ValueError:
            if text := self.try_render(forms.alternating(messages), tools, variables):
                return text
            raise

    def try_render(
        self, messages: Messages, tools: Messages = (), variables: Variables = _UNSET, prompts: bool = True
    ) -> str:
        """The messages as they stand, or nothing if the template refuses. It `prompts` for a reply."""
        return self._try(self._adapted(messages), tools, variables, prompts)

    def default_system(self, tools: Messages, variables: Variables) -> str | None:
        """The text that a system message would displace, or None if it is set out in another way."""
        without, given = (
            self.try_render([*system, _GREETING], tools[:1], variables)
            for system in ([], [{"role": "system", "content": _PROBE}])
        )
        before, shown, after = given.partition(_PROBE)
        before, after = before.rstrip(), after.lstrip()
        if shown and without.startswith(before) and without.endswith(after):
            return without[len(before) : len(without) - len(after)].strip()
        lost = Counter(_WORD.findall(without)) - Counter(_WORD.findall(given))
        return None if shown and lost else ""

    def _try(self, messages: Messages, tools: Messages, variables: Variables, prompts: bool) -> str:
        try:
            return self._run(messages, tools, variables, prompts)
        except (ModelError, ValueError):
            return ""

    def _run(self, messages: Messages, tools: Messages, variables: Variables, prompts: bool = True) -> str:
        given = {"tools": list(tools)} if tools else dict(self._no_tools)
        if "functions" in self._names and "tools" not in self._names:  # FireFunction
            given |= {"functions": _to_json(tools, indent=4), "datetime": f"{datetime.now():%b %d %Y}"}
        try:
            return self._template.render(
                given | dict(variables), messages=list(messages), add_generation_prompt=prompts
            )
        except OptionError:
            raise
        except Exception as error:
            raise ModelError(f"the model's chat template failed: {error}. {_WAY_OUT}") from None

    @cached_property
    def _no_tools(self) -> dict[str, Any]:
        """Some templates test `tools` against none, and others loop over it or ask if it is defined."""
        try:
            self._template.render(messages=[_GREETING], add_generation_prompt=True, tools=None)
        except Exception:
            return {}
        return {"tools": None}

    @cached_property
    def _shows_later_system(self) -> bool:
        first, later = (as_message("system", f"{_PROBE}{number}") for number in (1, 2))
        text = self.try_render([first, _GREETING, as_message("assistant", "Hello"), later, _GREETING])
        return first["content"] in text and later["content"] in text

    def _adapted(self, messages: Messages) -> list[Message]:
        """The messages in the forms that this template was found to take."""
        adapted = []
        for index, message in enumerate(messages):
            if message["content"] and "tool_calls" in message and self._shows_text_after_results:
                # There it ends the assistant's turn, which is right only if another speaks next.
                later = (each["role"] for each in islice(messages, index + 1, None) if each["role"] != "tool")
                if next(later, "assistant") == "assistant":
                    message = forms.text_as_thought(message)
            if "tool_calls" in message:
                message = self._with_calls(message)
            if message["role"] == "assistant":
                has_thought = "reasoning_content" in message
                message = self._with_thought(message) if has_thought else self._thoughtless | message
            adapted.append(self._with_content(message))
        return adapted

    def _shown(self, *messages: Message) -> str:
        """The text of a conversation that ends with these messages, if it has the probe."""
        text = self._try([*map(self._with_content, [_GREETING, *messages])], (), thinking_switch(True), False)
        # A template that takes only strings prints anything else as Python does.
        return text if _PROBE in text and not _PRINTED_PART.search(text) else ""

    @cached_property
    def _with_content(self) -> forms.Form:
        for form in (forms.as_is, forms.as_parts):
            if _PROBE in self._try([form(as_message("user", _PROBE))], (), {}, True):
                return form
        return forms.as_is

    @cached_property
    def _thoughtless(self) -> Message:
        """Some templates insist on a thought, if only an empty one."""
        return {} if self._shown({"role": "assistant", "content": _PROBE}) else {"reasoning_content": ""}

    @cached_property
    def _with_calls(self) -> forms.Form:
        """Of the forms in which the call shows, the one that adds least, such as no empty message."""
        message = self._thoughtless | _calling(_PROBE)
        for as_text in (False, True):
            ways = [partial(forms.with_calls, as_text=as_text, no_content=none) for none in (False, True)]
            if texts := {form: text for form in ways if (text := self._shown(form(message)))}:
                return min(texts, key=lambda form: len(texts[form]))
        return forms.as_is

    @cached_property
    def _shows_text_after_results(self) -> bool:
        result = {"role": "tool", "content": "ProbeResult", "tool_call_id": "call00000", "name": "f"}
        text = self._shown(self._with_calls(_calling("f") | {"content": _PROBE}), result)
        return _PROBE in text.partition("ProbeResult")[2]

    @cached_property
    def _with_thought(self) -> forms.Form:
        thought = {"reasoning_content": _PROBE}
        answering, calling = {"role": "assistant", "content": "Hello", **thought}, _calling("f") | thought
        for form in (partial(forms.with_thought_in, place) for place in forms.THOUGHT_PLACES):
            if self._shown(form(answering)) or self._shown(form(self._with_calls(calling))):
                both = form(self._with_calls(calling | {"content": "Hello"}))
                return form if self._shown(both) else partial(forms.with_text_as_thought, form)
        return forms.as_is


def _calling(name: str) -> Message:
    return as_message("assistant", "", calls=[("call00000", name, {"a": 1})])


compiled_template = lru_cache(maxsize=16)(ChatTemplate)


def template_source(tokenizer: Tokenizer, name: str = "") -> str:
    """The model's default chat template or a named one, as Jinja. It is empty if there is none."""
    values = tokenizer.header.values
    source = values.get(f"tokenizer.chat_template.{name or 'default'}")
    source = source or (not name and values.get("tokenizer.chat_template"))
    return source if isinstance(source, str) else ""


def template_of(tokenizer: Tokenizer, *, for_tools: bool = False) -> ChatTemplate:
    source = (for_tools and template_source(tokenizer, "tool_use")) or template_source(tokenizer)
    if not source:
        raise ModelError(f"this model has no chat template. {_WAY_OUT}")
    bos, eos = (spelling_of(tokenizer, token) for token in (tokenizer.bos, tokenizer.eos))
    return compiled_template(as_jinja(source), bos, eos)


def spelling_of(tokenizer: Tokenizer, token: int | None) -> str:
    return "" if token is None or token < 0 else tokenizer.table.pieces[token].decode(errors="replace")
