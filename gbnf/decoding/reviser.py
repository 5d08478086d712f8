"""Looks ahead to the whole value that the model wants, and does about it what the policies say."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from decimal import Decimal
from itertools import product
from typing import Any

import numpy as np

from gbnf.decoding import policies
from gbnf.decoding.confidence import entries_of
from gbnf.decoding.cursor import Cursor, Spot
from gbnf.decoding.items import Logits
from gbnf.decoding.lookahead import Branch, Query, Steps
from gbnf.decoding.policies import ChooseAgain, Conversation, Fail, Skip, Write
from gbnf.decoding.transcript import Outcome, Revision, after
from gbnf.decoding.writer import Writer
from gbnf.errors import MismatchError
from gbnf.json.cursor import Member
from gbnf.json.lenient import Scalar
from gbnf.llama.tokenizer import Tokenizer
from gbnf.sampling.chain import NoToken, SamplerChain
from gbnf.sampling.ranking import log_probability

# How many tokens the model may write to finish a bare word, a string, and a quote or a record.
_WORD_TOKENS, _STRING_TOKENS, _QUOTE_TOKENS = 16, 64, 512
_WORDS_OF_A_BARE_VALUE = 4
# How many starts are tried for a label or a number that is chosen again.
_STARTS = 3
_SKIPS_IN_A_ROW = 8
# How much likelier than null the string "null" must be, where the conversation never says that word.
_ODDS_OF_AN_UNSAID_NULL = 1000


class Reviser:
    """Serves one attempt. Its methods return True if they have changed the reply."""

    def __init__(
        self,
        writer: Writer,
        cursor: Cursor,
        sampler: SamplerChain,
        tokenizer: Tokenizer,
        conversation: Conversation,
    ) -> None:
        self._writer = writer
        self._transcript = writer.transcript
        self._cursor = cursor
        self._sampler = sampler
        self._tokenizer = tokenizer
        self._table = tokenizer.table
        self._conversation = conversation
        self._said = conversation.said
        self._has_backslash = "\\" in self._said
        self._decided: tuple[int, int] | None = None  # A value's start, and the count of rewinds until then.
        self._skipped: dict[int, list[str]] = {}  # By the offset at which they stood.

    def watches(self, spot: Spot | None) -> bool:
        """Whether the spot is in a value that the model is still free to decide."""
        if spot is None or not spot.is_value or self._decided == (spot.start, self._transcript.rewinds):
            return False
        schema = spot.schema
        return not schema.is_container and (
            spot.member is not None or schema.is_nullable or not schema.is_choice
        )

    def may_hide_a_wish(self, spot: Spot, text: bytes, piece: bytes) -> bool:
        """Whether a forced token after this text may stand where the model wants more or other of a value."""
        if not self.watches(spot) or spot.schema.is_constant:
            return False
        written, schema = spot.read(text), spot.schema
        if len(text) == spot.start and piece.isspace():  # It may stand in for a token such as " -".
            return not schema.is_choice
        has_begun = len(text) > spot.start or (spot.notation is not None and bool(piece.strip()))
        if not has_begun or written.rest is not None or (not written.is_string and written.text.isalpha()):
            return False
        if written.is_string and spot.read(text + b",").rest == ",":
            return False
        return not (
            schema.is_choice
            and not schema.is_nullable
            and spot.read(text + piece + b",").text == written.text
        )

    def is_suspect(self, spot: Spot, token: int) -> bool:
        """Whether a token that the grammar allows may yet end the value other than the model means to."""
        piece = self._table.pieces[token]
        if not re.search(rb"[\"',]", piece):
            return False
        written = (self._transcript.reply.text + piece)[spot.start :].lstrip()
        if written[:6].lower() == b'"null"':
            return spot.schema.is_nullable
        if written[:1] not in (b'"', b"'"):
            number = written.decode(errors="ignore")
            return bool(re.fullmatch(r"-?\d+,", number) and re.search(rf"(?<![\d,]){number}\d", self._said))
        if self._has_backslash and b"\\" in written:
            return spot.read(self._transcript.reply.text + piece + b",").rest is not None
        closed = written[1:].decode(errors="ignore").replace('\\"', '"')
        closed = closed.removesuffix(",") if closed.count('"') % 2 == 0 else closed
        return len(closed) > 1 and closed[-1] == chr(written[0]) and closed[-24:] in self._said

    def revise(self, spot: Spot, token: int, logits: Logits) -> Steps[bool]:
        """`token` is the model's first choice for the next one of the value. Raises `MismatchError`."""
        schema, branch = spot.schema, self._branch(len(self._transcript))
        branch.add(token, logits)
        if start := branch.text[spot.start :].lstrip():
            spot = spot if spot.notation else replace(spot, start=len(branch.text) - len(start))
        wanted = yield from self._wanted(spot, branch)
        if wanted is None:
            is_quote = schema.has("x-quote")
            if is_quote and (yield from self._write(spot, Write(None, "made null"), None, branch)):
                return True
            self._mask(spot, None)
            return False
        if wanted.is_string and wanted.text.lower() == "null" and (yield from self._means_null(spot, branch)):
            wanted = wanted._replace(text="null", is_string=False)
        is_repeat = self._is_repeat(spot, wanted)
        self.note_lost_item(branch.text)
        for action in policies.actions(wanted, schema, self._conversation, is_repeat=is_repeat):
            if isinstance(action, Fail):
                raise self._mismatch(spot, wanted, action, branch)
            if isinstance(action, ChooseAgain):
                return (yield from self._choose_again(spot, wanted, logits))
            if isinstance(action, Skip) and (yield from self._skip(spot, wanted, branch)):
                return True
            if isinstance(action, Write) and (yield from self._write(spot, action, wanted, branch)):
                return True
        self._mask(spot, wanted)
        return False

    def close_list(self, spot: Spot, item: Member, outcome: Outcome | None) -> Steps[bool]:
        """Ends a list before one of its items, and marks the list with the outcome."""
        text = self._transcript.reply.text[: item.cut] + item.close
        is_closed = yield from self._writer.rewrite(text, heal=True)
        if is_closed and outcome:
            self._note(Revision(spot.pointer_of(item.outer), item.cut - 1, outcome, is_overruled=False))
        return is_closed

    def note_lost_item(self, text: bytes, *, by_budget: bool = False) -> None:
        """Marks a list if the model's text begins an item that `maxItems`, or the budget, forbids."""
        spot, size = self._cursor.at(text), len(self._transcript.reply.text)
        if not (spot and spot.items) or (item := spot.items[-1]).cut < size or item.is_first:
            return
        if by_budget or item.step == spot.schema_of(item.outer).most("maxItems"):
            self._note(Revision(spot.pointer_of(item.outer), size - 1, "cut", is_overruled=not by_budget))

    def _wanted(self, spot: Spot, branch: Branch) -> Steps[Scalar | None]:
        """The value that the model writes on the branch, or None if that is no scalar that can be read."""

        def read() -> Scalar:
            return spot.read(branch.text, self._said, is_last=branch.is_last)

        def is_enough(_: Branch) -> bool:
            value = read()
            if not value.is_string:
                is_long = len(branch.tokens) >= _WORD_TOKENS and not value.text.isdigit()
                return value.rest is not None or _is_no_scalar(value) or is_long
            return (
                value.rest is not None or value.is_cut_short or policies.has_seen_enough(value, spot.schema)
            )

        yield from branch.run(is_enough, _QUOTE_TOKENS if spot.schema.has("x-quote") else _STRING_TOKENS)
        value = read()
        if branch.is_noise or not (value.is_string or (value.rest is not None and not _is_no_scalar(value))):
            return None
        return value if value.text or (value.is_string and value.rest is not None) else None

    def _write(self, spot: Spot, action: Write, wanted: Scalar | None, branch: Branch) -> Steps[bool]:
        """Writes the value, and then something that shows it to have ended."""
        if action.value is None and spot.schema.types and not spot.schema.is_nullable:
            return False  # Between tags, the grammar would take the word for a string.
        transcript, rest = self._transcript, (wanted and wanted.rest) or ""
        own, probability = (
            branch.text[: len(branch.text) - len(rest.encode())],
            self._probability(spot, action, branch),
        )
        # In place of a null that it did not choose, the model goes on reading its own value.
        reads: list[bytes | None] = [None]
        if action.value is None and wanted and rest and wanted.text.lower() not in ("", "null"):
            is_ahead = len(own) >= len(transcript.reply.text)
            reads[:0] = [transcript.context.text + own[len(transcript.reply.text) :]] * is_ahead
        before = branch.text[: spot.start]
        leads = [before] if spot.notation else [before, before.rstrip() + b" ", before.rstrip()]
        spellings = [
            each.encode(errors="replace") for each in spot.spellings(action.value, is_whole=action.is_whole)
        ]
        followers = self._followers(spot, action, rest, branch.is_last)
        for lead, spelling, (follower, how), read in product(
            dict.fromkeys(leads), spellings, followers, reads
        ):
            text, stand_in = lead + spelling + follower, read and read + follower
            if (yield from self._writer.rewrite(text, stand_in=stand_in, alike=len(follower), **how)):
                break
        else:
            return False
        if action.is_whole:
            self._decided = len(lead), transcript.rewinds
        if wanted is None or action.value != policies.value_of(wanted):
            self._note(Revision(spot.pointer, len(lead), action.outcome, wanted and wanted.text, probability))
        elif spelling != own[spot.start :]:
            self._note(Revision(spot.pointer, len(lead), action.outcome, None, probability))
        return True

    def _probability(self, spot: Spot, action: Write, branch: Branch) -> float:
        """That of the value which the model wanted. Null gets what its first token has left over."""
        entries = entries_of(self._transcript, spot.start, len(self._transcript.reply.text), is_number=False)
        chosen = [entry.probability for entry in entries if entry.probability is not None]
        chosen.append(math.exp(branch.logprob))
        return 1 - chosen[0] if action.outcome == "made null" else math.prod(chosen)

    def _followers(
        self, spot: Spot, action: Write, rest: str, is_last: bool
    ) -> list[tuple[bytes, dict[str, Any]]]:
        """What may be written after the value, best first, each with the options for `Writer.rewrite`."""
        if not action.is_whole:
            return [(b"", {})]
        marks = [mark for mark in spot.followers(rest) if mark]
        own: list[tuple[bytes, dict[str, Any]]] = (
            [(rest.encode(), {})] if marks and rest.startswith(marks[0]) else []
        )
        healed = [(mark.encode(), {"heal": True}) for mark in marks]
        if spot.member is not None:
            return [*own, *healed]
        could_grow = isinstance(action.value, int | Decimal)
        ending: list[tuple[bytes, dict[str, Any]]] = [(b"", {"end": True})]
        return [*(ending if is_last else ()), *own, *healed, *ending, *[(b"", {})] * (not could_grow)]

    def _skip(self, spot: Spot, wanted: Scalar, branch: Branch) -> Steps[bool]:
        """Leaves out the innermost item or optional member around the value. The model still reads it."""
        members = spot.member.chain() if spot.member else ()
        member = next(
            (
                m
                for m in members
                if isinstance(m.step, int) or not spot.schema_of(m.outer).requires(str(m.step))
            ),
            None,
        )
        if member is None:
            return False
        skipped = self._skipped.setdefault(member.cut, [])
        goes_on = wanted.text not in skipped and len(skipped) < _SKIPS_IN_A_ROW
        skipped.append(wanted.text)
        if goes_on:
            yield from branch.run(lambda _: self._way_on(member, branch.text) is not None, _QUOTE_TOKENS)
        text, ahead = self._transcript.reply.text, branch.text
        read = self._transcript.context.text + ahead[len(text) :]
        tries: list[tuple[bytes, bytes | None, int]] = []
        if goes_on and not branch.is_noise and (way := self._way_on(member, ahead)):
            is_closed, offset = way
            kept, rest = text[: member.cut] if is_closed else ahead[: member.start], ahead[offset:]
            for alike in (rest, rest[: len(member.close) * is_closed]):
                tries.append((kept + alike, read[: len(read) - len(rest)] + alike, len(alike)))
        for new, stand_in, size in [*tries, (text[: member.cut] + member.close, None, 0)]:
            if (yield from self._writer.rewrite(new, stand_in=stand_in, alike=size, heal=stand_in is None)):
                self._note(
                    Revision(spot.pointer_of(member.outer), member.cut - 1, "skipped", wanted.text, 0.0)
                )
                return True
        return False

    def _way_on(self, member: Member, text: bytes) -> tuple[bool, int] | None:
        """Once the text is past the member: whether its container closes, and where what follows is."""

        def sibling(length: int) -> Member | None:
            spot = self._cursor.at(text[:length])
            chain = spot.member.chain() if spot and spot.member else ()
            return next((each for each in chain if each.outer == member.outer), None)

        if following := sibling(len(text)):
            has_begun = following.cut > member.cut and following.start < len(text)
            return (False, following.start) if has_begun else None
        end = len(text)
        while end > member.start and not sibling(end):
            end -= 1
        return True, end + 1 - len(member.close)

    def _choose_again(self, spot: Spot, wanted: Scalar, logits: Logits) -> Steps[bool]:
        """Tries a few starts under the constraint, and writes the whole value that the model likes best."""
        transcript, schema = self._transcript, spot.schema
        reply = transcript.reply
        index = max(transcript.committed, min(reply.count_before(spot.start), len(reply)))
        while index < len(reply) and (
            transcript.entries[index].forced or not spot.read(reply.text[: reply.offset_of(index + 1)]).text
        ):
            index += 1
        if index < len(reply):
            logits = yield self._branch(index).query
        logits, scores, guide = logits.copy(), logits.copy(), transcript.guide_at(index)
        assert guide is not None
        if index < len(reply) and not schema.is_choice:
            self._ban_alike(scores, reply.tokens[index])
        best: Branch | None = None
        for _ in range(_STARTS if schema.is_choice or not wanted.is_string else 1):
            try:
                token = self._sampler.sample_guided(scores, guide, reply.tokens[:index])
            except NoToken:
                break
            scores[token] = -np.inf
            branch = self._branch(index)
            branch.add(token, logits)
            if best is None and index == len(reply) and not spot.read(branch.text).text:
                break  # The model has yet to begin the value.
            if best and branch.logprob <= best.logprob:
                break

            def is_over(each: Branch, best: Branch | None = best) -> bool:
                return spot.read(each.text).rest is not None or (
                    best is not None and each.logprob <= best.logprob
                )

            is_whole = yield from branch.run(is_over, _STRING_TOKENS, after(guide, branch.tokens))
            if is_whole and (best is None or branch.logprob > best.logprob):
                best = branch
        if best and (yield from self._writer.rewrite(best.text, end=best.is_last)):
            self._note(
                Revision(spot.pointer, spot.start, "chosen again", wanted.text, math.exp(best.logprob))
            )
            return True
        self._mask(spot, wanted)
        return False

    def _ban_alike(self, scores: Logits, token: int) -> None:
        """Bans the token, and those from which the same text could be put together."""
        piece = self._table.pieces[token]
        for length in range(1, len(piece) + 1):
            shorter = (
                self._tokenizer.tokenize_continuation(piece[:length]) if piece[:length].isascii() else []
            )
            if len(shorter) == 1 and piece[:length].strip(b' "'):
                scores[shorter[0]] = -np.inf
        scores[token] = scores[self._writer.longer_tokens(piece)] = -np.inf

    def _means_null(self, spot: Spot, branch: Branch) -> Steps[bool]:
        """At an opening quotation mark all strings together compete with null, so a model may open a string
        and then find nothing better for it than "null". This compares the two as a whole.
        """
        reply = self._transcript.reply
        index = reply.start_of_edit(spot.start, self._transcript.committed)
        before = branch.text[reply.offset_of(index) : spot.start]
        null = self._tokenizer.tokenize_continuation(before + b"null")
        if not spot.schema.is_nullable or index >= len(reply) or not null:
            return False
        odds, (kept, _) = -branch.logprob, self._branch(index).query
        for count, token in enumerate(reply.tokens[index:]):
            logits = yield Query(kept + count)
            odds += (log_probability(logits, null[0]) if count == 0 else 0) - log_probability(logits, token)
        is_said = re.search(r"\bnull\b", self._said, re.IGNORECASE)
        return odds > (0 if is_said else -math.log(_ODDS_OF_AN_UNSAID_NULL))

    def _is_repeat(self, spot: Spot, wanted: Scalar) -> bool:
        item = spot.member
        if not (item and isinstance(item.step, int) and spot.schema_of(item.outer).has("uniqueItems")):
            return False
        earlier = self._transcript.reply.text[
            item.outer.start if item.outer else spot.region.start : item.start
        ]
        spellings = "|".join(map(re.escape, spot.spellings(policies.value_of(wanted))))
        return re.search(rf"[\[,]\s*(?:{spellings})\s*,", earlier.decode(errors="ignore")) is not None

    def _mask(self, spot: Spot, wanted: Scalar | None) -> None:
        """Leaves the value to the mask. One that has yet to begin is looked at again once it has."""
        if spot.read(self._transcript.reply.text).text or wanted is None:
            self._decided = spot.start, self._transcript.rewinds
        if wanted is not None:
            self._note(Revision(spot.pointer, len(self._transcript.reply.text) - 1, "masked", wanted.text))

    def _mismatch(self, spot: Spot, wanted: Scalar, fault: Fail, branch: Branch) -> MismatchError:
        self._note(Revision(spot.pointer, spot.start, "refused", wanted.text))
        return MismatchError(
            f"{policies.message_of(spot.pointer, wanted, fault.demand)} ({fault.keyword})",
            pointer=spot.pointer,
            wanted=wanted.text,
            keyword=fault.keyword,
            text=branch.text.decode(errors="replace"),
        )

    def _branch(self, start: int) -> Branch:
        room = self._writer.room_to_look + len(self._transcript) - start
        return Branch(self._transcript, start, self._table, self._sampler, room)

    def _note(self, revision: Revision) -> None:
        self._transcript.revisions.append(revision)


def _is_no_scalar(word: Scalar) -> bool:
    return word.text.startswith(("[", "{", "`")) or len(word.text.split()) > _WORDS_OF_A_BARE_VALUE
