import html
import re
import shutil
import string
import subprocess

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.analysis.benches import results_of
from tests.analysis.scripted import HOSTILE
from toolkit.analysis.report import save_tables
from toolkit.analysis.tables import latex, markdown


@given(st.text(string.punctuation + "ab \n", max_size=20))
@example(HOSTILE)
@example("![a](b) [c][d] __e__ a\\|b &amp; `f`")
def test_any_text_is_one_plain_cell_of_markdown(text):
    page = MarkdownIt("gfm-like", {"linkify": False}).render(markdown([("Said", "ms"), (text, 1)]))
    said, _ = re.findall(r"<td[^>]*>(.*)</td>", page)
    assert "<" not in said and html.unescape(said) == text.replace("\n", " ").strip()


def test_latex_has_no_command_but_its_own():
    table = pd.DataFrame({"a_b": ["[x] 5% & \\input{y}\n--$", "*"], "ms": [1234.5, None]})
    assert latex(table, "one\ntwo").splitlines() == [
        "% one two",
        r"\begin{tabular}{lr}",
        r"\hline",
        r"a\_b & ms \\",
        r"\hline",
        r"{}[x] 5\% \& \textbackslash{}input\{y\} -{}-\$ & 1,234 \\",
        r"{}* & – \\",
        r"\hline",
        r"\end{tabular}",
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, as in Debian's texlive-latex-base")
def test_the_latex_that_we_write_compiles(tmp_path):
    figures = {"latency_ms": [300, 900, 450, 700, 520, 610], "premature": [False] * 6}
    names = ("a_b=50%", f"[{HOSTILE}", "failing")
    results = results_of(**dict(zip(names, (figures, figures, {"error": [HOSTILE]}), strict=True)))
    save_tables(results, tmp_path / "report.tex")
    signs = "".join(map(chr, range(0x180))) + "–—‘’“”…€−≥🦉e\u0301"
    (tmp_path / "signs.tex").write_text(
        latex([["*"], *([signs[n : n + 40]] for n in range(0, 400, 40))]), "utf-8"
    )
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\begin{document}\input{report}\input{signs}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert done.returncode == 0 and "Missing character" not in (tmp_path / "paper.log").read_text(
        "latin-1"
    ), done.stdout
