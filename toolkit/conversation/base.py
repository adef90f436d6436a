"""What both ways of sharing the floor have in common: a session, its background work, and an outbox."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

from toolkit.conversation.phases import Job
from toolkit.events import Event
from toolkit.session import StreamingSession
from toolkit.turn_taking import TurnTaking

Action = Callable[[StreamingSession], list[Event]]
Start = Callable[[StreamingSession], Iterator[Event]]


class ConversationBase(ABC):
    def __init__(self, session: StreamingSession, options: TurnTaking) -> None:
        self.session, self.options, self._clock = session, options, session.clock
        self._out: list[Event] = []
        self._background: Iterator[Event] | None = None
        self._stale = True  # the session may have something to prefill

    def drain(self) -> list[Event]:
        """The events that the user should now get."""
        out, self._out = self._out, []
        return out

    def next_job(self, now: float) -> Job | None:
        """The first that is due, or else the one that will be due soonest."""
        return min(self._jobs(now), key=lambda job: max(job.due, now), default=None)

    @abstractmethod
    def _jobs(self, now: float) -> Iterator[Job]:
        """All the work that needs no more input, the most urgent first."""

    def _tell(self, event: Event) -> None:
        """Give an event of our own to the user and to the session's observers."""
        self._out.append(self.session.emit(event))

    def _act(self, action: Action) -> None:
        self._restart_prefill()
        self._out += action(self.session)

    def _restart_prefill(self) -> None:
        self._background, self._stale = None, True

    @property
    def _has_prefill(self) -> bool:
        return self._stale or self._background is not None

    def _prefill(self) -> None:
        """One step of it."""
        if self._background is None:
            self._background, self._stale = self.session.prefill(), False
        if (event := next(self._background, None)) is None:
            self._background = None
        else:
            self._out.append(event)
