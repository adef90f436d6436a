"""The tables of a set of results, built once for the terminal, HTML, Markdown and LaTeX."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence

from toolkit.analysis.figures import FIGURES, Figure, describe
from toolkit.analysis.results import Results, Row, failed_tasks, play_name
from toolkit.analysis.results.statistics import MIN_UNITS
from toolkit.analysis.tables import Table, cell

Heading = Callable[[Figure], str]

MAX_FAILURES = 20  # in one table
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
    header = ["Judge", "Setting", "Pauses cut (%)", heading(FIGURES["premature"])]
    rows: list[list[object]] = []
    if "wait_ms" in results.figures:
        rows.append([*header, heading(FIGURES["wait_ms"]), "p50", "p90"])
        for row in results.curve().itertuples():
            waits = row.wait_ms, row.wait_p50_ms, row.wait_p90_ms
            fixed = row.min_patience == row.max_patience
            setting = f"{row.min_patience} s" if fixed else f"cut_in_chance {row.cut_in_chance}"
            rows.append([row.judge, setting, 100 * row.pauses_cut, 100 * row.premature, *waits])
    return Table("Cut-ins against waiting time", rows, "Replayed at each setting.")


def failures(results: Results, heading: Heading = in_words) -> Table:
    """The first wrong turn of each failed conversation. Without rows unless calls were expected."""
    failed = failed_tasks(results) if "calls_right" in results.figures else []
    rows: list[Sequence[object]] = []
    for turns in failed[:MAX_FAILURES]:
        row = next((row for row in turns if _is_wrong(row)), turns[-1])
        called = _called(turns if row.get("goal") else [row])
        rows.append(
            [play_name(row), row.get("turn"), row.get("transcript"), called, _outcome(row), _expected(row)]
        )
    header = ["Conversation", "Turn", "Heard", "Called", "Replied", "Expected"]
    note = (
        f"Failed conversations: {len(failed):,}. Up to {MAX_FAILURES} are listed, by their first wrong turn."
    )
    return Table("Failed conversations", rows and [header, *rows], note)


def conversation(turns: Sequence[Row]) -> Table:
    rows: list[list[object]] = [["Turn", "Said", "Heard", "Called", "Replied", "Expected", "Right"]]
    for row in turns:
        right = False if _is_wrong(row) else row.get("calls_right") or row.get("reply_right")
        heard = "(typed)" if row.get("typed") else row.get("transcript")
        rows.append(
            [row.get("turn"), row.get("text"), heard, _called([row]), _outcome(row), _expected(row), right]
        )
    goal = turns[0].get("goal")
    note = f"The caller's goal: {goal} What is expected holds for all the turns together." if goal else ""
    return Table(f"Failed: {play_name(turns[0])}", rows, note)


def _is_wrong(row: Row) -> bool:
    return bool(row.get("error")) or False in (row.get("calls_right"), row.get("reply_right"))


def _outcome(row: Row) -> object:
    return f"The play failed: {row['error']}" if row.get("error") else row.get("reply")


def _called(turns: Sequence[Row]) -> str:
    return "; ".join(filter(None, (_calls(row.get("calls")) for row in turns))) or "no call"


def _expected(row: Row) -> str:
    calls = [_calls(row["expect_calls"]) or "no call"] if "expect_calls" in row else []
    return "; ".join(calls + ([f"a reply with {_json(row['expect'])}"] if "expect" in row else []))


def _calls(calls: object) -> str:
    """As in `reserve(day="Friday")`. What is not of the usual form is shown as JSON."""

    def written(call: Row) -> str:
        given = ", ".join(f"{name}={_json(value)}" for name, value in call.get("arguments", {}).items())
        note = (
            f", which failed: {call['error']}"
            if "error" in call
            else ", optionally" * call.get("optional", 0)
        )
        return f"{call['name']}({given}){note}"

    try:
        return "; ".join(map(written, calls or ()))  # type: ignore[call-overload]
    except (TypeError, AttributeError, LookupError):
        return _json(calls)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _interval(figure: Figure, value: float, low: float, high: float, signed: bool = False) -> str:
    middle, *ends = ("+" * (signed and n > 0) + cell(figure.scale * n) for n in (value, low, high))
    return middle if math.isnan(low) else f"{middle}\u00a0[{ends[0]},\u00a0{ends[1]}]"
