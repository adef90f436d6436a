"""Calls put together from recorded turns, so that every gap is known, and the lines that degrade them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import soundfile
from scipy import signal

from toolkit import Clip, resample
from toolkit.analysis.replay import find_speech
from toolkit.events import Samples

RATE = 16_000
STEP = RATE // 100


@dataclass
class MadeCall:
    channels: Samples  # the user's, then the agent's
    turns: list[tuple[float, float]] = field(default_factory=list)  # the user's end and the agent's start
    barge_ins: list[tuple[float, float]] = field(default_factory=list)  # the onset and the agent's stop


def trimmed(clip: Clip, decibels: float = 35) -> Samples | None:
    """From its first 10 ms within so many decibels of the loudest to its last, near what Silero marks.

    None if it lasts less than 1 s or more than 10, or pauses for 0.9 s.
    """
    samples = resample(*clip.read(), RATE)
    if not (heard := find_speech(samples, RATE)):
        return None
    samples = samples[max(0, int((heard[0][0] - 0.1) * RATE)) : int((heard[-1][1] + 0.1) * RATE)]
    power = samples[: len(samples) // STEP * STEP].reshape(-1, STEP).var(axis=1)
    loud = np.flatnonzero(power > power.max() * 10 ** (-decibels / 10))
    speech = samples[loud[0] * STEP : (loud[-1] + 1) * STEP]
    fits = 1 <= len(speech) / RATE <= 10 and np.diff(loud).max() < 90
    return speech * (0.05 / speech.std()) if fits else None


def make_call(speech: Sequence[Samples], seed: int, turns: int = 10) -> MadeCall:
    """Latencies run from 0.2 to 2.5 s. The user barges in on some long replies, which then stop."""
    random = np.random.default_rng(seed)
    call, now = MadeCall(np.zeros((2, 25 * turns * RATE), np.float32)), 1.0

    def say(side: int, start: float, samples: Samples) -> float:
        at = round(start * RATE)
        call.channels[side, at : at + len(samples)] = samples * random.uniform(0.7, 1.4)
        return start + len(samples) / RATE

    for turn in range(turns):
        question, reply = (speech[index] for index in random.integers(len(speech), size=2))
        end = say(0, now, question)
        call.turns.append((end, start := end + random.uniform(0.2, 2.5)))
        if len(reply) > 2.4 * RATE and turn < turns - 1 and random.random() < 0.6:
            now = start + random.uniform(1.1, 1.6)
            call.barge_ins.append((now, stop := now + random.uniform(0.25, 0.8)))
            say(1, start, reply[: round((stop - start) * RATE)])
        else:
            now = say(1, start, reply) + random.uniform(0.3, 1.5)
    call.channels = call.channels[:, : round(now * RATE)]
    return call


def bleed(channels: Samples, delay: float = 0.0, room: float = 0.0) -> Samples:
    """Each side in the other's channel at -24 dB, after `delay`, in a room that rings for `room` seconds."""
    time = np.arange(round(room * RATE) + 1) / RATE
    response = 0.05 * np.random.default_rng(0).normal(size=len(time)) * 10 ** (-3 * time / (room or 1))
    response[0] = 1
    response = np.pad(response / np.linalg.norm(response), (round(delay * RATE), 0))
    leak = signal.oaconvolve(channels[::-1], response[None], axes=1)[:, : channels.shape[1]]
    return np.asarray(channels + 10 ** (-24 / 20) * leak, np.float32)


def hiss(channels: Samples, decibels: float) -> Samples:
    """White noise so far below the speech."""
    noise = np.random.default_rng(0).normal(0, 0.05 * 10 ** (-decibels / 20), channels.shape)
    return np.asarray(channels + noise, np.float32)


def write(path: Path, channels: Samples, encoding: str | None = None) -> Path:
    """G.711 (ULAW or ALAW) is written at 8 kHz."""
    rate = 8_000 if encoding in ("ULAW", "ALAW") else RATE
    soundfile.write(path, np.stack([resample(side, RATE, rate) for side in channels], axis=1), rate, encoding)
    return path


QUIET_USER = np.array([[0.1], [1.0]], np.float32)
LINES: dict[str, tuple[Callable[[Samples], Samples], str, str | None]] = {  # with the suffix and encoding
    "Digital silence between turns": (lambda x: x, ".wav", None),
    "Noise 30 dB below the speech": (lambda x: hiss(x, 30), ".wav", None),
    "Bleed at −24 dB": (bleed, ".wav", None),
    "G.711": (lambda x: x, ".wav", "ULAW"),
    "Bleed, noise at 40 dB and G.711": (lambda x: hiss(bleed(x), 40), ".wav", "ALAW"),
    "Bleed after 150 ms, in a room": (lambda x: hiss(bleed(x, 0.15, 0.3), 40), ".wav", "ULAW"),
    "Bleed, and the user 20 dB quieter": (lambda x: bleed(x * QUIET_USER), ".wav", "ULAW"),
    "Bleed and MP3": (bleed, ".mp3", None),
    "Bleed and Opus": (bleed, ".ogg", "OPUS"),
}
