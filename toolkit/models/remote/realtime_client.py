"""The client's end of a Realtime socket, whoever decides when a turn is over."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from toolkit import events as ev
from toolkit.errors import InputError, ModelError
from toolkit.events import Event, Samples
from toolkit.generation.chat import Chat, Settings
from toolkit.generation.tools import Tool
from toolkit.models.remote.dialogue import RemoteDialogue, Waits
from toolkit.models.remote.link import Dropped, Link
from toolkit.redaction import redact
from toolkit.streams.input_buffer import InputBuffer
from toolkit.wire import realtime as wire
from toolkit.wire.realtime import RATE, Json

KEY = "TOOLKIT_REALTIME_KEY"  # the environment variable
PACKET = RATE // 100  # samples
MAX_PACKETS = 50  # in one message
FULL = "session_limit_reached"  # speech-to-speech says so until it has cleared up after the last caller
RETRIES, RETRY = 10, 0.05  # each waits this many seconds more than the last
MAX_UNSENT = 100  # messages
MAX_TOKENS = 4096  # the highest limit that the protocol takes
LATE_WORDS = 3.0  # seconds that a finished response waits for the user's transcript
SUSPECT = 3.0  # seconds after an error that names no event; a response that has not begun by then has failed
SENT = ("system", "mode", "max_new_tokens")  # the settings that the protocol can carry
LOCAL = ("history", "prefill", "greeting", "greeting_instructions", "messages", "tool_timeout")  # used here


@dataclass(frozen=True)
class Remote:
    url: str = field(repr=False)
    key: str = field(repr=False)
    audio: Json  # that field of the protocol's session


@dataclass
class RemoteResponse:
    id: str = ""  # empty until the server has begun it
    item: str = ""  # the message that it speaks
    text: str = ""
    start: int = 0  # samples of the same reply that came before it, ahead of a tool call
    samples: int = 0
    calls: list[ev.ToolCall] = field(default_factory=list)  # known once it has finished
    wanted: bool = True
    end: ev.End | None = None


class RealtimeClient(RemoteDialogue):
    """Sends audio and settings. Puts the user's words, and a response's text and audio, in the outbox."""

    def __init__(self, remote: Remote, waits: Waits) -> None:
        super().__init__(remote.url, waits, InputBuffer(PACKET, RATE))
        self._remote = remote
        self._link: Link | None = None
        self._chat = Chat(Settings())  # the latest that was given
        self._settings: Settings | None = None  # as the server has them
        self._tools: tuple[Tool, ...] = ()  # likewise
        self._response: RemoteResponse | None = None  # the latest
        self._spoken: RemoteResponse | None = None  # the latest with audio
        self._transcripts: dict[str, str | None] = {}  # of this turn's items; None while one is awaited
        self._bygone: dict[str, bool] = {}  # earlier items without one, and whether the history has them
        self._suspect: tuple[float, str] | None = None  # when such an error came, and its message
        self._news = 0.0  # when the server last sent anything
        self._refusals = 0
        self._sound = wire.AudioReader()

    def hear(self, samples: Samples) -> None:
        self.buffer.add(samples, RATE)

    def prefill(self, chat: Chat) -> Iterator[Event]:
        self._chat = chat
        return super().prefill(chat)

    def reply(self, chat: Chat, text: str | None) -> Iterator[Event]:
        self._chat = chat
        return super().reply(chat, text)

    def played(self, samples: int, stopped: bool) -> None:
        if not (stopped and (spoken := self._spoken) and spoken.item):
            return
        if (samples := max(0, samples - spoken.start)) < spoken.samples:
            cut = {"item_id": spoken.item, "content_index": 0, "audio_end_ms": samples * 1000 // RATE}
            spoken.samples = samples
            self._tell(wire.TRUNCATE, cut)

    def _tell(self, kind: str, fields: Json | None = None) -> str:
        """Returns the event's id."""
        name = wire.new_id("event")
        if self._link:
            self._link.send(wire.encode(kind, {**(fields or {}), "event_id": name}))
        return name

    def _leave_items(self, kept: bool = True) -> None:
        """The user's items so far are no part of the next turn, however late their words come."""
        self._bygone |= {name: kept for name, words in self._transcripts.items() if words is None}
        self._transcripts = {}

    def _awaits_words(self, since: float) -> bool:
        asked = "transcription" in self._remote.audio["input"]
        return asked and None in self._transcripts.values() and time.monotonic() < since + LATE_WORDS

    def _blame(self) -> ev.End | None:
        """The end of a response that has not begun, if an error has stood long enough to be the reason."""
        if self._suspect and time.monotonic() > self._suspect[0] + SUSPECT:
            return ev.End("invalid", self._suspect[1])
        return None

    def _stop(self) -> None:
        if (response := self._response) and response.wanted:
            response.wanted = False
            if not response.end:
                self._tell("response.cancel", {"response_id": response.id} if response.id else None)
        self._speaking = False  # the rest of it is known by its id, so nothing need be muted
        super()._stop()

    def _close_turn(self) -> None:
        self.buffer.add(np.zeros(-self.buffer.pending % PACKET, np.float32), RATE)

    def _delivered(self) -> bool:
        return self._ready and not self.buffer.pending

    def _disconnect(self, politely: bool) -> None:
        if self._link:
            self._link.close(flush=politely)
        self._link = self._settings = self._response = self._spoken = None
        self._tools = ()

    def _exchange(self, settings: Settings, wait: float) -> None:
        link = self._link or self._connect()
        self._configure(settings)
        self._send_audio(link)
        try:
            while self._link and (message := link.receive(wait)) is not None:
                wait, self._news = 0, time.monotonic() if self._ready else self._news
                self._receive(wire.decode(message))
        except InputError as error:
            raise ModelError(f"{self.where} is no Realtime server ({error}); correct --url") from error
        except Dropped as error:
            if re.search(r"HTTP 40[13]\b", str(error)):
                raise ModelError(f"{self.where} refused us ({error}); set {KEY} to its key") from None
            raise Dropped(redact(str(error))) from None
        if not self._ready and time.monotonic() - self._news > self.waits.server:
            raise Dropped(f"no answer for {self.waits.server:g} s")

    def _connect(self) -> Link:
        headers = {"Authorization": f"Bearer {self._remote.key}"} if self._remote.key else None
        self._link = Link(self.url, headers, delay=self._refusals * RETRY)
        self._news, self._sound = time.monotonic(), wire.AudioReader()
        return self._link

    def _configure(self, settings: Settings) -> None:
        old, self._settings = self._settings, settings
        if settings == old and self._chat.tools == self._tools:
            return
        session: Json = {"type": "realtime", "instructions": settings.system}
        session["output_modalities"] = ["text" if settings.mode == "text" else "audio"]
        if settings.max_new_tokens != (old or Settings()).max_new_tokens:  # a server may count audio in it
            session["max_output_tokens"] = (
                "inf" if settings.max_new_tokens > MAX_TOKENS else settings.max_new_tokens
            )
        if self._chat.tools != self._tools:
            self._tools = self._chat.tools
            session["tools"] = [{"type": "function", **tool.schema()["function"]} for tool in self._tools]
        self._tell("session.update", {"session": session if old else session | {"audio": self._remote.audio}})
        if unused := [name for name in settings.changes() if name not in (*SENT, *LOCAL)]:
            self._outbox.append(ev.Notice(f"a Realtime server cannot be given {', '.join(unused)}"))

    def _send_audio(self, link: Link) -> None:
        while self._ready and self.buffer.pending >= PACKET and link.unsent < MAX_UNSENT:
            units = self.buffer.reserve(None, max_units=MAX_PACKETS).units
            self.buffer.commit(None)
            self._tell(wire.APPEND, {"audio": wire.pack_audio(np.concatenate([u.samples for u in units]))})

    def _receive(self, event: Json) -> None:
        response = self._response
        match event["type"]:
            case "session.updated":
                self._ready, self._refusals = True, 0
            case "input_audio_buffer.committed":
                self._transcripts.setdefault(wire.field(event, "item_id", str), None)
            case wire.TRANSCRIBED:
                self._note_words(wire.field(event, "item_id", str), _text(event, "transcript").strip())
            case "conversation.item.input_audio_transcription.failed":
                self._note_words(wire.field(event, "item_id", str), "")
                self._complain(event)
            case "response.created":
                self._suspect = None
            case wire.AUDIO_DELTA | wire.TRANSCRIPT_DELTA | wire.TEXT_DELTA if response:
                if wire.optional(event, "response_id", str) in (None, response.id):
                    self._take(response, event)
            case "response.done" if response:
                if wire.optional(event, "response.id", str) in (None, response.id):
                    response.end = wire.read_status(wire.field(event, "response", dict))
                    if response.wanted and response.end.reason == "finished":
                        response.calls = _calls(wire.optional(event, "response.output", list) or [])
                        self._outbox += response.calls
            case "error":
                self._complain(event)

    def _take(self, response: RemoteResponse, event: Json) -> None:
        response.item = wire.optional(event, "item_id", str) or response.item
        if not response.wanted:
            return
        if event["type"] != wire.AUDIO_DELTA:
            response.text += (text := _text(event, "delta"))
            self._say(ev.Text(text))
        elif len(samples := self._sound.read(wire.field(event, "delta", str))):
            self._spoken, response.samples = response, response.samples + len(samples)
            self._say(ev.Audio(samples, RATE))

    def _note_words(self, item: str, words: str) -> None:
        if item not in self._bygone:
            self._transcripts[item] = words
            self._transcribe()
        elif self._bygone.pop(item) and words:
            self._outbox.append(
                ev.Notice(f"an earlier turn was transcribed too late for the history: {words}")
            )

    def _transcribe(self) -> None:
        self._words = " ".join(filter(None, self._transcripts.values()))
        self._outbox.append(ev.Transcript(self._words, final=True))

    def _complain(self, event: Json) -> None:
        code, message = wire.read_error(event)
        if not self._ready and FULL in str(event.get("error")) and self._refusals < RETRIES:
            self._refusals += 1
            self._disconnect(politely=False)
        elif not self._ready:
            self._refusals = 0
            raise ModelError(f"the server at {self.where} refused the session: {message}")
        elif code != "response_cancel_not_active":  # a lost race
            self._outbox.append(ev.Notice(f"the server reports: {message}"))
            if event["type"] == "error" and not wire.cause_of(event):
                self._suspect = time.monotonic(), message


def result_item(call_id: str, output: str) -> Json:
    return {"type": "function_call_output", "call_id": call_id, "output": output}


def _calls(items: list[Json]) -> list[ev.ToolCall]:
    calls = (item for item in items if isinstance(item, dict) and item.get("type") == "function_call")
    return [ev.ToolCall(*(_text(call, name) for name in ("call_id", "name", "arguments"))) for call in calls]


def _text(event: Json, name: str) -> str:
    return wire.field(event, name, str).encode(errors="replace").decode()
