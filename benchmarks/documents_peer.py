"""Runs langextract against a local server. It reads a task as JSON, and imports nothing of ours."""

import json
import sys

import langextract as lx


def extraction_of(record):
    """The first field is the span, and the others are its attributes."""
    (name, text), *others = record.items()
    return lx.data.Extraction(name, text, attributes={key: str(value) for key, value in others} or None)


def main():
    task = json.load(sys.stdin)
    text, records = task["example"]
    connection = {"base_url": task["url"], "api_key": "none", "temperature": 0, "max_output_tokens": 1024}
    found = lx.extract(
        task["text"],
        prompt_description=task["instruction"],
        examples=[lx.data.ExampleData(text, [extraction_of(record) for record in records])],
        config=lx.factory.ModelConfig("local", provider="openai", provider_kwargs=connection),
        max_char_buffer=task["characters"],
        resolver_params={"suppress_parse_errors": True},
        show_progress=False,
    )
    first = next(iter(records[0]))
    rows = [{**(each.attributes or {}), first: each.extraction_text} for each in found.extractions]
    print(json.dumps(rows))


if __name__ == "__main__":
    main()
