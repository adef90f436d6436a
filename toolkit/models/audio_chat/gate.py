"""Keeps a turn's audio from the model until somebody speaks."""

from __future__ import annotations

from collections import deque

import numpy as np

from toolkit.engine import Detector
from toolkit.events import Samples

THRESHOLD = 0.5
SPEECH_SECONDS = 0.09  # above the threshold without a break
LEAD_SECONDS = 1.0  # kept from before that, in case the detector missed a soft start


class SpeechGate:
    """Passes nothing before the first speech and its lead, and everything after. Any split gives the same."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        per_second = detector.rate / detector.hop
        self._recent: deque[float] = deque(maxlen=max(1, round(SPEECH_SECONDS * per_second)))
        self._lead: deque[Samples] = deque(maxlen=round((LEAD_SECONDS + SPEECH_SECONDS) * per_second))
        self._waiting: list[Samples] = []
        self._open = False

    def push(self, samples: Samples) -> None:
        """Store a copy. This runs no model."""
        self._waiting.append(np.array(samples, np.float32))

    def take(self) -> Samples:
        """The stored audio that may pass."""
        hop, nothing = self._detector.hop, np.zeros(0, np.float32)
        audio = np.concatenate([nothing, *self._waiting])
        while not self._open and len(audio) >= hop:
            self._recent += self._detector.push(audio[:hop])
            self._lead.append(audio[:hop])
            audio = audio[hop:]
            self._waiting = [audio]
            self._open = len(self._recent) == self._recent.maxlen and min(self._recent) >= THRESHOLD
        if not self._open:
            return nothing
        audio = np.concatenate([*self._lead, audio])
        self._lead, self._waiting = deque(), []
        return audio
