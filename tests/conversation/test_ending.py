import json
import math
import os
from dataclasses import replace

import numpy as np
import pytest

from tests.conversation.call import Call, trimmed
from tests.fakes import RATE, ScriptedResponder, fake_engine, silence, texts, tone
from toolkit import Settings, TurnTaking, load_audio
from toolkit.analysis.endpointing import cut_in_curve, hear_silences, outcome
from toolkit.errors import InputError
from toolkit.events import End, Text, ToolCall
from toolkit.generation.tools import as_tools
from toolkit.languages import language
from toolkit.models.options import EngineOptions
from toolkit.models.turn import loading as judges
from toolkit.turn_taking.ending import Evidence, judge_ending
from toolkit.turn_taking.prosody import prosody

WHOLE = Evidence("I would like a table for tonight.", closed=0.98, ending=math.log(0.1))


def wait(evidence):
    return TurnTaking().patience(judge_ending(evidence).finished)


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"closed": 0.4}, "sounds unfinished"),
        ({"ending": -8.0}, "seem to go on"),
        ({"words": "I would like a table for."}, "last word"),
        ({"words": "Ich möchte, ähm.", "language": language("de")}, "last word"),
        ({"words": "I was there, so."}, "last word"),
        ({"words": "It is on my card, give me a second."}, "a moment"),
        ({"words": "One moment, please."}, "a moment"),
        ({"words": "Okay."}, "opening"),
        ({"words": "My number is 555."}, "digits"),
        ({"words": "Four, one, five."}, "digits"),
        ({"words": "It is 4417.", "asked": "What is your card number?"}, "digits"),
    ],
)
def test_each_cue_lengthens_the_wait_and_says_why(change, why):
    assert wait(replace(WHOLE, **change)) > 1.2 * wait(WHOLE)
    assert why in judge_ending(replace(WHOLE, **change)).why


@pytest.mark.parametrize(
    "words",
    [
        "What happened in 1984?",
        "Wake me at 7.",
        "What is it made of?",
        "My number is 415-555-0199.",
        "I think so.",
        "Set a timer for one minute.",
        "Add milk as well.",
    ],
)
def test_an_ordinary_end_is_not_taken_for_a_cue(words):
    assert wait(replace(WHOLE, words=words)) == wait(WHOLE)


def test_yes_is_a_whole_answer_only_to_a_closed_question():
    closed, wide = (
        wait(replace(WHOLE, words="Yes.", asked=q)) for q in ("Shall I book it?", "What else is there?")
    )
    assert closed < wait(WHOLE) < wide


def test_without_probabilities_the_punctuation_counts():
    assert wait(Evidence("Is it far?")) < wait(Evidence("it is far")) < 1 < wait(Evidence("It is far,"))


@pytest.mark.parametrize("chance", [0.03, 0.2])
def test_replies_are_released_when_the_chance_of_more_speech_is_the_one_asked_for(chance):
    """Of simulated silences with one verdict that last until the release, that share are pauses."""
    random, options = np.random.default_rng(0), TurnTaking(0, 3, cut_in_chance=chance)
    for finished in (0.3, 0.7):
        pauses = 0.45 * random.lognormal(0, 0.82, round(200_000 * (1 - finished)))
        cut = np.sum(pauses > options.patience(finished))
        assert cut / (cut + 200_000 * finished) == pytest.approx(chance, rel=0.05)


