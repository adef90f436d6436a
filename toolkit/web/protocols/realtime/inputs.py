"""How a caller's audio becomes turns: detected, committed by hand, or left to a duplex model."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from toolkit.conversation import Conversation
from toolkit.errors import require
from toolkit.events import Event, Samples
from toolkit.session import StreamingSession

Start: TypeAlias = Callable[[StreamingSession], Iterator[Event]]

MAX_SECONDS, MAX_PACKETS = 900, 200_000  # that may wait for a response
GAP = 0.2  # seconds without audio, after which a duplex model is given silence


class Input(ABC):
    """What the conversation gives back goes to `relay`."""

    def __init__(self, conversation: Conversation, relay: Callable[[list[Event]], None]) -> None:
        self.conversation, self.relay = conversation, relay

    @abstractmethod
    def append(self, samples: Samples, rate: int, arrived: float, busy: bool) -> None:
        """`busy` is whether a response is under way."""

    @abstractmethod
    def commit(self) -> bool:
        """Whether there was anything to commit."""

    @abstractmethod
    def clear(self) -> None:
        """Drop the audio since the last commit."""

    def discard(self) -> None:
        """Drop the committed audio that has not been answered."""
        self.clear()

    def answer(self, start: Start | None) -> None:
        """Begin the reply: a plain one to the committed audio, or the one that `start` makes."""
        self.relay(self.conversation.respond(start) if start else self.conversation.end_turn())


class DetectedInput(Input):
    def append(self, samples: Samples, rate: int, arrived: float, busy: bool) -> None:
        self.relay(self.conversation.hear(samples, rate, arrived))

    def commit(self) -> bool:
        return self.conversation.state in ("listening", "thinking")

    def clear(self) -> None:
        if self.commit():
            self.relay(self.conversation.interrupt())


class ManualInput(Input):
    """Audio is kept until it is answered. That of a plain turn is also prefilled as it comes."""

    def __init__(self, conversation: Conversation, relay: Callable[[list[Event]], None]) -> None:
        super().__init__(conversation, relay)
        self._packets: list[tuple[Samples, int]] = []
        self._committed = self._heard = 0  # packets
        self._seconds = self._committed_seconds = 0.0

    def append(self, samples: Samples, rate: int, arrived: float, busy: bool) -> None:
        fits = self._seconds + len(samples) / rate <= MAX_SECONDS and len(self._packets) < MAX_PACKETS
        require(fits, f"the input buffer is full ({MAX_SECONDS} s); create a response, or clear it")
        self._packets.append((samples, rate))
        self._seconds += len(samples) / rate
        if not (busy or self._committed) and self._heard == len(self._packets) - 1:
            self._hear(len(self._packets))

    def commit(self) -> bool:
        before, self._committed = self._committed, len(self._packets)
        self._committed_seconds = self._seconds
        return self._committed > before

    def clear(self) -> None:
        if self._heard > self._committed:
            self._hear(self._committed)
        del self._packets[self._committed :]
        self._seconds = self._committed_seconds

    def discard(self) -> None:
        self._hear(0)
        self._drop_committed()

    def answer(self, start: Start | None) -> None:
        self._hear(self._committed)
        self._drop_committed()
        super().answer(start)

    def _drop_committed(self) -> None:
        del self._packets[: self._committed]
        self._seconds, self._committed_seconds = self._seconds - self._committed_seconds, 0.0
        self._committed = self._heard = 0

    def _hear(self, count: int) -> None:
        """Make the open turn hold exactly the first `count` packets."""
        if self._heard > count:
            self.relay(self.conversation.interrupt())
            self._heard = 0
        if count and not self._heard:
            self.relay(self.conversation.start_turn())
        for samples, rate in self._packets[self._heard : count]:
            self.relay(self.conversation.hear(samples, rate))
        self._heard = count


class DuplexInput(Input):
    """The model hears everything at once and speaks when it likes. Its time passes only as audio comes."""

    def __init__(self, conversation: Conversation, relay: Callable[[list[Event]], None]) -> None:
        super().__init__(conversation, relay)
        self._fresh, self._rate, self._last = False, conversation.session.engine.rate, 0.0

    def append(self, samples: Samples, rate: int, arrived: float, busy: bool) -> None:
        self._fresh, self._rate, self._last = True, rate, time.perf_counter()
        self.relay(self.conversation.hear(samples, rate, arrived))

    def commit(self) -> bool:
        fresh, self._fresh = self._fresh, False
        return fresh

    def clear(self) -> None:
        require(not self._fresh, "a duplex model has already heard that audio")

    def answer(self, start: Start | None) -> None:
        """It answers when it will."""

    def due(self) -> float:
        """Seconds until `pad`."""
        return max(0.0, self._last + GAP - time.perf_counter())

    def pad(self) -> None:
        """Stand in for the microphone of a caller who has stopped sending and waits for a response."""
        self._last = time.perf_counter()
        self.relay(self.conversation.hear(np.zeros(int(GAP * self._rate), np.float32), self._rate))
