"""What the last release showed still works: its names, flags, routes, socket events and stored files."""

import base64
import json
import pkgutil
from pathlib import Path

import httpx
import numpy as np
import pytest
import typer
from safetensors import safe_open
from websockets.sync.client import connect

import toolkit
from tests.fakes import RATE, TIMEOUT, LoudnessDetector, WordVoice, fake_engine, silence, tone
from toolkit import Engine, Snapshot, StreamingSession
from toolkit import events as ev
from toolkit.cli import application
from toolkit.streams.audio import resample, to_pcm16
from toolkit.web.options import Limits, ServerOptions
from toolkit.web.server import Server
from toolkit.web.service.logs import ConversationLog

PINS = Path(__file__).parent / "release"
CHAT_EVENTS = {
    "transcript": "text final turn",
    "reply_end": "reason detail",
    "clear": "reason heard unheard",
    "history": "messages",
    "settings": "values",
    "forgotten": "messages reason",
    "lag": "seconds",
    "notice": "text",
    "conversation": "key",
    "state": "state",
    "cache": "action length bytes counts",
    "latency": "turn latency_ms stages underruns underrun_ms real_time_factor prefilled_tokens wasted_tokens",
}
SETTINGS = """system voice mode temperature top_k top_p repetition_penalty repetition_window seed
max_new_tokens min_patience max_patience history prefill by_meaning speculate hurry barge_in push_to_talk
first_phrase_words first_chunk_frames chunk_frames context_frames overlap_frames fade"""
REALTIME_EVENTS = """session.created session.updated input_audio_buffer.speech_started
input_audio_buffer.speech_stopped input_audio_buffer.committed input_audio_buffer.cleared
conversation.item.added conversation.item.done conversation.item.truncated
conversation.item.input_audio_transcription.completed response.created response.done
response.output_item.added response.output_item.done response.content_part.added response.content_part.done
response.output_audio.delta response.output_audio.done response.output_audio_transcript.delta
response.output_audio_transcript.done response.output_text.delta response.output_text.done error"""


@pytest.mark.parametrize(
    "line", (PINS / "names.txt").read_text().splitlines(), ids=lambda line: line.split(":")[0]
)
def test_the_names_that_the_manual_showed_keep_their_paths(line):
    module, names = line.split(": ")
    for name in names.split(", "):
        pkgutil.resolve_name(f"{module}:{name}")


@pytest.mark.parametrize("name", toolkit.__all__)
def test_every_name_of_the_package_loads(name):
    assert getattr(toolkit, name) is not None


def test_commands_keep_their_flags():
    commands = typer.main.get_command(application()).commands
    for name, *flags in map(str.split, (PINS / "flags.txt").read_text().splitlines()):
        offered = {flag for option in commands[name].params for flag in option.opts + option.secondary_opts}
        assert not set(flags) - offered, name


class Scripted:
    """A dialogue that causes every kind of event. To speech it replies at length, until it is stopped."""

    length = 0

    def begin_turn(self):
        pass

    def hear(self, samples):
        pass

    def prefill(self, chat):
        return iter(())

    def reply(self, chat, text):
        yield ev.Transcript(text or "Hello", final=True)
        yield from (ev.CacheChange("append", 1, 1), ev.Notice("Mind this"), ev.Verdict(1.0))
        yield from (ev.Text("Yes " * (2 if text else 200)), ev.End("finished"))

    def close(self):
        pass


@pytest.fixture(scope="module")
def server():
    engine = Engine(Scripted, voice=WordVoice(), detector=LoudnessDetector)
    with Server(engine, ServerOptions(port=0, limits=Limits(audio_burst=1, audio_speed=2))) as server:
        yield server


class Client:
    """Keeps the latest event of each type."""

    def __init__(self, socket):
        self.socket, self.events = socket, {}

    def tell(self, kind, **fields):
        self.socket.send(b"\x04" + json.dumps({"type": kind, **fields}).encode())

    def send(self, kind, **fields):
        self.socket.send(json.dumps({"type": kind, **fields}))

    def wait(self, kind):
        while True:
            message = self.socket.recv(TIMEOUT)
            if isinstance(message, bytes):
                message = message[1:] if message[0] == 4 else json.dumps({"type": message[0]})
            event = json.loads(message)
            self.events[event["type"]] = event
            if event["type"] == kind:
                return event


def dial(server, path):
    return connect(f"ws://127.0.0.1:{server.port}{path}", proxy=None, max_queue=None)


