"""Chooses the tokens of one attempt: given, sampled, forced, revised, or steered to an ending."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gbnf.decoding import members
from gbnf.decoding.bans import Bans
from gbnf.decoding.confidence import confidence_of, entries_of, gist, probability_of
from gbnf.decoding.cursor import Spot
from gbnf.decoding.items import Logits
from gbnf.decoding.lookahead import Query, Steps
from gbnf.decoding.loops import LoopFinder, leave
from gbnf.decoding.policies import Conversation, is_a_guess, may_need_reasoning
from gbnf.decoding.reviser import Reviser
from gbnf.decoding.transcript import Entry
from gbnf.decoding.watching import may_end_amiss, may_hide_a_wish, may_misread_a_year
from gbnf.decoding.writer import Setup, Writer
from gbnf.errors import GenerationError
from gbnf.matching.interface import Guide
from gbnf.results import StopReason
from gbnf.sampling.chain import NoToken
from gbnf.sampling.ranking import log_probability

if TYPE_CHECKING:
    from gbnf.chat.request import Request

_MOST_LOOPS = 3
_NUMBER = re.compile(rb"\s*(-?[0-9][-+.0-9eE]*)")


class _Choice(NamedTuple):
    """The model's `logits`, their `scores` after bans and healing, and the token that it would `wish` for."""

    logits: Logits
    scores: Logits
    wish: int
    is_overruled: bool


