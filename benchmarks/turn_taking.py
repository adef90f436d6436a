"""Waiting time against premature starts, on real pauses: `python benchmarks/turn_taking.py DATA [PLOT]`.

DATA holds `speech/manifest.jsonl` (one turn in each clip) and `vad/manifest.jsonl` (calls with RTTM labels).
Every pause in a turn, and its end, gets the engine's verdict once; each patience is then applied to those.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from toolkit import Engine, StreamingSession, TurnTaking, load_audio, load_engine
from toolkit.events import Samples, Verdict
from toolkit.models.silero import load_detector
from toolkit.streams.activity import Activity

RATE = 16_000
SHORTEST_PAUSE = 0.09  # seconds; no setting below answers sooner


@dataclass(frozen=True)
class Turn:
    pauses: list[tuple[float, float]]  # each one's seconds and verdict
    verdict: float  # at the end


def clips(data: Path) -> Iterator[Samples]:
    for line in (data / "speech/manifest.jsonl").read_text().splitlines():
        yield load_audio(data / "speech" / json.loads(line)["audio"])


def calls(data: Path) -> Iterator[Samples]:
    """Each labelled speaker turn of a second or more."""
    for row in map(json.loads, (data / "vad/manifest.jsonl").read_text().splitlines()):
        for labels in (name for name in row["labels"] if name.endswith(".rttm")):
            audio = load_audio(data / "vad" / row["audio"])
            for fields in map(str.split, (data / "vad" / labels).read_text().splitlines()):
                start, length = float(fields[3]), float(fields[4])
                if fields[1] == Path(row["audio"]).stem and length >= 1:
                    yield audio[int(start * RATE) : int((start + length) * RATE)]


def judge(engine: Engine, samples: Samples) -> Turn:
    audio, detector = np.pad(samples, RATE // 2), load_detector()()
    activity, active = Activity(RATE, detector.hop), []
    for probability in detector.push(audio):
        activity.push(probability)
        active.append(activity.active)
    runs = np.flatnonzero(np.diff([False, *active, False])).reshape(-1, 2) * detector.hop

    def verdict(end: int) -> float:
        with StreamingSession(engine, eager=False) as session:
            session.feed_audio(audio[: end + detector.hop], RATE)
            return next((e.finished for e in session.generate() if isinstance(e, Verdict)), 0.0)

    gaps = [((after[0] - before[1]) / RATE, before[1]) for before, after in pairwise(runs)]
    return Turn([(gap, verdict(end)) for gap, end in gaps if gap >= SHORTEST_PAUSE], verdict(runs[-1][1]))


def outcome(turns: list[Turn], options: TurnTaking) -> tuple[float, float, int]:
    """The median and mean wait after the end, in ms, and the turns in which a pause outlasts the patience."""
    waits = [1000 * options.patience(turn.verdict) for turn in turns]
    early = sum(any(gap >= options.patience(verdict) for gap, verdict in turn.pauses) for turn in turns)
    return float(np.median(waits)), float(np.mean(waits)), early


def main(data: Path, plot: Path | None) -> None:
    engine = load_engine()
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    for ax, (name, source) in zip(
        axes, {"Single-turn clips": clips, "Calls and meetings": calls}.items(), strict=True
    ):
        turns = [judge(engine, samples) for samples in source(data)]
        print(f"{name}: {len(turns)} turns, {sum(len(turn.pauses) for turn in turns)} pauses")
        steps = np.arange(0.1, 0.91, 0.05).round(2)
        curves = {
            "silence alone": [TurnTaking(wait, wait) for wait in steps],
            "by meaning": [TurnTaking(min_patience=wait) for wait in steps],
        }
        for (label, options), colour in zip(curves.items(), ("#E69F00", "#0072B2"), strict=True):
            points = [outcome(turns, option) for option in options]
            ax.plot([p[0] for p in points], [p[2] for p in points], ".-", color=colour, label=label)
            for wait, (median, mean, early) in zip(steps, points, strict=True):
                print(f"  {label} from {wait} s: median {median:.0f} ms, mean {mean:.0f}, {early} premature")
        median, _, early = outcome(turns, TurnTaking())
        ax.plot(median, early, "o", mfc="none", mec="black", ms=11, label="default")
        ax.set(title=f"{name} ({len(turns)} turns)", xlabel="median wait after the end of speech (ms)")
        ax.set(ylabel="turns with a premature start", ylim=(-0.5, None))
        ax.yaxis.get_major_locator().set_params(integer=True)
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].legend(frameon=False)
    if plot:
        figure.savefig(plot, dpi=110)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]) if len(sys.argv) > 2 else None)
