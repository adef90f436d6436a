"""Cuts a Piper voice into graphs that can run on part of a phrase: `python -m … VOICE.onnx OUT`."""

from __future__ import annotations

import json
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper
from onnx.utils import Extractor

from toolkit.errors import ModelError
from toolkit.models.tts.piper.convolution import MAX_CONTEXT, LocalGraph, least_context


def split(voice: Path, out: Path) -> None:
    """Write four graphs, each of which feeds the next, and what was measured of them.

    `encoder` draws the prior and the durations from phonemes, and `flow` turns the prior into frames.
    The vocoder is cut again before its second upsampling, as the `fine` half needs far less context.
    """
    model = onnx.load(voice)
    graph = model.graph
    upsamplings = [node for node in graph.node if node.op_type == "ConvTranspose"]
    noises = [node for node in graph.node if node.op_type == "RandomNormalLike"]
    if len(upsamplings) < 2 or not noises:
        raise ModelError("this is not a Piper voice: it has no vocoder, or draws no noise")
    makers = {name: node for node in graph.node for name in node.output}
    first = upsamplings[0]
    while first.op_type != "Conv":  # names vary between exports; the structure does not
        first = makers[first.input[0]]
    frames, upsampled = first.input[0], upsamplings[1].input[0]
    prior, mask = _next_sum(graph, noises[-1]), makers[frames].input[1]
    durations = next(node for node in graph.node if node.op_type == "Ceil").output[0]
    speaker = [given.name for given in graph.input if given.name == "sid"]
    _take_noise_as_input(graph)
    graph.value_info.extend(
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * 3)
        for name in (prior, durations, mask, frames, upsampled)
    )
    parts = Extractor(model)
    for name, inputs, outputs in (
        ("encoder", [given.name for given in graph.input], [prior, durations]),
        ("flow", [prior, mask, *speaker], [frames]),
        ("coarse", [frames, *speaker], [upsampled]),
        ("fine", [upsampled], [graph.output[0].name]),
    ):
        onnx.save(parts.extract_model(inputs, outputs), out / f"{name}.onnx")
    channels = next(weight.dims[1] for weight in graph.initializer if weight.name == first.input[1])
    (out / "measured.json").write_text(json.dumps(_measure(out, channels)))


def _next_sum(graph: onnx.GraphProto, node: onnx.NodeProto) -> str:
    """Where a node's output is first added to something: for noise, to its mean."""
    while node.op_type != "Add":
        node = next(user for user in graph.node if node.output[0] in user.input)
    return str(node.output[0])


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


def _measure(folder: Path, channels: int) -> dict[str, int]:
    """Samples in a frame, and the context that the flow, the whole vocoder and its fine half need."""
    coarse, fine = LocalGraph(folder / "coarse.onnx"), LocalGraph(folder / "fine.onnx")
    flow = [node for node in onnx.load(folder / "flow.onnx").graph.node if node.op_type == "Conv"]
    frames = np.random.default_rng(0).standard_normal((channels, 2 * MAX_CONTEXT + 8), np.float32).T
    return {
        "hop": len(fine(coarse(frames[:1]))),
        "flow": sum(field.ints[0] for node in flow for field in node.attribute if field.name == "pads"),
        "vocoder": least_context(lambda window: fine(coarse(window)), frames),
        "fine": least_context(fine, coarse(frames)),
    }


if __name__ == "__main__":
    split(Path(sys.argv[1]), Path(sys.argv[2]))
