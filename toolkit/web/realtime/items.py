"""The conversation as the client sees it: items, and the responses that make them."""

from __future__ import annotations

from collections.abc import Callable

from toolkit.events import Audio, End, Samples
from toolkit.models.remote import realtime_wire as wire
from toolkit.models.remote.realtime_wire import Json
from toolkit.streams.audio import Resampler


class Items:
    """Sends events, and keeps each new item after the one before."""

    def __init__(self, send: Callable[[str], None]) -> None:
        self._send = send
        self.last: str | None = None

    def tell(self, kind: str, fields: Json | None = None) -> None:
        self._send(wire.encode(kind, fields))

    def add(self, item: Json) -> None:
        fields = {"previous_item_id": self.last, "item": item}
        self.tell("conversation.item.added", fields)
        if item["status"] == "completed":
            self.tell("conversation.item.done", fields)
        self.last = item["id"]

    def add_audio(self, name: str) -> None:
        self.tell("input_audio_buffer.committed", {"previous_item_id": self.last, "item_id": name})
        self.add(message(name, "user", [{"type": "input_audio"}]))


def message(name: str, role: str, content: list[Json], status: str = "completed") -> Json:
    return {
        "id": name,
        "object": "realtime.item",
        "type": "message",
        "role": role,
        "status": status,
        "content": content,
    }


class Response:
    """One reply. Its item appears with its first output. With no `rate`, it is text alone."""

    def __init__(self, items: Items, rate: int | None, metadata: Json | None = None) -> None:
        self.id, self.item = wire.new_id("resp"), wire.new_id("item")
        self.active, self.started, self.text = True, False, ""
        self.samples, self.engine_rate = 0, wire.RATE  # of the audio as the engine made it
        self._items, self._rate, self._metadata = items, rate, metadata
        self._resampler: Resampler | None = None
        self._output = {"response_id": self.id, "output_index": 0}
        self._part = {**self._output, "item_id": self.item, "content_index": 0}
        self._kind, self._words = ("audio", "transcript") if rate else ("text", "text")
        items.tell("response.created", {"response": self._describe({"status": "in_progress", "output": []})})

    def write(self, text: str) -> None:
        self._start()
        self.text += text
        self._items.tell(
            wire.TRANSCRIPT_DELTA if self._rate else wire.TEXT_DELTA, {**self._part, "delta": text}
        )

    def play(self, audio: Audio) -> None:
        self.samples, self.engine_rate = self.samples + len(audio.samples), audio.rate
        if self._rate:
            self._start()
            self._resampler = self._resampler or Resampler(audio.rate, self._rate)
            self._send_audio(self._resampler.push(audio.samples))

    def finish(self, end: End, cancelled_by: str) -> None:
        self.active = False
        if self._resampler and end.reason != "cancelled":
            self._send_audio(self._resampler.flush())
        output = [self._close_item(end)] if self.started else []
        fields = {**wire.status(end, cancelled_by), "output": output}
        self._items.tell("response.done", {"response": self._describe(fields)})

    def _describe(self, fields: Json) -> Json:
        fixed = {"id": self.id, "object": "realtime.response", "metadata": self._metadata}
        return {**fixed, "output_modalities": [self._kind], **fields}

    def _start(self) -> None:
        if not self.started:
            self.started, item = True, message(self.item, "assistant", [], "in_progress")
            self._items.tell("response.output_item.added", {**self._output, "item": item})
            self._items.add(item)
            self._items.tell(
                "response.content_part.added", {**self._part, "part": {"type": self._kind, self._words: ""}}
            )

    def _send_audio(self, samples: Samples) -> None:
        if len(samples):
            self._items.tell(wire.AUDIO_DELTA, {**self._part, "delta": wire.pack_audio(samples)})

    def _close_item(self, end: End) -> Json:
        tell, words = self._items.tell, {self._words: self.text}
        status = "completed" if end.reason == "finished" else "incomplete"
        item = message(self.item, "assistant", [{"type": f"output_{self._kind}", **words}], status)
        if self._rate:
            tell("response.output_audio.done", self._part)
        tell(
            "response.output_audio_transcript.done" if self._rate else "response.output_text.done",
            self._part | words,
        )
        tell("response.content_part.done", {**self._part, "part": {"type": self._kind, **words}})
        tell("response.output_item.done", {**self._output, "item": item})
        tell("conversation.item.done", {"item": item})
        return item
