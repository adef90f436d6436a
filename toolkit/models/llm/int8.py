"""A chat model in int8 on the CPU: converted by onnxruntime-genai, run by ONNX Runtime."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toolkit.errors import ModelError
from toolkit.generation.sampling import Logits
from toolkit.models.hub import converted, read_json, revision
from toolkit.models.runtime import Graph, onnxruntime, run_converter

CONVERSION = "2"  # raise this when the converted graph changes
LAYOUT = "layout.json"
FIRST_CAPACITY = 256  # positions; it doubles as needed
KEPT_LOGITS = 24  # positions: enough for the user's last word, the opening of a reply and a draft


@dataclass(frozen=True)
class CacheLayout:
    """A graph's inputs, and the shape of its keys and values."""

    inputs: list[str]
    heads: int
    head_size: int

    @property
    def states(self) -> list[str]:
        return sorted(name for name in self.inputs if name.endswith((".key", ".value")))

    @property
    def others(self) -> set[str]:
        """Inputs that a plain KV cache cannot give."""
        return set(self.inputs) - {*feed([], 0, 0), *self.states}


def feed(ids: Sequence[int], length: int, keep: int) -> dict[str, NDArray[np.int64]]:
    """For a pass that brings the cache to `length`, and scores the last `keep` of `ids`."""
    inputs = {"input_ids": [ids], "attention_mask": np.ones((1, length)), "keep": [-keep]}
    return {name: np.array(value, np.int64) for name, value in inputs.items()}


class Int8Model:
    def __init__(self, name: str, checkpoint: Path) -> None:
        folder = converted(
            "chat",
            [name, revision(checkpoint), CONVERSION],
            lambda out: run_converter("toolkit.models.llm.convert", checkpoint, out),
        )
        self.layout = CacheLayout(**read_json(folder / LAYOUT))
        if others := self.layout.others:
            raise ModelError(f"its state ({min(others)}) is not a plain KV cache")
        self.graph = Graph(folder / "model.onnx")

    def cache(self) -> Int8Cache:
        return Int8Cache(self)


class Int8Cache:
    """Keys and values stay in one array that the model updates in place, so cropping only moves a cursor.

    What lies beyond the cursor stays too, with the latest logits, and is not computed again if it returns.
    """

    def __init__(self, model: Int8Model) -> None:
        self._model, self._length, layout = model, 0, model.layout
        self._states = np.zeros((len(layout.states), 1, layout.heads, 0, layout.head_size), np.float32)
        self._bindings: dict[Any, Any] = {}  # of the states, for each of the graph's sessions
        self._ids: list[int] = []  # whose states are in the array
        self._rows: dict[int, Logits] = {}  # the logits at some of their positions

    @property
    def bytes(self) -> int:
        return self._states[..., : self._length, :].nbytes

    def extend(self, slots: Sequence[int], keep: int) -> Logits:
        ids = [*self._ids[: self._length], *slots]
        wanted, known = range(len(ids) - keep, len(ids)), self._length
        while known < len(ids) and self._ids[known : known + 1] == [ids[known]]:
            if known in wanted and known not in self._rows:
                break
            known += 1
        if known < len(ids):
            self._compute(ids, known, min(keep, len(ids) - known))
        logits = np.stack([self._rows[position] for position in wanted])
        self._rows = {at: row for at, row in self._rows.items() if at >= len(ids) - KEPT_LOGITS}
        self._length = len(ids)
        return logits

    def crop(self, length: int) -> int:
        self._length = length
        return length

    def mark(self) -> None:
        """Nothing to keep: any position can be returned to."""

    def _compute(self, ids: list[int], start: int, keep: int) -> None:
        del self._ids[start:]
        self._rows = {at: row for at, row in self._rows.items() if at < start}
        # One position alone takes another attention kernel, whose rounding int8 then magnifies.
        # With a spare one after it, the logits are the same to the bit however the input is split.
        new = ids[start:]
        logits = self._run(new * 2, 2)[:1] if len(new) == 1 else self._run(new, keep)
        self._ids = ids
        self._rows.update(enumerate(logits, len(ids) - keep))

    def _run(self, slots: Sequence[int], keep: int) -> Logits:
        length = len(self._ids) + len(slots)
        if length > self._states.shape[3]:
            self._grow(length)
        session = self._model.graph.session
        binding = self._bindings.get(session) or self._bindings.setdefault(session, self._bind(session))
        arrays = feed(slots, length, keep)  # alive during the run
        for name, array in arrays.items():
            binding.bind_cpu_input(name, array)
        binding.bind_output("logits")
        session.run_with_iobinding(binding)
        logits: Logits = binding.get_outputs()[0].numpy()[0].copy()
        return logits

    def _grow(self, length: int) -> None:
        count, _, heads, capacity, size = self._states.shape
        states = np.zeros((count, 1, heads, max(FIRST_CAPACITY, 2 * capacity, length), size), np.float32)
        states[..., :capacity, :] = self._states
        self._bindings, self._states = {}, states

    def _bind(self, session: Any) -> Any:
        binding = session.io_binding()
        binding.bind_output("logits")
        for name, state in zip(self._model.layout.states, self._states, strict=True):
            value = onnxruntime().OrtValue.ortvalue_from_numpy(state)
            binding.bind_ortvalue_input(name, value)
            binding.bind_ortvalue_output(name.replace("past_key_values", "present"), value)
        return binding
