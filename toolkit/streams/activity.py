"""Speech probabilities to stretches of speech."""

from __future__ import annotations

from dataclasses import dataclass

ONSET, OFFSET = 0.5, 0.35  # probabilities; between them, the last decision holds
SHORTEST_SPEECH = 0.09  # seconds; less than this is a click


@dataclass
class Activity:
    """Follows one stream, a frame at a time. Positions are in samples."""

    rate: int
    hop: int
    position: int = 0
    active: bool = False
    start: int | None = None  # of the first speech since `forget`
    end: int = 0  # of the latest speech
    voiced: int = 0  # samples of speech since `forget`

    def push(self, probability: float) -> None:
        self.active = probability >= (OFFSET if self.active else ONSET)
        if self.active and self.start is None:
            self.start = self.position
        self.position += self.hop
        if self.active:
            self.end, self.voiced = self.position, self.voiced + self.hop

    def forget(self) -> None:
        self.start, self.voiced = None, 0

    @property
    def spoke(self) -> bool:
        return self.voiced >= SHORTEST_SPEECH * self.rate

    @property
    def silence(self) -> float:
        """Seconds since the latest speech."""
        return (self.position - self.end) / self.rate
