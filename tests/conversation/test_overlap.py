import json
from dataclasses import replace

import numpy as np
import pytest

from tests.conversation.call import Call, trimmed
from tests.fakes import RATE, BurstTranscriber, fake_engine, silence, texts, tone
from toolkit.events import Transcript
from toolkit.languages import language
from toolkit.streams.audio import resample
from toolkit.turn_taking.overlap import OverlapEvidence, judge_overlap
from toolkit.turn_taking.phrases import asks_for_silence

STORY = "One two three four five six seven eight nine ten."


def ended(words, seconds=0.4, **known):
    return OverlapEvidence(seconds, seconds, 0.3, words, seconds, **known)


def ongoing(words, seconds, **known):
    return OverlapEvidence(seconds, seconds, 0.0, words, seconds, **known)


@pytest.mark.parametrize(
    ("sound", "decision"),
    [
        (ended("Mm-hmm."), "backchannel"),
        (ended("Oh, I see."), "backchannel"),
        (ended("Ja, genau.", language=language("de")), "backchannel"),
        (ended("Yeah.", answers=True), "undecided"),
        (ended("Yeah.", answers=True, played=True), "interruption"),
        (ended("Leave it.", 0.55, confidence=0.05), "interruption"),
        (ended("Leave it.", 0.416, confidence=0.05), "interruption"),  # 13 frames of the detector
        (ended("Can you get me to", 0.35, confidence=0.2), "interruption"),
        (ongoing("Leave", 0.5, confidence=0.2), "undecided"),
        (ongoing("Leave", 0.65, confidence=0.05), "interruption"),
        (ended(""), "noise"),
        (ended("Ha ha ha!", 1.2), "noise"),
        (ended("Leave it.", confidence=0.05), "noise"),
        (ended("Wait."), "interruption"),
        (ended("Pardon?"), "interruption"),
        (ended("Tuesday.", confidence=0.7), "interruption"),
        (ended("Leave.", confidence=0.4), "backchannel"),
        (ongoing("Stop", 0.3), "interruption"),
        (ongoing("Yeah", 0.5), "undecided"),
        (ongoing("I", 0.5), "undecided"),
        (ongoing("I want", 0.5), "interruption"),
        (ongoing("Oak", 0.3), "undecided"),
        (ongoing("Yeah, but", 0.5), "interruption"),
        (ongoing("Yeah, yeah, yeah", 0.9), "interruption"),
        (ongoing("Ha ha ha ha", 0.9), "undecided"),
        (ongoing("Um", 0.65, confidence=0.3), "interruption"),
        (OverlapEvidence(0.2, 0.2, 0.3), "undecided"),
    ],
)
def test_what_claims_the_floor(sound, decision):
    assert judge_overlap(sound) == decision


@pytest.mark.parametrize(
    ("text", "silence"),
    [("Stop talking.", True), ("Okay, okay, please be quiet now!", True), ("Wait a second.", True)]
    + [(text, False) for text in ("Stop the music.", "Wait, what about Rome?", "Okay.", "No.", "")],
)
def test_what_asks_for_silence(text, silence):
    assert asks_for_silence(text, language("en")) == silence


def telling(engine, reply=STORY, **options):
    """A call in which a scripted reply has played for a second, and real models listen."""
    scripted = fake_engine(reply)

    def dialogue():
        return type(made := scripted.dialogue())(engine.transcriber, made.adapter)

    call = Call(
        replace(scripted, dialogue=dialogue, detector=engine.detector, transcriber=engine.transcriber),
        **options,
    )
    call.get(call.conversation.say("Count."))
    return call.send(silence(1))


def decisions(call):
    return [event.decision for event in call.events("overlap")]


@pytest.mark.parametrize("words", ["Okay.", "Right.", "Sure."])
def test_a_backchannel_is_talked_through_and_is_an_answer_in_silence(engine, speak, words):
    call = telling(engine).send(speak(words), silence(5))
    assert decisions(call) == ["undecided", "backchannel"]
    assert texts(call.session) == ["Count.", STORY] and len(call.played) >= 5 * RATE
    assert not call.events("speech") and call.finals == ["Count."]
    assert len(call.send(speak(words), silence(3)).finals) == 2


def test_any_voice_can_still_stop_it(engine, speak):
    call = telling(engine, overlap="stop").send(trimmed(speak("Okay.")))
    assert call.times("interrupt")[0] < 1.3 and not decisions(call)


