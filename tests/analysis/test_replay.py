from dataclasses import replace

import numpy as np
import pytest

from tests.analysis.benches import Duplex, hesitant, stop_time
from tests.fakes import RATE, fake_engine, silence, texts, tone
from toolkit import Conversation, Engine, StreamingSession, TurnTaking
from toolkit import events as ev
from toolkit.analysis import replay as module
from toolkit.analysis.latency import turn_figures
from toolkit.analysis.replay import Playback, SkippingClock, replay, replay_clock
from toolkit.analysis.trace import Trace
from toolkit.engine import Capabilities
from toolkit.errors import InputError

SLACK = 0.085  # a detector's frame at each end of the pause, and a microphone's


@pytest.fixture(autouse=True)
def _stopped(monkeypatch):
    stop_time(monkeypatch)


def conversation(patience, engine=None, **options):
    session = StreamingSession(engine or fake_engine(), clock=SkippingClock())
    return Conversation(session, TurnTaking(patience, patience, **options))


@pytest.mark.parametrize("patience", [0.2, 0.8, 3.0])
def test_latency_counts_from_the_end_of_speech_and_agrees_with_the_trace(patience):
    talk = conversation(patience)
    trace = Trace.record(talk.session)
    playback = replay(talk, np.concatenate([tone(0.5), silence(2)]), RATE, 0.5)
    assert patience <= playback.latency <= patience + SLACK
    assert (playback.transcript, playback.premature, playback.underrun) == ("5", False, pytest.approx(0))
    assert turn_figures(trace.events)[0].latency_ms / 1000 == pytest.approx(playback.latency, abs=SLACK)


def test_compute_time_counts(monkeypatch):
    spent = []
    monkeypatch.setattr(module, "perf_counter", lambda: sum(spent))
    engine = fake_engine(verdict=lambda words: spent.append(1.5) or 1.0)
    assert 1.5 <= replay(engine, tone(0.5), RATE, 0.5).latency <= 1.5 + SLACK


def test_a_reply_in_a_pause_is_premature_and_has_no_latency():
    early, patient = (replay(conversation(p), hesitant(0.6), RATE, 1.5) for p in (0.2, 0.9))
    assert early.premature and early.answered and early.latency is None
    assert not patient.premature and patient.latency >= 0.9
    assert early.transcript == patient.transcript == "5 4"


def test_words_that_are_taken_back_are_transcribed_once():
    talk = Conversation(StreamingSession(fake_engine(), clock=SkippingClock()))
    playback = replay(talk, hesitant(0.6), RATE, 1.5)
    assert any(isinstance(event, ev.Retract) for event in playback.events)
    assert playback.transcript == "5 4"
    assert "".join(e.text for e in playback.reply if isinstance(e, ev.Text)) == "Red. Green. Blue. "


def test_a_turn_that_never_ends_is_missed():
    playback = replay(conversation(0.2, push_to_talk=True), tone(0.5), RATE, 0.5)
    assert (playback.latency, playback.answered, playback.premature, playback.reply) == (
        None,
        False,
        False,
        [],
    )


@pytest.mark.parametrize(("limit", "answered"), [(module.MAX_WORK, True), (0, False)])
def test_models_that_are_still_at_work_are_waited_for(monkeypatch, limit, answered):
    monkeypatch.setattr(module, "MAX_WORK", limit)
    talk = conversation(0.2)
    step = talk.step
    monkeypatch.setattr(talk, "step", lambda: talk.session.clock.skip(module.TIMEOUT / 2) or step())
    assert module.Caller(talk, RATE).send("Hello").answered == answered


def test_the_player_skips_quiet_samples_notes_gaps_and_drops_what_is_cleared():
    quiet_then_loud = ev.Audio(np.repeat(np.float32([0.009, 0.5]), 50), 100)
    playback = Playback(speech_end=10.0)
    playback.receive([quiet_then_loud], 9.0)
    playback.receive([ev.Retract()], 9.4)
    playback.receive([quiet_then_loud, quiet_then_loud], 10.25)
    playback.receive([quiet_then_loud], 12.5)
    assert (playback.premature, playback.latency, playback.underrun) == (False, 0.75, 0.25)


def test_a_session_goes_on_from_clip_to_clip():
    session = StreamingSession(fake_engine("Yes."), clock=SkippingClock())
    for seconds in (0.3, 0.7):
        replay(session, tone(seconds), RATE, seconds)
    assert texts(session) == ["3", "Yes.", "7", "Yes."] and session.eager


@pytest.mark.parametrize("remote", [False, True])
def test_real_time_sleeps_through_the_waits(monkeypatch, remote):
    slept = [0.0]
    monkeypatch.setattr(module, "perf_counter", lambda: slept[0])
    monkeypatch.setattr(module, "sleep", lambda seconds: slept.__setitem__(0, slept[0] + seconds))
    engine = replace(fake_engine(), capabilities=Capabilities(remote=remote))
    assert isinstance(replay_clock(engine), SkippingClock) != remote
    assert 0.2 <= replay(engine, tone(0.5), RATE, 0.5, real_time=not remote).latency <= 0.2 + SLACK
    assert slept[0] > 0.5 + 0.5 + 1.5


@pytest.mark.parametrize(("delay", "latency"), [(15, pytest.approx(0.3, abs=0.03)), (-1, None)])
def test_a_duplex_engine(delay, latency):
    playback = replay(
        Engine(lambda: Duplex(delay), capabilities=Capabilities(duplex=True)), tone(0.5), RATE, 0.5
    )
    assert playback.latency == latency and playback.ended == bool(playback.reply) == (delay > 0)


def test_a_clip_without_speech_has_no_end_to_find():
    with pytest.raises(InputError, match="no speech"):
        replay(fake_engine(), silence(1), RATE)
