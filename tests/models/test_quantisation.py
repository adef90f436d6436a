"""Linear layers in int8, on inputs with the outlying channels that transformers have."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from toolkit.models.quantisation import quantise
from toolkit.models.runtime import Graph

WIDTH = 256


@pytest.fixture
def layers(tmp_path):
    """Three layers of one input, each quantised unless it is named `kept`; and inputs with outliers."""
    random, sizes = np.random.default_rng(0), np.where(np.arange(WIDTH) % 100, 1, 80)
    weights = {name: random.normal(size=(WIDTH, 48)) / sizes[:, None] for name in ("one", "two", "kept")}
    weights["two"] = abs(weights["two"])  # sums of neighbours are then as large as they can be
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", f"{name}.weights"], [name], name) for name in weights],
        "layers",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, "rows", WIDTH])],
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in weights],
        [numpy_helper.from_array(w.astype(np.float32), f"{name}.weights") for name, w in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    onnx.save(model, tmp_path / "exact.onnx")
    example, x = (random.normal(size=(2, 1, 40, WIDTH)) * sizes).astype(np.float32)
    quantise(tmp_path / "exact.onnx", tmp_path / "int8.onnx", {"x": example}, skipped="kept")
    return Graph(tmp_path / "int8.onnx"), [x @ matrix for matrix in weights.values()], x


def test_outlying_channels_cost_the_others_little(layers):
    graph, exact, x = layers
    one, two, kept = (
        np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
        for ours, theirs in zip(graph.run({"x": x}), exact, strict=True)
    )
    assert kept < 1e-5 < 1e-3 < one < 0.02 and two < 0.03


def test_a_row_is_the_same_alone_and_among_others_and_zeros_stay_zeros(layers):
    graph, _, x = layers
    x[0, 0], x[0, 1] = 0, 1e4 * x[0, 1]
    (together, *_), (alone, *_) = graph.run({"x": x}), graph.run({"x": x[:, 5:6]})
    assert np.array_equal(together[:, 5:6], alone) and not together[0, 0].any()
