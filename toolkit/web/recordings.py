"""Traces of the page's conversations, kept in memory within bounds."""

from __future__ import annotations

import secrets
import threading
from collections import deque
from itertools import groupby

import numpy as np

from toolkit import events as ev
from toolkit.analysis.playback import join_sound
from toolkit.analysis.records import outline
from toolkit.analysis.trace import Trace
from toolkit.events import Event, Samples
from toolkit.session import StreamingSession
from toolkit.streams.audio import resample

MAX_SAMPLES = 12_000_000  # 48 MB, or about ten minutes of talk
MAX_EVENTS = 100_000
KEPT_AFTER_END = 4  # conversations
RATE = 24_000  # of the audio download
GAP = 0.4  # seconds between speakers in it


class Recording:
    """A session's trace. The oldest sound shrinks to outlines, and then the oldest events go."""

    def __init__(self, session: StreamingSession) -> None:
        self.key = secrets.token_urlsafe(16)  # only the caller learns it
        self.trace = Trace.record(session)
        self._samples = 0
        self._outlined = 0  # events before this index hold no sound
        session.observers.append(self._trim)

    def _trim(self, event: Event) -> None:
        events = self.trace.events
        if isinstance(event, ev.UserAudio | ev.Audio):
            self._samples += len(event.samples)
        while self._samples > MAX_SAMPLES or len(events) - self._outlined > MAX_EVENTS // 2:
            if isinstance(old := events[self._outlined], ev.UserAudio | ev.Audio):
                events[self._outlined] = outline(old)
                self._samples -= len(old.samples)
            self._outlined += 1
        if len(events) > MAX_EVENTS:
            del events[: MAX_EVENTS // 10]
            self._outlined -= MAX_EVENTS // 10

    def sound(self) -> Samples:
        """Both sides at `RATE`, turn by turn. An interrupted reply stops where the listener stopped it."""
        pieces = [np.zeros(0, np.float32)]
        for _, group in groupby(sorted(self.trace.events[:], key=lambda e: e.turn), lambda e: e.turn):
            events = list(group)
            played = min((e.played for e in events if isinstance(e, ev.Interrupt)), default=None)
            for side, stop in (("user", None), ("reply", played)):
                samples, rate = join_sound(events, side)
                if len(samples):
                    pieces += [
                        resample(samples[:stop], rate, RATE),
                        np.zeros(int(GAP * RATE), np.float32),
                    ]
        return np.concatenate(pieces)


class Recordings:
    """Those in progress, and the last few that have ended."""

    def __init__(self) -> None:
        self._kept: dict[str, Recording] = {}
        self._ended: deque[str] = deque()
        self._lock = threading.Lock()

    def start(self, session: StreamingSession) -> Recording:
        recording = Recording(session)
        self._kept[recording.key] = recording
        return recording

    def end(self, recording: Recording) -> None:
        with self._lock:
            self._ended.append(recording.key)
            if len(self._ended) > KEPT_AFTER_END:
                del self._kept[self._ended.popleft()]

    def get(self, key: str) -> Recording | None:
        return self._kept.get(key)
