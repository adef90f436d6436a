"""Whisper's two passes in torch, written so that the encoder can stop where the speech does.

Keys and values are lists of [heads, positions, head size]: each layer's keys, then its values.
`shares` has, for each position of the audio, the log of how many positions it stands for.
Activations keep a batch axis of 1, without which the ONNX exporter writes Gemm, which is not quantised.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import gelu


class EncoderStage(nn.Module):
    """One encoder layer, over the first N positions of the window. They also attend to the kept padding.

    The first stage takes mel[1, bins, 2N], and the others x[1, N, width].
    """

    def __init__(self, whisper: Any, index: int) -> None:
        super().__init__()
        self.encoder, self.index = whisper.model.encoder, index
        self.readers = nn.ModuleList(layer.encoder_attn for layer in whisper.model.decoder.layers)

    def forward(
        self, x: Tensor, shares: Tensor, rest_keys: Tensor, rest_values: Tensor
    ) -> tuple[Tensor, ...]:
        """Returns x and this layer's keys and values. The last stage adds those that the decoder reads."""
        encoder, layer = self.encoder, self.encoder.layers[self.index]
        if self.index == 0:
            x = gelu(encoder.conv2(gelu(encoder.conv1(x)))).transpose(1, 2)
            x = x + encoder.embed_positions.weight[: x.shape[1]]
        normed = layer.self_attn_layer_norm(x)
        keys, values = _keys_values(layer.self_attn, normed)
        window = torch.cat([keys, rest_keys], 1), torch.cat([values, rest_values], 1)
        x = _feed_forward(layer, x + _attend(layer.self_attn, normed, shares, *window))
        if self.index < len(encoder.layers) - 1:
            return x, keys, values
        x = encoder.layer_norm(x)
        return (x, keys, values, *(half for reader in self.readers for half in _keys_values(reader, x)))


class Decoder(nn.Module):
    def __init__(self, whisper: Any) -> None:
        super().__init__()
        self.decoder, self.head = whisper.model.decoder, whisper.proj_out

    def forward(self, ids: Tensor, mask: Tensor, shares: Tensor, *states: Tensor) -> tuple[Tensor, ...]:
        """ids[T] to logits[T, V] and the new past. `states` is the past of each layer, then the audio's."""
        decoder = self.decoder
        past, audio = states[: len(states) // 2], states[len(states) // 2 :]
        x = decoder.embed_tokens(ids[None]) + decoder.embed_positions.weight[past[0].shape[1] : mask.shape[1]]
        present: list[Tensor] = []
        for index, layer in enumerate(decoder.layers):
            pair = slice(2 * index, 2 * index + 2)
            normed = layer.self_attn_layer_norm(x)
            new = _keys_values(layer.self_attn, normed)
            present += [torch.cat(halves, 1) for halves in zip(past[pair], new, strict=True)]
            x = x + _attend(layer.self_attn, normed, mask, *present[pair])
            x = x + _attend(layer.encoder_attn, layer.encoder_attn_layer_norm(x), shares, *audio[pair])
            x = _feed_forward(layer, x)
        return (self.head(decoder.layer_norm(x)).squeeze(0), *present)


def _heads(attention: Any, x: Tensor) -> Tensor:
    return x.reshape(-1, attention.num_heads, attention.head_dim).transpose(0, 1)


def _keys_values(attention: Any, x: Tensor) -> list[Tensor]:
    return [_heads(attention, attention.k_proj(x)), _heads(attention, attention.v_proj(x))]


def _attend(attention: Any, x: Tensor, bias: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    scores = _heads(attention, attention.q_proj(x) * attention.scaling) @ keys.transpose(1, 2)
    mixed = (scores + bias).softmax(-1) @ values
    out: Tensor = attention.out_proj(mixed.transpose(0, 1).reshape(1, -1, attention.embed_dim))
    return out


def _feed_forward(layer: Any, x: Tensor) -> Tensor:
    out: Tensor = x + layer.fc2(gelu(layer.fc1(layer.final_layer_norm(x))))
    return out


class TorchPasses:
    """Runs both passes on the model's device, where keys and values then stay."""

    def __init__(self, whisper: Any) -> None:
        self.stages = [EncoderStage(whisper, index) for index in range(whisper.config.encoder_layers)]
        self.decode = Decoder(whisper)
        self._device, self._dtype = whisper.device, whisper.dtype

    def put(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(self._device, self._dtype if array.dtype == np.float32 else None)

    def get(self, tensor: Tensor) -> NDArray[np.float32]:
        return tensor.float().cpu().numpy()

    def join(self, first: Tensor, second: Tensor) -> Tensor:
        return torch.cat([first, second], 1)
