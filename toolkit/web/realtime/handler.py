"""Acts on a Realtime client's events."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace

from starlette.websockets import WebSocket

from toolkit import events as ev
from toolkit.errors import InputError, ToolkitError, require
from toolkit.events import Event
from toolkit.generation.chat import Settings, check_text
from toolkit.models.remote import realtime_wire as wire
from toolkit.models.remote.realtime_wire import Json, field, optional
from toolkit.session import StreamingSession
from toolkit.web.connection import Switchboard
from toolkit.web.conversing import QUICK_AUDIO, ConversationHandler
from toolkit.web.line import Code, Hangup, Line, Message
from toolkit.web.realtime.config import Config, refuse, wants_audio
from toolkit.web.realtime.inputs import Detected, Duplex, Input, Manual
from toolkit.web.realtime.items import message
from toolkit.web.realtime.output import Output

PATIENCE = 10.0  # seconds for a duplex model to begin a response that was asked for
MAX_ID = 512  # characters


class Refusal(InputError):
    """With the code that OpenAI's clients look for."""

    def __init__(self, code: str, text: str) -> None:
        super().__init__(text)
        self.code = code


def realtime_endpoint(switchboard: Switchboard) -> Callable[[WebSocket], Awaitable[None]]:
    async def route(socket: WebSocket) -> None:
        # A browser hangs up unless one of the subprotocols that it offered is chosen.
        await socket.accept("realtime" if "realtime" in socket.scope.get("subprotocols", ()) else None)
        await switchboard.serve(socket, RealtimeHandler)

    return route


