"""`/api/chat`: a conversation in Moshi's protocol."""

from __future__ import annotations

import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import Any

from toolkit import events as ev
from toolkit.conversation.base import Action
from toolkit.errors import ToolkitError, require
from toolkit.events import Event
from toolkit.generation.chat import Chat
from toolkit.generation.message import Message as ChatMessage
from toolkit.generation.snapshot import Snapshot
from toolkit.options import check_name
from toolkit.session import StreamingSession
from toolkit.web.protocols.channel import Channel, Code, Message
from toolkit.web.protocols.conversing import ConversationHandler
from toolkit.web.protocols.keeper import RELEASED, Keeper
from toolkit.web.protocols.monitor import Monitor
from toolkit.web.protocols.sound import open_sound
from toolkit.web.service.choices import Choices
from toolkit.web.service.recordings import HANDOVER, RESTORED, Recording
from toolkit.wire import moshi as wire

# The events that a caller gets only on naming their group in the query's `events`.
OPTIONAL = {
    "overlap": "overlap",
    "verdict": "verdict",
    "tool_call": "tools",
    "tool_result": "tools",
    "kept": "turns",
    "playing": "turns",
    "turn": "turns",
}
AFRESH = ("system", "mode", "messages")  # the settings whose change starts the conversation afresh


