"""The audio that a frame-synchronous model has yet to hear."""

from __future__ import annotations

from collections import deque

import numpy as np

from toolkit.events import Samples

NOTED_LAG = 0.5  # seconds


class Backlog:
    """Whole frames in order, and the start of the next.

    A packet of any size is taken whole. But if more than `max_lag` seconds of earlier packets still
    wait when it comes, they are dropped, so that a slow model goes on from the present.
    """

    def __init__(self, rate: int, hop: int, max_lag: float) -> None:
        self.frames: deque[Samples] = deque()
        self._rate, self._hop, self._max_lag = rate, hop, max_lag
        self._partial: Samples = np.zeros(0, np.float32)
        self._dropped = 0.0  # seconds, since the last report
        self._behind = self._reported = False

    @property
    def lag(self) -> float:
        """Seconds of audio that wait."""
        return len(self.frames) * self._hop / self._rate

    def add(self, samples: Samples) -> None:
        if self.lag > self._max_lag and len(samples):
            self._dropped += self.lag
            self.frames.clear()
        self._behind = self.lag > NOTED_LAG
        self._reported &= bool(self.frames)
        joined = np.concatenate([self._partial, samples])
        whole = len(joined) - len(joined) % self._hop
        self.frames.extend(joined[:whole].reshape(-1, self._hop))
        self._partial = joined[whole:].copy()

    def pad(self) -> None:
        """Complete one more frame with silence."""
        self.frames.append(np.pad(self._partial, (0, self._hop - len(self._partial))))
        self._partial = self._partial[:0]

    def report(self) -> str:
        """What the user should be told, once: that audio was dropped, or that the model is falling behind."""
        if dropped := self._dropped:
            self._dropped = 0.0
            return f"Moshi cannot keep up, so {dropped:.1f} s of your audio were dropped; use a faster device"
        if self._behind and not self._reported:
            self._reported = True
            return (
                f"Moshi is {self.lag:.1f} s behind; past {self._max_lag:g} s, the audio that waits is dropped"
            )
        return ""
