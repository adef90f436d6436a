"""Checkpoints of the native families with tiny random weights, to run their real code without a download."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path

from toolkit.errors import require
from toolkit.models.options import EngineOptions

FAMILIES = ("gemma", "moshi", "moss")


def write_tiny_checkpoint(family: str, folder: str | Path, window: int | None = None) -> EngineOptions:
    """Returns the options that load it. `window` is the length of Moshi's cache, in frames."""
    require(family in FAMILIES, f"there are tiny checkpoints of {', '.join(FAMILIES)}, but not of {family!r}")
    require(window is None or family == "moshi", "only moshi has a window")
    write = import_module(f"toolkit.models.{family}.tiny").write_checkpoint
    options: EngineOptions = write(folder) if window is None else write(folder, window)
    return options
