"""`/v1/realtime` through unpatched frameworks, each in its own environment, with real speech models."""

import json
import os
import subprocess
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from tests.fakes import TIMEOUT
from toolkit import load_engine
from toolkit.events import AUDIBLE, ToolCall
from toolkit.streams.audio import resample, to_pcm16
from toolkit.web.options import ServerOptions
from toolkit.web.server import Server
from toolkit.wire import realtime as wire

WORDS = {
    "start": "Tell me a long story.",
    "rest": "About a green dragon.",
    "interruption": "But what is the weather in Paris?",
}
STORY = "Once upon a time, a dragon lived on a hill. " * 6


class Presenter:
    """Stands in for a chat model that is large enough to call tools."""

    def __init__(self):
        self.asked = []

    def reply(self, messages, tools):
        self.asked.append(messages)
        last = messages[-1]["content"].lower()
        if messages[-1]["role"] == "tool":
            return f"It is {last}."
        if "story" in last:
            return STORY
        if "weather in" in last:
            return ToolCall("", tools[0]["function"]["name"], '{"city": "Paris"}')
        return "Hello there."


class Hasty:
    def finished(self, samples, words):
        return 1.0


@pytest.fixture(scope="module")
def stage(speak, tmp_path_factory):
    folder, presenter = tmp_path_factory.mktemp("words"), Presenter()
    for name, text in WORDS.items():
        samples = resample(speak(text), 16_000, 24_000)
        first, *_, last = np.flatnonzero(np.abs(samples) > AUDIBLE)
        (folder / f"{name}.pcm").write_bytes(to_pcm16(samples[first:last]))
    engine = load_engine(llm=presenter, end_of_turn=Hasty())
    with Server(engine, ServerOptions(port=0, token="key"), page=False) as server:
        yield presenter, [str(server.port), str(folder)]


@pytest.mark.parametrize("client", ["agents", "pipecat", "livekit"])
def test_a_call_with_a_greeting_a_hesitation_an_interruption_and_a_tool(client, request, monkeypatch):
    folder = os.environ.get("TOOLKIT_TEST_CLIENTS")
    if not (folder and (python := Path(folder, client, "bin", "python")).exists()):
        pytest.skip(f"TOOLKIT_TEST_CLIENTS has no environment named {client}")
    presenter, arguments = request.getfixturevalue("stage")
    monkeypatch.setattr(wire, "encode", encode := Mock(wraps=wire.encode))  # clients hide some errors
    script = Path(__file__).parent / "clients" / f"with_{client}.py"
    bare = {"PATH": os.defpath, "LOGURU_LEVEL": "WARNING"}  # no key, proxy or tracing address of the user's
    ran = subprocess.run([python, script, *arguments], env=bare, capture_output=True, timeout=2 * TIMEOUT)
    assert ran.returncode == 0, ran.stderr.decode()
    sent = [call.args for call in encode.call_args_list]
    print(ran.stderr.decode(), [kind for kind, _ in sent if not kind.endswith(".delta")])
    assert [event for event in sent if event[0].startswith(("error", "toolkit."))] == []
    report = json.loads(ran.stdout.splitlines()[-1])
    assert (report["errors"], report["cities"]) == ([], ["Paris"])
    assert "weather" in report["transcripts"][-1]
    system, *_, greeting, request, story, question, call, result = presenter.asked[-1]
    assert "weather presenter" in system["content"]
    assert greeting["content"] == "Hello there."
    assert "story" in request["content"] and "dragon" in request["content"]
    assert STORY.startswith(story["content"]) and len(story["content"]) < len(STORY) - 10
    assert "Paris" in question["content"]
    assert call["tool_calls"] and "sunny" in result["content"]
