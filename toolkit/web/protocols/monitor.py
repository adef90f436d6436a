"""The machinery as it runs, for a caller who asks to see it: state, cache and latency."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any

from toolkit import events as ev
from toolkit.analysis.latency import turn_figures
from toolkit.analysis.trace.records import lighten
from toolkit.conversation import Conversation
from toolkit.events import Event

MAX_TURN_EVENTS = 20_000
TOKEN_INTERVAL = 0.1  # seconds between reports of a cache that grows token by token
FIGURES = (
    "turn",
    "latency_ms",
    "stages",
    "underruns",
    "underrun_ms",
    "real_time_factor",
    "prefilled_tokens",
    "wasted_tokens",
)


class Monitor:
    def __init__(self, conversation: Conversation, tell: Callable[[str, dict[str, Any]], None]) -> None:
        self._conversation, self._tell = conversation, tell
        self._events: deque[Event] = deque(maxlen=MAX_TURN_EVENTS)  # of the latest turns
        self._duplex, self._state = conversation.session.engine.capabilities.duplex, ""
        self._counts: dict[str, int] = {}
        self._told = 0.0
        self._chunks = 0
        self._playing: int | None = None  # the turn whose reply is out, and may yet be retracted
        conversation.session.observers.append(self._observe)

    def sent(self, event: Event) -> None:
        """Follow an event that has gone to the caller. Figures wait until the first audio is on its way."""
        if isinstance(event, ev.Audio):
            self._chunks += 1
        if isinstance(event, ev.End) or (isinstance(event, ev.Audio) and self._chunks == 2):
            for figures in turn_figures(e for e in self._events if e.turn == event.turn):
                # After a reply that came too early and was retracted, the stages are those of the answer.
                if total := figures.latency_ms or sum(figures.stages.values()):
                    told = {name: getattr(figures, name) for name in FIGURES}
                    self._tell("latency", told | {"latency_ms": total})
        if isinstance(event, ev.End):
            self._chunks = 0
            while self._events and self._events[0].turn < event.turn:  # the next turn may have begun
                self._events.popleft()
        if isinstance(event, ev.Retract):
            self._playing = None
        elif isinstance(event, ev.Release) or (isinstance(event, ev.End) and self._duplex):
            self._finish()
            self._playing = event.turn

    def update(self) -> None:
        if (state := self._conversation.state) != self._state:
            self._state = state
            self._tell("state", {"state": state})
        if state in ("waiting", "listening"):
            self._finish()

    def _finish(self) -> None:
        if self._playing is not None:
            self._tell("turn", {"turn": self._playing})
        self._playing = None

    def _observe(self, event: Event) -> None:
        if not isinstance(event, ev.UserAudio):
            self._events.append(lighten(event, audio=False))
        if isinstance(event, ev.CacheChange):
            self._counts = dict(event.counts)
            self._tell_cache(event.action, event)
        elif isinstance(event, ev.Token) and event.length and event.time - self._told >= TOKEN_INTERVAL:
            self._tell_cache("generate", event)

    def _tell_cache(self, action: str, event: ev.CacheChange | ev.Token) -> None:
        self._told = event.time
        self._tell(
            "cache", {"action": action, "length": event.length, "bytes": event.bytes, "counts": self._counts}
        )
