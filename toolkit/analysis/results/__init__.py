"""The rows of a benchmark or a sweep, and what they say."""

from __future__ import annotations

import csv
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from toolkit.analysis.figures import FIGURES, check_figures, describe
from toolkit.analysis.names import counted
from toolkit.analysis.results import statistics
from toolkit.analysis.results.statistics import Estimate, Observations, Statistic
from toolkit.errors import require
from toolkit.io.output import PathLike, atomic_write

if TYPE_CHECKING:
    import pandas as pd

Row: TypeAlias = dict[str, Any]

KEYS = {"setup": str, "values": dict, "clip": str, "repeat": int}  # every row has these
UNITS = ("conversation", "call", "speaker", "clip")  # the first that a row has is what is resampled
LABELS = (
    *KEYS,
    *UNITS,
    "digest",
    "turn",
    "models",
    "machine",
    "scores",
    "trace",
    "output",
    "error",
    "busy",
    "replayed",
    "recorded",
)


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
        """The plays that failed. They count in no figure, but a conversation with one is not `task_right`."""
        return [row for row in self.rows if row.get("error")]

    @property
    def recorded(self) -> bool:
        """Whether the rows are of recorded calls, of which no two setups have the same."""
        return any(row.get("recorded") for row in self.rows)

    @property
    def figures(self) -> list[str]:
        """The figures that have any value, and then the user's own."""
        rows = [row for own in self._by_setup.values() for row in own]
        return [name for name in (*FIGURES, *self._scores) if any(row.get(name) is not None for row in rows)]

    @property
    def objectives(self) -> list[str]:
        """What setups are ranked by: those in `meta`, else the main figures that have any value."""
        main = [name for name in self.figures if describe(name).main]
        return self.meta.get("objectives") or main

    @property
    def notes(self) -> list[str]:
        """What a reader of the figures should know."""
        notes = list(map(str, stored)) if isinstance(stored := self.meta.get("notes"), list) else []
        busy, again = (sum(bool(row.get(name)) for row in self.rows) for name in ("busy", "replayed"))
        if again:
            notes.append(f"Played again because other programs took the cores: {counted(again, 'play')}.")
        if busy:
            notes.append(
                f"Measured while other programs took the cores, so too slow: {counted(busy, 'play')}."
            )
        if raised := sum(bool(row.get("tool_failed") and row.get("calls_right")) for row in self.rows):
            notes.append(f"The calls were right, but a tool gave an error: {counted(raised, 'play')}.")
        return notes

    def estimate(self, figure: str, setup: str | None = None, statistic: Statistic | None = None) -> Estimate:
        """A figure's usual statistic, or another, with its interval. A lone setup needs no name."""
        if setup is None:
            require(len(self.setups) == 1, f"name one of the setups: {', '.join(self.setups)}")
            (setup,) = self.setups
        declared = describe(figure)
        pooling = declared.pooling if declared.unit == "%" else statistic or declared.pooling
        return statistics.estimate(self._observe(figure, setup), declared, pooling)

    def frame(self) -> pd.DataFrame:
        """The rows as a table, with a column for each swept option."""
        return _frame([_flat(row) for row in self.rows])

    def summary(self) -> pd.DataFrame:
        """Columns: setup, figure, statistic (p50, p90 or mean), value, low, high, clips."""
        rows = [
            {"setup": setup, "figure": figure, "statistic": statistic}
            | self.estimate(figure, setup, statistic)._asdict()
            for figure in self.figures
            for statistic in _statistics(figure)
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
        costs = costs * [-1 if describe(name).better == "higher" else 1 for name in names]
        return _frame(rows).assign(pareto=statistics.pareto_front(costs) & ~np.isnan(costs).all(axis=1))

    def compare(
        self, objectives: Sequence[str] | None = None, pairs: Sequence[tuple[str, str]] | None = None
    ) -> pd.DataFrame:
        """Columns: first, second, figure, value, low, high, clips, clear.

        `value` is second less first on the same clips, with its interval. It is `clear` if it is unlikely
        to be luck, given how many the table holds. The default pairs are those that differ in one option.
        """
        setups, names = self.setups, self._objectives(objectives)
        if pairs is None:
            pairs = [(a, b) for a, b in combinations(setups, 2) if _differences(setups[a], setups[b]) == 1]
        keys = [(first, second, name) for first, second in pairs for name in names]
        changes = [self._difference(*key) for key in keys]
        rows = [(*key, *change) for key, (change, _) in zip(keys, changes, strict=True)]
        table = _frame(rows, ["first", "second", "figure", *Estimate._fields])
        return table.assign(clear=statistics.holm([p for _, p in changes]) & (table.low * table.high > 0))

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

    def _objectives(self, objectives: Sequence[str] | None) -> list[str]:
        return check_figures(objectives or self.objectives, self._scores)

    def _difference(self, first: str, second: str, name: str) -> tuple[Estimate, float]:
        """Times are not compared on a clip that found the machine busy in only one of the setups."""
        sides, figure = [self._observe(name, setup) for setup in (first, second)], describe(name)
        if self.recorded:
            return statistics.unpaired(sides[0], sides[1], figure)
        clips = set(sides[0].clips) & set(sides[1].clips)
        if figure.is_timed:
            one, other = (
                {self._numbers[row["clip"]][0] for row in self._by_setup[setup] if row.get("busy")}
                for setup in (first, second)
            )
            clips -= one ^ other
        return statistics.difference(sides[0].of(clips), sides[1].of(clips), figure)

    def _observe(self, figure: str, setup: str) -> Observations:
        check_figures([figure], self._scores)
        require(setup in self._by_setup, f"there is no setup {setup!r}")
        rows, per = (
            [row for row in self._by_setup[setup] if row.get(figure) is not None],
            describe(figure).per,
        )
        values, weights = (
            np.array([(row[figure], row[per] if per else 1) for row in rows], float).reshape(-1, 2).T
        )
        clips, units = np.array([self._numbers[row["clip"]] for row in rows], np.intp).reshape(-1, 2).T
        return Observations(values, weights, clips, units)

    @cached_property
    def _scores(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row.get("scores", ())))

    @cached_property
    def _numbers(self) -> dict[str, tuple[int, int]]:
        """For each clip, a number of its own and that of its unit."""
        units, numbers = {row["clip"]: unit_of(row) for row in self.rows}, dict[str, int]()
        return {
            clip: (index, numbers.setdefault(units[clip], len(numbers)))
            for index, clip in enumerate(sorted(units))
        }

    @cached_property
    def _by_setup(self) -> dict[str, list[Row]]:
        groups: dict[str, list[Row]] = {}
        for row in self.rows:
            groups.setdefault(row["setup"], []).append(row)
        return {setup: _with_pass_k(rows) for setup, rows in groups.items()}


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


