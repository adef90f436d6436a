import json
import resource
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.analysis.benches import Duplex, hesitant, stop_time, write_clips
from tests.fakes import RATE, fake_engine, silence, tone
from toolkit import Engine, Settings, TextStreamBridge, TurnTaking, load_voice, save_audio
from toolkit.analysis.bench import bench
from toolkit.analysis.figures import FIGURES, STAGES
from toolkit.analysis.manifest import Clip
from toolkit.analysis.results_file import load_results
from toolkit.analysis.sweep import BenchOptions, sweep
from toolkit.analysis.trace import Trace
from toolkit.engine import Capabilities
from toolkit.errors import InputError


class Counting:
    """A loader that counts loads and plays."""

    def __init__(self, **info):
        self.loads, self.plays, self.info = [], 0, info

    def __call__(self, options):
        self.loads.append(options)
        return replace(fake_engine(), dialogue=self.dialogue, info=self.info)

    def dialogue(self):
        self.plays += 1
        return fake_engine().dialogue()


def never(options):
    pytest.fail("a model was loaded")


@pytest.fixture
def clips(tmp_path, monkeypatch):
    stop_time(monkeypatch)
    return write_clips(tmp_path)


def test_the_real_engine_on_speech_that_it_made(engine, tmp_path):
    bridge, ends = TextStreamBridge(load_voice("en_US-john-medium")), []
    for name, text in {"a": "What is the capital of France?", "b": "Tell me about the moon."}.items():
        speech = np.concatenate(list(bridge.stream([text])))
        ends.append(np.flatnonzero(np.abs(speech) > 0.01)[-1] / bridge.rate)
        save_audio(tmp_path / f"{name}.flac", np.pad(speech, (0, bridge.rate)), bridge.rate)
        (tmp_path / f"{name}.txt").write_text(text)
    options = BenchOptions(intelligibility_asr="openai/whisper-tiny", traces=tmp_path / "traces")
    results = bench(tmp_path, engine, Settings(max_new_tokens=8), TurnTaking(0.5, 0.9), options=options)
    first = results.rows[0]
    assert not results.errors and first["reply"]
    assert [row["speech_end"] for row in results.rows] == pytest.approx(ends, abs=0.25)
    assert results.estimate("word_error").value < 0.2 and first["reply_word_error"] < 0.5
    assert results.estimate("latency_ms").clips == 2 and first["latency_ms"] > 400
    assert sum(first.get(stage.name, 0) for stage in STAGES.values()) == pytest.approx(first["latency_ms"])
    assert first["tokens"] > 0 and first["models"]["asr_revision"]
    assert {"user_audio", "token", "audio"} <= {event.kind for event in Trace.load(first["trace"]).events}


def test_patience_trades_latency_for_premature_starts(clips, tmp_path):
    save_audio(tmp_path / "pause.wav", hesitant(0.45), RATE)
    listed = [Clip("pause", tmp_path / "pause.wav", "5 4", 1.35), Clip("3", tmp_path / "3.wav", "red", 0.3)]
    results = sweep(listed, {"min_patience": [0.2, 0.6, 0.9]}, fake_engine())
    front = results.pareto(["latency_ms", "premature"])
    assert front.latency_ms.tolist() == pytest.approx([240, 640, 940], abs=45)
    assert front.premature.tolist() == [0.5, 0, 0] and front.pareto.tolist() == [True, True, False]
    assert results.frame().groupby("clip").word_error.mean().to_dict() == {"pause": 0, "3": 1}


@pytest.mark.parametrize(("grid", "missed"), [({"push_to_talk": True}, 1), ({"mode": "text"}, 0)])
def test_missed_turns(clips, grid, missed):
    results = sweep(clips, grid, fake_engine())
    assert results.estimate("missed").value == missed and results.estimate("latency_ms").clips == 0


def test_an_engine_is_loaded_once_for_each_set_of_its_options(clips):
    load, seen = Counting(), []
    grid = {"min_patience": [0.2, 0.4], "draft": [True, False]}
    options = BenchOptions(limit=1, repeats=2)
    results = sweep(clips, grid, load=load, options=options, progress=lambda *counts: seen.append(counts))
    assert [options.draft for options in load.loads] == [True, False]
    assert seen == [(done, 8) for done in range(9)]
    assert len(results.compare(["latency_ms"])) == 4  # not the two pairs that differ in both


def test_bad_clips_and_failed_replies_are_reported_and_tried_again(clips, tmp_path):
    def verdict(words):
        return {"3": 1.0}[words]

    (tmp_path / "4.wav").write_text("not audio")
    save_audio(tmp_path / "quiet.wav", silence(1), RATE)
    with clips.open("a") as file:
        file.write('{"audio": "quiet.wav"}\n{"audio": "gone.wav"}\n')
    results = bench(clips, fake_engine(verdict=verdict), out=tmp_path / "out")
    assert [row["clip"] for row in results.errors] == ["4.wav", "5.wav", "quiet.wav", "gone.wav"]
    assert results.estimate("latency_ms").clips == results.estimate("missed").clips == 1
    save_audio(tmp_path / "4.wav", tone(0.4), RATE)
    bench(clips, fake_engine(), out=tmp_path / "out")
    assert {row["clip"] for row in load_results(tmp_path / "out").errors} == {"quiet.wav", "gone.wav"}


