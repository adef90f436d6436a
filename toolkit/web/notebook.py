"""What a cell started ends when that cell runs again."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any


def shell() -> Any:
    """IPython's, or None outside it."""
    ipython = sys.modules.get("IPython")
    return ipython and ipython.get_ipython()


def close_on_rerun(close: Callable[[], object]) -> None:
    """Outside a notebook's cell this does nothing."""
    if not (cell := _running_cell()):
        return

    def check(_: object) -> None:
        if _running_cell() == cell:
            shell().events.unregister("pre_run_cell", check)
            close()

    shell().events.register("pre_run_cell", check)


def _running_cell() -> str | None:
    """Its id, or its code where the editor sends none."""
    request = shell().kernel.get_parent() if hasattr(shell(), "kernel") else {}
    cell: str | None = request.get("metadata", {}).get("cellId") or request.get("content", {}).get("code")
    return cell
