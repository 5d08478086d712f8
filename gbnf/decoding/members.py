"""Leaves members out of a list or an object: one that cannot be written, or that there is no room for."""

import re

from gbnf.decoding.cursor import Cursor, Spot
from gbnf.decoding.lookahead import Branch
from gbnf.decoding.transcript import Revision
from gbnf.decoding.writer import Steps, Writer
from gbnf.json.cursor import Member

_TOKENS_OF_A_MEMBER = 512
_SKIPS_IN_A_ROW = 8


def skip(writer: Writer, spot: Spot, wanted: str, branch: Branch) -> Steps[bool]:
    """Leaves out the innermost item or optional member around the value. The model still reads it.

    A model that keeps wanting what cannot be written has its list or object closed.
    """
    transcript = writer.transcript
    if (member := next(filter(spot.is_optional, spot.members), None)) is None:
        return False
    pointer, offset = spot.pointer_of(member.outer), member.cut - 1
    skipped = [each.wanted for each in transcript.revisions[-_SKIPS_IN_A_ROW:] if each.offset == offset]
    text, tries = transcript.reply.text, []
    if wanted not in skipped and len(skipped) < _SKIPS_IN_A_ROW:
        yield from branch.run(
            lambda: _sequel(writer.cursor, member, branch.text) is not None, _TOKENS_OF_A_MEMBER
        )
        if not branch.is_noise and (sequel := _sequel(writer.cursor, member, branch.text)):
            is_closed, start = sequel
            kept, rest = text[: member.cut] if is_closed else branch.text[: member.start], branch.text[start:]
            read = transcript.context.text + branch.text[len(text) : start]
            tries = [(kept + end, read + end, len(end)) for end in (rest, member.close * is_closed)]
    for new, stand_in, suffix in [*tries, (text[: member.cut] + member.close, None, 0)]:
        if (yield from writer.rewrite(new, stand_in=stand_in, suffix=suffix, heal=stand_in is None)):
            transcript.revisions.append(Revision(pointer, offset, "skipped", wanted, 0.0))
            return True
    return False


def drop_unfinished_item(writer: Writer, piece: bytes) -> Steps[bool]:
    """Ends a list after its last whole item, as the budget has no room for the piece that the model wants.

    That is the outermost list which has a whole item, if there is one.
    """
    text = writer.transcript.reply.text
    spot, following = writer.cursor.at(text), writer.cursor.at(text + piece)
    if spot is None or following is None:
        return False
    unfinished = {item.cut for item in following.items if item != following.member or following.is_value}
    for item in sorted(spot.items, key=lambda item: item.is_first):
        if item.cut in unfinished and (yield from writer.rewrite(text[: item.cut] + item.close, heal=True)):
            revision = Revision(spot.pointer_of(item.outer), item.cut - 1, "cut", is_overruled=False)
            writer.transcript.revisions.append(revision)
            return True
    note_lost_item(writer, text + piece, by_budget=True)
    return False


def note_lost_item(writer: Writer, text: bytes, *, by_budget: bool = False) -> None:
    """Marks a list if the model's text begins an item that `maxItems`, or the budget, forbids."""
    spot, size = writer.cursor.at(text), len(writer.transcript.reply.text)
    if not (spot and spot.items) or (item := spot.items[-1]).cut < size or item.is_first:
        return
    if by_budget or item.step == spot.schema_of(item.outer).most("maxItems"):
        revision = Revision(spot.pointer_of(item.outer), size - 1, "cut", is_overruled=not by_budget)
        writer.transcript.revisions.append(revision)


def is_repeat(spot: Spot, text: bytes, value: object) -> bool:
    """Whether the value would be an item of a set that has it already."""
    item = spot.member
    if not (item and isinstance(item.step, int) and spot.schema_of(item.outer).has("uniqueItems")):
        return False
    earlier = text[item.outer.start if item.outer else spot.region.start : item.start].decode(errors="ignore")
    return (
        re.search(rf"[\[,]\s*(?:{'|'.join(map(re.escape, spot.spellings(value)))})\s*,", earlier) is not None
    )


def _sequel(cursor: Cursor, member: Member, text: bytes) -> tuple[bool, int] | None:
    """Once the text is past the member: whether its container closes, and where what follows begins."""
    if following := cursor.sibling(member, text):
        has_begun = following.cut > member.cut and following.start < len(text)
        return (False, following.start) if has_begun else None
    end = len(text)
    while end > member.start and not cursor.sibling(member, text[:end]):
        end -= 1
    return True, end + 1 - len(member.close)
