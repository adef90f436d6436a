"""Takes one turn of a session from a recording whose end is the end of the turn."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator

from toolkit.events import Event, Samples, Speech
from toolkit.session import StreamingSession

FRAME_SECONDS = 0.02


def play_turn(session: StreamingSession, samples: Samples, rate: int, realtime: bool = False) -> None:
    """Feed the audio, at once or as a microphone would, and run the reply. Observers get the events."""
    eager, session.eager = session.eager, False
    try:
        session.begin_turn()
        deque(session.prefill(), maxlen=0)
        started = session.clock()
        if realtime:
            _pace(session, samples, rate, started)
        else:
            session.feed_audio(samples, rate)
        session.emit(Speech(False, at=started + (len(samples) / rate if realtime else 0)))
        session.eager = True
        deque(session.generate(), maxlen=0)
    finally:
        session.eager = eager


def _pace(session: StreamingSession, samples: Samples, rate: int, started: float) -> None:
    """Prefill between frames, a step at a time, so that audio is never kept waiting for long."""
    size = round(FRAME_SECONDS * rate)
    work: Iterator[Event] | None = None
    for start in range(0, len(samples), size):
        frame = samples[start : start + size]
        due = started + (start + len(frame)) / rate
        while session.clock() < due:
            work = work or session.prefill()
            if next(work, None) is None:
                work = None
                time.sleep(max(0.0, due - session.clock()))
        session.feed_audio(frame, rate)
