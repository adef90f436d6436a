"""What a session's calls are made of: one turn's audio and reply, and a cache that follows the history."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import replace
from inspect import GEN_CLOSED, getgeneratorstate
from typing import cast

from toolkit import events as ev
from toolkit.engine import CapableDialogue, Engine
from toolkit.errors import require
from toolkit.events import Clock, Event, Samples
from toolkit.generation.chat import Chat
from toolkit.generation.message import Message, check_text
from toolkit.generation.tools import Tool
from toolkit.redaction import redact
from toolkit.session.answer import answer
from toolkit.session.calling import ToolRunner, as_message
from toolkit.session.history import History
from toolkit.session.speech import ReplySpeech
from toolkit.session.turn import ReplyPart, Turn
from toolkit.streams.audio import Resampler

Reply = Generator[Event, None, None]


class SessionCore:
    def __init__(self, engine: Engine, chat: Chat, clock: Clock, eager: bool) -> None:
        self.engine, self.clock, self.eager = engine, clock, eager
        self.history = History(checked(engine, chat))
        self.runner = ToolRunner()
        self.connect()
        self.observers: list[Callable[[Event], None]] = []
        self.turn = max((message.turn for message in chat.history), default=0)
        self.current = Turn(0)
        self.last: Turn | None = None  # the last turn of the history, while it can still be cut
        self.heard = 0  # samples in this turn
        self.begun = False  # a reply was asked for since the conversation started afresh
        self._resampler: Resampler | None = None
        self._evicting = False  # messages were evicted, and the cache has not followed yet
        self._unused: tuple[Tool, ...] = ()  # tools that the model was said not to take
        self._reply: Callable[[], Reply | None] = lambda: None

    def connect(self) -> None:
        """Begin with a new dialogue."""
        self.dialogue, self.speech = cast("CapableDialogue", self.engine.dialogue()), ReplySpeech(self.engine)

    @property
    def chat(self) -> Chat:
        return self.history.chat

    @property
    def answered(self) -> bool:
        """Whether the latest turn entered the history, as one without speech does not."""
        return self.last is self.current

    def emit(self, event: Event, turn: int | None = None) -> Event:
        """Stamp an event and show it to the observers."""
        event = replace(event, time=self.clock(), turn=self.turn if turn is None else turn)
        for observer in self.observers:
            observer(event)
        return event

    def require_fit(self, what: str, system: str, *messages: Message) -> None:
        """Refuse what could not be answered even alone, and so would evict itself with all the history."""
        chat, history = self.chat, self.chat.history[: self.chat.pinned] + messages
        if self.engine.capabilities.measures:
            settings = replace(chat.settings, system=system)
            self.dialogue.require_fit(
                replace(chat, settings=settings, history=history, listening=False), what
            )

    # The user's audio.

    def begin_turn(self) -> list[Event]:
        self.close_reply()
        events: list[Event] = []
        if self.chat.listening and self.heard and not self.engine.capabilities.duplex:
            seconds = self.heard / self.engine.rate
            events.append(self.emit(ev.Notice(f"{seconds:.1f} s of an unanswered turn were dropped")))
        self.turn += 1
        events += self.forget_if_asked()
        self.listen([])
        return [*events, self.emit(ev.TurnStart()), *self.settle()]

    def listen(self, heard: Iterable[Samples]) -> None:
        """Open the turn, with this audio at the engine's rate."""
        self.dialogue.begin_turn()
        self.current = Turn(self.turn)
        self.history.listen(True)
        self._resampler, self.heard = None, 0
        for samples in heard:
            self._hear(samples)

    def feed(self, samples: Samples, rate: int) -> None:
        if not self._resampler or self._resampler.rate != rate:
            self.flush_audio()
            self._resampler = Resampler(rate, self.engine.rate)
        self._hear(self._resampler.push(samples))

    def _hear(self, samples: Samples) -> None:
        self.heard += len(samples)
        if not self.engine.capabilities.duplex:
            self.current.heard.append(samples)
        self.dialogue.hear(samples)

    def flush_audio(self) -> None:
        if self._resampler:
            self._hear(self._resampler.flush())
            self._resampler = None

    # The reply.

    def ask(self, text: str | None, instructions: str, adapt: Callable[[Chat], Chat]) -> Reply:
        """`adapt` makes the changes to the chat that hold for this reply alone."""
        check_text("" if text is None else text, "the message")
        check_text(instructions, "the instructions")
        checked(self.engine, adapt(Chat(self.chat.settings, instructions=instructions)))
        self.close_reply()
        if not self.chat.listening:
            self.begin_turn()
        self.flush_audio()
        self._take_late_results()
        chat = adapt(replace(self.chat, instructions=instructions))
        self.history.news = "" if chat.unprompted else self.history.news
        self.current.unprompted, self.current.max_tokens = chat.unprompted, chat.settings.max_new_tokens
        return self.open_reply(self._answer(chat, text))

    def open_reply(self, events: Iterable[Event]) -> Reply:
        reply, self.begun = self._generate(events), True
        next(reply)  # into its `try`, so that even a reply that is never pulled closes the turn
        self._reply = weakref.ref(reply)  # so that a caller who drops it closes it
        return reply

    @property
    def replying(self) -> bool:
        return (reply := self._reply()) is not None and getgeneratorstate(reply) != GEN_CLOSED

    def close_reply(self) -> None:
        if reply := self._reply():
            eager, self.eager = self.eager, False  # the caller settles, once it has made its own change
            try:
                reply.close()
            finally:
                self.eager = eager

    def _answer(self, chat: Chat, text: str | None) -> Iterator[Event]:
        if chat.tools and chat.tools != self._unused and not self.engine.capabilities.tools:
            self._unused, names = chat.tools, ", ".join(tool.name for tool in chat.tools)
            yield ev.Notice(f"this model cannot call tools, so it answers without {names:.200}")
        if chat.tools and self.engine.capabilities.duplex:  # it takes its own turns, so it runs them too
            yield from self.dialogue.reply(chat, text)
        else:
            yield from answer(self.dialogue, chat, self.current, text, self.runner)

    def _generate(self, events: Iterable[Event]) -> Reply:
        end, before = ev.End("finished"), self.chat.history
        try:
            yield self.emit(ev.TurnEnd())
            for event in self._run(events):
                if isinstance(event, ev.End):
                    end = event
                else:
                    yield event
        except BaseException as error:
            if isinstance(events, Generator):
                events.close()
            failed = isinstance(error, Exception)
            if failed and self.current.parts[0].empty:
                self.current.user = None  # it leaves no trace in the history; `resume_turn` can try it again
            self._commit(before)
            self.emit(ev.End("invalid", redact(str(error))) if failed else ev.End("cancelled"))
            try:
                self.settle()
            except Exception:
                if not failed:  # else the first error is the one to report, and the next call tries again
                    raise
            raise
        self._commit(before)
        yield from [*self.settle(), self.emit(end)]

    def _run(self, events: Iterable[Event]) -> Iterator[Event]:
        """The dialogue's events with their audio added: stamped, observed, and filtered by the mode."""
        hidden = {"text": (ev.Audio, ev.Frames), "speech": (ev.Text,), "both": ()}[self.chat.settings.mode]
        routed = self.speech.add_to(events, lambda: (self.current, self.chat))
        for event in map(self._follow, ev.timed(routed, self.clock, lambda: self.turn)):
            if not isinstance(event, ev.End):  # that is emitted once the turn is in the history
                for observer in self.observers:
                    observer(event)
            if not isinstance(event, hidden):
                yield event

    def _follow(self, event: Event) -> Event:
        match event:
            case ev.Forgotten():
                self.history.evict(event.messages, self.turn)
                self.last, self._evicting = self.last if self.chat.history else None, True
            case ev.CacheChange() if self._evicting:  # however many steps later that comes
                self._evicting = False
                return replace(event, action="evict") if event.action == "rewind" else event
            case ev.Transcript() if event.language and (event.final or not self.chat.language):
                self.history.chat = replace(self.chat, language=event.language)
            case ev.ToolResult() if self.engine.capabilities.duplex:
                part = self.current.part
                if any(call.id == event.call_id for call in part.calls):
                    part.results.append(as_message(event, self.turn))
                    self.current.parts += [ReplyPart()] * (len(part.results) == len(part.calls))
        return event

    def _commit(self, before: tuple[Message, ...]) -> None:
        messages = self.current.messages()
        self.history.commit(messages, before)
        self.history.listen(False)
        self.last = self.current if messages else None

    # The history and the cache.

    def prefill(self) -> Iterator[Event]:
        yield from self._take_late_results()
        for event in self._run(self.dialogue.prefill(self.chat)):
            if isinstance(event, ev.End):  # a duplex model has ended a reply, and listens on
                self._commit(self.chat.history)
                event = self.emit(event)
                self.turn += 1
                self.current = Turn(self.turn)
                self.history.listen(True)
            yield event

    def settle(self) -> list[Event]:
        """Bring the cache up to date, if that is our job. A reply being made needs the cache as it is."""
        return list(self.prefill()) if self.eager and not (self.chat.listening and self.replying) else []

    def forget(self, messages: int, reason: str) -> list[Event]:
        self.history.forget(messages)
        self.last = None
        return [self.emit(ev.Forgotten(messages, reason))] if messages else []

    def forget_if_asked(self) -> list[Event]:
        settled = 0 if self.chat.settings.history else self.history.settled()
        return self.forget(settled, "history is off") if settled else []

    def start_afresh(self, reason: str) -> list[Event]:
        self.begun, self.history.chat = False, replace(self.chat, language="")
        self.runner.keep(())
        return self.forget(len(self.chat.history), reason)

    def went_back(self) -> None:
        """Let go of the turns and tool calls that are no longer in the history."""
        self.current, self.last = Turn(0), None
        self.runner.keep({call.id for message in self.chat.history for call in message.calls})

    def _take_late_results(self) -> list[Event]:
        results = self.runner.late_results()
        for result in results:
            message = as_message(result, self.chat.history[-1].turn if self.chat.history else 0)
            self.history.put((*self.chat.history, message))
            self.history.news = message.id
        return [self.emit(result) for result in results]


def checked(engine: Engine, chat: Chat) -> Chat:
    greeting = chat.settings.greeting or chat.settings.greeting_instructions
    unrun = any(not (tool.function and engine.capabilities.tools) for tool in chat.tools)
    require(
        not (engine.capabilities.duplex and (greeting or chat.history or unrun or chat.instructions)),
        "a duplex model takes no greeting, messages, tools or instructions for one reply",
    )
    return chat
