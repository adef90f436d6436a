"""Measures a run's plays: here, with setups taking turns, or on a cluster."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import groupby

from toolkit.analysis.bench.playing import Play, Trial
from toolkit.analysis.bench.runner import Outcome, Runner
from toolkit.analysis.cluster import Cluster, measure_on
from toolkit.analysis.manifest import Clip
from toolkit.analysis.setups import label
from toolkit.analysis.sweep.plan import rounds
from toolkit.errors import InputError
from toolkit.io.audio_files import read_audio

MAX_FRUITLESS = 2  # replays in a row that find the machine still busy
log = logging.getLogger(__name__)


def measure(plays: list[Play], runner: Runner, cluster: Cluster | None) -> Generator[Outcome, None, None]:
    """Each as it finishes. A play that is played again comes twice."""
    unreadable: list[Outcome] = []
    read_noise = functools.cache(read_audio)

    def trials(plays: Sequence[Play]) -> Iterator[Trial]:
        for play in plays:
            call, noise = play.clips[0], play.point.setup.conditions.noise
            other = None if call.agent else 0 if call.channel else 1
            agent = [Clip(call.name, call.agent or call.path, channel=other)] if call.turns else []
            try:
                sounds = [clip.read() if clip.path else None for clip in (*play.clips, *agent)]
                yield Trial(play, sounds, read_noise(noise) if noise else None)
            except InputError as error:
                unreadable.append(Outcome([row | {"error": str(error)} for row in play.rows]))

    if cluster and plays:
        setups = {play.rows[0]["setup"]: play.point.setup for play in plays}
        unloaded = Runner(runner.load, runner.options)  # the checks may have loaded models into ours
        yield from measure_on(cluster, unloaded, trials(plays), list(setups.values()))
    else:
        for batch in _batches(plays, runner):
            yield from _with_replays(rounds(batch), lambda own: runner.measure(list(trials(own))), runner)
    yield from unreadable


def _batches(plays: Sequence[Play], runner: Runner) -> Iterator[list[Play]]:
    """The plays of as many engines as are loaded at once."""
    batch: list[Play] = []
    for name, (play, *others) in groupby(plays, lambda play: label(play.point.engine)):
        if batch and not runner.has_room(play.point):
            log.warning("%s does not fit beside the other models, so it cannot take turns with them", name)
            yield batch
            batch = []
        batch += [play, *others]
        if any(each.rows[0]["digest"] for each in (play, *others)):  # else no clip can be read
            runner.engine(play.point)
    yield batch


def _with_replays(
    groups: Sequence[list[Play]], play: Callable[[list[Play]], list[Outcome]], runner: Runner
) -> Iterator[Outcome]:
    """Those that other programs disturbed are played once more at the end, when these may have finished."""
    disturbed = []
    for group in groups:
        yield from (outcomes := play(group))
        if runner.options.replay_busy and _count(outcomes, "busy"):
            disturbed.append((group, _count(outcomes, "busy"), _count(outcomes, "error")))
    fruitless = 0
    for group, busy, errors in disturbed:
        log.info("Playing %s again, as other programs took the cores", group[0].rows[0]["clip"])
        outcomes = play(group)
        if _count(outcomes, "busy") <= busy and _count(outcomes, "error") <= errors:
            yield from (
                each._replace(rows=[row | {"replayed": True} for row in each.rows]) for each in outcomes
            )
        fruitless = fruitless + 1 if _count(outcomes, "busy") else 0
        if fruitless == MAX_FRUITLESS:
            break


def _count(outcomes: Sequence[Outcome], column: str) -> int:
    return sum(bool(row.get(column)) for outcome in outcomes for row in outcome.rows)
