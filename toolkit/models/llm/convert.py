"""Converts a chat checkpoint to a block-int8 ONNX graph: `python -m … CHECKPOINT OUT`."""

from __future__ import annotations

import runpy
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime_genai
from onnx import TensorProto, helper, numpy_helper


def convert(checkpoint: Path, out: Path) -> None:
    builder = Path(onnxruntime_genai.__file__).parent / "models" / "builder.py"  # a script, not a library
    sys.path.insert(0, str(builder.parent))
    sys.argv = [str(builder), "-i", str(checkpoint), "-o", str(out), "-c", str(out / "scratch")]
    sys.argv += ["-p", "int8", "-e", "cpu", "--extra_options", "hf_token=false"]
    sys.argv += ["windowed_kv_cache=false"]  # a cache that drops old positions cannot be rewound
    runpy.run_path(str(builder), run_name="__main__")
    model = onnx.load(out / "model.onnx", load_external_data=False)
    _score_last_positions_only(model.graph)
    (out / "model.onnx").write_bytes(model.SerializeToString())


def _score_last_positions_only(graph: onnx.GraphProto) -> None:
    """Add an input `keep`, minus the number of positions to score. The head is a fifth of a small model."""
    index, head = [(i, node) for i, node in enumerate(graph.node) if node.op_type.startswith("MatMul")][-1]
    graph.input.append(helper.make_tensor_value_info("keep", TensorProto.INT64, [1]))
    constants = {"keep/end": np.iinfo(np.int64).max, "keep/axis": 1}
    graph.initializer.extend(
        numpy_helper.from_array(np.array([v], np.int64), n) for n, v in constants.items()
    )
    cut = helper.make_node("Slice", [head.input[0], "keep", *constants], ["keep/hidden"])
    head.input[0] = cut.output[0]
    graph.node.insert(index, cut)
    del graph.value_info[:]
    graph.output[0].type.tensor_type.shape.dim[1].dim_param = "kept"


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
