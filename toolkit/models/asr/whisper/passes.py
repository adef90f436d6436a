"""Whisper's encoder and decoder on either back end. `network.py` defines the arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from toolkit.errors import ModelError
from toolkit.models.hub import converted, read_json, revision
from toolkit.models.runtime import Graph, run_converter

CONVERSION = "3"  # raise this when the exported graphs change
MAX_GRAPH_BYTES = 2**31


class Passes(Protocol):
    """Arrays are the back end's own; `put` and `get` move them from and to NumPy."""

    @property
    def stages(self) -> Sequence[Callable[..., Sequence[Any]]]: ...

    @property
    def decode(self) -> Callable[..., Sequence[Any]]: ...

    def put(self, array: NDArray[Any], /) -> Any: ...

    def get(self, array: Any, /) -> NDArray[np.float32]: ...

    def join(self, first: Any, second: Any, /) -> Any:
        """Keys or values, one after the other."""


def graphs(name: str, checkpoint: Path) -> Path:
    """The folder of a checkpoint's ONNX graphs, which are made on first use."""
    if _decoder_bytes(read_json(checkpoint / "config.json")) >= MAX_GRAPH_BYTES:
        raise ModelError("its decoder is past ONNX's limit of 2 GiB (--backend torch has no such limit)")
    return converted(
        "whisper",
        [name, revision(checkpoint), CONVERSION],
        lambda out: run_converter("toolkit.models.asr.whisper.export", checkpoint, out),
    )


class OnnxPasses:
    def __init__(self, name: str, checkpoint: Path) -> None:
        folder = graphs(name, checkpoint)
        self.stages = [_runner(path) for path in sorted(folder.glob("encoder*.onnx"))]
        self.decode = _runner(folder / "decoder.onnx")

    def put(self, array: NDArray[Any]) -> NDArray[Any]:
        return array

    get = put

    def join(self, first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate([first, second], 1)


def _decoder_bytes(config: dict[str, Any]) -> int:
    """In float32, as it is first exported: six projections a layer, and the embeddings again as the head."""
    width = config["d_model"]
    layer = width * (6 * width + 2 * config["decoder_ffn_dim"])
    return int(4 * (config["decoder_layers"] * layer + 2 * width * config["vocab_size"]))


def _runner(path: Path) -> Callable[..., Sequence[Any]]:
    graph = Graph(path)
    return lambda *arrays: graph.run(dict(zip(graph.inputs, arrays, strict=True)))
