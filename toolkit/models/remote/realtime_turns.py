"""The two ways to take turns with a Realtime server: by its detection, or by ours."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from toolkit import events as ev
from toolkit.errors import ModelError
from toolkit.events import Event, Samples
from toolkit.generation.chat import Chat, Settings
from toolkit.generation.message import Call, Message
from toolkit.models.remote.dialogue import Waits
from toolkit.models.remote.realtime_client import RealtimeClient, Remote, RemoteResponse, result_item
from toolkit.session.answer import MAX_ROUNDS
from toolkit.session.calling import ToolRunner, as_message
from toolkit.streams.player import Player
from toolkit.wire import realtime as wire
from toolkit.wire.realtime import RATE, Json

CAUSE = 0.1  # seconds that a response's end waits for the events that say why it came


class ServerTurns(RealtimeClient):
    """A duplex dialogue. Audio comes faster than it plays, so a reply's `End` waits for the player.

    It runs the tools itself, and asks for the rest of the reply once they have all returned.
    """

    def __init__(self, remote: Remote, waits: Waits) -> None:
        super().__init__(remote, waits)
        self._player, self._done = Player(), 0.0
        self._closed = False  # the turn is a recording, in which a pause is no barge-in
        self._owed = False  # the server has ended the user's turn, and has not begun a response
        self._runner, self._awaited = ToolRunner(), set[str]()  # with the ids of the calls at work
        self._rounds = 0  # of calls in this reply; 0 again once the user has spoken or stopped it
        self._going_on = ""  # the id of the event that asked for the rest of it

    def begin_turn(self) -> None:
        super().begin_turn()
        self._leave_items()
        self._closed = False

    def played(self, samples: int, stopped: bool) -> None:
        if stopped:
            self._rounds = 0
            self._interrupt()
            super().played(min(samples, self._player.played(time.monotonic())), stopped)

    def _close_turn(self) -> None:
        super()._close_turn()
        self._closed = True

    def _exchange(self, settings: Settings, wait: float) -> None:
        super()._exchange(settings, wait)
        self._send_results()
        if self._owed and (end := self._blame()):
            self._response, self._owed = RemoteResponse(end=end), False
        if self._played_out and not self._awaits_words(self._done):
            self._finish()

    @property
    def _played_out(self) -> bool:
        return time.monotonic() >= max(self._player.until, self._done + CAUSE)

    def _receive(self, event: Json) -> None:
        if event["type"].startswith("input_audio_buffer.") and self._played_out:
            self._finish()  # the next turn has begun, so the last can wait no longer for its words
        super()._receive(event)
        match event["type"]:
            case "input_audio_buffer.committed":
                self._owed, self._suspect = True, None
            case "response.created":
                self._finish()
                start = self._player.sent if self._speaking and self._rounds else 0
                self._response = RemoteResponse(wire.optional(event, "response.id", str) or "", start=start)
                self._owed = False
            case "response.done":
                self._done = time.monotonic()
                if self._response and self._response.calls and self._response.wanted:
                    self._run_tools(self._response)
            case "error" if self._going_on == wire.cause_of(event):
                self._response = RemoteResponse(end=ev.End("invalid", wire.read_error(event)[1]))
                self._owed = False
            case "input_audio_buffer.speech_started":
                self._rounds = 0
                if self._speaking:
                    self._give_way()
            case "conversation.item.deleted":  # the server took a hesitation back
                name = wire.field(event, "item_id", str)
                if name in self._transcripts and self._transcripts[name] is None:
                    self._bygone[name] = False
                if self._transcripts.pop(name, None):
                    self._transcribe()
                if self._spoken and self._spoken.item == name:
                    self._spoken = None

    def _run_tools(self, response: RemoteResponse) -> None:
        next(self._runner.run(response.calls, self._chat))  # which starts them
        self._awaited |= {call.call_id for call in response.calls}
        self._rounds += 1
        if self._rounds < MAX_ROUNDS:
            response.wanted = False  # so its end is not the reply's
        else:
            response.end, self._rounds = ev.End("limit", "tool calls"), 0

    def _send_results(self) -> None:
        for result in self._runner.late_results():
            self._outbox.append(result)
            if result.call_id in self._awaited:  # else the server has been told that it timed out
                self._awaited.remove(result.call_id)
                item = result_item(result.call_id, as_message(result, 0).text)
                self._tell("conversation.item.create", {"item": item})
                if self._rounds and not self._awaited:
                    self._going_on, self._owed = self._tell("response.create"), True

    def _say(self, event: ev.Text | ev.Audio) -> None:
        if not self._speaking:
            self._player = Player()
        if isinstance(event, ev.Audio):
            self._player.send(len(event.samples), RATE, time.monotonic())
        super()._say(event)

    def _give_way(self) -> None:
        played = self._player.played(time.monotonic())
        self._stop()
        super().played(played, stopped=True)
        self._player = Player()
        if not self._closed:
            self._outbox += [ev.Interrupt(played, "", ""), ev.End("cancelled")]
            self._leave_items()

    def _finish(self) -> None:
        if (response := self._response) and response.end and response.wanted:
            response.wanted = False
            if self._speaking or self._rounds or response.end.reason in ("invalid", "limit"):
                self._rounds = 0
                self._end(response.end)
                self._leave_items()


@dataclass
class _Stored:
    """Messages of the history, and the server's items that hold them."""

    said: list[tuple[str, str, tuple[Call, ...]]]
    items: list[str] = field(default_factory=list)


