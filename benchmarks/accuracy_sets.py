"""The cases of benchmarks/accuracy.py, and its peer. A set gives the same rows for each side."""

import json
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, Literal

import pydantic

from benchmarks.data import rows_of

CLASSIFY = "Classify this message to a bank."
EXTRACT = "Extract the fields from the user's text. Use null for a field that it does not mention."
TYPES = {"int": int, "float": float, "date": date, "bool": bool, "str": str, "list": list[str]}


@dataclass(frozen=True)
class Case:
    key: str
    prompt: list
    options: dict
    expected: Any
    group: str = ""


class Peer:
    """llama-cpp-python's chat completion, with the schema in the system message and as the grammar."""

    def __init__(self, path, threads, n_ctx, max_tokens):
        import llama_cpp

        self._max_tokens = max_tokens
        self._llama = llama_cpp.Llama(
            str(path), n_ctx=n_ctx, n_threads=threads, n_threads_batch=threads, verbose=False
        )

    def answer(self, messages, schema):
        system = [message["content"] for message in messages if message["role"] == "system"]
        system.append(f"Answer in JSON that fits this schema: {json.dumps(schema)}")
        reply = self._llama.create_chat_completion(
            [{"role": "system", "content": "\n".join(system)}, messages[-1]],
            response_format={"type": "json_object", "schema": schema},
            temperature=0,
            max_tokens=self._max_tokens,
        )
        try:
            return json.loads(reply["choices"][0]["message"]["content"])
        except ValueError:
            return {}


def _record(**fields):
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _user(text):
    return {"role": "user", "content": text}


def banking77(chosen):
    rows = rows_of("banking77.jsonl.gz")
    labels = {"enum": sorted({row["label"] for row in rows})}
    sides = {
        "choice": {"output": labels},
        "probabilities": {"output": labels, "probabilities": True},
        "record": {"output": _record(intent=labels), "confidence": True},
        "llama-cpp-python": {"output": _record(intent=labels)},
    }
    return {
        side: [
            Case(row["text"], [_user(f"{CLASSIFY}\n\n{row['text']}")], options, row["label"])
            for row in rows[chosen]
        ]
        for side, options in sides.items()
    }


def snips(chosen):
    rows = rows_of("snips.jsonl.gz")
    string = {"type": ["string", "null"]}
    quote = {**string, "x-quote": True}

    def case(row, field, examples=0):
        options = {"output": _record(**dict.fromkeys(row["fields"], field)), "confidence": True}
        if examples:
            others = [other for other in reversed(rows) if other["task"] == row["task"] and other is not row]
            options["examples"] = [
                (other["text"], {name: other["slots"].get(name) for name in row["fields"]})
                for other in others[:examples]
            ]
        prompt = [{"role": "system", "content": EXTRACT}, _user(row["text"])]
        return Case(row["text"], prompt, options, row["slots"], row["task"])

    sides = {"strings": [string], "quotes": [quote], "examples": [quote, 3], "llama-cpp-python": [string]}
    return {side: [case(row, *settings) for row in rows[chosen]] for side, settings in sides.items()}


def questions(chosen):
    """Model-written and model-labelled: each asked for as a bare type, and as a record's one field."""
    rows = json.loads(Path(__file__).with_name("accuracy_questions.json").read_text())[chosen]

    def case(kind, question, expected, *, bare):
        output = Literal[tuple(kind)] if isinstance(kind, list) else TYPES[kind]
        output = output if bare else pydantic.create_model("Reply", result=output)
        return Case(question, [_user(question)], {"output": output}, expected, str(kind))

    return {side: [case(*row, bare=side == "bare") for row in rows] for side in ("bare", "record")}


SETS = {"banking77": banking77, "snips": snips, "questions": questions}
