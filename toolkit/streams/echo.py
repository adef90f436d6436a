"""Tells a reply that comes back through the microphone from someone speaking over it."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from toolkit.events import Samples
from toolkit.streams.audio import Resampler

# In samples at 16 kHz, the rate of the detector.
WINDOW = 6144  # of microphone audio compared with the reply
LONGEST_DELAY = 10_240
EARLY = 1024  # where the reply lies on the microphone's timeline is an estimate
TAPS = 16  # of the filter that models the direct path
SPECTRUM = 512
FFT = 20_480
LEAST_MATCH = 0.05  # the share of the window's power that the direct path explains, if there is an echo
MARGIN = 15.0  # the room may add up to this much power to the direct path's
DECAY = 0.7  # of reverberant power, for each half spectrum
OWN_SHARE = 0.45  # of a frame's power that must be unexplained for it to be the user's


class EchoFilter:
    """Finds the reply in the last moments of the microphone, afresh each time, so it needs no training."""

    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._past = WINDOW + LONGEST_DELAY + TAPS
        self._microphone: Samples = np.zeros(WINDOW, np.float32)
        self._reply: Samples = np.zeros(0, np.float32)  # from `_past` samples ago, into the future
        self._resampler: Resampler | None = None

    def play(self, samples: Samples, rate: int) -> None:
        """Note audio that starts playing now, or after what is still queued."""
        if not self._resampler or self._resampler.rate != rate or len(self._reply) < self._past:
            self._resampler = Resampler(rate, self._rate)
        gap = np.zeros(max(0, self._past - len(self._reply)), np.float32)
        self._reply = np.concatenate([self._reply, gap, self._resampler.push(samples)])

    def stop(self) -> None:
        """The player is about to drop its queue."""
        self._reply, self._resampler = self._reply[: self._past + 2 * EARLY], None

    def push(self, frame: Samples, speech: bool) -> tuple[Samples, bool]:
        """The frame less the echo's direct path, and whether it holds the user's `speech` after all."""
        self._microphone = np.concatenate([self._microphone, frame])[-WINDOW:]
        self._reply = self._reply[len(frame) :]
        if not speech or (echo := self._direct_path()) is None:
            return frame, speech
        heard, explained = _power(self._microphone[-SPECTRUM:])[0], _power(echo)
        smear = np.convolve(
            (explained * DECAY ** np.arange(len(explained))[::-1, None]).max(0), [0.5, 1, 0.5], "same"
        )
        own = np.maximum(heard - MARGIN * smear, 0).sum()
        return frame - echo[-len(frame) :], bool(own > OWN_SHARE * heard.sum())

    def _direct_path(self) -> Samples | None:
        """The part of the microphone's window that is a delayed, filtered copy of the reply, if any is."""
        reply = self._reply[: self._past + EARLY]
        if not reply.any():
            return None
        reply = np.pad(reply, (0, self._past + EARLY - len(reply)))
        # Differences flatten the spectrum of speech, which sharpens the peak.
        heard, played = np.diff(self._microphone).astype(np.float64), np.diff(reply).astype(np.float64)
        products = np.fft.irfft(np.fft.rfft(played, FFT) * np.fft.rfft(heard, FFT).conj())
        energy = np.cumsum(np.square(played))
        energy = energy[len(heard) :] - energy[: -len(heard)]
        match = np.square(products[1 : len(energy) + 1]) / (energy * np.square(heard).sum() + 1e-12)
        offset = int(match[TAPS:-TAPS].argmax()) + TAPS
        if match[offset] < LEAST_MATCH:
            return None
        taps = sliding_window_view(reply[offset - TAPS // 2 :].astype(np.float64), WINDOW)[:TAPS]
        gram = np.einsum("it,jt->ij", taps, taps)
        gram += np.eye(TAPS) * (1e-6 * gram.trace() / TAPS + 1e-12)
        weights = np.linalg.solve(gram, np.einsum("it,t->i", taps, self._microphone))
        echo: Samples = np.einsum("i,it->t", weights, taps).astype(np.float32)
        return echo


def _power(samples: Samples) -> Samples:
    """Power[frames, bins]; the last frame ends with the last sample."""
    frames = sliding_window_view(samples, SPECTRUM)[:: SPECTRUM // 2]
    power: Samples = np.abs(np.fft.rfft(frames * np.hanning(SPECTRUM))) ** 2
    return power
