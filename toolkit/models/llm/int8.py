"""A chat model in block-int8 on the CPU: converted by onnxruntime-genai, run by ONNX Runtime."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from toolkit.errors import ModelError
from toolkit.generation.sampling import Logits
from toolkit.models.hub import converted, read_json, revision
from toolkit.models.runtime import Graph, onnxruntime, run_converter

CONVERSION = "1"  # raise this when the converted graph changes
FIRST_CAPACITY = 256  # positions; it doubles as needed


class Int8Model:
    def __init__(self, name: str, checkpoint: Path) -> None:
        folder = converted(
            "chat",
            [name, revision(checkpoint), CONVERSION],
            lambda out: run_converter("toolkit.models.llm.convert", checkpoint, out),
        )
        decoder = read_json(folder / "genai_config.json")["model"]["decoder"]
        self.heads: int = decoder["num_key_value_heads"]
        self.head_size: int = decoder["head_size"]
        self.graph = Graph(folder / "model.onnx")
        inputs = set(self.graph.inputs)
        self.states = sorted(name for name in inputs if name.endswith((".key", ".value")))
        if others := inputs - {"input_ids", "attention_mask", "keep", *self.states}:
            raise ModelError(f"its state ({min(others)}) is not a plain KV cache")

    def cache(self) -> Int8Cache:
        return Int8Cache(self)


class Int8Cache:
    """Keys and values stay in one array that the model updates in place, so cropping only moves a cursor."""

    def __init__(self, model: Int8Model) -> None:
        self._model, self._length = model, 0
        self._states = np.zeros((len(model.states), 1, model.heads, 0, model.head_size), np.float32)
        self._bindings: dict[Any, Any] = {}  # of the states, for each of the graph's sessions

    @property
    def bytes(self) -> int:
        return self._states[..., : self._length, :].nbytes

    def extend(self, slots: Sequence[int], keep: int) -> Logits:
        # One position alone takes another attention kernel, whose rounding int8 then magnifies.
        # With a spare one after it, the logits are the same to the bit however the input is split.
        logits = self._run([*slots] * 2, 2)[:1] if len(slots) == 1 else self._run(slots, keep)
        self._length += len(slots)
        return logits

    def crop(self, length: int) -> int:
        self._length = length
        return length

    def mark(self) -> None:
        """Nothing to keep: any position can be returned to."""

    def _run(self, slots: Sequence[int], keep: int) -> Logits:
        length = self._length + len(slots)
        if length > self._states.shape[3]:
            self._grow(length)
        session = self._model.graph.session
        binding = self._bindings.get(session) or self._bindings.setdefault(session, self._bind(session))
        inputs = {"input_ids": [slots], "attention_mask": np.ones((1, length)), "keep": [-keep]}
        arrays = {name: np.array(value, np.int64) for name, value in inputs.items()}  # alive during the run
        for name, array in arrays.items():
            binding.bind_cpu_input(name, array)
        binding.bind_output("logits")
        session.run_with_iobinding(binding)
        logits: Logits = binding.get_outputs()[0].numpy()[0].copy()
        return logits

    def _grow(self, length: int) -> None:
        count, _, heads, capacity, size = self._states.shape
        states = np.zeros((count, 1, heads, max(FIRST_CAPACITY, 2 * capacity, length), size), np.float32)
        states[..., : self._length, :] = self._states[..., : self._length, :]
        self._bindings, self._states = {}, states

    def _bind(self, session: Any) -> Any:
        binding = session.io_binding()
        binding.bind_output("logits")
        for name, state in zip(self._model.states, self._states, strict=True):
            value = onnxruntime().OrtValue.ortvalue_from_numpy(state)
            binding.bind_ortvalue_input(name, value)
            binding.bind_ortvalue_output(name.replace("past_key_values", "present"), value)
        return binding
