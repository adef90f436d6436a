"""Cuts a Piper voice in two at the input of its vocoder: `python -m … VOICE.onnx OUT`."""

from __future__ import annotations

import json
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper
from onnx.utils import Extractor

from toolkit.errors import ModelError
from toolkit.models.runtime import open_graph

EXACT_DB = 100
MAX_CONTEXT = 32  # frames


def split(voice: Path, out: Path) -> None:
    """Write `encoder.onnx` (phonemes to frames and durations), `vocoder.onnx` and `vocoder.json`."""
    model = onnx.load(voice)
    graph = model.graph
    speaker = [given.name for given in graph.input if given.name == "sid"]
    _take_noise_as_input(graph)
    first = _first_vocoder_convolution(graph)
    frames, durations = first.input[0], next(n for n in graph.node if n.op_type == "Ceil").output[0]
    graph.value_info.extend(
        helper.make_tensor_value_info(n, TensorProto.FLOAT, [None] * 3) for n in (frames, durations)
    )
    parts = Extractor(model)
    onnx.save(
        parts.extract_model([given.name for given in graph.input], [frames, durations]), out / "encoder.onnx"
    )
    onnx.save(parts.extract_model([frames, *speaker], [graph.output[0].name]), out / "vocoder.onnx")
    channels = next(weight.dims[1] for weight in graph.initializer if weight.name == first.input[1])
    hop, context = _measure(out / "vocoder.onnx", frames, channels, bool(speaker))
    (out / "vocoder.json").write_text(json.dumps({"hop": hop, "context": context}))


def _first_vocoder_convolution(graph: onnx.GraphProto) -> onnx.NodeProto:
    """The convolution that feeds the first upsampling. Names vary between exports; the structure does not."""
    makers = {name: node for node in graph.node for name in node.output}
    node: onnx.NodeProto | None = next((node for node in graph.node if node.op_type == "ConvTranspose"), None)
    while node is not None and node.op_type != "Conv":
        node = makers.get(node.input[0])
    if node is None:
        raise ModelError("this is not a Piper voice: it has no vocoder")
    return node


def _take_noise_as_input(graph: onnx.GraphProto) -> None:
    """Replace each random node by values from an input `noiseN`, repeated as needed, so that a seed holds."""
    graph.initializer.extend(helper.make_tensor(f"noise/{n}", TensorProto.INT64, [], [n]) for n in (0, 1))
    nodes: list[onnx.NodeProto] = []
    count = 0
    for node in graph.node:
        if node.op_type != "RandomNormalLike":
            nodes.append(node)
            continue
        noise, like, count = f"noise{count}", node.input[0], count + 1
        graph.input.append(helper.make_tensor_value_info(noise, TensorProto.FLOAT, [None]))
        steps = [
            ("Size", [like], "wanted"),
            ("Size", [noise], "given"),
            ("Range", ["noise/0", f"{noise}/wanted", "noise/1"], "range"),
            ("Mod", [f"{noise}/range", f"{noise}/given"], "index"),
            ("Gather", [noise, f"{noise}/index"], "flat"),
            ("Shape", [like], "shape"),
        ]
        nodes += [helper.make_node(op, inputs, [f"{noise}/{name}"]) for op, inputs, name in steps]
        nodes.append(helper.make_node("Reshape", [f"{noise}/flat", f"{noise}/shape"], node.output))
    graph.ClearField("node")
    graph.node.extend(nodes)


def _measure(path: Path, name: str, channels: int, has_speakers: bool) -> tuple[int, int]:
    """Samples in a frame, and the least context with which a chunk equals the offline decode."""
    vocoder, speaker = open_graph(path), {"sid": np.zeros(1, np.int64)} if has_speakers else {}
    chunk = 8
    frames = np.random.default_rng(0).standard_normal((1, channels, 2 * MAX_CONTEXT + chunk), np.float32)

    def middle(context: int) -> np.ndarray:
        window = frames[..., MAX_CONTEXT - context : MAX_CONTEXT + chunk + context]
        samples: np.ndarray = vocoder.run(None, {name: window, **speaker})[0].reshape(window.shape[-1], -1)
        return samples[context : context + chunk]

    whole = middle(MAX_CONTEXT)
    allowed = np.square(whole).sum() / 10 ** (EXACT_DB / 10)
    exact = (c for c in range(MAX_CONTEXT) if np.square(middle(c) - whole).sum() <= allowed)
    return whole.shape[1], next(exact, MAX_CONTEXT)


if __name__ == "__main__":
    split(Path(sys.argv[1]), Path(sys.argv[2]))
