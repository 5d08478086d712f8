"""What is known of some families of models beyond the samples that their templates lay out."""

import re
from dataclasses import replace

from gbnf.chat.formats.description import ID, NAME, AnswerFormat, CallFormat, ReplyFormat, Thinking
from gbnf.chat.formats.markup import TAG
from gbnf.schema.emit.notation import LITERALS, PYTHON, Brackets, Notation, Quoting

_SHOWN_IN_TAGS = re.compile(
    rf'(?P<start>(?:{TAG.pattern})\s*\{{"name": )[^\n]*?'
    rf'(?P<head>, "(?:arguments|parameters)": )[^\n]*\}}(?P<end>\s*(?:{TAG.pattern}))'
)
_LIST_AFTER_TAG = re.compile(rf"({TAG.pattern}) followed by a JSON list")
_OPTIONAL_ID = re.compile(rf', "id": "{ID}"|{TAG.pattern.join(("(?:", ")"))}{ID}(?={TAG.pattern})')
_ARGUMENTS = '", "arguments": '
# A model that knows the commonest tags does better with JSON between them than with our own format.
COMMON_CALLS = CallFormat.plain('<tool_call>\n{"name": "', _ARGUMENTS, "}\n</tool_call>")


def described_calls(prompt: str) -> CallFormat | None:
    """For a template that lists the tools but lays out no calls: the format that its prompt asks for."""
    if shown := _SHOWN_IN_TAGS.search(prompt):  # SmolLM3
        return CallFormat.plain(shown["start"] + '"', '"' + shown["head"], "}" + shown["end"])
    if listed := _LIST_AFTER_TAG.search(prompt):  # Granite 3
        return CallFormat.plain(listed[1] + '[{"name": "', _ARGUMENTS, "}]", '}, {"name": "')
    if "List of tools: " in prompt:  # LFM2, whose later templates lay out these calls
        strings = tuple(replace(q, terminators=(q.close + ",", q.close + ")")) for q in reversed(LITERALS))
        key = Quoting(terminators=("=",), reserved=(",", ")"))
        notation = Notation(
            Brackets("(", ", ", ")", "()"), PYTHON.array, key, "=", strings, nested=("json", PYTHON)
        )
        calls = CallFormat.plain("<|tool_call_start|>[", "", "]<|tool_call_end|>", ", ")
        return replace(calls, notation=notation)
    return None


def completed(found: ReplyFormat, source: str) -> ReplyFormat:
    """Adds what models write though their templates do not."""
    found = replace(found, calls=_with_optional_ids(found.calls))
    if found.calls.starts[0] == '{"name": "':
        return replace(found, calls=_llama_3(found.calls), shows_parallel_calls=False)
    if found.answer.starts[0] == "<|channel|>final<|message|>":
        return _harmony(found)
    if "<|message_sep|>" in found.calls.starts[0]:  # GigaChat, whose calls are a message of their own
        return replace(found, answer=AnswerFormat(end="<|message_sep|>\n\n"))
    if "<response></response>" in source:  # Granite 3, when it thinks
        return replace(found, answer=AnswerFormat(("", "<response>"), "</response>"))
    if "[END FINAL RESPONSE]" in source and not found.answer.starts[0]:  # Apriel
        thinking = Thinking("Here are my reasoning steps:", "[BEGIN FINAL RESPONSE]", gap="\n")
        return replace(found, thinking=thinking, answer=AnswerFormat(end="\n[END FINAL RESPONSE]"))
    return found


def _with_optional_ids(calls: CallFormat) -> CallFormat:
    """Mistral's templates give earlier calls an id, which the model need not write."""

    def both(texts: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*texts, *(_OPTIONAL_ID.sub("", text) for text in texts)]))

    if ID in calls.starts[0]:
        return calls
    return replace(calls, heads=both(calls.heads), ends=both(calls.ends), betweens=both(calls.betweens))


def _llama_3(calls: CallFormat) -> CallFormat:
    """Its template takes one call a message, but the model writes several, and starts them in many ways."""
    ways = (
        *calls.starts,
        '{"type": "function", "name": "',
        '{"name":"',
        '{\n  "name": "',
        '{\n    "name": "',
    )
    starts = (*ways, *(f"<|python_tag|>{way}" for way in ways))
    betweens = (*calls.betweens, *(f"}}; {way}" for way in ways))
    return replace(calls, starts=starts, after_text=starts, betweens=betweens, opening='{"name"')


def _harmony(found: ReplyFormat) -> ReplyFormat:
    """gpt-oss names a tool before or after the channel, and may announce a call on the commentary channel."""
    calls = found.calls
    starts = (*calls.starts, "<|channel|>commentary to=functions.", "<|channel|>analysis to=functions.")
    types = (" <|constrain|>json", " json", "<|constrain|>json", "")
    others = (f"{NAME}{where}{kind}<|message|>" for where in ("", "<|channel|>commentary") for kind in types)
    heads = tuple(dict.fromkeys([*calls.heads, *others]))
    after_text = tuple(f"<|end|><|start|>assistant{start}" for start in starts)
    calls = replace(calls, starts=starts, heads=heads, after_text=after_text)
    answer = replace(found.answer, other_starts=("<|channel|>commentary<|message|>",))
    return replace(found, calls=calls, answer=answer)
