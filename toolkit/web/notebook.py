"""What a server or a widget needs of the kernel that it runs in."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any


def shell() -> Any:
    """IPython's, or None outside it."""
    ipython = sys.modules.get("IPython")
    return ipython and ipython.get_ipython()


def close_on_rerun(close: Callable[[], object]) -> None:
    """End what this cell started when it runs again. Outside a notebook's cell this does nothing."""
    if not (cell := _running_cell()):
        return

    def check(_: object) -> None:
        if _running_cell() == cell:
            shell().events.unregister("pre_run_cell", check)
            close()

    shell().events.register("pre_run_cell", check)


@functools.cache
def quiet_comms() -> set[str]:
    """The ids of the comms whose messages do not make the kernel say that it is busy. Add yours.

    JupyterLab redraws its toolbars and fetches its icon at each change of state, which for a stream of audio
    takes most of a core. The "idle" after each message still goes out, as the editor waits for it.
    """
    ids = set[str]()
    kernel: Any = getattr(shell(), "kernel", None)
    plain: Any = getattr(kernel, "_publish_status", None)  # ipykernel has no public way

    def publish(status: str, *more: Any, **named: Any) -> None:
        asker = kernel.get_parent().get("content", {}).get("comm_id")
        if status != "busy" or asker not in ids:
            plain(status, *more, **named)

    if plain:
        kernel._publish_status = publish
    return ids


def _running_cell() -> str | None:
    """Its id, or its code where the editor sends none."""
    request = shell().kernel.get_parent() if hasattr(shell(), "kernel") else {}
    cell: str | None = request.get("metadata", {}).get("cellId") or request.get("content", {}).get("code")
    return cell
