"""The user's turn, and the pause that may end it: the evidence that the judges weigh."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from toolkit import events as ev
from toolkit.conversation.microphone import STIRRING, Microphone
from toolkit.engine import Engine
from toolkit.events import Samples
from toolkit.languages import Language, find, language
from toolkit.streams.audio import resample
from toolkit.turn_taking import TurnTaking
from toolkit.turn_taking.ending import DefaultJudge, Evidence, joined, judge_ending, weights_of
from toolkit.turn_taking.prosody import CONTEXT, RATE, Prosody, prosody

# In seconds.
ASK_AGAIN = 0.4  # of silence between the verdicts of a judge that is a model of its own
GRACE = 0.1  # more to wait when the user seems about to go on
SECOND_THOUGHTS = 0.65  # after the patience, in which speech still goes on with the same turn
HEAR_AGAIN = 0.32  # of silence, which is more than a recogniser's segment takes in


@dataclass
class UserTurn:
    audio: list[Samples] = field(default_factory=list)
    typed: str = ""
    by_button: bool = False
    over_reply: bool = False  # it interrupted one


class Pause:
    """A silence from `start`, on the microphone's timeline. `asked` is the last reply."""

    def __init__(
        self, microphone: Microphone, start: int, turn: UserTurn, asked: str, engine: Engine
    ) -> None:
        self.start, self.seconds = start, microphone.seconds_since(start)
        self.verdict: ev.Verdict | None = None
        self._microphone, self._turn = microphone, turn
        judge = engine.end_of_turn or DefaultJudge()
        self._alone = None if isinstance(judge, DefaultJudge) else judge  # it replaces the default
        self._joined = judge.other if isinstance(judge, DefaultJudge) else None
        self._weights = weights_of(engine)
        self._evidence = Evidence("", asked=asked)
        self._models_own: ev.Verdict | None = None
        self._next_look = 0.0
        self._transcribed: float | None = None  # seconds until the first transcript
        self._heard_again = False
        self.rehearing: Iterator[ev.Event] | None = None  # the steps that are left of a second hearing

    def lengthen(self) -> None:
        """One more frame has come."""
        self.seconds = self._microphone.seconds_since(self.start)

    def note(self, event: ev.Event) -> None:
        """Take evidence from the reply being prepared."""
        if isinstance(event, ev.Transcript) and event.final:
            self._transcribed = self._transcribed or self.seconds
            self._evidence = replace(
                self._evidence,
                words=event.text,
                language=language_of(event),
                closed=event.closed,
                embedding=event.embedding,
            )
        elif isinstance(event, ev.Verdict) and "ending" in event.evidence:
            self._evidence = replace(self._evidence, ending=event.evidence["ending"])
        elif isinstance(event, ev.Verdict):
            self._models_own = event

    def needs_look(self, options: TurnTaking) -> bool:
        return options.by_meaning and self._next_look <= self.seconds < math.inf

    def look(self, options: TurnTaking) -> ev.Verdict:
        """Judge the turn as it now stands."""
        self._next_look = self.seconds + ASK_AGAIN if self._alone or self._joined else math.inf
        self.verdict = self._verdict()
        evidence = {**self.verdict.evidence, "silence": self.seconds}
        return replace(self.verdict, patience=self.patience(options), evidence=evidence)

    def needs_second_hearing(self, options: TurnTaking) -> bool:
        """Whether there is time to transcribe the turn again within the patience.

        A recogniser tells an end from a pause much better when it has heard some of the silence.
        """
        if self._heard_again or not self.verdict or self._evidence.closed is None:
            return False
        latest = self.patience(options) - (self._transcribed or 0.0)
        return HEAR_AGAIN <= self.seconds < latest

    def begin_rehearing(self, steps: Iterator[ev.Event]) -> None:
        self._heard_again, self.rehearing = True, steps

    def rehear(self) -> bool:
        """One step. True if it has ended without confirming the words."""
        steps, self.rehearing, words = self.rehearing, None, self._evidence.words
        event = next(steps or iter(()), None)
        if isinstance(event, ev.Transcript) and event.final:
            self.note(event)
        elif event:
            self.rehearing = steps
            return False
        self._next_look = 0.0
        return not event or self._evidence.words != words

    def patience(self, options: TurnTaking) -> float:
        return options.patience(self.verdict.finished if self.verdict else None, self._weights.pauses)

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

    def _verdict(self) -> ev.Verdict:
        opinion = None
        if judge := self._alone or self._joined:
            opinion = judge.finished(
                self._at_16k([*self._turn.audio, self._microphone.peek()]), self._evidence.words
            )
        if opinion is not None and self._alone:
            return ev.Verdict(opinion, why="it sounds finished" if opinion > 0.5 else "it sounds unfinished")
        if own := self._models_own:
            return own if opinion is None else replace(own, finished=joined(own.finished, opinion))
        return judge_ending(replace(self._evidence, prosody=self._prosody, opinion=opinion), self._weights)

    @functools.cached_property
    def _prosody(self) -> Prosody | None:
        return prosody(self._at_16k(self._turn.audio)[-CONTEXT:])

    def _at_16k(self, pieces: list[Samples]) -> Samples:
        return resample(np.concatenate(pieces), self._microphone.rate, RATE)


def language_of(transcript: ev.Transcript) -> Language:
    return find(transcript.language) or language("en")