def test_limits_choose_the_clips(clips):
    results = bench(clips, fake_engine(), options=BenchOptions(max_seconds=0.45))
    assert [row["clip"] for row in results.rows] == ["3.wav", "4.wav"]
    with pytest.raises(InputError, match="no clip of at most"):
        bench(clips, load=never, options=BenchOptions(max_seconds=0.1))
    with pytest.raises(InputError, match=r"lasts 0\.30 s, but its speech_end is 300"):
        bench([Clip("a", clips.with_name("3.wav"), speech_end=300)], load=never)


KILLED = """
import os, signal, sys
from tests.fakes import fake_engine
from toolkit.analysis.bench import bench
progress = lambda done, total: done == 2 and os.kill(os.getpid(), signal.SIGKILL)
bench(sys.argv[1], load=lambda _: fake_engine(), out=sys.argv[2], progress=progress)
"""


def test_a_killed_run_resumes(clips, tmp_path):
    out = tmp_path / "out"
    killed = subprocess.run([sys.executable, "-c", KILLED, clips, out], cwd=Path(__file__).parents[2])
    assert killed.returncode == -signal.SIGKILL
    before = load_results(out).rows
    with out.open("a") as file:
        file.write('{"setup": "ben')
    results = bench(clips, load=(load := Counting()), out=out)
    assert len(before) == 2 and load.plays == 1 and results.rows[:2] == before
    assert load_results(out).rows == results.rows == bench(clips, load=never, out=out).rows


def test_a_run_can_gain_clips_values_and_repeats(clips, tmp_path):
    sweep(clips, {"seed": [1]}, load=Counting(), out=tmp_path / "out", options=BenchOptions(limit=2))
    load, options = Counting(), BenchOptions(repeats=2)
    assert len(sweep(clips, {"seed": [1, 2]}, load=load, out=tmp_path / "out", options=options).rows) == 12
    assert load.plays == 10


def test_results_made_in_another_way_are_never_mixed_in(clips, tmp_path, monkeypatch):
    out = tmp_path / "out"
    bench(clips, load=Counting(revision="a"), out=out, options=BenchOptions(limit=2))
    before = out.read_bytes()

    def refused(cause, **changes):
        with pytest.raises(InputError, match=cause):
            sweep(**{"clips": clips, "grid": {}, "load": never, "out": out} | changes)
        assert out.read_bytes() == before

    refused("max_new_tokens was 96 and is 5", settings=Settings(max_new_tokens=5))
    refused("real_time was false and is true", options=BenchOptions(real_time=True))
    refused("seed was 0 and is not fixed", grid={"seed": [0, 1]})
    refused("other settings", engine=fake_engine(), load=None)
    refused('revision was "a" and is "b"', load=Counting(revision="b"))
    refused("4.wav, which is not among", options=BenchOptions(limit=1))
    with monkeypatch.context() as patch:
        patch.setenv("TOOLKIT_THREADS", "77")
        refused("threads was")
    save_audio(tmp_path / "3.wav", tone(0.3, hertz=300), RATE)
    refused("3.wav, which has changed")


def test_another_kind_of_file_is_not_overwritten(clips):
    with pytest.raises(InputError, match="not a results file"):
        bench(clips, load=never, out=clips)
    assert json.loads(clips.read_text().splitlines()[0])["audio"] == "3.wav"


def test_a_full_disk_is_a_clear_error_and_loses_only_one_row(clips, tmp_path):
    out, limits = tmp_path / "out", resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill(done, total):
        if done == 2:
            resource.setrlimit(resource.RLIMIT_FSIZE, (out.stat().st_size + 50, limits[1]))

    try:
        with pytest.raises(InputError, match=r"Cannot write .*out: file too large"):
            bench(clips, load=Counting(), out=out, progress=fill)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(load_results(out).rows) == 2
    bench(clips, load=(load := Counting()), out=out)
    assert load.plays == 1 and len(load_results(out).rows) == 3


def test_a_loaded_engine_cannot_vary(clips):
    with pytest.raises(InputError, match="cannot vary in asr"):
        sweep(clips, {"asr": ["a", "b"]}, fake_engine())


def test_a_play_whose_prefill_raised_has_failed(clips):
    def dialogue():
        def prefill(chat):
            raise RuntimeError("out of memory")
            yield

        (broken := fake_engine().dialogue()).prefill = prefill
        return broken

    results = bench(clips, replace(fake_engine(), dialogue=dialogue), options=BenchOptions(limit=1))
    assert "out of memory" in results.errors[0]["error"] and not results.figures


def test_what_an_engine_does_not_show_is_empty(clips):
    (row,) = bench(
        clips,
        Engine(lambda: Duplex(15), capabilities=Capabilities(duplex=True)),
        options=BenchOptions(limit=1),
    ).rows
    measured = {name for name in FIGURES if row.get(name) is not None}
    assert measured == {"latency_ms", "premature", "missed", "underrun_ms", "underruns"} | {
        "first_token_ms",
        "reply_seconds",
        "user_seconds",
    }
