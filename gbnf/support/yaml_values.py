"""Reads YAML as JSON values, by the types of YAML 1.2: `on`, `NO` and `2027-01-01` are strings.

PyYAML parses the text, but its own loaders know only the types of YAML 1.1.
"""

import json
import re
from typing import Any

import yaml

from gbnf import limits

_WORDS = {"null": None, "~": None, "": None, "true": True, "false": False}
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")}


def parse_yaml(text: str) -> Any:
    """The value of the text's one document. Raises ValueError, which names the line."""
    events = yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    anchors: dict[str, str] = {}  # As JSON text, so that each alias is a copy.
    copied = 0

    def value(event: Any) -> Any:
        nonlocal copied
        if isinstance(event, yaml.AliasEvent):
            copied += len(anchors.get(event.anchor or "", ""))
            if event.anchor not in anchors or copied > limits.GRAMMAR_CHARACTERS:
                raise _error(
                    event, f"*{event.anchor} is undefined, holds itself, or repeats too much; use $ref"
                )
            return json.loads(anchors[event.anchor])
        if event.tag and event.tag not in _TAGS:
            raise _error(event, f"JSON has no type for the tag {event.tag}")
        found: Any
        if isinstance(event, yaml.ScalarEvent):
            is_text = event.tag.endswith("str") if event.tag else event.style
            found = event.value if is_text else _scalar(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            found = [value(item) for item in iter(inner, None)]
        else:
            found = {}
            for key in iter(inner, None):
                if not isinstance(key, yaml.ScalarEvent) or key.value in found:
                    raise _error(key, "this key is no text, or is given twice")
                found[key.value] = value(inner())
            merged = found.pop("<<", [])
            for other in merged if isinstance(merged, list) else [merged]:
                if not isinstance(other, dict):
                    raise _error(event, "<< merges only mappings")
                found = other | found
        if event.anchor:
            anchors[event.anchor] = json.dumps(found)
        return found

    def inner() -> Any:
        return None if isinstance(event := next(events), yaml.CollectionEndEvent) else event

    try:
        documents = [value(inner()) for event in events if isinstance(event, yaml.DocumentStartEvent)]
    except yaml.MarkedYAMLError as error:
        raise _error(error.problem_mark, str(error.problem)) from None
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None
    if len(documents := [each for each in documents if each is not None]) != 1:
        raise ValueError(f"it holds {len(documents)} documents, and one is needed")
    return documents[0]


def _scalar(text: str) -> Any:
    if text.lower() in _WORDS and text in (text.lower(), text.title(), text.upper()):
        return _WORDS[text.lower()]
    if integer := re.fullmatch(r"[-+]?[0-9]+|(0o[0-7]+|0x[0-9a-fA-F]+)", text):
        return int(text, 0 if integer[1] else 10)
    return float(text) if _FLOAT.fullmatch(text) else text


def _error(place: Any, reason: str) -> ValueError:
    mark = getattr(place, "start_mark", place)
    return ValueError(f"line {mark.line + 1}, column {mark.column + 1}: {reason}")
