"""Seeded sampling from logits."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toolkit.errors import ModelError
from toolkit.options import Options, option

Logits = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Sampling(Options):
    """Applied in this order: repetition penalty, temperature, top-k, top-p."""

    temperature: float = option(0.0, "0 is greedy.", least=0, socket=100.0)
    top_k: int = option(50, "Sample among this many tokens; 0 is all.", least=0, socket=1_000_000)
    top_p: float = option(1.0, "Sample within this much probability.", above=0, most=1.0, socket=True)
    repetition_penalty: float = option(1.0, "Above 1 discourages repeats.", above=0, socket=100.0)
    repetition_window: int | None = option(
        None, "Recent tokens that are penalised; all by default.", least=1, socket=1_000_000
    )
    seed: int = option(0, "For sampling and for the voice.", least=0, socket=2**64 - 1)


class Sampler:
    """Draws one sequence of ids. Samplers with the same seed and another `stream` are independent."""

    def __init__(self, options: Sampling, stream: int = 0) -> None:
        self.options = options
        self._random = np.random.default_rng([options.seed, stream])
        self._recent: deque[int] = deque(maxlen=options.repetition_window)

    def sample(self, logits: Logits) -> int:
        """Choose an id from logits[V]."""
        scores = self._penalised(logits)
        chosen = int(scores.argmax())
        if not np.isfinite(scores[chosen]):
            raise ModelError("the model's logits are not finite; try float32")
        if self.options.temperature > 0:
            chosen = self._draw(scores.astype(np.float64) - scores[chosen])
        if self.options.repetition_penalty != 1:
            self._recent.append(chosen)
        return chosen

    def _penalised(self, logits: Logits) -> Logits:
        if not self._recent:
            return logits
        ids, penalty, scores = list(set(self._recent)), self.options.repetition_penalty, logits.copy()
        scores[ids] = np.where(scores[ids] < 0, scores[ids] * penalty, scores[ids] / penalty)
        return scores

    def _draw(self, scores: Logits) -> int:
        top_k = self.options.top_k
        floor = np.partition(scores, -top_k)[-top_k] if 0 < top_k < len(scores) else -np.inf
        ids = np.flatnonzero(scores >= floor)  # ties with the k-th stay
        ids = ids[np.argsort(-scores[ids], kind="stable")]
        weights = np.exp(scores[ids] / self.options.temperature)
        weights /= weights.sum()
        keep = np.cumsum(weights) - weights < self.options.top_p
        return int(self._random.choice(ids[keep], p=weights[keep] / weights[keep].sum()))


def log_softmax(logits: Logits) -> Logits:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    result: Logits = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return result
