from dataclasses import replace

import numpy as np
import pytest
import soundfile

from tests.analysis.benches import hesitant, stop_time, write_clips
from tests.fakes import RATE, LoudnessDetector, fake_engine, silence, tone
from toolkit import Settings, TurnTaking, load_audio, save_audio
from toolkit.analysis.bench import bench
from toolkit.analysis.conditions import Conditions
from toolkit.analysis.experiments import SCRIPTED
from toolkit.analysis.latency import turn_figures
from toolkit.analysis.manifest import Clip, LabelledTurn, read_manifest
from toolkit.analysis.sweep import BenchOptions, sweep
from toolkit.analysis.trace import Trace
from toolkit.errors import InputError

QUICK = TurnTaking(0.3, 0.3)


@pytest.fixture(autouse=True)
def _known_times(monkeypatch):
    stop_time(monkeypatch)
    monkeypatch.setattr("toolkit.analysis.replay.load_detector", lambda: LoudnessDetector)


@pytest.fixture
def talk(tmp_path):
    """Two conversations, with their rows interleaved."""
    clips = read_manifest(write_clips(tmp_path, 4))
    return [replace(clip, conversation=name) for clip, name in zip(clips, "abaa", strict=True)]


def test_rows_that_share_a_conversation_are_its_turns(talk, tmp_path):
    rows = bench(talk, fake_engine(), None, QUICK, options=BenchOptions(traces=tmp_path / "traces")).rows
    assert [(row["conversation"], row["turn"], row["transcript"]) for row in rows] == [
        ("a", 1, "3"),
        ("a", 2, "5"),
        ("a", 3, "6"),
        ("b", 1, "4"),
    ]
    assert [row["latency_ms"] for row in rows] == pytest.approx([340] * 4, abs=45)
    assert all(row["tokens"] == 3 and row["reply_seconds"] == 1.5 for row in rows)
    assert Trace.load(rows[0]["trace"]).turns().transcript.tolist() == ["3", "5", "6"]


@pytest.mark.parametrize("delay_ms", [0, 150])
def test_a_trace_gives_the_figures_of_its_rows(talk, tmp_path, delay_ms):
    save_audio(tmp_path / "pause.wav", hesitant(0.8), RATE)
    clips = [talk[0], Clip("pause", tmp_path / "pause.wav", None, 1.7, "a"), talk[2]]
    options, conditions = BenchOptions(traces=tmp_path / "traces"), Conditions(delay_ms=delay_ms)
    rows = bench(clips, fake_engine(), None, QUICK, options=options, conditions=conditions).rows
    assert [row["premature"] for row in rows] == [False, True, False]
    events = Trace.load(rows[0]["trace"]).events
    for row, turn in zip(rows, turn_figures(events), strict=True):
        assert {name: row.get(name) for name in turn.columns()} == pytest.approx(turn.columns(), abs=1e-5)

    # Without the listener's marks, the session's own events give the same onset, less the way back.
    alone = turn_figures(event for event in events if event.kind != "audible")[0]
    onsets = [1000 * turn.speech_end_time + turn.latency_ms for turn in (alone, turn_figures(events)[0])]
    assert onsets[1] - onsets[0] == pytest.approx(delay_ms, abs=1e-3) == rows[0].get("delivery_ms", 0)


def test_a_failed_turn_ends_its_conversation_which_is_then_played_again_whole(talk, tmp_path):
    heard, out = [], tmp_path / "out"
    broken = bench(talk, fake_engine(verdict=lambda words: {"3": 1.0, "4": 1.0}[words]), out=out)
    assert [row["clip"] for row in broken.errors] == ["5.wav", "6.wav"]
    assert not bench(talk, fake_engine(verdict=heard.append), out=out).errors and heard == ["3", "5", "6"]
    with pytest.raises(InputError, match=r"5\.wav, which has changed"):
        bench([talk[0], talk[1], talk[3], talk[2]], fake_engine(), out=out)


