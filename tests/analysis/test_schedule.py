"""Setups take turns, and plays that other programs disturbed are played again."""

import subprocess
import sys
from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from tests.analysis.benches import stop_time, write_clips
from tests.fakes import fake_engine
from toolkit.analysis.bench import bench, contention, runner
from toolkit.analysis.bench.contention import CpuTimes
from toolkit.analysis.bench.playing import PlayedTurn
from toolkit.analysis.manifest import Clip, read_manifest
from toolkit.analysis.results_file import load_results
from toolkit.analysis.sweep import BenchOptions, header, sweep


@pytest.fixture
def clips(tmp_path, monkeypatch):
    stop_time(monkeypatch)
    return read_manifest(write_clips(tmp_path, 4))


@pytest.mark.parametrize(("room", "order"), [(2**40, "a3 b3 b4 a4 a5 b5"), (-1, "a3 a4 a5 b3 b4 b5")])
def test_engines_take_turns_turn_by_turn_if_they_fit(clips, monkeypatch, caplog, room, order):
    monkeypatch.setattr(runner, "MAX_HELD", room)
    monkeypatch.setattr(runner, "_uses_gpu", lambda: False)
    heard, talk = [], [replace(clip, conversation="one") for clip in clips[:3]]

    def load(options):
        return fake_engine(verdict=lambda words: heard.append(options.voice + words) or 1.0)

    assert not sweep(talk, {"voice": ["a", "b"]}, load=load).errors
    assert heard == order.split() and ("cannot take turns" in caplog.text) == (room < 0)


def simulated_run(monkeypatch, seed, slower=1.0):
    """Six to ten conversations that differ, on a machine whose speed wanders and then halves."""
    random = np.random.default_rng(seed)
    talks, turns, ticks = random.integers(6, 11), 4, count()
    clips = [
        Clip(f"{talk} {turn}", None, "Hi", None, str(talk)) for talk in range(talks) for turn in range(turns)
    ]
    cost = np.exp(random.normal(0, 0.4, (talks, 1)) + random.normal(0, 0.2, (talks, turns)))
    risk, plays = random.beta(1, 4, talks), 2 * len(clips)
    drift = np.exp(random.normal(0, 0.05, plays).cumsum()) * (1 + (np.arange(plays) > random.integers(plays)))

    def play(engine, trial, options, trace, caller):
        for clip in trial.play.clips:
            talk, turn = map(int, clip.name.split())
            ms = 400 * cost[talk, turn] * drift[next(ticks)] * random.lognormal(0, 0.05)
            early, right = (bool(random.random() < chance) for chance in (risk[talk], 1 - risk[talk]))
            figures = {"premature": early, "reply_right": right, "words": 8}
            figures["latency_ms"] = None if early else float(ms * slower ** trial.play.point.values["seed"])
            yield [PlayedTurn(clip, figures | {"word_error": int(random.binomial(8, risk[talk])) / 8})]

    monkeypatch.setattr(runner, "play", play)
    return sweep(clips, {"seed": [0, 1]}, fake_engine()).compare().set_index("figure")


def test_a_system_is_rarely_called_different_from_itself_and_often_from_a_slower_one(monkeypatch):
    stop_time(monkeypatch)
    monkeypatch.setattr("toolkit.analysis.sweep.check_plays", lambda *_, **__: None)  # no voice is needed
    monkeypatch.setattr(header, "LIBRARIES", ())
    wrong = np.mean([simulated_run(monkeypatch, seed).clear.any() for seed in range(200)])
    found = np.mean([simulated_run(monkeypatch, seed, 2).clear["latency_ms"] for seed in range(20)])
    assert wrong <= 0.07 and found >= 0.8, (wrong, found)


@pytest.mark.parametrize(
    ("busy", "replay", "plays", "marks"),
    [
        (range(1, 3), True, 6, ["", "replayed", "replayed", ""]),
        (range(99), True, 6, ["busy replayed"] * 2 + ["busy"] * 2),  # it gives up
        (range(1, 3), False, 4, ["", "busy", "busy", ""]),
    ],
)
def test_a_disturbed_play_is_played_again_and_counted(
    clips, tmp_path, monkeypatch, busy, replay, plays, marks
):
    played = count()
    monkeypatch.setattr(CpuTimes, "busy_since", lambda *_: next(played) in busy)
    results = bench(clips, fake_engine(), options=BenchOptions(replay_busy=replay), out=tmp_path / "out")
    assert [" ".join(mark for mark in ("busy", "replayed") if mark in row) for row in results.rows] == marks
    assert next(played) == plays and load_results(tmp_path / "out").rows == results.rows
    assert "other programs took the cores" in results.notes[0] and results.notes[0].endswith(" 2 plays.")


@pytest.mark.parametrize(
    ("threads", "others", "busy"), [(4, 0.2, False), (4, 1, True), (2, 2, False), (2, 3, True)]
)
def test_others_may_use_the_cores_that_the_models_leave_free(monkeypatch, threads, others, busy):
    monkeypatch.setattr(contention, "thread_budget", lambda: threads)
    assert CpuTimes(1, 1, 1 + others, 4).busy_since(CpuTimes(0, 0, 0, 4)) == busy


def test_the_work_of_another_program_is_seen():
    loop = "import time\nwhile time.process_time() < 0.3: pass\nprint(flush=True)\ninput()"
    before = CpuTimes.now()
    with subprocess.Popen(
        [sys.executable, "-c", loop], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        after = CpuTimes.now()
        other.communicate(b"\n")
    assert (after.everyones - before.everyones) - (after.ours - before.ours) > 0.2
