"""The page's conversations and their traces, kept in memory within bounds."""

from __future__ import annotations

import json
import secrets
import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from toolkit import events as ev
from toolkit.analysis.latency import TurnFigures, turn_figures
from toolkit.analysis.trace import Trace
from toolkit.analysis.trace.inspection import dropped_turns, settings_by_turn
from toolkit.analysis.trace.records import Configured, outline
from toolkit.analysis.trace.replies import join_sound
from toolkit.events import Event, Samples
from toolkit.generation.chat import Chat
from toolkit.generation.snapshot import Snapshot
from toolkit.session import StreamingSession
from toolkit.streams.audio import resample

MAX_SAMPLES = 12_000_000  # 48 MB, or about ten minutes of talk
MAX_EVENTS = 100_000
KEPT_AFTER_END = 4  # conversations
HANDOVER = 2.0  # seconds to wait for the end of a connection that its caller has left
RATE = 24_000  # of the audio download
CUT = "The start of this long conversation is missing, or has no sound. serve --log-dir keeps all of it."
GAP = 0.4  # seconds between speakers in it


@dataclass(frozen=True)
class FinishedTurn:
    """A turn whose reply has been played or stopped. Audio is a rate and samples, as `gr.Audio` takes it."""

    transcript: str
    reply: str  # as generated; `figures.unheard` is what an interruption cut off
    user_audio: tuple[int, Samples] | None = field(repr=False)  # None if the user typed
    audio: tuple[int, Samples] | None = field(repr=False)  # of the reply, as far as it was played
    figures: TurnFigures
    settings: dict[str, Any]  # with the voice, and the part options that the page controls


class Recording:
    """A conversation to go on from, and its trace.

    The trace's oldest sound shrinks to outlines, and then its oldest events go.
    """

    def __init__(self, saved: Snapshot) -> None:
        self.key = secrets.token_urlsafe(16)  # only the caller learns it
        self.saved, self.trace, self.ended = saved, Trace(), threading.Event()
        self.parts: dict[str, Any] = {}  # the part options that the caller chose
        self.cut = False  # whether anything has gone
        self._samples = 0
        self._outlined = 0  # events before this index hold no sound

    def follow(self, session: StreamingSession, earlier: Recording | None = None) -> None:
        """Trace the session from now on, as the sequel of an `earlier` one if there is one."""
        self.trace = Trace.record(session)
        if earlier and earlier.trace.events:
            self.trace.meta, self.trace.events[:] = earlier.trace.meta, earlier.trace.events
            for event in self.trace.events:
                session.core.turn = max(session.turn, event.turn)
                self._samples += len(event.samples) if isinstance(event, ev.UserAudio | ev.Audio) else 0
            self.cut, self._outlined = earlier.cut, min(earlier._outlined, len(self.trace.events))
            now, turn, voice = session.clock(), session.turn, session.engine.voice
            self.trace.events.append(Configured(json.dumps(asdict(session.settings)), time=now, turn=turn))
            if voice:
                self.trace.events.append(ev.VoiceChange(json.dumps(dict(voice.info)), time=now, turn=turn))
        session.observers.append(self._trim)

    def save_trace(self, path: Path) -> None:
        events = self.trace.events[:]
        if self.cut:
            events.insert(0, ev.Notice(CUT, time=events[0].time, turn=events[0].turn))
        Trace(events, self.trace.meta).save(path)

    def finished(self, turn: int) -> FinishedTurn | None:
        """None if nobody said anything in it."""
        events = self.trace.events[:]
        figures = next((figures for figures in turn_figures(events) if figures.turn == turn), None)
        if not figures or not (figures.transcript or figures.reply or figures.reply_seconds):
            return None
        user, reply = _sides([event for event in events if event.turn == turn])
        settings = settings_by_turn(events, self.trace.meta)[turn] | self.parts
        return FinishedTurn(figures.transcript, figures.reply, user, reply, figures, settings)

    def _trim(self, event: Event) -> None:
        events = self.trace.events
        if isinstance(event, ev.UserAudio | ev.Audio):
            self._samples += len(event.samples)
        while self._samples > MAX_SAMPLES or len(events) - self._outlined > MAX_EVENTS // 2:
            if isinstance(old := events[self._outlined], ev.UserAudio | ev.Audio):
                events[self._outlined] = outline(old)
                self.cut, self._samples = True, self._samples - len(old.samples)
            self._outlined += 1
        if len(events) > MAX_EVENTS:
            del events[: MAX_EVENTS // 10]
            self.cut, self._outlined = True, self._outlined - MAX_EVENTS // 10

    def sound(self) -> Samples:
        """Both sides at `RATE`, turn by turn, without the turns that were undone or reset."""
        events, pieces = self.trace.events[:], [np.zeros(0, np.float32)]
        dropped = dropped_turns(events)
        answered = {event.turn for event in events if isinstance(event, ev.Release | ev.End | ev.Audio)}
        for turn, group in groupby(sorted(events, key=lambda e: e.turn), lambda e: e.turn):
            if turn in answered and turn not in dropped:
                for rate, samples in filter(None, _sides(list(group))):
                    pieces += [resample(samples, rate, RATE), np.zeros(int(GAP * RATE), np.float32)]
        return np.concatenate(pieces)


def settled(session: StreamingSession) -> Snapshot:
    """The history and settings. Unlike `session.snapshot`, this leaves a reply running."""
    return Snapshot(Chat(session.settings, session.history), session.length, session.engine.rate)


def _sides(turn: Sequence[Event]) -> list[tuple[int, Samples] | None]:
    """The user's sound and the reply's, which stops where the listener stopped it."""
    played = min((event.played for event in turn if isinstance(event, ev.Interrupt)), default=None)
    sounds = ((*join_sound(turn, side), stop) for side, stop in (("user", None), ("reply", played)))
    return [(rate, samples[:stop]) if len(samples[:stop]) else None for samples, rate, stop in sounds]


class Recordings:
    """Those in progress, and the last few that have ended."""

    def __init__(self) -> None:
        self._kept: dict[str, Recording] = {}
        self._ended: deque[str] = deque()
        self._lock = threading.Lock()

    def start(self, saved: Snapshot) -> Recording:
        recording = Recording(saved)
        self._kept[recording.key] = recording
        return recording

    def end(self, recording: Recording) -> None:
        recording.ended.set()
        with self._lock:
            self._ended.append(recording.key)
            if len(self._ended) > KEPT_AFTER_END:
                del self._kept[self._ended.popleft()]

    def get(self, key: str) -> Recording | None:
        return self._kept.get(key)
