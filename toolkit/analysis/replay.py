"""Plays a clip into a hands-free conversation, and notes what a listener would hear."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from time import perf_counter, sleep

import numpy as np

from toolkit import events as ev
from toolkit.analysis.conditions import SimulatedChannel
from toolkit.analysis.exchanges import Exchange, SpokenTurn, played_reply
from toolkit.conversation import Conversation
from toolkit.engine import Engine
from toolkit.errors import InputError
from toolkit.events import Clock, Event, Samples
from toolkit.models.turn.silero import load_detector
from toolkit.session import StreamingSession
from toolkit.streams.activity import Activity
from toolkit.streams.audio import check_rate, resample, to_mono
from toolkit.streams.player import Player, first_audible

FRAME = 0.02  # seconds of audio that the microphone delivers at once
LEAD = 0.5  # seconds of silence before the clip
SETTLE = 1.0  # seconds after the clip by which its last sound has been noticed
TIMEOUT = 25.0  # seconds after the clip to wait for a reply to begin
MAX_REPLY = 60.0  # and seconds more for it to end
MAX_WORK = 600.0  # seconds to wait for models that are still at work, as on a busy machine


class SkippingClock:
    """Runs at the real pace while work is done, and jumps over waits."""

    def __init__(self) -> None:
        self._offset = -perf_counter()

    def __call__(self) -> float:
        return perf_counter() + self._offset

    def skip(self, seconds: float) -> None:
        self._offset += seconds


def replay_clock(engine: Engine, real_time: bool = False) -> Clock:
    """A session's clock for `replay`. Waits are not skipped if a server works through them."""
    can = engine.capabilities
    return perf_counter if real_time or can.remote or can.endpoint else SkippingClock()


@dataclass
class Playback:
    """What reached the user's player. Times are on the session's clock."""

    speech_end: float
    events: list[Event] = field(default_factory=list)  # as the conversation delivered them
    times: list[float] = field(default_factory=list)  # when each of them arrived
    ended: bool = False  # a reply has come to its end since the user did
    start: float = 0.0  # of the clip
    player: Player = field(default_factory=Player)
    _audio: list[ev.Audio] = field(default_factory=list)  # of each of the player's chunks
    _ends: list[int] = field(default_factory=list)  # how many chunks there were at the end of each reply

    def receive(self, events: Iterable[Event], now: float) -> None:
        for event in events:
            self.events.append(event)
            self.times.append(now)
            if isinstance(event, ev.Audio):
                self.player.send(len(event.samples), event.rate, now, first_audible(event.samples))
                self._audio.append(event)
            elif isinstance(event, ev.Interrupt | ev.Retract):
                self.player.stop(now)
                del self._audio[len(self.player.chunks) :]
            elif isinstance(event, ev.End) and event.reason != "cancelled" and now >= self.speech_end:
                self.ended = self.answered or not self.player.chunks
            if isinstance(event, ev.End | ev.Interrupt | ev.Retract):
                count = len(self.player.chunks)
                self._ends = [*(end for end in self._ends if end < count), count]

    @property
    def replies(self) -> list[SpokenTurn]:
        """Those that were audible."""
        played = (self.player.chunks[a:b] for a, b in pairwise([0, *self._ends, None]))
        return list(filter(None, map(played_reply, played)))

    @property
    def exchange(self) -> Exchange:
        return Exchange(SpokenTurn([(self.start, self.speech_end)]), self.replies)

    @property
    def premature(self) -> bool:
        """Whether a reply was audible before the user had finished."""
        return self.exchange.premature

    @property
    def latency(self) -> float | None:
        """Seconds from the end of speech to the first audible sample; None if premature or missed."""
        ms = self.exchange.latency_ms
        return ms and ms / 1000

    @property
    def answered(self) -> bool:
        """Whether anything was audible after the end of speech."""
        return self.player.onset(self.speech_end) is not None

    @property
    def underrun(self) -> float:
        """Seconds that the player stood empty once the answer was audible."""
        return math.fsum(stop - empty for empty, stop in self.exchange.underruns or ())

    @property
    def quiet_from(self) -> float:
        """When the last audible chunk has been played."""
        return next(
            (chunk.end for chunk in reversed(self.player.chunks) if chunk.onset is not None), -math.inf
        )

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

    def sound(self, seconds: float) -> tuple[Samples, int]:
        """What the player gave out over so long from the clip's start, silences included, and its rate."""
        rate = self._audio[0].rate if self._audio else 16_000
        track = np.zeros(round(seconds * rate), np.float32)
        for chunk, audio in zip(self.player.chunks, self._audio, strict=True):
            at, played = round((chunk.start - self.start) * rate), round((chunk.end - chunk.start) * rate)
            piece = resample(audio.samples, audio.rate, rate)[max(0, -at) : played][: max(0, len(track) - at)]
            track[max(0, at) : max(0, at) + len(piece)] = piece
        return track, rate


