"""The user's turn, and the pause that may end it: the evidence that the judges weigh."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, field, replace
from statistics import fmean

import numpy as np

from toolkit import events as ev
from toolkit.conversation.microphone import STIRRING, Microphone
from toolkit.engine import EndOfTurn
from toolkit.events import Samples
from toolkit.languages import Language, find, language
from toolkit.streams.audio import resample
from toolkit.turn_taking import TurnTaking
from toolkit.turn_taking.ending import Evidence, joined, judge_ending
from toolkit.turn_taking.prosody import CONTEXT, RATE, Prosody, prosody

# In seconds.
LOOK_AGAIN = 0.1  # of silence between verdicts
ASK_AGAIN = 0.4  # the same, for a judge that is a model of its own
GRACE = 0.1  # more to wait when the user seems about to go on
SECOND_THOUGHTS = 0.65  # after the patience, in which speech still goes on with the same turn
HEAR_AGAIN = 0.35  # of silence, which is more than a recogniser's segment takes in

SETTLING = 3  # frames in which the detector's probability is still falling
NOTABLE = 0.04  # a change in the verdict that is worth reporting
DOUBTFUL = 0.8  # a verdict below this is worth a second hearing


@dataclass
class UserTurn:
    audio: list[Samples] = field(default_factory=list)
    typed: str = ""
    by_button: bool = False
    over_reply: bool = False  # it interrupted one


class Pause:
    """A silence from `start`, on the microphone's timeline. `asked` and `hesitation` are `Evidence`."""

    def __init__(
        self, microphone: Microphone, start: int, turn: UserTurn, asked: str, hesitation: float
    ) -> None:
        self.start, self.seconds = start, microphone.seconds_since(start)
        self.verdict: ev.Verdict | None = None
        self._microphone, self._turn = microphone, turn
        self._evidence = Evidence("", asked=asked, hesitation=hesitation)
        self._models_own: ev.Verdict | None = None
        self._probabilities: list[float] = []
        self._next_look = 0.0
        self._preparation: float | None = None  # seconds until the first verdict
        self._heard_again = False

    def lengthen(self) -> None:
        """One more frame has come."""
        self.seconds = self._microphone.seconds_since(self.start)
        self._probabilities.append(self._microphone.probability)

    def note(self, event: ev.Event) -> None:
        """Take evidence from the reply being prepared."""
        if isinstance(event, ev.Transcript) and event.final:
            self._evidence = replace(
                self._evidence, words=event.text, language=language_of(event), closed=event.closed
            )
        elif isinstance(event, ev.Verdict) and "ending" in event.evidence:
            self._evidence = replace(self._evidence, ending=event.evidence["ending"])
        elif isinstance(event, ev.Verdict):
            self._models_own = event

    def needs_look(self, options: TurnTaking) -> bool:
        return options.by_meaning and self._next_look <= self.seconds < math.inf

    def look(self, judge: EndOfTurn | None, options: TurnTaking) -> ev.Verdict | None:
        """Judge the turn as it now stands. Returns the verdict if it is news."""
        self._next_look = self.seconds + (ASK_AGAIN if judge else LOOK_AGAIN)
        self._preparation = self._preparation or self.seconds
        verdict = self._verdict(judge)
        if self.verdict and abs(verdict.finished - self.verdict.finished) < NOTABLE:
            return None
        evidence = {**verdict.evidence, "silence": self.seconds}
        self.verdict = ev.Verdict(verdict.finished, options.patience(verdict.finished), verdict.why, evidence)
        return self.verdict

    def needs_second_hearing(self, options: TurnTaking) -> bool:
        """Whether the turn is in doubt, and there is time to prepare its reply anew within the patience.

        A recogniser that weighs the last word's punctuation does so better with some silence after it.
        """
        if self._heard_again or not self.verdict or self._evidence.closed is None:
            return False
        latest = self.patience(options) - (self._preparation or 0.0)
        return self.verdict.finished < DOUBTFUL and HEAR_AGAIN <= self.seconds < latest

    def hear_again(self) -> None:
        self._heard_again, self._next_look = True, 0.0

    def patience(self, options: TurnTaking) -> float:
        return options.patience(self.verdict.finished if self.verdict else None)

    def outlasts(self, patience: float) -> bool:
        return self.seconds >= patience + (GRACE if self._microphone.probability > STIRRING else 0.0)

    def seems_over(self, options: TurnTaking) -> bool:
        """Whether the turn is sure enough to have ended for a reply that may cost money."""
        finished = self.verdict.finished if self.verdict else 0.0
        return finished >= options.speculate_from or self.outlasts(self.patience(options))

    def may_be_hesitation(self, options: TurnTaking, until: int | None = None) -> bool:
        """Whether speech, now or from the position `until`, would take back a reply that has begun."""
        seconds = self.seconds if until is None else (until - self.start) / self._microphone.rate
        return seconds <= min(options.max_patience, self.patience(options) + SECOND_THOUGHTS)

    def _verdict(self, judge: EndOfTurn | None) -> ev.Verdict:
        if judge is None:
            return self._default()
        finished = judge.finished(
            self._at_16k([*self._turn.audio, self._microphone.peek()]), self._evidence.words
        )
        if not getattr(judge, "joins_default", False):
            return ev.Verdict(
                finished, why="it sounds finished" if finished > 0.5 else "it sounds unfinished"
            )
        own = self._default()
        return replace(
            own, finished=joined(own.finished, finished), evidence={**own.evidence, "judge": finished}
        )

    def _default(self) -> ev.Verdict:
        stirring = fmean(self._probabilities[SETTLING - 1 :] or [0.0])
        return self._models_own or judge_ending(
            replace(self._evidence, prosody=self._prosody, stirring=stirring)
        )

    @functools.cached_property
    def _prosody(self) -> Prosody | None:
        return prosody(self._at_16k(self._turn.audio)[-CONTEXT:])

    def _at_16k(self, pieces: list[Samples]) -> Samples:
        return resample(np.concatenate(pieces), self._microphone.rate, RATE)


def language_of(transcript: ev.Transcript) -> Language:
    return find(transcript.language) or language("en")
