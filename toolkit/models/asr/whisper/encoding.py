"""Audio to the keys and values that Whisper's decoder reads.

Whisper was trained on 30 s windows, and its decoder loops if the window is cut short. So the encoder
runs once on silence, and real audio attends to that kept padding in place of computing its own. Its
positions are so alike that one in five can stand for the rest.
"""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from transformers.audio_utils import mel_filter_bank

from toolkit.events import Event, Samples, Step
from toolkit.models.asr.whisper.passes import Passes

RATE, WINDOW, HOP = 16_000, 400, 160
POSITION = 2 * HOP  # samples in one encoder position
SILENCE = -0.6  # the log-mel value of the kept padding
LOG_RANGE = 8.0  # decades kept below the loudest bin
MARGIN = 25  # positions of real padding after the speech
BEFORE_END, AFTER_END = 12, 5  # positions that the embedding covers
STRIDE = 5  # positions of the padding for each that is kept; more costs accuracy


class AudioEncoder:
    def __init__(self, passes: Passes, config: dict[str, Any], full_window: bool) -> None:
        self._passes, self._full_window = passes, full_window
        self._positions: int = config["max_source_positions"]
        bins, heads = config["num_mel_bins"], config["encoder_attention_heads"]
        filters = mel_filter_bank(WINDOW // 2 + 1, bins, 0, RATE / 2, RATE, norm="slaney", mel_scale="slaney")
        self._filters = filters.T.astype(np.float32)
        self._hann = np.hanning(WINDOW + 1)[:-1].astype(np.float32)
        self.nothing = passes.put(np.zeros((heads, 0, config["d_model"] // heads), np.float32))
        x = passes.put(np.full((1, bins, 2 * self._positions), SILENCE, np.float32))
        self._kept = np.arange(STRIDE // 2, self._positions, STRIDE)
        self._padding: list[Any] = []  # each stage's keys and values, then the decoder's
        for stage in passes.stages:
            x, *made = stage(x, self._shares(self._positions, 0), self.nothing, self.nothing)
            self._padding += [states[:, self._kept] for states in made]

    def encode(self, samples: Samples) -> Generator[Event, None, tuple[list[Any], NDArray[np.float32]]]:
        """Encode up to 30 s, a layer at a time, into the decoder's `shares`, keys and values.

        With them comes the mean output around the end of the audio, for a judge of the turn's end.
        """
        wanted = self._positions if self._full_window else len(samples) // POSITION + MARGIN
        count = min(wanted, self._positions)
        covered = int(np.searchsorted(self._kept, count))
        rest = (kept[:, covered:] for kept in self._padding)
        shares = self._shares(count, len(self._kept) - covered)
        x = self._passes.put(self.log_mel(samples, 2 * count)[None])
        for stage in self._passes.stages:
            x, _, _, *states = stage(x, shares, next(rest), next(rest))
            yield Step("encoder")
        end = min(len(samples) // POSITION, count)
        embedding = self._passes.get(x[0, max(0, end - BEFORE_END) : end + AFTER_END]).mean(0)
        joined = (self._passes.join(*halves) for halves in zip(states, rest, strict=True))
        return [shares, *joined], embedding

    def _shares(self, real: int, kept: int) -> Any:
        return self._passes.put(np.log(np.repeat(np.array([1, STRIDE], np.float32), [real, kept])))

    def log_mel(self, samples: Samples, frames: int) -> NDArray[np.float32]:
        """mel[bins, frames]. For kept padding, the level is set so that silence comes out as `SILENCE`."""
        padded = np.pad(np.pad(samples, (0, frames * HOP - len(samples))), WINDOW // 2, mode="reflect")
        spectrum = np.fft.rfft(sliding_window_view(padded, WINDOW)[::HOP][:frames] * self._hann)
        power = spectrum.real**2 + spectrum.imag**2
        # einsum, unlike `@`, does not wake a BLAS thread pool that would compete with the models'.
        mel = np.log10(np.maximum(np.einsum("bf,tf->bt", self._filters, power), 1e-10))
        floor = mel.max() - LOG_RANGE
        above = (np.maximum(mel, floor) - floor) / 4
        result: NDArray[np.float32] = above + ((floor + 4) / 4 if self._full_window else SILENCE)
        return result.astype(np.float32)
