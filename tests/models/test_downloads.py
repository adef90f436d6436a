"""Downloads through the Hub's own client, from a small Hub on a local socket."""

import hashlib
import json
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import HfApi, constants

from toolkit.errors import ModelError
from toolkit.models import hub

MODEL, COMMIT = "some/model", "a" * 40
WANTED = ["config.json", "model.safetensors", "tokenizer.json"]
SPARE = ["model.fp32-00001-of-00002.safetensors", "pytorch_model.bin", "consolidated.safetensors"]
FILES = [*WANTED, *SPARE, "onnx/config.json"]


class Hub(BaseHTTPRequestHandler):
    """Like some mirrors, it describes the model by an older commit, which it cannot list."""

    def do_GET(self):
        path = self.path.partition("?")[0]
        status, code = next((why for part, why in self.server.refused.items() if part in path), (200, ""))
        if status != 200:
            body = ""
        elif path.endswith(("/tree/main", f"/tree/{COMMIT}")):
            body = json.dumps([{"type": "file", "path": file, "size": 1, "oid": "0"} for file in FILES])
        elif "/resolve/" in path:
            body = path.split("/", 5)[5]
        elif "/revision/" in path:
            body = json.dumps({"id": MODEL, "sha": "b" * 40})
        else:
            status, body = 404, ""
        self.send_response(status)
        self.send_header("X-Error-Code", code)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha1(body.encode()).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body.encode())

    do_HEAD = do_GET


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLKIT_CACHE", str(tmp_path / "ours"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "theirs"))
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.refused = {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        here = partial(HfApi, endpoint=f"http://127.0.0.1:{server.server_port}", token=False)
        monkeypatch.setattr(hub, "HfApi", here)
        yield server
        server.shutdown()


def names(folder):
    return sorted(str(file.relative_to(folder)) for file in folder.rglob("*.*"))


def test_only_the_files_that_are_loaded_come_and_from_one_commit():
    folder = hub.fetch(MODEL)
    assert (names(folder), hub.revision(folder)) == (WANTED, COMMIT)
    assert hub.fetch(MODEL, ["onnx/*.json"]) == folder
    assert (folder / "onnx/config.json").read_text() == "onnx/config.json"
    with pytest.raises(ModelError, match=r"has no file like \*\.gguf"):
        hub.fetch(MODEL, ["*.gguf"])


def test_the_network_is_needed_only_until_a_download_is_whole(server, caplog):
    folder = hub.fetch(MODEL)
    server.shutdown()
    server.server_close()
    assert hub.fetch(MODEL) == folder
    assert "may not be all" not in caplog.text
    (folder / "config.json").unlink()
    with pytest.raises(ModelError, match=r"cannot download some/model.*needs a network"):
        hub.fetch(MODEL)


def test_a_download_that_broke_off_is_refused_until_it_is_finished(server):
    for refused in ("model.safetensors", "/"):
        server.refused = {refused: (403, "")}
        with pytest.raises(ModelError, match="some/model"):
            hub.fetch(MODEL)
    server.refused = {}
    assert names(hub.fetch(MODEL)) == WANTED


def test_files_of_another_program_serve_in_an_outage_and_are_completed_after_it(server, caplog):
    hub.HfApi().hf_hub_download(MODEL, "config.json")
    server.refused = {"/": (503, "")}
    assert names(hub.fetch(MODEL)) == ["config.json"]
    assert "may not be all" in caplog.text
    with pytest.raises(ModelError, match="down or busy"):
        hub.fetch(MODEL, ["*.onnx"])
    server.refused = {}
    assert names(hub.fetch(MODEL)) == WANTED


@pytest.mark.parametrize(
    ("refused", "cause"),
    [
        ({"/": (503, "")}, "down or busy"),
        ({"/": (429, "")}, "down or busy"),
        ({"/": (404, "")}, "check the name"),
        ({"/resolve/": (403, "GatedRepo")}, "is gated"),
    ],
)
def test_a_refusal_is_named_for_what_it_is(refused, cause, server):
    server.refused = refused
    with pytest.raises(ModelError, match=cause):
        hub.fetch(MODEL)
