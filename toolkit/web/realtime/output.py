"""The conversation's events, as the protocol's."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from toolkit import events as ev
from toolkit.events import AUDIBLE, Event
from toolkit.models.remote import realtime_wire as wire
from toolkit.models.remote.realtime_wire import Json
from toolkit.web.realtime.items import Items, Response


class Output(Items):
    """Follows the user's turn and the latest response."""

    def __init__(self, send: Callable[[str], None], rate: int | None) -> None:
        super().__init__(send)
        self.rate = rate  # None for text alone
        self.response: Response | None = None
        self.muted = False  # a duplex model has not finished a reply that was cancelled
        self.cancelled_by = "turn_detected"
        self.committed: str | None = None  # the audio item that waits for its transcript
        self._speech: str | None = None  # the item of speech that has started and not stopped
        self._answered: str | None = None  # the audio item of the latest response
        self._heard = self._arrived = 0.0  # seconds of audio so far, and when the last of it came
        self._span = [0, 0]  # of the user's turn, in ms

    @property
    def active(self) -> Response | None:
        return self.response if self.response and self.response.active else None

    def note_audio(self, seconds: float, arrived: float) -> None:
        self._heard, self._arrived = self._heard + seconds, arrived

    def begin(self, text_only: bool = False, metadata: Json | None = None) -> Response:
        if self._speech:
            self.commit()
        self._answered, self.committed = self.committed, None
        self.response = Response(self, None if text_only else self.rate, metadata)
        return self.response

    def commit(self) -> None:
        self.committed = self.stop_speech() or wire.new_id("item")
        self.add_audio(self.committed)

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
            case ev.Notice():
                self.tell("toolkit.notice", {"message": event.message})
            case ev.Forgotten():
                self.tell("toolkit.forgotten", {"messages": event.messages, "reason": event.reason})

    @property
    def _end_ms(self) -> int:
        return max(self._span)

    def _transcribe(self, text: str) -> None:
        if item := self._answered if self.active else self.committed:
            usage = {"type": "duration", "seconds": (self._end_ms - self._span[0]) / 1000}
            fields = {"item_id": item, "content_index": 0, "transcript": text, "usage": usage}
            self.tell("conversation.item.input_audio_transcription.completed", fields)

    def _end(self, end: ev.End) -> None:
        if self.muted:
            self.muted = False
        elif response := self.active:
            response.finish(end, self.cancelled_by)
        elif end.reason == "invalid":
            self._send(wire.error_event("response_failed", end.detail, kind="server_error"))

    def _retract(self) -> None:
        """The user had only hesitated: the next item will hold their whole turn."""
        self._end(ev.End("cancelled"))
        for name in (self.response.item if self.response and self.response.started else None, self._answered):
            if name:
                self.tell("conversation.item.deleted", {"item_id": name})
        self.response = self._answered = self.last = None