class RealtimeHandler(ConversationHandler):
    def __init__(self, line: Line) -> None:
        service = line.service
        settings = replace(service.settings, mode="text" if service.settings.mode == "text" else "both")
        self._config = Config(settings, service.turn_taking, voice=next(iter(service.voices), None))
        super().__init__(line, settings, self._config.turn_taking)
        self._id, self._typed = wire.new_id("sess"), ""
        self._out = Output(line.send, None)
        self._input = self._new_input()
        self._asked = 0.0  # when the client last asked for a response

    @staticmethod
    def error(code: Code, message: str) -> Message:
        kind = "invalid_request_error" if code in ("invalid", "rate_limit") else "server_error"
        return wire.error_event(code, message, kind=kind)

    def start(self) -> None:
        self._announce("session.created")

    def receive(self, message: Message, arrived: float) -> None:
        cause = None
        try:
            event = wire.decode(message)
            cause = (optional(event, "event_id", str) or "")[:MAX_ID] or None
            self._obey(event, arrived)
        except Hangup:
            raise
        except ToolkitError as error:
            code = error.code if isinstance(error, Refusal) else "invalid_value"
            self.line.send(wire.error_event(code, str(error), cause))

    def translate(self, event: Event) -> None:
        if not isinstance(event, ev.Speech):
            self._out.translate(event)
        elif isinstance(self._input, Detected):
            self._out.speech(event)
        if isinstance(event, ev.End) and isinstance(self._input, Manual):
            self._keep_reply()

    def due(self) -> float | None:
        due = super().due()
        if isinstance(self._input, Duplex) and self._out.active:
            return self._input.due() if due is None else min(due, self._input.due())
        return due

    def step(self) -> None:
        response = self._out.active
        if response and isinstance(self._input, Duplex) and not self._input.due() and super().due() != 0:
            self._input.pad()
            if not response.text and time.perf_counter() > self._asked + PATIENCE:
                self._out.translate(ev.End("finished"))
        super().step()
        if self._out.speaking and self.conversation.state == "waiting":  # it was only a noise
            self._out.stop_speech()

    def _obey(self, event: Json, arrived: float) -> None:
        match event["type"]:
            case wire.APPEND:
                self._append(wire.unpack_audio(field(event, "audio", str)), arrived)
            case wire.COMMIT:
                detected = isinstance(self._input, Detected)
                if not (self._out.speaking if detected else self._input.commit()):
                    raise Refusal("input_audio_buffer_commit_empty", "there is no new speech to commit")
                self._out.commit()
            case "input_audio_buffer.clear":
                if self._out.speaking or not isinstance(self._input, Detected):
                    self._input.clear()
                self._out.stop_speech()
                self._out.tell("input_audio_buffer.cleared")
            case "session.update":
                self._update(
                    self._config.updated(field(event, "session", dict), self.line.service.turn_taking)
                )
            case "conversation.item.create":
                self._add_text(field(event, "item", dict))
            case "response.create":
                self._respond(optional(event, "response", dict) or {})
            case "response.cancel":
                response, name = self._out.active, optional(event, "response_id", str)
                if not response or name not in (None, response.id):
                    raise Refusal("response_cancel_not_active", "there is no such response to cancel")
                self._keep_reply()
                self._stop(self.conversation.interrupt)
            case wire.TRUNCATE:
                self._truncate(field(event, "item_id", str), field(event, "audio_end_ms", int))
            case kind:
                raise Refusal("unknown_event", f"the event {kind!r:.60} is not supported by this server")

    def _append(self, samples: ev.Samples, arrived: float) -> None:
        rate = self._config.input_rate
        self.line.audio.spend(len(samples) / rate)
        if len(samples) > QUICK_AUDIO * rate:
            self.line.step_aside()
        if len(samples):
            self._out.note_audio(len(samples) / rate, arrived)
            self._input.append(samples, rate, arrived, busy=self._out.active is not None)

    def _add_text(self, item: Json) -> None:
        require(not self.session.engine.duplex, "a duplex model takes no typed messages")
        parts = field(item, "content", list)
        typed = all(isinstance(part, dict) and part.get("type") == "input_text" for part in parts)
        require(item.get("role") == "user" and typed, "an item must be a user's message made of input_text")
        text = "\n".join(field(part, "text", str) for part in parts)
        require(text.strip(), "the message is empty")
        check_text(typed_so_far := f"{self._typed}\n{text}".strip(), "the message")
        name = optional(item, "id", str) or wire.new_id("item")
        require(len(name) <= MAX_ID, f"an id is limited to {MAX_ID} characters")
        self._typed = typed_so_far
        self._out.add(message(name, "user", [{"type": "input_text", "text": text}]))

    def _respond(self, asked: Json) -> None:
        refuse(asked, "response", ("instructions", "input", "tools", "prompt", "max_output_tokens"))
        require(asked.get("conversation") in (None, "auto"), "response.conversation must be auto")
        audio, metadata = wants_audio(asked), optional(asked, "metadata", dict)
        require(not audio or self._out.rate, "this session is text only; change its output_modalities first")
        require(all(isinstance(value, str) for value in (metadata or {}).values()), "metadata holds strings")
        out, duplex = self._out, isinstance(self._input, Duplex)
        if out.active and not duplex:
            raise Refusal(
                "conversation_already_has_active_response", "a response is under way; cancel it first"
            )
        if not (duplex or self._typed or out.committed or out.speaking):
            raise Refusal("nothing_to_answer", "commit some audio or add a message before response.create")
        self._asked, text, self._typed = time.perf_counter(), self._typed, ""
        if not out.active:
            self._keep_reply()
            out.begin(audio is False, metadata)
            self.line.step_aside()  # audio that was held back is heard now
            self._input.answer(text)
        if not duplex and self.conversation.state == "waiting":  # the speech turned out to be a noise
            out.translate(ev.End("finished"))

    def _truncate(self, item: str, milliseconds: int) -> None:
        response = self._out.response
        if not (response and response.started and item == response.item):
            raise Refusal("item_not_found", "only the latest assistant item can be truncated")
        length = -(-response.samples * 1000 // response.engine_rate)
        require(0 <= milliseconds <= length, f"audio_end_ms must be from 0 to {length}, the item's length")
        require(response.active or self.conversation.state != "thinking", "the next turn is being answered")
        samples = milliseconds * response.engine_rate // 1000
        self.conversation.played(samples)
        self._stop(lambda: self.conversation.change(lambda session: session.interrupt(samples)))
        self._out.tell(
            "conversation.item.truncated", {"item_id": item, "content_index": 0, "audio_end_ms": milliseconds}
        )

    def _stop(self, action: Callable[[], Iterable[Event]]) -> None:
        """Do something that ends the active response."""
        out, response = self._out, self._out.active
        out.cancelled_by = "client_cancelled"
        try:
            self.relay(action())
            if response and response.active:
                out.translate(ev.End("cancelled"))
                out.muted = self.session.engine.duplex and bool(response.text)
        finally:
            out.cancelled_by = "turn_detected"

    def _keep_reply(self) -> None:
        """In this protocol all that was sent counts as heard, unless the client truncates it."""
        if self._out.response and not self.session.engine.duplex:
            self.conversation.played(self._out.response.samples)

    def _update(self, config: Config) -> None:
        old, conversation = self._config, self.conversation
        voice = self.line.service.voice(config.voice) if config.voice != old.voice else None
        if voice or config.settings != old.settings or config.manual != old.manual:
            if self._out.active or conversation.state == "thinking":
                raise Refusal(
                    "conversation_already_has_active_response", "that cannot change during a response"
                )
            self._keep_reply()
        if voice:
            self.relay(conversation.change(lambda session: session.set_voice(voice)))
        if config.settings != old.settings:
            self.relay(conversation.change(lambda session: _configure(session, config.settings)))
        self._config, conversation.options = config, config.turn_taking
        if config.manual != old.manual and not self.session.engine.duplex:
            self.relay(conversation.interrupt())
            self._out.stop_speech()
            self._input, self._out.committed = self._new_input(), None
        self._announce("session.updated")

    def _new_input(self) -> Input:
        kind = Duplex if self.session.engine.duplex else Manual if self._config.manual else Detected
        return kind(self.conversation, self.relay)

    def _announce(self, kind: str) -> None:
        config, model = self._config, self.session.engine.info.get("engine", "toolkit")
        self._out.rate = None if config.settings.mode == "text" else config.output_rate
        self._out.tell(kind, {"session": {"id": self._id, "model": model, **config.describe()}})


def _configure(session: StreamingSession, settings: Settings) -> list[Event]:
    """In this protocol the history outlives a change of instructions, where the engine allows."""
    if session.engine.duplex:
        return session.configure(settings)
    snapshot = session.snapshot()
    return session.restore(replace(snapshot, chat=replace(snapshot.chat, settings=settings)))
