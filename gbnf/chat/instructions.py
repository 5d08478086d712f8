"""The words that tell the model about the output.

They are short because every token costs prompt time. benchmarks/accuracy.py measures them on three models.
A quote is shown as any string: told to copy, a model fills absent fields with some span.
"""

import json
from collections.abc import Callable

from gbnf.schema.compiler import CompiledSchema
from gbnf.schema.labels import telling_names
from gbnf.schema.outline import listing, outline
from gbnf.schema.parts import parts_of

BESIDE_TOOLS = "When no function call is needed:"


def describe_output(compiled: CompiledSchema, is_choice: bool, room: int, frame: Callable[[str], str]) -> str:
    """A list of labels may take `room` characters. `frame` adds what stands around the reply's value."""
    purpose = compiled.schema.get("description") if isinstance(compiled.schema, dict) else None
    root, definitions = outline(compiled, room)
    if is_choice and not any(
        telling_names(part) or (part.get("description") and part is not compiled.schema)
        for part in parts_of(compiled)
    ):
        # A small model leans to the first, and so would answer by the order in which they are declared.
        names = sorted(json.dumps(value, ensure_ascii=False) for value in compiled.values or ())
        root, definitions = listing(names, " | ", room), []
    words = "\n".join([f"Answer in JSON: {frame(root)}", *definitions])
    return f"{purpose}\n{words}" if isinstance(purpose, str) else words


def describe_choices_about_images(compiled: CompiledSchema, room: int) -> str:
    """Follows the question, in the words that vision models are trained on."""
    descriptions = [
        f"{part['const']}: {part['description']}" if "const" in part else str(part["description"])
        for part in parts_of(compiled)
        if part.get("description")
    ]
    descriptions += [f"{value}: {name}" for part in parts_of(compiled) for value, name in telling_names(part)]
    words = (("no", "yes")[value] if isinstance(value, bool) else value for value in compiled.values or ())
    names = sorted(word if isinstance(word, str) else json.dumps(word, ensure_ascii=False) for word in words)
    options = f"Options: {listing(names, ', ', room)}"
    return "\n".join([*descriptions, options, "Answer the question using a single word or phrase."])
