"""Headless Chromium with a WAV file as its microphone. It is found on PATH, or through TOOLKIT_CHROMIUM."""

from __future__ import annotations

import itertools
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from websockets.sync.client import ClientConnection, connect

TIMEOUT = 120.0  # seconds
QUIET = (
    "--headless",
    "--no-sandbox",
    "--no-first-run",
    "--mute-audio",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-extensions",
    "--window-size=1280,800",
)


def find_chromium() -> str | None:
    names = ("chromium", "chromium-browser", "google-chrome")
    return os.environ.get("TOOLKIT_CHROMIUM") or next(filter(None, map(shutil.which, names)), None)


def microphone_flags(microphone: Path | None) -> list[str]:
    """The file plays once each time that a page opens the microphone."""
    flags = ["--use-fake-device-for-media-stream", "--no-proxy-server"]
    if microphone:
        flags += ["--use-fake-ui-for-media-stream", f"--use-file-for-fake-audio-capture={microphone}%noloop"]
    return flags


class Tab:
    """A tab that costs nothing between calls.

    Playwright is no good for timing: it has every WebSocket message copied to its own process.
    """

    def __init__(self, socket: ClientConnection) -> None:
        self._socket, self._ids = socket, itertools.count()
        self._session: dict[str, str] = {}
        target = self._call("Target.createTarget", url="about:blank")
        self._session = self._call("Target.attachToTarget", **target, flatten=True)
        self._call("Page.enable")

    def visit(self, url: str, script: Path) -> None:
        """`script` runs before the page's own."""
        self._call("Page.addScriptToEvaluateOnNewDocument", source=script.read_text())
        self._call("Page.navigate", url=url)

    def evaluate(self, expression: str) -> Any:
        """It counts as the user's gesture, and a promise is waited for."""
        answer = self._call(
            "Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True, userGesture=True
        )
        if "exceptionDetails" in answer:
            raise RuntimeError(answer["result"].get("description"))
        return answer["result"].get("value")

    def wait_for(self, condition: str, seconds: float = TIMEOUT) -> bool:
        """Whether it came true in time."""
        deadline = time.perf_counter() + seconds
        while not (met := self.evaluate(f"Boolean({condition})")) and time.perf_counter() < deadline:
            time.sleep(0.5)
        return bool(met)

    def _call(self, method: str, **params: Any) -> Any:
        number = next(self._ids)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params, **self._session}))
        while (answer := json.loads(self._socket.recv(TIMEOUT))).get("id") != number:
            pass
        if "error" in answer:
            raise RuntimeError(f"{method}: {answer['error']['message']}")
        return answer["result"]


@contextmanager
def open_tab(microphone: Path) -> Iterator[Tab]:
    if not (program := find_chromium()):
        raise SystemExit("Chromium is not on PATH; set TOOLKIT_CHROMIUM")
    with ExitStack() as stack:
        profile = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        flags = [*QUIET, *microphone_flags(microphone), f"--user-data-dir={profile}"]
        browser = stack.enter_context(
            subprocess.Popen([program, *flags, "--remote-debugging-port=0"], stderr=subprocess.DEVNULL)
        )
        stack.callback(browser.terminate)
        address, deadline = Path(profile, "DevToolsActivePort"), time.perf_counter() + TIMEOUT
        while len(lines := address.read_text().split() if address.exists() else []) < 2:
            if browser.poll() is not None or time.perf_counter() > deadline:
                raise SystemExit(f"{program} did not start")
            time.sleep(0.1)
        yield Tab(
            stack.enter_context(connect(f"ws://127.0.0.1:{lines[0]}{lines[1]}", proxy=None, max_size=None))
        )