def test_a_falling_voice_moves_and_a_drawn_out_one_does_not():
    def voice(hertz):
        return np.sin(2 * np.pi * np.cumsum(hertz) / RATE).astype(np.float32)

    level = np.full(RATE, 200.0)
    assert prosody(voice(level)).movement < 0.2
    assert prosody(voice(np.append(level, np.geomspace(200, 100, RATE * 3 // 10)))).movement > 6
    assert prosody(silence(1)) is None


def test_a_dictated_number_is_one_turn(engine, speak):
    parts = [trimmed(speak(text)) for text in ("My number is five five five,", "zero one,", "nine nine.")]
    call = Call(engine, Settings(max_new_tokens=4))
    call.send(silence(0.3), parts[0], silence(1.2), parts[1], silence(1.2), parts[2])
    assert not call.events("audio")
    assert len(call.send(silence(3)).finals) == 1


class Says:
    def __init__(self, *values):
        self.values, self.asked = list(values), []

    def finished(self, samples, words):
        self.asked.append((len(samples) / RATE, words))
        value = self.values.pop(0) if len(self.values) > 1 else self.values[0]
        if isinstance(value, Exception):
            raise value
        return value


class Never:
    def finished(self, samples, words):
        return 0


def judged_by(given, **fake):
    return replace(fake_engine(**fake), end_of_turn=judges.load(given, EngineOptions())[0])


@pytest.mark.parametrize(
    ("given", "seconds"),
    [(f"{__name__}:Never", 2.5), (Says(np.array([[1.0]])), 0.25), (Says(True), 0.25), (Says(0, 0, 1), 0.85)],
)
def test_the_wait_follows_a_users_judge_as_the_silence_grows(given, seconds):
    call = Call(judged_by(given)).send(tone(1), silence(3))
    assert call.times("audio")[0] - 1 == pytest.approx(seconds + 0.05, abs=0.06)


def test_a_judge_gets_the_whole_turn_after_the_reply_is_ready():
    judge, seen = Says(0.0), []
    call = Call(judged_by(judge))
    call.session.observers.append(lambda event: seen.append((event.kind, len(judge.asked))))
    call.send(tone(1), silence(0.3), tone(0.5), silence(0.1))
    assert ("audio", 0) in seen
    assert judge.asked[-1] == (pytest.approx(1.85, abs=0.05), "10 5")


@pytest.mark.parametrize("own", [None, 0.8])
def test_a_joined_judge_tempers_the_default_and_a_models_own_verdict(own):
    engine = judged_by(f"default+{__name__}:Never", verdict=lambda _: own)
    joined, alone = (
        next(e for e in Call(each).send(tone(1), silence(3)).events("verdict") if e.patience)
        for each in (engine, replace(engine, end_of_turn=None))
    )
    assert 0 < joined.finished < alone.finished / 2


@pytest.mark.parametrize("value", [None, math.nan, 7, "yes", [0.1, 0.9], KeyError("k")])
def test_a_judge_that_fails_ends_that_turn_by_name(value):
    call = Call(judged_by(Says(value, 1))).send(tone(1), silence(1), tone(0.5), silence(3))
    first, second = call.events("end")
    assert first.reason == "invalid" and ":Says" in first.detail and second.reason == "finished"
    assert texts(call.session) == ["10", "", "5", "Red. Green. Blue."]


@pytest.mark.parametrize("given", ["smartturn", "smart-turn:missing.onnx", object()])
def test_what_is_no_judge_is_refused(given):
    with pytest.raises(InputError, match=r"judge|Smart Turn"):
        judges.load(given, EngineOptions())


def test_smart_turn_tells_a_whole_request_from_half_of_one(data):
    if not (path := os.environ.get("TOOLKIT_SMART_TURN")):
        pytest.skip("TOOLKIT_SMART_TURN is not set")
    judge, info = judges.load(f"smart-turn:{path}", EngineOptions())
    clips = [load_audio(path) for path in sorted((data / "turns/orders").iterdir())[:7]]
    whole, half = ([judge.finished(clip[: len(clip) // n], "") for clip in clips] for n in (1, 2))
    assert np.median(whole) > 0.5 > np.median(half)
    assert "end_of_turn_revision" in info


@pytest.mark.parametrize("opening", [[], [Text("One moment. ")]])
def test_a_tool_is_not_reached_while_the_user_may_still_go_on(opening, monkeypatch):
    ran = []

    def look(words: str):
        """Looks it up.

        Args:
            words: what was asked
        """
        ran.append(words)

    def reply(self, chat, words):
        call = ToolCall("1", "look", json.dumps({"words": words}))
        yield from [Text("Done. ")] if ran else [*opening, call]
        yield End("finished")

    monkeypatch.setattr(ScriptedResponder, "reply", reply)
    call = Call(replace(fake_engine(), tools=as_tools([look])))
    call.send(tone(0.8), silence(0.7), tone(0.5), silence(4))
    assert ran == ["8 5"] and len(call.events("tool_call")) == 1


def test_the_curve_replays_what_a_live_conversation_does():
    engine = fake_engine(verdict=lambda words: 1.0 if " " in words else 0.85)
    clips = [np.concatenate([tone(1), silence(gap), tone(0.5)]) for gap in (0.4, 1.0)]
    turns = [hear_silences(engine, clip, RATE) for clip in clips]
    assert [round(turn[0].seconds, 1) for turn in turns] == [0.4, 1.0]
    for most, share in ((0.3, 1.0), (2.5, 0.5)):
        live = [bool(Call(engine, max_patience=most).send(clip).events("audio")) for clip in clips]
        assert outcome(turns, TurnTaking(max_patience=most))["premature"] == np.mean(live) == share
    assert set(cut_in_curve({"fake": turns}).judge) == {"fake", "silence alone"}
