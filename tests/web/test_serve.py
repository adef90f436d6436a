"""The command, as a process."""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from websockets.client import ClientProtocol
from websockets.sync.client import connect
from websockets.uri import parse_uri

from tests.fakes import TIMEOUT, until
from tests.web.fakes import Caller

APP = Path(__file__).parents[2] / "app.py"


def test_app_serves_from_any_folder_and_keeps_its_logs_when_stopped(tmp_path, http):
    command = [sys.executable, APP, "--port", "0", "--log-dir", "logs", "--max-new-tokens", "96"]
    command += ["--engine", "fast", "--system", "Answer in one word."]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[-1]
            assert [http.get(url + path).status_code for path in ("/healthz", "/", "/ui/talk.js")] == [
                200
            ] * 3
            with connect(f"ws{url[4:]}/v1/realtime", proxy=None) as client:  # 96 is the flag's default, too
                assert json.loads(client.recv(TIMEOUT))["session"]["max_output_tokens"] == 96
            with Caller(SimpleNamespace(port=url.rpartition(":")[2])) as caller:
                assert caller.ask("Hello.")
                process.send_signal(signal.SIGTERM)
                assert "shutting down" in caller.wait("error")["text"]
            assert process.wait(TIMEOUT) == 0
        finally:
            process.kill()
    assert {path.suffix for path in (tmp_path / "logs").iterdir()} == {".jsonl", ".json", ".safetensors"}


@pytest.mark.parametrize(
    ("flag", "cause"), [("--max-conversations=0", "max_conversations"), ("--engine=x", "engine")]
)
def test_a_bad_option_gets_one_line(flag, cause):
    command = [sys.executable, APP, "--port=0", "--no-page", flag]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert done.stderr.splitlines()[-1].startswith("error: ") and cause in done.stderr


def test_a_caller_who_is_still_sending_learns_of_the_shutdown(serve, monkeypatch):
    monkeypatch.setattr("toolkit.web.server.SHUTDOWN_SECONDS", TIMEOUT)
    server = serve()
    client = ClientProtocol(parse_uri(f"ws://127.0.0.1:{server.port}/api/chat?format=pcm16"))
    client.send_request(client.connect())
    with socket.create_connection(("127.0.0.1", server.port), TIMEOUT) as wire:
        wire.sendall(b"".join(client.data_to_send()))
        client.receive_data(wire.recv(4096))
        until(lambda: server.connections.conversations)
        threading.Thread(target=server.close).start()
        until(lambda: not server.connections.conversations)
        for _ in range(10):
            client.send_binary(b"\x01" + bytes(960))
            wire.sendall(b"".join(client.data_to_send()))
            time.sleep(0.03)
        assert b"shutting down" in wire.recv(4096)


@pytest.mark.parametrize(
    ("flags", "variables", "got"),
    [
        (["--host=0.0.0.0"], {}, [401, 200, 403, 403]),
        ([], {"SPACE_HOST": "ada-speech.hf.space"}, [200, 200, 101, 403]),
        ([], {"SPACE_HOST": "ada-speech.hf.space", "TOOLKIT_TOKEN": "sesame"}, [401, 200, 101, 403]),
    ],
)
def test_beyond_loopback_it_makes_a_token_unless_it_is_open_as_a_space_is(flags, variables, got):
    """It listens in a network namespace of its own, which nothing else can reach."""
    alone = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if subprocess.run(f"{shlex.join(alone)} true", shell=True, capture_output=True).returncode:
        pytest.skip("no network namespace can be made here")
    command = [*alone, sys.executable, "-m", "tests.web.beyond_loopback", *flags]
    done = subprocess.run(
        command, cwd=APP.parent, env=os.environ | variables, capture_output=True, text=True, timeout=TIMEOUT
    )
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout.splitlines()[-1])
    assert seen["address"] == ["0.0.0.0", 7860] and seen["got"] == got
    made = f"asks for a token: http://{socket.gethostname()}:7860/?token={seen['token']}\n"
    assert (made in done.stderr) == (not variables)
