"""Plays one conversation to an engine, a clip at a time."""

from __future__ import annotations

import functools
import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from toolkit import events as ev
from toolkit.analysis import experiments
from toolkit.analysis.bench import overlap
from toolkit.analysis.bench.calls import place_turns
from toolkit.analysis.bench.options import BenchOptions
from toolkit.analysis.bench.simulated_caller import SimulatedCaller
from toolkit.analysis.conditions import SimulatedChannel
from toolkit.analysis.exchanges import Span
from toolkit.analysis.latency import turn_figures
from toolkit.analysis.manifest import Clip
from toolkit.analysis.replay import LEAD, Caller, Playback, find_speech_end, replay_clock
from toolkit.analysis.results import Row
from toolkit.analysis.setups import Point
from toolkit.analysis.trace import Trace
from toolkit.analysis.trace.records import Audible
from toolkit.conversation import Conversation
from toolkit.engine import Engine
from toolkit.errors import InputError, ModelError, require
from toolkit.events import Samples
from toolkit.generation.chat import Settings
from toolkit.session import StreamingSession
from toolkit.streams.audio import resample

Sound: TypeAlias = tuple[Samples, int]

TAIL = 0.3  # seconds of a call that are kept after a turn that is cut out of it


class CallerLine(NamedTuple):
    """What the user says in a clip, and the channel that carries it."""

    clip: Clip
    samples: Samples  # none if it is typed
    rate: int
    channel: SimulatedChannel


class Play(NamedTuple):
    """One conversation in one setup."""

    rows: list[Row]  # what each turn is known by
    point: Point
    clips: list[Clip]

    @property
    def repeat(self) -> int:
        """Which draw of all that is random it gets. A stored script has that of its first play."""
        return int(self.rows[0]["repeat"]) + self.clips[0].repeat


@dataclass(frozen=True)
class Trial:
    """A play with its audio, so that a worker needs no disk."""

    play: Play
    sounds: Sequence[Sound | None] = field(repr=False)  # of each clip that has one; a call adds its agent's
    noise: Sound | None = field(default=None, repr=False)


class PlayedTurn(NamedTuple):
    clip: Clip
    known: Row  # the start of its row
    playback: Playback | None = None  # of its whole clip, if the trace gives the rest of the row


def play(
    engine: Engine, trial: Trial, options: BenchOptions, trace: Trace, simulated: SimulatedCaller | None
) -> Generator[list[PlayedTurn], None, None]:
    """The turns of each clip, once it has been played. `trace` grows meanwhile. A failed turn raises."""
    setup, sounds = trial.play.point.setup, [] if simulated else _sounds(trial)
    settings, expected = setup.settings, any(clip.expect_calls is not None for clip in trial.play.clips)
    require(engine.capabilities.tools or not expected, "expect_calls needs a model that can call tools")
    require(
        not (engine.capabilities.duplex and any(map(setup.types, trial.play.clips))),
        "a duplex model reads no typed turn; a Realtime server does with model.turn_detection=ours",
    )
    if settings.sampling.temperature:  # else every repeat would draw the same replies
        settings = settings.updated({"seed": settings.sampling.seed + trial.play.repeat})
    if trial.play.clips[0].kind and settings.system == Settings.system:
        settings = replace(settings, system=overlap.STORYTELLER)
    with StreamingSession(engine, settings, clock=replay_clock(engine, options.real_time)) as session:
        recorded = Trace.record(session)
        trace.events, trace.meta = recorded.events, recorded.meta
        conversation = Conversation(session, setup.turn_taking)
        if simulated:
            Caller(conversation, experiments.RATE, options.real_time).hear_greeting()
        for clip, samples, rate, channel in _improvised(trial, simulated, trace) if simulated else sounds:
            caller = Caller(conversation, rate, options.real_time, channel)
            caller.hear_greeting()
            if clip.kind:
                yield [_over_reply(caller, clip, samples, setup.conditions.user_voice)]
            else:
                yield from _say(caller, clip, samples, _turns(trial, clip, samples, rate))


def judge_silences(engine: Engine, trial: Trial) -> Generator[list[PlayedTurn], None, None]:
    """For `--curve`. Each turn is heard on its own, also one from a conversation or a call."""
    from toolkit.analysis.bench.curve import hear_turn  # it loads pandas

    options = trial.play.point.setup.turn_taking
    for clip, samples, rate, channel in _sounds(trial):
        for (start, end), _ in _turns(trial, clip, samples, rate):
            cut = max(0.0, start - LEAD) if clip.turns else 0.0
            piece = samples[int(cut * rate) : int((end + TAIL) * rate)] if clip.turns else samples
            yield [PlayedTurn(clip, hear_turn(engine, piece, rate, end - cut, channel, options))]


