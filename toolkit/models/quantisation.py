"""Turns an ONNX graph's linear layers into int8 arithmetic, with a scale for each row and each column.

That is quicker than a scale for each block, but precise only once outlying channels are tamed: they are
scaled down (SmoothQuant, Xiao et al.) and mixed with their neighbours (QuaRot, Ashkboos et al.). A row's
result depends on no other row, so it is the same however the input is split.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray
from onnx_ir.passes.common import RemoveUnusedNodesPass

from toolkit.models.runtime import onnxruntime

BLOCK = 32  # channels that are mixed
LEVELS, ZERO = 127, np.array(128, np.uint8)
STEP = np.array(1 / LEVELS, np.float32)
ROTATION = functools.reduce(np.kron, [np.array([[1, 1], [1, -1]], np.float32) / 2**0.5] * 5)  # Hadamard's
Floats = NDArray[np.float32]


def quantise(source: Path, out: Path, example: Mapping[str, Any], skipped: str | None = None) -> list[Any]:
    """Write the graph in int8, but for nodes with `skipped` in their names. Returns the example's outputs.

    The example shows which channels are large, which depends on the weights far more than on the input.
    """
    model = ir.load(source)
    layers: dict[Any, list[Any]] = {}  # by the input that they share
    for node in model.graph:
        if _is_linear(node) and not (skipped and skipped in (node.name or "")):
            layers.setdefault(node.inputs[0], []).append(node)
    outputs, seen = _observe(model, source.with_suffix(".probe"), example, list(layers))
    for nodes, values in zip(layers.values(), seen, strict=True):
        _replace(model.graph, nodes, values)
    model.opset_imports.setdefault("com.microsoft", 1)
    ir.save(RemoveUnusedNodesPass()(model).model, out, external_data=f"{out.name}.data")
    return outputs


def _is_linear(node: Any) -> bool:
    weights = node.inputs[1].const_value if node.op_type == "MatMul" else None
    return weights is not None and len(weights.shape) == 2 and weights.shape[0] % BLOCK == 0


def _observe(
    model: ir.Model, path: Path, example: Mapping[str, Any], inner: list[ir.Value]
) -> tuple[list[Any], list[Floats]]:
    """The graph's outputs for the example, and those of its `inner` values."""
    count = len(model.graph.outputs)
    model.graph.outputs.extend(inner)
    ir.save(model, path)
    for _ in inner:
        model.graph.outputs.pop()
    options = onnxruntime().SessionOptions()
    options.add_session_config_entry("session.disable_prepacking", "1")  # which would copy every weight
    values = onnxruntime().InferenceSession(str(path), options, ["CPUExecutionProvider"]).run(None, example)
    return values[:count], values[count:]


def _replace(graph: ir.Graph, nodes: list[Any], example: Floats) -> None:
    """The `nodes` share one input, which is rounded once."""
    x, tape = nodes[0].inputs[0], ir.tape.Tape()

    def op(kind: str, *inputs: Any, domain: str = "") -> ir.Value:
        values = [given if isinstance(given, ir.Value) else constant(given) for given in inputs]
        result = tape.op(kind, values, domain=domain)
        result.name = f"{x.name}/int8/{len(tape.nodes)}"
        return result

    def constant(array: Any) -> ir.Value:
        name = f"{x.name}/int8/constant{len(tape.initializers)}"
        graph.register_initializer(value := tape.initializer(ir.tensor(np.asarray(array)), name))
        return value

    matrices = [node.inputs[1].const_value.numpy() for node in nodes]
    smoothing = _smoothing(example, matrices)
    blocks = op("Reshape", op("Mul", x, smoothing), [-1, BLOCK])
    mixed = op("Reshape", op("MatMul", blocks, ROTATION), op("Shape", x))
    largest = op("ReduceMax", op("Abs", mixed), [-1])
    rounded = op("QuantizeLinear", op("Div", mixed, largest), STEP, ZERO)  # a row of zeros is 0 again below
    for node, matrix in zip(nodes, matrices, strict=True):
        weights, scales = _round_columns(matrix, smoothing)
        product = op("MatMulIntegerToFloat", rounded, weights, STEP, scales, ZERO, domain="com.microsoft")
        node.op_type = "Mul"
        for index, factor in enumerate((product, largest)):
            node.replace_input_with(index, factor)
    graph.insert_before(nodes[0], tape.nodes)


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
