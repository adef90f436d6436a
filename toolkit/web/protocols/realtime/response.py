"""One reply, as the protocol's events."""

from __future__ import annotations

from toolkit.events import Audio, End, Samples
from toolkit.generation.message import Call
from toolkit.streams.audio import Resampler
from toolkit.web.protocols.realtime.config import Format
from toolkit.web.protocols.realtime.items import Item, Items, call_item
from toolkit.wire import realtime as wire
from toolkit.wire.realtime import Json


class Response:
    """Its item appears with its first output. With no `sound`, it is text alone."""

    def __init__(self, items: Items, sound: Format | None, metadata: Json | None = None) -> None:
        self.id = wire.new_id("resp")
        self.item = Item(wire.message_item(wire.new_id("item"), "assistant", [], "in_progress"))
        self.heard: list[Item] = []  # the user's items that it closes
        self.calls: list[Call] = []  # for the client to run
        self.active, self.started, self.text = True, False, ""
        self._items, self._sound, self._metadata = items, sound, metadata
        self._resampler: Resampler | None = None
        self._output = {"response_id": self.id, "output_index": 0}
        self._part = {**self._output, "item_id": self.item.id, "content_index": 0}
        self._kind, self._words = ("audio", "transcript") if sound else ("text", "text")
        items.tell("response.created", {"response": self._describe({"status": "in_progress", "output": []})})

    def write(self, text: str) -> None:
        self._start()
        self.text += text
        self._items.tell(
            wire.TRANSCRIPT_DELTA if self._sound else wire.TEXT_DELTA, {**self._part, "delta": text}
        )

    def play(self, audio: Audio) -> None:
        self.item.samples, self.item.rate = self.item.samples + len(audio.samples), audio.rate
        if self._sound:
            self._start()
            self._resampler = self._resampler or Resampler(audio.rate, self._sound.rate)
            self._send_audio(self._resampler.push(audio.samples))

    def finish(self, end: End, cancelled_by: str, usage: Json | None) -> None:
        """Calls go out last, so that a response that is cancelled runs no tool."""
        self.active = False
        for item in (*self.heard, self.item):
            item.turn = end.turn
        if self._resampler and end.reason != "cancelled":
            self._send_audio(self._resampler.flush())
        output = [self._close_item(end)] if self.started else []
        for call in self.calls if end.reason != "cancelled" else ():
            output.append(self._send_call(call, len(output)))
        fields = {**wire.status(end, cancelled_by), "output": output, "usage": usage}
        self._items.tell("response.done", {"response": self._describe(fields)})

    def _describe(self, fields: Json) -> Json:
        fixed = {"id": self.id, "object": "realtime.response", "metadata": self._metadata}
        return {**fixed, "output_modalities": [self._kind], **fields}

    def _start(self) -> None:
        if not self.started:
            self.started = True
            self._items.tell("response.output_item.added", {**self._output, "item": self.item.fields})
            self._items.add(self.item)
            self._items.tell(
                "response.content_part.added", {**self._part, "part": {"type": self._kind, self._words: ""}}
            )

    def _send_audio(self, samples: Samples) -> None:
        if len(samples) and self._sound:
            delta = wire.pack_audio(samples, self._sound.encoding)
            self._items.tell(wire.AUDIO_DELTA, {**self._part, "delta": delta})

    def _close_item(self, end: End) -> Json:
        tell, words = self._items.tell, {self._words: self.text}
        self.item.fields["status"] = "completed" if end.reason == "finished" else "incomplete"
        self.item.fields["content"] = [{"type": f"output_{self._kind}", **words}]
        if self._sound:
            tell("response.output_audio.done", self._part)
        tell(
            "response.output_audio_transcript.done" if self._sound else "response.output_text.done",
            self._part | words,
        )
        tell("response.content_part.done", {**self._part, "part": {"type": self._kind, **words}})
        return self._done(self.item, self._output)

    def _send_call(self, call: Call, index: int) -> Json:
        tell, place = self._items.tell, {"response_id": self.id, "output_index": index}
        item = Item(call_item(wire.new_id("item"), call, "in_progress"), self.item.turn)
        tell("response.output_item.added", {**place, "item": item.fields})
        self._items.add(item)
        named = {**place, "item_id": item.id, "call_id": call.id}
        tell("response.function_call_arguments.delta", {**named, "delta": call.arguments})
        tell(
            "response.function_call_arguments.done", {**named, "name": call.name, "arguments": call.arguments}
        )
        item.fields["status"] = "completed"
        return self._done(item, place)

    def _done(self, item: Item, place: Json) -> Json:
        self._items.tell("response.output_item.done", {**place, "item": item.fields})
        self._items.announce("conversation.item.done", item)
        return item.fields
