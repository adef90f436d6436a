"""ONNX Runtime, with its telemetry off and one budget of threads and one pool of memory for every model."""

from __future__ import annotations

import functools
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import psutil

from toolkit.errors import ModelError, require

MAX_DEFAULT_THREADS = 4  # these models are too small to gain from more


def thread_budget() -> int:
    """How many threads the models of this process share: `TOOLKIT_THREADS`, or the cores, up to four."""
    if chosen := os.environ.get("TOOLKIT_THREADS"):
        require(chosen.isdecimal() and int(chosen) > 0, f"TOOLKIT_THREADS must be 1 or more, not {chosen!r}")
        return int(chosen)
    return min(_cores(), MAX_DEFAULT_THREADS)


def share_threads(lanes: int) -> None:
    """Have each model that loads from now on take its share, where so many run at once."""
    os.environ.setdefault("TOOLKIT_THREADS", str(max(1, min(_cores() // lanes, MAX_DEFAULT_THREADS))))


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


def open_graph(path: Path, threads: int | None = None) -> Any:
    """Graphs run one at a time in a lane, so each may use the whole budget."""
    options = onnxruntime().SessionOptions()
    options.intra_op_num_threads = threads or thread_budget()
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
