from dataclasses import replace

import numpy as np
import pytest

from tests.conversation.call import Call, trimmed
from tests.fakes import RATE, BurstTranscriber, WordVoice, fake_engine, of_kind, silence, texts, tone
from toolkit import Settings, StreamingSession, TurnTaking, load_audio
from toolkit.errors import InputError, StateError


@pytest.mark.parametrize(("verdict", "wait"), [(1.0, 0.2), (0.0, 0.8), (0.895, 0.5)])
def test_patience_follows_the_verdict(verdict, wait):
    call = Call(fake_engine(verdict=lambda _: verdict), min_patience=0.2, max_patience=0.8)
    call.send(silence(0.5), tone(1), silence(3))
    assert call.times("audio")[0] - 1.5 == pytest.approx(wait + 0.03, abs=0.04)
    assert texts(call.session) == ["10", "Red. Green. Blue."]
    assert [end.reason for end in call.events("end")] == ["finished"]


def test_the_reply_is_prepared_in_the_pause_and_nothing_leaves_before_its_release():
    call, seen = Call(fake_engine(verdict=lambda _: 0.0)), []
    call.session.observers.append(seen.append)
    call.send(tone(1), silence(0.15))
    assert of_kind(seen, "audio")
    assert not (call.events("audio") or call.events("text") or call.finals)
    assert call.conversation.state == "thinking"


def test_without_speculation_nothing_is_prepared_early():
    call = Call(speculate=False, min_patience=0.3).send(tone(1), silence(0.2))
    assert call.session.dialogue.adapter.asked == []
    assert call.send(silence(1)).finals == ["10"]


def test_a_hesitation_gives_one_turn_and_one_reply():
    call = Call(fake_engine(verdict=lambda words: float(" " in words)))
    call.send(tone(0.8), silence(0.6), tone(0.5), silence(3))
    assert call.session.dialogue.adapter.asked == ["8", "8 5"]
    assert call.finals == ["8 5"]
    assert texts(call.session) == ["8 5", "Red. Green. Blue."]
    assert not call.events("retract") and len(call.events("end")) == 1


def test_a_premature_reply_yields_and_the_parts_become_one_turn():
    call = Call().send(tone(0.8), silence(0.6), tone(0.5), silence(3))
    assert call.times("audio")[0] < 1.4 < call.times("retract")[0] < 1.4 + 0.2
    assert texts(call.session) == ["8 5", "Red. Green. Blue."]


def test_speech_before_a_slow_reply_has_sounded_goes_on_with_the_turn():
    call = Call(max_patience=0.5).send(tone(1))
    call.get(call.conversation.hear(silence(0.8), RATE))
    assert call.conversation.phase == "speaking" and not call.events("audio")
    call.get(call.conversation.hear(silence(0.1), RATE) + call.conversation.step())
    call.get(call.conversation.hear(tone(0.5), RATE))
    assert texts(call.send(silence(3)).session) == ["10 5", "Red. Green. Blue."]


def test_barge_in_is_prompt_and_keeps_only_what_was_played():
    call = Call(fake_engine("One. Two. Three. Four. Five.")).send(
        tone(1), silence(1.25), tone(0.7), silence(4)
    )
    assert call.times("interrupt")[0] - 2.25 < 0.3
    assert texts(call.session) == ["10", "One. Two.", "7", "One. Two. Three. Four. Five."]
    assert call.session.history[1].unheard.split() == ["Three.", "Four.", "Five."]


