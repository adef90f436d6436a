"""Recorded calls. `python benchmarks/calls.py` measures the same on many calls of real speech."""

import json
import tracemalloc

import numpy as np
import pytest
from made_calls import LINES, RATE, bleed, hiss, write

from tests.analysis.benches import stop_time
from tests.analysis.calls import staged_call
from tests.fakes import fake_engine
from toolkit import Gates, ToolkitError, analyse_calls, bench, plots, read_manifest, render_report
from toolkit.analysis.calls import speech
from toolkit.analysis.calls.call import RecordedCall
from toolkit.analysis.calls.floor import utterances
from toolkit.io.audio_files import read_audio


@pytest.fixture(scope="module")
def staged(speak):
    return staged_call(speak)


@pytest.fixture(scope="module")
def path(staged, tmp_path_factory):
    return write(tmp_path_factory.mktemp("calls") / "call.wav", staged.channels)


@pytest.fixture(scope="module")
def calls(path):
    return analyse_calls(path)


@pytest.fixture(scope="module")
def opening(staged):
    """One turn and its answer."""
    return staged.channels[:, : round((staged.ends[0] + 1.7) * RATE)]


def check(calls, staged, later=0.0):
    turns, overlaps = calls.turns(), calls.overlaps()
    assert list(turns.user_end[:3] - later) == pytest.approx(staged.ends[:3], abs=0.1)
    assert list(turns.latency_ms.dropna()) == pytest.approx(staged.latencies, abs=100)
    assert list(turns.premature) == [False, False, False, True, False]
    assert list(turns.missed) == [False, False, False, False, True]
    assert list(overlaps.onset - later) == pytest.approx(staged.onsets, abs=0.1)
    assert list(overlaps.by + " " + overlaps.kind) == [
        "user backchannel", "user interruption", "agent interruption"
    ]  # fmt: skip
    assert np.isnan(overlaps.stop_ms[0]) and overlaps.stop_ms[1] == pytest.approx(500, abs=100)


def test_a_call_gives_its_turns_overlaps_and_figures(calls, staged):
    check(calls, staged)
    wanted = {
        "premature": 0.2, "missed": 0.2, "backchannel_right": 1, "interruption_right": 1, "barge_ins": 1,
        "agent_gaps": 1, "agent_gap_s": 1.2, "latency_ms": 800,
    }  # fmt: skip
    assert {name: calls.estimate(name).value for name in wanted} == pytest.approx(wanted, rel=0.15)
    assert 250 < calls.estimate("overlap_ms").value <= calls.estimate("stop_ms").value  # less any pause
    assert "user_wpm" not in calls.figures and calls.turns().transcript.isna().all()


@pytest.mark.parametrize("line", list(LINES)[4:])
def test_a_poor_line_changes_nothing(staged, tmp_path, line):
    degrade, suffix, encoding = LINES[line]
    check(analyse_calls(write(tmp_path / f"call{suffix}", degrade(staged.channels), encoding)), staged)


