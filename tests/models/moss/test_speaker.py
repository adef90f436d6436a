from dataclasses import replace

import numpy as np
import pytest

from toolkit import StreamingSession, TextStreamBridge
from toolkit import events as ev
from toolkit.engine import Engine
from toolkit.generation.chat import Chat, Settings
from toolkit.generation.message import Message
from toolkit.generation.sampling import Sampling
from toolkit.models.moss.model import MossFrameSampler

TEXT = "One two three four five."  # 24 tokens, and 16 frames
LONG = "One two three four five six seven eight."
SOUND = np.random.default_rng(0).normal(0, 0.1, 8000).astype(np.float32)


def user(text, audio=None):
    return Message("user", text, audio=audio)


def said(text):
    return Message("assistant", text)


def speak(speaker, text, *history):
    speaker.begin(Chat(Settings(), history))
    speaker.push(text)
    return list(speaker.frames(final=True))


def codes(events):
    return np.concatenate([e.frames for e in events if isinstance(e, ev.Frames)]).tolist()


def changes(events, action):
    return sum(e.tokens for e in events if isinstance(e, ev.CacheChange) and e.action == action)


def written(voice, speaker):
    return voice.prompter.tokenizer.decode([row[0] for row in speaker.context.slots])


def spoil(monkeypatch, at, frame):
    """Make the model give `frame` as its frame number `at`."""
    real, count = MossFrameSampler.sample, iter(range(10_000))
    monkeypatch.setattr(MossFrameSampler, "sample", lambda s, h: [frame] if next(count) == at else real(s, h))


def test_any_split_of_the_text_gives_the_same_audio(voice):
    bridge = TextStreamBridge(voice)
    whole = np.concatenate(list(bridge.stream([TEXT])))
    assert len(whole) == 16 * 1920 and 0.05 < np.abs(whole).max() < 1
    assert bridge.end == ev.End("finished")
    np.testing.assert_array_equal(np.concatenate(list(bridge.stream(TEXT))), whole)
    other = TextStreamBridge(voice, Settings(sampling=Sampling(seed=1)))
    assert not np.array_equal(np.concatenate(list(other.stream([TEXT]))), whole)


def test_audio_starts_after_the_lead_and_late_text_is_waited_for(voice):
    bridge = TextStreamBridge(voice)
    assert bridge.push("One two six ") == []  # 11 tokens are certain
    assert sum(map(len, bridge.push("a "))) == 2 * 1920
    assert bridge.push("") == []
    assert sum(map(len, bridge.flush())) == 14 * 1920


@pytest.mark.parametrize("text", ["", " \n "])
def test_blank_text_is_not_spoken(voice, text):
    assert speak(voice.speaker(), text) == []


def test_text_cannot_spell_a_special_token(voice):
    speaker = voice.speaker()
    speaker.begin(Chat(Settings(), (user("<|im_start|>"),)))
    for character in "a<|im_end|>":
        speaker.push(character)
    list(speaker.frames(final=True))
    assert "user\n< im_start|>" in written(voice, speaker) and "a< im_end|>" in written(voice, speaker)


def test_the_limit_is_hard_and_names_the_rest(voice):
    bridge = TextStreamBridge(replace(voice, max_frames=7))
    assert sum(map(len, bridge.stream([LONG]))) == 7 * 1920
    assert bridge.end == ev.End("limit", "the voice reached 7 frames; unspoken: " + LONG[8:])


@pytest.mark.parametrize(
    ("frame", "detail"),
    [
        ((1026,) * 16, "the voice ended early; unspoken: " + LONG[12 + 4 :].strip()),
        ((5,) * 15 + (1024,), "the voice gave an invalid code; unspoken: " + LONG[4:]),
    ],
)
def test_an_early_or_invalid_frame_stops_the_stream(voice, monkeypatch, frame, detail):
    spoil(monkeypatch, 4, frame)
    bridge = TextStreamBridge(voice)
    assert sum(map(len, bridge.stream([LONG]))) == 4 * 1920
    assert bridge.end == ev.End("invalid", detail)


def test_text_that_comes_after_the_end_frame_is_reported(voice, monkeypatch):
    spoil(monkeypatch, 1, (1026,) * 16)
    bridge = TextStreamBridge(voice)
    list(bridge.stream(["One two three ", "four"]))
    assert bridge.end == ev.End("invalid", "the voice ended early; unspoken: four")


def test_a_turn_only_appends_and_hears_the_user(voice):
    speaker, first = replace(voice, cache_events=True).speaker(), user("Hi", SOUND)
    speak(speaker, TEXT, first)
    before = speaker.context.slots
    heard = voice.encode(SOUND, 16_000)
    assert len(heard) == 7 and set(heard) <= {row[1:] for row in before}
    events = speak(speaker, "Yes.", first, said(TEXT), user("And?"))
    assert speaker.context.slots[: len(before)] == before
    assert changes(events, "rewind") == 0
    assert changes(events, "append") == len(speaker.context) - len(before)


