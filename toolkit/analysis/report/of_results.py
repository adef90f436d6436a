"""The report's section on the results of a benchmark or a sweep."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from toolkit.analysis import plots
from toolkit.analysis.figures import describe
from toolkit.analysis.report.sections import (
    MAX_ROWS,
    MAX_SETUPS,
    Block,
    Section,
    Side,
    by_turn_block,
    latency_block,
    table,
)
from toolkit.analysis.results import Results, Row, failed_tasks, views
from toolkit.analysis.trace import Trace
from toolkit.analysis.trace.records import Audible
from toolkit.analysis.trace.replies import join_sound
from toolkit.errors import InputError, require

MAX_AUDIBLE = 50  # failed conversations whose sound is in the page


def results_section(name: str, results: Results) -> Section:
    tiles = {"Setups": len(results.setups), "Plays": len(results.rows), "Failed": len(results.errors)}
    failed = [(row["clip"], row["setup"], row["error"]) for row in results.errors]
    blocks = _measured(results) if results.figures else []
    for number, turns in enumerate(failed_tasks(results)[:MAX_ROWS]):
        blocks.append(_failure(turns, audible=number < MAX_AUDIBLE))
    blocks += table("Failed plays", ("Clip", "Setup", "Error"), failed)
    return Section(name, blocks, tiles, results.meta, results.notes)


def _failure(turns: Sequence[Row], audible: bool) -> Block:
    title, rows, note = views.conversation(turns)
    path, sides = turns[0].get("trace"), list[Side]()
    try:
        require(path, "Measure with --traces to hear it.")
        require(audible, f"Its sound is in {path}.")
        require(os.path.isfile(str(path)), f"Its sound was in {path}, which is gone.")  # noqa: PTH113
        events = Trace.load(str(path)).events
    except InputError as error:
        return Block(title, f"{note} {error}".strip(), rows=rows)
    starts = [n for n, event in enumerate(events) if isinstance(event, Audible) and event.side == "user"]
    for number, (start, stop) in enumerate(pairwise([*starts, len(events)]), 1):
        for who, side in (("User", "user"), ("Agent", "reply")):
            if len((sound := join_sound(events[start:stop], side))[0]):
                sides.append((who, f"turn {number}", sound))
    return Block(title, note, rows=rows, sides=sides)


def _measured(results: Results) -> list[Block]:
    objectives, front = results.objectives, results.pareto()
    setups = list(front.sort_values(objectives[:1])["setup"])[:MAX_SETUPS]
    shown = Results([row for row in results.rows if row["setup"] in setups], results.meta)
    blocks = [*Block.of(views.headline(results)), *Block.of(views.differences(results))]
    costs = [describe(name) for name in objectives[1:] if front[name].any()]
    if len(front) > 1 and costs and objectives[0] == "latency_ms":
        drawn = {
            f"{cost.heading} against latency": partial(plots.trade_off, front, y=cost.name) for cost in costs
        }
        blocks.append(Block("Latency against quality", "Each front is for its own two figures.", drawn))
    if "latency_ms" in results.figures:
        note = f"The {MAX_SETUPS} best setups." if len(setups) < len(front) else ""
        blocks.append(
            latency_block({s: [row for row in shown.rows if row["setup"] == s] for s in setups}, note)
        )
    if "wait_ms" in results.figures:
        drawn = {"Cut-ins against waiting": partial(plots.cut_in_curve, shown.curve())}
        blocks += Block.of(views.curve(shown), drawn)
    return [*blocks, *by_turn_block(shown, shown.rows), *Block.of(views.every_figure(shown))]
