from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import sphn

from tests.fakes import until
from tests.models.remote.loopback import closed_port, cut, of, poll, socket_server
from toolkit import StreamingSession, TextStreamBridge, load_engine
from toolkit import events as ev
from toolkit.errors import InputError, ModelError
from toolkit.generation.chat import Settings
from toolkit.models.options import EngineOptions
from toolkit.models.remote import moshi
from toolkit.models.remote.dialogue import Waits
from toolkit.web.options import ServerOptions
from toolkit.web.server import Server

RATE, FRAME = 24_000, 1920
WORDS = [" Très", " bien", " 🦉"]


def tone(samples, hertz=440):
    return (0.3 * np.sin(2 * np.pi * hertz * np.arange(samples) / RATE)).astype(np.float32)


def pitch(samples):
    return np.abs(np.fft.rfft(samples)).argmax() * RATE / len(samples)


class FakeMoshi:
    """A frame out for each frame in, as Kyutai's servers do. It says three words when a sound has ended."""

    def __init__(self, greeting=(b"\0",), frames=None):
        self.greeting, self.frames = greeting, frames  # it crashes after `frames`
        self.heard, self.kinds, self.paths = [], set(), []

    def __call__(self, connection):
        self.paths.append(connection.request.path)
        for message in self.greeting:
            connection.send(message)
        reader, writer = sphn.OpusStreamReader(RATE), sphn.OpusStreamWriter(RATE)
        waiting, words, loud = np.zeros(0, np.float32), [], False
        for message in connection:
            self.kinds.add(message[0])
            waiting = np.concatenate([waiting, reader.append_bytes(message[1:])])
            while len(waiting) >= FRAME:
                frame, waiting = waiting[:FRAME], waiting[FRAME:]
                self.heard.append(frame)
                if len(self.heard) == self.frames:
                    return cut(connection)
                was_loud, loud = loud, np.abs(frame).max() > 0.05
                words = [*WORDS] if was_loud and not loud else words
                connection.send(b"\1" + writer.append_pcm(tone(FRAME, 300) * bool(words)))
                if words:
                    connection.send(b"\2" + words.pop(0).encode())
        return None


@contextmanager
def talking_to(server, settings=None, query=""):
    with socket_server(server) as url:
        engine = moshi.load(
            EngineOptions(url=url + query, part_options={"model.quiet": 0.3, "model.patience": 60})
        )
        with StreamingSession(engine, settings) as session:
            yield session


def text(events):
    return "".join(event.text for event in of(ev.Text, events))


@pytest.mark.parametrize(
    "greeting",
    [[b"\0"], [b'\4{"build_info": 1}', bytes(9)], [bytes(9), b"", "words", b"\6", b"\x63?", b"\4not json"]],
)
def test_a_file_is_heard_whole_and_answered(greeting):
    with talking_to(server := FakeMoshi(greeting)) as session:
        events = session.feed_audio(tone(RATE), RATE) + list(session.generate())
    assert text(events) == session.history[1].text == "".join(WORDS)
    assert events[-1].reason == "finished"
    heard, reply = np.concatenate(server.heard), np.concatenate([e.samples for e in of(ev.Audio, events)])
    assert pitch(heard[:RATE]) == 440
    assert abs(np.flatnonzero(np.abs(heard) > 0.1)[-1] - RATE) < 400
    assert pitch(reply[: 3 * FRAME]) == pytest.approx(300, abs=5)
    assert np.flatnonzero(np.abs(reply) > 0.1)[0] < 400  # the silence before it was dropped
    assert server.kinds == {1}


def test_live_replies_end_by_themselves_and_an_interrupted_one_stays_silent():
    with talking_to(FakeMoshi()) as session:
        events = session.feed_audio(np.concatenate([tone(3 * FRAME), np.zeros(2 * FRAME)]), RATE)
        poll(session, lambda more: text(events + more))
        events = session.interrupt(0)
        for _ in range(2):
            events += session.feed_audio(np.zeros(10 * FRAME), RATE) + session.feed_audio(
                tone(2 * FRAME), RATE
            )
        events += poll(session, lambda more: len(of(ev.End, events + more)) == 2)
    assert [end.reason for end in of(ev.End, events)] == ["cancelled", "finished"]
    assert text(events) == "".join(WORDS)


def test_sampling_goes_in_the_query_and_the_token_stays_out_of_traces():
    settings = Settings().updated({"temperature": 0.5, "seed": 3})
    with talking_to(server := FakeMoshi(), settings, "?token=secret&text_topk=7") as session:
        session.begin_turn()
        until(lambda: len(server.paths) == 2)
    assert (
        server.paths[1] == "/api/chat?text_temperature=0.5&text_topk=7&text_seed=3&audio_seed=3&token=secret"
    )
    assert "secret" not in str(session.engine.info)


def test_a_dropped_server_says_what_to_do_and_the_next_turn_connects_again():
    with talking_to(FakeMoshi(frames=3)) as session:
        with pytest.raises(ModelError, match=r"lost the server at ws://.*check that it still runs"):
            session.feed_audio(tone(RATE), RATE)
            list(session.generate())
        assert text(session.feed_audio(tone(RATE // 4), RATE) + list(session.generate())) == "".join(WORDS)


def test_a_server_that_falls_silent_is_given_up():
    def server(connection):
        connection.send(b"\0")
        list(connection)

    with talking_to(server) as session:
        session.begin_turn()
        session.dialogue.waits = Waits(server=0.3)
        with pytest.raises(ModelError, match=r"no answer for 0\.3 s"):
            list(session.generate())


def test_loading_fails_with_a_remedy():
    with pytest.raises(InputError, match="needs --url"):
        load_engine("moshi-remote")
    with pytest.raises(InputError, match="ws://HOST:PORT/api/chat"):
        load_engine("moshi-remote", url="127.0.0.1:8998")
    with closed_port() as port, pytest.raises(ModelError, match="start that server"):
        load_engine("moshi-remote", url=f"ws://127.0.0.1:{port}")
    with socket_server(FakeMoshi(greeting=())) as url, pytest.raises(ModelError, match="busy"):
        moshi.load(EngineOptions(url=url, part_options={"model.server": 0.2}))
    with socket_server(lambda c: c.send(b"\5no room")) as url, pytest.raises(ModelError, match="no room"):
        load_engine("moshi-remote", url=url)


def test_a_redirect_is_not_followed():
    def redirect(connection, _):
        response = connection.respond(302, "")
        response.headers["Location"] = elsewhere
        return response

    with socket_server(other := FakeMoshi()) as elsewhere, socket_server(FakeMoshi(), redirect) as url:  # noqa: SIM117
        with pytest.raises(ModelError, match="302"):
            load_engine("moshi-remote", url=url)
    assert not other.paths


def test_our_own_server_answers_through_it(engine):
    bridge = TextStreamBridge(engine.voice)
    question = np.concatenate(list(bridge.stream(["What is the capital of France?"])))
    with Server(engine, ServerOptions(port=0, token="key"), Settings(max_new_tokens=8), page=False) as server:
        options = EngineOptions(url=f"ws://127.0.0.1:{server.port}?token=key")
        with StreamingSession(moshi.load(replace(options, part_options={"model.patience": 90}))) as session:
            events = session.feed_audio(question, bridge.rate) + list(session.generate())
    assert "capital of france" in session.history[0].text.lower()
    assert "Paris" in session.history[1].text
    assert sum(np.count_nonzero(np.abs(e.samples) > 0.01) for e in of(ev.Audio, events)) > RATE / 2
