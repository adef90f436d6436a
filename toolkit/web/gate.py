"""Whose model step runs next."""

from __future__ import annotations

import threading


class Gate:
    """Admits one worker at a time, the earliest deadline first. It never blocks.

    A worker is known by the event that wakes it. One that is turned away waits on that event, and so stays
    free to hear its caller meanwhile.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside: threading.Event | None = None
        self._waiting: dict[threading.Event, float] = {}

    def enter(self, worker: threading.Event, deadline: float) -> bool:
        """Whether the worker may step now. If not, it is woken when it may. Asking again keeps its place."""
        with self._lock:
            self._waiting[worker] = min(deadline, self._waiting.get(worker, deadline))
            if self._inside is None and self._next() is worker:
                self._inside = worker
                del self._waiting[worker]
            return self._inside is worker

    def leave(self, worker: threading.Event, deadline: float | None = None) -> None:
        """Leave the gate or the queue. With the `deadline` of its next step, the worker keeps a place."""
        with self._lock:
            if self._inside is worker:
                self._inside = None
            self._waiting.pop(worker, None)
            if deadline is not None:
                self._waiting[worker] = deadline
            if self._inside is None and self._waiting:
                self._next().set()

    def _next(self) -> threading.Event:
        return min(self._waiting, key=self._waiting.__getitem__)
