"""Small engines for the server's tests, and a caller."""

import json
import socket
import threading
from contextlib import suppress
from dataclasses import replace
from urllib.parse import urlencode

import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.fakes import (
    RATE,
    TIMEOUT,
    BurstTranscriber,
    LevelCodec,
    ScriptedResponder,
    WordVoice,
    fake_engine,
    silence,
)
from toolkit.engine import Capabilities, Engine
from toolkit.events import Audio, End, Text
from toolkit.parts.cascade import Cascade
from toolkit.streams.audio import from_pcm16, to_pcm16


class Parrot(ScriptedResponder):
    """Says what it is told. The word FAIL makes it raise, and HOLD makes it wait inside a step."""

    def __init__(self, hold):
        super().__init__("", lambda words: 1.0)
        self.hold = hold

    def reply(self, chat, words):
        self.text = words
        for event in super().reply(chat, words):
            if isinstance(event, Text) and "HOLD" in event.text:
                self.hold.wait()
            yield event


class Other(WordVoice):
    info = {"voice": f"{__name__}:Other"}  # noqa: RUF012


class Hold:
    def __init__(self):
        self.reached, self.released = threading.Event(), threading.Event()

    def wait(self):
        self.reached.set()
        assert self.released.wait(TIMEOUT)


def parrot_engine(hold=None):
    return replace(fake_engine(), dialogue=lambda: Cascade(BurstTranscriber, Parrot(hold)))


class Recital(Parrot):
    """Answers anything with the given audio chunks, and calls `between` before each."""

    def __init__(self, chunks, rate, between):
        super().__init__(None)
        self.chunks, self.rate, self.between = chunks, rate, between

    def reply(self, chat, words):
        for chunk in self.chunks:
            self.between()
            yield Audio(chunk, self.rate)
        yield End("finished")


def recital_engine(chunks, rate, between=lambda: None):
    adapter = Recital(chunks, rate, between)
    return replace(fake_engine(), dialogue=lambda: Cascade(BurstTranscriber, adapter), voice=None)


def scripted_engine(*events, adapter=None):
    """Answers anything with these events, or through a `Parrot` of another kind."""

    class Scripted(Parrot):
        def reply(self, chat, words):
            yield from events

    return replace(fake_engine(), dialogue=lambda: Cascade(BurstTranscriber, (adapter or Scripted)(None)))


class Mirror:
    """A duplex dialogue that says back each sample."""

    length = 0

    def __init__(self):
        self.heard = []

    def begin_turn(self):
        pass

    def hear(self, samples):
        self.heard.append(samples)

    def prefill(self, chat):
        while self.heard:
            yield Audio(self.heard.pop(0), RATE)

    def close(self):
        pass


def mirror_engine():
    return Engine(Mirror, codec=LevelCodec(), capabilities=Capabilities(duplex=True))


def free_port():
    """For a program that cannot take port 0."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Caller:
    """A client that keeps each message as a dict with a `type`; the socket's end is the type "closed"."""

    def __init__(self, server, path="/api/chat", socket_options=None, **query):
        query = {"format": "pcm16", "rate": RATE} | query
        url = f"ws://127.0.0.1:{server.port}{path}?{urlencode(query)}"
        options = {"proxy": None, "open_timeout": TIMEOUT, "max_queue": None} | (socket_options or {})
        self.socket = connect(url, **options).__enter__()
        self.rate, self.messages = query["rate"], []
        self.first = self.next()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def next(self, timeout=TIMEOUT):
        try:
            data = self.socket.recv(timeout)
        except ConnectionClosed as closed:
            message = {"type": "closed", "code": closed.rcvd and closed.rcvd.code}
        else:
            name = {0: "handshake", 1: "audio", 2: "text", 4: "event", 5: "error"}[data[0]]
            message = json.loads(data[1:]) if name == "event" else {"type": name, "data": data[1:]}
            if name in ("text", "error"):
                message["text"] = data[1:].decode()
        self.messages.append(message)
        return message

    def wait(self, kind, **fields):
        while True:
            message = self.next()
            if message["type"] == kind and fields.items() <= message.items():
                return message
            assert message["type"] != "closed", f"closed before {kind}, after {self.of('error')}"

    def listen_until(self, kind):
        """Send silence at a microphone's pace until such a message comes."""
        for _ in range(TIMEOUT * 50):
            self.speak(silence(0.02 * self.rate / RATE))
            with suppress(TimeoutError):
                while (message := self.next(0.02))["type"] != kind:
                    assert message["type"] != "closed"
                return message
        raise AssertionError(f"no {kind} came")

    def speak(self, *pieces):
        samples, size = np.concatenate(pieces), self.rate // 50
        for start in range(0, len(samples), size):
            self.socket.send(b"\x01" + to_pcm16(samples[start : start + size]))

    def tell(self, kind, **fields):
        self.socket.send(b"\x04" + json.dumps({"type": kind, **fields}).encode())

    def ask(self, text):
        """Type a message and return the reply's text."""
        start = len(self.messages)
        self.tell("text", text=text)
        self.wait("reply_end")
        return "".join(m["text"] for m in self.messages[start:] if m["type"] == "text").strip()

    def sync(self):
        """Wait until the server has read all that was sent. Returns the settings."""
        self.tell("settings", values={})
        return self.wait("settings")["values"]

    def of(self, kind):
        return [message for message in self.messages if message["type"] == kind]

    @property
    def audio(self):
        return from_pcm16(b"".join(message["data"] for message in self.of("audio")))

    @property
    def finals(self):
        return [message for message in self.of("transcript") if message["final"]]
