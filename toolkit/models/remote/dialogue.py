"""What the duplex clients share: polling, the wait for an answer, and a server that goes away."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from toolkit import events as ev
from toolkit.errors import ModelError, require
from toolkit.events import Event, Samples
from toolkit.generation.chat import Chat, Settings
from toolkit.models.remote.link import Dropped
from toolkit.options import Options, option
from toolkit.redaction import public_address
from toolkit.streams.input_buffer import InputBuffer

WAIT = 0.02  # seconds that one step of `reply` waits for the server


@dataclass(frozen=True)
class Waits(Options):
    """The part options of every remote family, in seconds."""

    quiet: float = option(1.6, "Silence that ends a reply, where the server does not mark its end.", above=0)
    patience: float = option(10.0, "For a reply to begin, once the server has the whole turn.", above=0)
    reply: float = option(120.0, "From then until the reply is cut off.", above=0)
    server: float = option(30.0, "For a greeting, for audio to be taken, or for a lost link.", above=0)


class RemoteDialogue(ABC):
    """The server holds the context, so `length` is 0. After a lost server, the next call connects afresh."""

    length = 0

    def __init__(self, url: str, waits: Waits, buffer: InputBuffer) -> None:
        self.url, self.waits, self.buffer, self.rate = url, waits, buffer, buffer.rate
        self.where = public_address(url)
        self._outbox: deque[Event] = deque()  # so that a caller who stops pulling loses nothing
        self._ready = False  # the server has greeted us
        self._speaking = False  # a reply has begun and not ended
        self._muted = False  # the rest of it is unwanted
        self._words = ""  # the user's, from a server that transcribes

    @abstractmethod
    def hear(self, samples: Samples) -> None: ...

    @abstractmethod
    def _exchange(self, settings: Settings, wait: float) -> None:
        """Connect if need be, send what is due, and put what has arrived in the outbox."""

    @abstractmethod
    def _close_turn(self) -> None: ...

    @abstractmethod
    def _delivered(self) -> bool:
        """Whether the server has all of the closed turn."""

    @abstractmethod
    def _disconnect(self, politely: bool) -> None:
        """Hang up."""

    def begin_turn(self) -> None:
        self._words = ""

    def prefill(self, chat: Chat) -> Iterator[Event]:
        if chat.listening or self._ready:
            self._poll(chat.settings, 0)
        while self._outbox:
            if isinstance(event := self._outbox.popleft(), ev.End):
                self._words = ""
            yield event

    def reply(self, chat: Chat, text: str | None) -> Iterator[Event]:
        """Send the rest of the turn, then silence, until the model has spoken and stopped."""
        require(not text, "a duplex model only listens: it cannot read a typed message")
        self._close_turn()
        end, closed = ev.End("finished", "the model stayed quiet"), False
        try:
            for event in self._until_answered(chat.settings):
                if not closed and isinstance(event, ev.Text | ev.Audio):
                    yield ev.Transcript(self._words, final=True)
                    closed = True
                if isinstance(event, ev.End):
                    end = self._unless_failed(event)
                else:
                    closed = closed or (isinstance(event, ev.Transcript) and event.final)
                    yield event
        except BaseException:
            self._stop()
            raise
        if not closed:
            yield ev.Transcript(self._words, final=True)
        yield end

    def close(self) -> None:
        self._forget(politely=True)

    def check(self) -> None:
        """Raise `ModelError` unless the server greets us. Then hang up."""
        with closing(self):
            while not self._ready:
                self._poll(Settings(), WAIT)

    def _until_answered(self, settings: Settings) -> Iterator[Event]:
        """A reply is not the answer if it is cancelled, or ends before the server has the whole turn."""
        deadline = time.monotonic() + self.waits.server + self.waits.reply + self.buffer.pending / self.rate
        while not self._delivered():
            yield from self._step(settings)
            if time.monotonic() > deadline:
                self._forget(politely=False)
                raise ModelError(f"the server at {self.where} does not take our audio; restart it")
        began, padded = time.monotonic(), 0
        while (waited := time.monotonic() - began) < self.waits.reply:
            if waited > self.waits.patience and (self._muted or not self._speaking):
                yield ev.Notice(f"no reply began within {self.waits.patience:g} s")
                return
            self.hear(np.zeros(int(waited * self.rate) - padded, np.float32))  # as a microphone would
            padded = int(waited * self.rate)
            for event in self._step(settings):
                yield event
                if isinstance(event, ev.End) and event.reason != "cancelled":
                    return
        self._stop()
        yield ev.End("limit", f"the reply went on for {self.waits.reply:g} s")

    def _unless_failed(self, end: ev.End) -> ev.End:
        if end.reason == "invalid":
            raise ModelError(f"the server at {self.where} failed to answer: {end.detail}")
        return end

    def _step(self, settings: Settings) -> Iterator[Event]:
        if not self._outbox:
            self._poll(settings, WAIT)
        while self._outbox:
            yield self._outbox.popleft()

    def _poll(self, settings: Settings, wait: float) -> None:
        try:
            self._exchange(settings, wait)
        except Dropped as error:
            if self._outbox:  # that goes out first; the next poll meets the same end
                return
            was_ready = self._ready
            self._forget(politely=False)
            if was_ready:
                remedy = "check that it still runs, then start again: it will not remember this conversation"
                raise ModelError(f"lost the server at {self.where} ({error}); {remedy}") from error
            raise ModelError(
                f"cannot talk to {self.where} ({error}); start that server, or correct --url"
            ) from error
        except ModelError:
            self._forget(politely=True)
            raise

    def _say(self, event: ev.Text | ev.Audio) -> None:
        self._speaking = True
        if not self._muted:
            self._outbox.append(event)

    def _end(self, end: ev.End) -> None:
        if not self._muted:
            self._outbox.append(end)
        self._speaking = self._muted = False

    def _stop(self) -> None:
        """Drop the rest of the reply that is under way, with its `End`."""
        self._muted = self._speaking
        self._outbox = deque(e for e in self._outbox if not isinstance(e, ev.Text | ev.Audio | ev.End))

    def _interrupt(self) -> None:
        """As `_stop`, for a caller who is polling and so needs an `End` now."""
        if (self._speaking and not self._muted) or any(isinstance(e, ev.End) for e in self._outbox):
            self._stop()
            self._outbox.append(ev.End("cancelled"))

    def _forget(self, politely: bool) -> None:
        self._disconnect(politely)
        self.buffer.clear()
        self._ready = self._speaking = self._muted = False
