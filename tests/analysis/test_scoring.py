from dataclasses import replace

import numpy as np
import pytest

from tests.analysis.benches import results_of, stop_time, write_clips
from tests.fakes import fake_engine
from toolkit import Settings
from toolkit.analysis.bench import bench
from toolkit.analysis.bench.scoring import contains
from toolkit.analysis.manifest import read_manifest
from toolkit.analysis.results_file import load_results
from toolkit.analysis.sweep import BenchOptions


@pytest.fixture
def clips(tmp_path, monkeypatch):
    stop_time(monkeypatch)
    return read_manifest(write_clips(tmp_path))


@pytest.mark.parametrize(
    ("reply", "expect", "right"),
    [
        ("It's PARIS, of course.", ["Rome", "paris"], True),
        ("There are twenty-one.", ["21"], True),
        ("A grey colour.", ["gray color"], True),
        ("That is nice.", ["ice"], False),
        ("It is 14.", ["four"], False),
        ("", ["yes"], False),
        ("It costs $20.", ["20"], True),
        ("It costs twenty dollars.", ["$20.00"], True),
        ("It costs $20.50.", ["20"], False),
        ("About 50%.", ["50"], True),
        ("Only 1%.", ["one"], True),
        ("(Jupiter)", ["Jupiter"], True),
        ("Seven, one for each day.", ["7"], True),
        ("Seven, one for each day.", ["71"], False),
        ("At 3:00 pm.", ["3 pm"], True),
        ("At three p.m. today.", ["3pm"], True),
        ("At 3:30 pm.", ["3 pm"], False),
        ("It is -5.", ["5"], False),
        ("It is minus five.", ["−5"], True),
        ("Take 3-5 days.", ["5"], True),
        ("Ask Dr. Gray.", ["doctor Gray"], True),
    ],
)
def test_a_right_reply_holds_an_alternative_as_whole_words(reply, expect, right):
    assert contains(reply, expect) == right


def test_other_languages_are_scored_in_their_own_way(clips):
    assert contains("法国的首都是巴黎。", ["巴黎"], "zh") and not contains(
        "Es ist Parisienne.", ["Paris"], "de"
    )
    spelt = [replace(clips[0], name=code, text="three", language=code) for code in ("en", "de")]
    assert [row["word_error"] for row in bench(spelt, fake_engine()).rows] == [0, 1]  # it hears "3"


@pytest.mark.parametrize("mode", ["both", "speech", "text"])
def test_only_rows_that_expect_something_are_scored(clips, mode):
    clips = [replace(c, expect=e) for c, e in zip(clips, [("green",), ("pink",), ()], strict=True)]
    results = bench(clips, fake_engine(), Settings(mode=mode))
    assert [row.get("reply_right") for row in results.rows] == [True, False, None]


def test_more_right_replies_are_better():
    results = results_of(
        a={"latency_ms": [1, 1], "reply_right": [1, 0]}, b={"latency_ms": [1, 1], "reply_right": [1, 1]}
    )
    assert results.pareto().pareto.tolist() == [False, True]


def test_the_users_own_figures_are_stored_and_summarised(clips, tmp_path):
    def seconds(audio, rate):
        return np.float32(len(audio) / rate)

    def several(transcript, reply, row):
        return {"echo": row["audio"] == f"{transcript}.wav", "said": len(reply.split()), "unknown": None}

    bench(clips, fake_engine(), options=BenchOptions(score=(seconds, several)), out=tmp_path / "out")
    results = load_results(tmp_path / "out")
    assert results.figures[-3:] == ["seconds", "echo", "said"]
    assert [results.estimate(name).value for name in results.figures[-3:]] == [1.5, 1, 3]


@pytest.mark.parametrize(
    ("score", "cause"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda reply: reply, "must give numbers"),
        (lambda: {"latency_ms": 0}, "which is taken"),
        (lambda: {"clip": 0}, "which is taken"),
    ],
)
def test_a_score_that_goes_wrong_is_named(clips, score, cause):
    (row,) = bench(clips[:1], fake_engine(), options=BenchOptions(score=score)).rows
    assert cause in row["error"] and "<lambda>" in row["error"]
