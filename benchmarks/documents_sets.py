"""Documents whose records are known: LitBank, and generated ones whose sentences are model-written."""

import random
import textwrap
from dataclasses import dataclass

import pydantic

import gbnf
from benchmarks.data import rows_of

FIRST = ["Ada", "Bruno", "Chen", "Dara", "Emil", "Farah", "Gita", "Hugo", "Ines", "Jonas", "Kofi", "Lena"]
LAST = ["Abbott", "Baptiste", "Costa", "Dunn", "Eriksen", "Fischer", "Gomez", "Haddad", "Ito", "Jansen"]
CITIES = ["Oslo", "Lisbon", "Nairobi", "Denver", "Osaka", "Lyon", "Perth", "Quito", "Leeds", "Turin"]
ITEMS = ["kettle", "desk lamp", "bicycle", "printer", "tent", "sofa", "camera", "ladder", "rug", "guitar"]
FILLER = [
    "The weather stayed mild for most of the week.",
    "Nothing else of note was reported that morning.",
    "The committee will review these figures at its next meeting.",
    "Several members asked for the minutes to be sent out earlier.",
    "Work on the roof is expected to go on until the autumn.",
    "The older records are kept in the basement, and can be seen on request.",
    "There was a short break for lunch.",
    "It was agreed that the rules need no change for now.",
]


@dataclass(frozen=True)
class Document:
    """`records` are dicts with the keys of `fields`, in the text's order."""

    text: str
    records: list
    fields: dict
    instruction: str
    example: tuple

    def output(self, *, quotes=True):
        kinds = {name: gbnf.Quote if quotes and kind is str else kind for name, kind in self.fields.items()}
        return pydantic.create_model("Record", **kinds)


def _names(choose, count):
    names = [f"{first} {last}" for first in FIRST for last in LAST]
    return [name for _ in range(count // len(names) + 1) for name in choose.sample(names, len(names))][:count]


def ledger(count, seed=0):
    """A record on each line, and nothing else."""
    choose = random.Random(seed)
    records = [
        {"customer": name, "item": choose.choice(ITEMS), "price": choose.randint(12, 980)}
        for name in _names(choose, count)
    ]
    text = "\n".join("{customer} bought a {item} for ${price}.".format(**record) for record in records)
    example = "Tom Reyes bought a clock for $35.", [{"customer": "Tom Reyes", "item": "clock", "price": 35}]
    fields = {"customer": str, "item": str, "price": int}
    return Document(text, records, fields, "Extract every purchase.", example)


def minutes(count, seed=0):
    """Prose with wrapped lines. Many paragraphs have no record, and some records take two sentences."""
    choose = random.Random(seed)
    forms = [
        "{donor} of {city} donated ${amount} to the fund.",
        "A gift of ${amount} came from {donor}, who lives in {city}.",
        "{donor} wrote to us from {city}. The letter held a donation of ${amount}.",
    ]
    records, paragraphs = [], []
    for name in _names(choose, count):
        records.append({"donor": name, "city": choose.choice(CITIES), "amount": choose.randint(20, 900)})
        sentences = choose.sample(FILLER, choose.randint(1, 3))
        sentences.insert(choose.randint(0, len(sentences)), choose.choice(forms).format(**records[-1]))
        paragraphs.append(sentences)
        paragraphs += [choose.sample(FILLER, 6) for _ in range(choose.choice([0, 0, 0, 3]))]
    text = "\n\n".join(textwrap.fill(" ".join(sentences), 78) for sentences in paragraphs)
    example = (
        "It rained. Tom Reyes, from Bern, gave $15.",
        [{"donor": "Tom Reyes", "city": "Bern", "amount": 15}],
    )
    fields = {"donor": str, "city": str, "amount": int}
    return Document(text, records, fields, "Extract every donation.", example)


def cards(count, seed=0):
    """Records of three lines, with no blank line between them."""
    choose = random.Random(seed)
    records = [
        {"name": name, "office": choose.choice(CITIES), "extension": choose.randint(1000, 9999)}
        for name in _names(choose, count)
    ]
    text = "\n".join(
        "Name: {name}\nOffice: {office}\nExtension: {extension}".format(**each) for each in records
    )
    shown = {"name": "Tom Reyes", "office": "Bern", "extension": 120}
    example = "Name: Tom Reyes\nOffice: Bern\nExtension: 120", [shown]
    fields = {"name": str, "office": str, "extension": int}
    return Document(text, records, fields, "List the staff.", example)


def litbank(count, characters=None):
    """The people with a proper name in the first characters of novels."""
    example = (
        "In Bath , Mr. Reyes met his aunt and little Polly .",
        [{"person": "Mr. Reyes"}, {"person": "Polly"}],
    )
    documents = []
    for row in rows_of("litbank.jsonl.gz")[:count]:
        text = row["text"][:characters].rpartition("\n")[0] if characters else row["text"]
        records = [{"person": name} for name in row["people"] if name.split()[-1] in text.split()]
        instruction = "List the people whom the text calls by a proper name."
        documents.append(Document(text, records, {"person": str}, instruction, example))
    return documents


SETS = {"ledger": ledger, "minutes": minutes, "cards": cards}
