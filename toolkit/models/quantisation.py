"""Turns an ONNX graph's linear layers into int8 arithmetic, with a scale for each row and each column.

That is twice as quick as a scale for each block, and as exact once outlying channels are tamed: they are
scaled down (SmoothQuant, Xiao et al.) and mixed with their neighbours (QuaRot, Ashkboos et al.). A row's
result depends on no other row, so it is the same however the input is split.
"""

from __future__ import annotations

import functools
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from toolkit.models.runtime import onnxruntime

BLOCK = 32  # channels that are mixed
LEVELS = 127
ROTATION = functools.reduce(np.kron, [np.array([[1, 1], [1, -1]], np.float32) / 2**0.5] * 5)  # Hadamard's
CONSTANTS = {
    "int8/rotation": ROTATION,
    "int8/blocks": np.array([-1, BLOCK], np.int64),
    "int8/last": np.array([-1], np.int64),
    "int8/step": np.array(1 / LEVELS, np.float32),
    "int8/zero": np.array(128, np.uint8),
}
Floats = NDArray[np.float32]


def quantise(source: Path, out: Path, example: Mapping[str, Any], skipped: str | None = None) -> list[Any]:
    """Write the graph in int8, but for nodes with `skipped` in their names. Returns the example's outputs.

    The example shows which channels are large, which depends on the weights far more than on the input.
    """
    model = onnx.load(source, load_external_data=False)
    graph, weights = model.graph, {tensor.name: tensor for tensor in model.graph.initializer}
    layers: dict[str, list[onnx.NodeProto]] = {}  # by the input that they share
    for node in graph.node:
        shape = weights[node.input[1]].dims if node.op_type == "MatMul" and node.input[1] in weights else []
        if len(shape) == 2 and shape[0] % BLOCK == 0 and not (skipped and skipped in node.name):
            layers.setdefault(node.input[0], []).append(node)
    outputs, seen = _observe(model, source.with_suffix(".probe"), example, list(layers))

    arrays: dict[str, NDArray[Any]] = dict(CONSTANTS)
    replaced: dict[str, list[onnx.NodeProto]] = {}
    for x, nodes in layers.items():
        matrices = [_read(weights[node.input[1]], source.parent) for node in nodes]
        arrays[f"{x}/smoothing"] = smoothing = _smoothing(seen[x], matrices)
        for node, matrix in zip(nodes, matrices, strict=True):
            y = node.output[0]
            arrays[f"{y}/weights"], arrays[f"{y}/scales"] = _round_columns(matrix, smoothing)
            replaced[y] = (_round_rows(x) if node is nodes[0] else []) + _product(x, y)

    nodes = [new for node in graph.node for new in replaced.get(node.output[0], [node])]
    used = {name for node in nodes for name in node.input}
    arrays |= {name: _read(tensor, source.parent) for name, tensor in weights.items() if name in used}
    tensors = [numpy_helper.from_array(arrays.pop(name), name) for name in sorted(used & arrays.keys())]
    opsets = {"com.microsoft": 1} | {opset.domain: opset.version for opset in model.opset_import}
    result = helper.make_model(
        helper.make_graph(nodes, graph.name, graph.input, graph.output, tensors),
        opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
        ir_version=model.ir_version,
    )
    onnx.save(result, out, save_as_external_data=True, location=f"{out.name}.data")
    if (data := Path(f"{out}.data")).exists():
        shutil.copymode(out, data)  # onnx lets only its owner read it
    return outputs


def _observe(
    model: onnx.ModelProto, path: Path, example: Mapping[str, Any], names: list[str]
) -> tuple[list[Any], dict[str, Floats]]:
    """The graph's outputs, and the values inside it that have these `names`."""
    count = len(model.graph.output)
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    path.write_bytes(model.SerializeToString())
    del model.graph.output[count:]
    options = onnxruntime().SessionOptions()
    options.add_session_config_entry("session.disable_prepacking", "1")  # which would copy every weight
    values = onnxruntime().InferenceSession(str(path), options, ["CPUExecutionProvider"]).run(None, example)
    return values[:count], dict(zip(names, values[count:], strict=True))


def _read(tensor: onnx.TensorProto, folder: Path) -> NDArray[Any]:
    copy = onnx.TensorProto()  # reading fills it, and the graph must not come to hold every weight
    copy.CopyFrom(tensor)
    return numpy_helper.to_array(copy, str(folder))


def _smoothing(x: Floats, matrices: list[Floats]) -> Floats:
    """A factor for each channel that makes it as large in the input as in the weights."""
    squares = np.square(x.reshape(-1, x.shape[-1]))
    power = (squares / (squares.sum(1, keepdims=True) + 1e-20)).mean(0)
    weight = sum(np.einsum("kn,kn->k", matrix, matrix) for matrix in matrices)
    # A channel that was quiet in the example may not be so elsewhere.
    ratio = (weight + np.mean(weight) / 100 + 1e-20) / (power + np.median(power) / 4 + 1e-20)
    result: Floats = (ratio / np.median(ratio)) ** 0.25
    return result.astype(np.float32)


def _round_columns(matrix: Floats, smoothing: Floats) -> tuple[NDArray[np.int8], Floats]:
    """AVX2 adds two neighbouring products in 16 bits, so a pair of weights must fit the range as well."""
    undo = ROTATION / smoothing.reshape(-1, 1, BLOCK)
    mixed = (undo @ matrix.reshape(len(undo), BLOCK, -1)).reshape(matrix.shape)
    largest = np.maximum(np.abs(mixed).max(0), np.abs(mixed[::2] + mixed[1::2]).max(0))
    scales = largest / LEVELS + np.float32(1e-20)
    mixed /= scales
    return np.rint(mixed, out=mixed).astype(np.int8), scales


def _round_rows(x: str) -> list[onnx.NodeProto]:
    return [
        _node("Mul", [x, f"{x}/smoothing"], f"{x}/smooth"),
        _node("Reshape", [f"{x}/smooth", "int8/blocks"], f"{x}/blocks"),
        _node("MatMul", [f"{x}/blocks", "int8/rotation"], f"{x}/rotated"),
        _node("Shape", [x], f"{x}/shape"),
        _node("Reshape", [f"{x}/rotated", f"{x}/shape"], f"{x}/mixed"),
        _node("Abs", [f"{x}/mixed"], f"{x}/sizes"),
        _node("ReduceMax", [f"{x}/sizes", "int8/last"], f"{x}/largest"),
        _node("Div", [f"{x}/mixed", f"{x}/largest"], f"{x}/unit"),  # a row of zeros is multiplied by 0 again
        _node("QuantizeLinear", [f"{x}/unit", "int8/step", "int8/zero"], f"{x}/rounded"),
    ]


def _product(x: str, y: str) -> list[onnx.NodeProto]:
    factors = [f"{x}/rounded", f"{y}/weights", "int8/step", f"{y}/scales", "int8/zero"]
    return [
        _node("MatMulIntegerToFloat", factors, f"{y}/product", domain="com.microsoft"),
        _node("Mul", [f"{y}/product", f"{x}/largest"], y),
    ]


def _node(kind: str, inputs: list[str], output: str, domain: str = "") -> onnx.NodeProto:
    return helper.make_node(kind, inputs, [output], output, domain=domain)
