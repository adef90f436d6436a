"""Traces and results as one HTML file that needs nothing else and runs no script, or as files for a paper."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from toolkit.analysis import plots, tables
from toolkit.analysis.calls.results import Calls
from toolkit.analysis.display import player, templates
from toolkit.analysis.plots.files import picture
from toolkit.analysis.plots.style import COLUMN
from toolkit.analysis.report.of_calls import calls_section
from toolkit.analysis.report.of_results import results_section
from toolkit.analysis.report.of_traces import trace_sections
from toolkit.analysis.report.sections import Section
from toolkit.analysis.results import Results
from toolkit.analysis.trace import Trace
from toolkit.errors import require
from toolkit.io.output import PathLike, atomic_write, make_folder, one_line

Subject: TypeAlias = Trace | Results
Subjects: TypeAlias = Subject | Iterable[Subject] | Mapping[str, Subject]

VERSION = 1


def render_report(subjects: Subjects, title: str = "Speech toolkit report") -> str:
    """A section for each trace or set of results, which a mapping names. Several traces are also compared."""
    page = templates().get_template("report.html")
    return page.render(
        title=title, sections=_sections(subjects), version=VERSION, picture=picture, player=player
    )


def save_plots(subjects: Subjects, folder: PathLike, width: float = COLUMN) -> list[Path]:
    """Write each plot of the report as PDF and as SVG, `width` inches wide."""
    sections, paths, stems = _sections(subjects), [], Counter[str]()
    make_folder(folder)
    for section in sections:
        for name, draw in (plot for block in section.blocks for plot in block.plots.items()):
            words = re.findall(r"\w+", f"{section.name[-40:] if sections[1:] else ''} {name[:60]}".lower())
            stems[stem := "-".join(words)] += 1
            ax, stem = draw(ax=plots.column(width)), f"{stem}.{stems[stem]}".removesuffix(".1")
            for suffix in ("pdf", "svg"):
                paths.append(Path(folder, f"{stem}.{suffix}"))
                plots.save(ax, paths[-1])
    return paths


def save_tables(subjects: Subjects, path: PathLike) -> None:
    """Write the report's tables, each under its heading, as Markdown (.md) or LaTeX (.tex)."""
    write, sections = tables.writer(path), _sections(subjects)
    pieces = [
        write(block.rows, f"{section.name}: {block.heading}" if sections[1:] else block.heading, block.note)
        for section in sections
        for block in section.blocks
        if block.rows
    ]
    require(pieces, f"There is no table to write to {one_line(path)}, as nothing was measured.")
    with atomic_write(path) as temporary:
        temporary.write_text("\n".join(pieces), "utf-8")


def _sections(subjects: Subjects) -> list[Section]:
    if not isinstance(subjects, Mapping):
        listed = list(subjects) if isinstance(subjects, Iterable) else [subjects]
        numbered = " {}" if len(listed) > 1 else ""
        subjects = {type(s).__name__ + numbered.format(n): s for n, s in enumerate(listed, start=1)}
    valid = subjects and all(isinstance(subject, Trace | Results) for subject in subjects.values())
    require(valid, "a report needs traces or results; read files with Trace.load or load_results")
    sections = trace_sections({name: each for name, each in subjects.items() if isinstance(each, Trace)})
    return sections + [
        calls_section(name, each) if isinstance(each, Calls) else results_section(name, each)
        for name, each in subjects.items()
        if isinstance(each, Results)
    ]
