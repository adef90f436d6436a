from pathlib import Path

import pytest

from toolkit.cli import main
from toolkit.cli.outputs import check_outputs

STORED = Path(__file__).parents[1] / "analysis"


def run(*arguments):
    with pytest.raises(SystemExit) as exit:
        main(["report", *map(str, arguments)])
    return exit.value.code or 0


def test_the_command_takes_traces_and_results(tmp_path):
    out, chrome = tmp_path / "r.html", tmp_path / "t.json"
    assert run(STORED / "trace-v1.jsonl", STORED / "results-v1.jsonl", "--out", out, "--chrome", chrome) == 0
    assert all(words in out.read_text("utf-8") for words in ("What is it?", "Headline figures"))
    assert "traceEvents" in chrome.read_text() and "<title>trace-v1.jsonl and 1 more<" in out.read_text(
        "utf-8"
    )


def test_plots_and_tables_are_written_for_a_paper(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(STORED / "results-v1.jsonl", "--plots", "plots", "--table", "t.tex") == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["plots", "t.tex"]
    pdf, svg = ((tmp_path / f"plots/latency.{suffix}").read_bytes() for suffix in ("pdf", "svg"))
    assert b"/Type3" not in pdf and b'width="244.8pt"' in svg and b"Response latency (ms)" in svg
    assert "Setup & Response latency (ms)" in (tmp_path / "t.tex").read_text("utf-8")


@pytest.mark.parametrize(
    ("file", "out", "message"),
    [
        ("missing.jsonl", "r.html", "missing.jsonl: no such file"),
        ("notes.txt", "r.html", "notes.txt: it is not a trace"),
        ("notes.txt", "notes.txt", "would be overwritten"),
        ("notes.txt", "r.pdf", "use --plots"),
        ("notes.txt", "nowhere/r.html", "its folder does not exist"),
    ],
)
def test_bad_input_gets_one_line_and_nothing_is_written(tmp_path, capsys, file, out, message):
    (tmp_path / "notes.txt").write_text("hello")
    assert run(tmp_path / file, "--out", tmp_path / out) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert [path.read_text() for path in tmp_path.iterdir()] == ["hello"]


@pytest.mark.parametrize(
    ("flag", "name", "text"),
    [
        ("--table", "README.md", "### Results\n\n| a |\n\nMy own words.\n"),
        ("--table", "paper.tex", "% Draft\n\\documentclass{article}\n"),
        ("--out", "index.html", "<!doctype html><p>Mine"),
        ("--chrome", "grid.json", '{"seed": [1]}'),
    ],
)
def test_only_an_earlier_output_is_replaced(tmp_path, flag, name, text):
    (path := tmp_path / name).write_text(text)
    line = [STORED / "trace-v1.jsonl", flag, path, *(["--table", tmp_path / "t.md"] * (flag == "--chrome"))]
    assert run(*line) == 2 and path.read_text() == text
    path.unlink()
    assert run(*line) == 0
    check_outputs({{"--table": "tables", "--out": "a report", "--chrome": "a Chrome trace"}[flag]: path}, [])