class OurTurns(RealtimeClient):
    """The server's detection is off, and its items follow the history as a local cache would."""

    def __init__(self, remote: Remote, waits: Waits) -> None:
        super().__init__(remote, waits)
        self._heard: list[Samples] = []
        self._spent = False  # the server's buffer no longer holds this turn's audio
        self._stored: list[_Stored] = []
        self._latest: _Stored | None = None  # the items of a turn that the history may not have kept
        self._asking: list[str] = []  # the ids of the events that ask for the response, its own last
        self._failure: ev.End | None = None  # the server refused one of them

    def begin_turn(self) -> None:
        if self._heard and not self._spent:
            self._tell("input_audio_buffer.clear")
        self.buffer.clear()
        self._leave_items()
        self._heard, self._spent = [], False

    def hear(self, samples: Samples) -> None:
        self._heard.append(samples)
        if not self._spent:
            super().hear(samples)

    def prefill(self, chat: Chat) -> Iterator[Event]:
        self._chat = chat
        if chat.listening and chat.settings.prefill:
            self._poll(chat.settings, 0)
            self._follow(chat)
            self._poll(chat.settings, 0)
        while self._outbox:
            if isinstance(event := self._outbox.popleft(), ev.Notice):
                yield event

    def reply(self, chat: Chat, text: str | None) -> Iterator[Event]:
        self._chat, self._news, spoke = chat, time.monotonic(), any(map(len, self._heard))
        if not (spoke or text or chat.unprompted):
            yield from (ev.Transcript("", final=True), ev.End("finished"))
            return
        while not self._follow(chat):
            yield from (e for e in self._wait(chat.settings) if isinstance(e, ev.Step | ev.Notice))
        self._close_turn()
        while not self._delivered():
            yield from (e for e in self._wait(chat.settings) if isinstance(e, ev.Step | ev.Notice))
        response = self._ask(chat, spoke, text)
        try:
            yield from self._answer(chat.settings, response)
        except BaseException:
            self._stop()
            raise

    def _ask(self, chat: Chat, spoke: bool, text: str | None) -> RemoteResponse:
        self._leave_items(kept=False)  # any that are left belong to a reply that was taken back
        self._latest, self._words, self._failure, self._suspect = _Stored([]), text or "", None, None
        self._asking = [self._tell(wire.COMMIT)] if spoke else []
        if text:
            self._transcripts["typed"] = text
            self._latest.items += self._create(Message("user", text))
        last = self._response
        start = last.start + last.samples if last and last.calls and not (spoke or text) else 0
        self._response, self._spent = RemoteResponse(start=start), True
        own = {"instructions": f"{chat.settings.system}\n{chat.instructions}"} if chat.instructions else {}
        self._asking.append(self._tell("response.create", {"response": own}))
        return self._response

    def _answer(self, settings: Settings, response: RemoteResponse) -> Iterator[Event]:
        """Audio does not wait for the user's words: a server may send them later, or never."""
        transcribed = False
        while self._outbox or not response.end or self._awaits_words(self._news):
            for event in self._wait(settings):
                if isinstance(event, ev.Text | ev.Audio) and not transcribed:
                    yield ev.Transcript(self._words, final=True)
                transcribed |= isinstance(event, ev.Text | ev.Audio | ev.Transcript)
                yield event
            response.end = response.end or (None if response.id else self._blame())
            if end := self._failure or response.end:
                self._unless_failed(end)
        if not transcribed:
            yield ev.Transcript(self._words, final=True)
        self._speaking = False
        yield response.end

    def _wait(self, settings: Settings) -> Iterator[Event]:
        if not self._outbox:
            yield ev.Step("server", waits=True)
        yield from self._step(settings)
        if time.monotonic() - self._news > self.waits.server:
            self._forget(politely=False)
            raise ModelError(f"the server at {self.where} gave no answer for {self.waits.server:g} s")

    def _follow(self, chat: Chat) -> bool:
        """Make the server hold `chat`. It cannot before a cancelled response has named its items."""
        if not self._ready or (self._response and not self._response.end):
            return False
        said = [(str(m.role), (m.text + m.unheard).lstrip(), m.calls) for m in chat.history]
        if self._latest and self._response:
            start = sum(len(stored.said) for stored in self._stored)
            end = next((n + 1 for n in range(start, len(said)) if said[n][0] == "assistant"), start)
            text = self._response.text.lstrip()
            calls = tuple(Call(call.call_id, call.name, call.arguments) for call in self._response.calls)
            if start < end <= start + 2 and text.startswith(said[end - 1][1]) and calls == said[end - 1][2]:
                self._latest.said = said[start:end]
            self._stored.append(self._latest)
        kept, count, self._latest = [], 0, None
        for stored in self._stored:
            if not stored.said or stored.said != said[count : count + len(stored.said)]:
                break
            kept.append(stored)
            count += len(stored.said)
        for name in [name for stored in self._stored[len(kept) :] for name in stored.items]:
            self._tell("conversation.item.delete", {"item_id": name})
        self._stored = kept + [
            _Stored([key], self._create(message))
            for key, message in zip(said[count:], chat.history[count:], strict=True)
        ]
        if self._spent:  # the user went on, so the whole turn goes again
            self._spent = False
            for samples in self._heard:
                super().hear(samples)
        return True

    def _create(self, message: Message) -> list[str]:
        """Returns the names of the items that hold it."""
        if message.role == "tool":
            items = [result_item(message.call_id, message.text)]
        else:
            items = [wire.text_item("", message.role, message.text)] if message.text.strip() else []
        for call in message.calls:
            items.append(
                {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
            )
        for item in items:
            item["id"] = wire.new_id("item")
            self._asking.append(self._tell("conversation.item.create", {"item": item}))
        return [item["id"] for item in items]

    def _receive(self, event: Json) -> None:
        kind, response = event["type"], self._response
        if kind == "input_audio_buffer.speech_started":
            raise ModelError(
                f"the server at {self.where} cannot switch its turn detection off; "
                "leave model.turn_detection at server"
            )
        if kind == "error" and response and not response.end and wire.cause_of(event) in self._asking:
            self._failure = self._failure or ev.End("invalid", wire.read_error(event)[1])
            if wire.cause_of(event) == self._asking[-1]:  # else a response comes all the same
                response.end = self._failure
            self._stop()
            return
        super()._receive(event)
        if kind == "response.created" and response:
            response.id = wire.optional(event, "response.id", str) or wire.new_id("resp")
        elif kind == "input_audio_buffer.committed" and self._latest:
            self._latest.items.append(wire.field(event, "item_id", str))
        elif kind == "response.output_item.added" and self._latest:
            self._latest.items.append(wire.field(event, "item.id", str))

    def _disconnect(self, politely: bool) -> None:
        super()._disconnect(politely)
        self._stored, self._latest, self._spent = [], None, True