class Decoder:
    """`run` ends with a `stop_reason`, or at a number that is a `guess`, if it was told to stop for those."""

    def __init__(
        self, writer: Writer, request: Request, setup: Setup, bans: Bans, *, stops_at_guess: bool
    ) -> None:
        self.stop_reason: StopReason | None = None
        self.end_token: int | None = None
        self.guess: int | None = None  # The byte offset of the number.
        self.loops = 0
        self.number: Spot | None = None  # The number that may turn out to be a guess.
        self._writer = writer
        self._transcript = writer.transcript
        self._setup = setup
        self._bans = bans
        self._stops_at_guess = stops_at_guess
        self._table = request.tokenizer.table
        self._conversation = Conversation(request.said, request.source, request.has_images)
        self._reviser = Reviser(writer, self._conversation)
        self._loop_finder = LoopFinder(writer.transcript, request.said)
        self._revises = setup.options["on_mismatch"] == "error"
        self._was_steered = False

    def run(self, back_to: int | None = None) -> Steps[None]:
        """Writes the reply, after taking back what the transcript has from the byte offset `back_to` on."""
        writer, transcript = self._writer, self._transcript
        if back_to is not None and not (
            yield from writer.rewrite(transcript.reply.text[:back_to], heal=True)
        ):
            raise GenerationError(
                "the context has no room to answer again; load the model with a larger n_ctx",
                text=transcript.reply.text.decode(errors="replace"),
            )
        writer.write_forced()
        seen = len(transcript.reply.text)
        while True:
            rewinds = transcript.rewinds
            if transcript.examined < len(transcript):
                yield from self._examine_forced()
            elif self._is_guess():
                return
            elif banned := self._bans.written(transcript.reply.text, seen, has_ended=self.is_over):
                seen = len(transcript.reply.text) + 2
                yield from self._bans.avoid(writer, banned)
            elif self.is_over:
                is_cut = self._was_steered or self.loops > _MOST_LOOPS or not self._has_ended
                self.stop_reason = StopReason.out_of_tokens if is_cut else StopReason.end_of_turn
                return
            elif loop := self._loop_finder.find(writer.remaining):
                self.loops += 1
                yield from leave(loop, writer, self._bans)
                if self.loops > _MOST_LOOPS:
                    writer.hurry()
            else:
                seen = len(transcript.reply.text)
                yield from self._step((yield Query(len(transcript.context))))
            if transcript.rewinds > rewinds:
                seen = min(seen, len(transcript.reply.text))
                writer.write_forced()

    def needs_logits(self, text: bytes, token: int) -> bool:
        """Whether the logits are needed before a forced token that follows this text."""
        return self._setup.needs_every_row or self._may_hide_a_wish(text, token)

    @property
    def _has_ended(self) -> bool:
        guide = self._writer.guide
        return self._writer.has_ended or (guide is not None and guide.must_end)

    @property
    def is_over(self) -> bool:
        return self._has_ended or self._writer.remaining <= 0

    def _examine_forced(self) -> Steps[None]:
        """Passes the next forced token, unless the model wants another in its place."""
        transcript, reply = self._transcript, self._transcript.reply
        index = transcript.examined
        token, text = reply.tokens[index], reply.before(index)
        may_differ = index >= transcript.given and self._may_hide_a_wish(text, token)
        if may_differ or self._setup.needs_every_row:
            logits = yield Query(len(transcript.context) - (len(transcript) - index))
            guide = transcript.guide_at(index)
            if (
                may_differ
                and guide
                and not guide.allows(self._writer.sampler.favourite(logits, reply.tokens[:index]))
            ):
                self._writer.drop_unexamined()
                yield from self._step(logits)
                return
            self._writer.record(transcript.entries[index], token, logits, guide)
        transcript.examined += 1

    def _may_hide_a_wish(self, text: bytes, token: int) -> bool:
        spot = self._watched(text)
        return spot is not None and may_hide_a_wish(spot, text, self._table.pieces[token])

    def _watched(self, text: bytes) -> Spot | None:
        """The value at the end of the text, if it may be revised."""
        spot = self._writer.cursor.at(text) if self._revises else None
        return spot if spot and self._reviser.watches(spot) else None

    def _step(self, logits: Logits) -> Steps[None]:
        """Writes the next token and what it forces, or else goes back."""
        writer, transcript = self._writer, self._transcript
        if (guide := writer.guide) and (decided := guide.decided(logits)) is not guide:
            transcript.guide = guide = decided
        text, healed, writer.healed = transcript.reply.text, writer.healed, None
        spot = self._writer.cursor.at(text)
        if self._stops_at_guess and spot and spot.is_value and not (spot.region.pointer or spot.items):
            self.number = self.number or (spot if may_need_reasoning(spot.schema) else None)
        scores = (
            self._bans.applied(logits, text, guide) if healed is None else writer.only_longer(logits, healed)
        )
        wish = self._writer.sampler.favourite(scores, writer.tokens)
        is_overruled = guide is not None and not guide.allows(wish)
        token = None if is_overruled else self._draw(scores, guide)
        piece = self._table.pieces[wish if token is None else token]
        watched, said = self._watched(text) if healed is None else None, self._conversation.said
        if watched and (is_overruled or may_end_amiss(watched, text, piece, said)):
            logits, scores = logits.copy(), scores.copy()
            if (yield from self._reviser.revise(watched, wish if token is None else token, scores)):
                return
        elif watched and token is not None and may_misread_a_year(watched, text, piece, said):
            logits, scores = logits.copy(), scores.copy()
            if (yield from self._reviser.mend_year(watched, token, scores)):
                return
        if token is None:
            members.note_lost_item(writer, text + piece)
            token = self._without_layout(piece, guide) or self._draw(scores, guide)
        yield from self._write(token, healed, _Choice(logits, scores, wish, is_overruled))

    def _write(self, token: int, healed: int | None, choice: _Choice) -> Steps[None]:
        """Writes an allowed token, unless the budget calls for another, and notes how it was chosen."""
        writer, transcript, guide = self._writer, self._transcript, self._writer.guide
        logits, scores, wish, is_overruled = choice
        forced = guide.forced_bytes() if guide else b""
        entry, index, chosen = Entry(forced=False), len(transcript), token
        if token in self._table.end:
            writer.has_ended, transcript.end, self.end_token = True, entry, token
        elif writer.write(token, entry):
            pass
        elif healed is not None:
            writer.write_unhealed(token := healed, entry)
        elif not self._was_steered and (
            yield from members.drop_unfinished_item(writer, self._table.pieces[token])
        ):
            self._was_steered = True
            return
        else:
            self._was_steered = True
            token, entry = writer.write_toward_ending(logits)
            transcript.end = entry if writer.has_ended else None
        transcript.examined = min(index + 1, len(transcript))
        if not (forced and forced.lstrip().lower().startswith(gist(token, self._table))):
            entry.overruled = is_overruled and gist(wish, self._table) != gist(token, self._table)
            entry.closed_early = gist(chosen, self._table) != gist(token, self._table)
            if guide and (self._setup.options["confidence"] or self.number):
                entry.probability = probability_of(token, logits, self._table)
        if self._bans.has_values and not forced:
            allowed = np.where(guide.mask(), scores, -np.inf) if guide and is_overruled else scores
            entry.certainty = log_probability(allowed, token)
        if index < len(transcript):
            self._writer.record(entry, writer.tokens[index], logits, guide)

    def _draw(self, scores: Logits, guide: Guide | None) -> int:
        try:
            return self._writer.sampler.sample_guided(scores, guide, self._writer.tokens)
        except NoToken as error:
            raise GenerationError(f"the model's output is unusable: {error}") from None

    def _without_layout(self, piece: bytes, guide: Guide | None) -> int | None:
        """The bracket that the model wants before a line break. A mask alone might prefer an empty `[]`."""
        if guide is None or not self._revises or not re.fullmatch(rb" ?[\[{]\s+", piece):
            return None
        tokens = self._writer.tokenizer.tokenize_continuation(piece.rstrip())
        return tokens[0] if len(tokens) == 1 and guide.allows(tokens[0]) else None

    def _is_guess(self) -> bool:
        """Whether a number has just ended of which the model was unsure, and which it has not been told."""
        number, transcript = self.number, self._transcript
        if number is None or self._writer.healed is not None:
            return False
        spot, text = self._writer.cursor.at(transcript.reply.text), transcript.reply.text
        if spot and spot.is_value and spot.member == number.member and not self.is_over:
            return False
        self.number = None
        if not (found := _NUMBER.match(text, number.start)):
            return False
        known = [each.probability for each in transcript.revisions[-1:] if each.pointer == number.pointer]
        entries = entries_of(transcript, *found.span(1), is_number=True)
        confidence = known[0] if known and known[0] is not None else confidence_of(entries)
        if is_a_guess(found[1].decode(), confidence, self._conversation):
            self.guess = found.start(1)
        return self.guess is not None
