"""Seconds from `./run` to the first sound of a reply to a typed question, cold and warm.

A cold start downloads and converts the models into empty caches. Your own caches are left alone.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
from websockets.sync.client import connect

HEADER = "| Start | Page is up | Ready | First sound | CPU seconds |\n|---|---|---|---|---|"
AUDIO, JSON = b"\x01", b"\x04"  # kinds of message on the socket


def start(command: list[str], environment: dict[str, str]) -> list[float]:
    began, page = time.perf_counter(), float("nan")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with psutil.Popen(command, cwd=Path(command[0]).parent, env=environment, **pipes) as server:
        try:
            said = ""
            while not (line := server.stdout.readline()).startswith("Ready at"):
                said += line
                if not line:
                    raise SystemExit(f"The server did not start:\n{said}")
                if line.startswith("Loading the models"):
                    page = time.perf_counter() - began
            ready = time.perf_counter() - began
            address = line.split()[2].rstrip("/").replace("http", "ws", 1)
            with connect(f"{address}/api/chat?format=pcm16", proxy=None) as socket:
                socket.send(
                    JSON + json.dumps({"type": "text", "text": "What is the capital of France?"}).encode()
                )
                while socket.recv(120)[:1] != AUDIO:
                    pass
                return [page, ready, time.perf_counter() - began, sum(server.cpu_times()[:4])]
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, nargs="?", default=Path(__file__).parent.parent)
    parser.add_argument("--install", action="store_true", help="begin with an empty environment too")
    parser.add_argument("--engine", help="without it, the checkout's default")
    parser.add_argument("--warm", type=int, default=3, help="how many warm starts follow the cold one")
    flags = parser.parse_args()
    command = [str(flags.checkout.resolve() / "run"), "serve", "--port", "0"]
    command += ["--engine", flags.engine] if flags.engine else []
    with tempfile.TemporaryDirectory() as folder:
        empty = [
            "TOOLKIT_CACHE",
            "HF_HUB_CACHE",
            "HF_XET_CACHE",
            *(["TOOLKIT_VENV"] if flags.install else []),
        ]
        environment = {**os.environ, **{name: str(Path(folder, name)) for name in empty}}
        environment.pop("TOOLKIT_TOKEN", None)
        print(HEADER)
        for label in ["cold"] + ["warm"] * flags.warm:
            figures = " | ".join(f"{seconds:.1f}" for seconds in start(command, environment))
            print(f"| {label} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
