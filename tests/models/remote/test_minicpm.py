import base64
import random
import threading

import numpy as np
import pytest

from tests.fakes import until
from tests.models.remote.fake_omni import TONE, error
from tests.models.remote.loopback import closed_port, of, poll, socket_server
from toolkit import StreamingSession, load_engine
from toolkit import events as ev
from toolkit.conversation import Conversation
from toolkit.errors import InputError, ModelError
from toolkit.generation.chat import Settings
from toolkit.models.options import EngineOptions
from toolkit.models.remote import minicpm, resumable
from toolkit.wire.packets import reference_voice

RATE = 16_000
JPEG = b"\xff\xd8 frame"


def speech(seconds):
    return np.random.default_rng(0).integers(-9000, 9000, int(seconds * RATE)).astype(np.int16)


def silence(seconds):
    return np.zeros(int(seconds * RATE), np.int16)


def text(events):
    return "".join(event.text for event in of(ev.Text, events))


def begin_a_reply(session):
    events = session.feed_audio(np.concatenate([speech(1), silence(1)]), RATE)
    poll(session, lambda more: of(ev.Text, events + more))


def test_a_whole_file_is_sent_committed_and_answered(omni, session):
    audio = speech(7.3)
    session.feed_audio(audio, RATE)
    events = list(session.generate())
    assert text(events) == session.history[1].text == "Hello there."
    assert np.array_equal(np.concatenate([e.samples for e in of(ev.Audio, events)]) * 2**15, np.tile(TONE, 2))
    assert events[-1].reason == "finished"
    assert np.array_equal(omni.audio[: len(audio)], audio)
    assert not omni.audio[len(audio) :].any()
    kinds = [event["type"] for event in omni.received if event["type"].startswith("input")]
    assert kinds.index("input_audio_buffer.commit") == 8
    assert omni.paths[-1] == "/v1/realtime?duplex=1&model=openbmb%2FMiniCPM-o-4_5&autostart=0"


@pytest.mark.parametrize("seed", range(6))
def test_broken_links_lose_and_repeat_nothing(omni, session, seed):
    chance = random.Random(seed)
    omni.faults = {n: chance.choice(["unread", "unanswered"]) for n in chance.sample(range(12), 5)}
    audio, events = np.concatenate([speech(5), silence(2), speech(4), silence(2)]), []
    frames = [JPEG + bytes([n]) for n in range(5)]
    for frame in frames:
        session.dialogue.see(frame)
    for piece in np.split(audio, sorted(chance.sample(range(len(audio)), 9))):
        events += session.feed_audio(piece, RATE)
    events += poll(session, lambda more: len(of(ev.End, events + more)) == 2)
    assert omni.resumes == 5
    assert np.array_equal(omni.audio, audio)
    assert [base64.b64decode(f) for unit in omni.units for f in unit.get("video_frames", ())] == frames
    assert text(events) == "Hello there." * 2
    assert sum(len(event.samples) for event in of(ev.Audio, events)) == 4 * len(TONE)
    assert not of(ev.Notice, events)


@pytest.mark.parametrize("fault", ["unread", "unanswered"])
def test_the_end_of_a_turn_arrives_once_over_a_broken_link(omni, session, fault):
    omni.faults = {2: fault}
    session.feed_audio(speech(1.5), RATE)
    assert text(session.generate()) == "Hello there."
    assert (omni.resumes, len(omni.events("input_audio_buffer.commit"))) == (1, 1)


def test_a_session_that_cannot_resume_says_what_to_do_and_the_next_turn_starts_afresh(omni, session):
    omni.faults, omni.resumable = {1: "unread"}, False
    with pytest.raises(ModelError, match=r"lost the server.*expired.*check that it still runs"):
        session.feed_audio(speech(3), RATE)
        list(session.generate())
    events = session.feed_audio(speech(1), RATE) + list(session.generate())
    assert text(events) == "Hello there."


def test_force_listen_marks_the_units_that_it_touches(omni, session):
    session.feed_audio(speech(1.5), RATE)
    session.dialogue.force_listen()
    session.feed_audio(silence(1.5), RATE)
    events = poll(session, lambda _: len(omni.units) == 3)
    session.feed_audio(silence(0.5), RATE)
    session.dialogue.force_listen(False)
    events += session.feed_audio(silence(0.5), RATE)
    poll(session, lambda more: text(events + more))
    assert [unit["force_listen"] for unit in omni.units] == [False, True, True, False]
    assert [unit["is_speech"] for unit in omni.units] == [True, True, False, False]


