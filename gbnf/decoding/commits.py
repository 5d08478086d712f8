"""How much of a reply a stream may send: all that no later decision can take back."""

from gbnf.decoding.writer import Writer

# With fewer tokens left than this, a list's item is held until it is whole, so that it can be dropped.
_ITEM_TOKENS = 256
# A string under a pattern or a least length is held, to be respelled, until it has more bytes than this.
_LONGEST_CODE = 100


def committed_bytes(writer: Writer, text: bytes) -> int:
    """How many bytes of this start of the reply are final."""
    spot, has_quotes = writer.cursor.at(text), writer.request.has_quotes
    if spot is None:
        return len(text.rstrip(b" ")) if has_quotes else len(text)
    for item in spot.items:
        if has_quotes or writer.remaining < _ITEM_TOKENS or spot.schema_of(item.outer).has("uniqueItems"):
            return item.cut
    may_be_quote = has_quotes and (not spot.is_value or spot.schema.has("x-quote"))
    if may_be_quote and spot.member and spot.is_optional(spot.member):
        return spot.member.cut
    if not spot.is_value:
        return len(text.rstrip(b" "))
    schema, written, before = spot.schema, text[spot.start :], len(text[: spot.start].rstrip(b" "))
    is_long_text = len(written) > _LONGEST_CODE and not (schema.is_choice or schema.has("x-quote", "format"))
    is_free = schema.is_free_text and not schema.has("minLength")
    if not (is_free or is_long_text) or schema.types - {"string", "null"}:
        return before
    if schema.is_nullable and (schema.has("maxLength") or b'"null"'.startswith(written.lower())):
        return before
    if schema.has("maxLength"):
        return max(before, len(text[: text.rstrip().rfind(b" ") + 1].rstrip(b" ,;:-(")))
    if b"\\" in written and "\\" in writer.request.said:
        return spot.start + written.index(b"\\")
    return max(before, len(text.rstrip(b" ")))
