import json
from dataclasses import replace

import pytest

from tests.fakes import RATE, BurstTranscriber, WordVoice, fake_engine, of_kind, tone
from tests.session.bots import Bot, engine_of, pull_to, said
from toolkit import Settings, StreamingSession
from toolkit.engine import Capabilities
from toolkit.errors import InputError, StateError
from toolkit.events import Transcript
from toolkit.generation.message import Message

SEEDS = [
    {"role": "system", "content": "The shop shuts at six."},
    {"role": "assistant", "content": "Welcome."},
    {"role": "user", "content": "Hi"},
    {"role": "user", "content": "I am Ada"},
]


def test_a_fixed_greeting_is_spoken_once_and_cut_to_what_was_heard():
    bot = Bot()
    session = StreamingSession(engine_of(bot), Settings(greeting="Good day to you."))
    assert session.greets and len(of_kind(session.greet(), "frames")) == 4
    assert not session.greets and not bot.asked
    session.interrupt(RATE)
    list(session.generate("Hi"))
    assert bot.seen() == [("assistant", "Good day"), ("user", "Hi")]
    session.reset()
    assert session.greets


def test_the_real_model_speaks_first_from_instructions(engine):
    session = StreamingSession(engine, Settings(greeting_instructions="Say hello.", max_new_tokens=6))
    events = list(session.greet())
    assert [role for role, _ in said(session)] == ["assistant"] and "Hello" in session.history[0].text
    assert of_kind(events, "audio") and not of_kind(events, "verdict")


def test_a_replys_own_instructions_last_for_that_reply():
    bot = Bot()
    session = StreamingSession(engine_of(bot))
    list(session.generate("Hi", "Whisper."))
    assert bot.seen() == [("system", "Whisper."), ("user", "Hi")]
    list(session.respond())
    assert bot.seen() == [("user", "Hi"), ("assistant", "Fine.")]
    assert [role for role, _ in said(session)] == ["user", "assistant", "assistant"]


def test_responding_loses_nothing_that_the_user_has_said():
    session = StreamingSession(engine_of(Bot()))
    session.feed_audio(tone(0.3), RATE)
    list(session.respond("Be kind."))
    assert said(session) == [("user", "3"), ("assistant", "Fine.")]


def test_a_conversation_starts_and_restarts_from_given_messages():
    bot = Bot()
    session = StreamingSession(engine_of(bot), Settings(system="Sell.", messages=json.dumps(SEEDS)))
    list(session.respond())
    assert bot.asked[0][0]["content"] == "Sell.\n\nThe shop shuts at six." and bot.asked[0][1:] == SEEDS[1:]
    session.reset()
    assert said(session) == [(seed["role"], seed["content"]) for seed in SEEDS]


def test_without_history_each_turn_starts_from_the_given_messages():
    bot = Bot()
    session = StreamingSession(engine_of(bot), Settings(history=False, messages=json.dumps(SEEDS)))
    for text in ("One", "Two", "Three"):
        list(session.generate(text))
        assert bot.asked[-1][1:] == [*SEEDS[1:], {"role": "user", "content": text}]


@pytest.mark.parametrize(
    "messages",
    ["hello", "{}", "[3]", '[{"role": "king", "content": "x"}]', '[{"role": "user", "content": 3}]'],
)
def test_bad_messages_are_refused(messages):
    with pytest.raises(InputError, match="message"):
        Settings(messages=messages)


def test_edits_during_a_reply_leave_it_whole_and_count_from_the_next():
    bot = Bot(["Red. ", "Green."])
    session = StreamingSession(engine_of(bot), history=SEEDS[1:3])
    reply = session.generate("Colours?")
    pull_to(reply, "audio")
    session.instruct("New.")
    session.add(Message("system", "It rains."))
    session.delete(session.history[0].id)
    assert list(reply)[-1].reason == "finished"
    session.interrupt(RATE // 2)
    list(session.respond())
    assert bot.asked[-1][0]["content"] == "New."
    assert bot.seen() == [
        ("user", "Hi"),
        ("user", "Colours?"),
        ("assistant", "Red."),
        ("system", "It rains."),
    ]


def test_undo_goes_back_through_every_eviction_and_names_each_turn():
    session, seen = StreamingSession(engine_of(Bot()), Settings(max_context=200), history=SEEDS[:1]), []
    session.observers.append(seen.append)
    for turn in range(1, 41):
        list(session.generate(f"Question {turn}"))
    assert of_kind(seen, "forgotten") and session.history[0].role == "system"
    for turn in range(40, 0, -1):
        assert session.history[-2].text == f"Question {turn}"
        session.undo()
    assert [event.undone for event in of_kind(seen, "undone")] == list(range(40, 0, -1))
    with pytest.raises(StateError, match="no turn"):
        session.undo()


def test_undo_works_after_a_restore_and_turns_keep_their_numbers():
    first, later = StreamingSession(fake_engine("Yes.")), StreamingSession(fake_engine("Yes."))
    for text in ("One", "Two"):
        list(first.generate(text))
    later.restore(first.snapshot())
    later.undo()
    list(later.generate("Three"))
    assert [(message.text, message.turn) for message in later.history[::2]] == [("One", 1), ("Three", 3)]


def test_observers_learn_of_a_new_voice_and_a_reset():
    session, seen, voice = StreamingSession(fake_engine()), [], WordVoice()
    session.observers.append(seen.append)
    voice.info = {"voice": "other"}
    session.set_voice(voice)
    session.reset()
    assert [event.kind for event in seen] == ["voice_change", "reset"] and "other" in seen[0].voice


@pytest.mark.parametrize(("language", "told"), [("de", True), ("en", False), ("", False)])
def test_the_model_is_told_to_reply_in_the_users_language(monkeypatch, language, told):
    monkeypatch.setattr(
        BurstTranscriber, "final", lambda _: iter([Transcript("Tag", True, language=language)])
    )
    bot = Bot()
    session = StreamingSession(engine_of(bot))
    list(session.generate())
    system = bot.asked[0][0]["content"]
    assert session.history[0].language == language
    assert "German" in system if told else system == Settings().system


def test_a_duplex_model_refuses_what_it_could_not_follow():
    engine = replace(fake_engine(), capabilities=Capabilities(duplex=True))
    with pytest.raises(InputError, match="duplex"):
        StreamingSession(engine, Settings(greeting="Hi"))
    with pytest.raises(InputError, match="duplex"):
        StreamingSession(engine).add(SEEDS[0])


def test_turning_the_history_off_counts_for_a_turn_that_is_already_open():
    session = StreamingSession(engine_of(bot := Bot()))
    list(session.generate("one"))
    session.begin_turn()
    assert of_kind(session.configure(Settings(history=False)), "forgotten")
    list(session.generate("two"))
    assert bot.seen() == [("user", "two")]
