"""How far streamed audio is from the same frames decoded at once."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from toolkit.analysis.experiments import WHOLE_SENTENCES
from toolkit.bridge import TextStreamBridge
from toolkit.engine import Voice
from toolkit.errors import require
from toolkit.events import FrameArray, Frames, Samples
from toolkit.streams.audio import check_rate, to_mono
from toolkit.streams.decoder import AudioStreamDecoder, Chunking, Codec

if TYPE_CHECKING:
    import pandas as pd

MEL_WINDOW = 0.032  # seconds
MEL_BANDS = 40
MEL_RANGE = 80.0  # dB below the loudest band that count as silence
CLICK_CONTEXT = 0.02  # seconds on each side of a seam that can mask a click
CLICK_FLOOR = 1e-3  # of full scale; a smaller kink goes unheard even in silence


@dataclass(frozen=True, eq=False)
class Streamed:
    """The same frames decoded in chunks and at once."""

    samples: Samples = field(repr=False)
    offline: Samples = field(repr=False)
    rate: int
    seams: tuple[int, ...]  # the first sample of each chunk but the first
    seconds: tuple[float, ...]  # of compute, for each chunk

    def clicks(self) -> NDArray[np.float64]:
        return click_scores(self.offline, self.samples, self.seams, self.rate)

    def figures(self) -> dict[str, float]:
        return {
            "snr_db": snr(self.offline, self.samples),
            "log_mel_db": log_mel_distance(self.offline, self.samples, self.rate),
            "click_score": float(self.clicks().max(initial=0)),
            "chunks": len(self.seconds),
            "first_chunk_ms": 1000 * self.seconds[0],
            "real_time_factor": sum(self.seconds) * self.rate / len(self.samples),
        }


def frames_of(voice: Voice, text: str) -> FrameArray:
    """The frames[T, C] that `voice` makes for a text."""
    bridge = TextStreamBridge(voice, WHOLE_SENTENCES)
    runs = [event.frames for event in bridge.events([text]) if isinstance(event, Frames)]
    require(any(map(len, runs)), "the text has nothing that can be spoken")
    return np.concatenate([run for run in runs if len(run)])


def stream_frames(codec: Codec, frames: FrameArray, chunking: Chunking | None = None) -> Streamed:
    require(len(frames), "there are no frames to decode")
    whole = AudioStreamDecoder(codec, len(frames), len(frames))
    offline = np.concatenate(whole.push(frames) + whole.flush())
    decoder = AudioStreamDecoder.of(codec, chunking or Chunking())
    decoder.add(frames)
    chunks, times = [], [time.perf_counter()]
    for chunk in decoder.chunks(final=True):
        chunks.append(chunk)
        times.append(time.perf_counter())
    seams = np.cumsum([len(chunk) for chunk in chunks[:-1]], dtype=int).tolist()
    return Streamed(np.concatenate(chunks), offline, codec.rate, tuple(seams), tuple(np.diff(times).tolist()))


def compare_streams(streams: Mapping[str, Streamed]) -> pd.DataFrame:
    """A row of figures for each name."""
    import pandas as pd

    return pd.DataFrame([stream.figures() for stream in streams.values()], index=list(streams))


def snr(reference: Samples, samples: Samples) -> float:
    """The reference's power over that of the difference, in dB. Infinite if they are equal."""
    reference, samples = _pair(reference, samples)
    signal, noise = (float(np.square(x, dtype=np.float64).sum()) for x in (reference, samples - reference))
    if not (signal and noise):
        return -math.inf if noise else math.inf
    return 10 * math.log10(signal / noise)


def log_mel_distance(reference: Samples, samples: Samples, rate: int) -> float:
    """The mean absolute difference between two mel spectrograms, in dB. Unlike `snr`, it ignores phase."""
    import torch
    from torchaudio.transforms import MelSpectrogram

    window = 2 ** round(math.log2(MEL_WINDOW * check_rate(rate)))
    mel = MelSpectrogram(rate, window, hop_length=window // 4, n_mels=MEL_BANDS, pad_mode="constant")
    power = mel(torch.from_numpy(np.stack(_pair(reference, samples))))
    level = power.clamp(min=max(float(power[0].max()) * 10 ** (-MEL_RANGE / 10), 1e-20)).log10()
    return float(10 * (level[0] - level[1]).abs().mean())


def click_scores(
    reference: Samples, samples: Samples, seams: tuple[int, ...], rate: int
) -> NDArray[np.float64]:
    """For each seam, the kink that streaming added there, over the usual kink of the sound around it.

    A kink is a second difference. A smooth join scores about 1 or less, and an exact one 0.
    """
    reference, samples = _pair(reference, samples)
    require(all(0 < seam < len(samples) for seam in seams), "a seam lies outside the audio")
    heard, added = (np.diff(np.pad(x, 1, "edge"), 2) for x in (samples, samples - reference))
    added = np.minimum(np.abs(added), np.abs(heard))  # a kink that went missing is no click
    heard[[seam + side for seam in seams for side in (-1, 0)]] = 0  # a click does not mask itself
    reach = round(CLICK_CONTEXT * check_rate(rate))
    scores = []
    for seam in seams:
        around = np.sqrt(np.mean(np.square(heard[max(0, seam - reach) : seam + reach])))
        scores.append(added[seam - 1 : seam + 1].max() / max(around, CLICK_FLOOR))
    return np.array(scores, np.float64)


def _pair(reference: Samples, samples: Samples) -> tuple[Samples, Samples]:
    reference, samples = to_mono(reference), to_mono(samples)
    lengths = f"{len(reference):,} and {len(samples):,}"
    require(
        len(reference) == len(samples) > 0, f"two signals of one length are needed, not of {lengths} samples"
    )
    return reference, samples
