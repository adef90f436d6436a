"""A model that listens while it speaks, and takes its own turns."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from toolkit import events as ev
from toolkit.conversation.base import Action, ConversationBase
from toolkit.conversation.microphone import Microphone
from toolkit.conversation.phases import Job
from toolkit.session import StreamingSession
from toolkit.streams.audio import check_rate, to_mono
from toolkit.streams.live_resampler import LiveResampler
from toolkit.turn_taking import TurnTaking

POLL = 0.02  # seconds between looks at a remote model


class Duplex(ConversationBase):
    """All of the model's work is its prefill. A detector only marks speech, for the trace."""

    state = phase = "listening"

    def __init__(self, session: StreamingSession, options: TurnTaking) -> None:
        super().__init__(session, options)
        self._microphone = Microphone(session.engine.detector()) if session.engine.detector else None
        self._resampler: LiveResampler | None = None
        self._speaking = False
        self._polled = self._clock()

    def hear(self, pcm: Any, rate: int, arrived: float) -> None:
        samples, own = to_mono(pcm), self.session.engine.rate
        if not self._resampler or self._resampler.rate != check_rate(rate):
            if self._resampler:
                self._out += self.session.feed_audio(self._resampler.flush(), own)
            self._resampler = LiveResampler(check_rate(rate), own)
        self._out += self.session.feed_audio(self._resampler.push(samples), own)
        self._stale = True
        if microphone := self._microphone:
            for _ in microphone.push(samples, rate, arrived):
                self._mark_speech(microphone)

    def _jobs(self, now: float) -> Iterator[Job]:
        if not self.session.listening:
            yield Job(partial(self._act, StreamingSession.begin_turn), now, now)
        elif self._has_prefill or self.session.engine.capabilities.remote:
            yield Job(self._poll, now if self._has_prefill else self._polled + POLL, now)

    def _poll(self) -> None:
        self._polled = self._clock()
        self._prefill()

    def played(self, samples: int) -> None:
        self.session.acknowledge(samples)

    def interrupt(self) -> None:
        self._out += self.session.interrupt()

    def change(self, action: Action) -> None:
        self.interrupt()
        self._act(action)

    def undo(self) -> None:
        self.change(StreamingSession.undo)

    def _mark_speech(self, microphone: Microphone) -> None:
        activity = microphone.activity
        if not self._speaking and activity.spoke and activity.start is not None:
            self._speaking = True
            self.session.emit(ev.Speech(True, microphone.time_of(activity.start)))
        elif self._speaking and not activity.active:
            self._speaking = False
            self.session.emit(ev.Speech(False, microphone.time_of(activity.end)))
            activity.forget()
