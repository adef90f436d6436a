"""The page's conversations and their traces, kept in memory within bounds."""

from __future__ import annotations

import json
import secrets
import threading
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

import numpy as np

from toolkit import events as ev
from toolkit.analysis.latency import TurnFigures, turn_figures
from toolkit.analysis.trace import Trace
from toolkit.analysis.trace.inspection import dropped_turns, settings_by_turn
from toolkit.analysis.trace.records import Configured, outline
from toolkit.analysis.trace.replies import join_sound
from toolkit.events import Event, Samples
from toolkit.generation.snapshot import Snapshot
from toolkit.session import StreamingSession
from toolkit.streams.audio import resample

MAX_SAMPLES = 12_000_000  # 48 MB, or about ten minutes of talk
MAX_EVENTS = 100_000
EVENT_BYTES = 500  # about
MAX_ENDED_BYTES = 500e6  # of all the conversations that have no connection
KEPT_AFTER_END = 4  # conversations that no tab has open
HANDOVER = 2.0  # seconds to wait for the end of a connection that its caller has left
RATE = 24_000  # of the audio download
GAP = 0.4  # seconds between speakers in it
CUT = "The start of this long conversation is missing, or has no sound. serve --log-dir keeps all of it."
RESTORED = "The earlier turns are missing: they came from a saved file, or the server has since lost them."


@dataclass(frozen=True)
class FinishedTurn:
    """A turn with its reply. Audio is a rate and samples, as `gr.Audio` takes it."""

    id: str  # the conversation's, and the turn's number in it
    time: datetime  # when the user finished, in UTC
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
        self.saved = saved  # with a reply that is playing cut where the listener is
        self.shown = saved  # with all of that reply so far
        self.trace, self.ended = Trace(), threading.Event()
        self.parts: dict[str, Any] = {}  # the part options that the caller chose
        self.missing = ""  # says what the trace lacks, if anything
        self.held = False  # by a tab that is open
        self._id = secrets.token_hex(4)
        self._samples = 0
        self._outlined = 0  # events before this index hold no sound

    @property
    def size(self) -> int:
        """About how many bytes the trace takes."""
        return 4 * self._samples + EVENT_BYTES * len(self.trace.events)

    def follow(self, session: StreamingSession, earlier: Recording | None = None) -> None:
        """Trace the session from now on, as the sequel of an `earlier` one if there is one."""
        self.trace = Trace.record(session)
        if earlier and earlier.trace.events:
            self.trace.meta, self.trace.events[:] = earlier.trace.meta, earlier.trace.events
            for event in self.trace.events:
                session.core.turn = max(session.turn, event.turn)
                self._samples += len(event.samples) if isinstance(event, ev.UserAudio | ev.Audio) else 0
            self._id, self.missing = earlier._id, earlier.missing
            self._outlined = min(earlier._outlined, len(self.trace.events))
            now, turn, voice = session.clock(), session.turn, session.engine.voice
            self.trace.events.append(Configured(json.dumps(asdict(session.settings)), time=now, turn=turn))
            if voice:
                self.trace.events.append(ev.VoiceChange(json.dumps(dict(voice.info)), time=now, turn=turn))
        session.observers.append(self._trim)

    def so_far(self) -> Trace:
        """A copy of the trace, which opens with a notice if anything is missing from it."""
        events = self.trace.events[:]
        if self.missing and events:
            events.insert(0, ev.Notice(self.missing, time=events[0].time, turn=events[0].turn))
        return Trace(events, self.trace.meta)

    def finished(self, turn: int) -> FinishedTurn | None:
        """None if nobody said anything in it."""
        events = self.trace.events[:]
        figures = next((figures for figures in turn_figures(events) if figures.turn == turn), None)
        if not figures or not (figures.transcript or figures.reply or figures.reply_seconds):
            return None
        own = [event for event in events if event.turn == turn]
        ago = time.perf_counter() - (figures.speech_end_time or own[0].time)
        when = datetime.fromtimestamp(time.time() - ago, UTC)
        user, reply = _sides(own)
        settings = settings_by_turn(events, self.trace.meta)[turn] | self.parts
        texts = figures.transcript, figures.reply
        return FinishedTurn(f"{self._id}-{turn}", when, *texts, user, reply, figures, settings)

    def latest(self) -> FinishedTurn | None:
        """The last turn whose reply the user has been given, even in part, and has not undone."""
        events = self.trace.events[:]
        takes_turns = any(isinstance(event, ev.TurnEnd) for event in events)  # then a reply may be held back
        given = {e.turn for e in events if isinstance(e, ev.Release if takes_turns else ev.Text | ev.Audio)}
        turns = map(self.finished, sorted(given - dropped_turns(events).keys(), reverse=True))
        return next((turn for turn in turns if turn and (turn.reply or turn.audio)), None)

    def _trim(self, event: Event) -> None:
        events = self.trace.events
        if isinstance(event, ev.UserAudio | ev.Audio):
            self._samples += len(event.samples)
        while self._samples > MAX_SAMPLES or len(events) - self._outlined > MAX_EVENTS // 2:
            if isinstance(old := events[self._outlined], ev.UserAudio | ev.Audio):
                events[self._outlined] = outline(old)
                self.missing, self._samples = CUT, self._samples - len(old.samples)
            self._outlined += 1
        if len(events) > MAX_EVENTS:
            del events[: MAX_EVENTS // 10]
            self.missing, self._outlined = CUT, self._outlined - MAX_EVENTS // 10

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


def _sides(turn: Sequence[Event]) -> list[tuple[int, Samples] | None]:
    """The user's sound and the reply's, which stops where the listener stopped it."""
    played = min((event.played for event in turn if isinstance(event, ev.Interrupt)), default=None)
    sounds = ((*join_sound(turn, side), stop) for side, stop in (("user", None), ("reply", played)))
    return [(rate, samples[:stop]) if len(samples[:stop]) else None for samples, rate, stop in sounds]


class Recordings:
    """Those in progress, those whose tab is open as far as memory allows, and the last few others."""

    def __init__(self) -> None:
        self._kept: dict[str, Recording] = {}
        self._ended: list[Recording] = []  # the latest last
        self._lock = threading.Lock()

    def start(self, saved: Snapshot) -> Recording:
        recording = Recording(saved)
        self._kept[recording.key] = recording
        return recording

    def end(self, recording: Recording) -> None:
        recording.ended.set()
        with self._lock:
            self._ended.append(recording)
            self._make_room()

    def release(self, recording: Recording) -> None:
        """Its tab has closed, or reloads and will soon ask for it again."""
        with self._lock:
            recording.held = False
            self._ended.sort(key=lambda other: other is recording)
            self._make_room()

    def get(self, key: str) -> Recording | None:
        return self._kept.get(key)

    def newest(self) -> Recording | None:
        return next(reversed(self._kept.copy().values()), None)

    def _make_room(self) -> None:
        spare, size = sum(not r.held for r in self._ended), sum(r.size for r in self._ended)
        for recording in sorted(self._ended, key=lambda recording: recording.held):
            if spare > KEPT_AFTER_END or size > MAX_ENDED_BYTES:
                spare, size = spare - 1, size - recording.size
                self._ended.remove(recording)
                del self._kept[recording.key]