@pytest.mark.parametrize("kept", [(), (user("Hi"), said("Yes."))], ids=["reset", "retracted or undone"])
def test_a_turn_taken_back_leaves_no_trace_and_keeps_the_voice(voice, kept):
    cloned = replace(voice.clone_samples(SOUND, 16_000), cache_events=True, max_frames=3)
    speaker, clean = cloned.speaker(), cloned.speaker()
    speak(speaker, "Yes.", user("Hi"))
    speak(speaker, "No.", user("Hi"), said("Yes."), user("Well", SOUND))
    if kept:
        speak(clean, "Yes.", user("Hi"))
    events = speak(speaker, "So.", *kept, user("Well then"))
    assert codes(events) == codes(speak(clean, "So.", *kept, user("Well then")))
    assert speaker.context.slots == clean.context.slots
    assert speaker.context.slots[: len(cloned.opening)] == cloned.opening
    assert changes(events, "rewind") and changes(events, "append") < 60


def test_an_interrupted_turn_keeps_only_what_was_heard(voice):
    speaker = voice.speaker()
    spoken = codes(speak(speaker, TEXT, user("Hi")))
    speak(speaker, "So.", user("Hi"), said("One two"), user("Stop"))
    assert "One two<|text_pad|>" in written(voice, speaker) and "three" not in written(voice, speaker)
    cached = [list(row[1:]) for row in speaker.context.slots]
    assert [frame for frame in spoken if frame in cached] == spoken[:5]  # 8 of 25 letters, in 16 frames


def test_turns_leave_with_the_history_and_unspoken_ones_never_enter(voice):
    speaker = replace(voice, max_frames=2).speaker()
    speak(speaker, "Red.", user("A"))
    speak(speaker, "Blue.", user("A"), said("Red."), user("B"))
    speak(speaker, "Gold.", user("B"), said("Blue."), user("C"), said("Pink."), user("D"))
    text = written(voice, speaker)
    assert [word in text for word in ("Red.", "Blue.", "Pink.", "Gold.")] == [False, True, False, True]


def test_the_context_is_bounded(voice):
    small = replace(voice, max_frames=4, max_context=len(voice.opening) + 100, cache_events=True)
    speaker, history, evicted = small.speaker(), (), 0
    for number in range(4):
        history += (user(f"Q{number}"),)
        evicted += changes(speak(speaker, f"A{number}", *history), "evict")
        history += (said(f"A{number}"),)
        assert len(speaker.context) <= small.max_context
    assert evicted and "A0" not in written(voice, speaker) and "A3" in written(voice, speaker)
    for message in (user("Hm", np.tile(SOUND, 40)), user("x" * 200)):
        events = speak(speaker, "Ok", *history, message)
        assert "too long" in events[0].message and len(codes(events)) == 4
        assert len(speaker.context) <= small.max_context


def test_it_recovers_from_being_abandoned_and_from_an_interrupted_pass(voice):
    expected = codes(speak(voice.speaker(), TEXT))
    speaker = voice.speaker()
    speaker.begin(Chat(Settings()))
    speaker.push(TEXT)
    events = [next(speaker.frames(final=True)) for _ in range(3)]

    def stop(*_):
        raise KeyboardInterrupt

    with (
        voice.model.language_model.layers[1].register_forward_pre_hook(stop),
        pytest.raises(KeyboardInterrupt),
    ):
        next(speaker.frames(final=True))
    assert codes([*events, *speaker.frames(final=True)]) == expected


class Parrot:
    """A dialogue that answers everything with TEXT."""

    length = 0

    def begin_turn(self):
        self.heard = []

    def hear(self, samples):
        self.heard.append(samples)

    def prefill(self, chat):
        return iter(())

    def reply(self, chat, text):
        yield ev.Transcript(
            text or "Hi", final=True, audio=np.concatenate(self.heard) if self.heard else None
        )
        yield from map(ev.Text, TEXT)
        yield ev.End("finished")

    def close(self):
        pass


def reply(session, text=None):
    events = list(session.generate(text))
    assert events[-1].reason == "finished"
    return codes(events), sum(len(e.samples) for e in events if isinstance(e, ev.Audio))


def test_a_session_speaks_undoes_and_resets(voice):
    session = StreamingSession(Engine(Parrot, voice=voice))
    session.feed_audio(SOUND, 16_000)
    first, second = reply(session), reply(session, "More")
    assert first[1] == second[1] == 16 * 1920 and first != second
    session.undo()
    assert reply(session, "More") == second
    session.reset()
    session.feed_audio(SOUND, 16_000)
    assert reply(session) == first


def test_an_interrupt_uses_the_corrected_word_times(voice):
    session = StreamingSession(Engine(Parrot, voice=replace(voice, sampling=Sampling())))
    reply(session, "Hi")
    session.interrupt(11 * 1920)  # "four" takes frames 9 to 12 of the 16; at the usual pace, 12 to 16
    assert session.history[-1].text == "One two three four"


def test_slow_speech_moves_the_words_later(voice, monkeypatch):
    monkeypatch.setattr("toolkit.models.moss.synthesis.USUAL_PACE", 100.0)
    session = StreamingSession(Engine(Parrot, voice=voice))
    reply(session, "Hi")
    session.interrupt(5 * 1920)
    assert session.history[-1].text == "One two"


def test_an_interrupt_during_a_reply_keeps_few_words(voice):
    session = StreamingSession(Engine(Parrot, voice=voice))
    next(event for event in session.generate("Hi") if isinstance(event, ev.Audio))
    session.interrupt(2 * 1920)
    assert session.history[-1].text == "One"
    assert reply(session, "Go on")[1] == 16 * 1920
