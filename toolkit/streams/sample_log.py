"""The store under `InputBuffer`: resampled audio with flags, addressed by position in the stream."""

from __future__ import annotations

import numpy as np

from toolkit.events import Samples
from toolkit.streams.audio import Resampler

SPEECH, FORCE_LISTEN = 1, 2  # flags
_SAMPLE_BYTES = 4


class SampleLog:
    """Samples at one rate, each with a byte of flags. The flags run ahead while the resampler lags."""

    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._samples, self._flags = bytearray(), bytearray()
        self._start = 0
        self._resampler = Resampler(rate, rate)
        self._origin = self._fed = 0  # where the resampler's output began, and its input since then
        self.speech_end = 0

    @property
    def end(self) -> int:
        return self._start + len(self._samples) // _SAMPLE_BYTES

    @property
    def seconds(self) -> float:
        return len(self._flags) / self._rate

    def add(self, samples: Samples, rate: int, flags: int) -> None:
        if not len(samples):
            return
        if rate != self._resampler.rate:
            self.drain()
            self._resampler = Resampler(rate, self._rate)
        self._samples += self._resampler.push(samples).tobytes()
        self._fed += len(samples)
        end = self._origin + (self._fed * self._rate + rate - 1) // rate
        self._flags += bytes([flags]) * (end - self._start - len(self._flags))
        self._flags[-1] |= flags  # a packet can be shorter than one sample at this rate
        if flags & SPEECH:
            self.speech_end = end

    def drain(self) -> None:
        """Take in what the resampler holds back."""
        if self._fed:
            self._samples += self._resampler.flush().tobytes()
        self._origin, self._fed = self.end, 0
        del self._flags[self.end - self._start :]  # flags were counted rounding up
        self.speech_end = min(self.speech_end, self.end)

    def read(self, position: int, count: int) -> tuple[Samples, int]:
        """Up to `count` samples, and the OR of their flags."""
        start, end = position - self._start, position - self._start + count
        samples = np.frombuffer(self._samples[start * _SAMPLE_BYTES : end * _SAMPLE_BYTES], np.float32)
        return samples, int(np.bitwise_or.reduce(np.frombuffer(self._flags[start:end], np.uint8)))

    def forget(self, position: int) -> None:
        count, self._start = position - self._start, position
        del self._samples[: count * _SAMPLE_BYTES], self._flags[:count]

    def unset(self, flag: int) -> None:
        self._flags = self._flags.translate(bytes(value & ~flag for value in range(256)))
