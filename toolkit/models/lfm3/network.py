"""LFM3-Audio's language model and its two heads: one for text, one for speech frames."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache

from toolkit.generation.sampling import Logits, Sampler, Sampling
from toolkit.models.audio_chat.recording import Slot, with_sounds
from toolkit.models.llm.torch_cache import TorchCache, cache_argument

# For what the checkpoint's generation config leaves open. Speech is sampled even when text is greedy.
SPEECH_SAMPLING = Sampling(temperature=1.0, top_k=128, repetition_penalty=1.1, repetition_window=4096)


class Network:
    """Its caches return hidden states, not logits, since the schedule decides which head reads them."""

    def __init__(self, model: Any) -> None:
        self.model, self.config = model, model.config
        self.end_frame: tuple[int, ...] = (self.config.audio_eos_code,) * self.config.num_codebooks
        names = ("temperature", "top_k", "repetition_penalty", "repetition_window")
        given = {name: getattr(model.generation_config, f"audio_{name}", None) for name in names}
        self.speech_sampling = replace(SPEECH_SAMPLING, **{k: v for k, v in given.items() if v is not None})
        self._cache_argument = cache_argument(model.model.language_model)

    def cache(self) -> TorchCache[Slot]:
        return TorchCache(self.config.text_config, self._forward)

    def text_logits(self, hidden: Logits) -> Logits:
        with torch.no_grad():
            return _to_numpy(self.model.lm_head(self._to_torch(hidden)))

    def code_logits(self, hidden: Logits, codes: Sequence[int | None]) -> Logits:
        """logits[codebooks, V] of the next frame, given those of its codes that are not None."""
        known = torch.tensor([[code or 0 for code in codes]], device=self.model.device)
        masked = torch.tensor([[code is None for code in codes]], device=self.model.device)
        with torch.no_grad():
            return _to_numpy(self.model.model.depth_decoder(self._to_torch(hidden)[None], known, masked)[0])

    def _forward(self, slots: Sequence[Slot], cache: DynamicCache, keep: int) -> torch.Tensor:
        device, body = self.model.device, self.model.model
        ids = torch.tensor([slot if isinstance(slot, int) else 0 for slot in slots], device=device)
        embeddings = with_sounds(self.model.get_input_embeddings()(ids), slots)
        if frames := {row: slot for row, slot in enumerate(slots) if isinstance(slot, tuple)}:
            embeddings[list(frames)] = body.get_audio_out_embeds(
                torch.tensor([*frames.values()], device=device)
            )
        past = int(cache.get_seq_length())
        hidden: torch.Tensor = body.language_model(
            inputs_embeds=embeddings[None],
            attention_mask=torch.ones((1, past + len(slots)), dtype=torch.long, device=device),
            position_ids=torch.arange(past, past + len(slots), device=device)[None],
            use_cache=True,
            **{self._cache_argument: cache},
        ).last_hidden_state
        return hidden[0, -keep:]

    def _to_torch(self, hidden: Logits) -> torch.Tensor:
        return torch.tensor(hidden, device=self.model.device, dtype=self.model.dtype)


class FrameSampler:
    """Draws one reply's frames. It reveals the codebooks in a random order, a few in each pass."""

    def __init__(self, network: Network, seed: int, stream: int) -> None:
        self._network = network
        count, options = len(network.end_frame), replace(network.speech_sampling, seed=seed)
        self._order = np.random.default_rng([seed, stream, 1])
        streams = self._order.integers(2**32, size=count)
        self._samplers = [Sampler(options, stream=int(own)) for own in streams]

    def sample(self, hidden: Logits) -> tuple[int, ...]:
        """The next frame; the end frame if any codebook says so."""
        network = self._network
        codes: list[int | None] = [None] * len(self._samplers)
        order = self._order.permutation(len(codes))
        for books in np.split(order, np.cumsum(network.config.maskgit_schedule)[:-1]):
            logits = network.code_logits(hidden, codes)
            for book in books:
                codes[book] = self._samplers[book].sample(logits[book])
        return network.end_frame if network.end_frame[0] in codes else tuple(code or 0 for code in codes)


def _to_numpy(logits: torch.Tensor) -> Logits:
    return logits.float().cpu().numpy()
