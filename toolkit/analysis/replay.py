"""Plays a clip into a hands-free conversation, and notes what a listener would hear."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from time import perf_counter, sleep

import numpy as np

from toolkit import events as ev
from toolkit.conversation import Conversation
from toolkit.engine import Engine
from toolkit.errors import require
from toolkit.events import AUDIBLE, Clock, Event, Samples
from toolkit.models.silero import load_detector
from toolkit.session import StreamingSession
from toolkit.streams.activity import Activity
from toolkit.streams.audio import check_rate, resample, to_mono

FRAME = 0.02  # seconds of audio that the microphone delivers at once
LEAD = 0.5  # seconds of silence before the clip
SETTLE = 1.0  # seconds after the clip by which its last sound has been noticed
TIMEOUT = 25.0  # seconds after the clip to wait for a reply to begin
MAX_REPLY = 60.0  # and seconds more for it to end


class SkippingClock:
    """Runs at the real pace while work is done, and jumps over waits."""

    def __init__(self) -> None:
        self._offset = -perf_counter()

    def __call__(self) -> float:
        return perf_counter() + self._offset

    def skip(self, seconds: float) -> None:
        self._offset += seconds


def replay_clock(engine: Engine, real_time: bool = False) -> Clock:
    """A session's clock for `replay`. A remote engine works while we wait, so its waits are never skipped."""
    return perf_counter if real_time or engine.remote else SkippingClock()


@dataclass
class Playback:
    """What reached a player that has no buffer of its own. Times are on the session's clock."""

    speech_end: float
    events: list[Event] = field(default_factory=list)  # as the conversation delivered them
    chunks: list[tuple[float, Samples, int]] = field(default_factory=list)  # start, samples played, rate
    ended: bool = False  # a reply has come to its end since the user did

    def receive(self, events: Iterable[Event], now: float) -> None:
        for event in events:
            self.events.append(event)
            if isinstance(event, ev.Audio):
                self.chunks.append((max(now, self._until), event.samples, event.rate))
            elif isinstance(event, ev.Interrupt | ev.Retract):
                self.chunks = [(t, x[: int((now - t) * rate)], rate) for t, x, rate in self.chunks if t < now]
            elif isinstance(event, ev.End) and now >= self.speech_end:
                self.ended = self.answered or not self.chunks

    @property
    def premature(self) -> bool:
        """Whether a reply was audible before the user had finished."""
        first = self._first_audible(-math.inf)
        return first is not None and first < self.speech_end

    @property
    def latency(self) -> float | None:
        """Seconds from the end of speech to the first audible sample; None if premature or missed."""
        first = self._first_audible(-math.inf)
        return None if first is None or first < self.speech_end else first - self.speech_end

    @property
    def answered(self) -> bool:
        """Whether anything was audible after the end of speech."""
        return self._first_audible(self.speech_end) is not None

    @property
    def underrun(self) -> float:
        """Seconds that the player stood empty once the answer was audible."""
        first = self._first_audible(self.speech_end)
        if first is None:
            return 0.0
        played = [(t, len(x) / rate) for t, x, rate in self.chunks if t + len(x) / rate > first]
        return max(0.0, self._until - played[0][0] - sum(seconds for _, seconds in played))

    @property
    def transcript(self) -> str:
        """The user's words, over all the turns that the clip was taken for."""
        turns = {e.turn: e.text for e in self.events if isinstance(e, ev.Transcript) and e.final}
        return " ".join(filter(None, turns.values()))

    @property
    def reply(self) -> list[Event]:
        """The `Text` and `Audio` of the last reply, then its `End` if it came to one."""
        replies: list[list[Event]] = [[]]
        for event in self.events:
            if isinstance(event, ev.Text | ev.Audio | ev.End):
                replies[-1].append(event)
            if isinstance(event, ev.End | ev.Release):
                replies.append([])
        return next((reply for reply in reversed(replies) if any(map(_says_something, reply))), [])

    @property
    def _until(self) -> float:
        return self.chunks[-1][0] + len(self.chunks[-1][1]) / self.chunks[-1][2] if self.chunks else -math.inf

    def _first_audible(self, since: float) -> float | None:
        for start, samples, rate in self.chunks:
            if start + len(samples) / rate >= since:
                times = start + np.flatnonzero(np.abs(samples) > AUDIBLE) / rate
                if len(times := times[times >= since]):
                    return float(times[0])
        return None


def find_speech_end(samples: Samples, rate: int) -> float | None:
    """Seconds into a clip at which Silero last hears speech, or None if it hears none."""
    detector = load_detector()()
    activity, end = Activity(detector.rate, detector.hop), None
    audio = np.pad(resample(samples, rate, detector.rate), (0, detector.hop))
    for probability in detector.push(audio):
        activity.push(probability)
        if not activity.active:
            activity.forget()
        elif activity.spoke:
            end = min(activity.end / detector.rate, len(samples) / rate)
    return end


def replay(
    target: Engine | StreamingSession | Conversation,
    samples: Samples,
    rate: int,
    speech_end: float | None = None,
    *,
    real_time: bool = False,
) -> Playback:
    """Deliver a clip as a microphone would, then silence, until the reply has been played or fails to come.

    `speech_end` is in seconds into the clip; by default Silero finds it. An engine gets a session of its
    own. A session or conversation goes on from where it is, and its clock sets the pace: waits are skipped
    on a `SkippingClock` unless `real_time`, and slept through on any other.
    """
    if isinstance(target, Engine):
        with StreamingSession(target, clock=replay_clock(target, real_time)) as session:
            return replay(session, samples, rate, speech_end, real_time=real_time)
    if isinstance(target, StreamingSession):
        eager = target.eager
        try:
            return replay(Conversation(target), samples, rate, speech_end, real_time=real_time)
        finally:
            target.eager = eager
    samples, rate = to_mono(samples), check_rate(rate)
    speech_end = find_speech_end(samples, rate) if speech_end is None else speech_end
    require(speech_end is not None, "no speech was found in the clip")
    assert speech_end is not None
    return _play(target, np.pad(samples, (int(LEAD * rate), 0)), rate, LEAD + speech_end, real_time)


def _play(
    conversation: Conversation, audio: Samples, rate: int, speech_end: float, real_time: bool
) -> Playback:
    clock, size = conversation.session.clock, round(FRAME * rate)
    wait = clock.skip if isinstance(clock, SkippingClock) and not real_time else sleep
    start, position = clock(), 0
    playback, clip_end = Playback(start + speech_end), start + len(audio) / rate
    while True:
        now = clock()
        while (arrives := start + (position + size) / rate) <= now:
            frame = np.zeros(size, np.float32)
            piece = audio[position : position + size]
            frame[: len(piece)] = piece
            playback.receive(conversation.hear(frame, rate, arrives), clock())
            position += size
        due = conversation.due()
        if now > clip_end and _is_over(conversation, playback, now - clip_end):
            return playback
        if due == 0:
            playback.receive(conversation.step(), clock())
        else:
            wait(max(0.0, min(arrives - clock(), due or math.inf)))


def _is_over(conversation: Conversation, playback: Playback, waited: float) -> bool:
    if waited > TIMEOUT and (waited > TIMEOUT + MAX_REPLY or not playback.answered):
        return True
    if conversation.session.engine.duplex:
        return playback.ended
    return waited > SETTLE and conversation.state == "waiting"


def _says_something(event: Event) -> bool:
    if isinstance(event, ev.Audio):
        return bool((np.abs(event.samples) > AUDIBLE).any())
    return isinstance(event, ev.Text) and bool(event.text.strip())
