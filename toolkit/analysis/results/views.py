"""The tables of a set of results, built once for the terminal, HTML, Markdown and LaTeX."""

from __future__ import annotations

import math
from collections.abc import Callable

from toolkit.analysis.figures import FIGURES, Figure, describe
from toolkit.analysis.results import Results
from toolkit.analysis.results.statistics import MIN_UNITS
from toolkit.analysis.tables import Table, cell

Heading = Callable[[Figure], str]

INTERVALS = (
    f"Brackets hold 95% intervals, which need {MIN_UNITS} conversations, calls, speakers or single clips."
)


def in_words(figure: Figure) -> str:
    return figure.heading


def by_name(figure: Figure) -> str:
    """As flags and columns have it."""
    return figure.with_unit(figure.name) if figure.scale != 1 else figure.name


def headline(results: Results, heading: Heading = in_words) -> Table:
    figures, several = [describe(name) for name in results.objectives], len(results.setups) > 1
    rows: list[list[object]] = [["Setup", *map(heading, figures), *["Pareto front"] * several]]
    for row in results.pareto().to_dict("records"):
        cells = (_interval(f, row[f.name], row[f"{f.name}_low"], row[f"{f.name}_high"]) for f in figures)
        rows.append([row["setup"], *cells, *[row["pareto"]] * several])
    return Table("Headline figures", rows, " ".join(["Latency is the median.", INTERVALS, *results.notes]))


def differences(results: Results, heading: Heading = in_words) -> Table:
    """Without rows if no two setups differ in one option."""
    figures, rows = [describe(name) for name in results.objectives], []
    for pair, own in results.compare().groupby(["first", "second"], sort=False):
        cells = (
            _interval(figure, row.value, row.low, row.high, signed=True) + "*" * row.clear
            for figure, row in zip(figures, own.itertuples(), strict=True)
        )
        rows.append([*pair, *cells])
    how = "on other calls" if results.recorded else "on the same clips; for latency, the median change"
    note = (
        f"The second less the first, {how}. "
        "A * marks a difference that is clear, allowing for how many are compared."
    )
    return Table("Differences", rows and [["First", "Second", *map(heading, figures)], *rows], note)


def every_figure(results: Results, heading: Heading = in_words) -> Table:
    several, statistics = len(results.setups) > 1, ("p50", "p90", "mean")
    rows: list[list[object]] = [["Figure", *["Setup"] * several, *statistics, "clips"]]
    for (name, setup), own in results.summary().groupby(["figure", "setup"], sort=False):
        figure = describe(name)
        cells = {row.statistic: _interval(figure, row.value, row.low, row.high) for row in own.itertuples()}
        rows.append(
            [heading(figure), *[setup] * several, *(cells.get(s, "") for s in statistics), own.clips.max()]
        )
    return Table("Every figure", rows, " ".join([INTERVALS, *results.notes]))


def curve(results: Results, heading: Heading = in_words) -> Table:
    """Without rows unless the run was one of `--curve`."""
    header = ["Judge", "Least patience (s)", "Most (s)", heading(FIGURES["premature"])]
    rows: list[list[object]] = []
    if "wait_ms" in results.figures:
        rows.append([*header, heading(FIGURES["wait_ms"]), "p50", "p90"])
        for row in results.curve().itertuples():
            waits = row.wait_ms, row.wait_p50_ms, row.wait_p90_ms
            rows.append([row.judge, row.min_patience, row.max_patience, 100 * row.premature, *waits])
    return Table("Cut-ins against waiting time", rows, "Replayed at each patience.")


def _interval(figure: Figure, value: float, low: float, high: float, signed: bool = False) -> str:
    middle, *ends = ("+" * (signed and n > 0) + cell(figure.scale * n) for n in (value, low, high))
    return middle if math.isnan(low) else f"{middle}\u00a0[{ends[0]},\u00a0{ends[1]}]"
