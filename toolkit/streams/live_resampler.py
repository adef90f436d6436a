"""Resampling for a live microphone, where every millisecond held back delays the reply."""

from __future__ import annotations

import av
import numpy as np

from toolkit.events import Samples
from toolkit.streams.audio import check_rate


class LiveResampler:
    """FFmpeg's short filter holds back 1 ms on the way to 16 kHz, where soxr's blocks hold up to 40."""

    def __init__(self, rate: int, to: int) -> None:
        self.rate, self.to = check_rate(rate), check_rate(to)
        self._stream: av.AudioResampler | None = None

    def push(self, samples: Samples) -> Samples:
        if self.rate == self.to or not len(samples):
            return samples
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples[None]), "flt", "mono")
        frame.sample_rate = self.rate
        self._stream = self._stream or av.AudioResampler("flt", "mono", self.to, threads=1)
        return _joined(self._stream.resample(frame))

    def flush(self) -> Samples:
        """The rest of the output. The next push starts a new stream."""
        stream, self._stream = self._stream, None
        return _joined(stream.resample(None) if stream else [])


def _joined(frames: list[av.AudioFrame]) -> Samples:
    return np.concatenate([np.zeros(0, np.float32), *(frame.to_ndarray()[0] for frame in frames)])
