import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.fakes import RATE, LoudnessDetector, WordVoice, fake_engine, silence, tone
from tests.web.fakes import Caller, Mirror, mirror_engine, parrot_engine, recital_engine, scripted_engine
from toolkit import Settings
from toolkit import events as ev
from toolkit.models.options import EngineOptions
from toolkit.streams.audio import from_pcm16, resample, to_pcm16
from toolkit.web.protocols.chat import words_beyond

LONG = "Red. Green. Blue. " * 60


def test_a_spoken_turn_has_the_stated_messages_in_order(serve):
    with Caller(serve(fake_engine())) as caller:
        assert caller.first == {"type": "handshake", "data": bytes(8)}
        caller.speak(tone(0.5), silence(1))
        assert caller.wait("reply_end")["reason"] == "finished"
        caller.sync()
    kinds = [message["type"] for message in caller.messages]
    assert set(kinds) == {"handshake", "transcript", "text", "audio", "reply_end", "settings"}
    assert kinds[1] == "transcript" and kinds[-2] == "reply_end"
    assert [final["text"] for final in caller.finals] == ["5"]
    assert "".join(message["text"] for message in caller.of("text")) == "Red. Green. Blue. "
    assert len(caller.audio) == 1.5 * RATE


def test_two_spoken_turns_on_the_real_engine(serve, engine, spoken):
    with Caller(serve(engine), rate=24_000, max_new_tokens=10, monitor=1) as caller:
        for question in ("What is the capital of France?", "And what is the capital of Italy?"):
            caller.speak(silence(3), spoken(question))
            caller.listen_until("reply_end")
    assert "france" in caller.finals[0]["text"].lower() and "italy" in caller.finals[1]["text"].lower()
    assert len(caller.of("reply_end")) == 2 and caller.of("text")
    assert np.abs(caller.audio).max() > 0.1
    assert caller.of("cache")[-1]["length"] > caller.of("cache")[0]["length"]
    assert {"listening", "thinking", "speaking"} <= {message["state"] for message in caller.of("state")}
    figures = caller.of("latency")[-1]
    assert sum(figures["stages"].values()) == pytest.approx(figures["latency_ms"])


def test_a_ramp_in_odd_pieces_is_rebuilt_exactly(serve):
    ramp = np.arange(-2207, 2207, dtype="<i2")
    with Caller(serve(mirror_engine())) as caller:
        for piece in np.split(ramp, [317, 318]):
            caller.socket.send(b"\x01" + piece.tobytes())
        while len(caller.audio) < len(ramp):
            caller.wait("audio")
    assert to_pcm16(caller.audio) == ramp.tobytes()


@pytest.mark.parametrize(("rate", "pieces"), [(24_000, 50), (48_000, 6), (22_050, 6), (8_000, 1)])
def test_a_reply_equals_one_shot_resampling_whatever_its_chunks(serve, rate, pieces):
    sound = (0.5 * np.sin(2 * np.pi * 1000 * np.arange(22_050) / 22_050)).astype(np.float32)
    engine = recital_engine(np.split(sound, pieces), 22_050)
    with Caller(serve(engine), rate=rate) as caller:
        caller.ask("go")
    assert len(caller.audio) == rate
    np.testing.assert_allclose(caller.audio, resample(sound, 22_050, rate), atol=1e-3)


def test_the_first_chunk_leaves_before_the_second_is_made(serve, hold):
    waits = iter([lambda: None, hold.wait])
    with Caller(serve(recital_engine([tone(0.16)] * 2, RATE, lambda: next(waits)())), rate=24_000) as caller:
        caller.tell("text", text="go")
        assert len(from_pcm16(caller.wait("audio")["data"])) > 0.1 * 24_000
        hold.released.set()
        caller.wait("reply_end")


def test_barge_in_clears_and_played_counts_at_the_connections_rate(serve):
    with Caller(serve(), rate=32_000) as caller:
        caller.tell("text", text=LONG)
        while len(caller.audio) < 2 * 32_000:
            caller.wait("audio")
        caller.tell("played", samples=int(0.6 * 32_000))
        caller.speak(tone(1))
        clear = caller.wait("clear")
        assert (clear["reason"], clear["heard"]) == ("interrupted", "Red.")
        assert clear["unheard"].startswith(" Green. Blue.")
        assert caller.next() == {"type": "reply_end", "reason": "cancelled", "detail": ""}
        caller.speak(silence(3))
        assert caller.wait("reply_end")["reason"] == "finished"


