"""What a retry costs when a check refuses a late field of a long record, beside asking again from the start.

python -m benchmarks.checks [--model MODEL]
"""

import argparse
import time
from typing import Annotated

from pydantic import AfterValidator, BaseModel, create_model

import gbnf
from gbnf.decoding.writer import Writer

LETTERS = [
    ("Marta Reis", "Forno Velho", "Porto", "a proofing cabinet", "the door seal is torn", "PT 4471"),
    ("Owen Pryce", "Cwm Joinery", "Bangor", "a bench planer", "the fence will not lock", "GB 9082"),
    ("Ines Vogel", "Vogel Optik", "Bremen", "a lens edger", "the pump leaks water", "DE 3315"),
    ("Tomas Berg", "Berg Marin", "Malmo", "a bilge pump", "the float switch sticks", "SE 7760"),
]
TEXT = "{} of {} in {} bought {} last spring, and says that {}. They ask for a repair this week. Order {}."
EARLY = ["customer", "company", "city", "product", "fault", "request", "summary", "polite_reply"]


def without_spaces(order):
    if " " in order:
        raise ValueError("write the order without spaces")
    return order


def record(order) -> type[BaseModel]:
    return create_model("Ticket", **dict.fromkeys(EARLY, (str, ...)), order=(order, ...))


def going_back(model, text):
    return model.generate(
        text, output=record(Annotated[str, AfterValidator(without_spaces)]), retries=3
    ).value


def asking_again(model, text):
    """What a client library does: it appends the reply and the error, and asks for the whole record."""
    messages = [{"role": "user", "content": text}]
    for _ in range(4):
        result = model.generate(messages, output=record(str))
        try:
            without_spaces(result.value.order)
            return result.value
        except ValueError as error:
            messages += [result.message, {"role": "user", "content": f"order: {error}. Answer again."}]
    raise gbnf.GenerationError("no valid result")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    write, sampled = Writer.write, []
    Writer.write = lambda writer, token, entry: sampled.append(token) or write(writer, token, entry)
    for side in (going_back, asking_again):
        with gbnf.load(arguments.model, n_threads=arguments.threads) as model:
            sampled.clear()
            start, orders = time.perf_counter(), []
            for letter in LETTERS:
                try:
                    orders.append(side(model, TEXT.format(*letter)).order)
                except gbnf.GenerationError:
                    orders.append(None)
            seconds = time.perf_counter() - start
            print(f"{side.__name__:13} {len(sampled)} tokens sampled, {seconds:.1f} s, {orders}")


if __name__ == "__main__":
    main()
