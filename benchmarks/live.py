"""Response latency of `python app.py` at its defaults, from outside, with one caller and with several.

With `--against OTHER`, a folder with another version, that one's server takes the same calls in turn."""

from __future__ import annotations

import asyncio
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import clips
import numpy as np
import psutil
from clips import RATE, Speech
from websockets.asyncio.client import ClientConnection, connect

from toolkit import events as ev
from toolkit.analysis.replay import FRAME, LEAD, TIMEOUT, Playback
from toolkit.streams.audio import from_pcm16, to_pcm16

AUDIO, EVENT = 1, 4
HERE = Path(__file__).resolve().parents[1]


@contextmanager
def server(folder: Path = HERE, *flags: str) -> Iterator[tuple[int, psutil.Process]]:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [sys.executable, str(folder / "app.py"), "--port", str(port), *flags]
    environment = {**os.environ, "PYTHONPATH": str(folder)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not (process.stdout and process.stdout.readline()):
                sys.exit("The server did not start.")
            yield port, psutil.Process(process.pid)
        finally:
            process.terminate()


async def call(port: int, clip: Speech, whole: bool = True) -> Playback:
    """The clip at a microphone's pace, then silence until the reply has ended or, unless `whole`, begun."""
    query = f"format=pcm16&rate={RATE}&max_new_tokens={clips.SETTINGS.max_new_tokens}"
    async with connect(f"ws://127.0.0.1:{port}/api/chat?{query}", proxy=None) as line:
        await line.recv()
        start = time.perf_counter()
        playback = Playback(start + LEAD + clip.end)
        listening = asyncio.create_task(listen(line, playback))
        audio, size = np.pad(clip.samples, (int(LEAD * RATE), int(TIMEOUT * RATE))), int(FRAME * RATE)
        for end in range(size, len(audio), size):
            await asyncio.sleep(start + end / RATE - time.perf_counter())
            if listening.done() or (not whole and playback.answered):
                break
            await line.send(bytes([AUDIO]) + to_pcm16(audio[end - size : end]))
        listening.cancel()
    return playback


async def listen(line: ClientConnection, playback: Playback) -> None:
    async for message in line:
        assert isinstance(message, bytes)
        kind = json.loads(message[1:])["type"] if message[0] == EVENT else None
        if message[0] == AUDIO:
            playback.receive([ev.Audio(from_pcm16(message[1:]), RATE)], time.perf_counter())
        elif kind == "clear":
            playback.receive([ev.Retract()], time.perf_counter())
        elif kind == "reply_end" and playback.answered:
            return


async def measure(port: int, speech: list[Speech], callers: int, together: bool) -> list[Playback]:
    """Each caller goes through all the clips. With `together`, the worst case, they fall silent at once."""
    if together:
        rounds = [await asyncio.gather(*(call(port, clip) for _ in range(callers))) for clip in speech]
        return [playback for calls in rounds for playback in calls]

    async def caller(first: int) -> list[Playback]:
        return [await call(port, clip) for clip in speech[first:] + speech[:first]]

    lists = await asyncio.gather(*(caller(n * len(speech) // callers) for n in range(callers)))
    return [playback for calls in lists for playback in calls]


def main() -> None:
    parser = clips.parser(__doc__)
    parser.add_argument("--callers", type=int, nargs="+", default=[1, 4])
    parser.add_argument("--against", type=Path, metavar="OTHER")
    parser.add_argument("--engine", default="balanced", help="for this checkout; the other runs its default")
    parser.add_argument(
        "--together", action="store_true", help="callers say the same clip at the same moment"
    )
    flags = parser.parse_args()
    speech = clips.load(flags)
    with ExitStack() as stack:
        servers = {"this": stack.enter_context(server(HERE, "--engine", flags.engine))}
        if flags.against:
            servers["other"] = stack.enter_context(server(flags.against.resolve()))
        print(clips.HEADER)
        for callers in flags.callers:
            played = {name: list[Playback]() for name in servers}
            for half in (0, 1):  # the versions swap places, so that a drift in the machine's speed hits both
                for name in sorted(servers, reverse=bool(half)):
                    played[name] += asyncio.run(
                        measure(servers[name][0], speech[half::2], callers, flags.together)
                    )
            for name, playbacks in played.items():
                print(clips.row(f"{name}, {callers} at once", playbacks), flush=True)
        for name, (_, process) in servers.items():
            memory, cpu = process.memory_info().rss / 1e9, sum(process.cpu_times()[:2])
            print(f"\n{name}: {memory:.2f} GB, and {cpu:.0f} s of CPU")


if __name__ == "__main__":
    main()
