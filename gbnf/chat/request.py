"""From the arguments of `generate` to one frozen request: a prompt, and the sections of its reply."""

from __future__ import annotations

import warnings
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gbnf.chat.conversation import briefed, thought_apart
from gbnf.chat.examples import example_turns
from gbnf.chat.formats.derive import format_of
from gbnf.chat.formats.description import GENERIC, ReplyFormat
from gbnf.chat.formats.grammar import reply_grammar
from gbnf.chat.formats.parser import ReplyParser, partial_json
from gbnf.chat.formats.sections import USUAL_THINKING, Sections, sections_after
from gbnf.chat.formats.splitter import Region, Splitter, splitter_of
from gbnf.chat.instructions import BESIDE_TOOLS
from gbnf.chat.messages import PastCall, Turn, pictures_in, read_conversation, read_images
from gbnf.chat.outputs import FRAME_OPENING, Output, Shape, read_output
from gbnf.chat.prompts import Item, Prompt, cells, chat_prompt, raw_prompt
from gbnf.chat.quoting import fillable, with_source
from gbnf.chat.reasoning_budget import ThoughtGuide
from gbnf.chat.template import ChatTemplate, read_variables, template_of
from gbnf.chat.tokens import MarkupTokens, markup_tokens
from gbnf.chat.tool_schemas import shown_tool
from gbnf.chat.tools import Toolbox, read_tools
from gbnf.chat.truncation import message_ranges, room_for_reply, without_old_turns
from gbnf.constraints.constraint import MATCHERS
from gbnf.errors import ModelError, OptionError
from gbnf.llama.tokenizer import Tokenizer
from gbnf.llama.vision import Projector
from gbnf.matching.filters.quote_guide import QuoteGuide
from gbnf.matching.filters.source import Source
from gbnf.matching.interface import Guide
from gbnf.options import Options
from gbnf.results import ToolCall
from gbnf.schema.python.display import ANY_ROOM
from gbnf.support.recursion import deep
from gbnf.support.threads import cached_property

_MOST_CHARACTERS_A_TOKEN = 8  # Saves tokenizing a list of labels that cannot fit.
_USUAL_REPLY = 512  # Tokens.
_AFTER_REASONING = "Now give only your final answer."
_FREE_REPLY = Options(
    prefill=None, probabilities=False, check=None, retries=0, reasoning_budget=None, stop=()
)


