"""This checkout against another, clip by clip in turn: `python benchmarks/against.py OTHER MANIFEST`.

OTHER is a folder with another version's `toolkit`, such as one from `git worktree add`. Each version runs in
a process of its own, and only one works at a time.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

HEADER = (
    "| | Latency p50 ms | p90 | First audio p50 ms | Pauses cut | Turns cut in on | Missed | With underrun "
    "| Word error |\n|---|---|---|---|---|---|---|---|---|"
)
RATE = 16_000
UNDERRUN, PAUSE = 0.02, 0.2  # seconds: the shortest that count


def serve(engine_name: str, tokens: int) -> None:
    """Play each clip named on standard input. This uses only names that every release has."""
    from toolkit import Settings, StreamingSession, load_audio, load_engine
    from toolkit.analysis.latency import turn_figures
    from toolkit.analysis.replay import SkippingClock, replay
    from toolkit.analysis.trace import Trace

    engine = load_engine(engine_name) if engine_name else load_engine()
    print("ready", flush=True)
    for row in map(json.loads, sys.stdin):
        with StreamingSession(engine, Settings(max_new_tokens=tokens), clock=SkippingClock()) as session:
            trace = Trace.record(session)
            heard = replay(session, load_audio(row["audio"]), RATE, row.get("speech_end"))
        first = [turn.first_audio_ms for turn in turn_figures(trace.events) if turn.first_audio_ms]
        result = {name: getattr(heard, name) for name in ("latency", "premature", "answered", "underrun")}
        result["audible"] = [c.onset - heard.start for c in heard.player.chunks if c.onset is not None]
        print(json.dumps({**row, **result, "first": first[-1:], "words": heard.transcript}), flush=True)


def pause_starts(row: dict[str, Any]) -> list[float]:
    """Where each pause within the turn begins, and then its end."""
    from toolkit import load_audio
    from toolkit.analysis.replay import find_speech

    speech = find_speech(load_audio(row["audio"]), RATE)
    end = row.get("speech_end") or speech[-1][1]
    return [a for (_, a), (b, _) in pairwise(speech) if b - a >= PAUSE and b < end] + [end]


def pauses_cut(row: dict[str, Any]) -> int:
    """Those in which, or in the speech after which, a reply was audible."""
    return sum(any(a <= at < b for at in row["audible"]) for a, b in pairwise(row["pauses"]))


def summary(name: str, rows: list[dict[str, Any]]) -> str:
    from toolkit.analysis.quality import word_error

    latency = np.percentile([1000 * row["latency"] for row in rows if row["latency"] is not None], [50, 90])
    first = np.median([ms for row in rows for ms in row["first"]])
    counts = [
        sum(map(pauses_cut, rows)),
        sum(row["premature"] for row in rows),
        sum(not row["answered"] for row in rows),
        sum(row["underrun"] > UNDERRUN for row in rows),
    ]
    said = [row for row in rows if row.get("text")]
    errors = f"{word_error([r['text'] for r in said], [r['words'] for r in said]).rate:.1%}" if said else ""
    return (
        f"| {name} | " + " | ".join(f"{cell:.0f}" for cell in (*latency, first, *counts)) + f" | {errors} |"
    )


def main(flags: argparse.Namespace) -> None:
    versions = {"other": (flags.other, ""), "this": (Path(__file__).parent.parent, flags.engine)}
    workers, results = {}, {name: list[dict[str, Any]]() for name in versions}
    for name, (folder, engine) in versions.items():
        workers[name] = worker = subprocess.Popen(
            [sys.executable, Path(__file__).resolve(), "--serve", engine, str(flags.tokens)],
            cwd=folder,
            env={**os.environ, "PYTHONPATH": str(folder.resolve())},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert worker.stdout and worker.stdout.readline(), f"{folder} did not load"
    rows = [json.loads(line) for line in flags.manifest.read_text().splitlines()][:: flags.every]
    for index, row in enumerate(rows):
        row["audio"] = str((flags.manifest.parent / row["audio"]).resolve())
        row["pauses"] = pause_starts(row)
        for name in sorted(workers, reverse=bool(index % 2)):
            worker = workers[name]
            assert worker.stdin and worker.stdout
            print(json.dumps(row), file=worker.stdin, flush=True)
            results[name].append(json.loads(worker.stdout.readline()))
    for worker in workers.values():
        worker.communicate()
    print(HEADER, *(summary(name, played) for name, played in results.items()), sep="\n")
    same = sum(a["words"] == b["words"] for a, b in zip(*results.values(), strict=True))
    pauses = sum(len(row["pauses"]) - 1 for row in rows)
    print(f"{len(rows)} clips with {pauses} pauses; {same} have the same transcript.")
    if flags.out:
        flags.out.write_text(json.dumps(results))


if __name__ == "__main__" and sys.argv[1:2] == ["--serve"]:
    serve(sys.argv[2], int(sys.argv[3]))
elif __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("manifest", type=Path, help="JSON Lines with audio, speech_end and text")
    parser.add_argument("--engine", default="", help="for this checkout, in place of its default")
    parser.add_argument("--tokens", type=int, default=24, help="in each reply")
    parser.add_argument("--every", type=int, default=1, help="play only every so many clips")
    parser.add_argument("--out", type=Path, help="keep each play's figures as JSON")
    main(parser.parse_args())
