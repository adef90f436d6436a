import numpy as np
import pytest

from tests.fakes import tone
from tests.published import published_mimi
from tests.web.fakes import Caller
from toolkit import Chunking
from toolkit.analysis.fidelity import stream_frames
from toolkit.streams.audio import from_pcm16, to_pcm16


@pytest.fixture
def server(serve, monkeypatch):
    monkeypatch.setattr("toolkit.web.protocols.codec._load", lambda _: published_mimi())
    return serve()


def test_the_socket_gives_what_python_gives_for_one_recording_after_another(server):
    pcm, mimi = to_pcm16(tone(0.5)), published_mimi().using(2)
    expected = stream_frames(mimi, mimi.encode(from_pcm16(pcm)), Chunking(2, context_frames=1))
    with Caller(server, "/api/codec", rate=24_000, codebooks=2, chunk_frames=2, context_frames=1) as caller:
        for _ in range(2):
            caller.socket.send(b"\x01" + pcm)
            caller.tell("end")
            assert caller.wait("figures")["snr_db"] == pytest.approx(expected.figures()["snr_db"], abs=0.01)
            caller.wait("reply_end")
    np.testing.assert_allclose(caller.audio, np.tile(expected.samples, 2), atol=1e-4)


def test_bad_input_is_named(server):
    with Caller(server, "/api/codec", codebooks=33) as caller:
        assert "from 1 to 32" in caller.first["text"]
    with Caller(server, "/api/codec", rate=8_000) as caller:
        caller.tell("end")
        assert "no sound" in caller.wait("error")["text"]
        caller.socket.send(b"\x01" + bytes(2 * 31 * 8_000))
        assert "at most 30 s" in caller.wait("error")["text"]
