"""A stand-in with the interface of the makers' codec. A tiny checkpoint ships this file as its code."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel

WIDTH = 8


class TinyCodecConfig(PreTrainedConfig):
    model_type = "tiny-moss-codec"
    sampling_rate: int = 24_000
    downsample_rate: int = 1920
    codebook_size: int = 1024
    num_quantizers: int = 32
    causal_transformer_context_duration: float = 10.0


class TinyCodec(PreTrainedModel):
    """Each frame's sound depends on the frame before. As in the original, that state is on the module."""

    config_class = TinyCodecConfig

    def __init__(self, config: TinyCodecConfig) -> None:
        super().__init__(config)
        self.sampling_rate, self.downsample_rate = config.sampling_rate, config.downsample_rate
        self.codebooks = nn.Parameter(torch.randn(config.num_quantizers, config.codebook_size, WIDTH))
        self.waves = nn.Parameter(torch.randn(WIDTH, config.downsample_rate) * 0.02)
        self.previous: Tensor | None = None
        self.post_init()  # type: ignore[no-untyped-call]

    @contextmanager
    def streaming(self, batch_size: int = 1) -> Iterator[None]:
        self.previous = self.waves.new_zeros(batch_size, 1, WIDTH)
        try:
            yield
        finally:
            self.previous = None

    def encode(self, audio: Tensor, num_quantizers: int | None = None) -> SimpleNamespace:
        """Codes [C, B, T] for audio[B, 1, T * hop]."""
        latents = audio.reshape(len(audio), -1, self.downsample_rate) @ self.waves.T
        scores = torch.einsum("btw,cnw->cbtn", latents, self.codebooks[:num_quantizers])
        return SimpleNamespace(audio_codes=scores.argmax(-1))

    def decode(self, codes: Tensor) -> SimpleNamespace:
        """Audio [B, 1, T * hop] for codes[C, B, T]."""
        latents = torch.stack([self.codebooks[c, ids] for c, ids in enumerate(codes)]).sum(0).tanh()
        before = torch.zeros_like(latents[:, :1]) if self.previous is None else self.previous
        if self.previous is not None:
            self.previous = latents[:, -1:]
        mixed = latents + torch.cat([before, latents[:, :-1]], 1) / 2
        return SimpleNamespace(audio=(mixed @ self.waves).flatten(1)[:, None])