class ChatHandler(ConversationHandler):
    def __init__(self, channel: Channel) -> None:
        service, query = channel.service, channel.query
        self._sound = open_sound(query, channel.send)
        self._groups = {name.strip() for name in query.get("events", "").split(",")} - {""}
        for name in self._groups:
            check_name(name, dict.fromkeys(OPTIONAL.values()))
        self._choices, self._parts = service.choices.from_query(query), service.parts_in(query)
        engine = service.engine_with(self._choices.voice, self._parts)
        super().__init__(channel, self._choices.settings, self._choices.turn_taking, engine)
        self._resuming = _is_on(query.get("resume", ""))  # nothing runs until that event
        self._replying = False
        self._reply_rate = self._sound.rate  # of the audio as the engine makes it
        self._played = 0  # samples of it
        self._changes: dict[str, Action] = {}  # that wait for the reply to end
        self._final: ev.Transcript | None = None
        self._monitor: Monitor | None = None
        self._keeper: Keeper | None = None

    @staticmethod
    def error(code: Code, message: str) -> Message:
        return wire.pack(wire.ERROR, message)

    def start(self) -> None:
        self.channel.send(wire.GREETING)
        if not self._resuming:
            self._watch()

    def close(self) -> None:
        try:
            if self._keeper:
                self.conversation.interrupt()  # so that what is kept is what was heard
                self._keeper.update(self._choices.settings, self._played)
        finally:
            if self._keeper:
                self.channel.service.recordings.end(self._keeper.recording)
            super().close()

    def due(self) -> float | None:
        return None if self._resuming else super().due()

    async def accompany(self) -> None:
        await self._sound.keep_pace()

    def behind(self, seconds: float) -> None:
        self._tell("lag", {"seconds": round(seconds, 2)})

    def receive(self, message: Message, arrived: float) -> None:
        if isinstance(message, str) or not message:
            return
        kind, payload = message[0], message[1:]
        if kind == wire.AUDIO:
            for samples in self._sound.decode(payload):
                self.hear(samples, self._sound.rate, arrived)
        elif kind == wire.EVENT:
            self.relay(self._obey(wire.read_event(payload)))

    def relay(self, events: Iterable[Event]) -> None:
        super().relay(events)
        if self._changes and self.conversation.phase not in RELEASED:
            self._make_changes()
        if self._keeper:
            self._keeper.update(self._choices.settings, self._played)
        if self._monitor:
            self._monitor.update()

    def translate(self, event: Event) -> None:
        match event:
            case ev.Audio():
                self._replying, self._reply_rate = True, event.rate
                self._sound.play(event)
            case ev.Text():
                self._replying = True
                self.channel.send(wire.pack(wire.TEXT, event.text))
            case ev.Transcript():
                self._transcribe(event)
            case ev.Release():
                self._replying, self._played = True, 0
            case ev.Interrupt():
                self._clear({"reason": "interrupted", "heard": event.heard, "unheard": event.unheard})
            case ev.Retract():
                self._clear({"reason": "retracted"})
            case ev.End():
                self._end_reply(event)
            case ev.Overlap():
                self._tell("overlap", _fields(event, "decision", "words"))
            case ev.Verdict() if event.patience is not None:
                self._tell("verdict", _fields(event, "finished", "patience", "why"))
            case ev.ToolCall():
                self._tell("tool_call", _fields(event, "call_id", "name", "arguments"))
            case ev.ToolResult():
                self._tell("tool_result", _fields(event, "call_id", "name", "output", "failed"))
            case ev.Notice():
                self._tell("notice", {"text": event.message})
            case ev.Forgotten():
                self._tell("forgotten", {"messages": event.messages, "reason": event.reason})
        if self._monitor:
            self._monitor.sent(event)

    def _obey(self, event: dict[str, Any]) -> list[Event]:
        conversation = self.conversation
        match event.get("type"):
            case "played":
                samples = wire.field(event, "samples", int)
                require(0 <= samples < 2**40, f"samples must be 0 or more, and a count, not {samples!r:.40}")
                self._played = round(samples * self._reply_rate / self._sound.rate)
                conversation.played(self._played)
            case "text":
                self._make_changes()
                return conversation.say(wire.field(event, "text", str))
            case "start_turn":
                return conversation.start_turn()
            case "end_turn":
                return conversation.end_turn()
            case "interrupt":
                return conversation.interrupt()
            case "undo":
                self.relay(conversation.undo())
                self._tell("history", {"messages": self._messages()})
            case "reset":
                self.relay(conversation.interrupt())
                self.relay(conversation.change(StreamingSession.reset))
                self._tell("history", {"messages": self._messages()})
            case "settings":
                self._answer_settings(event)
            case "resume":
                self._resume(event)
        return []

    def _watch(self, earlier: Recording | None = None) -> None:
        if _is_on(self.channel.query.get("monitor", "")):
            session = self.session
            opening = Snapshot(Chat(session.settings, session.history), 0, session.engine.rate)
            recording = self.channel.service.recordings.start(opening)
            recording.parts, recording.held = self._parts, self._resuming
            self._keeper = Keeper(self.conversation, recording, self._tell)
            self._monitor = Monitor(self.conversation, self._tell)
            recording.follow(session, earlier)
            self._tell("conversation", {"key": recording.key})

    def _resume(self, event: dict[str, Any]) -> None:
        """Go on from a conversation that the server still has, or else from the caller's copy of it."""
        require(self._resuming, "resume comes once, and needs resume=true in the query")
        session, recordings = self.session, self.channel.service.recordings
        if earlier := recordings.get(str(event.get("key"))):
            earlier.ended.wait(HANDOVER)
            recordings.release(earlier)
        self._watch(None if session.engine.capabilities.duplex else earlier)
        self._resuming, recording = False, self._keeper.recording if self._keeper else None
        try:
            if earlier:
                history = earlier.saved.at_rate(session.engine.rate).chat.history
            else:
                given = event.get("messages", [])
                require(isinstance(given, list), f"messages must be a list, not {given!r:.40}")
                history = tuple(map(ChatMessage.of, given))
            if history and session.engine.capabilities.duplex:
                self._tell("notice", {"text": "A duplex model starts afresh on each connection."})
            elif history:
                if recording and not recording.trace.events:
                    recording.missing = RESTORED
                saved = Snapshot(Chat(session.settings, history), 0, session.engine.rate)
                self.relay(self.conversation.change(lambda session: session.restore(saved)))
        finally:
            self._tell("resumed", {"key": recording and recording.key, "messages": self._messages()})

    def _messages(self) -> list[dict[str, Any]]:
        history = self.session.history
        if self._groups & {"tools", "turns"}:
            return [message.plain() for message in history]
        return [_fields(m, "role", "text", "unheard") for m in history if m.role in ("user", "assistant")]

    def _answer_settings(self, event: dict[str, Any]) -> None:
        """A caller who numbers its changes gets a refusal in the answer, in place of an error."""
        answer: dict[str, Any] = {"id": wire.field(event, "id", int)} if "id" in event else {}
        try:
            self._configure(self._choices.updated(wire.field(event, "values", dict)))
        except ToolkitError as error:
            if not answer:
                raise
            answer["refused"] = str(error)
        finally:
            self._tell("settings", {"values": self._choices.as_dict(), **answer})

    def _configure(self, choices: Choices) -> None:
        """A reply that has begun goes on as it was, unless the change starts the conversation afresh."""
        old, new = self._choices.settings, choices.settings
        if choices.voice != self._choices.voice:
            self.channel.step_aside()  # it may have to be loaded
            voice = self.channel.service.voice(choices.voice, self._parts)
            self._changes["voice"] = lambda session: session.set_voice(voice)
        if new != old:
            self._changes["settings"] = lambda session: session.configure(new)
        afresh = any(getattr(old, name) != getattr(new, name) for name in AFRESH)
        if afresh or self.conversation.phase not in RELEASED:
            self._make_changes()
        self._choices, self.conversation.options = choices, choices.turn_taking

    def _make_changes(self) -> None:
        changes, self._changes = self._changes, {}
        for change in changes.values():
            self.relay(self.conversation.change(change))

    def _transcribe(self, event: ev.Transcript) -> None:
        fields: dict[str, Any] = {"text": event.text, "final": event.final, "turn": event.turn}
        if event.final:
            if self._final and self._final.turn == event.turn:
                added = words_beyond(self._final.text, event.text)
                fields |= {"text": added, "continues": True, "turn_text": event.text}
            self._final = event
        self._tell("transcript", fields)

    def _clear(self, fields: dict[str, Any]) -> None:
        self._sound.clear()
        self._tell("clear", fields)

    def _end_reply(self, end: ev.End) -> None:
        if end.reason == "invalid":
            self.channel.send(self.error("failed", f"the reply failed: {end.detail}"))
        if self._replying:
            self._sound.finish(wire.pack_event("reply_end", {"reason": end.reason, "detail": end.detail}))
        self._replying = False

    def _tell(self, name: str, fields: dict[str, Any]) -> None:
        if name not in OPTIONAL or OPTIONAL[name] in self._groups:
            self.channel.send(wire.pack_event(name, fields))


def _fields(source: object, *names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names}


def words_beyond(first: str, whole: str) -> str:
    """What `whole` adds to `first`, though a second hearing may have changed some of the earlier words."""
    words = whole.split()
    before, after = ([re.sub(r"\W", "", word).casefold() for word in text.split()] for text in (first, whole))
    *matches, _ = SequenceMatcher(None, before, after, autojunk=False).get_matching_blocks()
    shift = matches[-1].b - matches[-1].a if matches else 0
    return " ".join(words[len(before) + shift :])


def _is_on(text: str) -> bool:
    return text in ("true", "yes", "on", "1")
