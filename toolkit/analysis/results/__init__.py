"""The rows of a benchmark or a sweep, and what they say."""

from __future__ import annotations

import csv
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from toolkit.analysis.latency import STAGES
from toolkit.analysis.names import STAGE_NAMES
from toolkit.analysis.results import statistics
from toolkit.analysis.results.statistics import Estimate, Statistic, Table
from toolkit.errors import require
from toolkit.io.output import PathLike, atomic_write

if TYPE_CHECKING:
    import pandas as pd

Row: TypeAlias = dict[str, Any]


class Figure(NamedTuple):
    words: str
    unit: str = ""  # with "%", values are shares from 0 to 1
    statistic: Statistic = "p50"  # by which setups are ranked; a median would hide counts that are mostly 0
    higher: bool = False  # is better


DESCRIBED = {
    "latency_ms": Figure("Response latency", "ms"),
    "premature": Figure("Turns cut in on", "%", "mean"),
    "missed": Figure("Turns missed", "%", "mean"),
    "wait_ms": Figure("Wait at the end of a turn", "ms", "mean"),
    "word_error": Figure("Word error rate", "%", "mean"),
    "reply_word_error": Figure("Word error rate of the reply", "%", "mean"),
    "reply_right": Figure("Right replies", "%", "mean", higher=True),
    "naturalness": Figure("Naturalness, predicted MOS", "", "mean", higher=True),
    "backchannel_right": Figure("Backchannels talked through", "%", "mean", higher=True),
    "interruption_right": Figure("Interruptions obeyed", "%", "mean", higher=True),
    "noise_right": Figure("Noises ignored", "%", "mean", higher=True),
    "stop_ms": Figure("Time to stop", "ms"),
    "agent_latency_ms": Figure("The real agent's latency", "ms"),
    "agent_premature": Figure("Turns that the real agent cut in on", "%", "mean"),
    **{f"{stage}_stage_ms": Figure(STAGE_NAMES[stage], "ms") for stage in STAGES},
    "first_token_ms": Figure("Time to the first token", "ms"),
    "first_audio_ms": Figure("Time to the first audio", "ms"),
    "token_gap_ms": Figure("Time between tokens", "ms"),
    "real_time_factor": Figure("Real-time factor"),
    "underrun_ms": Figure("Gaps in the reply", "ms", "mean"),
    "retractions": Figure("Replies taken back", "", "mean"),
    "wasted_tokens": Figure("Wasted on replies taken back", "tokens", "mean"),
    "wasted_ms": Figure("Wasted on replies taken back", "ms", "mean"),
    "tokens": Figure("Length of the reply", "tokens"),
    "reply_seconds": Figure("Length of the reply", "s"),
    "prefilled_tokens": Figure("Prefilled during speech", "tokens"),
    "context_tokens": Figure("KV cache", "tokens"),
    "context_bytes": Figure("KV cache", "bytes"),
}
FIGURES = tuple(DESCRIBED)
OBJECTIVES = FIGURES[: FIGURES.index("stop_ms") + 1]
POOLED = {"word_error": "words", "reply_word_error": "reply_words"}  # each with its weight
SHARES = tuple(name for name in FIGURES if DESCRIBED[name].unit == "%" and name not in POOLED)  # of the plays


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """A row for each turn played: its `setup`, that setup's `values`, `clip`, `repeat`, and figures.

    One that failed has an `error`. `meta` holds the options that all rows share. Every interval is a 95% one.
    """

    rows: list[Row] = field(default_factory=list)
    meta: dict[str, Any] = field(default_factory=dict)

    @property
    def setups(self) -> dict[str, dict[str, Any]]:
        """The swept values of each setup, by its name."""
        return {setup: rows[0]["values"] for setup, rows in self._by_setup.items()}

    @property
    def errors(self) -> list[Row]:
        """The plays that failed. They count in no figure."""
        return [row for row in self.rows if row.get("error")]

    @property
    def figures(self) -> list[str]:
        """The figures that have any value, and then the user's own."""
        return [
            name for name in (*FIGURES, *self._scores) if any(row.get(name) is not None for row in self.rows)
        ]

    @property
    def objectives(self) -> list[str]:
        """What setups are ranked by: those in `meta`, else the main figures that have any value."""
        figures = self.figures
        return self.meta.get("objectives") or [n for n in (*OBJECTIVES, *self._scores) if n in figures]

    def estimate(self, figure: str, setup: str | None = None, statistic: Statistic | None = None) -> Estimate:
        """A figure's `headline` statistic, or another, with its interval. A lone setup needs no name."""
        if setup is None:
            require(len(self.setups) == 1, f"name one of the setups: {', '.join(self.setups)}")
            (setup,) = self.setups
        values = self._table(figure, setup)
        if figure in SHARES:
            return statistics.proportion(values)
        return statistics.estimate(values, statistic or headline(figure), self._weights(figure, setup))

    def frame(self) -> pd.DataFrame:
        """The rows as a table, with a column for each swept option."""
        return _frame([_flat(row) for row in self.rows])

    def summary(self) -> pd.DataFrame:
        """Columns: setup, figure, statistic (p50, p90 or mean), value, low, high, clips."""
        rows = [
            {"setup": setup, "figure": figure, "statistic": statistic}
            | self.estimate(figure, setup, statistic)._asdict()
            for figure, statistic in self._statistics()
            for setup in self.setups
        ]
        return _frame(rows, ["setup", "figure", "statistic", *Estimate._fields])

    def pareto(self, objectives: Sequence[str] | None = None) -> pd.DataFrame:
        """A row a setup: its values, each objective with `_low` and `_high`, `errors`, and `pareto`.

        `pareto` is true if no other setup is as good in every objective and better in one.
        """
        names, rows = self._objectives(objectives), []
        for setup, values in self.setups.items():
            row = {"setup": setup, **values}
            for name in names:
                value, low, high, _ = self.estimate(name, setup)
                row |= {name: value, f"{name}_low": low, f"{name}_high": high}
            rows.append(row | {"errors": sum(bool(play.get("error")) for play in self._by_setup[setup])})
        costs = np.array([[row[name] for name in names] for row in rows]).reshape(len(rows), len(names))
        costs = costs * [-1 if describe(name).higher else 1 for name in names]
        return _frame(rows).assign(pareto=statistics.pareto_front(costs) & ~np.isnan(costs).all(axis=1))

    def compare(
        self, objectives: Sequence[str] | None = None, pairs: Sequence[tuple[str, str]] | None = None
    ) -> pd.DataFrame:
        """Columns: first, second, figure, value, low, high, clips, clear.

        `value` is second less first on the same clips, and `clear` says that its interval excludes 0.
        The default pairs are those that differ in one option.
        """
        setups, names, rows = self.setups, self._objectives(objectives), []
        if pairs is None:
            pairs = [(a, b) for a, b in combinations(setups, 2) if _differences(setups[a], setups[b]) == 1]
        for first, second in pairs:
            for name in names:
                tables = self._table(name, first), self._table(name, second)
                weights = self._weights(name, first), self._weights(name, second)
                change = statistics.difference(tables, headline(name), weights)
                clear = change.low > 0 or change.high < 0
                rows.append(
                    {"first": first, "second": second, "figure": name, **change._asdict(), "clear": clear}
                )
        return _frame(rows, ["first", "second", "figure", *Estimate._fields, "clear"])

    def curve(self) -> pd.DataFrame:
        """Cut-ins against waiting time, for a run with `curve`. Each setup is a `judge`. No model runs."""
        from toolkit.analysis.bench.curve import replay_patience

        judges: dict[str, list[Any]] = {}
        lone = str((self.meta.get("options") or {}).get("end_of_turn") or "default")
        for row in self.rows:
            if row.get("silences"):
                judges.setdefault(row["setup"] if row["values"] else lone, []).append(row["silences"])
        require(judges, "these results hold no silences; measure with --curve")
        return replay_patience(judges)

    def save_csv(self, path: PathLike) -> None:
        """Write the rows for a spreadsheet. Text that it would run as a formula gets a leading apostrophe."""
        rows = [_flat(row) for row in self.rows]
        columns = list(dict.fromkeys(name for row in rows for name in row))
        with (
            atomic_write(path) as temporary,
            temporary.open("w", -1, "utf-8-sig", "replace", newline="") as file,
        ):
            writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)  # so no text is split at a semicolon
            writer.writerow(map(_inert, columns))
            writer.writerows([_inert(row.get(name)) for name in columns] for row in rows)

    def __repr__(self) -> str:
        return (
            f"<Results of {len(self.rows):,} plays in {len(self.setups)} setups, {len(self.errors)} failed>"
        )

    def _repr_html_(self) -> str:
        return str(self.pareto().to_html(index=False, float_format="{:.4g}".format))

    def _statistics(self) -> list[tuple[str, Statistic]]:
        spread: tuple[Statistic, ...] = ("p50", "p90")
        return [
            (figure, statistic)
            for figure in self.figures
            for statistic in dict.fromkeys(
                (headline(figure), *(() if figure in (*SHARES, *POOLED) else spread))
            )
        ]

    def _objectives(self, objectives: Sequence[str] | None) -> list[str]:
        return check_figures(objectives or self.objectives, self._scores)

    def _weights(self, figure: str, setup: str) -> Table | None:
        return self._column(POOLED[figure], setup) if figure in POOLED else None

    def _table(self, figure: str, setup: str) -> Table:
        check_figures([figure], self._scores)
        require(setup in self._by_setup, f"there is no setup {setup!r}")
        return self._column(figure, setup)

    def _column(self, name: str, setup: str) -> Table:
        clips, repeats = self._places
        table = np.full((len(clips), len(repeats)), math.nan)
        for row in self._by_setup[setup]:
            if row.get(name) is not None:
                table[clips[row["clip"]], repeats[row["repeat"]]] = row[name]
        return table

    @cached_property
    def _scores(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row.get("scores", ())))

    @cached_property
    def _places(self) -> list[dict[Any, int]]:
        keys = (sorted({row[by] for row in self.rows}) for by in ("clip", "repeat"))
        return [{key: index for index, key in enumerate(ordered)} for ordered in keys]

    @cached_property
    def _by_setup(self) -> dict[str, list[Row]]:
        groups: dict[str, list[Row]] = {}
        for row in self.rows:
            groups.setdefault(row["setup"], []).append(row)
        return groups


