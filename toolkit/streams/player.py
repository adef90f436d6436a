"""What a listener has heard of one reply."""

from __future__ import annotations

REPORT_GRACE = 1.0  # seconds that a client's player may run behind real time


class Player:
    """Assumes real-time playback with no buffer of its own, unless the client reports its position."""

    def __init__(self) -> None:
        self.sent = 0  # samples
        self.until = 0.0  # when it runs dry
        self.reported: int | None = None
        self._rate = 1

    def send(self, samples: int, rate: int, now: float) -> None:
        self.sent, self._rate = self.sent + samples, rate
        self.until = max(now, self.until) + samples / rate

    def played(self, now: float) -> int:
        if self.reported is not None:
            return min(self.reported, self.sent)
        return max(0, self.sent - round(max(0.0, self.until - now) * self._rate))

    @property
    def ends(self) -> float:
        """When all that was sent counts as played."""
        behind = self.reported is not None and self.reported < self.sent - self._rate // 100
        return self.until + (REPORT_GRACE if behind else 0.0)
