"""Finds a sweep's mistakes now, and not hours into it."""

from __future__ import annotations

import gc
import logging
from collections.abc import Sequence

from toolkit.analysis.bench.plan import Play
from toolkit.analysis.bench.runner import Loader, Runner
from toolkit.analysis.experiments import user_voice
from toolkit.analysis.grid import Point, label
from toolkit.errors import require
from toolkit.io.audio_files import read_audio
from toolkit.io.output import make_folder
from toolkit.models.families import FAMILIES, check_options
from toolkit.models.hub import fetch_checkpoint, loading
from toolkit.models.loading import PRESETS
from toolkit.models.options import ROLES, EngineOptions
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
    runner.scorer.check()
    if plays and by_name:
        engines = list({label(play.point.engine): play.point for play in plays}.values())
        for point in engines:
            _check_names(point.setup.models, local)
        if local:
            _try_loading(engines, runner.load)


def _check_conditions(plays: Sequence[Play]) -> None:
    conditions = {play.point.setup.conditions for play in plays}
    noises = {each.noise for each in conditions if each.noise}
    require(noises or all(each.snr is None for each in conditions), "--snr needs --noise")
    for noise in noises:
        require(read_audio(noise)[0].any(), f"the noise in {noise} is silent")
    scripted = [(play.point.setup, clip) for play in plays for clip in play.clips if not clip.path]
    for voice, language in {(s.conditions.user_voice, s.language(clip)) for s, clip in scripted}:
        user_voice(voice, language)


def _check_names(options: EngineOptions, local: bool) -> None:
    """What can be known without loading a model. Models for another machine are not fetched."""
    names = [*PRESETS, *FAMILIES]
    require(options.engine in names, f"there is no engine {options.engine!r}; choose from {', '.join(names)}")
    check_options(options)
    parts = [(role, getattr(options, role)) for role in ROLES]
    for role, given in [*parts, *(("tool", tool) for tool in options.tools)]:
        if not isinstance(given, str) or role == "model" or (role == "llm" and options.llm_url):
            continue
        if is_own(given):
            with loading(given):
                find(given)
        elif local and role in ("asr", "llm"):
            fetch_checkpoint(given, options.trust_remote_code)


def _try_loading(points: Sequence[Point], load: Loader) -> None:
    """Load each swept model, address and part option once. The first engine is about to be loaded anyway."""
    tried = {label({name: value}) for name, value in points[0].engine.items()}
    for point in points[1:]:
        if new := {label({name: value}) for name, value in point.engine.items()} - tried:
            log.info("Checking %s", " ".join(sorted(new)))
            load(point.setup.models)
            gc.collect()
            tried |= new
