"""The session: its history, and the calls that change it."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

from toolkit import events as ev
from toolkit.engine import Dialogue, Engine, Rehears, Voice
from toolkit.errors import StateError, require
from toolkit.events import Clock, Event
from toolkit.generation.chat import Chat, Settings
from toolkit.generation.message import Message, check_text, parse_messages
from toolkit.generation.snapshot import Snapshot
from toolkit.generation.tools import Tool, Tools, as_tools
from toolkit.session.core import Reply, SessionCore, checked
from toolkit.session.speech import ReplySpeech
from toolkit.session.turn import Turn
from toolkit.streams.audio import check_rate, to_mono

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
        settings = settings or Settings()
        messages = parse_messages(settings.messages) + tuple(map(Message.of, history))
        chat = Chat(settings, messages, tools=engine.tools if tools is None else as_tools(tools))
        self.core = SessionCore(engine, chat, clock, eager)
        self.clock, self.emit = clock, self.core.emit
        self.observers = self.core.observers  # each is called with every event

    @property
    def engine(self) -> Engine:
        return self.core.engine

    @property
    def dialogue(self) -> Dialogue:
        return self.core.dialogue

    @property
    def turn(self) -> int:
        """The number of the latest turn, from 1."""
        return self.core.turn

    @property
    def eager(self) -> bool:
        return self.core.eager

    @eager.setter
    def eager(self, eager: bool) -> None:
        self.core.eager = eager

    @property
    def length(self) -> int:
        """Positions in the KV cache."""
        return self.dialogue.length

    @property
    def settings(self) -> Settings:
        return self.core.chat.settings

    @property
    def history(self) -> tuple[Message, ...]:
        return self.core.chat.history

    @property
    def tools(self) -> tuple[Tool, ...]:
        return self.core.chat.tools

    @property
    def greets(self) -> bool:
        """Whether the settings have a greeting that is still to be given."""
        return bool(self.settings.greeting or self.settings.greeting_instructions) and not self.core.begun

    @property
    def listening(self) -> bool:
        """Whether a user turn is open."""
        return self.core.chat.listening

    @property
    def audio_seconds(self) -> float:
        """How much the user has said in this turn."""
        return self.core.heard / self.engine.rate

    def begin_turn(self) -> list[Event]:
        """Open a user turn, in place of one that is still open."""
        return self.core.begin_turn()

    def feed_audio(self, pcm: Any, rate: int) -> list[Event]:
        """Take the user's audio: float or integer samples, at any rate, with any number of channels."""
        core = self.core
        check_rate(rate)
        samples = to_mono(pcm)
        seconds = len(samples) / rate + (self.audio_seconds if self.listening else 0)
        require(
            self.engine.capabilities.duplex or seconds <= MAX_TURN_SECONDS,
            f"a turn is limited to {MAX_TURN_SECONDS} s",
        )
        core.close_reply()
        events = [] if self.listening else self.begin_turn()
        core.feed(samples, rate)
        return [*events, self.emit(ev.UserAudio(samples, rate)), *core.settle()]

    def prefill(self) -> Iterator[Event]:
        """Bring the cache up to date, a small step for each event. Stop pulling at any point."""
        return self.core.prefill()

    def anticipate(self) -> bool:
        """After `prefill`, spend a small step of idle time on answering sooner. False if nothing is left."""
        started = self.clock()
        if event := self.core.dialogue.anticipate() if self.engine.capabilities.drafts else None:
            self.emit(replace(event, duration=self.clock() - started))
        return event is not None

    def generate(self, text: str | None = None, instructions: str = "") -> Reply:
        """Close the user's turn, adding `text` if they typed, and yield the reply up to its `End`.

        Closing the generator cancels the reply. The history keeps what had been generated.
        `instructions` hold for this reply alone, on top of the system prompt.
        """
        return self.core.ask(text, instructions, lambda chat: chat)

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
        unprompted = not self.engine.capabilities.duplex
        return self.core.ask(
            text,
            instructions,
            lambda chat: replace(chat, settings=settings, tools=own, unprompted=unprompted),
        )

    def speak(self, text: str) -> Reply:
        """Have the assistant say exactly this, as a turn of its own."""
        core = self.core
        check_text(text, "the text")
        require(text.strip(), "there is nothing to say")
        require(not self.engine.capabilities.duplex, "a duplex model chooses its own words")
        core.close_reply()
        if not self.listening or core.heard:
            self.begin_turn()
        events: list[Event] = [ev.Text(text), ev.End("finished")]
        if not self.engine.voice and self.settings.mode != "text":
            events.insert(
                0, ev.Notice("this engine has no voice that takes text, so fixed words are only shown")
            )
        core.current.unprompted = True
        return core.open_reply(events)

    def greet(self) -> Reply:
        """Speak first, as the settings say."""
        greeting = self.settings.greeting
        return self.speak(greeting) if greeting.strip() else self.respond(self.settings.greeting_instructions)

    def interrupt(self, played_samples: int | None = None) -> list[Event]:
        """Stop the last reply, and keep only the words within its first `played_samples`.

        Without a number, that is what `acknowledge` was last told, or else all the audio made.
        """
        core = self.core
        require((played_samples or 0) >= 0, f"played_samples must be 0 or more, not {played_samples}")
        core.close_reply()
        live = (
            self.engine.capabilities.duplex and core.current.samples and not core.answered
        )  # it speaks as it listens
        if not (turn := core.current if live else core.last):
            return core.settle()
        played = turn.stop_at(played_samples)
        if self.engine.capabilities.remote:
            core.dialogue.played(played, stopped=True)
        core.history.revise(turn.messages())
        return [self.emit(ev.Interrupt(played, *turn.split_reply()), turn.number), *core.settle()]

    def acknowledge(self, played_samples: int) -> None:
        """Note how much of the last reply has been played."""
        core = self.core
        turn = core.current if core.current.samples else core.last or core.current
        turn.acknowledged = played_samples
        if self.engine.capabilities.remote:
            core.dialogue.played(played_samples, stopped=False)

    def reply_so_far(self, played_samples: int | None = None) -> tuple[Message, ...]:
        """The latest turn's messages as `interrupt` would leave them. This changes nothing."""
        return replace(self.core.current, played=played_samples).messages()

    def hurry(self) -> None:
        """The player is about to run dry: speak the words in hand without waiting for a full phrase."""
        self.core.speech.hurry()

    def rehear(self, samples: ev.Samples, rate: int) -> Iterator[Event]:
        """Add the silence that followed a closed turn, and transcribe the turn again if the dialogue can.

        The reply stays as it is. If the words have changed, `resume_turn` and answer them anew.
        """
        if self.listening and not self.core.replying:
            raise StateError("there is no closed turn to hear again")
        self.core.feed(samples, rate)
        self.core.flush_audio()
        self.emit(ev.UserAudio(samples, rate))
        steps = self.dialogue.rehear() if isinstance(self.dialogue, Rehears) else ()
        return map(self.emit, ev.timed(steps, self.clock))

    def resume_turn(self) -> list[Event]:
        """The user had not finished: take back the reply and go on listening to the same turn."""
        core = self.core
        core.close_reply()
        if self.listening or not core.current.number:
            raise StateError("there is no closed turn to resume")
        if core.current.acted:
            raise StateError("a tool has run for this reply, so it cannot be taken back; interrupt it")
        if core.answered:
            core.history.remove(core.current.messages())
            core.last = None
        core.current = Turn(core.turn, core.current.heard)
        core.history.listen(True)
        return [self.emit(ev.Retract()), *core.settle()]

    def set_history(self, messages: Iterable[Given]) -> list[Event]:
        """Replace the history with messages in any order. A reply that is open goes before those appended."""
        core = self.core
        require(not self.engine.capabilities.duplex, "a duplex model keeps its own history")
        known = {id(message) for message in self.history}
        history = tuple(m if isinstance(m, Message) and id(m) in known else Message.of(m) for m in messages)
        require(len({message.id for message in history}) == len(history), "two messages have the same id")
        answered = {message.call_id for message in self.history}
        names = {call.id: call.name for m in history + core.current.messages() for call in m.calls}
        core.history.put(history)
        results = [m for m in history if m.call_id in names and m.call_id not in answered]
        return [
            *(self.emit(ev.ToolResult(m.call_id, names[m.call_id], m.text)) for m in results),
            *core.settle(),
        ]

    def add(self, message: Given, index: int | None = None) -> list[Event]:
        """Put a message into the history, at its end or before `index`. Nothing is answered.

        One that cannot fit the context is refused, but for a tool's result, which is cut to fit.
        """
        message = Message.of(message)
        if message.role != "tool" and message.audio is None:
            self.core.require_fit("this message", self.settings.system, message)
        place = len(self.history) if index is None else index
        return self.set_history((*self.history[:place], message, *self.history[place:]))

    def delete(self, id: str) -> list[Event]:
        require(any(message.id == id for message in self.history), f"the history has no message {id!r:.40}")
        return self.set_history(message for message in self.history if message.id != id)

    def instruct(self, system: str) -> list[Event]:
        """Change the system prompt and keep the history, where the engine allows."""
        core = self.core
        settings = replace(self.settings, system=system)
        if self.engine.capabilities.duplex:
            return self.configure(settings)
        core.require_fit("this system prompt", system)
        core.history.chat = replace(core.chat, settings=settings)
        return core.settle()

    def set_tools(self, tools: Tools) -> list[Event]:
        """Python functions, or `Tool`s without one, which the caller runs."""
        core = self.core
        core.history.chat = checked(self.engine, replace(core.chat, tools=as_tools(tools)))
        return core.settle()

    def configure(self, settings: Settings, keep_history: bool = False) -> list[Event]:
        """Change the settings. Unless `keep_history`, a new `system`, `mode` or `messages` starts afresh."""
        core = self.core
        checked(self.engine, Chat(settings, parse_messages(settings.messages)))
        core.close_reply()
        old, core.history.chat = self.settings, replace(core.chat, settings=settings)
        names = {"system": "the system prompt", "mode": "the mode", "messages": "the opening messages"}
        changed = [said for name, said in names.items() if getattr(settings, name) != getattr(old, name)]
        afresh = changed and (self.engine.capabilities.duplex or not keep_history)
        events = core.start_afresh(f"{changed[0]} changed") if afresh else []
        return events + (core.forget_if_asked() if self.listening else []) + core.settle()

    def set_voice(self, voice: Voice) -> list[Event]:
        """Speak with another voice from the next reply on. The history and the cache stay."""
        core = self.core
        require(self.engine.voice, "this engine speaks with its own codec, and takes no other voice")
        core.close_reply()
        core.engine = replace(self.engine, voice=voice, info={**self.engine.info, **voice.info})
        core.speech = ReplySpeech(self.engine)
        self.emit(ev.VoiceChange(json.dumps(dict(voice.info))))
        return core.settle()

    def snapshot(self) -> Snapshot:
        """The conversation as it stands. No cache is copied, so this is instant at any length."""
        core = self.core
        core.close_reply()
        core.settle()
        started = self.clock()
        heard = tuple(core.current.heard) if self.listening else ()
        snapshot = Snapshot(replace(core.chat, tools=()), self.length, self.engine.rate, heard)
        self.emit(ev.Checkpoint("snapshot", self.length, duration=self.clock() - started))
        return snapshot

    def restore(self, snapshot: Snapshot) -> list[Event]:
        """Go back to a snapshot, as often as you like. What the cache no longer holds is computed again."""
        core = self.core
        self._go_back()
        snapshot = snapshot.at_rate(self.engine.rate)
        core.history.restart(replace(snapshot.chat, tools=self.tools))
        core.went_back()
        core.begun = bool(self.history)
        core.turn = max([core.turn, *(message.turn for message in self.history)])
        if snapshot.chat.listening:
            core.turn += not core.turn or any(message.turn == core.turn for message in self.history)
            core.listen(snapshot.heard)
        return [*core.settle(), self.emit(ev.Checkpoint("restore", self.length))]

    def undo(self) -> list[Event]:
        """Drop the last exchange, and any turn that is open. What was evicted since it began comes back."""
        core = self.core
        self._go_back()
        for turn in core.history.undo():
            self.emit(ev.Undone(turn))
        core.went_back()
        core.history.listen(False)
        return [*core.settle(), self.emit(ev.Checkpoint("restore", self.length))]

    def reset(self) -> list[Event]:
        """Forget everything but the settings and the tools."""
        core = self.core
        core.close_reply()
        core.current, core.heard = Turn(0), 0
        core.history.listen(False)
        if self.engine.capabilities.duplex:
            self.dialogue.close()
            core.connect()
        self.emit(ev.Reset())
        return core.start_afresh("reset") + core.settle()

    def close(self) -> None:
        self.core.close_reply()
        self.dialogue.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _go_back(self) -> None:
        if self.engine.capabilities.duplex:
            raise StateError("a duplex model's state cannot be restored; reset() starts it afresh")
        self.core.close_reply()
