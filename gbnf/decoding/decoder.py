"""Chooses the tokens of one attempt: given, sampled, forced, revised, or steered to an ending."""

import re

import numpy as np

from gbnf.decoding import members
from gbnf.decoding.bans import Bans
from gbnf.decoding.confidence import confidence_of, entries_of, gist, probability_of
from gbnf.decoding.cursor import Spot
from gbnf.decoding.items import Logits
from gbnf.decoding.loops import LoopFinder, leave
from gbnf.decoding.policies import is_unsure, may_need_reasoning
from gbnf.decoding.reviser import Reviser
from gbnf.decoding.transcript import Entry
from gbnf.decoding.watching import may_be_overruled, may_end_wrongly, may_misread_a_year
from gbnf.decoding.writer import Query, Steps, Writer
from gbnf.errors import GenerationError
from gbnf.matching.interface import Guide
from gbnf.results import StopReason
from gbnf.sampling.chain import NoToken
from gbnf.sampling.ranking import best_first, log_probability

_MOST_LOOPS = 3
_RIVALS = 8
_OPENING = re.compile(rb" ?[\[{](?=[^\]}])")
_NUMBER = re.compile(rb"\s*(-?[0-9][-+.0-9eE]*)")


class Decoder:
    """`run` ends with a `stop_reason`. With `stops_if_unsure` it may instead end after a number of which the
    model was unsure, so that the model can reason about it; `unsure_at` is then that number's byte offset.
    """

    def __init__(self, writer: Writer, bans: Bans, *, stops_if_unsure: bool) -> None:
        self.stop_reason: StopReason | None = None
        self.end_token: int | None = None
        self.unsure_at: int | None = None
        self.loops = 0
        self.number: Spot | None = None  # The open number, while its confidence is being followed.
        self._writer, self._transcript, self._table = writer, writer.transcript, writer.table
        self._bans = bans
        self._stops_if_unsure = stops_if_unsure
        self._reviser = Reviser(writer)
        self._loop_finder = LoopFinder(writer.transcript, writer.request.said)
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
            elif self._ended_unsure_number():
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
                    writer.limit_to_ending()
            else:
                seen = len(transcript.reply.text)
                yield from self._step((yield Query(len(transcript.context))))
            if transcript.rewinds > rewinds:
                seen = min(seen, len(transcript.reply.text))
                writer.write_forced()

    def needs_logits(self, text: bytes, token: int) -> bool:
        """Whether the logits are needed before a forced token that follows this text."""
        return self._writer.setup.needs_every_row or self._may_be_overruled(text, token)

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
        may_differ = index >= transcript.given and self._may_be_overruled(text, token)
        if may_differ or self._writer.setup.needs_every_row:
            logits = yield Query(transcript.context_index(index))
            guide = transcript.guide_at(index)
            sampler = self._writer.sampler
            if may_differ and guide and not guide.allows(sampler.favourite(logits, reply.tokens[:index])):
                self._writer.drop_unexamined()
                yield from self._step(logits)
                return
            self._writer.record(transcript.entries[index], token, logits, guide)
        transcript.examined += 1

    def _may_be_overruled(self, text: bytes, token: int) -> bool:
        spot = self._reviser.watched(text)
        return spot is not None and may_be_overruled(spot, text, self._table.pieces[token])

    def _step(self, logits: Logits) -> Steps[None]:
        """Writes the next token and what it forces, or else goes back."""
        writer, transcript, bans = self._writer, self._transcript, self._bans
        if (guide := writer.guide) and (decided := guide.decided(logits)) is not guide:
            transcript.guide = guide = decided
        text, healed, writer.healed = transcript.reply.text, writer.healed, None
        spot = self._writer.cursor.at(text)
        if self._stops_if_unsure and spot and spot.is_value and not (spot.region.pointer or spot.items):
            self.number = self.number or (spot if may_need_reasoning(spot.schema) else None)
        scores = bans.applied(logits, text, guide) if healed is None else writer.only_longer(logits, healed)
        favourite = writer.sampler.favourite(scores, writer.tokens)
        is_overruled = guide is not None and not guide.allows(favourite)
        token = favourite if is_overruled else self._draw(scores, guide)
        piece, said = self._table.pieces[token], writer.request.said
        watched = self._reviser.watched(text) if healed is None else None
        is_in_doubt = watched and (is_overruled or may_end_wrongly(watched, text, piece, said))
        if watched and (is_in_doubt or may_misread_a_year(watched, text, piece, said)):
            logits, scores = logits.copy(), scores.copy()  # A lookahead overwrites them.
            if (yield from self._reviser.revise(watched, token, scores, only_year=not is_in_doubt)):
                return
        if is_overruled:
            members.note_lost_item(writer, text + piece)
            token = self._opening_like(piece, scores, guide) or self._draw(scores, guide)
        yield from self._write(token, healed, favourite if is_overruled else None, logits, scores)

    def _write(
        self, token: int, healed: int | None, overruled: int | None, logits: Logits, scores: Logits
    ) -> Steps[None]:
        """Writes an allowed token, unless the budget calls for another, and notes how it was chosen.

        `overruled` is the model's first choice, if masked. `scores` are the logits after bans and healing.
        """
        writer, transcript, guide = self._writer, self._transcript, self._writer.guide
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
            meaning = gist(token, self._table)
            entry.overruled = overruled is not None and gist(overruled, self._table) != meaning
            entry.closed_early = gist(chosen, self._table) != meaning
            if guide and (self._writer.setup.options["confidence"] or self.number):
                entry.probability = probability_of(token, logits, self._table)
        if self._bans.values and not forced:
            allowed = np.where(guide.mask(), scores, -np.inf) if guide and overruled is not None else scores
            entry.certainty = log_probability(allowed, token)
        if index < len(transcript):
            self._writer.record(entry, writer.tokens[index], logits, guide)

    def _draw(self, scores: Logits, guide: Guide | None) -> int:
        try:
            return self._writer.sampler.sample_guided(scores, guide, self._writer.tokens)
        except NoToken as error:
            raise GenerationError(f"the model's output is unusable: {error}") from None

    def _opening_like(self, piece: bytes, scores: Logits, guide: Guide | None) -> int | None:
        """Opens the list or object that a masked piece such as `["` begins, where masking may give `[]`."""
        setup, bracket = self._writer.setup, _OPENING.match(piece)
        if guide is None or bracket is None or setup.options["on_mismatch"] != "error":
            return None
        alone = setup.tokenizer.tokenize_continuation(bracket[0])
        rivals = [] if piece[bracket.end() :].isspace() else best_first(scores, _RIVALS).tolist()
        openings = (each for each in rivals if _OPENING.match(self._table.pieces[each]))
        return next(filter(guide.allows, [*openings, *alone * (len(alone) == 1)]), None)

    def _ended_unsure_number(self) -> bool:
        """Whether a number has just ended of which the model was unsure."""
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
        if is_unsure(found[1].decode(), confidence, self._writer.request):
            self.unsure_at = found.start(1)
        return self.unsure_at is not None
