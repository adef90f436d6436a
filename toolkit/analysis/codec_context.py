"""How many frames of context a codec needs on each side, and what they cost."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache, partial
from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from toolkit.analysis.fidelity import stream_frames
from toolkit.errors import require
from toolkit.events import FrameArray
from toolkit.streams.audio import to_array
from toolkit.streams.decoder import AudioStreamDecoder, Chunking, Codec, decode_whole

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

CUTS = 8  # places where the frames are cut off, for each side
LEAST_FRAMES = 16
ROUNDING = 2.0**-23, 2.0**-15  # of the peak: from one step of float32 to one of 16-bit audio


@dataclass(frozen=True, eq=False)
class CodecContext:
    """The least context, in frames, at which streamed equals offline. None means more than `limit`."""

    left: int | None
    right: int | None
    limit: int  # the most that so many frames can show
    table: pd.DataFrame = field(repr=False)  # fidelity and cost, by side and context

    def plot(self, ax: Axes | None = None) -> Axes:
        """Fidelity, delay and compute against the context on each side."""
        from toolkit.analysis.plots.context import context_curves

        return context_curves(self, ax)


def measure_context(
    codec: Codec, frames: object, chunking: Chunking | None = None, tolerance_db: float | None = None
) -> CodecContext:
    """Find the context that `codec` needs on a few seconds of frames[T, C], whatever context it declares.

    Equal means that no sample differs by more than the codec's rounding or, with `tolerance_db`, by more
    than so many dB below the peak. The table streams the frames as `chunking` says, with less context on
    one side and enough on the other.
    """
    import pandas as pd

    require(
        not (chunking and chunking.context_frames is not None), "leave context_frames out: it is measured"
    )
    require(tolerance_db is None or tolerance_db > 0, f"tolerance_db must be above 0, not {tolerance_db}")
    AudioStreamDecoder(codec, context_frames=0).add(frames)  # says what is wrong with either
    array = to_array(frames)
    require(len(array) >= LEAST_FRAMES, f"at least {LEAST_FRAMES} frames are needed, not {len(array)}")
    errors, limit = _errors(codec, array), len(array) * 3 // 8
    # Only rounding is left on a side that needs no context, and far from the cuts unless memory is long.
    peaks = (*errors.max(axis=1), *errors[:, limit:].max(axis=1))
    rounding = max((peak for peak in peaks if peak < ROUNDING[1]), default=0)
    allowed = np.clip(4 * rounding, *ROUNDING) if tolerance_db is None else 10 ** (-tolerance_db / 20)
    least = [int(np.flatnonzero(side > allowed).max(initial=-1)) + 1 for side in errors]
    left, right = (count if count <= limit else None for count in least)
    enough = [min(count, limit) for count in least]

    figures = cache(partial(_figures, codec, array, chunking))
    rows = {("left", count): figures(count, enough[1]) for count in _counts(enough[0])}
    rows |= {("right", count): figures(enough[0], count) for count in _counts(enough[1])}
    table = pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows, names=["side", "context"]))
    return CodecContext(left, right, limit, table)


def _errors(codec: Codec, frames: FrameArray) -> NDArray[np.float32]:
    """[2, T]: the worst error, over the peak, of a frame with 0, 1, 2... frames to its left or right.

    One decode of frames that are cut off shows every context at once, as the distance from the cut.
    """

    def decode(part: slice) -> NDArray[np.float32]:
        return decode_whole(codec, frames[part].copy()).reshape(-1, codec.hop)

    offline = decode(slice(None))
    peak = np.abs(offline).max()
    require(0 < peak < np.inf, "these frames decode to silence or to NaN, which shows no context")
    require(
        np.abs(decode(slice(None)) - offline).max() <= ROUNDING[1] * peak,
        "the same frames give other samples each time: the codec draws noise, or keeps state in decode",
    )
    errors = np.zeros((2, len(frames)), np.float32)
    for cut in np.linspace(1, len(frames) // 2, CUTS, dtype=int):
        left = np.abs(decode(slice(cut, None)) - offline[cut:])
        right = np.abs(decode(slice(-cut)) - offline[:-cut])[::-1]
        errors[:, :-cut] = np.maximum(errors[:, :-cut], np.max([left, right], axis=2) / peak)
    return errors


def _counts(most: int) -> list[int]:
    return sorted({0, max(most - 1, 0), most, *(2**power for power in range(most.bit_length()))})


def _figures(
    codec: Codec, frames: FrameArray, chunking: Chunking | None, left: int, right: int
) -> dict[str, float]:
    windows = SimpleNamespace(
        rate=codec.rate,
        hop=codec.hop,
        left_context=left,
        right_context=right,
        decode=partial(decode_whole, codec),
        decode_part=getattr(codec, "decode_part", None),
    )
    streamed = stream_frames(windows, frames, chunking)
    figures = streamed.figures() | {"delay_ms": 1000 * streamed.delays(compute=False)[0]}
    return {name: figures[name] for name in ("snr_db", "click_score", "delay_ms", "real_time_factor")}
