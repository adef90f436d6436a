"""Tables: events and figures for pandas, and any table as Markdown or LaTeX."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from toolkit.analysis.latency import STAGES, TurnFigures
from toolkit.analysis.trace.records import to_record
from toolkit.errors import require
from toolkit.events import Event
from toolkit.io.output import PathLike, one_line

if TYPE_CHECKING:
    import pandas as pd

Table: TypeAlias = "pd.DataFrame | Iterable[Sequence[object]]"  # or rows, with the header first

_EVENT_COLUMNS = ["time", "duration", "turn", "kind"]
_MARKDOWN = re.compile(r"[\\`*<>|&~$]|\](?=[(\[:])|\[(?=\^)|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "`": r"{`}", "\u00a0": "~", "−": "$-$"}
)


def event_table(events: Sequence[Event]) -> pd.DataFrame:
    import pandas as pd

    table = pd.DataFrame([to_record(event) for event in events])
    table = table.reindex(columns=list(dict.fromkeys([*_EVENT_COLUMNS, *table.columns])))
    clock_times = table.columns.intersection(["time", "at"])
    table[clock_times] -= events[0].time if events else 0.0
    return table


def turn_table(figures: Sequence[TurnFigures]) -> pd.DataFrame:
    """Indexed by turn, with NaN for a figure that a turn does not have."""
    import pandas as pd

    plain = [field for field in fields(TurnFigures) if field.name not in ("stages", "token_gaps_ms")]
    rows = [
        [*(getattr(turn, field.name) for field in plain), *map(turn.stages.get, STAGES)] for turn in figures
    ]
    stages = [f"{stage}_ms" for stage in STAGES]
    table = pd.DataFrame(rows, columns=[*(field.name for field in plain), *stages])
    optional = [field.name for field in plain if field.type in ("float | None", "int | None")]
    return table.astype(dict.fromkeys(optional + stages, float)).set_index("turn")


def markdown(table: Table, title: str = "") -> str:
    """A table in GitHub's Markdown. Text stays text. A frame's index is shown only if it has a name."""
    rows, numeric = _cells(table)
    header, *body = ([_MARKDOWN.sub(r"\\\g<0>", text) for text in row] for row in rows)
    rule = ["---:" if right else "---" for right in numeric]
    above = title and "### " + _MARKDOWN.sub(r"\\\g<0>", _printable(title)) + "\n\n"
    return above + "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *body))


def latex(table: Table, title: str = "") -> str:
    """The same as a `tabular`, which needs no package. The title is a comment."""
    rows, numeric = _cells(table)
    lines = (" & ".join(text.translate(_LATEX) for text in row) + r" \\" for row in rows)
    # A row's first [ or * would be an argument of the \\ before it, and two hyphens would be a dash.
    header, *body = (re.sub(r"^(?=[\[*])|(?<=-)(?=-)", "{}", line) for line in lines)
    begin = rf"\begin{{tabular}}{{{''.join('r' if right else 'l' for right in numeric)}}}"
    above = title and f"% {_printable(title)}\n"
    return above + "\n".join((begin, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}", ""))


def writer(path: PathLike) -> Callable[[Table, str], str]:
    """`markdown` or `latex`, as a file's extension says."""
    writers, suffix = {".md": markdown, ".tex": latex}, Path(path).suffix.lower()
    require(suffix in writers, f"Cannot write {one_line(path)}: a table's extension is .md or .tex.")
    return writers[suffix]


def cell(value: Any) -> str:
    """Text as it is. A number has three significant digits, or is whole from 100. Nothing is a dash."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, Real):
        return "–" if value is None else str(value)
    number = float(value)
    return (
        "–" if math.isnan(number) else f"{number:,.0f}" if abs(number) >= 100 else f"{round(number, 3):.3g}"
    )


def holds_figures(column: Iterable[str]) -> bool:
    """Whether these cells are all numbers, with or without intervals, and so are set to the right."""
    return all(re.fullmatch(r"[-+–−\d\s.,%\[\]()]*(ms|s|MB)?", text) for text in column)


def _cells(table: Any) -> tuple[list[list[str]], list[bool]]:
    if hasattr(table, "itertuples"):
        frame = table.reset_index() if any(table.index.names) else table
        table = [frame.columns, *frame.itertuples(index=False)]
    rows = [[_printable(cell(value)) for value in row] for row in table]
    require(rows and all(len(row) == len(rows[0]) for row in rows), "a table is a header and rows as long")
    return rows, [holds_figures(column[1:]) for column in zip(*rows, strict=True)]


def _printable(text: str) -> str:
    return "".join(" " if unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") else c for c in text)
