"""Mimi's cost a frame on one thread, beside transformers' offline pass and Kyutai's streaming Mimi.

Kyutai's needs `pip install --no-deps moshi==0.2.13 einops`. Times are the thread's CPU time.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from kyutai_mimi import load_kyutai

import toolkit
from toolkit.analysis.fidelity import snr
from toolkit.events import Samples
from toolkit.models import hub
from toolkit.models.codecs.loading import MIMI

EXAMPLE = Path(toolkit.__file__).parent / "web/page/static/example.mp3"
OFFLINE = "transformers, offline"
Ways = dict[str, Callable[[], Any]]


def ways(mimi: Any, audio: Samples) -> tuple[Ways, Ways]:
    """Ways to encode the audio into codes [T, C], and ways to decode those."""
    sound, frames = torch.tensor(audio)[None, None], mimi.encode(audio)
    codes = torch.tensor(frames.T[None])

    def ours(step: Any, pieces: Any) -> Any:
        return np.concatenate([step(piece) for piece in pieces])

    encoders: Ways = {
        OFFLINE: lambda: mimi.model.encode(sound, num_quantizers=mimi.codebooks).audio_codes[0].T,
        "toolkit, frame by frame": lambda: ours(mimi.encoder().encode, audio.reshape(-1, mimi.hop)),
    }
    decoders: Ways = {
        OFFLINE: lambda: mimi.model.decode(codes).audio_values[0, 0],
        "toolkit, offline": lambda: mimi.decode(frames),
        "toolkit, frame by frame": lambda: ours(mimi.stream().decode, frames[:, None]),
    }
    if not find_spec("moshi"):
        print("The moshi package is not installed, so Kyutai's Mimi is left out.")
        return encoders, decoders
    kyutai = load_kyutai(hub.fetch(MIMI), mimi.codebooks)

    def theirs(step: Any, pieces: Any) -> torch.Tensor:
        with kyutai.streaming(1):
            return torch.cat([step(piece) for piece in pieces], -1)[0]

    encoders["Kyutai, frame by frame"] = lambda: theirs(kyutai.encode, sound.split(mimi.hop, -1)).T
    decoders["Kyutai, frame by frame"] = lambda: theirs(kyutai.decode, codes.split(1, -1))[0]
    return encoders, decoders


def compare(title: str, ways: Ways, frames: int, rounds: int, agreement: Callable[[Any, Any], str]) -> None:
    """The ways take turns, so that a busy moment falls on all alike. Each one's best round counts."""
    times, results = dict.fromkeys(ways, np.inf), {}
    for _ in range(rounds):
        for name, way in ways.items():
            started = time.thread_time()
            results[name] = np.asarray(way())
            times[name] = min(times[name], 1000 * (time.thread_time() - started) / frames)
    print(f"\n| {title} | ms a frame | times offline | against offline |\n|---|---|---|---|")
    for name, ms in times.items():
        agrees = "" if name == OFFLINE else agreement(results[OFFLINE], results[name])
        print(f"| {name} | {ms:.1f} | {ms / times[OFFLINE]:.2f} | {agrees} |", flush=True)


@torch.inference_mode()
def flatness(mimi: Any, speech: Samples, minutes: float, every: int) -> None:
    """One stream each way, reported in tenths. Young streams take each timed frame too, as a yardstick."""
    old, pieces = (mimi.encoder(), mimi.stream()), speech.reshape(-1, mimi.hop)

    def step(encoder: Any, decoder: Any, piece: Samples) -> tuple[float, float]:
        started = time.thread_time()
        codes = encoder.encode(piece)
        encoded = time.thread_time()
        decoder.decode(codes)
        return encoded - started, time.thread_time() - encoded

    def hasten(encoder: Any, decoder: Any, block: Samples) -> None:
        """Many frames in one pass, which the encoder itself never does."""
        latents = mimi.to_latents(torch.tensor(block).view(-1, 1), encoder._state)
        decoder.decode(mimi.quantiser.encode(latents, mimi.codebooks))

    print("\n| Up to second | encode, ms | times young | decode, ms | times young | memory, MB |")
    print("|---" * 6 + "|")
    for part in np.array_split(np.arange(0, round(minutes * 60 * mimi.rate / mimi.hop), every), 10):
        young, times, ratios = (mimi.encoder(), mimi.stream()), [], list[Any]()
        for index in part:
            block = pieces.take(range(index, index + every), 0, mode="wrap")
            if every > 1:
                hasten(*old, block[:-1])
            times.append(step(*old, block[-1]))
            if len(ratios) < 30:
                ratios.append(np.divide(times[-1], step(*young, block[-1])))
        pairs = zip(1000 * np.median(times, 0), np.median(ratios, 0), strict=True)
        cells = " | ".join(f"{ms:.1f} | {ratio:.2f}" for ms, ratio in pairs)
        second, memory = (part[-1] + every) * mimi.hop / mimi.rate, psutil.Process().memory_info().rss / 1e6
        print(f"| {second:.0f} | {cells} | {memory:.0f} |", flush=True)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audio", type=Path, default=EXAMPLE, help="speech, which is repeated as needed")
    parser.add_argument("--frames", type=int, default=100, help="in the comparison")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--minutes", type=float, help="in place of the comparison, stream for this long")
    parser.add_argument("--every", type=int, default=1, help="time one frame in so many; the rest go at once")
    given = parser.parse_args()
    mimi = toolkit.load_codec(MIMI, codebooks=8, device="cpu")
    torch.set_num_threads(1)
    audio = np.resize(toolkit.load_audio(given.audio, mimi.rate), given.frames * mimi.hop)
    if given.minutes:
        flatness(mimi, audio, given.minutes, given.every)
        return
    encoders, decoders = ways(mimi, audio)
    compare("Decoding", decoders, given.frames, given.rounds, lambda a, b: f"{snr(a, b):.0f} dB")
    compare("Encoding", encoders, given.frames, given.rounds, lambda a, b: f"{np.mean(a == b):.1%} of codes")


if __name__ == "__main__":
    main()
