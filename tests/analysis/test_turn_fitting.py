import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.fakes import RATE, fake_engine, silence, tone
from toolkit import JudgeWeights, TurnTaking, cli, find_pauses, fit_judge, save_audio
from toolkit.analysis.endpointing import Hearing, Silence
from toolkit.analysis.manifest import Clip
from toolkit.analysis.manifest.clip import LabelledTurn
from toolkit.errors import InputError
from toolkit.models.options import EngineOptions
from toolkit.models.turn import loading as judges
from toolkit.turn_taking.weights import default_weights


def simulated(turns, seed, speakers=10):
    """People whose voice tells all, whose recogniser tells nothing, and who pause for long."""
    random, rows = np.random.default_rng(seed), []
    for turn in range(turns):
        for seconds in (0.9 * random.lognormal(0, 0.3), np.inf):
            cues = {"recogniser": random.normal(2), "voice": random.normal(1 if seconds == np.inf else -1)}
            heard = Silence(seconds, ((0.2, 0.5),), hearings=(Hearing(0.2, "words", cues, None),))
            row = {
                "clip": f"{turn}",
                "call": f"{turn}",
                "speaker": turn % speakers,
                "turn": 1,
                "silence": heard,
            }
            rows.append(
                row | {"length": seconds if seconds < np.inf else np.nan, "went_on": seconds < np.inf}
            )
    return pd.DataFrame(rows)


def test_fitting_finds_the_cue_that_tells_and_how_long_people_pause():
    fitted = fit_judge(simulated(600, 0))
    weights, summary = fitted.weights, fitted.summary()
    assert weights.weights["voice"] > 1.4 and abs(weights.weights["recogniser"]) < 0.3
    assert weights.pauses.median == pytest.approx(0.9, abs=0.05) and fitted.split_by == "speaker"
    assert summary.premature["fitted"] < summary.premature["default"]
    assert set(fitted.curve().judge) == {"default", "fitted", "silence alone"}
    unseen = simulated(2000, 1)
    verdicts = np.array([weights.finished(heard.hearings[0].cues) for heard in unseen.silence])
    for low in (0.1, 0.4, 0.7):
        within = (low < verdicts) & (verdicts < low + 0.2)
        assert (~unseen.went_on[within]).mean() == pytest.approx(verdicts[within].mean(), abs=0.1)


def test_what_only_one_speaker_shows_does_not_flatter_the_held_out_figures():
    pauses, marks = simulated(200, 0, speakers=5), 30 * np.eye(5)
    pauses["silence"] = [
        replace(s, hearings=(Hearing(0.2, "words", {}, marks[who] * (1 if went_on else -1)),))
        for s, who, went_on in zip(pauses.silence, pauses.speaker, pauses.went_on, strict=True)
    ]
    fitted = fit_judge(pauses)
    assert len(fitted.weights.head) == 5 and min(np.abs(fitted.weights.head)) > 0
    assert all(turn[0].verdicts == turn[1].verdicts for turn in fitted.heard["fitted"])


def test_too_few_speakers_are_split_by_call_and_too_few_pauses_are_refused():
    assert fit_judge(simulated(30, 0, speakers=2)).split_by == "call"
    with pytest.raises(InputError, match="these recordings have 6 and 6"):
        fit_judge(simulated(6, 0))


def test_the_pauses_of_a_call_have_their_times_words_and_audio(tmp_path):
    audio = np.concatenate([silence(1), tone(1), silence(0.5), tone(0.3), silence(3), tone(0.6), silence(1)])
    save_audio(tmp_path / "call.wav", audio, RATE)
    turns = LabelledTurn(1, 2.8, "", None), LabelledTurn(5.8, 6.4, "", None)
    clip = Clip("call", tmp_path / "call.wav", turns=turns, row={"Speaker": "Ann"})
    table = find_pauses([clip], fake_engine(verdict=lambda _: None))
    assert list(table.words) == ["10", "10 3", "6"] and list(table.went_on) == [True, False, False]
    assert list(table.time) == pytest.approx([2, 2.8, 6.4], abs=0.05) and set(table.speaker) == {"Ann"}
    assert table.length[0] == pytest.approx(0.5, abs=0.07) and table.length[1:].isna().all()
    assert len(table.audio[0]) / RATE == pytest.approx(1.4, abs=0.05) and "last_word" in table


def test_the_command_writes_a_judge_that_a_conversation_follows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("toolkit.models.loading.load_engine", lambda _: fake_engine(verdict=lambda _: None))
    for n in range(12):
        save_audio(f"{n}.wav", np.concatenate([tone(0.5), silence(1.5), tone(0.4)]), RATE)
    Path("mine.json").write_text('{"a": 1}')
    for line, status in ("fit . --out mine.json", 2), ("fit . --plots plots", None):
        with pytest.raises(SystemExit) as ended:
            cli.main(line.split())
        assert ended.value.code == status
    assert Path("mine.json").read_text() == '{"a": 1}' and Path("plots/cut_in_curve.pdf").exists()
    assert "| fitted |" in capsys.readouterr().out
    judge, info = judges.load("judge.json", EngineOptions())
    assert judge.weights.pauses.median > 0.8 and info["end_of_turn_revision"]
    assert TurnTaking().patience(0.8, judge.weights.pauses) > 1.4 * TurnTaking().patience(0.8)


def test_a_judge_with_a_head_is_refused_for_another_recogniser_and_a_broken_one_by_its_field(tmp_path):
    default_weights("openai/whisper-base").save(path := tmp_path / "a+b.json")
    assert judges.load(path, EngineOptions(), "openai/whisper-base")[0].weights.head
    with pytest.raises(InputError, match="was fitted to openai/whisper-base"):
        judges.load(path, EngineOptions(), "openai/whisper-tiny")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 2}))
    with pytest.raises(InputError, match="version"):
        judges.load(path, EngineOptions())


def test_a_judge_of_version_1_opens():
    weights = JudgeWeights.load(Path(__file__).with_name("judge-v1.json"))
    assert weights.finished({"recogniser": 3.0}) == pytest.approx(0.8176, abs=1e-4)
    assert weights.pauses.median == 0.6 and weights.hear(np.array([4.0, 1.0])) == {"sound": 0.5}
