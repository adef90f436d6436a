"""Whose model step runs next."""

from __future__ import annotations

import threading

from toolkit.engine import Engine
from toolkit.models import runtime


class Scheduler:
    """Admits one worker to each lane, the earliest deadline first. It never blocks.

    A worker is known by the event that wakes it. One that is turned away waits on that event, and so stays
    free to hear its caller meanwhile. A step that runs alone has all the cores; others have a lane's share.
    """

    def __init__(self, lanes: int = 1) -> None:
        self._lanes, self._lock = lanes, threading.Lock()
        self._inside: set[threading.Event] = set()
        self._waiting: dict[threading.Event, float] = {}
        self._sharing: threading.Thread | None = None

    @classmethod
    def of(cls, engine: Engine, lanes: int | None) -> Scheduler:
        """By default there are several lanes only if the engine's parts are known to be thread-safe."""
        return cls(lanes or (runtime.default_lanes() if engine.capabilities.parallel else 1))

    def enter(self, worker: threading.Event, deadline: float) -> bool:
        """Whether the worker may step now. If not, it is woken when it may. Asking again keeps its place."""
        with self._lock:
            self._waiting[worker] = min(deadline, self._waiting.get(worker, deadline))
            if worker in self._next():
                self._inside.add(worker)
                del self._waiting[worker]
                self._share(self._lanes > 1 and len(self._inside) + len(self._waiting) > 1)
            return worker in self._inside

    def leave(self, worker: threading.Event, deadline: float | None = None) -> None:
        """Leave the lane or the queue. With the `deadline` of its next step, the worker keeps a place."""
        with self._lock:
            self._inside.discard(worker)
            self._waiting.pop(worker, None)
            if deadline is not None:
                self._waiting[worker] = deadline
            for following in self._next():
                following.set()

    def _share(self, crowded: bool) -> None:
        """The graphs for a share of the cores take memory, so they are opened only once steps have met."""
        runtime.SHARING.set(crowded)
        if crowded and not self._sharing:
            self._sharing = threading.Thread(target=runtime.share_cores, args=[self._lanes], daemon=True)
            self._sharing.start()

    def _next(self) -> list[threading.Event]:
        """Those whom the free lanes are for."""
        return sorted(self._waiting, key=self._waiting.__getitem__)[: self._lanes - len(self._inside)]
