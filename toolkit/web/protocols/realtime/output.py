"""The conversation's events, as the protocol's."""

from __future__ import annotations

import logging
from collections.abc import Callable

import numpy as np

from toolkit import events as ev
from toolkit.events import AUDIBLE, Event
from toolkit.generation.message import Call
from toolkit.web.protocols.realtime.config import Config
from toolkit.web.protocols.realtime.items import Item, Items
from toolkit.web.protocols.realtime.response import Response
from toolkit.wire import realtime as wire
from toolkit.wire.realtime import Json

log = logging.getLogger(__name__)


class Output(Items):
    """Follows the user's turn and the latest response."""

    def __init__(self, send: Callable[[str], None], config: Config) -> None:
        super().__init__(send)
        self.config = config
        self.response: Response | None = None
        self.muted = False  # a duplex model has not finished a reply that was cancelled
        self.cancelled_by = "turn_detected"
        self.committed: list[Item] = []  # audio that waits for a response
        self.asked: ev.Transcript | None = None  # the user's words in the latest reply
        self._speech: str | None = None  # the item of speech that has started and not stopped
        self._theirs: set[str] = set()  # the tools that the client runs, in the latest response
        self._prompt = self._tokens = 0  # of the latest reply
        self._heard = self._arrived = 0.0  # seconds of audio so far, and when the last of it came
        self._span = [0, 0]  # of the user's turn, in ms

    @property
    def active(self) -> Response | None:
        return self.response if self.response and self.response.active else None

    def note_audio(self, seconds: float, arrived: float) -> None:
        self._heard, self._arrived = self._heard + seconds, arrived

    def begin(self, config: Config | None = None, metadata: Json | None = None) -> Response:
        """`config` is the response's own, if it has one."""
        if self._speech:
            self.commit()
        config = config or self.config
        self.response = Response(self, None if config.settings.mode == "text" else config.output, metadata)
        self.response.heard, self.committed = self.committed, []
        self._theirs = {tool.name for tool in config.toolbox.offered}
        return self.response

    def commit(self) -> None:
        item = Item(
            wire.message_item(self.stop_speech() or wire.new_id("item"), "user", [{"type": "input_audio"}])
        )
        previous = self.items[-1].id if self.items else None
        self.tell("input_audio_buffer.committed", {"previous_item_id": previous, "item_id": item.id})
        self.committed.append(item)
        self.add(item)

    def count(self, event: Event) -> None:
        """An observer of the session, since tokens are also made for replies that are never let out."""
        if isinstance(event, ev.TurnEnd | ev.TurnStart):
            self._prompt = self._tokens = 0
            self.asked = None if isinstance(event, ev.TurnEnd) else self.asked
        elif isinstance(event, ev.Transcript) and event.final:
            self.asked = event
        elif isinstance(event, ev.Token):
            self._prompt, self._tokens = self._prompt or event.length, self._tokens + 1

    def notice(self, message: str) -> None:
        log.info("To a Realtime caller: %s", message)
        self._tell_ours("notice", {"message": message})

    def stop_speech(self) -> str | None:
        name, self._speech = self._speech, None
        if name:
            self.tell("input_audio_buffer.speech_stopped", {"item_id": name, "audio_end_ms": self._end_ms})
        else:
            self._span = [self._span[1], round(self._heard * 1000)]
        return name

    @property
    def speaking(self) -> bool:
        """Whether the client was told of speech, and not yet of its end."""
        return self._speech is not None

    def speech(self, event: ev.Speech) -> None:
        """A pause is not passed on, since the user may go on. The speech stops with its response."""
        position = round(1000 * min(max(self._heard - self._arrived + event.at, 0), self._heard))
        if event.active and not self._speech:
            self._speech, self._span[0] = wire.new_id("item"), position
            self.tell(
                "input_audio_buffer.speech_started", {"item_id": self._speech, "audio_start_ms": position}
            )
        self._span[1] = position

    def translate(self, event: Event) -> None:
        match event:
            case ev.Release() if not self.active:
                self.begin()
            case ev.Text() if not self.muted:
                (self.active or self.begin()).write(event.text)
            case ev.Audio() if not self.muted and (self.active or np.any(np.abs(event.samples) > AUDIBLE)):
                (self.active or self.begin()).play(event)
            case ev.Transcript(final=True):
                self._transcribe(event.text)
            case ev.End():
                self._end(event)
            case ev.Retract():
                self._retract()
            case ev.ToolCall() if event.name in self._theirs:
                (self.active or self.begin()).calls.append(Call(event.call_id, event.name, event.arguments))
            case ev.Notice():
                self.notice(event.message)
            case ev.Forgotten():
                self._tell_ours("forgotten", {"messages": event.messages, "reason": event.reason})
            case ev.Overlap():
                self._tell_ours("overlap", {"decision": event.decision, "words": event.words})

    @property
    def _end_ms(self) -> int:
        return max(self._span)

    @property
    def _usage(self) -> Json | None:
        """None from a model that does not count."""
        counts = {"input_tokens": self._prompt, "output_tokens": self._tokens}
        return {**counts, "total_tokens": sum(counts.values())} if self._prompt else None

    def _tell_ours(self, kind: str, fields: Json) -> None:
        if self.config.our_events:
            self.tell(f"toolkit.{kind}", fields)

    def _transcribe(self, text: str) -> None:
        for item in (self.active.heard if self.active else self.committed)[-1:]:
            if (part := item.fields["content"][0])["type"] == "input_audio":
                part["transcript"] = text
                usage = {"type": "duration", "seconds": (self._end_ms - self._span[0]) / 1000}
                fields = {"item_id": item.id, "content_index": 0, "transcript": text, "usage": usage}
                self.tell(wire.TRANSCRIBED, fields)

    def _end(self, end: ev.End) -> None:
        if end.reason == "invalid" and self._speech and not self.active:  # it failed before it was let out
            self.begin()
            if self.asked:
                self._transcribe(self.asked.text)
        if self.muted:
            self.muted = False
        elif response := self.active:
            response.finish(end, self.cancelled_by, self._usage)
        elif end.reason == "invalid":
            self._send(wire.error_event("response_failed", end.detail, kind="server_error"))

    def _retract(self) -> None:
        """The user had only hesitated: the next item will hold their whole turn."""
        self._end(ev.End("cancelled"))
        if response := self.response:
            for item in (response.item, *response.heard):
                if item in self.items:
                    self.remove(item)
        self.response = None
