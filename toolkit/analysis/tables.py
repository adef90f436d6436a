"""Any table as Markdown or LaTeX."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from toolkit.errors import require
from toolkit.io.output import PathLike, one_line

if TYPE_CHECKING:
    import pandas as pd

Rows: TypeAlias = "pd.DataFrame | Iterable[Sequence[object]]"  # or rows, with the header first

_MARKDOWN = re.compile(r"[\\`*<>|&~$]|\](?=[(\[:])|\[(?=\^)|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "`": r"{`}", "\u00a0": "~", "−": "$-$"}
)
_PDFLATEX = (  # what it can set with no package
    "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿĆć"
    "ČčĚěĞğİıŁłŃńŐőŒœŘřŚśŞşŠšŰűŹźŻżŽž–—‘’“”…¿¡°±×µ£€"
)


class Table(NamedTuple):
    """What the terminal, a page and a paper all show."""

    title: str
    rows: Sequence[Sequence[object]]  # with the header first
    note: str = ""


def markdown(table: Rows, title: str = "", note: str = "") -> str:
    """A table in GitHub's Markdown. Text stays text. A frame's index is shown only if it has a name."""
    rows, numeric = _cells(table)
    header, *body = (list(map(_markdown, row)) for row in rows)
    rule = ["---:" if right else "---" for right in numeric]
    above, below = title and f"### {_markdown(title)}\n\n", note and f"\nNote: {_markdown(note)}\n"
    return above + "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *body)) + below


def latex(table: Rows, title: str = "", note: str = "") -> str:
    """The same as a `tabular`, which needs no package. The title and the note are comments."""
    rows, numeric = _cells(table)
    lines = (
        " & ".join("".join(map(_latex, unicodedata.normalize("NFC", text))) for text in row) + r" \\"
        for row in rows
    )
    # A row's first [ or * would be an argument of the \\ before it, and two hyphens would be a dash.
    header, *body = (re.sub(r"^(?=[\[*])|(?<=-)(?=-)", "{}", line) for line in lines)
    begin = rf"\begin{{tabular}}{{{''.join('r' if right else 'l' for right in numeric)}}}"
    above = "".join(f"% {_printable(text)}\n" for text in (title, note) if text)
    return above + "\n".join((begin, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}", ""))


def writer(path: PathLike) -> Callable[[Rows, str, str], str]:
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
        "–"
        if math.isnan(number)
        else f"{number:,.0f}"
        if abs(number) >= 100
        else f"{round(number, 3) + 0:.3g}"
    )


def holds_figures(column: Iterable[str]) -> bool:
    """Whether these cells are all numbers, with or without intervals, and so are set to the right."""
    return all(re.fullmatch(r"[-+–−\d\s.,%\[\]()*]*(ms|s|MB)?", text) for text in column)


def _cells(table: Any) -> tuple[list[list[str]], list[bool]]:
    if hasattr(table, "itertuples"):
        frame = table.reset_index() if any(table.index.names) else table
        table = [frame.columns, *frame.itertuples(index=False)]
    rows = [[_printable(cell(value)) for value in row] for row in table]
    require(rows and all(len(row) == len(rows[0]) for row in rows), "a table is a header and rows as long")
    return rows, [holds_figures(column[1:]) for column in zip(*rows, strict=True)]


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", _printable(text))


def _latex(sign: str) -> str:
    """pdfLaTeX stops at a sign that it has no font for, so it gets the code point, and XeLaTeX the sign."""
    if sign.isascii() or ord(sign) in _LATEX or sign in _PDFLATEX:
        return sign.translate(_LATEX)
    return rf"{{\ifdefined\Umathchar {sign}\else[U+{ord(sign):04X}]\fi}}"


def _printable(text: str) -> str:
    return "".join(" " if unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") else c for c in text)
