"""Moshi's step: the user's frame goes in, and a text token and the model's own frame come out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import DynamicCache

from toolkit.generation.sampling import Sampler


class Moment(NamedTuple):
    """All three streams during one frame."""

    text: int
    own: tuple[int, ...]  # a code for each codebook
    user: tuple[int, ...]


class RingCache:
    """The keys and values of the last `window` steps, in memory that never moves or grows.

    A step overwrites only the entry that has left the window, so a step that failed can be run again.
    """

    def __init__(self, window: int) -> None:
        self.window = window
        self.position = 0  # of the step under way
        self._layers: dict[int, Tensor] = {}  # [2, 1, heads, window, head size]

    @property
    def length(self) -> int:
        return min(self.position, self.window)

    @property
    def bytes(self) -> int:
        """Of the entries in use."""
        return sum(ring.nbytes for ring in self._layers.values()) // self.window * self.length

    def update(self, keys: Tensor, values: Tensor, layer: int, kwargs: Any = None) -> tuple[Tensor, Tensor]:
        """Called by each attention layer. Keys carry their positions, so their order does not matter."""
        if layer not in self._layers:
            self._layers[layer] = keys.new_empty(2, *keys.shape[:2], self.window, keys.shape[3])
        ring = self._layers[layer]
        ring[:, :, :, self.position % self.window] = torch.stack([keys, values])[:, :, :, 0]
        return ring[0, :, :, : self.position + 1], ring[1, :, :, : self.position + 1]


class Stepper:
    """One conversation's state over a shared `MoshiForConditionalGeneration`.

    In both audio streams, every codebook but the first runs one step late. `condition` is a vector
    that is added to each step's input.
    """

    def __init__(self, model: Any, condition: Sequence[float] = ()) -> None:
        config = model.config
        self._model, self.cache = model, RingCache(config.sliding_window)
        self._condition = torch.tensor(condition or 0).to(model.device, model.dtype)
        self._start = (config.audio_vocab_size,) * config.num_codebooks
        self._last = Moment(config.vocab_size, self._start, self._start)  # as sampled and heard, not aligned

    @torch.no_grad()
    def step(self, user: Sequence[int], text_sampler: Sampler, audio_sampler: Sampler) -> Moment | None:
        """Hear one frame. Returns the moment before it, which is now complete, or None at the first step."""
        position, last = self.cache.position, self._last
        firsts = (last.own[0], user[0]) if position else self._start[:2]
        own, heard = (last.own, last.user) if position > 1 else (self._start, self._start)
        hidden = self._temporal(last.text, [firsts[0], *own[1:], firsts[1], *heard[1:]])
        text = text_sampler.sample(_scores(self._model.decoder.lm_head(hidden)))
        codes = self._depth(text, hidden, audio_sampler)
        self._last, self.cache.position = Moment(text, codes, tuple(user)), position + 1
        return Moment(last.text, (last.own[0], *codes[1:]), last.user) if position else None

    def _temporal(self, text: int, codes: list[int]) -> Tensor:
        model, stack = self._model, self._model.decoder.model
        rows = [table.weight[code] for table, code in zip(model.embed_tokens, codes, strict=True)]
        hidden = (torch.stack([*rows, stack.embed_tokens.weight[text]]).sum(0) + self._condition)[None, None]
        position = torch.tensor([[self.cache.position]], device=hidden.device)
        for layer in stack.layers:
            hidden = layer(hidden, position_ids=position, cache=self.cache)
        normed: Tensor = stack.norm(hidden)  # [1, 1, H]
        return normed

    def _depth(self, text: int, hidden: Tensor, sampler: Sampler) -> tuple[int, ...]:
        depth, ids = self._model.depth_decoder, [text]
        cache = DynamicCache(config=depth.config)
        for _ in self._start:
            previous = torch.tensor([ids[-1:]], device=hidden.device)
            output = depth(input_ids=previous, last_hidden_state=hidden, cache=cache, use_cache=True)
            ids.append(sampler.sample(_scores(output.logits)))
        return tuple(ids[1:])


def _scores(logits: Tensor) -> Any:
    return logits[0, -1].float().cpu().numpy()
