"""A transformers model behind the KV context."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, TypeVar

import torch
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer

from toolkit.generation.sampling import Logits

Slot = TypeVar("Slot", bound=Hashable)
MIN_MARKS, MAX_MARKS = 4, 64
MARK_BYTES = 128 * 2**20  # beyond the fewest, marks are kept while they fit in this


class TorchCache(Generic[Slot]):
    """A `Cache` for `forward(slots, cache, keep) -> tensor[keep, V]`, where `cache` is a `DynamicCache`.

    Full-attention layers are cropped. Sliding-window and convolution layers cannot be, but they are
    small, so the latest marks hold copies of those alone.
    """

    def __init__(
        self, config: Any, forward: Callable[[Sequence[Slot], DynamicCache, int], torch.Tensor]
    ) -> None:
        self._config, self._forward = config, forward
        self._marks: dict[int, dict[int, Any]] = {}
        self._length = 0
        self.state = DynamicCache(config=config)

    @property
    def bytes(self) -> int:
        return sum(_bytes(vars(layer)) for layer in self.state.layers)

    def extend(self, slots: Sequence[Slot], keep: int) -> Logits:
        with torch.no_grad():
            logits = self._forward(slots, self.state, keep)
        self._length += len(slots)
        return logits.float().cpu().numpy()

    def mark(self) -> None:
        if self._length not in self._marks and (layers := self._uncroppable()):
            self._marks[self._length] = copy.deepcopy(layers)
            size = sum(_bytes(vars(layer)) for layer in layers.values())
            while len(self._marks) > max(MIN_MARKS, min(MAX_MARKS, MARK_BYTES // max(size, 1))):
                del self._marks[min(self._marks)]

    def crop(self, length: int) -> int:
        self._marks = {at: layers for at, layers in self._marks.items() if at <= length}
        if self._uncroppable():
            length = max(self._marks, default=0)
        if length == 0:
            self.state = DynamicCache(config=self._config)
        for index, layer in enumerate(self.state.layers):
            if index in self._marks.get(length, ()):
                self.state.layers[index] = copy.deepcopy(self._marks[length][index])
            elif type(layer) is DynamicLayer and layer.keys is not None and layer.values is not None:
                # Keys and values are cut one by one: an interrupted pass leaves them at different lengths.
                layer.keys, layer.values = layer.keys[..., :length, :], layer.values[..., :length, :]
        self._length = length
        return length

    def _uncroppable(self) -> dict[int, Any]:
        return {i: layer for i, layer in enumerate(self.state.layers) if type(layer) is not DynamicLayer}


def causal_cache(model: Any) -> TorchCache[int]:
    """A cache of token ids for any causal language model."""
    argument = cache_argument(model)
    trims = "logits_to_keep" in inspect.signature(model.forward).parameters

    def forward(ids: Sequence[int], cache: DynamicCache, keep: int) -> torch.Tensor:
        inputs = {"input_ids": torch.tensor([list(ids)], device=model.device), argument: cache}
        logits: torch.Tensor = model(
            **inputs, use_cache=True, **{"logits_to_keep": keep} if trims else {}
        ).logits
        return logits[0, -keep:]

    return TorchCache(model.config, forward)


def cache_argument(model: Any) -> str:
    """transformers has renamed it. Code that comes with a checkpoint may swallow the new name unread."""
    return "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"


def _bytes(value: Any) -> int:
    if isinstance(value, torch.Tensor):
        return value.nbytes if value.ndim else 0
    return sum(map(_bytes, value.values())) if isinstance(value, dict) else 0
