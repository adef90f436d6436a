"""Downloads through the Hub's own client, from a small Hub on a local socket."""

import hashlib
import json
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from huggingface_hub import HfApi, constants

from toolkit.errors import ModelError
from toolkit.models import hub

MODEL, COMMIT = "some/model", "a" * 40
WANTED = ["config.json", "model.safetensors", "tokenizer.json"]
SPARE = ["model.fp32-00001-of-00002.safetensors", "pytorch_model.bin", "consolidated.safetensors"]
FILES = [*WANTED, *SPARE, "onnx/config.json", "modeling_own.py"]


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
            body = json.dumps({"id": MODEL, "sha": self.server.described})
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
        server.refused, server.described = {}, "b" * 40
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


def test_the_network_is_needed_only_until_a_download_is_whole(server):
    folder = hub.fetch(MODEL)
    server.shutdown()
    server.server_close()
    assert hub.fetch(MODEL) == folder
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


def test_a_checkpoints_code_comes_only_if_it_is_trusted():
    assert names(hub.fetch_checkpoint(MODEL, False)) == WANTED
    assert names(hub.fetch_checkpoint(MODEL, True)) == sorted([*WANTED, "modeling_own.py"])


def test_in_an_outage_single_files_of_another_program_do_not_pass_for_the_model(server):
    hub.HfApi().hf_hub_download(MODEL, "config.json")
    server.refused = {"/": (503, "")}
    assert names(hub.fetch(MODEL, ["config.json"])) == ["config.json"]
    with pytest.raises(ModelError, match=r"down or busy.*name that folder"):
        hub.fetch(MODEL)
    server.refused = {}
    assert names(hub.fetch(MODEL)) == WANTED


def test_in_an_outage_another_programs_download_serves_only_if_it_is_whole(server):
    server.described = COMMIT
    folder = Path(hub.HfApi().snapshot_download(MODEL, allow_patterns=WANTED))
    server.refused = {"/": (503, "")}
    assert hub.fetch(MODEL) == folder
    (folder / "tokenizer.json").unlink()
    with pytest.raises(ModelError, match=r"lacks tokenizer\.json"):
        hub.fetch(MODEL)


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
