"""Checks that fail a build: least or most values of figures, and no worsening since a baseline."""

from __future__ import annotations

import logging
import math
import operator
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from toolkit.analysis.figures import FIGURES, Figure, check_figures, describe
from toolkit.analysis.results import Results, Row, unit_of
from toolkit.analysis.results.statistics import MIN_UNITS
from toolkit.errors import InputError, require
from toolkit.io.output import PathLike, one_line
from toolkit.io.typed_text import field_name
from toolkit.options import Options, option

_REQUIREMENT = re.compile(
    r"\s*(?P<name>[\w -]+?)(?:\.(?P<statistic>p50|p90|mean))?\s*(?P<sign>[<>]=)"
    r"\s*(?P<bound>[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(?P<unit>[%a-z]*)\s*"
)
log = logging.getLogger(__name__)


class GateError(AssertionError):
    """The run worked, and its figures fell short. The message has a line for each that did."""


class Requirement(NamedTuple):
    text: str
    figure: Figure
    statistic: Any  # None for the figure's own
    least: bool  # or most
    bound: float


@dataclass(frozen=True)
class Gates(Options):
    """For any `Results`: every setup in them is held to these."""

    PANEL = "Gates"

    require: tuple[str, ...] = option(
        (), "End with status 1 unless this holds, such as 'reply_right>=0.9'. Repeat it for more."
    )
    baseline: PathLike | None = option(None, "End with status 1 if clearly worse than these results.")

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "require", (self.require,) if isinstance(self.require, str) else self.require
        )
        list(map(_parse, self.require))

    def check_plan(self, rows: Sequence[Row], provided: Collection[str]) -> None:
        """Refuse what could not be judged of the `rows` to come, with the options and columns `provided`."""
        for text, figure, *_ in map(_parse, self.require):
            check_figures([figure.name], [figure.name] if "score" in provided else [])
            require(
                any(name in ("", *provided) for name in figure.needs.split(" or ")),
                f"{text} needs the option or the manifest's column {figure.needs!r}, which this run lacks",
            )
        if self.baseline:
            self._pairs(rows)

    def enforce(self, results: Results) -> None:
        """Raise `GateError` if any setup falls short, and `InputError` if the results cannot be judged."""
        if not (self.require or self.baseline):
            return
        if errors := results.errors:
            raise InputError(
                f"{len(errors)} of {len(results.rows)} rows failed, so no gate can be judged; "
                f"the first with: {errors[0]['error']}"
            )
        require(results.rows, "there are no results to judge")
        if lines := [*self._unmet(results), *(self._worsened(results) if self.baseline else ())]:
            raise GateError("\n".join([*lines, *results.notes]))

    def _unmet(self, results: Results) -> Iterator[str]:
        for text, figure, statistic, least, bound in map(_parse, self.require):
            for setup in results.setups:
                value = results.estimate(figure.name, setup, statistic).value
                if not (operator.ge if least else operator.le)(round(value, 9), bound):
                    found = "no turn has this figure" if math.isnan(value) else f"it is {value:.6g}"
                    yield f"{text} does not hold{_where(results, setup)}: {found}."

    def _worsened(self, results: Results) -> Iterator[str]:
        """Clearly, so that noise passes, and by enough to matter."""
        pairs, old = self._pairs(results.rows), self._baseline
        both = Results([row | {"setup": f"baseline {row['setup']}"} for row in old.rows] + results.rows)
        changes = both.compare(old.objectives, [(f"baseline {first}", second) for first, second in pairs])
        for change in changes.itertuples():
            figure, before = describe(change.figure), both.estimate(change.figure, change.first).value
            where = _where(results, change.second)
            worse = -change.value if figure.better == "higher" else change.value
            if math.isnan(change.low) and not math.isnan(before):
                log.warning(
                    "%s%s has too few turns that can be compared with the baseline", figure.name, where
                )
            elif change.clear and worse >= _material(figure, before):
                yield (
                    f"{figure.name}{where} is worse than the baseline's {before:.4g}, "
                    f"by {change.value:+.4g} [{change.low:+.4g}, {change.high:+.4g}]."
                )

    @cached_property
    def _baseline(self) -> Results:
        from toolkit.analysis.results_file import load_results  # too slow for --help

        return load_results(self.baseline or "")

    def _pairs(self, rows: Sequence[Row]) -> list[tuple[str, str]]:
        """Each setup after the baseline's of its name, or after the baseline's only one."""
        old, name = self._baseline, one_line(self.baseline)
        digests = {row["clip"]: row.get("digest") for row in old.rows if not row.get("error")}
        require(
            old.recorded == Results(list(rows)).recorded,
            f"recorded calls can be compared only with recorded calls, which {name} or this run lacks",
        )
        shared = [row for row in rows if old.recorded or row["clip"] in digests]
        for row in shared:
            require(
                row.get("digest") == digests.get(row["clip"]),
                f"{one_line(row['clip'])} is another clip in {name}",
            )
        require(
            (units := min(len(set(map(unit_of, side))) for side in (shared, old.rows))) >= MIN_UNITS,
            f"a baseline needs {MIN_UNITS} conversations, calls, speakers or single clips in common with the "
            f"run to tell a change from noise, and {name} has {units}; add more, or use --require",
        )
        known = list(old.setups)
        pairs = [
            (setup if known[1:] else known[0], setup) for setup in dict.fromkeys(r["setup"] for r in rows)
        ]
        for setup, _ in pairs:
            require(setup in known, f"{name} has no setup {setup}")
        return pairs


def _parse(text: str) -> Requirement:
    if not (found := _REQUIREMENT.fullmatch(text.replace("≥", ">=").replace("≤", "<="))):
        raise InputError(f"write the requirement {text!r:.60} as FIGURE>=NUMBER or FIGURE<=NUMBER, in quotes")
    figure = FIGURES.get(field_name(found["name"])) or describe(found["name"])
    require(found["unit"] in ("", figure.unit), f"{text}: {figure.name} is not measured in {found['unit']}")
    require(figure.unit != "%" or found["statistic"] in (None, "mean"), f"{text}: a share has no percentiles")
    bound = round(float(found["bound"]) / (100 if found["unit"] == "%" else 1), 9)
    require(figure.unit != "%" or 0 <= bound <= 1, f"{text}: a share runs from 0 to 1, or is written with %")
    return Requirement(text.strip(), figure, found["statistic"], found["sign"] == ">=", bound)


def _material(figure: Figure, baseline: float) -> float:
    """The least worsening that matters."""
    return {"%": 0.02, "ms": max(50.0, 0.1 * baseline)}.get(figure.unit, 0.05 * abs(baseline))


def _where(results: Results, setup: str) -> str:
    return f" with {setup}" if len(results.setups) > 1 else ""
