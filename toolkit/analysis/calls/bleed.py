"""Takes each side of a call out of the other's channel.

The leak's delay and its gain at each frequency are measured where one side speaks alone. Whatever such a leak
could explain is then cut from the spectrogram, so this needs no exact copy, and survives a room and a codec.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft, ndimage

from toolkit.events import Samples

HOP = 256  # samples at 16 kHz
TAPER = np.sin(np.pi * (np.arange(2 * HOP) + 0.5) / (2 * HOP)).astype(np.float32)
LONGEST_DELAY = 40  # hops
RUMBLE = 3  # bins below the lowest voice
BAND = 9  # bins over which a gain is averaged
DECAY = 0.6  # of a room's echo, each hop
MARGIN = 12.0  # times the leak's expected power, which a side's own sound must exceed
ONE_SOUND = 0.03  # if the two gains multiply to more, each channel only repeats the other
TINY = 1e-14


def separate(channels: Samples) -> tuple[Samples, float]:
    """`[2, N]` without the bleed, and, if both hold one sound, the fainter's share of its power."""
    padded = np.pad(channels, ((0, 0), (HOP, 2 * HOP)))
    spectra = fft.rfft(sliding_window_view(padded, 2 * HOP, axis=1)[:, ::HOP] * TAPER)  # [2, frames, bins]
    spectra[..., :RUMBLE] = 0
    power = np.square(np.abs(spectra))
    leaks = [_leak(power[side], power[1 - side]) for side in (0, 1)]
    gains = [gain for _, gain in leaks]
    one_sound = gains[0] * gains[1] > ONE_SOUND
    for side in [np.argmin(gains)] if one_sound else [0, 1]:
        spectra[side] *= power[side] > MARGIN * leaks[side][0]
    frames = fft.irfft(spectra) * TAPER
    own = (frames[:, :-1, HOP:] + frames[:, 1:, :HOP]).reshape(2, -1)
    return own[:, : channels.shape[1]], min(gains) * one_sound


def _leak(heard: Samples, source: Samples) -> tuple[NDArray[Any], float]:
    """The power that `source` is expected to add to each cell of `heard`, and the gain over all of them."""
    source = np.pad(source, ((_delay(heard, source), 0), (0, 0)))[: len(heard)]
    total = source.sum(axis=1)
    loud = np.flatnonzero(total > max(TINY, np.percentile(total, 99) / 100))
    if not len(loud):
        return source, 0.0
    ratios = heard[loud].sum(axis=1) / total[loud]
    alone = loud[ratios <= 30 * np.percentile(ratios, 10)]
    leaked, made = (
        ndimage.uniform_filter1d(side[alone].sum(axis=0, dtype=float), BAND) for side in (heard, source)
    )
    spread = source.copy()
    np.maximum(spread[:-1], source[1:], out=spread[:-1])  # the delay is known only to a hop
    for frame in range(1, len(spread)):
        spread[frame] = np.maximum(spread[frame], DECAY * spread[frame - 1])
    gain = leaked / (made + 1e-6 * made.max())
    return spread * gain.astype(np.float32), float(leaked.sum() / made.sum())


def _delay(heard: Samples, source: Samples) -> int:
    """The hops after which the rises and falls of `heard` best follow those of `source`."""
    one, other = (np.diff(np.log(side[:, 8:108] + 1e-9), axis=0).clip(-3, 3) for side in (heard, source))
    lags = range(min(LONGEST_DELAY, len(one)))
    return max(lags, key=lambda lag: np.einsum("tf,tf", one[lag:], other[: len(one) - lag]))
