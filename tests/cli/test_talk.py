import io
import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from tests.fakes import RATE, fake_engine, silence, tone
from toolkit import Snapshot, load_audio, save_audio
from toolkit.analysis.trace import Trace
from toolkit.cli import main
from toolkit.models import loading


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(*arguments, engine=None):
        monkeypatch.setattr(loading, "load_engine", lambda _: engine or pytest.fail("a model was loaded"))
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        return stop.value.code or 0, *capsys.readouterr()

    return command


def test_the_main_job_as_a_user_runs_it(tmp_path, engine):
    def command(*arguments, text=None):
        line = [sys.executable, "-m", "toolkit", *arguments]
        return subprocess.run(
            line, cwd=tmp_path, input=text, capture_output=True, text=True, check=True
        ).stdout

    command(
        "say",
        "-",
        "--voice",
        "en_US-john-medium",
        "--out",
        "question.wav",
        text="What is the capital of France?",
    )
    save_audio(tmp_path / "quiet.wav", silence(1), RATE)
    options = [
        "--out",
        "reply.wav",
        "--trace",
        "run.jsonl",
        "--json",
        "--real-time",
        "--max-new-tokens",
        "12",
    ]
    first, second = map(json.loads, command("talk", "question.wav", "quiet.wav", *options).splitlines())
    assert first["transcript"] == "What is the capital of France?" and "Paris" in first["reply"]
    assert first["latency_ms"] > 0 and first["context_tokens"] > 30
    assert (second["transcript"], second["reply"]) == ("", "")
    transcriber = engine.dialogue().transcriber
    transcriber.hear(load_audio(tmp_path / "reply.wav"))
    assert "Paris" in list(transcriber.final())[-1].text
    assert {"transcript", "cache", "token", "audio", "end"} <= {
        e.kind for e in Trace.load(tmp_path / "run.jsonl").events
    }


def test_talk_shows_the_turn_and_resumes_a_saved_conversation(run):
    save_audio("a.wav", tone(0.5), RATE)
    status, out, _ = run(
        "talk", "a.wav", "--save", "chat", "--system", "Hi", "--out", "r.flac", engine=fake_engine()
    )
    assert status == 0 and out.startswith("You:   5\nModel: Red. Green. Blue.") and "ms to first sound" in out
    assert len(load_audio("r.flac")) == 1.5 * RATE
    run("talk", "a.wav", "--resume", "chat", "--save", "chat", "--seed", "3", engine=fake_engine())
    chat = Snapshot.load("chat").chat
    assert len(chat.history) == 4 and chat.settings.changes() == {"system": "Hi", "seed": 3}


def test_new_settings_keep_a_resumed_history(run):
    save_audio("a.wav", tone(0.5), RATE)
    run("talk", "a.wav", "--save", "chat", engine=fake_engine())
    for flags in (["--mode", "text"], ["--system", "Hi"], ["--mode", "both"]):
        assert (
            run("talk", "a.wav", "--resume", "chat", "--save", "chat", *flags, engine=fake_engine())[0] == 0
        )
    chat = Snapshot.load("chat").chat
    assert len(chat.history) == 8 and chat.settings.changes() == {"system": "Hi"}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--resume chat --trace chat", "other than a trace"),
        ("--resume chat --out chat", "other than audio"),
        ("--save run.jsonl", "other than a saved conversation"),
        ("--trace b.wav", "other than a trace"),
        ("--out link.wav", "named twice"),
        ("--out b.wav --reference-voice b.wav", "named twice"),
        ("--trace new --save NEW", "named twice"),
        ("--resume chat --out b.wav", "--mode is text"),
        ('--resume chat --save chat --messages [{"role":"user","content":"Hi"}]', "--messages"),
    ],
)
def test_an_output_destroys_no_other_file(run, tmp_path, flags, cause):
    for name in ("a.wav", "b.wav"):
        save_audio(name, tone(0.5), RATE)
    os.link("a.wav", "link.wav")
    run("talk", "a.wav", "--save", "chat", "--trace", "run.jsonl", "--mode", "text", engine=fake_engine())
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, _, err = run("talk", "a.wav", *flags.split())
    assert status == 2 and cause in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("suffix", ["", ".flac", ".aiff", ".ogg", ".opus", ".mp3"])
def test_the_same_command_replaces_its_own_files(run, suffix):
    save_audio("a.wav", tone(0.5), RATE)
    line = ["talk", "a.wav", "--out", f"reply{suffix}", "--trace", "run.jsonl", "--save", "chat"]
    assert [run(*line, engine=fake_engine())[0] for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(("lost", "kept"), [("--out", "--save"), ("--save", "--out")])
def test_a_failed_output_skips_no_other(run, tmp_path, lost, kept):
    save_audio("a.wav", tone(0.5), RATE)
    (tmp_path / "disk").mkdir()
    engine = fake_engine()
    unplugging = replace(engine, dialogue=lambda: (tmp_path / "disk").rmdir() or engine.dialogue())
    status, _, err = run(
        "talk", "a.wav", lost, "disk/file", kept, "file", "--trace", "run", engine=unplugging
    )
    assert status == 2 and "disk/file" in err
    assert (tmp_path / "file").stat().st_size and Trace.load("run").turns().reply.iloc[0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["talk", "missing.wav"], "missing.wav"),
        (["talk", "a.wav", "empty.wav"], "empty.wav"),
        (["talk", "notes.wav"], "notes.wav"),
        (["talk", "cut.wav"], "cut.wav"),
        (["talk", "a.wav", "--out", "no/folder/r.wav"], "no/folder"),
        (["talk", "a.wav", "--trace", "no/folder/t.jsonl"], "no/folder"),
        (["talk", "a.wav", "--out", "a.wav"], "overwritten"),
        (["talk", "a.wav", "--temperature", "-1"], "temperature"),
        (["talk", "a.wav", "--resume", "a.wav"], "saved conversation"),
        (["talk", "--speed", "2"], "--speed"),
        (["say", "Hi", "--reference-voice", "a.wav", "--out", "a.wav"], "overwritten"),
        (["say", " ", "--out", "s.wav"], "no text"),
        (["say", "-", "--out", "s.wav"], "UTF-8"),
    ],
)
def test_bad_input_gets_one_line_before_any_model_loads(run, tmp_path, monkeypatch, arguments, cause):
    save_audio("a.wav", tone(0.5), RATE)
    for name, content in {
        "empty": b"",
        "notes": b"hello" * 50,
        "cut": (tmp_path / "a.wav").read_bytes()[:4000],
    }.items():
        (tmp_path / f"{name}.wav").write_bytes(content)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"\xff\xfe")))
    status, out, err = run(*arguments)
    assert (status, out, len(err.splitlines())) == (2, "", 1) and cause in err
    assert np.abs(load_audio("a.wav") - tone(0.5)).max() < 1e-3


def test_help_and_the_model_free_parts_load_no_heavy_library():
    script = (
        "import sys, toolkit.cli; from toolkit import AudioStreamDecoder, Conversation, TextDeltaTokenizer;"
        "print({'torch', 'gradio', 'transformers', 'onnxruntime', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
