"""A graph whose output at each step depends only on the input near that step."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np

from toolkit.events import FrameArray
from toolkit.models.runtime import Graph

EXACT_DB = 100
MAX_CONTEXT = 32  # steps
FIRST_SPEAKER = np.zeros(1, np.int64)


class LocalGraph:
    """`context` is the steps that it needs on each side."""

    def __init__(self, path: Path, context: int = MAX_CONTEXT) -> None:
        self.context = context
        self._graph = Graph(path)
        self._first, *self._others = self._graph.inputs

    def __call__(self, steps: FrameArray) -> FrameArray:
        """`[T, C]` to `[T * scale, C']`."""
        mask = np.ones((1, 1, len(steps)), np.float32)
        others = {name: FIRST_SPEAKER if name == "sid" else mask for name in self._others}
        made: FrameArray = self._graph.run({self._first: steps.T[None], **others})[0]
        return made.reshape(-1, made.shape[-1]).T

    def part(self, steps: FrameArray, start: int, stop: int) -> FrameArray:
        """The output for `steps[start:stop]`, at the cost of little more than those."""
        return _part(self, steps, start, stop, self.context)


def least_context(run: Callable[[FrameArray], FrameArray], steps: FrameArray) -> int:
    """With which a part of the middle of `steps` equals that of the whole."""
    start, stop = MAX_CONTEXT, MAX_CONTEXT + 8
    whole = _part(run, steps, start, stop, MAX_CONTEXT)
    allowed = np.square(whole).sum() / 10 ** (EXACT_DB / 10)
    errors = (np.square(_part(run, steps, start, stop, c) - whole).sum() for c in range(MAX_CONTEXT))
    return next((context for context, error in enumerate(errors) if error <= allowed), MAX_CONTEXT)


def _part(
    run: Callable[[FrameArray], FrameArray], steps: FrameArray, start: int, stop: int, context: int
) -> FrameArray:
    first = max(0, start - context)
    made = run(window := steps[first : stop + context])
    scale = len(made) // len(window)
    return made[(start - first) * scale : (stop - first) * scale]
