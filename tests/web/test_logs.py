import json
import shutil
import socket

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.fakes import WORD_FRAMES, of_kind, silence, tone, until
from tests.web.fakes import Caller
from toolkit import load_engine
from toolkit.analysis.trace import Trace
from toolkit.errors import InputError


def kept(server, folder):
    until(lambda: server.connections.conversations == 0)
    (trace,) = folder.glob("*.jsonl")
    details = json.loads(trace.with_suffix(".json").read_text())
    return Trace.load(trace), load_file(trace.with_suffix(".safetensors")), details


def test_a_caller_who_drops_mid_reply_leaves_a_whole_log(serve, tmp_path):
    with Caller(server := serve(log_dir=tmp_path / "new.folder")) as caller:
        caller.ask("one two")
        caller.tell("text", text="word " * 400)
        caller.wait("audio")
        caller.socket.socket.shutdown(socket.SHUT_RDWR)
    trace, tokens, details = kept(server, tmp_path / "new.folder")
    assert [end.reason for end in of_kind(trace.events, "end")] == ["finished", "cancelled"]
    assert tokens["text"].tolist() == [token.id for token in of_kind(trace.events, "token")]
    assert tokens["audio"].shape == (WORD_FRAMES * len(of_kind(trace.events, "frames")), 1)
    assert (details["version"], details["ended"]) == (1, "left")
    assert details["replies"][0] == {"turn": 1, "reason": "finished", "text": [0, 2], "audio": [0, 50]}


def test_a_log_without_audio_is_saved_at_shutdown(serve, tmp_path):
    with Caller(server := serve(log_dir=tmp_path), mode="text") as caller:
        caller.ask("one")
        server.close()
    _, tokens, details = kept(server, tmp_path)
    assert (len(tokens["text"]), tokens["audio"].size, details["ended"]) == (1, 0, "shutdown")


def test_a_duplex_model_is_served_and_logged(serve, tmp_path):
    from toolkit.models.moshi import tiny

    (tmp_path / "model").mkdir()
    server = serve(load_engine(tiny.write_checkpoint(tmp_path / "model")), log_dir=tmp_path / "logs")
    with Caller(server, rate=24_000, monitor=1) as caller:
        caller.speak(tone(1.2))
        while len(caller.audio) < 5 * 1920:
            caller.wait("audio")
    _, tokens, _ = kept(server, tmp_path / "logs")
    assert len(tokens["audio"]) >= 5 and np.issubdtype(tokens["audio"].dtype, np.integer)


def test_an_unusable_folder_is_refused_at_the_start(serve, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot keep logs"):
        serve(log_dir=tmp_path / "file")


def test_losing_the_folder_costs_only_the_log(serve, tmp_path, caplog):
    server = serve(log_dir=tmp_path / "logs")
    shutil.rmtree(tmp_path / "logs")
    (tmp_path / "logs").touch()  # so that it cannot be made again
    with Caller(server) as caller:
        caller.speak(tone(0.3), silence(1))
        assert caller.wait("reply_end")["reason"] == "finished"
    assert "unlogged" in caplog.text
