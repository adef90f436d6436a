"""Converts a chat checkpoint to an int8 ONNX graph: `python -m … CHECKPOINT OUT`."""

from __future__ import annotations

import gc
import json
import runpy
import sys
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import onnxruntime_genai
from onnx import TensorProto, helper, numpy_helper
from transformers import AutoTokenizer

from toolkit.models.hub import read_json
from toolkit.models.llm.int8 import LAYOUT, CacheLayout, feed
from toolkit.models.quantisation import quantise

EXAMPLE = {  # an exchange for the quantiser to watch
    "user": "What's the weather in Paris tomorrow? I need 2 tickets at 10:30. Danke schön, 谢谢.",
    "assistant": "I can't check the weather, but spring there is usually mild. Trains leave every hour, and "
    'cost about $25. Would you like me to look for one? {"name": "find_train", "arguments": {"seats": 2}}',
}


def convert(checkpoint: Path, out: Path) -> None:
    """A model with another kind of cache gets only its `LAYOUT`, so that it is not converted again."""
    with TemporaryDirectory(dir=out) as scratch:
        exact = Path(scratch) / "model.onnx"
        _build(checkpoint, exact.parent)
        model = onnx.load(exact, load_external_data=False)
        _score_last_positions_only(model.graph)
        exact.write_bytes(model.SerializeToString())
        decoder = read_json(exact.parent / "genai_config.json")["model"]["decoder"]
        inputs = [given.name for given in model.graph.input]
        layout = CacheLayout(inputs, decoder["num_key_value_heads"], decoder["head_size"])
        (out / LAYOUT).write_text(json.dumps(asdict(layout)))
        if not layout.others:
            quantise(exact, out / "model.onnx", _example(checkpoint, layout))


def _build(checkpoint: Path, out: Path) -> None:
    builder = Path(onnxruntime_genai.__file__).parent / "models" / "builder.py"  # a script, not a library
    sys.path.insert(0, str(builder.parent))
    sys.argv = [str(builder), "-i", str(checkpoint), "-o", str(out), "-c", str(out / "scratch")]
    sys.argv += ["-p", "fp32", "-e", "cpu", "--extra_options", "hf_token=false"]
    sys.argv += ["windowed_kv_cache=false"]  # a cache that drops old positions cannot be rewound
    runpy.run_path(str(builder), run_name="__main__")
    gc.collect()  # its copy of the weights


def _example(checkpoint: Path, layout: CacheLayout) -> dict[str, Any]:
    messages = [{"role": role, "content": text} for role, text in EXAMPLE.items()]
    tokenizer = AutoTokenizer.from_pretrained(checkpoint)
    ids: Any = tokenizer.apply_chat_template(messages, return_dict=False)
    empty = np.zeros((1, layout.heads, 0, layout.head_size), np.float32)
    return feed(ids, len(ids), len(ids)) | dict.fromkeys(layout.states, empty)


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
