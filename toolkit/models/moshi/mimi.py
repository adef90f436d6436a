"""Mimi as streams. However the input is split, the output is that of one offline pass."""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache
from transformers.models.mimi.modeling_mimi import MimiConv1d, MimiConvTranspose1d

from toolkit.errors import ModelError, require
from toolkit.events import FrameArray, Samples


class Mimi:
    """A stateful `Codec` over a `MimiModel`. A call that fails leaves its stream as it was."""

    def __init__(self, model: Any, codebooks: int) -> None:
        if not model.config.use_causal_conv or model.config.pad_mode != "constant":
            raise ModelError("this Mimi cannot stream: it needs causal convolutions with constant padding")
        self.model, self.codebooks = model, codebooks
        self.rate: int = model.config.sampling_rate
        self.hop: int = model.config.frame_size
        self.size: int = model.config.codebook_size

    def stream(self) -> MimiDecoder:
        return MimiDecoder(self)

    def encoder(self) -> MimiEncoder:
        return MimiEncoder(self)


class MimiEncoder:
    """Samples in, codes out."""

    def __init__(self, mimi: Mimi) -> None:
        self._mimi = mimi
        self._state: tuple[DynamicCache, Any] = DynamicCache(config=mimi.model.config), None

    @torch.no_grad()
    def encode(self, samples: Samples) -> FrameArray:
        """Codes [T, C] for the next `T * hop` samples."""
        mimi, (cache, padding) = self._mimi, self._state
        require(
            len(samples) and not len(samples) % mimi.hop, f"Mimi takes whole frames of {mimi.hop} samples"
        )
        if padding := copy.copy(padding):
            padding.padding_cache = list(padding.padding_cache)
        audio = torch.tensor(samples, dtype=mimi.model.dtype, device=mimi.model.device)[None, None]
        output = mimi.model.encode(
            audio,
            num_quantizers=mimi.codebooks,
            encoder_cache=_fork(cache),
            padding_cache=padding,
            use_streaming=True,
        )
        codes: FrameArray = output.audio_codes[0].T.cpu().numpy()
        self._state = output.encoder_cache, output.padding_cache
        return codes


class MimiDecoder:
    """Codes in, samples out. The convolutions have no state, so the end of each one's input is kept."""

    def __init__(self, mimi: Mimi) -> None:
        self._mimi, self._decoder = mimi, mimi.model.decoder
        layers = [self._decoder.upsample, *self._decoder.decoder_seanet.layers]
        self._reach = {layer: _reach(layer) for layer in layers}
        self._state: tuple[DynamicCache, dict[Any, Tensor]] = DynamicCache(config=mimi.model.config), {}

    @torch.no_grad()
    def decode(self, frames: FrameArray) -> Tensor:
        """The samples of the next frames[T, C]."""
        mimi, decoder = self._mimi, self._decoder
        valid = frames.dtype.kind in "iu" and ((frames >= 0) & (frames < mimi.size)).all()
        require(valid, f"Mimi's codes are whole numbers from 0 to {mimi.size - 1}")
        cache, tails = _fork(self._state[0]), dict(self._state[1])
        codes = torch.tensor(frames.T[None], dtype=torch.long, device=mimi.model.device)
        x = self._continue(decoder.upsample, mimi.model.quantizer.decode(codes), tails)  # [1, H, steps]
        x = decoder.decoder_transformer(x.mT, cache=cache, use_cache=True).last_hidden_state.mT
        for layer in decoder.decoder_seanet.layers:
            x = self._continue(layer, x, tails)
        self._state = cache, tails
        return x[0, 0]

    def flush(self) -> Samples:
        return np.zeros(0, np.float32)

    def _continue(self, layer: Any, x: Tensor, tails: dict[Any, Tensor]) -> Tensor:
        """A causal layer's output for `x`, given the input that came before."""
        joined = torch.cat([tails[layer], x], -1) if layer in tails else x
        if reach := self._reach[layer]:
            tails[layer] = joined[..., -reach:]
        y: Tensor = layer(joined)
        return y[..., -x.shape[-1] * (y.shape[-1] // joined.shape[-1]) :]


def _reach(layer: torch.nn.Module) -> int:
    """How many earlier input steps a layer's output depends on."""
    if isinstance(layer, MimiConvTranspose1d):
        return math.ceil(layer.conv.kernel_size[0] / layer.conv.stride[0]) - 1
    return sum(int(part.padding_total) for part in layer.modules() if isinstance(part, MimiConv1d))


def _fork(cache: DynamicCache) -> DynamicCache:
    """A cache that can advance without `cache`. No tensor is copied, as an update replaces them."""
    fork = copy.copy(cache)
    fork.layers = [copy.copy(layer) for layer in cache.layers]
    return fork
