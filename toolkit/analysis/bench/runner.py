"""Holds the engines, and lets several setups take turns on one conversation."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import psutil

from toolkit.analysis.bench.contention import CpuTimes
from toolkit.analysis.bench.options import BenchOptions
from toolkit.analysis.bench.playing import PlayedTurn, Sound, Trial, judge_silences, play
from toolkit.analysis.bench.rows import turn_rows
from toolkit.analysis.bench.simulated_caller import SimulatedCaller, load_caller
from toolkit.analysis.bench.tasks import judge_task
from toolkit.analysis.conditions import Conditions
from toolkit.analysis.results import Row
from toolkit.analysis.setups import Point, label
from toolkit.analysis.trace import Trace, hardware
from toolkit.engine import Engine
from toolkit.errors import ToolkitError
from toolkit.models.options import EngineOptions
from toolkit.models.runtime import thread_budget
from toolkit.redaction import public, redact

Loader: TypeAlias = Callable[[EngineOptions], Engine]

MAX_HELD = 6 * 2**30  # bytes of engines beside which another is loaded; a container's limit is not known


class Outcome(NamedTuple):
    rows: list[Row]
    trace: Trace | None = None  # if it was asked for, or if an agent failed at its task
    output: Sound | None = None  # the system's side of a clip that has a place for it
    unloaded: ToolkitError | None = None  # why nothing could be played


@dataclass
class Runner:
    load: Loader
    options: BenchOptions
    shares_memory: bool = False  # with other workers, so it holds one engine at a time
    _engines: dict[str, Engine | ToolkitError] = field(default_factory=dict)
    _callers: dict[str, Any] = field(default_factory=dict)
    _held: int = 0  # bytes that they take
    _rounds: int = 0

    def has_room(self, point: Point) -> bool:
        """Whether its engine can be had without letting go of the others."""
        if not self._engines or label(point.engine) in self._engines:
            return True
        small = self._held <= min(MAX_HELD, psutil.virtual_memory().available / 2)
        return small and not (self.shares_memory or _uses_gpu())

    def engine(self, point: Point) -> Engine | ToolkitError:
        if not self.has_room(point):
            self._engines, self._held = {}, 0
            gc.collect()
        if (name := label(point.engine)) not in self._engines:
            point.setup.models.remember_secrets()  # this may be a worker's process
            before = psutil.Process().memory_info().rss
            try:
                self._engines[name] = self.load(point.setup.models)
            except ToolkitError as error:
                self._engines[name] = error
            self._held += max(0, psutil.Process().memory_info().rss - before)
        return self._engines[name]

    def caller_model(self, conditions: Conditions) -> Any:
        given, url = conditions.user_llm, conditions.user_llm_url
        if (name := f"{given if isinstance(given, str) else id(given)} {url}") not in self._callers:
            self._callers[name] = load_caller(given, url)
        return self._callers[name]

    def measure(self, trials: Sequence[Trial]) -> list[Outcome]:
        """Play them turn by turn, in alternating order, so that a slow minute hits them alike."""
        engines, runs = [self.engine(trial.play.point) for trial in trials], []
        with ExitStack() as stack:
            for trial, engine in zip(trials, engines, strict=True):
                if isinstance(engine, Engine):
                    runs.append(stack.enter_context(closing(_Run(engine, trial, self))))
            while waiting := [run for run in runs if not run.over]:
                for run in waiting[:: -1 if self._rounds % 2 else 1]:
                    run.advance()
                self._rounds += 1
        unloaded = [Outcome([], unloaded=error) for error in engines if isinstance(error, ToolkitError)]
        return [run.outcome() for run in runs] + unloaded


class _Run:
    """One trial in progress."""

    def __init__(self, engine: Engine, trial: Trial, runner: Runner) -> None:
        options, (clip, *_), setup = runner.options, trial.play.clips, trial.play.point.setup
        self._engine, self._trial, self._options, self._trace = engine, trial, options, Trace()
        self._caller = (
            SimulatedCaller(clip, setup, trial.play.repeat, runner.caller_model) if clip.goal else None
        )
        self._steps = (
            judge_silences(engine, trial)
            if options.curve
            else play(engine, trial, options, self._trace, self._caller)
        )
        self._turns: list[PlayedTurn] = []
        self._fault: Exception | None = None

    @property
    def over(self) -> bool:
        whole = self._caller.ended if self._caller else len(self._turns) == len(self._trial.play.rows)
        return bool(self._fault or whole)

    def advance(self) -> None:
        """Play the next clip. A server or a duplex model cannot be left waiting, so it hears them all."""
        can, before = self._engine.capabilities, CpuTimes.now()
        try:
            played = next(self._steps, [])
        except Exception as error:
            self._fault, played = error, []
        served = can.remote or can.endpoint or self._trial.play.point.setup.conditions.user_llm_url
        watched = not (served or self._options.curve)  # a server may be the other program
        busy = {"busy": True} if watched and CpuTimes.now().busy_since(before) else {}
        self._turns += [turn._replace(known=turn.known | busy) for turn in played]
        if self.over:
            self.close()
        elif can.remote or can.duplex:
            self.advance()

    def close(self) -> None:
        self._steps.close()

    def outcome(self) -> Outcome:
        """Replies are scored only now, so that scoring delays no turn. A fault ends the good rows."""
        (rows, point, clips), good, fault = self._trial.play, [], self._fault
        facts = {"models": public(self._engine.info), "machine": machine()}
        rows = [row | facts for row in rows]
        if self._caller:
            rows = self._caller.rows(rows[0], len(self._turns) + bool(fault))
        try:
            measured = turn_rows(self._turns, self._trace, self._engine, point.setup, self._options)
            for row, figures in zip(rows, measured, strict=False):
                good.append(row | {name: _rounded(value) for name, value in figures.items()})
            if not (fault or self._options.curve):
                good[-1] |= judge_task(clips, good, point.setup.language(clips[0]))
        except Exception as error:
            fault, good = error, good[: len(rows) - 1]
        cause, output = (" ".join(redact(str(fault)).split()) or type(fault).__name__) if fault else "", None
        if (
            good
            and clips[0].output
            and (playback := self._turns[0].playback)
            and (said := self._trial.sounds[0])
        ):
            output = playback.sound(len(said[0]) / said[1])
        wrong = any(clip.expect_calls is not None for clip in clips) and not (
            good and good[-1].get("task_right")
        )
        trace = self._trace if good and (self._options.traces or wrong) else None
        return Outcome(good + failed(rows[len(good) :], cause).rows, trace, output)


def failed(rows: Sequence[Row], cause: str) -> Outcome:
    """The turns after a failed one would have another history."""
    return Outcome(
        [row | {"error": f"after a failed turn: {cause}" if n else cause} for n, row in enumerate(rows)]
    )


def machine() -> dict[str, Any]:
    """What a timing depends on, beside the settings."""
    return {"processor": hardware()["processor"], "threads": thread_budget()}


def _uses_gpu() -> bool:
    """Then the memory that matters is not the one that is watched."""
    torch = sys.modules.get("torch")
    return bool(torch and torch.accelerator.is_available())


def _rounded(value: Any) -> Any:
    """Else an underrun of 1e-13 ms could decide the Pareto front."""
    return round(value, 6) if isinstance(value, float) else value
