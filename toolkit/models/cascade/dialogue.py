"""A dialogue made of a transcriber and a model that answers text."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Protocol

from toolkit.events import End, Event, Samples, Transcript
from toolkit.generation.chat import Chat


class Transcriber(Protocol):
    """The words of one turn."""

    @property
    def stable(self) -> str:
        """The words so far that are unlikely to be revised."""

    def hear(self, samples: Samples) -> None: ...

    def partial(self) -> Iterator[Event]:
        """A partial `Transcript`, if one is due."""

    def final(self) -> Iterator[Event]:
        """Ends with the final `Transcript` of all that was heard. More may still be heard afterwards."""


class Responder(Protocol):
    """One conversation with a chat model. The generators follow the rules of `Dialogue`."""

    @property
    def length(self) -> int: ...

    def prefill(self, chat: Chat, words: str) -> Iterator[Event]:
        """Come to hold `chat` and, if it is listening, the user's `words` so far."""

    def reply(self, chat: Chat, words: str) -> Iterator[Event]:
        """Answer `words`: a `Verdict` if the model can give one, `Token` and `Text`, then `End`."""

    def close(self) -> None: ...


class Cascade:
    """Prefills the chat model with stable words while the user speaks."""

    def __init__(self, transcriber: Callable[[], Transcriber], responder: Responder) -> None:
        self._new_transcriber = transcriber
        self.transcriber, self.responder = transcriber(), responder

    @property
    def length(self) -> int:
        return self.responder.length

    def begin_turn(self) -> None:
        self.transcriber = self._new_transcriber()

    def hear(self, samples: Samples) -> None:
        self.transcriber.hear(samples)

    def prefill(self, chat: Chat) -> Iterator[Event]:
        early = chat.listening and chat.settings.prefill
        if early:
            yield from self.transcriber.partial()
        yield from self.responder.prefill(chat, self.transcriber.stable if early else "")

    def reply(self, chat: Chat, text: str | None) -> Iterator[Event]:
        words = ""
        for event in self.transcriber.final():
            if isinstance(event, Transcript) and event.final:
                words = f"{event.text} {text or ''}".strip()
                event = Transcript(words, final=True, audio=event.audio)
            yield event
        if words:
            yield from self.responder.reply(chat, words)
        else:
            yield End("finished", "no speech")

    def close(self) -> None:
        self.responder.close()
