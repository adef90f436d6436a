"""Plays one conversation to an engine, and gives a row for each of its turns."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from toolkit.analysis import experiments
from toolkit.analysis.bench import calls, overlap
from toolkit.analysis.bench.options import BenchOptions
from toolkit.analysis.bench.plan import Play
from toolkit.analysis.bench.rows import PlayedTurn, raise_faults, take_figures
from toolkit.analysis.bench.scoring import Scorer
from toolkit.analysis.conditions import SimulatedChannel
from toolkit.analysis.grid import Setup
from toolkit.analysis.manifest import Clip
from toolkit.analysis.replay import LEAD, Caller, find_speech_end, replay_clock
from toolkit.analysis.results import Row
from toolkit.analysis.trace import Trace, hardware
from toolkit.conversation import Conversation
from toolkit.engine import Engine
from toolkit.errors import InputError, ToolkitError
from toolkit.events import Samples
from toolkit.generation.chat import Settings
from toolkit.models.options import EngineOptions
from toolkit.models.runtime import thread_budget
from toolkit.redaction import public, redact
from toolkit.session import StreamingSession
from toolkit.streams.audio import resample

Loader: TypeAlias = Callable[[EngineOptions], Engine]
Sound: TypeAlias = tuple[Samples, int]

TAIL = 0.3  # seconds of a call that are kept after a turn that is cut out of it


@dataclass(frozen=True)
class Trial:
    """All that a worker needs. It carries the audio, so that workers need not share a disk."""

    play: Play
    sounds: Sequence[Sound | None] = field(repr=False)  # of each clip that has one; a call adds its agent's
    noise: Sound | None = field(default=None, repr=False)


class Outcome(NamedTuple):
    rows: list[Row]
    trace: Trace | None = None
    output: Sound | None = None  # the system's side of a clip that has a place for it
    unloaded: ToolkitError | None = None  # why nothing could be played


@dataclass
class Runner:
    """Measures trials one by one, and holds one engine at a time."""

    load: Loader
    options: BenchOptions
    _loaded: tuple[Row, Engine | ToolkitError] | None = None

    @property
    def scorer(self) -> Scorer:
        return Scorer(self.options.judge, self.options.naturalness, self.options.score)

    def measure(self, trial: Trial) -> Outcome:
        """A fault is the `error` of its turn, and of those after it."""
        (rows, _, clips), engine = trial.play, self._engine(trial.play)
        if isinstance(engine, ToolkitError):
            return Outcome([], unloaded=engine)
        trace, takes, measured, fault = Trace(), list[PlayedTurn](), [], None
        try:
            for figures in (
                self._judge(engine, trial)
                if self.options.curve
                else self._figures(engine, trial, trace, takes)
            ):
                measured.append({name: _rounded(value) for name, value in figures.items()})
        except Exception as error:
            fault = error
        rows = [row | {"models": public(engine.info), "machine": machine()} for row in rows]
        good = [row | figures for row, figures in zip(rows, measured, strict=False)]
        cause = " ".join(redact(str(fault)).split()) or type(fault).__name__
        sound = trial.sounds[0] if clips[0].output and good and takes else None
        return Outcome(
            good + failed(rows[len(good) :], cause).rows,
            trace if self.options.traces and good else None,
            takes[0].playback.sound(len(sound[0]) / sound[1]) if sound else None,
        )

    def _engine(self, play: Play) -> Engine | ToolkitError:
        if self._loaded is None or self._loaded[0] != play.point.engine:
            self._loaded = None
            gc.collect()  # two engines may not fit at once
            play.point.setup.models.remember_secrets()  # this may be a worker's process
            self.scorer.warm(play.point.setup.language(play.clips[0]))
            try:
                self._loaded = play.point.engine, self.load(play.point.setup.models)
            except ToolkitError as error:
                self._loaded = play.point.engine, error
        return self._loaded[1]

    def _figures(self, engine: Engine, trial: Trial, trace: Trace, takes: list[PlayedTurn]) -> Iterator[Row]:
        """Replies are scored once the conversation is over, so that scoring delays no turn."""
        try:
            for take in self._play(engine, trial, trace):
                takes.append(take)
        except Exception as error:
            fault: Exception | None = error
        else:
            fault = None
        if trial.play.clips[0].kind:
            yield from (take.known for take in takes)
        else:
            yield from take_figures(takes, trace.events, engine, trial.play.point.setup, self.scorer)
        if fault:
            raise fault

    def _judge(self, engine: Engine, trial: Trial) -> Iterator[Row]:
        """Each turn is heard on its own, also one from a conversation or a call."""
        from toolkit.analysis.bench.curve import hear_turn  # it loads pandas

        for clip, samples, rate, line in self._sounds(trial):
            if clip.turns and (agent := trial.sounds[-1]):
                turns = calls.place_turns(clip.turns, samples, agent[0], rate)
                spans = [(max(0.0, turn.start - LEAD), turn.end) for turn in turns]
                pieces = [(samples[int(a * rate) : int((b + TAIL) * rate)], b - a) for a, b in spans]
            else:
                pieces = [(samples, _speech_end(clip, samples, rate))]
            for piece, end in pieces:
                yield hear_turn(engine, piece, rate, end, line, trial.play.point.setup.turn_taking)

    def _sounds(self, trial: Trial) -> list[tuple[Clip, Samples, int, SimulatedChannel]]:
        """What the user says in each clip, and the line that carries it."""
        (rows, (_, setup), clips), found = trial.play, []
        for row, clip, sound in zip(rows, clips, trial.sounds, strict=False):
            samples, rate = sound or _speak(setup, setup.language(clip), clip.text or "")
            samples = overlap.excerpt(clip, samples, rate) if clip.kind else samples
            line = SimulatedChannel(
                setup.conditions, f"{setup.settings.sampling.seed} {row['clip']} {row['repeat']}"
            )
            if trial.noise:
                line.add_noise(*trial.noise, samples, rate)
            found.append((clip, samples, rate, line))
        return found

    def _play(self, engine: Engine, trial: Trial, trace: Trace) -> Iterator[PlayedTurn]:
        setup, sounds = trial.play.point.setup, self._sounds(trial)
        settings, speak = setup.settings, partial(_speak, setup, "en")
        if trial.play.clips[0].kind and settings.system == Settings.system:
            settings = replace(settings, system=overlap.STORYTELLER)
        with StreamingSession(
            engine, settings, clock=replay_clock(engine, self.options.real_time)
        ) as session:
            recorded = Trace.record(session, audio=bool(self.options.traces))
            trace.events, trace.meta = recorded.events, recorded.meta
            conversation = Conversation(session, setup.turn_taking)
            for clip, samples, rate, line in sounds:
                caller = Caller(conversation, rate, self.options.real_time, line)
                caller.hear_greeting()
                if clip.kind:
                    yield _over_reply(caller, clip, samples, speak)
                elif clip.turns and (agent := trial.sounds[-1]):
                    yield from _call(caller, clip, samples, agent[0])
                else:
                    yield (take := _turn(caller, clip, samples))
                    raise_faults(take.playback.events)


def failed(rows: Sequence[Row], cause: str) -> Outcome:
    """The turns after a failed one would have another history."""
    return Outcome(
        [row | {"error": f"after a failed turn: {cause}" if n else cause} for n, row in enumerate(rows)]
    )


def machine() -> dict[str, Any]:
    """What a timing depends on, beside the settings."""
    return {"processor": hardware()["processor"], "threads": thread_budget()}


def _speak(setup: Setup, language: str, text: str) -> Sound:
    voice = experiments.user_voice(setup.conditions.user_voice, language)
    return experiments.synthesise(voice, text), experiments.RATE


def _speech_end(clip: Clip, samples: Samples, rate: int) -> float:
    if (end := clip.speech_end) is None:
        end = find_speech_end(samples, rate) if clip.path else experiments.audible_length(samples) / rate
    if end is None:
        raise InputError("no speech was found in it")
    return end


def _turn(caller: Caller, clip: Clip, samples: Samples) -> PlayedTurn:
    end = _speech_end(clip, samples, caller.rate)
    text = clip.text if clip.path else experiments.spoken_words(clip.text or "")
    return PlayedTurn(clip, caller.take_turn(samples, end), {"speech_end": end, "text": text})


def _call(caller: Caller, clip: Clip, samples: Samples, agent: Samples) -> Iterator[PlayedTurn]:
    turns = calls.place_turns(clip.turns, samples, agent, caller.rate)
    call = caller.take_turn(samples, turns[-1].end)
    for turn, playback in zip(turns, calls.split_call(call, turns), strict=True):
        yield PlayedTurn(clip, playback, turn.figures)


def _over_reply(caller: Caller, clip: Clip, samples: Samples, speak: Callable[[str], Sound]) -> PlayedTurn:
    playback, onset = overlap.talk_over(caller, samples, lambda text: resample(*speak(text), caller.rate))
    raise_faults(playback.events)
    duplex = caller.conversation.session.engine.capabilities.duplex
    return PlayedTurn(
        clip, playback, {"text": clip.text} | overlap.judge_overlap(clip.kind or "", playback, onset, duplex)
    )


def _rounded(value: Any) -> Any:
    """Else an underrun of 1e-13 ms could decide the Pareto front."""
    return round(value, 6) if isinstance(value, float) else value