def test_the_clients_report_decides_what_was_played():
    call = Call().send(tone(1), silence(1.5))
    call.conversation.played(RATE // 2)
    assert texts(call.send(tone(0.3)).session) == ["10", "Red."]


def test_speech_after_the_reply_has_played_is_no_interruption():
    call = Call().send(tone(1), silence(2.5), tone(0.5), silence(2.5))
    assert not call.events("interrupt")
    assert texts(call.session) == ["10", "Red. Green. Blue.", "5", "Red. Green. Blue."]


def test_barge_in_can_be_switched_off():
    call = Call(barge_in=False).send(tone(1), silence(1), tone(0.3), silence(3))
    assert texts(call.session) == ["10", "Red. Green. Blue."]


def test_stopping_twice_stores_one_reply_and_the_next_is_whole():
    call = Call().send(tone(1), silence(0.8))
    call.get(call.conversation.interrupt() + call.conversation.interrupt())
    before = len(call.events("audio"))
    call.send(silence(1), tone(0.5), silence(3))
    assert texts(call.session) == ["10", "Red.", "5", "Red. Green. Blue."]
    assert sum(len(event.samples) for event in call.events("audio")[before:]) == 1.5 * RATE


def test_a_soft_start_is_kept_by_the_pre_roll():
    call = Call().send(silence(2), tone(0.25, level=0.005), tone(0.5), silence(1))
    assert np.count_nonzero(call.session.history[0].audio) >= 0.749 * RATE


def test_a_short_word_counts_and_a_click_does_not():
    assert Call().send(silence(0.3), tone(0.16), silence(1.5)).finals == ["2"]
    assert not Call().send(silence(0.3), tone(0.02), silence(1), tone(0.02), silence(1)).events("speech")


def test_synthesis_stays_a_bounded_way_ahead_of_the_player():
    call = Call(fake_engine("word " * 40), lead=2.0).send(tone(1), silence(3))
    assert 2 <= len(call.played) / RATE - call.now <= 2.6
    assert call.conversation.deadline() > call.clock.now
    assert len(call.send(silence(20)).events("end")) == 1


def test_a_waiting_user_goes_before_background_work():
    waiting, talking = Call(), Call().send(tone(1))
    waiting.send(tone(1))
    waiting.conversation.hear(silence(0.1), RATE)
    assert waiting.conversation.deadline() < talking.conversation.deadline()


def test_push_to_talk_ignores_pauses_and_other_sound():
    call = Call(push_to_talk=True).send(tone(1), silence(1))
    call.get(call.conversation.start_turn())
    call.send(tone(0.3), silence(2), tone(0.4))
    assert not call.finals
    call.get(call.conversation.end_turn())
    call.work()
    assert call.finals == ["3 4"]


def test_typing_is_answered_at_once_and_interrupts():
    call = Call()
    for text in ("Hello", "Again"):
        call.get(call.conversation.say(text))
        call.work()
        call.clock.now += 0.6
    assert texts(call.session) == ["Hello", "Red.", "Again", "Red. Green. Blue."]
    with pytest.raises(InputError, match="empty"):
        call.conversation.say("  ")


def test_a_message_sent_right_after_another_loses_neither():
    call = Call()
    call.get(call.conversation.say("One") + call.conversation.say("Two"))
    call.work()
    assert texts(call.session) == ["One", "", "Two", "Red. Green. Blue."]


def test_little_is_sent_ahead_while_the_pause_may_be_a_hesitation():
    call = Call(fake_engine("word " * 6)).send(tone(1), silence(0.5))
    assert 0 < len(call.played) / RATE - call.now <= 1.2 and not call.events("end")
    assert call.send(silence(0.6)).events("end")


def test_a_client_that_stops_sending_is_still_answered():
    call = Call().send(tone(1))
    call.clock.now += call.conversation.due()
    call.work()
    assert call.finals == ["10"]


def test_endless_speech_is_answered_at_the_limit():
    call = Call(max_turn=2.0).send(tone(2.1))
    assert call.finals == ["20"]


def test_a_model_that_raises_ends_only_that_turn():
    call = Call(fake_engine("Red. FAIL")).send(tone(1), silence(2))
    call.session.dialogue.adapter.text = "Fine."
    call.send(tone(0.5), silence(2))
    assert [(e.reason, e.detail) for e in call.events("end")] == [
        ("invalid", "the model broke"),
        ("finished", ""),
    ]
    assert texts(call.session) == ["10", "Red.", "5", "Fine."]


def test_undo_during_a_reply_stops_it():
    call = Call().send(tone(1), silence(0.5))
    call.get(call.conversation.change(StreamingSession.undo))
    assert call.events("interrupt") and call.session.history == ()
    assert call.send(silence(1), tone(0.4), silence(1)).finals == ["10", "4"]


def test_a_long_hum_leaves_nothing_behind():
    call = Call()
    for _ in range(60):
        call.conversation.hear(tone(10, level=0.005, hertz=50), RATE)
    call.send(tone(0.5), silence(1))
    assert len(call.session.history[0].audio) < 1.2 * RATE
    assert call.times("audio")[0] < 0.9


@pytest.mark.parametrize("options", [{"min_patience": 1, "max_patience": 0.5}, {"lead": 0}, {"pre_roll": -1}])
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        TurnTaking(**options)


def other_temperature(session):
    return session.configure(session.settings.updated({"temperature": 0.5}))


@pytest.mark.parametrize("change", ["settings", "voice", "refused undo", "push_to_talk"])
@pytest.mark.parametrize("pause", [0.0, 0.3])
def test_a_change_before_the_answer_does_not_lose_it(change, pause):
    call = Call(fake_engine(verdict=lambda _: 0.5)).send(tone(1), silence(pause))
    conversation = call.conversation
    if change == "refused undo":
        with pytest.raises(StateError, match="no turn to undo"):
            conversation.change(StreamingSession.undo)
    elif change == "push_to_talk":
        conversation.options = replace(conversation.options, push_to_talk=True)
    else:
        call.get(
            conversation.change(
                other_temperature if change == "settings" else lambda s: s.set_voice(WordVoice())
            )
        )
    call.send(silence(4))
    assert texts(call.session) == ["10", "Red. Green. Blue."] and conversation.state == "waiting"
    assert call.times("audio")[0] > 1 + conversation.options.patience(0.5)


@pytest.mark.parametrize("pending", [[tone(0.5)], [tone(0.5), silence(0.1)]])
def test_undo_takes_only_a_pending_turn(pending):
    call = Call().send(tone(1), silence(3), *pending)
    call.get(call.conversation.undo())
    assert texts(call.send(silence(3)).session) == ["10", "Red. Green. Blue."]
    call.get(call.conversation.undo())
    assert not call.session.history


def test_undo_takes_only_a_refused_turn():
    call = Call().send(tone(1), silence(3))
    call.session.dialogue.adapter.text = "FAIL"
    call.get(call.conversation.say("Too long"))
    call.work()
    call.get(call.conversation.undo())
    assert texts(call.session) == ["10", "Red. Green. Blue."]


@pytest.mark.parametrize(
    ("act", "history"),
    [
        (lambda c: c.interrupt(), ["5", ""]),
        (lambda c: c.say("more"), ["5 more", "Red. Green. Blue."]),
        (lambda c: c.hear(np.concatenate([silence(0.2), tone(0.3)]), RATE), ["5 3", "Red. Green. Blue."]),
    ],
)
def test_only_step_runs_the_recogniser_and_no_word_is_lost(act, history, monkeypatch):
    call = Call().send(tone(0.5))
    call.get(call.conversation.end_turn())
    with monkeypatch.context() as patch:
        patch.delattr(BurstTranscriber, "final")
        call.get(act(call.conversation))
    assert texts(call.send(silence(3)).session) == history


@pytest.mark.parametrize("stall", [2, 4])
def test_a_network_stall_in_mid_sentence_is_no_end(stall):
    call = Call(fake_engine("word " * 8)).send(tone(1))
    for _ in range(10 * stall):
        call.clock.now += 0.1
        call.work()
    assert bool(call.events("audio")) == (stall > 2)
    call.get(call.conversation.hear(tone(stall), RATE))
    assert texts(call.send(silence(6)).session)[::2] == [str(10 + 10 * stall)]


def test_a_greeting_is_given_once_and_again_after_a_reset():
    call = Call(settings=Settings(greeting="Hello there.")).send(silence(2), tone(0.5), silence(3))
    assert texts(call.session) == ["Hello there.", "5", "Red. Green. Blue."]
    call.get(call.conversation.change(StreamingSession.reset))
    assert texts(call.send(silence(2)).session) == ["Hello there."]


# The rest use the real models.

SHORT = Settings(max_new_tokens=12)


def room(reverberant):
    """An impulse response: 18 dB down and 90 ms late, with or without a tail as strong as that."""
    response = np.zeros(round(0.3 * RATE) if reverberant else 1441, np.float32)
    tail = np.random.default_rng(0).normal(size=len(response) - 1441) * np.exp(
        -np.arange(len(response) - 1441) / 800
    )
    response[1440], response[1441:] = 1, tail / max(np.linalg.norm(tail), 1e-9)
    return response * 10 ** (-18 / 20)


@pytest.mark.parametrize("reverberant", [False, True])
@pytest.mark.parametrize("other_voice", [False, True])
def test_its_own_echo_does_not_interrupt_but_another_voice_does(engine, speak, reverberant, other_voice):
    call = Call(engine, Settings(max_new_tokens=20), overlap="stop")
    call.get(call.conversation.say("Tell me a long story about a dragon."))
    call.work()
    call.send(silence(1), echo=room(reverberant))
    if other_voice:
        speech = speak("Stop, please tell me the time.")
        call.send(speech, silence(2), echo=room(reverberant))
        assert 0 < call.times("interrupt")[0] - 1 - np.argmax(np.abs(speech) > 0.02) / RATE < 0.3
        assert "tell me the time" in call.finals[-1]
    else:
        call.send(silence(7), echo=room(reverberant))
        assert not call.events("speech") and len(call.session.history) == 2


def test_half_a_request_is_waited_for(engine, speak):
    first, second = speak("Set a timer for"), speak("nine minutes.")
    call = Call(engine, SHORT).send(silence(0.3), trimmed(first), silence(0.6), trimmed(second), silence(3))
    assert len(call.finals) == 1 and "timer" in call.finals[0] and "minutes" in call.finals[0]
    assert len(call.session.history) == 2


def test_silence_and_hiss_are_no_turn_but_thanks_are(engine, speak):
    hiss = np.random.default_rng(0).normal(0, 0.003, 4 * RATE).astype(np.float32)
    call = Call(engine, SHORT).send(silence(8), hiss)
    assert not call.finals
    assert "thank you" in call.send(speak("Thank you."), silence(1.5)).finals[0].lower()


def test_real_noise_is_no_turn(engine, data):
    call = Call(engine, SHORT)
    for path in sorted((data / "vad" / "noise").iterdir()):
        call.send(load_audio(path)[: 30 * RATE], silence(1))
    assert not call.finals and not call.events("audio")


@pytest.mark.parametrize(
    ("clip", "word"), [("fleurs/fleurs-en-004.ogg", "feathers"), ("mfa/whisper2.flac", "whatsoever")]
)
def test_quiet_and_whispered_voices_are_answered(engine, data, clip, word):
    call = Call(engine, SHORT).send(silence(0.5), load_audio(data / "speech" / clip), silence(1.5))
    assert word in call.session.history[0].text and call.events("audio")


@pytest.mark.parametrize(
    ("word_seconds", "hurry", "early", "gaps"),
    [(0.01, True, False, False), (0.15, False, False, True), (0.15, True, True, False)],
)
def test_a_phrase_ends_early_only_to_keep_the_player_from_running_dry(
    engine, word_seconds, hurry, early, gaps
):
    text = "The old man walked along the quiet river every single morning before anybody else had woken up."
    call = Call(replace(fake_engine(text), voice=engine.voice), hurry=hurry)
    adapter, encode = call.session.dialogue.adapter, engine.voice.encode

    def slowly(seconds, result):
        call.clock.now += seconds
        return result

    reply = adapter.reply
    adapter.reply = lambda *given: (slowly(word_seconds * (e.kind == "token"), e) for e in reply(*given))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine.voice, "encode", lambda *given, **named: slowly(0.06, encode(*given, **named)))
        call.get(call.conversation.say("Go."))
        call.send(silence(8))
    ends = np.array(call.times("audio")[:1]) + np.cumsum(
        [len(a.samples) / a.rate for a in call.events("audio")]
    )
    assert np.any(np.array(call.times("audio")[1:]) > ends[:-1]) == gaps
    assert (len([e.words for e in call.events("frames") if e.words][1]) < 8) == early
    assert texts(call.session)[-1] == text
