"""Smart Turn v3, by Daily: it judges the end of a turn from its sound alone."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from toolkit.errors import require
from toolkit.events import Samples
from toolkit.models.devices import place
from toolkit.models.hub import fetch, loading, revision
from toolkit.models.runtime import Graph

HUB, FILE = "pipecat-ai/smart-turn-v3", "smart-turn-v3.2-cpu.onnx"
RATE, SECONDS = 16_000, 8


class SmartTurn:
    """`source` is an .onnx file, or a folder or Hub model that holds the published one."""

    def __init__(self, source: str = HUB) -> None:
        path = Path(source).expanduser()
        path = path if path.suffix == ".onnx" else fetch(source, [FILE]) / FILE
        require(path.is_file(), f"there is no Smart Turn model at {path}")
        from transformers import WhisperFeatureExtractor  # slow, so a wrong path is refused first

        place("cpu")  # the features are computed in torch
        self.info = {"end_of_turn_revision": revision(path.parent)}
        self._features = WhisperFeatureExtractor(chunk_length=SECONDS)
        with loading(source):
            self._graph = Graph(path)
            self.finished(np.zeros(RATE, np.float32), "")

    def finished(self, samples: Samples, words: str) -> float:
        last = samples[-SECONDS * RATE :]
        window = np.pad(last, (SECONDS * RATE - len(last), 0))  # it expects the turn to end with the window
        features = self._features(window, sampling_rate=RATE, do_normalize=True, return_tensors="np")
        return float(self._graph.run({"input_features": features["input_features"]})[0].item())
