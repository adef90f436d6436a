"""One play of one clip, as a row of figures."""

from __future__ import annotations

import gc
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from toolkit import events as ev
from toolkit.analysis import quality
from toolkit.analysis.grid import Setup
from toolkit.analysis.latency import turn_figures
from toolkit.analysis.manifest import Clip
from toolkit.analysis.replay import Playback, find_speech_end, replay, replay_clock
from toolkit.analysis.results import Row
from toolkit.analysis.trace import Trace, hardware
from toolkit.conversation import Conversation
from toolkit.engine import Engine
from toolkit.errors import ModelError, require
from toolkit.events import Samples
from toolkit.models.options import EngineOptions
from toolkit.models.runtime import thread_budget
from toolkit.session import StreamingSession

Loader: TypeAlias = Callable[[EngineOptions], Engine]

OF_THE_ANSWER = (
    "first_token_ms",
    "first_audio_ms",
    "token_gap_ms",
    "real_time_factor",
    "tokens",
    "reply_seconds",
    "prefilled_tokens",
    "context_tokens",
    "context_bytes",
)
OF_ALL_TURNS = ("retractions", "wasted_tokens", "wasted_ms")


@dataclass(frozen=True)
class Job:
    """All that a worker needs. It carries the audio, so that workers need not share a disk."""

    row: Row  # what the play is known by
    setup: Setup
    clip: Clip
    samples: Samples = field(repr=False)
    rate: int


class Outcome(NamedTuple):
    row: Row
    trace: Trace | None = None


@dataclass
class Meter:
    """Measures jobs one by one, and holds one engine at a time."""

    load: Loader
    real_time: bool = False
    judge: str | None = None
    keep_traces: bool = False
    _loaded: tuple[EngineOptions, Engine] | None = None

    def measure(self, job: Job) -> Outcome:
        """A model that cannot be loaded raises. Any other fault is the row's `error`."""
        engine = self._engine(job.setup.models)
        row = {**job.row, "models": dict(engine.info), "machine": machine()}
        try:
            figures, trace = self._play(engine, job)
        except Exception as error:
            return Outcome({**row, "error": " ".join(str(error).split()) or type(error).__name__})
        # Without rounding, an underrun of 1e-13 ms could decide the Pareto front.
        row |= {name: round(v, 6) if isinstance(v, float) else v for name, v in figures.items()}
        return Outcome(row, trace if self.keep_traces else None)

    def _engine(self, options: EngineOptions) -> Engine:
        if self._loaded is None or self._loaded[0] != options:
            self._loaded = None
            gc.collect()  # two engines may not fit at once
            if self.judge:
                quality.transcribe(np.zeros(1600, np.float32), 16_000, self.judge)
            self._loaded = options, self.load(options)
        return self._loaded[1]

    def _play(self, engine: Engine, job: Job) -> tuple[Row, Trace]:
        end = find_speech_end(job.samples, job.rate) if job.clip.speech_end is None else job.clip.speech_end
        require(end is not None, "no speech was found in it")
        with StreamingSession(
            engine, job.setup.settings, clock=replay_clock(engine, self.real_time)
        ) as session:
            trace = Trace.record(session, audio=self.keep_traces)
            playback = replay(Conversation(session, job.setup.turn_taking), job.samples, job.rate, end)
        for event in playback.events:
            if isinstance(event, ev.End) and event.reason == "invalid":
                raise ModelError(event.detail or "the reply failed")
        reply = "".join(event.text for event in playback.reply if isinstance(event, ev.Text))
        responded = playback.answered or playback.premature or (job.setup.settings.mode == "text" and reply)
        row: Row = {
            "speech_end": end,
            "text": job.clip.text,
            "transcript": playback.transcript,
            "reply": reply,
            "latency_ms": None if playback.latency is None else 1000 * playback.latency,
            "premature": playback.premature,
            "missed": not responded,
            "underrun_ms": 1000 * playback.underrun if playback.answered else None,
        }
        transcribes = playback.transcript or not (engine.duplex or playback.reply)
        if job.clip.text and transcribes:
            row |= _errors(quality.word_error(job.clip.text, playback.transcript), "word_error", "words")
        return row | _turn_figures(trace) | self._intelligibility(reply, playback), trace

    def _intelligibility(self, reply: str, playback: Playback) -> Row:
        audio = [event for event in playback.reply if isinstance(event, ev.Audio)]
        if not (self.judge and reply and audio):
            return {}
        speech = np.concatenate([event.samples for event in audio])
        errors = quality.intelligibility(reply, speech, audio[0].rate, self.judge)
        return _errors(errors, "reply_word_error", "reply_words")


def machine() -> dict[str, Any]:
    """What a timing depends on, beside the settings."""
    return {"processor": hardware()["processor"], "threads": thread_budget()}


def _errors(errors: quality.ErrorRate, name: str, weight: str) -> Row:
    return {name: errors.rate, weight: max(1, sum(errors.lengths))}


def _turn_figures(trace: Trace) -> Row:
    turns = turn_figures(trace.events)
    row: Row = {name: sum(getattr(turn, name) for turn in turns) for name in OF_ALL_TURNS}
    if answers := [turn for turn in turns if turn.reply or turn.reply_seconds]:
        answer = next((turn for turn in reversed(answers) if turn.latency_ms is not None), answers[-1])
        row |= {name: getattr(answer, name) for name in OF_THE_ANSWER}
        row |= {f"{stage}_stage_ms": ms for stage, ms in answer.stages.items()}
    return row