def failed_tasks(results: Results) -> list[list[Row]]:
    """The turns of each conversation in which an expectation did not hold."""
    plays: dict[str, list[Row]] = {}
    for row in results.rows:
        plays.setdefault(play_name(row), []).append(row)
    return [turns for turns in plays.values() if any(row.get("task_right") is False for row in turns)]


def play_name(row: Row) -> str:
    """Its conversation or clip, with its setup and repeat where those tell it from others."""
    notes = [row["setup"]] * bool(row["values"]) + [f"repeat {row['repeat'] + 1}"] * bool(row["repeat"])
    return ", ".join([str(row.get("conversation") or row["clip"]), *notes])


def unit_of(row: Row) -> str:
    """The conversation, call or speaker that a turn is from, or else its clip."""
    return next((f"{name} {row[name]}" for name in UNITS if row.get(name) is not None), "")


def _with_pass_k(rows: list[Row]) -> list[Row]:
    """It stands in the first repeat of each conversation that was played in all of them."""
    tries: dict[str, list[bool]] = {}
    for row in rows:
        if row.get("task_right") is not None:
            tries.setdefault(row["clip"], []).append(row["task_right"])
    k = max(map(len, tries.values()), default=0)
    whole = {clip: all(own) for clip, own in tries.items() if len(own) == k > 1}
    return [row | {"pass_k": whole.pop(row["clip"])} if row["clip"] in whole else row for row in rows]


def _statistics(name: str) -> list[Statistic]:
    figure = describe(name)
    return ["mean"] if figure.unit == "%" else list(dict.fromkeys((figure.pooling, "p50", "p90")))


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


def _frame(rows: Sequence[object], columns: list[str] | None = None) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(rows, columns=columns)
