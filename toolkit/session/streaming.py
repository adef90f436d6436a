"""The session: its history, and the calls that change it."""

from __future__ import annotations

import json
import time
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import replace
from inspect import GEN_CLOSED, getgeneratorstate
from typing import Any, Self

from toolkit import events as ev
from toolkit.engine import Anticipates, Engine, FollowsPlayback, Voice
from toolkit.errors import StateError, require
from toolkit.events import Clock, Event, Samples
from toolkit.generation.chat import Chat, Settings
from toolkit.generation.message import Message, check_text, parse_messages
from toolkit.generation.snapshot import Snapshot
from toolkit.generation.tools import Tool, Tools, as_tools
from toolkit.redaction import redact
from toolkit.session.answer import answer
from toolkit.session.calling import ToolRunner, as_message
from toolkit.session.record import Record
from toolkit.session.speech import ReplySpeech
from toolkit.session.turn import Turn
from toolkit.streams.audio import Resampler, check_rate, to_mono

Reply = Generator[Event, None, None]
Given = Message | Mapping[str, Any]
MAX_TURN_SECONDS = 3600


class StreamingSession:
    """A conversation held in a model's KV cache. Use it from one thread at a time.

    A call that takes or changes turns first closes a reply left open. One that edits the history, the
    instructions or the tools does not, and counts from the next reply. Each ends with the cache up to
    date. With `eager=False` that work is left to the caller, who pulls `prefill` when idle.
    """

    def __init__(
        self,
        engine: Engine,
        settings: Settings | None = None,
        *,
        clock: Clock = time.perf_counter,
        eager: bool = True,
        history: Iterable[Given] = (),
        tools: Tools | None = None,
    ) -> None:
        settings, given = settings or Settings(), tuple(map(Message.of, history))
        chat = Chat(settings, parse_messages(settings.messages) + given)
        chat = _checked(engine, replace(chat, tools=engine.tools if tools is None else as_tools(tools)))
        self.engine, self.clock, self.eager = engine, clock, eager
        self.dialogue = engine.dialogue()
        self.observers: list[Callable[[Event], None]] = []  # each is called with every event
        self.turn = max((message.turn for message in given), default=0)
        self.runner = ToolRunner()
        self._record = Record(chat)
        self._news = ""  # the id of a tool's late result, which the assistant has still to speak of
        self._evicting = False  # messages were evicted, and the cache has not followed yet
        self._speech = ReplySpeech(engine)
        self._current = Turn(0)
        self._answered: Turn | None = None  # the last turn of the history, while it can still be cut
        self._resampler: Resampler | None = None
        self._heard = 0  # samples in this turn
        self._begun = False  # a reply was asked for since the conversation started afresh
        self._unused: tuple[Tool, ...] = ()  # tools that the model was said not to take
        self._reply: Callable[[], Reply | None] = lambda: None

    @property
    def length(self) -> int:
        """Positions in the KV cache."""
        return self.dialogue.length

    @property
    def settings(self) -> Settings:
        return self._chat.settings

    @property
    def history(self) -> tuple[Message, ...]:
        return self._chat.history

    @property
    def tools(self) -> tuple[Tool, ...]:
        return self._chat.tools

    @property
    def greets(self) -> bool:
        """Whether the settings have a greeting that is still to be given."""
        return bool(self.settings.greeting or self.settings.greeting_instructions) and not self._begun

    @property
    def has_news(self) -> bool:
        """Whether the history ends with a tool's late result, of which `respond` would tell the user."""
        return bool(self.history) and self.history[-1].id == self._news

    @property
    def listening(self) -> bool:
        """Whether a user turn is open."""
        return self._chat.listening

    @property
    def audio_seconds(self) -> float:
        """How much the user has said in this turn."""
        return self._heard / self.engine.rate

    @property
    def answered(self) -> bool:
        """Whether the latest turn entered the history, as one without speech does not."""
        return self._answered is self._current

    def begin_turn(self) -> list[Event]:
        """Open a user turn, in place of one that is still open."""
        self._close_reply()
        events: list[Event] = []
        if self.listening and self._heard and not self.engine.duplex:
            events.append(
                self.emit(ev.Notice(f"{self.audio_seconds:.1f} s of an unanswered turn were dropped"))
            )
        self.turn += 1
        if not self.settings.history:
            events += self._forget_last_turn()
        self._listen([])
        return [*events, self.emit(ev.TurnStart()), *self._settle()]

    def feed_audio(self, pcm: Any, rate: int) -> list[Event]:
        """Take the user's audio: float or integer samples, at any rate, with any number of channels."""
        check_rate(rate)
        samples = to_mono(pcm)
        seconds = len(samples) / rate + (self.audio_seconds if self.listening else 0)
        require(
            self.engine.duplex or seconds <= MAX_TURN_SECONDS, f"a turn is limited to {MAX_TURN_SECONDS} s"
        )
        self._close_reply()
        events = [] if self.listening else self.begin_turn()
        if not self._resampler or self._resampler.rate != rate:
            self._flush_audio()
            self._resampler = Resampler(rate, self.engine.rate)
        self._hear(self._resampler.push(samples))
        return [*events, self.emit(ev.UserAudio(samples, rate)), *self._settle()]

    def prefill(self) -> Iterator[Event]:
        """Bring the cache up to date, a small step for each event. Stop pulling at any point."""
        yield from self._take_late_results()
        for event in self._run(self.dialogue.prefill(self._chat)):
            if isinstance(event, ev.End):  # a duplex model has ended a reply, and listens on
                self._commit(self.history)
                event = self.emit(event)
                self.turn += 1
                self._current = Turn(self.turn)
                self._record.listen(True)
            yield event

    def anticipate(self) -> bool:
        """After `prefill`, spend a small step of idle time on answering sooner. False if nothing is left."""
        started = self.clock()
        if event := self.dialogue.anticipate() if isinstance(self.dialogue, Anticipates) else None:
            self.emit(replace(event, duration=self.clock() - started))
        return event is not None

    def generate(self, text: str | None = None, instructions: str = "") -> Reply:
        """Close the user's turn, adding `text` if they typed, and yield the reply up to its `End`.

        Closing the generator cancels the reply. The history keeps what had been generated.
        `instructions` hold for this reply alone, on top of the system prompt.
        """
        return self._ask(text, instructions, lambda chat: chat)

    def respond(
        self,
        instructions: str = "",
        *,
        text: str | None = None,
        tools: Tools | None = None,
        max_new_tokens: int | None = None,
    ) -> Reply:
        """As `generate`, but it replies even if the user said nothing, as after a tool's result."""
        own = self.tools if tools is None else as_tools(tools)
        settings = (
            self.settings if max_new_tokens is None else replace(self.settings, max_new_tokens=max_new_tokens)
        )
        unprompted = not self.engine.duplex
        return self._ask(
            text,
            instructions,
            lambda chat: replace(chat, settings=settings, tools=own, unprompted=unprompted),
        )

    def speak(self, text: str) -> Reply:
        """Have the assistant say exactly this, as a turn of its own."""
        check_text(text, "the text")
        require(text.strip(), "there is nothing to say")
        require(not self.engine.duplex, "a duplex model chooses its own words")
        self._close_reply()
        if not self.listening or self._heard:
            self.begin_turn()
        events: list[Event] = [ev.Text(text), ev.End("finished")]
        if not self.engine.voice and self.settings.mode != "text":
            events.insert(
                0, ev.Notice("this engine has no voice that takes text, so fixed words are only shown")
            )
        self._current.unprompted = True
        return self._open_reply(events)

    def greet(self) -> Reply:
        """Speak first, as the settings say."""
        greeting = self.settings.greeting
        return self.speak(greeting) if greeting.strip() else self.respond(self.settings.greeting_instructions)

    def interrupt(self, played_samples: int | None = None) -> list[Event]:
        """Stop the last reply, and keep only the words within its first `played_samples`.

        Without a number, that is what `acknowledge` was last told, or else all the audio made.
        """
        require((played_samples or 0) >= 0, f"played_samples must be 0 or more, not {played_samples}")
        self._close_reply()
        live = self.engine.duplex and self._current.samples and not self.answered  # it speaks as it listens
        if not (turn := self._current if live else self._answered):
            return self._settle()
        played = turn.stop_at(played_samples)
        if isinstance(self.dialogue, FollowsPlayback):
            self.dialogue.played(played, stopped=True)
        self._record.revise(turn.messages())
        return [self.emit(ev.Interrupt(played, *turn.split_reply()), turn.number), *self._settle()]

    def acknowledge(self, played_samples: int) -> None:
        """Note how much of the last reply has been played."""
        turn = self._current if self._current.samples else self._answered or self._current
        turn.acknowledged = played_samples
        if isinstance(self.dialogue, FollowsPlayback):
            self.dialogue.played(played_samples, stopped=False)

    def hurry(self) -> None:
        """The player is about to run dry: speak the words in hand without waiting for a full phrase."""
        self._speech.hurry()

    def resume_turn(self) -> list[Event]:
        """The user had not finished: take back the reply and go on listening to the same turn."""
        self._close_reply()
        if self.listening or not self._current.number:
            raise StateError("there is no closed turn to resume")
        if self._current.acted:
            raise StateError("a tool has run for this reply, so it cannot be taken back; interrupt it")
        if self.answered:
            self._record.remove(self._current.messages())
            self._answered = None
        self._current = Turn(self.turn, self._current.heard)
        self._record.listen(True)
        return [self.emit(ev.Retract()), *self._settle()]

    def set_history(self, messages: Iterable[Given]) -> list[Event]:
        """Replace the history with messages in any order. A reply that is open goes before those appended."""
        require(not self.engine.duplex, "a duplex model keeps its own history")
        known = {id(message) for message in self.history}
        history = tuple(m if isinstance(m, Message) and id(m) in known else Message.of(m) for m in messages)
        require(len({message.id for message in history}) == len(history), "two messages have the same id")
        answered = {message.call_id for message in self.history}
        names = {call.id: call.name for m in history + self._current.messages() for call in m.calls}
        self._record.put(history)
        results = [m for m in history if m.call_id in names and m.call_id not in answered]
        return [
            *(self.emit(ev.ToolResult(m.call_id, names[m.call_id], m.text)) for m in results),
            *self._edited(),
        ]

    def add(self, message: Given, index: int | None = None) -> list[Event]:
        """Put a message into the history, at its end or before `index`. Nothing is answered."""
        place = len(self.history) if index is None else index
        return self.set_history((*self.history[:place], message, *self.history[place:]))

    def delete(self, id: str) -> list[Event]:
        require(any(message.id == id for message in self.history), f"the history has no message {id!r:.40}")
        return self.set_history(message for message in self.history if message.id != id)

    def instruct(self, system: str) -> list[Event]:
        """Change the system prompt and keep the history, where the engine allows."""
        settings = replace(self.settings, system=system)
        if self.engine.duplex:
            return self.configure(settings)
        self._record.chat = replace(self._chat, settings=settings)
        return self._edited()

    def set_tools(self, tools: Tools) -> list[Event]:
        """Python functions, or `Tool`s without one, which the caller runs."""
        self._record.chat = _checked(self.engine, replace(self._chat, tools=as_tools(tools)))
        return self._edited()

    def configure(self, settings: Settings, keep_history: bool = False) -> list[Event]:
        """Change the settings. Unless `keep_history`, a new `system`, `mode` or `messages` starts afresh."""
        _checked(self.engine, Chat(settings, parse_messages(settings.messages)))
        self._close_reply()
        old, self._record.chat = self.settings, replace(self._chat, settings=settings)
        names = {"system": "the system prompt", "mode": "the mode", "messages": "the opening messages"}
        changed = [said for name, said in names.items() if getattr(settings, name) != getattr(old, name)]
        afresh = changed and (self.engine.duplex or not keep_history)
        return (self._start_afresh(f"{changed[0]} changed") if afresh else []) + self._settle()

    def set_voice(self, voice: Voice) -> list[Event]:
        """Speak with another voice from the next reply on. The history and the cache stay."""
        require(self.engine.voice, "this engine speaks with its own codec, and takes no other voice")
        self._close_reply()
        self.engine = replace(self.engine, voice=voice, info={**self.engine.info, **voice.info})
        self._speech = ReplySpeech(self.engine)
        self.emit(ev.VoiceChange(json.dumps(dict(voice.info))))
        return self._settle()

    def snapshot(self) -> Snapshot:
        """The conversation as it stands. No cache is copied, so this is instant at any length."""
        self._close_reply()
        self._settle()
        started = self.clock()
        heard = tuple(self._current.heard) if self.listening else ()
        snapshot = Snapshot(replace(self._chat, tools=()), self.length, self.engine.rate, heard)
        self.emit(ev.Checkpoint("snapshot", self.length, duration=self.clock() - started))
        return snapshot

    def restore(self, snapshot: Snapshot) -> list[Event]:
        """Go back to a snapshot, as often as you like. What the cache no longer holds is computed again."""
        self._go_back()
        snapshot = snapshot.at_rate(self.engine.rate)
        self._record = Record(replace(snapshot.chat, tools=self.tools))
        self._current, self._answered, self._begun = Turn(0), None, bool(self.history)
        self._drop_lost_calls()
        self.turn = max([self.turn, *(message.turn for message in self.history)])
        if snapshot.chat.listening:
            self.turn += not self.turn or any(message.turn == self.turn for message in self.history)
            self._listen(snapshot.heard)
        return [*self._settle(), self.emit(ev.Checkpoint("restore", self.length))]

    def undo(self) -> list[Event]:
        """Drop the last exchange, and any turn that is open. What was evicted since it began comes back."""
        self._go_back()
        for turn in self._record.undo():
            self.emit(ev.Undone(turn))
        self._current, self._answered = Turn(0), None
        self._drop_lost_calls()
        self._record.listen(False)
        return [*self._settle(), self.emit(ev.Checkpoint("restore", self.length))]

    def reset(self) -> list[Event]:
        """Forget everything but the settings and the tools."""
        self._close_reply()
        self._current, self._heard = Turn(0), 0
        self._record.listen(False)
        if self.engine.duplex:
            self.dialogue.close()
            self.dialogue, self._speech = self.engine.dialogue(), ReplySpeech(self.engine)
        self.emit(ev.Reset())
        return self._start_afresh("reset") + self._settle()

    def close(self) -> None:
        self._close_reply()
        self.dialogue.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def emit(self, event: Event, turn: int | None = None) -> Event:
        """Stamp an event and show it to the observers."""
        event = replace(event, time=self.clock(), turn=self.turn if turn is None else turn)
        for observer in self.observers:
            observer(event)
        return event

    @property
    def _chat(self) -> Chat:
        return self._record.chat

    def _ask(self, text: str | None, instructions: str, adapt: Callable[[Chat], Chat]) -> Reply:
        check_text("" if text is None else text, "the message")
        check_text(instructions, "the instructions")
        _checked(self.engine, adapt(Chat(self.settings, instructions=instructions)))
        self._close_reply()
        if not self.listening:
            self.begin_turn()
        self._flush_audio()
        self._take_late_results()
        chat = adapt(replace(self._chat, instructions=instructions))
        self._news = "" if chat.unprompted else self._news
        self._current.unprompted, self._current.max_tokens = chat.unprompted, chat.settings.max_new_tokens
        return self._open_reply(self._answer(chat, text))

    def _answer(self, chat: Chat, text: str | None) -> Iterator[Event]:
        if chat.tools and chat.tools != self._unused and not getattr(self.dialogue, "takes_tools", False):
            self._unused, names = chat.tools, ", ".join(tool.name for tool in chat.tools)
            yield ev.Notice(f"this model cannot call tools, so it answers without {names:.200}")
        yield from answer(self.dialogue, chat, self._current, text, self.runner)

    def _take_late_results(self) -> list[Event]:
        results = self.runner.late_results()
        for result in results:
            self._record.put(
                (*self.history, as_message(result, self.history[-1].turn if self.history else 0))
            )
            self._news = self.history[-1].id
        return [self.emit(result) for result in results]

    def _drop_lost_calls(self) -> None:
        self.runner.keep({call.id for message in self.history for call in message.calls})

    def _open_reply(self, events: Iterable[Event]) -> Reply:
        reply, self._begun = self._generate(events), True
        next(reply)  # into its `try`, so that even a reply that is never pulled closes the turn
        self._reply = weakref.ref(reply)  # so that a caller who drops it closes it
        return reply

    def _generate(self, events: Iterable[Event]) -> Reply:
        end, before = ev.End("finished"), self.history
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
            if failed and self._current.sayings[0].empty:
                self._current.user = None  # it leaves no trace in the history; `resume_turn` can try it again
            self._commit(before)
            self.emit(ev.End("invalid", redact(str(error))) if failed else ev.End("cancelled"))
            try:
                self._settle()
            except Exception:
                if not failed:  # else the first error is the one to report, and the next call tries again
                    raise
            raise
        self._commit(before)
        yield from [*self._settle(), self.emit(end)]

    def _run(self, events: Iterable[Event]) -> Iterator[Event]:
        """The dialogue's events with their audio added: stamped, observed, and filtered by the mode."""
        hidden = {"text": (ev.Audio, ev.Frames), "speech": (ev.Text,), "both": ()}[self.settings.mode]
        routed = self._speech.add_to(events, lambda: (self._current, self._chat))
        for event in ev.timed(routed, self.clock, lambda: self.turn):
            if isinstance(event, ev.Forgotten):
                self._record.evict(event.messages, self.turn)
                self._answered, self._evicting = self._answered if self.history else None, True
            elif isinstance(event, ev.CacheChange) and self._evicting:
                self._evicting = False
                event = replace(event, action="evict") if event.action == "rewind" else event
            elif (
                isinstance(event, ev.Transcript)
                and event.language
                and (event.final or not self._chat.language)
            ):
                self._record.chat = replace(self._chat, language=event.language)
            if not isinstance(event, ev.End):  # that is emitted once the turn is in the history
                for observer in self.observers:
                    observer(event)
            if not isinstance(event, hidden):
                yield event

    def _commit(self, before: tuple[Message, ...]) -> None:
        messages = self._current.messages()
        self._record.commit(messages, before)
        self._record.listen(False)
        self._answered = self._current if messages else None

    def _close_reply(self) -> None:
        if reply := self._reply():
            eager, self.eager = self.eager, False  # the caller settles, once it has made its own change
            try:
                reply.close()
            finally:
                self.eager = eager

    def _settle(self) -> list[Event]:
        return list(self.prefill()) if self.eager else []

    def _edited(self) -> list[Event]:
        """A reply that is still being made needs the cache as it is."""
        replying = self.listening and (reply := self._reply()) and getgeneratorstate(reply) != GEN_CLOSED
        return [] if replying else self._settle()

    def _go_back(self) -> None:
        if self.engine.duplex:
            raise StateError("a duplex model's state cannot be restored; reset() starts it afresh")
        self._close_reply()

    def _start_afresh(self, reason: str) -> list[Event]:
        self._begun = False
        self.runner.keep(())
        self._record.chat = replace(self._chat, language="")
        return self._forget(len(self.history), reason)

    def _forget_last_turn(self) -> list[Event]:
        """What was added since the last reply stays, as does a reply that waits for a tool's result."""
        last = max((i for i, m in enumerate(self.history) if m.role == "assistant"), default=-1)
        opening = parse_messages(self.settings.messages)
        if last < 0 or self.history[last].calls or (self.history[: last + 1] == opening[: last + 1]):
            return []
        return self._forget(last + 1, "history is off")

    def _forget(self, messages: int, reason: str) -> list[Event]:
        history = parse_messages(self.settings.messages) + self.history[messages:]
        self._record, self._answered = Record(replace(self._chat, history=history)), None
        return [self.emit(ev.Forgotten(messages, reason))] if messages else []

    def _listen(self, heard: Iterable[Samples]) -> None:
        self.dialogue.begin_turn()
        self._current = Turn(self.turn)
        self._record.listen(True)
        self._resampler, self._heard = None, 0
        for samples in heard:
            self._hear(samples)

    def _hear(self, samples: Samples) -> None:
        self._heard += len(samples)
        if not self.engine.duplex:
            self._current.heard.append(samples)
        self.dialogue.hear(samples)

    def _flush_audio(self) -> None:
        if self._resampler:
            self._hear(self._resampler.flush())
            self._resampler = None


def _checked(engine: Engine, chat: Chat) -> Chat:
    greeting = chat.settings.greeting or chat.settings.greeting_instructions
    require(
        not (engine.duplex and (greeting or chat.history or chat.tools or chat.instructions)),
        "a duplex model takes no greeting, messages, tools or instructions for one reply",
    )
    return chat
