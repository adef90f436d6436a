"""Response latency and quality over a set of clips."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from toolkit.models.options import DEFAULT_ENGINE, EngineOptions

if TYPE_CHECKING:  # the command line reads `options` before it may load anything slow
    from toolkit.analysis.bench.options import BenchOptions
    from toolkit.analysis.bench.runner import Loader
    from toolkit.analysis.conditions import Conditions
    from toolkit.analysis.gates import Gates
    from toolkit.analysis.manifest import Clip
    from toolkit.analysis.progress import Progress
    from toolkit.analysis.results import Results
    from toolkit.engine import Engine
    from toolkit.generation.chat import Settings
    from toolkit.io.output import PathLike
    from toolkit.turn_taking import TurnTaking


def bench(
    clips: PathLike | Iterable[Clip],
    engine: Engine | EngineOptions | str = DEFAULT_ENGINE,
    settings: Settings | None = None,
    turn_taking: TurnTaking | None = None,
    *,
    options: BenchOptions | None = None,
    out: PathLike | None = None,
    load: Loader | None = None,
    progress: Progress | None = None,
    conditions: Conditions | None = None,
    gates: Gates | None = None,
) -> Results:
    """Play clips and conversations to an engine, hands-free. This is a `sweep` over nothing."""
    from toolkit.analysis.sweep import sweep

    return sweep(
        clips,
        {},
        engine,
        settings,
        turn_taking,
        options=options,
        out=out,
        load=load,
        progress=progress,
        conditions=conditions,
        gates=gates,
    )
