"""From a conversation, its tools and its output to a request for the engine."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from gbnf.chat.conversation import fitted
from gbnf.chat.formats.after_prompt import USUAL_THINKING, layout_after
from gbnf.chat.formats.derive import format_of
from gbnf.chat.formats.description import GENERIC, ReplyFormat
from gbnf.chat.formats.grammar import reply_grammar
from gbnf.chat.formats.layout import Layout
from gbnf.chat.formats.parser import LayoutParser
from gbnf.chat.instructions import describe_choices_about_images
from gbnf.chat.messages import Part, Turn, pictures_in, read_images
from gbnf.chat.outputs import Output
from gbnf.chat.prompts import Prompt, chat_prompt, raw_prompt
from gbnf.chat.template import ChatTemplate, read_variables, template_of
from gbnf.chat.tokens import MarkupTokens, markup_tokens
from gbnf.chat.tool_wording import BESIDE_TOOLS, ask_for_answer, describe_tools, tool_as_dict
from gbnf.chat.tools import read_tools
from gbnf.constraints.constraint import Constraint
from gbnf.decoding.reasoning_budget import ThoughtGuide
from gbnf.errors import ModelError, OptionError
from gbnf.options import Options

if TYPE_CHECKING:
    from gbnf.llama.tokenizer import Tokenizer
    from gbnf.llama.vision import ImageChunk, Projector
    from gbnf.matching.interface import Guide


def lay_out(
    prompt: list[Turn] | str,
    output: Output | None,
    options: Options,
    tokenizer: Tokenizer,
    projector: Projector | None,
) -> ChatRequest:
    """`prompt` is a conversation that has its system message and images, or else raw text."""
    toolbox = read_tools(options["tools"], options["tool_choice"], key_order=options["key_order"] or "any")
    layout = Layout(None if toolbox and toolbox.required else output, toolbox, options["parallel_tool_calls"])
    if options["stop"] and not layout.free:
        raise OptionError("stop strings would cut a constrained result short; leave out stop", option="stop")
    turns = [] if isinstance(prompt, str) else prompt
    uses_tools = toolbox is not None or any(turn.calls or turn.role == "tool" for turn in turns)
    template = (
        template_of(tokenizer, for_tools=uses_tools) if turns else _template_if_any(tokenizer, uses_tools)
    )
    reply = format_of(template) if template else ReplyFormat(GENERIC)
    source = template.source if template else ""
    tokens = markup_tokens(tokenizer, source, [*reply.markup(), *(t.start + t.end for t in USUAL_THINKING)])
    if layout.tools and reply.is_fallback:
        warnings.warn(
            "the model's chat template has tools, but its own way to call them could not be found, so a "
            "generic one is used and the calls may be worse. `gbnf inspect MODEL` shows the prompt",
            stacklevel=2,
        )
    if isinstance(prompt, str):
        if options["template_options"]:
            raise ValueError("template_options needs the chat template, which raw=True skips")
        laid_out = raw_prompt(prompt, read_images(options["images"]), tokenizer, projector)
    else:
        assert template
        try:
            laid_out = _chat(prompt, layout, reply, options, template, tokens, projector)
        except RecursionError:
            raise ValueError("the messages or tools are nested too deeply to show to the model") from None
    layout = layout_after(laid_out.ending, layout, reply, options, tokens)
    return ChatRequest(laid_out.items, layout, tokenizer, tokens, options["reasoning_budget"])


def _template_if_any(tokenizer: Tokenizer, for_tools: bool) -> ChatTemplate | None:
    """A raw prompt is the way out when the template is missing or broken."""
    try:
        return template_of(tokenizer, for_tools=for_tools)
    except ModelError:
        return None


def _chat(
    turns: list[Turn],
    layout: Layout,
    reply: ReplyFormat,
    options: Options,
    template: ChatTemplate,
    tokens: MarkupTokens,
    projector: Projector | None,
) -> Prompt:
    output = layout.output
    instructions: list[Part] = []
    if options["show_schema"] and output and output.shape:
        if output.choices and turns[-1].role == "user" and pictures_in(turns):
            words = describe_choices_about_images(output.shape.compiled, output.choices)
            turns = [*turns[:-1], replace(turns[-1], parts=(*turns[-1].parts, words))]
        else:
            instructions += [BESIDE_TOOLS] if layout.tools and not reply.is_generic else []
            instructions.append(output.description)
    if layout.tools and not reply.lists_tools:
        # Last, or a small model never makes a call.
        instructions += describe_tools(layout.tools, reply.calls)
    in_json = bool(output and output.shape and not output.choices)
    return chat_prompt(
        fitted(turns, reply, [] if layout.must_call else [ask_for_answer(in_json)]),
        template,
        tokens,
        projector,
        instructions=instructions,
        tools=[tool_as_dict(tool) for tool in layout.tools] if reply.lists_tools else [],
        variables=read_variables(options["template_options"], options["reasoning_budget"]),
    )


@dataclass(frozen=True)
class ChatRequest:
    prompt: tuple[int | ImageChunk, ...]
    layout: Layout
    tokenizer: Tokenizer
    tokens: MarkupTokens
    budget: int | None

    @property
    def constrains_answer(self) -> bool:
        return not self.layout.free

    @property
    def constraint(self) -> Constraint | None:
        """The grammar of the whole reply, or None if all of it is free."""
        return reply_grammar(self.layout, self.tokens) if self._guided else None

    @property
    def _guided(self) -> bool:
        layout = self.layout
        return bool(layout.output or layout.toolbox or (layout.thinking and self.budget is not None))

    def at_answer(self) -> ChatRequest:
        """The request whose prompt goes on to where the answer itself starts, so that there is no thought."""
        layout, thinking = self.layout, self.layout.thinking
        closes = thinking and (thinking.opened or thinking.skippable)
        markup = (thinking.end + thinking.gap if thinking and closes else "") + layout.answer.starts[0]
        layout = replace(layout.inside_answer(), spaced=layout.spaced and not markup)
        return replace(self, prompt=(*self.prompt, *self.tokens.encode(markup)), layout=layout)

    def guide(self, engine: str, rewrite: Callable[[Constraint], Constraint] | None = None) -> Guide | None:
        """`rewrite` changes the grammar of the reply first."""

        def guide_of(layout: Layout) -> Guide:
            constraint = reply_grammar(layout, self.tokens)
            return (rewrite(constraint) if rewrite else constraint).guide(self.tokenizer, engine)

        if not self._guided:
            return None
        layout, thinking = self.layout, self.layout.thinking
        may_be_pushed = thinking and not (thinking.opened or layout.free)
        if thinking is None or not (may_be_pushed or self.budget is not None):
            return guide_of(layout)
        return ThoughtGuide(
            guide_of(layout),
            thinking,
            self.tokenizer.table,
            self.tokens.encode,
            budget=self.budget,
            thoughtless=(lambda: guide_of(replace(layout, thinking=None))) if may_be_pushed else None,
        )

    def parser(self) -> LayoutParser:
        table = self.tokenizer.table
        silent = frozenset() if self._guided else table.control - self._markup_tokens()
        seed = repr([item for item in self.prompt if isinstance(item, int)]) if self.layout.tools else ""
        return LayoutParser(self.layout, table, silent=silent, seed=seed.encode())

    def _markup_tokens(self) -> set[int]:
        """The control tokens that the parser must see in a reply that no grammar guides."""
        answer, thinking = self.layout.answer, self.layout.thinking
        markup = "\n".join(
            [*answer.starts, answer.end, *([thinking.start, thinking.end] if thinking else [])]
        )
        return {part for part in self.tokens.split(markup) if isinstance(part, int)}