@dataclass(frozen=True, eq=False)
class Request:
    """One prompt, and what may follow it. Each attempt at a reply takes a new guide and parser."""

    options: Options
    conversation: tuple[Turn, ...] | Prompt  # A raw prompt has no turns.
    source: Source  # What quotes are taken from.
    said: str  # What the user and the tools wrote.
    # What the reply is held to, and what the system message tells of. They differ around `free`.
    output: Output | None
    toolbox: Toolbox
    shown_output: Output | None
    shown_toolbox: Toolbox
    # The model.
    tokenizer: Tokenizer
    projector: Projector | None
    n_ctx: int | None
    template: ChatTemplate | None
    family: ReplyFormat
    tokens: MarkupTokens
    # What `_laid_out` and `_fitted` make of the above.
    prompt: tuple[Item, ...] = ()
    sections: Sections = Sections()  # noqa: RUF009
    label_room: int = ANY_ROOM  # The characters that a list of labels may take in the prompt.
    truncated_tokens: int = 0  # Of old turns that were left out.
    added_turns: int = 0  # By `followed_by`.

    @property
    def constrains_answer(self) -> bool:
        """Whether an output or a required call was asked for."""
        return not self.sections.is_free

    @property
    def stop(self) -> tuple[str, ...]:
        """The stop strings. They end free text only, and never cut a constrained reply."""
        return () if self.constrains_answer else tuple(self.options["stop"] or ())

    @property
    def can_think(self) -> bool:
        """Whether the model has thoughts of its own, and this reply may start with one."""
        return bool(self.sections.thought and self.sections.thought.expected)

    @property
    def has_images(self) -> bool:
        return not all(isinstance(item, int) for item in self.prompt)

    @property
    def may_be_refused(self) -> bool:
        """Whether a reply that the guide allows may yet be invalid."""
        output = self.sections.output
        is_checked = any(shape.convert or shape.compiled.unenforced for shape in self._shapes)
        is_checked = is_checked or self.options["check"] is not None or self.options["retries"] > 0
        return is_checked or bool(output and not output.shape and (self.sections.thought or output.bound))

    @cached_property
    def has_quotes(self) -> bool:
        return self.sections.is_guided and bool(reply_grammar(self.sections, self.tokens).quotes)

    def may_decline(self, pointer: str) -> bool:
        """Whether this is an argument of a call that the model need not make."""
        may_answer = self.sections.text is not None and not self.options["raw"]
        return may_answer and pointer.startswith("/tool_calls/")

    def may_be_asked_again(self, calls: Sequence[ToolCall]) -> bool:
        """Whether a value that does not fit may yet lead to another reply in place of these calls."""
        tools = self.sections.tools if calls and self.options["on_mismatch"] == "error" else ()
        limited = (tool.name for tool in tools if tool.arguments.has_limits)
        return self.may_decline("/tool_calls/") and not {call.name for call in calls}.isdisjoint(limited)

    @cached_property
    def prefill(self) -> list[int]:
        """The tokens that the reply starts with. Raises if the guide does not allow them."""
        text = "" if self.sections.is_begun else self.options["prefill"] or ""
        tokens = self.tokenizer.tokenize_continuation((" " * self.sections.is_spaced + text).encode())
        guide = self.guide(self.options["engine"]) if text else None
        for index, token in enumerate(tokens):
            if guide and not guide.accept(token):
                rest = b"".join(map(self.tokenizer.piece, tokens[index:])).decode(errors="replace")
                message = f"no valid output starts with the prefill; it goes wrong at {rest[:40]!r}"
                raise OptionError(message, option="prefill")
        return tokens if text else []

    @property
    def labels(self) -> Mapping[str, tuple[str, Any]] | None:
        """For a choice, a value's JSON and the value by each way to name it, up to its last character."""
        output = self.sections.output
        return output.labels if output and not (self.sections.tools or self.options["prefill"]) else None

    @deep
    def content(self) -> list[range]:
        """The indices of the prompt that hold the text of messages, and not instructions or markup."""
        if isinstance(self.conversation, Prompt):
            return [range(int(self.prompt[0] == self.tokenizer.bos), len(self.prompt))]
        pieces = self.tokenizer.table.pieces

        def spelled(turns: tuple[Turn, ...]) -> list[bytes]:
            request = self if turns is self.conversation else _laid_out(replace(self, conversation=turns))
            return [pieces[item] if isinstance(item, int) else b"" for item in request.prompt]

        return message_ranges(self.conversation, spelled)

    @deep
    def guide(self, engine: str) -> Guide | None:
        """The matcher for everything that the model writes, or None if all of it is free."""
        sections, thought = self.sections, self.sections.thought
        if not sections.is_guided:
            return None
        grammar = fillable(reply_grammar(sections, self.tokens), self.source)
        guide = grammar.guide(self.tokenizer, engine)

        def thoughtless() -> Guide:
            rest = reply_grammar(replace(sections, thought=None), self.tokens)
            return fillable(rest, self.source).guide(self.tokenizer, engine)

        may_be_pushed = thought and not (thought.opened or sections.is_free)
        if thought and (may_be_pushed or thought.budget is not None):
            guide = ThoughtGuide(guide, thought, self.tokens, thoughtless if may_be_pushed else None)
        if not grammar.quotes:
            return guide
        program = with_source(grammar.as_run_by(self.tokenizer, engine), self.source)
        return QuoteGuide(guide, MATCHERS.matcher(program, self.tokenizer.table))

    def parser(self) -> ReplyParser:
        seed = repr([item for item in self.prompt if isinstance(item, int)]) if self.sections.tools else ""
        return ReplyParser(self.sections, self.tokens, seed.encode())

    def regions(self, text: str) -> list[Region]:
        """Where the JSON answer or each call's arguments begin in the reply so far, whole or cut short.

        A region is listed as soon as the text reaches its start, where more text may still move it.
        """
        return self._splitter.regions(text) if self._shapes else []

    @deep
    def answer_start(self, text: str) -> int | None:
        """Where the answer begins in the reply so far, once that has got there."""
        return self._splitter.split(text).start

    def followed_by(self, *turns: Turn) -> Request:
        """The same request, with more turns at the end of its conversation."""
        if isinstance(self.conversation, Prompt):
            raise OptionError("a further turn needs the chat template, which raw=True skips", option="raw")
        added = self.added_turns + len(turns)
        return _fitted(replace(self, conversation=(*self.conversation, *turns), added_turns=added))

    def after_refusal(self, written: str, fault: str) -> Request:
        """The request that shows the model its reply and what is wrong with it, and asks again."""
        parts = self._splitter.split(written)
        if parts.calls and self.sections.text:
            calls = [
                PastCall(f"call9{index:04}", call.tool.name, partial_json(call.arguments) or {})
                for index, call in enumerate(parts.calls)
            ]
            results = (
                Turn("tool", (f"Not run: {fault}",), call_id=each.call_id, name=each.name) for each in calls
            )
            return self.followed_by(Turn("assistant", calls=tuple(calls)), *results)
        reply = written if parts.calls else parts.text + parts.held
        if self.output and not parts.calls:
            reply = self.output.in_frame(self.output.unframed(reply))
        words = f"That is not right: {fault}\nAnswer again, and correct this."
        return self.followed_by(Turn("assistant", (reply,)), Turn("user", (words,)))

    @deep
    def free(self) -> Request:
        """The same conversation with no output and a reply of free text, for a model to reason in."""
        options = self.options | _FREE_REPLY
        toolbox = Toolbox(withheld=self.toolbox.offered + self.toolbox.withheld)
        return _fitted(replace(self, options=options, output=None, shown_output=None, toolbox=toolbox))

    def after_reasoning(self, text: str) -> Request:
        """The prompt of `free`, `text` as its reply, and a turn that asks for this request's answer."""
        words = [_AFTER_REASONING]
        if (shown := self.shown_output) and shown.shape:
            words += [*[BESIDE_TOOLS] * bool(self.sections.tools), shown.description(self.label_room)]
        turns = Turn("assistant", (text,)), Turn("user", tuple(words))
        return replace(self, shown_output=None).followed_by(*turns)

    @cached_property
    def _shapes(self) -> list[Shape]:
        output = self.sections.output
        answer = [output.shape] if output and output.shape else []
        return [*answer, *(tool.arguments for tool in self.sections.tools)]

    @cached_property
    def _splitter(self) -> Splitter:
        return splitter_of(self.sections)