def test_a_call_is_scored_at_its_labelled_turns_beside_its_agent(tmp_path):
    caller = np.concatenate([silence(1), tone(0.5), silence(4.5), hesitant(0.8), silence(4)])
    agent = np.concatenate([silence(2.2), tone(2), silence(2.8), tone(1), silence(3.7)])
    soundfile.write(tmp_path / "call.wav", np.stack([agent, caller], axis=1), RATE)
    turns = (LabelledTurn(1, 1.8, "5", 2.0), LabelledTurn(6, 7.9, "5 4", 7.0))  # rough, as word times are
    call = Clip("call", tmp_path / "call.wav", channel=1, turns=turns)
    first, second = bench([call], fake_engine(), None, QUICK).rows
    assert (first["turn"], first["premature"], first["agent_premature"]) == (1, False, False)
    assert (first["latency_ms"], first["agent_latency_ms"]) == pytest.approx((340, 700), abs=45)
    assert (second["turn"], second["premature"], second["agent_premature"]) == (2, True, True)
    assert second["latency_ms"] is second["agent_latency_ms"] is None


def test_a_reply_that_runs_into_the_callers_next_turn_is_no_cut_in(tmp_path):
    caller = np.concatenate([tone(0.5), silence(4.5), tone(2), silence(2)])
    soundfile.write(tmp_path / "call.wav", np.stack([caller, 0 * caller], axis=1), RATE)
    turns = (LabelledTurn(0, 0.5, "", None), LabelledTurn(5, 7, "", None))
    call = Clip("call", tmp_path / "call.wav", channel=0, turns=turns)
    rows = bench([call], fake_engine("word " * 30), None, QUICK).rows
    assert [row["latency_ms"] for row in rows] == pytest.approx([340, 340], abs=45)


def test_full_duplex_bench_gets_the_systems_side_on_the_same_time_axis(tmp_path):
    (folder := tmp_path / "turn_taking" / "1").mkdir(parents=True)
    save_audio(folder / "input.wav", np.concatenate([tone(1), silence(4)]), RATE)
    (row,) = bench(tmp_path, fake_engine(), None, QUICK).rows
    loud = np.flatnonzero(np.abs(output := load_audio(folder / "output.wav")) > 0.01) / RATE
    assert len(output) == 5 * RATE
    assert (loud[0], loud[-1] - loud[0]) == pytest.approx(
        (row["speech_end"] + row["latency_ms"] / 1000, 1.5), abs=0.002
    )
    rows = sweep(tmp_path, {"seed": [1, 2]}, fake_engine()).rows
    assert len({row["output"] for row in rows}) == 2 and len(list(folder.glob("output*.wav"))) == 3


def test_an_interruption_of_full_duplex_bench_counts_from_its_own_end(tmp_path):
    (folder := tmp_path / "1").mkdir()
    save_audio(folder / "input.wav", np.concatenate([tone(0.5), silence(4.5), tone(2), silence(2)]), RATE)
    (folder / "interrupt.json").write_text('[{"context": "5", "interrupt": "20", "timestamp": [5, 7]}]')
    (row,) = bench(tmp_path, fake_engine("word " * 30), None, QUICK).rows
    assert (row["latency_ms"], row["premature"], row["word_error"]) == (pytest.approx(340, abs=45), False, 0)


def test_a_call_keeps_its_turns_up_to_the_one_that_failed(tmp_path):
    caller = np.concatenate([tone(0.5), silence(3.5), tone(0.7), silence(1)])
    soundfile.write(tmp_path / "call.wav", np.stack([caller, 0 * caller], axis=1), RATE)
    turns = (LabelledTurn(0, 0.5, "", None), LabelledTurn(4, 4.7, "", None))
    call = Clip("call", tmp_path / "call.wav", channel=0, turns=turns)
    good, failed = bench([call], fake_engine(verdict=lambda words: {"5": 1.0}[words]), None, QUICK).rows
    assert good["transcript"] == "5" and failed["error"] == "'7'"


def test_the_real_engine_on_the_scripted_set(engine):
    rows = bench(SCRIPTED, engine, Settings(max_new_tokens=10), options=BenchOptions(limit=2)).rows
    assert rows[0]["reply_right"] and "Italy" in rows[1]["transcript"] and "pause" not in rows[1]["text"]
    assert rows[1]["context_tokens"] > rows[0]["context_tokens"] > 0
