"""A simulated player: what a listener has heard, and when."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from toolkit.events import AUDIBLE, Samples

REPORT_GRACE = 1.0  # seconds that a client's player may run behind real time


class PlayedChunk(NamedTuple):
    """One piece of audio at the player. All are clock times."""

    ready: float  # when it reached the player
    start: float
    end: float
    onset: float | None  # its first audible sample


class Player:
    """Assumes real-time playback with no buffer of its own, unless the client reports its position."""

    def __init__(self) -> None:
        self.sent = 0  # samples
        self.until = 0.0  # when it runs dry
        self.reported: int | None = None
        self.chunks: list[PlayedChunk] = []
        self._rate = 1

    def send(self, samples: int, rate: int, now: float, onset: int | None = None) -> None:
        """Queue audio. `onset` is its `first_audible` sample, for those who measure."""
        self.sent, self._rate, start = self.sent + samples, rate, max(now, self.until)
        self.until = start + samples / rate
        self.chunks.append(
            PlayedChunk(now, start, self.until, None if onset is None else start + onset / rate)
        )

    def stop(self, time: float) -> None:
        """Drop what would have sounded from `time` on."""
        while self.chunks and self.chunks[-1].start >= time:
            self.chunks.pop()
        if self.chunks and (last := self.chunks[-1]).end > time:
            heard = last.onset is not None and last.onset < time
            self.chunks[-1] = last._replace(end=time, onset=last.onset if heard else None)
        self.until = min(self.until, time)

    def played(self, now: float) -> int:
        if self.reported is not None:
            return min(self.reported, self.sent)
        return max(0, self.sent - round(max(0.0, self.until - now) * self._rate))

    @property
    def ends(self) -> float:
        """When all that was sent counts as played."""
        behind = self.reported is not None and self.reported < self.sent - self._rate // 100
        return self.until + (REPORT_GRACE if behind else 0.0)

    def onset(self, since: float = -math.inf) -> float | None:
        """When it was first audible, from `since` on."""
        return next((max(c.onset, since) for c in self.chunks if c.onset is not None and c.end > since), None)


def first_audible(samples: Samples) -> int | None:
    loud = np.abs(samples) > AUDIBLE
    return int(loud.argmax()) if loud.any() else None