def test_stopping_twice_ends_one_reply_and_the_next_is_whole(serve):
    with Caller(serve()) as caller:
        caller.tell("text", text=LONG)
        caller.wait("audio")
        caller.tell("interrupt")
        caller.tell("interrupt")
        caller.sync()
        assert len(caller.of("clear")) == len(caller.of("reply_end")) == 1
        before = len(caller.audio)
        assert caller.ask("Done.") == "Done."
    assert len(caller.audio) - before == RATE // 2


def test_a_hesitation_after_release_sends_only_the_new_words(serve):
    with Caller(serve(fake_engine(LONG)), min_patience=0.1, max_patience=2) as caller:
        caller.speak(tone(0.5), silence(0.4))
        caller.wait("audio")
        caller.speak(tone(0.7))
        assert caller.wait("clear")["reason"] == "retracted"
        caller.speak(silence(0.4))
        second = caller.wait("transcript", final=True)
    assert (second["text"], second["continues"], second["turn_text"]) == ("7", True, "5 7")
    assert " ".join(final["text"] for final in caller.finals) == "5 7"
    assert [end["reason"] for end in caller.of("reply_end")] == ["cancelled"]


@pytest.mark.parametrize(
    ("first", "whole", "added"),
    [
        ("Set a timer for.", "Set a timer for nine minutes.", "nine minutes."),
        ("Set a timer four.", "Set a timer for nine minutes.", "nine minutes."),
        ("Set a time her for", "Set a timer for a minute for me", "a minute for me"),
        ("Timer for", "Set a timer for nine", "nine"),
        ("Hello there.", "Hello there!", ""),
        ("", "Hello", "Hello"),
        ("Is it a good day?", "Is it a good day for a good walk?", "for a good walk?"),
    ],
)
def test_words_beyond(first, whole, added):
    assert words_beyond(first, whole) == added


def test_push_to_talk_ignores_pauses(serve):
    with Caller(serve(), push_to_talk="true") as caller:
        caller.speak(tone(0.9), silence(2))
        caller.tell("start_turn")
        caller.speak(tone(0.3), silence(2), tone(0.4))
        caller.tell("end_turn")
        caller.wait("reply_end")
    assert [final["text"] for final in caller.finals] == ["3 4"]


def test_undo_and_reset_send_the_history(serve):
    with Caller(serve(), mode="text") as caller:
        assert [caller.ask("one"), caller.ask("crème 🦉")] == ["one", "crème 🦉"]
        caller.tell("undo")
        assert [m["text"].strip() for m in caller.wait("history")["messages"]] == ["one", "one"]
        caller.tell("reset")
        assert caller.wait("history")["messages"] == []
        caller.tell("undo")
        assert "no turn to undo" in caller.wait("error")["text"]
    assert not caller.of("audio")


def test_undo_goes_back_through_a_long_conversation(serve):
    with Caller(serve(), mode="text") as caller:
        for turn in range(20):
            caller.ask(str(turn))
        for left in reversed(range(20)):
            caller.tell("undo")
            assert len(caller.wait("history")["messages"]) == 2 * left


def test_the_settings_that_the_server_tells_can_be_sent_back_and_are_those_of_the_manual(serve):
    with Caller(server := serve()) as caller, Caller(server, chunk_frames=5) as other:
        other.tell("settings", values=(values := caller.sync()))
        assert other.wait("settings")["values"] == values and not other.of("error")
    manual = (Path(__file__).parents[2] / "docs" / "protocols.md").read_text("utf-8")
    table = manual.partition("### Settings")[2].partition("###")[0]
    assert set(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|[^|]*", table, re.MULTILINE)))) == set(values)


def test_settings_change_whole_or_not_at_all(serve):
    with Caller(serve(), temperature=0.5, seed=7, system="Be brief.") as caller:
        caller.ask("one")
        caller.tell("settings", values={"top_k": 3, "top_p": 7})
        assert "top_p" in caller.wait("error")["text"]
        assert caller.sync().items() >= {"top_k": 50, "temperature": 0.5, "seed": 7}.items()
        caller.tell("settings", values={"system": "Be long.", "max_patience": 2})
        assert caller.wait("forgotten")["reason"] == "the system prompt changed"
        assert caller.wait("settings")["values"]["max_patience"] == 2


def test_moshis_query_parameters_are_understood(serve):
    query = {"text_temperature": 0.7, "text_topk": 25, "text_seed": 9, "audio_topk": 250, "pad_mult": 0}
    with Caller(serve(), repetition_penalty=1.2, repetition_penalty_context=64, email="", **query) as caller:
        wanted = {"temperature": 0.7, "top_k": 25, "seed": 9, "repetition_window": 64}
        assert caller.sync().items() >= wanted.items()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("rate", 0),
        ("rate", "x"),
        ("format", "mp3"),
        ("temperature", "nan"),
        ("seed", -3),
        ("history", "maybe"),
    ],
)
def test_a_bad_query_is_refused_by_name(serve, name, value):
    with Caller(serve(), **{name: value}) as caller:
        assert name in caller.first["text"]
        assert caller.next() == {"type": "closed", "code": 1008}


