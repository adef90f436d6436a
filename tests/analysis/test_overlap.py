import json

import numpy as np
import pytest

from tests.analysis.benches import stop_time
from tests.fakes import RATE, fake_engine, silence, tone
from toolkit import TurnTaking, save_audio
from toolkit import events as ev
from toolkit.analysis.bench import bench
from toolkit.analysis.bench.overlap import judge_overlap
from toolkit.analysis.replay import Playback

STORY = "word " * 20  # ten seconds


@pytest.fixture
def clips(tmp_path, monkeypatch):
    """One file, which holds a long sound at 1 s and silence at 4 s."""
    stop_time(monkeypatch)
    save_audio(tmp_path / "a.wav", np.concatenate([silence(1), tone(2), silence(3)]), RATE)
    rows = [("interruption", 1, None), ("backchannel", 1.01, 3), ("noise", 4, 5)]
    lines = (json.dumps({"audio": "a.wav", "kind": k, "onset": a, "until": b}) for k, a, b in rows)
    (tmp_path / "manifest.jsonl").write_text("\n".join(lines))
    return tmp_path


@pytest.mark.parametrize(("barge_in", "rights"), [(True, [1, 0, 1]), (False, [0, 1, 1])])
def test_decisions_are_scored_by_kind(clips, barge_in, rights):
    results = bench(clips, fake_engine(STORY), turn_taking=TurnTaking(barge_in=barge_in))
    kinds = ("interruption", "backchannel", "noise")
    assert [results.estimate(f"{kind}_right").value for kind in kinds] == rights
    assert results.estimate("stop_ms").clips == barge_in and "latency_ms" not in results.figures
    assert not barge_in or 90 <= results.estimate("stop_ms").value <= 1000


def test_a_reply_too_short_to_talk_over_counts_in_no_figure(clips):
    results = bench(clips, fake_engine("Yes."))
    assert len(results.errors) == 3 and "must last 3.5 s" in results.errors[0]["error"]


def heard(*timed):
    playback = Playback(0.0)
    for time, event in timed:
        playback.receive([ev.Audio(tone(event), RATE) if isinstance(event, float) else event], time)
    return playback


@pytest.mark.parametrize(
    ("timed", "duplex", "stop_ms", "talked_through"),
    [
        ([(0, 9.0)], False, None, True),
        ([(0, 4.0), (1, ev.End("finished"))], False, None, True),  # it simply ended
        ([(0, 9.0), (2.9, ev.Retract())], False, 400, False),
        ([(0, 9.0), (4.0, ev.Interrupt(0, "", ""))], False, 1500, False),
        ([(0, 3.0), (4.5, 4.0)], False, None, False),  # it stalled, and went on
        ([(0, 9.0), (3, ev.Transcript("yeah", final=True))], False, None, False),
        ([(0, 3.0), (3, ev.End("finished"))], True, 500, False),  # a duplex model just falls silent
    ],
)
def test_what_a_listener_notices(timed, duplex, stop_ms, talked_through):
    stop, backchannel = (
        judge_overlap(k, heard(*timed), 2.5, duplex) for k in ("interruption", "backchannel")
    )
    assert stop["stop_ms"] == pytest.approx(stop_ms) and backchannel["backchannel_right"] == talked_through
    assert stop["interruption_right"] == (stop_ms is not None and stop_ms <= 1000)
