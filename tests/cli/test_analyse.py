import json

import pandas as pd
import pytest
from made_calls import RATE, write

from tests.analysis.calls import staged_call
from toolkit import load_results
from toolkit.cli import main


def run(*arguments):
    with pytest.raises(SystemExit) as exit:
        main(list(arguments))
    return exit.value.code or 0


@pytest.fixture(autouse=True)
def _call(speak, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    staged = staged_call(speak)
    write(tmp_path / "call.wav", staged.channels[::-1, : round((staged.ends[0] + 1.7) * RATE)])


def test_every_output_is_written_though_a_gate_fails(tmp_path, capsys):
    outputs = "--csv t.csv --table t.md --plots plots --results r.jsonl --manifest m.jsonl --labels labels"
    flags = f"--channel 1 --json --require latency_ms<=500 {outputs}"
    assert run("analyse", "call.wav", *flags.split()) == 1
    printed = capsys.readouterr()
    (turn,) = json.loads(printed.out)["turns"]
    assert turn["latency_ms"] == pytest.approx(800, abs=100) and "does not hold" in printed.err
    assert pd.read_csv("t.csv").latency_ms[0] == turn["latency_ms"]
    assert load_results("r.jsonl").estimate("latency_ms").value == turn["latency_ms"]
    assert json.loads((tmp_path / "m.jsonl").read_text())["channel"] == 1
    assert "Response latency" in (tmp_path / "t.md").read_text("utf-8")
    assert all((tmp_path / name).exists() for name in ("plots/call-call-wav.pdf", "labels/call.wav.TextGrid"))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("report call.wav", "use `speech-toolkit analyse`"),
        ("analyse call.wav --out call.wav", "would be overwritten"),
        ("analyse call.wav --channel 2", "from 0 to 1"),
        ("analyse call.wav --language de", "add --asr"),
        ("analyse call.wav --require user_wpm<=200", "needs the option"),
        ("analyse gone.wav", "no such file"),
    ],
)
def test_bad_input_gets_one_line_and_nothing_is_written(tmp_path, capsys, command, message):
    assert run(*command.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and [path.name for path in tmp_path.iterdir()] == ["call.wav"]
