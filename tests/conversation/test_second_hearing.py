"""A doubtful pause is heard again, with its silence."""

from dataclasses import replace

import numpy as np
import pytest

from tests.conversation.call import Call
from tests.fakes import (
    RATE,
    LoudnessDetector,
    ScriptedResponder,
    fake_engine,
    of_kind,
    silence,
    texts,
    tone,
)
from toolkit.analysis.endpointing import hear_silences
from toolkit.analysis.latency import turn_figures
from toolkit.analysis.trace import Trace
from toolkit.engine import Capabilities
from toolkit.events import Step
from toolkit.parts.cascade import Cascade
from toolkit.parts.hearing import Hypothesis, StreamingRecogniser
from toolkit.turn_taking import TurnTaking


class Ears:
    """Mishears a segment that ends with its sound. `first` and `second` are how closed each reading is."""

    rate, transcribe = RATE, str

    def __init__(self, first=0.3, second=0.999, mended="a black cat"):
        self.first, self.second, self.mended = first, second, mended

    def read(self, samples, draft, spoken):
        yield Step("encoder")
        if samples[-RATE // 4 :].any():
            return Hypothesis("a black cap", closed=self.first)
        return Hypothesis(self.mended, closed=self.second)


def engine_with(ears, kind=Cascade):
    hearing = StreamingRecogniser(ears, LoudnessDetector)
    return replace(
        fake_engine(), dialogue=lambda: kind(hearing.turns(), ScriptedResponder("Tom.", lambda _: None))
    )


def test_the_second_reading_is_judged_and_answered_and_the_user_knows_of_no_other():
    call = Call(engine_with(Ears()), cut_in_chance=0.2)
    trace = Trace.record(call.session)
    call.send(tone(1), silence(3))
    assert call.finals == ["a black cat"] and texts(call.session) == ["a black cat", "Tom."]
    assert not call.events("retract") and len(call.events("speech")) == 2
    waited = call.times("audio")[0] - 1
    assert waited == pytest.approx(0.4, abs=0.05)
    (figures,) = turn_figures(trace.events)
    assert figures.latency_ms == pytest.approx(1000 * waited, abs=33)
    assert (figures.retractions, figures.premature) == (1, False)


def test_the_reply_is_kept_if_the_words_are_the_same():
    call = Call(engine_with(Ears(mended="a black cap")), cut_in_chance=0.2)
    trace = Trace.record(call.session)
    call.send(tone(1), silence(3))
    assert call.finals == ["a black cap"] and texts(call.session) == ["a black cap", "Tom."]
    (figures,) = turn_figures(trace.events)
    assert figures.retractions == 0 and figures.first_audio_ms < 100
    assert figures.latency_ms == pytest.approx(350, abs=50)


def test_a_dialogue_that_cannot_hear_again_beside_its_reply_is_asked_anew():
    call = Call(engine_with(Ears(), type("Plain", (Cascade,), {"rehear": None})))
    assert call.send(tone(1), silence(3)).finals == ["a black cat"]


def test_a_second_hearing_that_fails_leaves_the_first_reply():
    call = Call(engine_with(Ears()))
    call.session.dialogue.rehear = lambda: (1 / 0 for _ in "x")
    call.send(tone(1), silence(3))
    assert call.finals == ["a black cap"] and "a second time" in call.events("notice")[0].message


def test_a_turn_that_stays_in_doubt_is_heard_only_twice():
    call = Call(engine_with(Ears(second=0.3)))
    trace = Trace.record(call.session)
    call.send(tone(1), silence(3))
    assert len(of_kind(trace.events, "turn_end")) == 2
    assert call.times("audio")[0] > 3


@pytest.mark.parametrize("mended", ["a black cat", "a black cap"])
def test_speech_after_a_second_hearing_goes_on_with_every_sample_once(mended):
    call = Call(engine_with(Ears(second=0.3, mended=mended)))
    audio = np.concatenate([tone(1), silence(0.8), tone(0.5)])
    trace = Trace.record(call.session)
    call.send(audio, silence(3))
    fed = np.concatenate([event.samples for event in of_kind(trace.events, "user_audio")])
    assert np.array_equal(fed[: len(audio)], audio)
    (figures,) = turn_figures(trace.events)
    assert not figures.premature and figures.latency_ms > 2000


@pytest.mark.parametrize(
    ("first", "remote", "options"),
    [
        (0.999, False, {"cut_in_chance": 0.2}),
        (None, False, {}),
        (0.3, True, {}),
        (0.3, False, {"max_patience": 0.33}),
    ],
    ids=["sure", "no probabilities", "remote", "no time"],
)
def test_one_hearing_has_to_do(first, remote, options):
    call = Call(replace(engine_with(Ears(first)), capabilities=Capabilities(remote=remote)), **options).send(
        tone(1), silence(3)
    )
    assert call.finals == ["a black cap"]


def test_the_curve_has_the_second_verdict():
    (end,) = hear_silences(engine_with(Ears()), tone(1), RATE)
    assert end.wait(TurnTaking(cut_in_chance=0.2)) == pytest.approx(0.35, abs=0.04)