def make_request(
    prompt: Any,
    output: Any,
    options: Options,
    tokenizer: Tokenizer,
    projector: Projector | None = None,
    n_ctx: int | None = None,
) -> Request:
    """Checks the arguments and lays out the prompt. Nothing here runs the model."""
    wanted = read_output(output, options["key_order"])
    toolbox = read_tools(options["tools"], options["tool_choice"], options["key_order"] or "any")
    pictures = read_images(options["images"])
    turns = [] if options["raw"] else read_conversation(prompt, pictures)
    template = _template(tokenizer, turns, toolbox)
    family = format_of(template) if template else ReplyFormat(GENERIC)
    markup = [*family.markup(), *(each.start + each.end for each in USUAL_THINKING)]
    if toolbox.offered and family.is_fallback:
        warnings.warn(
            "the model's chat template has tools, but its own way to call them could not be found, so a "
            "generic one is used and the calls may be worse. `gbnf inspect MODEL` shows the prompt",
            stacklevel=2,
        )
    conversation: tuple[Turn, ...] | Prompt
    if options["raw"]:
        for name in ("system", "examples", "retries", "template_options", "continue_final_message"):
            if options.get(name) or options.get(name) == "":
                raise OptionError(f"{name} needs the chat template, which raw=True skips", option=name)
        conversation = raw_prompt(prompt, pictures, tokenizer, projector)
        said = source = conversation.ending
    else:
        if options["system"] is not None:
            if turns[0].role == "system":
                raise ValueError("the prompt has a system message already; leave out system, or that message")
            turns.insert(0, Turn("system", (options["system"],)))
        turns = [thought_apart(turn, family.thinking) for turn in turns]
        if options["continue_final_message"]:
            turns, options = _continuing(turns, options)
        source = next((turn.text for turn in reversed(turns) if turn.role == "user"), "")
        said = "\n".join(turn.text for turn in turns if turn.role in ("user", "tool"))
        if wanted and options["show_schema"] and not options["prefill"]:
            wanted = wanted if wanted.choices and pictures_in(turns) else wanted.with_frame
        first = int(turns[0].role == "system")
        conversation = (*turns[:first], *example_turns(options["examples"], wanted), *turns[first:])
    wanted = None if toolbox.required else wanted
    request = Request(
        options,
        conversation,
        Source(source if options["source"] is None else options["source"]),
        said,
        output=wanted,
        toolbox=toolbox,
        shown_output=wanted if options["show_schema"] else None,
        shown_toolbox=toolbox,
        tokenizer=tokenizer,
        projector=projector,
        n_ctx=n_ctx,
        template=template,
        family=family,
        tokens=markup_tokens(tokenizer, template.source if template else "", markup),
    )
    request = _fitted(request)
    if options["probabilities"] and not request.labels:
        raise OptionError(
            "probabilities=True needs a choice as the output (a Literal, an Enum, bool or an enum schema), "
            "and no tools or prefill. For the fields of a record, use confidence=True",
            option="probabilities",
        )
    return request


