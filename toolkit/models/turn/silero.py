"""Silero VAD. It hears each stream twice, as it is and amplified, so that very quiet voices count too."""

from __future__ import annotations

import functools
from collections.abc import Callable
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from toolkit.events import Samples
from toolkit.models.runtime import Graph

CONTEXT = 64  # samples that the model sees before each window
TARGET_PEAK = 0.1
MAX_GAIN = 30.0
PEAK_HALF_LIFE = 4.0  # seconds; longer than a pause, so that the room's noise is not lifted between words


class SileroDetector:
    """The probability of speech in each 32 ms of one stream."""

    rate = 16_000
    hop = 512

    def __init__(self, graph: Any) -> None:
        self._graph = graph
        self._state = np.zeros((2, 2, 128), np.float32)
        self._pending = np.zeros(CONTEXT, np.float32)
        self._peak = 0.0

    def push(self, samples: Samples) -> list[float]:
        audio = np.concatenate([self._pending, samples])
        starts = range(0, len(audio) - CONTEXT - self.hop + 1, self.hop)
        probabilities = [self._step(audio[start : start + CONTEXT + self.hop]) for start in starts]
        self._pending = audio[len(starts) * self.hop :]
        return probabilities

    def _step(self, window: Samples) -> float:
        decay = 0.5 ** (self.hop / self.rate / PEAK_HALF_LIFE)
        self._peak = max(float(np.abs(window).max()), self._peak * decay)
        gain = max(1.0, TARGET_PEAK / max(self._peak, TARGET_PEAK / MAX_GAIN))
        inputs = {"input": np.stack([window, window * gain]), "state": self._state, "sr": np.array(self.rate)}
        probabilities, self._state = self._graph.run(inputs)
        return float(probabilities.max())


def load_detector() -> Callable[[], SileroDetector]:
    return functools.partial(SileroDetector, _graph("silero_vad"))


def speech_probabilities(samples: Samples) -> Samples:
    """For each whole hop of a recording, at the level that it has. This is far quicker than a stream."""
    hop, state = SileroDetector.hop, np.zeros((1, 1, 128), np.float32)
    windows = sliding_window_view(np.pad(samples, (CONTEXT, 0)), CONTEXT + hop)[::hop]
    return np.asarray(_graph("silero_vad_16k_sequence").run({"input": windows, "h": state, "c": state})[0])


@functools.cache
def _graph(name: str) -> Graph:
    # Only the package's model file is used: importing it would load torch and set its thread count.
    path = distribution("silero-vad").locate_file(f"silero_vad/data/{name}.onnx")
    return Graph(Path(str(path)), threads=1)
