"""ONNX Runtime, with its telemetry off and one budget of threads and one pool of memory for every model."""

from __future__ import annotations

import functools
import os
import subprocess
import sys
from collections.abc import Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any
from weakref import WeakSet

import psutil

from toolkit.errors import ModelError, require

MAX_DEFAULT_THREADS = 4  # these models are too small to gain from more
SHARING = ContextVar("sharing", default=False)  # other threads run models too
_graphs: WeakSet[Graph] = WeakSet()


def thread_budget() -> int:
    """How many threads a model that runs alone may use: `TOOLKIT_THREADS`, or the cores, up to four."""
    return _chosen_threads() or min(_cores(), MAX_DEFAULT_THREADS)


def default_lanes() -> int:
    """How many model steps are best run at once when several wait. A step gains little from a second core."""
    cores = _chosen_threads() or _cores()
    return min(cores, max(2, cores // MAX_DEFAULT_THREADS))


def share_cores(lanes: int) -> None:
    """Open each graph again with one lane's share of the threads, since a session's number is fixed."""
    threads = max(1, min((_chosen_threads() or _cores()) // lanes, thread_budget()))
    for graph in list(_graphs):
        graph.open_twin(threads)


def _chosen_threads() -> int:
    chosen = os.environ.get("TOOLKIT_THREADS", "")
    valid = not chosen or (chosen.isdecimal() and int(chosen) > 0)
    require(valid, f"TOOLKIT_THREADS must be 1 or more, not {chosen!r}")
    return int(chosen or 0)


def _cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(usable, psutil.cpu_count(logical=False) or usable)


@functools.cache
def onnxruntime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    memory = onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    )
    onnxruntime.create_and_register_allocator(memory, None)  # else each graph keeps its own peak
    return onnxruntime


class Graph:
    """An ONNX graph. While this thread is `SHARING` the cores, it runs on its twin if it has one."""

    def __init__(self, path: Path, threads: int | None = None) -> None:
        self._path, self._threads = path, threads or thread_budget()
        self._alone = self._twin = _session(path, self._threads)
        self.inputs: list[str] = [given.name for given in self._alone.get_inputs()]
        _graphs.add(self)

    @property
    def session(self) -> Any:
        return self._twin if SHARING.get() else self._alone

    def run(self, inputs: Mapping[str, Any]) -> list[Any]:
        outputs: list[Any] = self.session.run(None, inputs)
        return outputs

    def open_twin(self, threads: int) -> None:
        if self._twin is self._alone and threads < self._threads and self._path.exists():
            self._twin = _session(self._path, threads)


def _session(path: Path, threads: int) -> Any:
    options = onnxruntime().SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # else idle threads hold a core
    options.add_session_config_entry("session.use_env_allocators", "1")
    options.log_severity_level = 3
    return onnxruntime().InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def run_converter(module: str, *arguments: str | Path) -> None:
    """Run a conversion in a process of its own, so that its memory is given back.

    It imports from where this one does, whatever the working folder holds.
    """
    own = {"PYTHONPATH": os.pathsep.join(sys.path), "ORT_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(
        [sys.executable, "-P", "-m", module, *map(str, arguments)],
        env={**os.environ, **own},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        lines = (
            done.stderr.strip().splitlines() if done.returncode > 0 else ["it was killed; is memory short?"]
        )
        raise ModelError(f"conversion failed: {lines[-1] if lines else done.returncode}")
