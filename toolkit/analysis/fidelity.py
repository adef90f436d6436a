"""How far streamed audio is from the same frames decoded at once."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from toolkit.analysis.experiments import WHOLE_SENTENCES
from toolkit.bridge import TextStreamBridge
from toolkit.engine import Voice
from toolkit.errors import require
from toolkit.events import FrameArray, Frames, Samples
from toolkit.streams.audio import check_rate, to_array, to_mono
from toolkit.streams.decoder import AudioStreamDecoder, Chunking, Codec, decode_whole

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
    waits: tuple[float, ...] = ()  # seconds of frames that had come before each chunk could be decoded
    joins: tuple[
        tuple[int, int], ...
    ] = ()  # where each decode hands over to the next: a crossfade, or a point

    def clicks(self) -> NDArray[np.float64]:
        return click_scores(self.offline, self.samples, self.seams, self.rate)

    def steps(self) -> NDArray[np.float32]:
        """For each seam, the jump that streaming added between its two samples. Full scale is 1."""
        jumps = np.abs(np.diff(self.samples - self.offline))
        return np.asarray(jumps[np.array(self.seams, int) - 1], np.float32)

    def delays(self, compute: bool = True) -> NDArray[np.float64]:
        """For each chunk, the seconds by which it trails frames that come in real time.

        Without `compute`, it is the wait for frames alone, which is the same on any machine.
        """
        starts, ready, delays = np.array([0, *self.seams]) / self.rate, 0.0, []
        for start, wait, seconds in zip(starts, self.waits, self.seconds, strict=False):
            ready = max(ready, wait) + seconds * compute
            delays.append(ready - start)
        return np.array(delays)

    def figures(self) -> dict[str, float]:
        """NaN stands for what there was nothing to measure on, such as the seams of a single chunk."""
        delays = self.delays().tolist()
        return {
            "snr_db": snr(self.offline, self.samples),
            "log_mel_db": log_mel_distance(self.offline, self.samples, self.rate),
            "click_score": max(self.clicks().tolist(), default=math.nan),
            "seam_step": max(self.steps().tolist(), default=math.nan),
            "chunks": len(self.seconds),
            "first_chunk_ms": 1000 * self.seconds[0],
            "first_chunk_delay_ms": 1000 * next(iter(delays), math.nan),
            "gapless_delay_ms": 1000 * max(delays, default=math.nan),
            "real_time_factor": sum(self.seconds) * self.rate / len(self.samples),
        }


def frames_of(voice: Voice, text: str) -> FrameArray:
    """The frames[T, C] that `voice` makes for a text."""
    bridge = TextStreamBridge(voice, WHOLE_SENTENCES)
    runs = [event.frames for event in bridge.events([text]) if isinstance(event, Frames)]
    require(any(map(len, runs)), "the text has nothing that can be spoken")
    return np.concatenate([run for run in runs if len(run)])


class ChunkMeter:
    """Decodes frames one by one, as a live source gives them, and notes what each chunk cost."""

    def __init__(self, codec: Codec, chunking: Chunking | None = None) -> None:
        self._codec, self._decoder = codec, AudioStreamDecoder.of(codec, chunking or Chunking())
        self._frames: list[FrameArray] = []
        self._chunks: list[Samples] = []
        self.seconds: list[float] = []  # of compute, for each chunk so far
        self._waits: list[float] = []
        self._joins: dict[tuple[int, int], None] = {}  # an ordered set
        self._sent = 0  # samples
        self._spent = 0.0  # on the next chunk

    def push(self, frames: FrameArray) -> Iterator[Samples]:
        for frame in frames:
            self._decoder.add(frame[None])
            self._frames.append(frame)
            yield from self._decode(final=False)

    def flush(self) -> Iterator[Samples]:
        return self._decode(final=True)

    def result(self) -> Streamed:
        """Call it after `flush`. It decodes the frames again, at once."""
        require(self._frames, "there are no frames to decode")
        offline = decode_whole(self._codec, np.stack(self._frames))
        seams = np.cumsum([len(chunk) for chunk in self._chunks[:-1]], dtype=int).tolist()
        samples, rate = np.concatenate(self._chunks), self._codec.rate
        joins = tuple(join for join in self._joins if 0 < join[1] < len(samples))
        return Streamed(samples, offline, rate, tuple(seams), tuple(self.seconds), tuple(self._waits), joins)

    def _decode(self, final: bool) -> Iterator[Samples]:
        while True:
            started = time.perf_counter()
            chunk = next(self._decoder.chunks(final), None)
            self._spent += time.perf_counter() - started
            self._sent += 0 if chunk is None else len(chunk)
            self._joins[self._sent, self._sent + self._decoder.held] = None
            if chunk is None:
                return
            self._chunks.append(chunk)
            self.seconds.append(self._spent)
            self._waits.append(len(self._frames) * self._codec.hop / self._codec.rate)
            self._spent = 0.0
            yield chunk


def stream_frames(codec: Codec, frames: object, chunking: Chunking | None = None) -> Streamed:
    """Decode frames[T, C] in chunks and at once."""
    AudioStreamDecoder(codec, context_frames=0).add(frames)  # a wrong shape is best described whole
    meter = ChunkMeter(codec, chunking)
    for _ in itertools.chain(meter.push(to_array(frames)), meter.flush()):
        pass
    return meter.result()


def compare_streams(streams: Mapping[str, Streamed]) -> pd.DataFrame:
    """A row of figures for each name."""
    import pandas as pd

    return pd.DataFrame([stream.figures() for stream in streams.values()], index=list(streams))


def as_json(figures: Mapping[str, float]) -> dict[str, float | str | None]:
    """JSON has no NaN or infinity: what was not measured is null, and the SNR of equal audio is "inf"."""
    return {
        name: value if math.isfinite(value) else None if math.isnan(value) else str(value)
        for name, value in figures.items()
    }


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
