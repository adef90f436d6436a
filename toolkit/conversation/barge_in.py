"""Reads a sound over a reply again and again as it grows, apart from the session, which goes on speaking."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from toolkit import events as ev
from toolkit.conversation.microphone import Microphone
from toolkit.conversation.pause import language_of
from toolkit.engine import Transcriber
from toolkit.turn_taking.overlap import OverlapEvidence

# In seconds.
BEFORE = 0.25  # read from before the speech was detected
FIRST_READ, READ_EVERY = 0.28, 0.12  # of speech


class BargeInDetector:
    """`start` is on the microphone's timeline."""

    def __init__(self, microphone: Microphone, transcriber: Transcriber, start: int) -> None:
        self.start, self.sound = start, OverlapEvidence(0.0, 0.0, 0.0)
        self._microphone, self._transcriber = microphone, transcriber
        self._fed = start - int(BEFORE * microphone.rate)
        self._stretch = start  # where the latest unbroken speech began
        self._reading: Iterator[ev.Event] | None = None
        self._covered = 0.0  # by the reading in hand
        self.lengthen()

    def lengthen(self) -> None:
        """One more frame has come."""
        activity = self._microphone.activity
        unbroken = self._microphone.seconds_since(self._stretch) if activity.active else self.sound.unbroken
        self._stretch = self._stretch if activity.active else activity.position
        voiced = activity.voiced / activity.rate
        self.sound = replace(self.sound, voiced=voiced, unbroken=unbroken, silence=activity.silence)

    @property
    def due(self) -> bool:
        sound = self.sound
        unread = sound.voiced - sound.read
        grown = sound.voiced >= FIRST_READ and unread >= READ_EVERY
        return self._reading is not None or grown or (sound.silence > 0 and unread > 0)

    def read(self) -> None:
        """One small step of the recogniser."""
        if self._reading is None:
            self._transcriber.hear(self._microphone.peek(self._fed))
            self._fed, self._covered = self._microphone.activity.position, self.sound.voiced
            self._reading = self._transcriber.final()
        event = next(self._reading)
        if isinstance(event, ev.Transcript) and event.final:
            self._reading = None
            self.sound = replace(
                self.sound,
                words=event.text,
                read=self._covered,
                confidence=event.confidence,
                language=language_of(event),
            )

    @property
    def evidence(self) -> dict[str, float]:
        known = {name: getattr(self.sound, name) for name in ("voiced", "unbroken", "confidence")}
        return {name: round(value, 3) for name, value in known.items() if value is not None}
