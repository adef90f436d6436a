"""What a protocol sees of a connection, and what it must provide."""

from __future__ import annotations

import asyncio
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal, TypeAlias

from toolkit.errors import ToolkitError
from toolkit.web.service import Service

Message: TypeAlias = bytes | str
Code: TypeAlias = Literal[
    "loading", "busy", "invalid", "failed", "rate_limit", "stalled", "time_limit", "idle", "shutdown"
]
OVERHEAD = 256  # bytes that a queued message costs beyond its own


class Hangup(ToolkitError):
    """Ends a connection. The caller is told why."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code: Code = code


class RateLimit:
    """A token bucket, which may go into debt."""

    def __init__(self, per_second: float, burst: float) -> None:
        self._rate, self._burst = per_second, burst
        self._level, self._time = burst, time.perf_counter()

    def spend(self, amount: float = 0.0) -> float:
        """Returns the seconds until any debt is paid off."""
        now = time.perf_counter()
        self._level = min(self._burst, self._level + (now - self._time) * self._rate) - amount
        self._time = now
        return max(0.0, -self._level / self._rate)


class Queue:
    """Messages between two threads, each with the time that it was put in."""

    def __init__(self) -> None:
        self.bytes = 0
        self._items: deque[tuple[Message, float]] = deque()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._items)

    def put(self, message: Message) -> None:
        with self._lock:
            self._items.append((message, time.perf_counter()))
            self.bytes += len(message) + OVERHEAD

    def take(self) -> tuple[Message, float]:
        with self._lock:
            message, since = self._items.popleft()
            self.bytes -= len(message) + OVERHEAD
        return message, since


class Channel:
    """One caller's queues. Make it on the event loop; its methods may be called from any thread."""

    def __init__(self, service: Service, query: Mapping[str, str]) -> None:
        self.service, self.query, self.limits = service, query, service.options.limits
        self.inbox, self.outbox = Queue(), Queue()
        self.audio = RateLimit(self.limits.audio_speed, self.limits.audio_burst)
        self.active = time.perf_counter()  # when somebody last said something
        self.over = False
        self.reason: Hangup | None = None  # None if the caller left
        self.wake = threading.Event()  # for the worker
        self.has_output, self.has_room, self.ended = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._loop = asyncio.get_running_loop()

    def send(self, message: Message) -> None:
        """Queue a message. This never waits."""
        if self.outbox.bytes > self.limits.unsent_bytes:
            self.end(Hangup("stalled", "the caller does not read its messages"))
        elif not self.over:
            self.outbox.put(message)
            self.signal(self.has_output)

    def end(self, reason: Hangup | None = None) -> None:
        """The first reason counts."""
        if not self.over:
            self.reason, self.over = reason, True
            self.wake.set()
            self.signal(self.ended)

    def step_aside(self) -> None:
        """Give up any place in the scheduler, so that nobody waits through work that is no model step."""
        self.service.scheduler.leave(self.wake)

    def signal(self, event: asyncio.Event) -> None:
        with suppress(RuntimeError):  # the loop has stopped
            self._loop.call_soon_threadsafe(event.set)


class Handler(ABC):
    """A protocol's side of one connection. It is made, run and closed on that connection's worker thread.

    A `ToolkitError` from `receive` is sent to the caller, who may go on. `Hangup`, or any exception from
    another method, ends the connection.
    """

    def __init__(self, channel: Channel) -> None:
        self.channel = channel

    @staticmethod
    @abstractmethod
    def error(code: Code, message: str) -> Message:
        """An error as this protocol words it."""

    @abstractmethod
    def receive(self, message: Message, arrived: float) -> None:
        """Act on a message without running a large model."""

    @abstractmethod
    def due(self) -> float | None:
        """Seconds until `step` has work: 0 for now, None for not before another message."""

    @abstractmethod
    def deadline(self) -> float:
        """The `time.perf_counter` by which the next step is needed."""

    @abstractmethod
    def step(self) -> None:
        """Do one small piece of model work."""

    @abstractmethod
    def close(self) -> None: ...

    def waits(self) -> bool:
        """Whether the next step waits on a network or a tool, and so need not queue for the cores."""
        return False

    def start(self) -> None:  # noqa: B027
        """Greet the caller."""

    def behind(self, seconds: float) -> None:  # noqa: B027
        """Input is waiting this long. Called at most once a second, and with 0 on catching up."""

    async def accompany(self) -> None:  # noqa: B027
        """Runs on the event loop until the connection ends, for output that must keep its own time."""