def test_a_model_that_raises_ends_only_that_turn(serve):
    with Caller(serve(parrot_engine())) as caller:
        caller.ask("one FAIL")
        assert caller.of("reply_end")[0]["reason"] == "invalid"
        assert "the model broke" in caller.of("error")[0]["text"]
        assert caller.ask("two") == "two"


def test_empty_text_and_unknown_messages_are_ignored(serve):
    with Caller(serve()) as caller:
        for message in (b"", "hello", b"\x01", b"\x06", b"\x03\x01", b"\xffabc", b'\x04{"type": "new"}'):
            caller.socket.send(message)
        caller.sync()
    assert [message["type"] for message in caller.messages] == ["handshake", "settings"]


def test_further_events_go_only_to_a_caller_who_asks_for_them(serve):
    server = serve(scripted_engine(ev.Overlap("undecided", 0), ev.Text("Yes"), ev.End("finished")))
    further = {"overlap", "verdict", "kept", "turn"}
    for groups, expected in (("", set()), ("overlap", {"overlap"}), ("overlap,verdict,turns", further)):
        with Caller(server, monitor=1, events=groups) as caller:
            caller.speak(tone(0.5))
            caller.listen_until("reply_end")
            caller.wait("state", state="waiting")
            caller.sync()
        assert {message["type"] for message in caller.messages} & further == expected
    with Caller(server, events="overlaps") as caller:
        assert "did you mean overlap?" in caller.first["text"]


def test_a_resumed_conversation_is_not_greeted_again_and_bad_messages_are_refused(serve):
    server = serve(settings=Settings(greeting="Welcome."))
    said = [{"role": "user", "text": "one"}, {"role": "assistant", "text": "one"}]
    with Caller(server, resume=1) as caller:
        caller.tell("resume", key="lost", messages=said)
        assert [message["text"] for message in caller.wait("resumed")["messages"]] == ["one", "one"]
        assert caller.ask("two") == "two"
    with Caller(server, resume=1) as caller:
        caller.tell("resume", messages=[{"role": "king", "text": "one"}])
        assert "role" in caller.wait("error")["text"] and caller.wait("text")["text"] == "Welcome."


def test_an_offered_voice_loads_with_the_engines_options_and_no_other_name_loads(serve, monkeypatch):
    asked = []
    monkeypatch.setattr(
        "toolkit.models.loading.load_voice", lambda options: asked.append(options) or WordVoice()
    )
    options = EngineOptions(device="cpu", dtype="float32", trust_remote_code=True, reference_voice="own.wav")
    server = serve(replace(parrot_engine(), options=options), voices=("./folder",))
    for voice in ("folder", "folder", "./folder", "tests.fakes:WordVoice"):
        with Caller(server, voice=voice) as caller:
            assert (caller.first["type"] == "handshake") == (voice == "folder")
    with Caller(server) as caller:
        caller.tell("settings", values={"voice": "tests.fakes:WordVoice"})
        assert caller.wait("error")["text"].endswith("the choices are default, folder")
        caller.tell("settings", values={"voice": "folder"})
        assert caller.ask("hello") == "hello"
    assert asked == [replace(options, voice="./folder", reference_voice=None)]


def test_a_duplex_models_answer_has_a_latency_if_its_engine_detects_speech(serve):
    class Patient(Mirror):
        def prefill(self, chat):
            if sum(map(len, self.heard)) > RATE:
                self.heard = []
                yield from (ev.Audio(tone(0.2), RATE), ev.End("finished"))

    engine = replace(mirror_engine(), dialogue=Patient, detector=LoudnessDetector)
    with Caller(serve(engine), monitor=1) as caller:
        caller.speak(tone(0.3))
        assert caller.listen_until("latency")["latency_ms"] > 0
