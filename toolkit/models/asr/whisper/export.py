"""Converts a Whisper checkpoint to ONNX graphs: `python -m … CHECKPOINT OUT`.

Only the output head, most of the decoder's weights, becomes block-int8. In the encoder that is slower
than float32, and plain int8 mishears telephone speech. In the decoder's layers its rounding lets a draft
change the transcript.
"""

from __future__ import annotations

import io
import sys
from pathlib import Path

import onnx
import torch
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from transformers import WhisperForConditionalGeneration

from toolkit.models.asr.whisper.network import Decoder, EncoderStage
from toolkit.models.devices import load_pretrained

BLOCK = 32
INT8_ARITHMETIC = 4  # ONNX Runtime's accuracy level


def export(checkpoint: Path, out: Path) -> None:
    whisper = load_pretrained(WhisperForConditionalGeneration, checkpoint, "cpu", "float32")
    config = whisper.config

    def states(name: str, layers: int, positions: int) -> dict[str, tuple[torch.Tensor, list[int]]]:
        heads = config.encoder_attention_heads
        shape = (heads, positions, config.d_model // heads)
        return {f"{name}{i}": (torch.zeros(shape), [1]) for i in range(2 * layers)}

    for index in range(config.encoder_layers):
        x = (
            (torch.zeros(1, 4, config.d_model), [1])
            if index
            else (torch.zeros(1, config.num_mel_bins, 8), [2])
        )
        inputs = {"x": x, "shares": (torch.zeros(7), [0])} | states("rest", 1, 3)
        _write(EncoderStage(whisper, index), inputs, out / f"encoder{index:02}.onnx")
    decoder = {
        "ids": (torch.zeros(2, dtype=torch.long), [0]),
        "mask": (torch.zeros(2, 5), [0, 1]),
        "shares": (torch.zeros(7), [0]),
    }
    decoder |= states("past", config.decoder_layers, 3) | states("audio", config.decoder_layers, 7)
    _write(Decoder(whisper), decoder, out / "decoder.onnx")


def _write(module: torch.nn.Module, inputs: dict[str, tuple[torch.Tensor, list[int]]], path: Path) -> None:
    """`inputs` has an example of each input, and which of its axes vary."""
    traced = io.BytesIO()
    torch.onnx.export(
        module,
        tuple(example for example, _ in inputs.values()),
        traced,  # type: ignore[arg-type]
        input_names=list(inputs),
        dynamic_axes={name: axes for name, (_, axes) in inputs.items()},
        opset_version=20,
        dynamo=False,
    )
    model = onnx.load_from_string(traced.getvalue())
    quantizer = MatMulNBitsQuantizer(
        model,
        bits=8,
        block_size=BLOCK,
        is_symmetric=True,
        accuracy_level=INT8_ARITHMETIC,
        nodes_to_exclude=[node.name for node in model.graph.node if not node.name.startswith("/head/")],
    )
    quantizer.process()
    onnx.save(quantizer.model.model, path)


if __name__ == "__main__":
    export(Path(sys.argv[1]), Path(sys.argv[2]))
