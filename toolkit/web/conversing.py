"""The part of a protocol that holds a hands-free conversation."""

from __future__ import annotations

import time
from abc import abstractmethod
from collections.abc import Iterable

from toolkit import events as ev
from toolkit.conversation import Conversation
from toolkit.events import Event, Samples
from toolkit.generation.chat import Settings
from toolkit.session import StreamingSession
from toolkit.turn_taking import TurnTaking
from toolkit.web.line import Handler, Line


class ConversationHandler(Handler):
    """Owns the session and its logs. A protocol adds `receive`, `translate` and `error`.

    Pass what each method of `conversation` returns to `relay`, and give it audio through `hear`.
    """

    def __init__(
        self, line: Line, settings: Settings, turn_taking: TurnTaking, voice: str | None = None
    ) -> None:
        super().__init__(line)
        self.session = StreamingSession(line.service.engine_with(voice), settings)
        try:
            self.conversation = Conversation(self.session, turn_taking)
        except BaseException:
            self.session.close()
            raise

    @abstractmethod
    def translate(self, event: Event) -> None:
        """Send the caller whatever this event means in the protocol."""

    def hear(self, samples: Samples, rate: int, arrived: float) -> None:
        self.line.audio.spend(len(samples) / rate)
        if len(samples):
            self.relay(self.conversation.hear(samples, rate, arrived))

    def relay(self, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, ev.Speech | ev.Transcript | ev.Text):
                self.line.active = time.perf_counter()
            self.translate(event)

    def due(self) -> float | None:
        return self.conversation.due()

    def deadline(self) -> float:
        return self.conversation.deadline()

    def step(self) -> None:
        self.relay(self.conversation.step())

    def close(self) -> None:
        self.session.close()
