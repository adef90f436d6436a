"""Clips and rows for the tests of benchmarks."""

import json

import numpy as np

from tests.fakes import RATE, silence, tone
from toolkit import events as ev
from toolkit import save_audio
from toolkit.analysis import replay
from toolkit.analysis.bench.contention import CpuTimes
from toolkit.analysis.results import Results


def stop_time(monkeypatch):
    """Compute takes no time, so every latency is the patience."""
    monkeypatch.setattr(replay, "perf_counter", lambda: 0.0)
    monkeypatch.setattr(CpuTimes, "busy_since", lambda *_: False)


def hesitant(pause):
    return np.concatenate([tone(0.5), silence(pause), tone(0.4)])


def write_clips(folder, count=3, texts=False):
    """A manifest of tones that last 0.3 s, 0.4 s and so on."""
    rows = []
    for tenths in range(3, 3 + count):
        save_audio(folder / f"{tenths}.wav", tone(tenths / 10), RATE)
        rows.append(
            {"audio": f"{tenths}.wav", "speech_end": tenths / 10, "text": str(tenths) if texts else None}
        )
    (folder / "manifest.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder / "manifest.jsonl"


def results_of(**setups):
    """`results_of(a={"latency_ms": [1, 2]})` has two clips in the setup `a`."""
    return Results(
        [
            {"setup": name, "values": {"seed": seed}, "clip": f"{clip:03}", "repeat": 0}
            | dict(zip(figures, values, strict=True))
            for seed, (name, figures) in enumerate(setups.items())
            for clip, values in enumerate(zip(*figures.values(), strict=True))
        ]
    )


class Duplex:
    """Gives a frame for each that it hears: silent, but for a word `delay` frames after a sound stops."""

    length = 0

    def __init__(self, delay):
        self.delay, self.frames, self.quiet = delay, [], None

    def begin_turn(self): ...

    def close(self): ...

    def hear(self, samples):
        self.frames.append(samples)

    def prefill(self, chat):
        while self.frames:
            frame = self.frames.pop(0)
            self.quiet = 0 if frame.any() else None if self.quiet is None else self.quiet + 1
            yield ev.Audio(np.full(len(frame), 0.5 * (self.quiet == self.delay), np.float32), RATE)
            if self.quiet == self.delay:
                yield from (ev.Text("Hi"), ev.End("finished"))