@dataclass
class Caller:
    """The user's end of a conversation. Waits are skipped on a `SkippingClock`, unless `real_time`."""

    conversation: Conversation
    rate: int
    real_time: bool = False
    line: SimulatedChannel = field(default_factory=SimulatedChannel)

    @property
    def now(self) -> float:
        return self.conversation.session.clock()

    def hear_greeting(self) -> None:
        """Stay silent while an assistant that speaks first does so."""
        if self.conversation.session.greets:
            self.take_turn(np.zeros(0, np.float32), -LEAD)

    def take_turn(self, samples: Samples, speech_end: float) -> Playback:
        """Say a clip, then stay silent until the reply has been played or fails to come."""
        start = self.now + LEAD
        playback, clip_end = Playback(start + speech_end, start=start), start + len(samples) / self.rate
        audio = np.pad(samples, (int(LEAD * self.rate), 0))
        self.play(
            audio, playback, lambda now: now > clip_end and self._is_over(playback, now, now - clip_end)
        )
        return playback

    def send(self, text: str) -> Playback:
        """The same for a typed message. The system first catches up, as it would while that is typed."""
        while self.conversation.due() == 0:
            self.conversation.step()
        playback = Playback(sent := self.now, start=sent)
        self.deliver(self.conversation.say(text), playback)
        self.play(np.zeros(0, np.float32), playback, lambda now: self._is_over(playback, now, now - sent))
        return playback

    def play(self, samples: Samples, playback: Playback, is_over: Callable[[float], bool]) -> None:
        """Deliver `samples` as a microphone would, and then silence, until `is_over(now)`."""
        conversation, session, size = self.conversation, self.conversation.session, round(FRAME * self.rate)
        clock = session.clock
        skip = clock.skip if isinstance(clock, SkippingClock) and not self.real_time else sleep
        start, position, audio = clock(), 0, self.line.carry(samples, self.rate)
        arrives = self.line.up.arrival(start + size / self.rate)
        while True:
            now = clock()
            while arrives <= now:
                frame, piece = self.line.background(size), audio[position : position + size]
                frame[: len(piece)] += piece
                self.deliver(conversation.hear(frame, self.rate, arrives), playback)
                position += size
                arrives = self.line.up.arrival(start + (position + size) / self.rate)
            due = conversation.due()
            if is_over(now):
                return
            if due == 0:
                self.deliver(conversation.step(), playback)
            else:
                wait = skip if session.core.runner.due() is None else sleep  # a tool takes real time
                wait(max(0.0, min(arrives - clock(), due or math.inf)))

    def deliver(self, events: list[Event], playback: Playback) -> None:
        if events:
            playback.receive(events, self.line.down.arrival(self.now))

    def gives_up(self, waited: float, limit: float) -> bool:
        """A slow answer is not a missed one. A duplex model is always at work, and a server's is unseen."""
        session = self.conversation.session
        if waited <= limit:
            return False
        can = session.engine.capabilities
        at_work = self.conversation.due() == 0 or session.core.runner.due() is not None
        return can.duplex or can.remote or not at_work or waited > MAX_WORK

    def _is_over(self, playback: Playback, now: float, waited: float) -> bool:
        if self.gives_up(waited, TIMEOUT + MAX_REPLY * playback.answered):
            return True
        if now < playback.quiet_from:  # the next turn would interrupt it
            return False
        if self.conversation.session.engine.capabilities.duplex:
            return playback.ended
        return waited > SETTLE + self.line.longest_delay and self.conversation.state == "waiting"


def find_speech(samples: Samples, rate: int) -> list[tuple[float, float]]:
    """From how many seconds into a clip to how many Silero hears each stretch of speech."""
    detector = load_detector()()
    activity, ends = Activity(detector.rate, detector.hop), {}
    audio = resample(samples, rate, detector.rate)
    for probability in detector.push(np.pad(audio, (0, detector.hop - len(audio) % detector.hop))):
        activity.push(probability)
        if not activity.active:
            activity.forget()
        elif activity.spoke:
            ends[(activity.start or 0) / detector.rate] = min(
                activity.end / detector.rate, len(samples) / rate
            )
    return list(ends.items())


def find_speech_end(samples: Samples, rate: int) -> float | None:
    """Seconds into a clip at which Silero last hears speech, or None if it hears none."""
    return max((end for _, end in find_speech(samples, rate)), default=None)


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
    if speech_end is None:
        raise InputError("no speech was found in the clip")
    caller = Caller(target, rate, real_time)
    caller.hear_greeting()
    return caller.take_turn(samples, speech_end)


def _says_something(event: Event) -> bool:
    if isinstance(event, ev.Audio):
        return first_audible(event.samples) is not None
    return isinstance(event, ev.Text) and bool(event.text.strip())
