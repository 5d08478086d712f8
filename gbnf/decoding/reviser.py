"""Looks ahead to the whole value that the model wants, and does about it what the policies say."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from itertools import product

from gbnf.decoding import members, policies
from gbnf.decoding.choosing import best_valid_value, means_null
from gbnf.decoding.confidence import entries_of
from gbnf.decoding.cursor import Spot
from gbnf.decoding.items import Logits
from gbnf.decoding.lookahead import Branch
from gbnf.decoding.policies import ChooseAgain, Fail, Skip, Write
from gbnf.decoding.transcript import Outcome, Revision
from gbnf.decoding.writer import Steps, Writer
from gbnf.errors import MismatchError
from gbnf.json.lenient import Scalar

# How many tokens the model may write to finish a bare word, a string or a number, and a quote.
_WORD_TOKENS, _STRING_TOKENS, _QUOTE_TOKENS = 16, 64, 512
_WORDS_OF_A_BARE_VALUE = 4


class Reviser:
    """Serves one attempt, and decides about each value once."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._transcript = writer.transcript
        self._request = writer.request
        self._decided: tuple[int, int] | None = None  # A value's start, and the count of rewinds until then.

    def watched(self, text: bytes) -> Spot | None:
        """The scalar that is open at the end of the text, if it may be revised.

        A required choice that is the whole answer is left to the mask.
        """
        spot = self._writer.cursor.at(text) if self._writer.setup.options["on_mismatch"] == "error" else None
        if spot is None or not spot.is_value or spot.schema.is_container:
            return None
        is_lone_choice = spot.member is None and spot.schema.is_choice and not spot.schema.is_nullable
        return None if is_lone_choice or self._decided == (spot.start, self._transcript.rewinds) else spot

    def revise(self, spot: Spot, token: int, logits: Logits, *, only_year: bool) -> Steps[bool]:
        """`token` is the model's choice for the next one of the value. Raises `MismatchError`.

        With `only_year`, the token is allowed and begins a date, of which just the year is checked.
        Returns False if the reply is unchanged, and the mask is to decide.
        """
        writer, text = self._writer, self._transcript.reply.text
        branch = Branch(writer)
        branch.add(token, logits)
        wanted = yield from self._wanted(spot, branch)
        if only_year:
            mended = wanted and policies.for_date(wanted, math.exp(branch.logprob), self._request)
            return mended is not None and (yield from self._write(spot, mended, wanted, branch))
        if spot.notation is None and (written := branch.text[spot.start :].lstrip()):
            spot = replace(spot, start=len(branch.text) - len(written))
        if wanted is None:
            null = Write(None, "made null")
            is_written = spot.schema.has("x-quote") and (yield from self._write(spot, null, None, branch))
            return is_written or self._leave_to_mask(spot, None)
        is_null_string = wanted.is_string and wanted.text.lower() == "null"
        if is_null_string and (yield from means_null(writer, spot, branch)):
            wanted = wanted._replace(text="null", is_string=False)
        members.note_lost_item(writer, branch.text)
        is_repeat = members.is_repeat(spot, text, policies.value_of(wanted))
        for action in policies.actions(wanted, spot.schema, self._request, is_repeat=is_repeat):
            match action:
                case Write() if (yield from self._write(spot, action, wanted, branch)):
                    return True
                case Skip() if (yield from members.skip(writer, spot, wanted.text, branch)):
                    return True
                case ChooseAgain():
                    best = yield from best_valid_value(writer, spot, logits, is_string=wanted.is_string)
                    if best and (yield from writer.rewrite(best.text, end=best.is_last)):
                        self._note(spot, "chosen again", wanted.text, math.exp(best.logprob))
                        return True
                case Fail(keyword, demand):
                    self._note(spot, "refused", wanted.text)
                    word = json.dumps(wanted.text, ensure_ascii=False) if wanted.is_string else wanted.text
                    message = f"{spot.pointer or 'the answer'} would be {word:.200}, but {demand} ({keyword})"
                    shown = branch.text.decode(errors="replace")
                    raise MismatchError(
                        message, pointer=spot.pointer, wanted=wanted.text, keyword=keyword, text=shown
                    )
        return self._leave_to_mask(spot, wanted)

    def _wanted(self, spot: Spot, branch: Branch) -> Steps[Scalar | None]:
        """The value that the model writes on the branch, or None if that is no scalar that can be read."""

        def read() -> Scalar:
            return spot.read(branch.text, self._request.said, is_last=branch.is_last)

        def is_enough() -> bool:
            if (value := read()).rest is not None or value.is_cut_short:
                return True
            if value.is_string:
                return policies.has_seen_enough(value, spot.schema)
            return _is_no_scalar(value) or (len(branch.tokens) >= _WORD_TOKENS and not value.text.isdigit())

        yield from branch.run(is_enough, _QUOTE_TOKENS if spot.schema.has("x-quote") else _STRING_TOKENS)
        value = read()
        is_whole = value.rest is not None
        is_word = is_whole and value.text and not _is_no_scalar(value)
        is_read = (is_whole or value.text) if value.is_string else is_word
        return value if is_read and not branch.is_noise else None

    def _write(self, spot: Spot, action: Write, wanted: Scalar | None, branch: Branch) -> Steps[bool]:
        """Writes the value, and then something that shows it to have ended."""
        if action.value is None and spot.schema.types and not spot.schema.is_nullable:
            return False  # Between tags, the grammar would take the word for a string.
        writer, transcript, rest = self._writer, self._transcript, (wanted and wanted.rest) or ""
        own, before = branch.text.removesuffix(rest.encode()), branch.text[: spot.start]
        probability = self._probability(spot, action, branch)
        # In place of a null that it did not choose, the model goes on reading its own value.
        stand_ins: list[bytes | None] = [None]
        is_withdrawn = action.value is None and wanted and wanted.text.lower() not in ("", "null")
        if is_withdrawn and rest and own.startswith(transcript.reply.text):
            stand_ins.insert(0, transcript.context.text + own.removeprefix(transcript.reply.text))
        leads = [before] if spot.notation else [before, before.rstrip() + b" ", before.rstrip()]
        spellings = spot.spellings(action.value, is_whole=action.is_whole)
        endings = _endings(spot, action, rest, is_last=branch.is_last)
        ways = product(dict.fromkeys(leads), spellings, endings, stand_ins)
        for lead, spelled, (follower, heal, end), read in ways:
            spelling, stand_in = spelled.encode(errors="replace"), read and read + follower
            text = lead + spelling + follower
            if (yield from writer.rewrite(text, stand_in=stand_in, suffix=len(follower), heal=heal, end=end)):
                break
        else:
            return False
        spot = replace(spot, start=len(lead))
        self._decided = (spot.start, transcript.rewinds) if action.is_whole else None
        if wanted is None or action.value != policies.value_of(wanted):
            self._note(spot, action.outcome, wanted.text if wanted else None, probability)
        elif spelling != own.removeprefix(before):
            self._note(spot, action.outcome, None, probability)
        return True

    def _probability(self, spot: Spot, action: Write, branch: Branch) -> float:
        """The probability of the value that the model wanted. For null, that of any other first token."""
        entries = entries_of(self._transcript, spot.start, len(self._transcript.reply.text), is_number=False)
        chosen = [entry.probability for entry in entries if entry.probability is not None]
        chosen.append(math.exp(branch.logprob))
        return 1 - chosen[0] if action.outcome == "made null" else math.prod(chosen)

    def _leave_to_mask(self, spot: Spot, wanted: Scalar | None) -> bool:
        """Gives up on the value, and returns False. One that has yet to begin is looked at again later."""
        text = self._transcript.reply.text
        if spot.read(text).text or (wanted is None and spot.schema.has("x-quote")):
            self._decided = min(spot.start, len(text)), self._transcript.rewinds
        if wanted is not None:
            self._note(replace(spot, start=len(text) - 1), "masked", wanted.text)
        return False

    def _note(
        self, spot: Spot, outcome: Outcome, wanted: str | None, probability: float | None = None
    ) -> None:
        self._transcript.revisions.append(Revision(spot.pointer, spot.start, outcome, wanted, probability))


def _endings(spot: Spot, action: Write, rest: str, *, is_last: bool) -> Iterator[tuple[bytes, bool, bool]]:
    """What may follow a value, best first, and for each `heal` and `end` as `Writer.rewrite` takes them."""
    is_outermost, marks = spot.member is None, [mark for mark in spot.followers(rest) if mark]
    if action.is_whole:
        if is_outermost and is_last:
            yield b"", False, True
        if marks and rest.startswith(marks[0]):
            yield rest.encode(), False, False
        yield from ((mark.encode(), True, False) for mark in marks)
        if is_outermost:
            yield b"", False, True
    if not action.is_whole or (is_outermost and not isinstance(action.value, int | Decimal)):
        yield b"", False, False  # A number would gain digits.


def _is_no_scalar(word: Scalar) -> bool:
    return word.text.startswith(("[", "{", "`")) or len(word.text.split()) > _WORDS_OF_A_BARE_VALUE
