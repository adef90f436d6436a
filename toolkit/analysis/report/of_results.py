"""The report's section on the results of a benchmark or a sweep."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from toolkit.analysis import plots
from toolkit.analysis.latency import STAGES, mean_stages
from toolkit.analysis.plots.style import heading
from toolkit.analysis.report.sections import (
    MAX_ROWS,
    MAX_SETUPS,
    Block,
    Section,
    by_turn_block,
    latency_block,
    table,
)
from toolkit.analysis.results import Results
from toolkit.analysis.tables import cell


def results_section(name: str, results: Results) -> Section:
    tiles = {"Setups": len(results.setups), "Plays": len(results.rows), "Failed": len(results.errors)}
    failed = [(row["clip"], row["setup"], row["error"]) for row in results.errors]
    blocks = _measured(results) if results.figures else []
    blocks += table("Failed plays", ("Clip", "Setup", "Error"), failed)
    return Section(name, blocks, tiles, results.meta, results.meta.get("notes") or ())


def _measured(results: Results) -> list[Block]:
    objectives = results.objectives or ["latency_ms"]
    front = results.pareto(objectives).sort_values(objectives[0])
    setups = list(front["setup"])[:MAX_SETUPS]
    shown = Results([row for row in results.rows if row["setup"] in setups], results.meta)
    note = f"The first {MAX_SETUPS} setups of the headline table." if len(setups) < len(front) else ""
    rows = [
        [row["setup"], *(_interval(n, row[n], row[f"{n}_low"], row[f"{n}_high"]) for n in objectives)]
        + ([row["pareto"]] if len(front) > 1 else [])
        for row in front.to_dict("records")[:MAX_ROWS]
    ]
    header = ["Setup", *(heading(name)[0] for name in objectives), "Pareto front"][: len(rows[0])]
    legend = "Latency is the median. Brackets hold 95% intervals."
    blocks = [Block("Headline figures", legend, rows=[header, *rows])]
    costs = [name for name in objectives[1:] if front[name].any()]
    if len(front) > 1 and objectives[0] == "latency_ms" and costs:
        drawn = {f"{heading(n)[0]} against latency": partial(plots.trade_off, front, y=n) for n in costs}
        blocks.append(Block("Latency against quality", "Each front is for its own two figures.", drawn))
    plays = {setup: [row for row in shown.rows if row["setup"] == setup] for setup in setups}
    latencies = {setup: [row.get("latency_ms") for row in rows] for setup, rows in plays.items()}
    stages = {setup: mean_stages(map(_stages, rows)) for setup, rows in plays.items()}
    if "latency_ms" in results.figures:
        blocks.append(latency_block(latencies, stages, note))
    if "wait_ms" in results.figures:
        blocks.append(_curve(shown))
    return [*blocks, *by_turn_block(shown, shown.rows), *_pairs(shown, objectives), _summary(shown, note)]


def _curve(results: Results) -> Block:
    curve = results.curve()
    header = (
        "Judge",
        "Least patience (s)",
        "Most (s)",
        "Turns cut in on (%)",
        "Mean wait (ms)",
        "p50",
        "p90",
    )
    rows = curve.assign(premature=100 * curve["premature"]).itertuples(index=False)
    drawn = {"Cut-ins against waiting": partial(plots.cut_in_curve, curve)}
    return Block("Cut-ins against waiting time", "Replayed at each patience.", drawn, [header, *rows])


def _stages(row: Mapping[str, Any]) -> dict[str, float]:
    return {stage: ms for stage in STAGES if (ms := row.get(f"{stage}_stage_ms")) is not None}


def _pairs(results: Results, objectives: Sequence[str]) -> list[Block]:
    rows = [
        (row["first"], row["second"], heading(row["figure"])[0], _estimate(row))
        for row in results.compare(objectives).to_dict("records")
        if row["clear"]
    ]
    note = "Setups that differ in one option, on the same clips, where the interval excludes 0."
    header = [("First", "Second", "Figure", "Second less first")] if rows else []
    block = Block("Clear differences", note if rows else f"{note} There are none.", rows=[*header, *rows])
    return [block] if len(results.setups) > 1 else []


def _summary(results: Results, note: str) -> Block:
    cells: dict[tuple[str, str], list[str]] = defaultdict(list)
    for row in results.summary().to_dict("records"):
        cells[row["figure"], row["statistic"]].append(_estimate(row))
    rows = [(f"{heading(name)[0]}, {statistic}", *values) for (name, statistic), values in cells.items()]
    return Block("Every figure", note, rows=[("Figure", *results.setups), *rows])


def _estimate(row: Mapping[str, Any]) -> str:
    return _interval(row["figure"], row["value"], row["low"], row["high"])


def _interval(figure: str, value: float, low: float, high: float) -> str:
    middle, *ends = (cell(heading(figure)[1] * number) for number in (value, low, high))
    return middle if math.isnan(low) else f"{middle}\u00a0[{ends[0]},\u00a0{ends[1]}]"
