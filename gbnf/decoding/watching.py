"""Tells where the model's own value may differ from what the grammar lets it write, and so needs a look."""

import re

from gbnf.decoding.cursor import Spot
from gbnf.values.dates import short_dates
from gbnf.values.keywords import format_of


def may_be_overruled(spot: Spot, text: bytes, piece: bytes) -> bool:
    """Whether a forced token after this text may cut short or alter the value that the model wants."""
    written, schema = spot.read(text), spot.schema
    if schema.is_constant:
        return False
    if len(text) == spot.start and (spot.notation is None or piece.isspace()):
        return piece.isspace() and not schema.is_choice  # A space may stand in for a token such as " -".
    is_closed = spot.read(text + b",").rest == "," if written.is_string else written.text.isalpha()
    if is_closed or written.rest is not None:
        return False
    closes = spot.read(text + piece + b",").text == written.text
    return not (closes and schema.is_choice and not schema.is_nullable)


def may_misread_a_year(spot: Spot, text: bytes, piece: bytes, said: str) -> bool:
    """Whether the token begins a date, which the model may have to convert from a year of two digits."""
    if not piece.lstrip(b' "')[:1].isdigit() or text[spot.start :].strip(b' "'):
        return False
    is_date = any(format_of(part) in ("date", "date-time") for part in spot.schema.parts)
    return is_date and bool(short_dates(said))


def may_end_wrongly(spot: Spot, text: bytes, piece: bytes, said: str) -> bool:
    """Whether a token that the grammar allows may yet end the value other than the model means to.

    That may be the comma of "1,200", the quotation mark of `27"`, or the end of the string "null" or of one
    with a backslash.
    """
    if not re.search(rb"[\"',]", piece):
        return False
    written = (text + piece)[spot.start :].decode(errors="ignore").lstrip()
    if written[:6].lower() == '"null"':
        return spot.schema.is_nullable
    if written[:1] not in "\"'":
        return bool(re.fullmatch(r"-?\d+,", written) and re.search(rf"(?<![\d,]){written}\d", said))
    if "\\" in written and "\\" in said:
        return spot.read(text + piece + b",").rest is not None
    closed = written[1:].replace('\\"', '"')
    closed = closed.removesuffix(",") if closed.count('"') % 2 == 0 else closed
    return len(closed) > 1 and closed[-1] == written[0] and closed[-24:] in said
