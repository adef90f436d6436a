"""A dialogue made of a transcriber and a model that answers text."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Protocol, cast

from toolkit.engine import Transcriber
from toolkit.events import End, Event, Samples, Transcript
from toolkit.generation.chat import Chat


class ChatAdapter(Protocol):
    """One conversation with a chat model. The generators follow the rules of `Dialogue`."""

    @property
    def length(self) -> int: ...

    def prefill(self, chat: Chat, words: str) -> Iterator[Event]:
        """Come to hold `chat` and, if it is listening, the user's `words` so far."""

    def reply(self, chat: Chat, words: str) -> Iterator[Event]:
        """Answer `words`, even if empty: a `Verdict` if the model has one, `Token` and `Text`, then `End`."""

    def close(self) -> None: ...


class CapableAdapter(ChatAdapter, Protocol):
    """As `CapableDialogue`. `heard` is the latest partial transcript."""

    def anticipate(self, heard: str) -> Event | None: ...

    def require_fit(self, chat: Chat, what: str) -> None: ...


class Cascade:
    """Prefills the chat model with stable words while the user speaks."""

    def __init__(self, transcriber: Callable[[], Transcriber], adapter: ChatAdapter) -> None:
        self._new_transcriber = transcriber
        self.transcriber, self.adapter = transcriber(), adapter
        self._heard = ""

    @property
    def length(self) -> int:
        return self.adapter.length

    def begin_turn(self) -> None:
        self.transcriber, self._heard = self._new_transcriber(), ""

    def hear(self, samples: Samples) -> None:
        self.transcriber.hear(samples)

    def prefill(self, chat: Chat) -> Iterator[Event]:
        early = chat.listening and chat.settings.prefill
        for event in self.transcriber.partial() if early else ():
            self._heard = event.text if isinstance(event, Transcript) else self._heard
            yield event
        yield from self.adapter.prefill(chat, self.transcriber.stable if early else "")

    def anticipate(self) -> Event | None:
        return cast("CapableAdapter", self.adapter).anticipate(self._heard)

    def require_fit(self, chat: Chat, what: str) -> None:
        cast("CapableAdapter", self.adapter).require_fit(chat, what)

    def reply(self, chat: Chat, text: str | None) -> Iterator[Event]:
        words = ""
        for event in self.transcriber.final():
            if isinstance(event, Transcript) and event.final:
                words = f"{event.text} {text or ''}".strip()
                chat = replace(chat, language=event.language or chat.language)
                event = replace(event, text=words)
            yield event
        if words or chat.unprompted:
            yield from self.adapter.reply(chat, words)
        else:
            yield End("finished", "no speech")

    def rehear(self) -> Iterator[Event]:
        return self.transcriber.final()

    def close(self) -> None:
        self.adapter.close()
