from itertools import pairwise

import numpy as np

from tests.web.fakes import Caller, mirror_engine

TEXT = "Streaming changes nothing but time."


def speak(server, deltas, **query):
    with Caller(server, "/api/speak", rate=22_050, **query) as caller:
        for delta in deltas:
            caller.socket.send(b"\x02" + delta.encode())
        caller.tell("end")
        assert caller.wait("reply_end")["reason"] == "finished"
    return caller


def test_chunks_tile_the_audio_and_only_context_changes_it(serve, engine):
    server = serve(engine)
    whole, small = speak(server, [TEXT]), speak(server, TEXT, chunk_frames=20)
    bare = speak(server, [TEXT], chunk_frames=20, context_frames=0)
    chunks = small.of("chunk")
    assert len(chunks) > len(whole.of("chunk")) and chunks[-1]["end"] == len(small.audio)
    assert all(a["end"] == b["start"] for a, b in pairwise(chunks))
    assert chunks[0]["new_phrase"] and not chunks[1]["new_phrase"]
    assert np.abs(small.audio - whole.audio).max() < 1e-3 < 1e-2 < np.abs(bare.audio - whole.audio).max()


def test_speech_starts_before_the_text_ends_and_a_second_utterance_follows(serve):
    with Caller(serve(), "/api/speak") as caller:
        for _ in range(2):
            caller.socket.send(b"\x02one tw")
            assert caller.wait("chunk")["start"] == 0
            caller.tell("end")
            caller.wait("reply_end")
    assert len(caller.audio) == 2 * caller.rate


def test_an_engine_without_a_voice_says_so(serve):
    with Caller(serve(mirror_engine()), "/api/speak") as caller:
        assert "no voice" in caller.first["text"]
