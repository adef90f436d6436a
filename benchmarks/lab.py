"""JupyterLab under a base URL on 127.0.0.1, with settings of its own, for a browser to drive."""

from __future__ import annotations

import json
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from chromium import TIMEOUT
from nbformat import v4

BASE = "/user/ada/"
FLAGS = (
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--port=0",
    f"--ServerApp.base_url={BASE}",
    "--expose-app-in-browser",
    "--LabApp.extension_manager=readonly",  # the other asks a registry
)
SETTINGS = {"apputils-extension/notification": {"fetchNews": "false"}}
READY = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"


def run_cell(index: int) -> str:
    """JavaScript that starts the cell, and does not wait for it."""
    choose = f"jupyterapp.shell.currentWidget.content.activeCellIndex = {index}"
    return f"void ({choose}, jupyterapp.commands.execute('notebook:run-cell'))"


@dataclass(frozen=True)
class Lab:
    folder: Path
    root: str  # its address, up to the end of the base URL
    token: str

    def notebook(self, name: str, *cells: str) -> str:
        """Write a notebook, and return the address that shows it alone."""
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
        document = v4.new_notebook(cells=list(map(v4.new_code_cell, cells)), metadata=kernel)  # type: ignore[no-untyped-call]
        (self.folder / f"{name}.ipynb").write_text(json.dumps(document))
        return f"{self.root}doc/tree/{name}.ipynb?token={self.token}"


@contextmanager
def open_lab(folder: Path) -> Iterator[Lab]:
    own, token = folder / ".jupyter", secrets.token_hex(16)
    for name, values in SETTINGS.items():
        path = own / "lab" / "user-settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    places = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = {**os.environ, **dict.fromkeys(places, str(own)), "JUPYTER_TOKEN": token}
    environment.pop("MPLBACKEND", None)
    command = [sys.executable, "-m", "jupyterlab", *FLAGS]
    with (
        (log := own / "log").open("w") as output,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output) as process,
    ):
        try:
            deadline = time.perf_counter() + TIMEOUT
            while not (told := "".join(path.read_text() for path in own.glob("jpserver-*.json"))).endswith(
                "}"
            ):
                if process.poll() is not None or time.perf_counter() > deadline:
                    raise SystemExit(f"JupyterLab did not start:\n{log.read_text()}")
                time.sleep(0.1)
            yield Lab(folder, json.loads(told)["url"], token)
        finally:
            process.terminate()