def test_tones_and_hold_music_are_no_speech_and_a_minutes_end_divides_none(staged, tmp_path):
    time = np.arange(RATE // 2) / RATE
    keys = np.tile(np.sin(2 * np.pi * 697 * time) + np.sin(2 * np.pi * 1336 * time), 4).reshape(-1, RATE // 4)
    keys[::2] = 0
    notes = [
        sum(np.sin(2 * np.pi * n * pitch * time) / n for n in range(1, 6)) * np.exp(-3 * time)
        for pitch in np.random.default_rng(0).choice([220, 262, 330, 392], 40)
    ]
    waiting = np.zeros((2, 56 * RATE), np.float32)
    waiting[0, : keys.size], waiting[1, 4 * RATE : 24 * RATE] = 0.1 * keys.ravel(), 0.1 * np.hstack(notes)
    check(analyse_calls(write(tmp_path / "call.wav", np.hstack([waiting, staged.channels]))), staged, 56)


def test_a_call_that_starts_and_ends_in_mid_speech_has_no_false_figure(staged, tmp_path):
    start, stop = (round(time * RATE) for time in (staged.onsets[0] + 1, staged.onsets[1] + 0.4))
    found = analyse_calls(write(tmp_path / "call.wav", staged.channels[:, start:stop]))
    assert list(found.turns().latency_ms.dropna()) == pytest.approx([1500], abs=100)
    assert not (found.turns().missed.any() or found.turns().premature.any())
    assert found.overlaps().stop_ms.isna().all() and "interruption_right" not in found.figures


def test_memory_does_not_grow_with_the_call(monkeypatch):
    monkeypatch.setattr(speech, "WINDOW", 8)
    second, peaks = hiss(np.zeros((2, RATE)), 40), []
    for seconds in (20, 60):
        tracemalloc.start()
        assert speech.hear_sides(second.copy() for _ in range(seconds)).seconds == seconds
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize(
    ("user", "agent", "turns", "overlaps"),
    [
        ([(1, 2), (3.5, 4)], [(4.5, 6)], [(500, False)], []),  # a long hesitation
        ([(1, 2), (6, 7)], [(7.5, 9)], [(None, False), (500, False)], []),  # asked again
        ([(1, 5)], [(2, 2.4), (5.5, 7)], [(500, False)], ["agent backchannel"]),
        ([(1, 2), (2.4, 5)], [(2.1, 2.6), (5.5, 7)], [(500, False)], ["agent backchannel"]),
        ([(1, 2), (2.8, 5)], [(2.6, 3.1), (5.5, 7)], [(None, True)], ["agent interruption"]),  # it gave way
        ([(1, 2), (3.5, 5)], [(3.2, 4.5)], [(None, True)], ["agent interruption"]),
        ([(1, 2), (4, 4.4)], [(2.5, 4.5)], [(500, False)], ["user backchannel"]),
        ([(1, 2), (4, 6)], [(2.5, 9)], [(500, False)], ["user interruption"]),  # talked through
        ([(1, 2), (4, 6)], [(2.5, 4.1), (7, 8)], [(500, False), (1000, False)], ["user early_turn"]),
    ],
)
def test_who_has_the_floor(user, agent, turns, overlaps):
    call = RecordedCall("call", None, 10, *utterances(user, agent))
    assert [(row["latency_ms"], row["premature"]) for row in call.turn_rows()] == turns
    assert [f"{row['by']} {row['kind']}" for row in call.overlap_rows()] == overlaps


def test_words_label_the_turns_and_tell_a_short_interruption_from_a_backchannel(path):
    class Says:
        rate = RATE

        def __init__(self, short):
            self.short = short

        def transcribe(self, samples):
            return self.short if len(samples) < RATE else "a <b>longer</b> $sentence$"

    for short, kind in (("Yeah.", "backchannel"), ("Stop!", "interruption")):
        found = analyse_calls(path, asr=Says(short))
        assert list(found.overlaps().loc[0, ["kind", "transcript"]]) == [kind, short]
    assert found.turns().transcript[0] == "a <b>longer</b> $sentence$"
    assert found.estimate("agent_wpm").value > 0 and found.estimate("interruption_right").value == 0.5
    assert {"Stop!", "cut-in"} <= {text.get_text() for text in plots.call(found["call.wav"]).texts}


def test_a_folder_has_pairs_of_files_and_goes_on_after_bad_ones(opening, tmp_path):
    write(tmp_path / "a.wav", opening)
    write(tmp_path / "b_Caller.wav", opening[:1, : -RATE // 2])
    write(tmp_path / "b_Agent.wav", opening[1:], "ULAW")
    write(tmp_path / "mono.wav", opening[:1])
    write(tmp_path / "same.mp3", np.stack([opening.sum(axis=0)] * 2))
    write(tmp_path / "silent.wav", 0 * opening)
    (tmp_path / "torn.wav").write_text("not audio")
    steps = []
    found = analyse_calls(tmp_path, progress=lambda *step: steps.append(step))
    assert dict(found.turns()[["call", "latency_ms"]].values) == pytest.approx(
        {"a.wav": 800, "b_Caller.wav": 800}, abs=100
    )
    reasons = ("is mono. A call needs", "the same sound. A call needs", "No speech", "Cannot read")
    assert all(reason in row["error"] for reason, row in zip(reasons, found.errors, strict=True))
    assert steps == [(done, 6) for done in range(7)]
    with pytest.raises(ToolkitError, match="is mono"):
        analyse_calls(tmp_path / "mono.wav")


def test_a_column_groups_the_calls_and_gates_judge_each_group(opening, tmp_path):
    rows = ["Audio;Channel;Version"]
    for number in range(12):
        slower = round(RATE * (0.02 * number + 0.7 * (number % 2)))
        channels = np.stack([np.pad(opening[0], (0, slower)), np.pad(opening[1], (slower, 0))])
        write(tmp_path / f"{number}.wav", channels[::-1])
        rows.append(f"{number}.wav;1;{'new' if number % 2 else 'old'}")
    (tmp_path / "calls.csv").write_text("\n".join(rows))
    found = analyse_calls(tmp_path / "calls.csv", by="version")
    (change,) = found.compare(["latency_ms"]).itertuples()
    assert change.clear and change.value == pytest.approx(720, abs=30)
    assert list(found.turns().version[:2]) == ["old", "new"]
    with pytest.raises(AssertionError, match=r"^latency_ms<=1200 does not hold with version=new[^\n]*$"):
        Gates("latency_ms<=1200").enforce(found)
    with pytest.raises(ToolkitError, match="no call has a 'date'"):
        analyse_calls(tmp_path / "calls.csv", by="date")


@pytest.mark.parametrize("form", ["textgrid", "audacity"])
def test_corrected_labels_are_read_back_and_never_overwritten(calls, path, tmp_path, form):
    (labels,), before = calls.save_labels(tmp_path, form), calls.turns()
    labels.write_text(labels.read_text().replace(str(before.user_end[0]), f"{before.user_end[0] + 0.25:.3f}"))
    after = analyse_calls(path, corrected=tmp_path).turns()
    assert list((before.latency_ms - after.latency_ms).dropna()) == pytest.approx([250, 0, 0])
    with pytest.raises(ToolkitError, match="may hold corrections"):
        calls.save_labels(tmp_path, form)


def test_the_exported_turns_are_clips_of_the_user_alone(calls, staged, tmp_path):
    calls.save_manifest(tmp_path / "turns.jsonl")
    clips = read_manifest(tmp_path / "turns.jsonl")
    assert [clip.offset + clip.speech_end for clip in clips] == pytest.approx(staged.ends, abs=0.1)
    samples, start = clips[3].read()[0], round(clips[3].offset * RATE)
    assert samples == pytest.approx(staged.channels[0, start : start + len(samples)], abs=1e-4)


def test_the_report_opens_with_the_worst_moments_and_their_sound(calls, monkeypatch):
    monkeypatch.setattr("toolkit.analysis.report.picture", lambda *_, **__: "")
    moments = render_report({"<i>": calls}).partition("Headline figures")[0]
    assert moments.count("<audio") == 4 and "<i>" not in moments
    places = [
        moments.index(words) for words in ("No answer in 3.", "Answered after 1.", "A gap of 1.", "Cut in")
    ]
    assert places == sorted(places)


def test_bench_plays_the_users_side_of_an_unlabelled_call_beside_its_agent(calls, path, monkeypatch):
    stop_time(monkeypatch)
    played, turns = bench(path, fake_engine()).frame(), calls.turns()
    assert list(played.agent_latency_ms.dropna()) == pytest.approx(list(turns.latency_ms.dropna()))
    assert list(played.agent_premature[:4]) == list(turns.premature[:4])
    assert len(played) == 5 and not played.missed.any()


def test_two_speakers_are_never_mixed_silently(opening, tmp_path, caplog):
    write(tmp_path / "stereo.wav", opening[:1] * [[1], [0.3]])
    assert not read_manifest(tmp_path / "stereo.wav")[0].turns and len(read_audio(tmp_path / "stereo.wav")[0])
    assert "mixed" not in caplog.text
    write(tmp_path / "call.wav", bleed(opening))
    (tmp_path / "one.jsonl").write_text(json.dumps({"audio": "call.wav", "speech_end": 2}))
    read_manifest(tmp_path / "one.jsonl")[0].read()
    assert "call.wav seems to have a speaker on each channel" in caplog.text


def test_a_real_call_has_the_turns_of_its_word_times(data):
    (clip,) = read_manifest(data / "calls" / "SNG0480.flac")
    found = analyse_calls(clip.path).turns()
    assert list(found.user_start) == pytest.approx([turn.start for turn in clip.turns], abs=0.75)
