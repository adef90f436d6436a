"""Time and memory at the usual size and at ten times that, and over one conversation of 200 turns."""

from __future__ import annotations

import argparse
import tempfile
import time
import tracemalloc
from collections import deque
from collections.abc import Callable
from pathlib import Path

import clips
import numpy as np
import psutil
from clips import RATE

from toolkit import (
    Conversation,
    Settings,
    StreamingSession,
    TextDeltaTokenizer,
    TextStreamBridge,
    load_audio,
    load_engine,
    load_voice,
    save_audio,
)
from toolkit.analysis.experiments import synthesise
from toolkit.analysis.recording import play_turn
from toolkit.analysis.replay import SkippingClock, replay


def cost(work: Callable[[], object]) -> str:
    """Seconds, then the peak of Python's and NumPy's memory in a second run, as tracing that is slow."""
    started = time.perf_counter()
    work()
    seconds = time.perf_counter() - started
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{seconds:.2f} s, {peak / 1e6:.1f} MB"


def sizes(folder: Path) -> None:
    from transformers import AutoTokenizer

    engine, text = load_engine(), " ".join(clips.QUESTIONS) + " "
    speech, tokenizer = (
        synthesise(load_voice(), text),
        AutoTokenizer.from_pretrained(engine.info["llm"]),
    )
    for times in (1, 10):
        save_audio(folder / f"{times}.flac", np.resize(speech, times * 300 * 48_000), 48_000)
    brief = Settings(max_new_tokens=4)
    jobs: dict[str, Callable[[int], object]] = {
        "Loading 5 minutes of 48 kHz FLAC": lambda n: load_audio(folder / f"{n}.flac"),
        "A 30 s turn, fed at once": lambda n: play_turn(
            StreamingSession(engine, brief), np.resize(speech, n * 30 * RATE), RATE
        ),
        f"Speaking {len(text)} characters": lambda n: deque(
            TextStreamBridge(engine).stream(text * n), maxlen=0
        ),
        f"Tokenizing {len(text) * 25:,} characters, one at a time": lambda n: deque(
            map(TextDeltaTokenizer(tokenizer).push, text * 25 * n), maxlen=0
        ),
    }
    print("| Job | As named | Ten times that |\n|---|---|---|")
    for name, job in jobs.items():
        print(f"| {name} | " + " | ".join(cost(lambda: job(n)) for n in (1, 10)) + " |", flush=True)  # noqa: B023


def soak() -> None:
    voice = load_voice("en_US-john-medium")
    speech = [synthesise(voice, text) for text in clips.QUESTIONS]
    conversation = Conversation(
        StreamingSession(load_engine(), Settings(max_new_tokens=16), clock=SkippingClock())
    )
    print("| Turns | Median latency ms | Longest | Memory MB | Threads |\n|---|---|---|---|---|")
    for first in range(0, 200, 50):
        played = [replay(conversation, speech[turn % len(speech)], RATE) for turn in range(50)]
        latencies = [1000 * (playback.latency or np.nan) for playback in played]
        memory = psutil.Process().memory_info().rss / 1e6
        cells = np.nanmedian(latencies), np.nanmax(latencies), memory, psutil.Process().num_threads()
        print(
            f"| {first + 1} to {first + 50} | " + " | ".join(f"{cell:.0f}" for cell in cells) + " |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--soak", action="store_true", help="run the long conversation")
    with tempfile.TemporaryDirectory() as scratch:
        soak() if parser.parse_args().soak else sizes(Path(scratch))
