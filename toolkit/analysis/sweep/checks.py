"""Finds a sweep's mistakes now, and not hours into it."""

from __future__ import annotations

import logging
from collections.abc import Sequence

import numpy as np

from toolkit.analysis.bench.options import BenchOptions
from toolkit.analysis.bench.playing import Play
from toolkit.analysis.bench.runner import Runner
from toolkit.analysis.bench.scoring import check_scoring
from toolkit.analysis.bench.tasks import check_expected
from toolkit.analysis.experiments import user_voice
from toolkit.analysis.quality import transcribe
from toolkit.analysis.setups import Point, label
from toolkit.analysis.user_code import own_parts
from toolkit.errors import ToolkitError, require
from toolkit.generation.tools import Tool
from toolkit.io.audio_files import read_audio
from toolkit.io.output import make_folder
from toolkit.models.families import FAMILIES, check_options
from toolkit.models.hub import fetch_checkpoint, loading
from toolkit.models.llm.loading import load_tools
from toolkit.models.loading import PRESETS
from toolkit.models.options import EngineOptions
from toolkit.models.parts import find, is_own

log = logging.getLogger(__name__)


def check_plays(plays: Sequence[Play], runner: Runner, local: bool, by_name: bool) -> None:
    """Models are checked only if they are loaded `by_name`, and fetched only for a `local` run."""
    options, clips = runner.options, [clip for play in plays for clip in play.clips]
    if options.traces:
        make_folder(options.traces)
    if options.curve:
        require(
            not any(clip.kind for clip in clips), "--curve needs turns, and rows with a kind are not turns"
        )
    _check_conditions(plays)
    check_scoring(options)
    if plays and local and (asr := options.intelligibility_asr):
        transcribe(np.zeros(1600, np.float32), 16_000, asr, plays[0].point.setup.language(clips[0]))
    if plays and by_name:
        engines = list({label(play.point.engine): play.point for play in plays}.values())
        for point in engines:
            _check_names(point.setup.models, local)
        if local:
            _try_loading(engines, runner)


def check_tasks(plays: Sequence[Play], runner: Runner, local: bool, by_name: bool) -> None:
    """Typed turns, goals and expectations. A tool need be known to only one of the setups."""
    for _, (_, setup), clips in plays:
        for clip in clips:
            if clip.goal or setup.types(clip):
                plain = (clip.goal or clip.text) and not (clip.kind or clip.turns)
                require(plain, f"{clip.place}: only a turn with text can be typed")
                require(not runner.options.curve, f"{clip.place}: --curve takes no typed turn or goal")
            if clip.goal and not clip.script:
                named = setup.conditions.user_llm or setup.conditions.user_llm_url
                require(
                    named, f"{clip.place}: a goal needs a caller's model; give --user-llm or --user-llm-url"
                )
                if local:
                    runner.caller_model(setup.conditions)
    if expecting := {clip.name: clip for play in plays for clip in play.clips if clip.expect_calls}:
        tools: list[Tool] = []
        for point in {label(play.point.engine): play.point for play in plays}.values():
            if by_name or not local:
                tools += load_tools(point.setup.models.tools)
            elif isinstance(engine := runner.engine(point), ToolkitError):
                raise engine
            else:
                tools += engine.tools
        for clip in expecting.values():
            check_expected(clip, tools)


def provided(plays: Sequence[Play], options: BenchOptions) -> set[str]:
    """The options that are set and the columns that are filled, of those that figures may need."""
    values = [vars(options) | {"repeats": options.repeats > 1}]
    for clip in (clip for play in plays for clip in play.clips):
        values.append(vars(clip) | {"words": clip.turns, "expect_calls": clip.expect_calls is not None})
        values.append({"text": clip.goal})
    return {name for each in values for name, value in each.items() if value}


def _check_conditions(plays: Sequence[Play]) -> None:
    conditions = [play.point.setup.conditions for play in plays]
    noises = {each.noise for each in conditions if each.noise}
    require(noises or all(each.snr is None for each in conditions), "--snr needs --noise")
    for noise in noises:
        require(read_audio(noise)[0].any(), f"the noise in {noise} is silent")
    scripted = [(play.point.setup, clip) for play in plays for clip in play.clips if not clip.path]
    for voice, language in {
        (s.conditions.user_voice, s.language(clip)) for s, clip in scripted if not s.types(clip)
    }:
        user_voice(voice, language)


def _check_names(options: EngineOptions, local: bool) -> None:
    """What can be known without loading a model. Models for another machine are not fetched."""
    names = [*PRESETS, *FAMILIES]
    require(options.engine in names, f"there is no engine {options.engine!r}; choose from {', '.join(names)}")
    check_options(options)
    for given in own_parts(options):
        if isinstance(given, str):
            with loading(given):
                find(given)
    for given in (options.asr, None if options.llm_url else options.llm):
        if local and isinstance(given, str) and not is_own(given):
            fetch_checkpoint(given, options.trust_remote_code)


def _try_loading(points: Sequence[Point], runner: Runner) -> None:
    """Load each swept model, address and part option once. The first engine is about to be loaded anyway."""
    tried = {label({name: value}) for name, value in points[0].engine.items()}
    for point in points[1:]:
        if new := {label({name: value}) for name, value in point.engine.items()} - tried:
            log.info("Checking %s", " ".join(sorted(new)))
            if isinstance(error := runner.engine(point), ToolkitError):
                raise error
            tried |= new
