"""`/api/speak`: text in as it is written, speech out, with each chunk's place."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator

from toolkit import events as ev
from toolkit.bridge import TextStreamBridge
from toolkit.errors import require
from toolkit.generation.message import MAX_TEXT
from toolkit.streams.player import Player
from toolkit.web.protocols.channel import Channel, Code, Handler, Message
from toolkit.web.protocols.sound import PcmSound, read_rate
from toolkit.wire import moshi as wire

LEAD = 20.0  # seconds that speech may run ahead of the player
MARGIN = 0.45  # seconds before the player runs dry
PIECE = 256  # characters given to the voice in one step


class ChunkHandler(Handler):
    """Sends audio chunk by chunk, each followed by its place, a little ahead of the caller's player."""

    def __init__(self, channel: Channel) -> None:
        super().__init__(channel)
        self._sound = PcmSound(channel.send, read_rate(channel.query))
        self._player = Player()
        self._start, self._phrase = 0, True  # of the next chunk

    @staticmethod
    def error(code: Code, message: str) -> Message:
        return wire.pack(wire.ERROR, message)

    def start(self) -> None:
        self.channel.send(wire.GREETING)

    def deadline(self) -> float:
        return max(self._player.until - MARGIN, time.perf_counter())

    def _until_needed(self) -> float:
        return max(0.0, self._player.until - LEAD - time.perf_counter())

    def _play(self, audio: ev.Audio, seconds: float) -> None:
        self._sound.play(audio)
        self._player.send(len(audio.samples), audio.rate, time.perf_counter())
        scale = self._sound.rate / audio.rate
        start, self._start = self._start, self._start + len(audio.samples)
        place = {"start": round(start * scale), "end": round(self._start * scale), "new_phrase": self._phrase}
        self.channel.send(wire.pack_event("chunk", {**place, "decode_ms": round(1000 * seconds, 1)}))
        self._phrase = False

    def _end(self, end: ev.End) -> None:
        self._sound.finish(wire.pack_event("reply_end", {"reason": end.reason, "detail": end.detail}))
        self._start, self._phrase = 0, True


class SpeakHandler(ChunkHandler):
    def __init__(self, channel: Channel) -> None:
        super().__init__(channel)
        service = channel.service
        choices = service.choices.from_query(channel.query)
        self._bridge = TextStreamBridge(service.engine_with(choices.voice), choices.settings)
        self._text: deque[str | None] = deque()  # None ends an utterance
        self._waiting = 0  # characters
        self._closed = False  # the latest frames ended a phrase
        self._steps: Iterator[ev.Event] | None = None

    def receive(self, message: Message, arrived: float) -> None:
        if isinstance(message, str) or not message:
            return
        if message[0] == wire.TEXT:
            text = wire.read_text(message[1:])
            require(
                self._waiting + len(text) <= MAX_TEXT,
                f"at most {MAX_TEXT:,} characters may wait to be spoken",
            )
            self._text += (text[start : start + PIECE] for start in range(0, len(text), PIECE))
            self._waiting += len(text)
        elif message[0] == wire.EVENT:
            ended = bool(self._text) and self._text[-1] is None
            if wire.read_event(message[1:]).get("type") == "end" and not ended:
                self._text.append(None)

    def due(self) -> float | None:
        return self._until_needed() if self._steps or self._text else None

    def step(self) -> None:
        started = self.channel.active = time.perf_counter()
        self._steps = self._steps or self._speak(self._text.popleft())
        match event := next(self._steps, None):
            case ev.Audio():
                self._play(event, time.perf_counter() - started)
            case ev.Frames():
                self._phrase, self._closed = self._phrase or self._closed, event.last
            case ev.Notice():
                self.channel.send(wire.pack_event("notice", {"text": event.message}))
            case ev.End():
                self._end(event)
            case None:
                self._steps = None

    def close(self) -> None:
        self._steps = None

    def _speak(self, text: str | None) -> Iterator[ev.Event]:
        self._bridge.add(text or "")
        self._waiting -= len(text or "")
        yield from self._bridge.speak(final=text is None)
        if text is None:
            yield self._bridge.end or ev.End("finished")