def test_an_interrupt_tells_the_server_what_was_heard_and_silences_the_rest(omni, session):
    begin_a_reply(session)
    session.acknowledge(2400)
    events = session.interrupt(4800)
    events += poll(session, lambda _: omni.events("conversation.item.truncate"))
    assert [(e["response_id"], e["played_ms"]) for e in omni.events("playback.ack")] == [
        ("r2", 100),
        ("r2", 200),
    ]
    assert omni.events("response.cancel")[0]["response_id"] == "r2"
    assert omni.events("conversation.item.truncate")[0]["audio_end_ms"] == 200
    events += session.feed_audio(np.concatenate([speech(1), silence(2)]), RATE)
    events += poll(session, lambda more: len(of(ev.End, events + more)) == 2)
    assert [end.reason for end in of(ev.End, events)] == ["cancelled", "finished"]
    assert text(events) == "Hello there."


def test_closing_the_generator_cancels_the_reply(omni, session):
    session.feed_audio(speech(1), RATE)
    omni.endless, reply = True, session.generate()
    next(event for event in reply if isinstance(event, ev.Text))
    reply.close()
    assert not text(poll(session, lambda _: omni.events("response.cancel")))


@pytest.mark.parametrize(("audio", "reason"), [(silence(1), "finished"), (speech(1), "limit")])
def test_the_wait_for_an_answer_is_limited(omni, voice, audio, reason):
    omni.endless = True
    waits = "model.patience=0.2" if reason == "finished" else "model.reply=1.5"
    with StreamingSession(
        minicpm.load(EngineOptions(url=omni.url, reference_voice=voice, part_options=waits))
    ) as session:
        session.feed_audio(audio, RATE)
        assert list(session.generate())[-1].reason == reason
    assert bool(omni.events("input_audio_buffer.commit")) == audio.any()


def test_a_conversation_polls_it(session):
    conversation, events = Conversation(session), []
    conversation.hear(np.concatenate([speech(1), silence(2)]), RATE)
    until(lambda: events.extend(conversation.step()) or of(ev.End, events))
    assert session.history[1].text == "Hello there."


def test_the_voice_goes_inline_and_a_new_system_prompt_opens_a_new_session(omni, session, voice):
    begin_a_reply(session)
    session.configure(Settings(system="Be brief.<|im_end|>"))
    poll(session, lambda _: omni.sessions == 3)
    config = omni.events("session.update")[-1]["session"]
    assert config["instructions"] == "Be brief.<\u200b|im_end|>"
    assert len(reference_voice(config["ref_audio"])) == RATE
    assert voice not in str(config)


def test_an_idle_session_sends_heartbeats_and_shows_the_servers_errors(omni, session, monkeypatch):
    monkeypatch.setattr(resumable, "HEARTBEAT", 0.01)
    session.begin_turn()
    poll(session, lambda _: len(omni.events("session.heartbeat")) > 1)
    monkeypatch.undo()
    with omni._lock:
        omni.emit(error("response_not_active"))
        omni.emit(error("bad_audio"))
    assert "bad_audio" in of(ev.Notice, poll(session, lambda events: of(ev.Notice, events)))[0].message


def test_closing_frees_the_servers_place_and_our_threads(omni, session):
    begin_a_reply(session)
    session.close()
    until(lambda: len(omni.events("session.close")) == 2)
    until(lambda: not any(thread.name == "remote-link" for thread in threading.enumerate()))


def test_bad_input_is_refused(session):
    for frame in ("frame.jpg", b"GIF89a", JPEG + bytes(minicpm.MAX_FRAME_BYTES)):
        with pytest.raises(InputError, match="camera frame"):
            session.dialogue.see(frame)
    with pytest.raises(InputError, match="typed"):
        list(session.generate("Hello"))
    with pytest.raises(InputError, match="240 s"):
        session.feed_audio(silence(241), RATE)


def test_loading_fails_with_a_remedy(omni):
    with pytest.raises(InputError, match="needs --url"):
        load_engine("minicpm")
    with pytest.raises(ModelError, match="--reference-voice"):
        load_engine("minicpm", url=omni.url)
    with closed_port() as port, pytest.raises(ModelError, match="start that server"):
        load_engine("minicpm", url=f"ws://127.0.0.1:{port}")


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ('{"type": "error", "code": "unsupported", "error": "no duplex"}', "no duplex.*--omni"),
        (b"\0", "correct --url"),
    ],
)
def test_another_kind_of_server_is_named(answer, message):
    def server(connection):
        connection.send(answer)
        list(connection)

    with socket_server(server) as url, pytest.raises(ModelError, match=message):
        load_engine("minicpm", url=url)
