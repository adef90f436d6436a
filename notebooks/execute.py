"""Run the notebooks again and store their output in place: `python notebooks/execute.py [NOTEBOOK...]`."""

from __future__ import annotations

import os
import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from toolkit.io.output import atomic_write

FOLDER = Path(__file__).parent
CELL_SECONDS = 900  # a first run downloads and converts models
WIDGET = "application/vnd.jupyter.widget-view+json"
QUIET = {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "TRANSFORMERS_VERBOSITY": "error", "ORT_DISABLE_TELEMETRY": "1"}


def execute(source: Path, target: Path) -> None:
    """Run `source` in a fresh kernel. Standard error is not stored, as warnings name local paths."""
    notebook = nbformat.read(source, as_version=4)
    environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"} | QUIET
    client = NotebookClient(
        notebook, timeout=CELL_SECONDS, record_timing=False, store_widget_state=False, coalesce_streams=True
    )
    client.widget_registry.clear()  # what controls draw then lands in their cell, and is stored
    client.execute(cwd=str(target.parent), env=environment)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
            for output in cell.outputs:
                data = output.get("data", {})
                # A stored widget would show an error until its cell has run.
                if data.pop(WIDGET, None) and data["text/plain"].startswith("interactive("):
                    data["text/plain"] = "<Controls: run this cell in a notebook to use them>"
    with atomic_write(target) as temporary:
        nbformat.write(notebook, temporary)


if __name__ == "__main__":
    for path in [Path(name).resolve() for name in sys.argv[1:]] or sorted(FOLDER.glob("*.ipynb")):
        started = time.perf_counter()
        execute(path, path)
        print(
            f"{path.name}: {time.perf_counter() - started:.0f} s, {path.stat().st_size // 1000} kB",
            flush=True,
        )
