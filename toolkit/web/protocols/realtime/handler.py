"""Acts on a Realtime client's events."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial

from starlette.websockets import WebSocket

from toolkit import events as ev
from toolkit.engine import Voice
from toolkit.errors import ToolkitError, require
from toolkit.events import Event
from toolkit.web.protocols.channel import Channel, Code, Hangup, Message
from toolkit.web.protocols.conversing import QUICK_AUDIO, ConversationHandler
from toolkit.web.protocols.realtime.config import OUR_EVENTS, Config, is_beta, opening
from toolkit.web.protocols.realtime.history import MAX_ID, HistoryEditor
from toolkit.web.protocols.realtime.inputs import DetectedInput, DuplexInput, Input, ManualInput
from toolkit.web.protocols.realtime.items import Item, Refusal
from toolkit.web.protocols.realtime.output import Output
from toolkit.web.protocols.realtime.request import ResponseRequest, tools_of
from toolkit.web.server.connection import GONE, ConnectionManager
from toolkit.wire import realtime as wire
from toolkit.wire.realtime import Json, field, optional

PATIENCE = 10.0  # seconds for a duplex model to begin a response that was asked for
SETUP = 1.0  # seconds that a greeting waits for the first event, which may set the format and the voice
BETA = (  # OpenAI's code for it, and our words
    "beta_api_shape_disabled",
    "this server speaks the current Realtime protocol, not its beta: send no OpenAI-Beta header, "
    "set session.type to realtime, and read events such as response.output_audio.delta",
)
BETA_CLOSE = 4000  # as OpenAI closes the socket


def realtime_endpoint(connections: ConnectionManager) -> Callable[[WebSocket], Awaitable[None]]:
    async def route(socket: WebSocket) -> None:
        offered = socket.scope.get("subprotocols", ())
        # A browser hangs up unless one of the subprotocols that it offered is chosen.
        await socket.accept("realtime" if "realtime" in offered else None)
        if "realtime=v1" in socket.headers.get("openai-beta", "") or "openai-beta.realtime-v1" in offered:
            with suppress(*GONE):
                await socket.send_text(wire.error_event(*BETA))
                await socket.close(BETA_CLOSE, BETA[0])
        else:
            await connections.serve(socket, RealtimeHandler)

    return route


class RealtimeHandler(ConversationHandler):
    def __init__(self, channel: Channel) -> None:
        service = channel.service
        settings = opening(
            service.settings, service.options.realtime_tokens, service.engine.capabilities.duplex
        )
        self._next_voice: Voice | None = None  # loaded, and waiting for the response to end
        asked = channel.query.get("include") == OUR_EVENTS
        config = Config(settings, service.turn_taking, voice=service.choices.voice, our_events=asked)
        super().__init__(channel, settings, config.turn_taking)
        self._id, self._out = wire.new_id("sess"), Output(channel.send, config)
        self.session.observers.append(self._out.count)
        self._history, self._reader = HistoryEditor(self.session, self._out), wire.AudioReader()
        self._input = self._new_input()
        self._asked = 0.0  # when the client last asked for a response
        self._begins = time.perf_counter() + (SETUP if self.session.greets else 0.0)

    @property
    def _config(self) -> Config:
        return self._out.config

    @property
    def _idle(self) -> bool:
        return not self._out.active and self.conversation.state != "thinking"

    @staticmethod
    def error(code: Code, message: str) -> Message:
        kind = "invalid_request_error" if code in ("invalid", "rate_limit") else "server_error"
        return wire.error_event(code, message, kind=kind)

    def start(self) -> None:
        self._announce("session.created")

    def receive(self, message: Message, arrived: float) -> None:
        cause, self._begins = None, 0.0
        try:
            event = wire.decode(message)
            cause = (optional(event, "event_id", str) or "")[:MAX_ID] or None
            self._obey(event, arrived)
        except Hangup:
            raise
        except ToolkitError as error:
            code = error.code if isinstance(error, Refusal) else "invalid_value"
            self.channel.send(wire.error_event(code, str(error), cause))

    def translate(self, event: Event) -> None:
        if not isinstance(event, ev.Speech):
            self._out.translate(event)
        elif isinstance(self._input, DetectedInput):
            self._out.speech(event)
        if isinstance(event, ev.End) and isinstance(self._input, ManualInput):
            self._keep_reply()
        if self.session.engine.capabilities.duplex:
            return
        if isinstance(event, ev.End) and event.reason == "invalid" and self._out.response:
            self.relay(self._history.keep_question(self._out.response.heard, self._out.asked))
        elif isinstance(event, ev.Forgotten):
            active = self._out.active
            self._history.drop_forgotten(
                [*self._out.committed, *([active.item, *active.heard] if active else [])]
            )

    def due(self) -> float | None:
        if (setup := self._begins - time.perf_counter()) > 0:
            return setup
        due = super().due()
        if isinstance(self._input, DuplexInput) and self._out.active:
            return self._input.due() if due is None else min(due, self._input.due())
        return due

    def step(self) -> None:
        response = self._out.active
        if response and isinstance(self._input, DuplexInput) and not self._input.due() and super().due() != 0:
            self._input.pad()
            if not response.text and time.perf_counter() > self._asked + PATIENCE:
                self._out.translate(ev.End("finished"))
        if self._idle:
            self._catch_up()
        super().step()
        if self._out.speaking and self.conversation.state == "waiting":  # it was only a noise
            self._out.stop_speech()

    def _obey(self, event: Json, arrived: float) -> None:
        match event["type"]:
            case wire.APPEND:
                self._append(self._reader.read(field(event, "audio", str)), arrived)
            case wire.COMMIT:
                detected = isinstance(self._input, DetectedInput)
                if not (self._out.speaking if detected else self._input.commit()):
                    raise Refusal("input_audio_buffer_commit_empty", "there is no new speech to commit")
                self._out.commit()
            case "input_audio_buffer.clear":
                if self._out.speaking or not isinstance(self._input, DetectedInput):
                    self._input.clear()
                self._out.stop_speech()
                self._out.tell("input_audio_buffer.cleared")
            case "session.update":
                session = field(event, "session", dict)
                self._update(self._config.updated(session, self.channel.service.turn_taking))
                if is_beta(session):  # it would wait for events that never come
                    self.channel.send(wire.error_event(*BETA))
            case "conversation.item.create":
                after = optional(event, "previous_item_id", str)
                self.relay(self._history.create(field(event, "item", dict), after))
            case "conversation.item.retrieve":
                self._history.retrieve(field(event, "item_id", str))
            case "conversation.item.delete":
                self._delete(self._out.find(field(event, "item_id", str)))
            case "response.create":
                self._respond(optional(event, "response", dict) or {})
            case "response.cancel":
                response, name = self._out.active, optional(event, "response_id", str)
                if not response or name not in (None, response.id):
                    # LiveKit knows this error to be harmless by its first two words.
                    raise Refusal(
                        "response_cancel_not_active", "Cancellation failed: no such response is active"
                    )
                self._cancel()
            case wire.TRUNCATE:
                item = self._out.find(field(event, "item_id", str))
                self._truncate(item, field(event, "audio_end_ms", int))
            case kind:
                raise Refusal("unknown_event", f"the event {kind!r:.60} is not supported by this server")

    def _append(self, samples: ev.Samples, arrived: float) -> None:
        rate = self._config.input.rate
        self.channel.audio.spend(len(samples) / rate)
        if len(samples) > QUICK_AUDIO * rate:
            self.channel.step_aside()
        if len(samples):
            self._out.note_audio(len(samples) / rate, arrived)
            self._input.append(samples, rate, arrived, busy=self._out.active is not None)

    def _respond(self, asked: Json) -> None:
        request, out = ResponseRequest.read(asked, self._config), self._out
        duplex = isinstance(self._input, DuplexInput)
        if out.active and not duplex:
            raise Refusal(
                "conversation_already_has_active_response", "a response is under way; cancel it first"
            )
        self._asked = time.perf_counter()
        if out.active:
            return
        self._keep_reply()
        self._catch_up()
        spoke = bool(out.committed or out.speaking)
        response = out.begin(request.config, request.metadata)
        self.channel.step_aside()  # audio that was held back is heard now
        if duplex:
            if not request.plain:
                out.notice("a duplex model takes no instructions, tools or limit for one response")
            return
        if request.config.toolbox != self._config.toolbox:
            self._check_tools(request.config)
        item, text = (not spoke and self._history.take_question()) or (None, None)
        response.heard += [item] if item else []
        self._input.answer(None if spoke and request.plain else partial(request.start, text=text))
        if self.conversation.state == "waiting":  # the speech turned out to be a noise
            out.translate(ev.End("finished", turn=self.session.turn))

    def _truncate(self, item: Item, milliseconds: int) -> None:
        """A client learns late that a reply was taken back or followed by another: neither is an error."""
        require(item.role == "assistant", "only an assistant's item can be truncated")
        length, response = -(-item.samples * 1000 // item.rate), self._out.response
        require(0 <= milliseconds <= length, f"audio_end_ms must be from 0 to {length}, the item's length")
        samples, latest = milliseconds * item.rate // 1000, response and response.item is item
        if latest and (self._out.active or self.conversation.state != "thinking"):
            self.conversation.played(samples)
            self._stop(lambda: self.conversation.change(lambda session: session.interrupt(samples)))
        elif item in self._out.items and not self.session.engine.capabilities.duplex:
            self.relay(self._history.cut(item, samples))
        fields = {"item_id": item.id, "content_index": 0, "audio_end_ms": milliseconds}
        self._out.tell("conversation.item.truncated", fields)

    def _delete(self, item: Item) -> None:
        out = self._out
        if self.session.engine.capabilities.duplex:
            out.notice("a duplex model cannot forget an item")
            out.remove(item)
        elif item in out.committed:
            self._input.discard()
            while out.committed:
                out.remove(out.committed.pop())
        else:
            if out.response and item in (out.response.item, *out.response.heard) and out.active:
                self._cancel()
            self.relay(self._history.delete(item))

    def _cancel(self) -> None:
        self._keep_reply()
        self._stop(self.conversation.interrupt)

    def _stop(self, action: Callable[[], Iterable[Event]]) -> None:
        """Do something that ends the active response."""
        out, response = self._out, self._out.active
        out.cancelled_by = "client_cancelled"
        try:
            self.relay(action())
            if response and response.active:
                out.translate(ev.End("cancelled", turn=self.session.turn))
                out.muted = self.session.engine.capabilities.duplex and bool(response.text)
        finally:
            out.cancelled_by = "turn_detected"

    def _keep_reply(self) -> None:
        """In this protocol all that was sent counts as heard, unless the client truncates it."""
        if self._out.response and not self.session.engine.capabilities.duplex:
            self.conversation.played(self._out.response.item.samples)

    def _update(self, config: Config) -> None:
        old, out, duplex = self._config, self._out, self.session.engine.capabilities.duplex
        if config.settings.system != old.settings.system:  # before anything changes
            self.session.core.require_fit("these instructions", config.settings.system)
        if config.voice != old.voice:
            self.channel.step_aside()  # it may have to be loaded
            self._next_voice = self.channel.service.voice(config.voice)
        out.config, self.conversation.options = config, config.turn_taking
        if config.input != old.input:
            self._reader = wire.AudioReader(config.input.encoding)
        if config.toolbox != old.toolbox:
            self._check_tools(config)
            self.relay([] if duplex else self.session.set_tools(tools_of(config, self.session)))
        if config.settings.system != old.settings.system and not duplex:
            self.relay(self.session.instruct(config.settings.system))
        if config.manual != old.manual and not duplex:
            if not out.active:
                self._keep_reply()
                self.relay(self.conversation.interrupt())
            out.stop_speech()
            self._input, out.committed = self._new_input(), []
        if self._idle:
            self._catch_up()
        self._announce("session.updated")

    def _check_tools(self, config: Config) -> None:
        if self.session.engine.capabilities.duplex and config.toolbox.offered:
            self._out.notice("a duplex model calls no tools")
        elif shortfall := config.toolbox.shortfall:
            self._out.notice(shortfall)

    def _catch_up(self) -> None:
        """Make the changes that would have stopped a response."""
        config, change = self._config, self.conversation.change
        if voice := self._next_voice:
            self._keep_reply()
            self._next_voice = None
            self.relay(change(lambda session: session.set_voice(voice)))
        if config.settings != self.session.settings:
            self._keep_reply()
            self.relay(
                change(lambda s: s.configure(config.settings, keep_history=not s.engine.capabilities.duplex))
            )

    def _new_input(self) -> Input:
        kind = (
            DuplexInput
            if self.session.engine.capabilities.duplex
            else ManualInput
            if self._config.manual
            else DetectedInput
        )
        return kind(self.conversation, self.relay)

    def _announce(self, kind: str) -> None:
        config, model = self._config, self.session.engine.info.get("engine", "toolkit")
        self._out.tell(kind, {"session": {"id": self._id, "model": model, **config.describe()}})