def test_an_interruption_that_opens_like_a_backchannel_loses_no_word(engine, speak):
    call = telling(engine).send(
        trimmed(speak("Okay.")), silence(0.5), speak("But what about Paris?"), silence(3)
    )
    assert decisions(call) == ["undecided", "backchannel", "undecided", "interruption"]
    _, cut, question, _ = texts(call.session)
    assert cut.startswith("One two three") and "ten" not in cut
    assert question.lower().startswith("ok") and "Paris" in question


def test_asking_for_silence_gets_it(engine, speak):
    call = telling(engine).send(trimmed(speak("Stop talking.")), silence(4))
    assert call.times("interrupt")[0] < 1.6 and max(call.times("audio")) <= call.times("interrupt")[0]
    assert [text.lower().strip(".!") for text in texts(call.session)[2:]] == ["stop talking", ""]
    assert call.events("end")[-1].detail == "asked for silence"


def test_real_meetings(engine, data):
    import soundfile

    right = {}
    for row in map(json.loads, (data / "overlap/manifest.jsonl").read_text().splitlines()):
        audio, rate = soundfile.read(data / "overlap" / row["audio"], dtype="float32", always_2d=True)
        start, end = max(0, row["onset"] - 0.3), min(row.get("until", 99), row["onset"] + 1)
        sound = resample(audio[int(start * rate) : int(end * rate), row.get("channel", 0)], rate, RATE)
        call = telling(engine).send(sound, silence(0 if row["kind"] == "interruption" else 0.6))
        right.setdefault(row["kind"], []).append(
            bool(call.events("interrupt")) == (row["kind"] == "interruption")
        )
    assert all(np.mean(results) > 0.75 for results in right.values()), right


class Agrees(BurstTranscriber):
    def final(self):
        yield Transcript("Yes.", final=True, audio=self.audio)


@pytest.mark.parametrize(
    ("reply", "early", "answer"),
    [
        ("There is a table at seven. Shall I book that for you?", 0.9, True),
        ("There is a table at seven. Shall I book that for you?", 1.2, True),
        ("There is a table at seven. Shall I book that for you?", 4.0, False),
        ("It is free. Shall I book that for you? 😊", 0.4, True),
        ("It is free. **Shall I book that for you?**", 0.4, True),
        ("Shall I book it? Just let me know.", 0.4, True),
        ("Shall I book it? Just let me know.", 2.0, True),
        ("It is free. Please say yes to confirm.", 0.4, True),
        ("席があります。 予約 しますか？", 0.4, True),
        ("Who was it? The keeper. He went home and slept.", 0.9, False),
        ("They say that he went home and slept.", 0.4, False),
    ],
)
def test_a_yes_over_a_closing_question_answers_it_and_over_a_story_does_not(reply, early, answer):
    call = Call(replace(fake_engine(reply), transcriber=Agrees))
    call.get(call.conversation.say("Go."))
    call.send(silence(len(reply.split()) / 2 - early), tone(0.3), silence(early + 0.6))
    assert len(call.finals) == 1 + answer and texts(call.session)[1] == reply


class Wordless(BurstTranscriber):
    def final(self):
        yield Transcript("", final=True)


def test_a_cough_costs_the_reply_no_word():
    call = Call(replace(fake_engine(STORY), transcriber=Wordless)).send(
        tone(1), silence(2), tone(0.4), silence(5)
    )
    assert decisions(call) == ["undecided", "noise"] and texts(call.session) == ["10", STORY]


@pytest.mark.parametrize("below", [30, 40])
def test_faint_talk_neither_holds_the_turn_open_nor_stops_the_reply(engine, speak, below):
    question = trimmed(speak("Could you tell me the capital of France?"))
    talk = speak(
        "The old man walked along the river. He had a dog, and it was brown. They went home for tea."
    )
    talk = np.tile(talk, 2) * 10 ** (-below / 20)
    quiet, noisy = (telling(engine, "One two three four five six.").send(silence(3)) for _ in range(2))
    quiet.send(question, silence(1.5))
    noisy.send(question, talk, silence(1))
    assert len(noisy.finals) == 2 and noisy.finals[1].endswith("the capital of France?")
    assert noisy.times("release")[1] < quiet.times("release")[1] + 0.4
    assert not noisy.events("interrupt") and not noisy.events("retract")
    assert (
        len(noisy.send(silence(4), question * 0.03, silence(3)).finals) == 3
    )  # a quiet user, in a quiet room