def _continuing(turns: list[Turn], options: Options) -> tuple[list[Turn], Options]:
    """Makes the assistant's final message the start of the reply."""
    *earlier, final = turns
    if not earlier or final.role != "assistant" or final.calls or pictures_in([final]):
        message = "continue_final_message needs a conversation that ends with the assistant's text"
        raise OptionError(message, option="continue_final_message")
    return earlier, options | {"prefill": final.text + (options["prefill"] or "")}


def _template(tokenizer: Tokenizer, turns: list[Turn], toolbox: Toolbox) -> ChatTemplate | None:
    """The model's chat template. If it is missing or broken, only a raw prompt can go on, with None."""
    uses_tools = toolbox != Toolbox() or any(turn.calls or turn.role == "tool" for turn in turns)
    try:
        return template_of(tokenizer, for_tools=uses_tools)
    except ModelError:
        if turns:
            raise
        return None


def _fitted(request: Request) -> Request:
    """Lays the request out. With `truncate`, as few of its oldest turns go as leave room for the reply."""
    request = _with_labels_that_fit(request)
    size, turns, n_ctx = cells(request.prompt), request.conversation, request.n_ctx
    if not request.options["truncate"] or n_ctx is None or size < n_ctx or isinstance(turns, Prompt):
        return request
    most = n_ctx - room_for_reply(request.options["max_tokens"] or n_ctx, n_ctx)
    given = len(turns) - request.added_turns
    if not (shorter := without_old_turns(turns[:given])):
        return request

    def less(kept: tuple[Turn, ...]) -> Request:
        return _laid_out(replace(request, conversation=kept + turns[given:]))

    index = bisect_left(shorter, True, hi=len(shorter) - 1, key=lambda kept: cells(less(kept).prompt) <= most)
    fitted = less(shorter[index])
    return replace(fitted, truncated_tokens=request.truncated_tokens + size - cells(fitted.prompt))


def _with_labels_that_fit(request: Request) -> Request:
    """Lays the request out with all its labels, or with a sample of them if they leave the reply no room."""
    if (n_ctx := request.n_ctx) is None:
        return _laid_out(request)
    whole = _laid_out(replace(request, label_room=n_ctx * _MOST_CHARACTERS_A_TOKEN))
    if cells(whole.prompt) <= n_ctx - room_for_reply(request.options["max_tokens"] or _USUAL_REPLY, n_ctx):
        return whole
    return _laid_out(replace(request, label_room=0))


def _laid_out(request: Request) -> Request:
    """The request with the prompt and the sections that its other fields give."""
    options, tokens, output = request.options, request.tokens, request.output
    try:
        prompt = _prompt(request)
    except RecursionError:
        raise ValueError("the messages or tools are nested too deeply to show to the model") from None
    family, toolbox = request.family, request.toolbox
    text = None if toolbox.required else family.answer
    asked = Sections(None, text, output, family.calls, toolbox.offered, toolbox.withheld)
    sections = sections_after(prompt.ending, asked, family, options, tokens)
    items, skips_thought = prompt.items, options["prefill"] or options["probabilities"]
    # Where nothing but the answer can follow, its frame is opened in the prompt and costs no decode.
    opens_frame = output and output.framed and not sections.tools and (skips_thought or not sections.thought)
    if skips_thought or opens_frame:
        markup, sections = sections.skip_to_answer()
        items += tuple(tokens.encode(markup))
    if opens_frame:
        items += tuple(tokens.encode(" " * sections.is_spaced + FRAME_OPENING))
    # A message that is continued freely is part of the prompt. Under a constraint, it is a prefill.
    if options["prefill"] and options["continue_final_message"] and sections.is_free:
        begun = " " * sections.is_spaced + options["prefill"]
        items += tuple(request.tokenizer.tokenize_continuation(begun.encode()))
        sections = replace(sections, is_spaced=False, is_begun=True)
    return replace(request, prompt=items, sections=sections)


def _prompt(request: Request) -> Prompt:
    options, family, toolbox = request.options, request.family, request.shown_toolbox
    if isinstance(request.conversation, Prompt):
        return request.conversation
    assert request.template
    room = request.label_room
    turns, instructions = briefed(list(request.conversation), request.shown_output, toolbox, family, room)
    listed = toolbox.offered if family.lists_tools else ()
    tools = [shown_tool(tool, request.template, room) for tool in listed]
    variables = read_variables(options["template_options"], options["reasoning_budget"])
    return chat_prompt(
        turns, request.template, request.tokens, request.projector, instructions, tools, variables
    )