def test_the_chat_socket_and_the_routes(server):
    with dial(server, f"/api/chat?format=pcm16&rate={RATE}&monitor=true&push_to_talk=true") as socket:
        client = Client(socket)
        client.tell("start_turn")
        socket.send(b"\x01" + to_pcm16(tone(0.3)))
        client.tell("end_turn")
        client.wait(1)
        client.tell("played", samples=RATE // 2)
        client.tell("interrupt")
        client.wait("reply_end")
        for action, left in (("undo", 2), ("reset", 0)):
            client.tell("text", text="Again")
            client.wait("reply_end")
            client.tell(action)
            assert len(client.wait("history")["messages"]) == left
        client.tell("text", text="One to keep")
        client.wait("reply_end")
        client.tell("settings", values={"seed": 1})
        assert set(SETTINGS.split()) <= client.wait("settings")["values"].keys()
        for _ in range(8):
            socket.send(b"\x01" + to_pcm16(silence(0.5)))
        client.wait("lag")
        assert {0, 1, 2} <= client.events.keys()  # the handshake, audio and text
        for kind, fields in CHAT_EVENTS.items():
            assert set(fields.split()) <= client.events[kind].keys(), kind
        kept = f"/api/conversations/{client.events['conversation']['key']}"
        with httpx.Client(base_url=server.url, trust_env=False, timeout=TIMEOUT) as http:
            for path in ("/", "/healthz", "/api/info", f"{kept}/audio.wav", f"{kept}/report.html"):
                assert http.get(path).status_code == 200, path
            assert http.post("/api/report", content=http.get(f"{kept}/trace.jsonl").content).is_success


def test_the_speech_socket(server):
    with dial(server, "/api/speak") as socket:
        client = Client(socket)
        socket.send(b"\x02Hello")
        client.tell("end")
        assert client.wait("reply_end")["reason"] == "finished"
        assert {"start", "end", "new_phrase", "decode_ms"} <= client.events["chunk"].keys()


def test_the_realtime_socket(server):
    speech = base64.b64encode(to_pcm16(resample(np.concatenate([tone(0.3), silence(0.6)]), RATE, 24_000)))
    typed = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Again"}]}
    with dial(server, "/v1/realtime") as socket:
        client = Client(socket)
        client.send("session.update", session={"type": "realtime", "instructions": "Be brief."})
        client.send("input_audio_buffer.clear")
        client.send("input_audio_buffer.append", audio=speech.decode())
        item = client.wait("response.output_audio.delta")["item_id"]
        client.send("conversation.item.truncate", item_id=item, content_index=0, audio_end_ms=0)
        client.wait("conversation.item.truncated")
        client.send("conversation.item.create", item=typed)
        client.send("response.create", response={"output_modalities": ["text"]})
        client.wait("response.done")
        for kind, code in (
            ("response.cancel", "response_cancel_not_active"),
            ("input_audio_buffer.commit", "input_audio_buffer_commit_empty"),
        ):
            client.send(kind)
            assert client.wait("error")["error"]["code"] == code
        assert not set(REALTIME_EVENTS.split()) - client.events.keys()


def test_a_conversation_that_the_release_saved_goes_on():
    session = StreamingSession(fake_engine())
    session.restore(Snapshot.load(PINS / "conversation-50670d1.safetensors"))
    greeting, question, asking, result, answer = session.history
    assert (greeting.text, result.text, answer.text) == ("Hello.", "5", "Five.")
    assert (asking.calls[0].name, asking.calls[0].id, result.call_id) == ("add", "c1", "c1")
    np.testing.assert_allclose(question.audio, tone(0.02), atol=1e-6)
    chosen = {"system": "Sois bref 🦉", "temperature": 0.5, "chunk_frames": 7, "tool_timeout": 3}
    assert chosen.items() <= session.settings.flat().items()
    assert session.audio_seconds == pytest.approx(0.01)  # of the turn that was still open
    assert list(session.generate())[-1].reason == "finished"


def read_token_log(path):
    with safe_open(path.with_suffix(".safetensors"), "numpy") as file:
        tensors = {name: file.get_tensor(name) for name in ("text", "audio")}
        return file.metadata(), tensors, json.loads(path.read_text())


def test_the_token_log_is_written_as_version_1_was(tmp_path):
    session = StreamingSession(fake_engine())
    log = ConversationLog(tmp_path, session)
    list(session.generate("Hi"))
    log.close("closed")
    header, tensors, details = read_token_log(next(tmp_path.glob("*.json")))
    old_header, old_tensors, old_details = read_token_log(PINS / "tokens-v1.json")
    assert header == old_header and old_details.keys() <= details.keys()
    assert old_details["settings"].keys() <= details["settings"].keys()
    assert old_details["replies"][0].items() <= details["replies"][0].items()
    for name, tensor in tensors.items():
        np.testing.assert_array_equal(tensor, old_tensors[name], strict=True)