def _sounds(trial: Trial) -> list[CallerLine]:
    each = zip(trial.play.rows, trial.play.clips, trial.sounds, strict=False)
    return [_utterance(trial, clip, sound, row["clip"]) for row, clip, sound in each]


def _improvised(trial: Trial, caller: SimulatedCaller, trace: Trace) -> Iterable[CallerLine]:
    """Each is made once the last has been answered. The goal's expectations hold for none of them alone."""
    goal = replace(trial.play.clips[0], expect=(), expect_calls=None)
    while text := caller.answer("".join(turn.reply for turn in turn_figures(trace.events)[-1:])):
        yield _utterance(trial, replace(goal, text=text), None, f"{goal.goal} {len(caller.said)}")


def _utterance(trial: Trial, clip: Clip, sound: Sound | None, name: str) -> CallerLine:
    setup = trial.play.point.setup
    channel = SimulatedChannel(setup.conditions, f"{setup.settings.sampling.seed} {name} {trial.play.repeat}")
    if setup.types(clip):
        return CallerLine(replace(clip, typed=True), np.zeros(0, np.float32), experiments.RATE, channel)
    samples, rate = sound or _speak(setup.conditions.user_voice, setup.language(clip), clip.text or "")
    samples = overlap.excerpt(clip, samples, rate) if clip.kind else samples
    if trial.noise:
        channel.add_noise(*trial.noise, samples, rate)
    return CallerLine(clip, samples, rate, channel)


@functools.lru_cache(maxsize=128)
def _speak(voice: str | None, language: str, text: str) -> Sound:
    return experiments.synthesise(experiments.user_voice(voice, language), text), experiments.RATE


def _turns(trial: Trial, clip: Clip, samples: Samples, rate: int) -> list[tuple[Span, Row]]:
    """When each of the clip's turns is spoken, in seconds into it, and what its labels say."""
    if clip.typed:
        return [((0.0, 0.0), {"typed": True, "text": experiments.spoken_words(clip.text or "")})]
    if clip.turns and (agent := trial.sounds[-1]):
        return [
            (
                (user.start, user.end),
                {"speech_end": user.end, "text": user.words}
                | ({"agent_premature": real.premature, "agent_latency_ms": real.latency_ms} if real else {}),
            )
            for user, real in place_turns(clip.turns, samples, agent[0], rate)
        ]
    if (end := clip.speech_end) is None:
        end = find_speech_end(samples, rate) if clip.path else experiments.audible_length(samples) / rate
    if end is None:
        raise InputError("no speech was found in it")
    text = clip.text if clip.path else experiments.spoken_words(clip.text or "")
    return [((clip.onset or -LEAD, end), {"speech_end": end, "text": text})]


def _say(
    caller: Caller, clip: Clip, samples: Samples, turns: Sequence[tuple[Span, Row]]
) -> Iterator[list[PlayedTurn]]:
    """Play a clip, and tell the trace who was audible when."""
    session, origin = caller.conversation.session, caller.now + (0.0 if clip.typed else LEAD)
    spans = [(origin + start, origin + end) for (start, end), _ in turns]
    for span in spans:
        session.emit(Audible("user", (span,)))
    (_, end), last = turns[-1]
    playback = caller.send(last["text"]) if clip.typed else caller.take_turn(samples, end)
    for reply in playback.replies:
        session.emit(Audible("reply", tuple(reply.spans), tuple(reply.underruns)))
    failed_at, cause = _first_fault(playback)
    overs = [*(start for start, _ in spans[1:]), math.inf]
    good = [known for (_, known), over in zip(turns, overs, strict=True) if over <= failed_at]
    yield [PlayedTurn(clip, known, playback) for known in good]
    if cause:
        raise ModelError(cause)


def _over_reply(caller: Caller, clip: Clip, samples: Samples, voice: str | None) -> PlayedTurn:
    playback, onset = overlap.talk_over(
        caller, samples, lambda text: resample(*_speak(voice, "en", text), caller.rate)
    )
    if cause := _first_fault(playback)[1]:
        raise ModelError(cause)
    duplex = caller.conversation.session.engine.capabilities.duplex
    return PlayedTurn(
        clip, {"text": clip.text} | overlap.judge_overlap(clip.kind or "", playback, onset, duplex)
    )


def _first_fault(playback: Playback) -> tuple[float, str]:
    """A conversation outlives a failed step, but what is measured after one is not to be trusted.

    A server's error that names no response is the cause only if no reply came.
    """
    faults = ("prefilling failed",) if playback.reply else ("prefilling failed", "the server reports")
    for time, event in zip(playback.times, playback.events, strict=True):
        if isinstance(event, ev.End) and event.reason == "invalid":
            return time, event.detail or "the reply failed"
        if isinstance(event, ev.Notice) and event.message.startswith(faults):
            return time, event.message
    return math.inf, ""
