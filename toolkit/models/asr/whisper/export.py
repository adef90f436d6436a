"""Converts a Whisper checkpoint to int8 ONNX graphs: `python -m … CHECKPOINT OUT`.

The last layer of each of the encoder's blocks stays in float32. Speech drives a few of its inputs so high
that int8 would triple the encoder's error.
"""

from __future__ import annotations

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import WhisperForConditionalGeneration

from toolkit.models.asr.whisper.encoding import SILENCE
from toolkit.models.asr.whisper.network import Decoder, EncoderStage
from toolkit.models.devices import load_pretrained
from toolkit.models.quantisation import quantise

# The example that the quantiser watches is random.
POSITIONS, TOKENS = 200, 60
COMMON_TOKENS = 5000  # the first ids, which are the most used
Inputs = dict[str, tuple[NDArray[Any], list[int]]]  # an example of each, and which of its axes vary


def export(checkpoint: Path, out: Path) -> None:
    whisper = load_pretrained(WhisperForConditionalGeneration, checkpoint, "cpu", "float32")
    config, random = whisper.config, np.random.default_rng(0)
    heads, positions = config.encoder_attention_heads, min(POSITIONS, config.max_source_positions)
    blank = np.zeros((heads, 1, config.d_model // heads), np.float32)
    shares = np.array([0] * positions + [-np.inf], np.float32)

    x = _mel(random, config.num_mel_bins, 2 * positions)
    for index in range(config.encoder_layers):
        inputs = {"x": (x, [1 if index else 2]), "shares": (shares, [0])} | _states("rest", [blank] * 2)
        x, _, _, *audio = _write(EncoderStage(whisper, index), inputs, out / f"encoder{index:02}.onnx")

    ids = random.integers(
        min(COMMON_TOKENS, config.vocab_size), size=min(TOKENS, config.max_target_positions - 1)
    )
    ids[0] = config.decoder_start_token_id
    mask = np.triu(np.full((len(ids), len(ids)), -np.inf, np.float32), 1)
    inputs = {"ids": (ids, [0]), "mask": (mask, [0, 1]), "shares": (shares[:-1], [0])}
    inputs |= _states("past", [blank[:, :0]] * len(audio)) | _states("audio", audio)
    _write(Decoder(whisper), inputs, out / "decoder.onnx")


def _mel(random: np.random.Generator, bins: int, frames: int) -> NDArray[np.float32]:
    """Patches about the size of a phone and a formant, louder at low frequencies."""
    patches = random.normal(0, 0.4, (bins, frames)).repeat(4, 0).repeat(8, 1)[:bins, :frames]
    mel = patches + random.normal(0, 0.1, (bins, frames)) + np.linspace(0.6, -0.3, bins)[:, None]
    return np.maximum(mel, SILENCE).astype(np.float32)[None]


def _states(name: str, arrays: list[NDArray[Any]]) -> Inputs:
    return {f"{name}{index}": (array, [1]) for index, array in enumerate(arrays)}


def _write(module: torch.nn.Module, inputs: Inputs, path: Path) -> list[Any]:
    example = {name: array for name, (array, _) in inputs.items()}
    with TemporaryDirectory(dir=path.parent) as scratch:
        exact = Path(scratch) / path.name
        torch.onnx.export(
            module,
            tuple(torch.tensor(array) for array in example.values()),
            exact,
            input_names=list(inputs),
            dynamic_axes={name: axes for name, (_, axes) in inputs.items()},
            opset_version=20,
            dynamo=False,
        )
        return quantise(exact, path, example, skipped="/fc2/" if isinstance(module, EncoderStage) else None)


if __name__ == "__main__":
    export(Path(sys.argv[1]), Path(sys.argv[2]))