def side_by_side(named: Mapping[str, Results]) -> Results:
    """Separate runs of `bench` on the same clips, as the setups of one comparison."""
    rows, digests = [], dict[str, str | None]()
    for name, results in named.items():
        require(len(results.setups) == 1, f"{name} must hold one setup, not {len(results.setups)}")
        for row in results.rows:
            same = row.get("error") or digests.setdefault(row["clip"], row.get("digest")) == row.get("digest")
            require(same, f"{row['clip']} is another clip in {name}")
            rows.append(row | {"setup": name, "values": {"run": name}})
    return Results(rows, {"runs": {name: results.meta for name, results in named.items()}})


def describe(figure: str) -> Figure:
    """Any other name is a user's own score."""
    return DESCRIBED.get(figure) or Figure(figure, "", "mean", higher=True)


def headline(figure: str) -> Statistic:
    return describe(figure).statistic


def check_figures(names: Sequence[str], scores: Sequence[str] = ()) -> list[str]:
    known = (*FIGURES, *scores)
    for name in names:
        require(name in known, f"there is no figure {name!r}; choose from {', '.join(known)}")
    return list(dict.fromkeys(names))


def _differences(first: Row, second: Row) -> int:
    return sum(first.get(name) != second.get(name) for name in first | second)


def _flat(row: Row) -> Row:
    nested = ("values", "models", "machine", "digest", "scores", "silences")
    rest = {name: value for name, value in row.items() if name not in nested}
    return {"setup": row["setup"], **row["values"], **rest}


def _inert(value: Any) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    text = value if isinstance(value, str) else json.dumps(value)
    live = text.lstrip().startswith(tuple("=+-@＝＋－＠")) or text.startswith(("\t", "\r", "\n"))
    return f"'{text}" if live else text


def _frame(rows: list[Row], columns: list[str] | None = None) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(rows, columns=columns)
