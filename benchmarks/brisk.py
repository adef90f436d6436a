"""Latency, CPU time and memory over one long conversation of short turns, through several evictions.

The turns are a manifest's clips, over and over, or else synthesised questions.
With `--against OTHER`, a folder with another version's `toolkit`, that one then holds the same conversation.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

HEADER = (
    "| | Latency p50 ms | Slowest | Slowest / p50 | Cut in on | Missed | Evictions "
    "| CPU s a turn: first 10 | first 100 | all | Memory MB: halfway | end |\n" + "|---" * 12 + "|"
)


def play(name: str, folder: Path, flags: argparse.Namespace) -> None:
    """This uses only names that every release has."""
    from toolkit import Conversation, Settings, StreamingSession, load_engine
    from toolkit.analysis.replay import SkippingClock, replay

    speech = [np.load(path) for path in sorted(folder.glob("*.npy"))]
    settings = Settings(max_new_tokens=flags.tokens, max_context=flags.context)
    session = StreamingSession(load_engine(), settings, clock=SkippingClock())
    conversation, evictions = Conversation(session), list[int]()
    session.observers.append(
        lambda event: evictions.append(event.turn) if event.kind == "forgotten" else None
    )
    latencies, cpu, memory, premature, missed = [], [], [], 0, 0
    for turn in range(flags.turns):
        started = time.process_time()
        heard = replay(conversation, speech[turn % len(speech)], 16_000)
        latencies.append(1000 * (heard.latency or np.nan))
        premature, missed = premature + heard.premature, missed + (not heard.answered)
        cpu.append(time.process_time() - started)
        memory.append(psutil.Process().memory_info().rss / 1e6)
    if flags.verbose:
        print(np.round(latencies), f"evictions in turns {evictions}", file=sys.stderr)
    median, slowest = np.nanmedian(latencies), np.nanmax(latencies)
    cells = [name, f"{median:.0f}", f"{slowest:.0f}", f"{slowest / median:.1f}"]
    cells += [str(premature), str(missed), str(len(evictions))]
    cells += [f"{np.mean(cpu[:count]):.2f}" for count in (10, 100, None)]
    cells += [f"{memory[len(memory) // 2]:.0f}", f"{memory[-1]:.0f}"]
    print("| " + " | ".join(cells) + " |", flush=True)


def main(flags: argparse.Namespace) -> None:
    import clips

    versions = {"this": Path(__file__).parents[1]} | ({"other": flags.against} if flags.against else {})
    with tempfile.TemporaryDirectory() as scratch:
        for index, clip in enumerate(clips.load(flags)):
            np.save(Path(scratch, f"{index:06}.npy"), clip.samples)
        print(HEADER, flush=True)
        for name, folder in versions.items():
            command = [sys.executable, str(Path(__file__).resolve()), *sys.argv[1:], "--play", name, scratch]
            subprocess.run(command, env={**os.environ, "PYTHONPATH": str(folder.resolve())}, check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path, nargs="?")
    parser.add_argument("--max-seconds", type=float, default=7.0, help="leave out longer clips")
    parser.add_argument("--limit", type=int, help="use only this many clips")
    parser.add_argument("--against", type=Path, metavar="OTHER")
    parser.add_argument("--turns", type=int, default=200)
    parser.add_argument("--tokens", type=int, default=12, help="in each reply")
    parser.add_argument("--context", type=int, default=2048, help="max_context")
    parser.add_argument("--verbose", action="store_true", help="print each turn's latency")
    parser.add_argument("--play", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    play(given.play[0], Path(given.play[1]), given) if given.play else main(given)
