"""When each side of a recorded call speaks. A call of any length is heard a minute at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from toolkit.analysis.calls.bleed import separate
from toolkit.analysis.exchanges import Span
from toolkit.events import Samples
from toolkit.models.turn.silero import SileroDetector, speech_probabilities
from toolkit.streams.activity import OFFSET, SHORTEST_SPEECH

RATE = SileroDetector.rate
FRAME = 128  # samples whose level is measured
SECOND = RATE // FRAME  # in frames

WINDOW, CONTEXT = 60, 4  # seconds
PAUSE = 0.2  # seconds; a shorter silence does not divide speech
REACH = 19  # frames by which speech may reach beyond what Silero marks, as a last "t" does
SURE_FRAMES = 75  # music and tones do not keep Silero sure for so long
SAME = 0.1  # of the louder channel's power; a fainter copy is bleed from a side that speaks alone

# Silero's probabilities.
SURE, LIKELY = 0.95, 0.8  # speech becomes likely somewhere, as a knock does not
DOUBTFUL = 0.1  # enough for speech to go on while it is strong

# In decibels.
HEARD_AT, QUIETEST = -20, -65  # the level that Silero is given, and the lowest that is lifted to it
STRONG = 15  # below the peaks nearby
EDGE = 35  # below its loud frames, speech has ended
ABOVE_NOISE = 8
STANDS_OUT = 10  # speech above what surrounds it
STEADY = 1.0  # a tone varies by less
FAINT = 24  # below a side's usual level, speech is somebody else's
RESIDUE = 12  # a sound that loses so much with the bleed was only bleed


class CallSpeech(NamedTuple):
    sides: list[list[Span]]  # the stretches of speech on each channel
    seconds: float
    one_sound: bool  # both channels hold the same


class _SpeechSpan(NamedTuple):
    start: float
    end: float
    level: float


def hear_sides(blocks: Iterable[Samples]) -> CallSpeech:
    """From consecutive blocks of `[2, N]` at `RATE`."""
    sides: list[list[_SpeechSpan]] = [[], []]
    stop, copies = 0.0, []
    for origin, (start, stop), channels in _windows(blocks):
        own, copy = separate(channels)
        for side, found in enumerate(sides):
            for begins, ends, level in _stretches(own[side], channels[side]):
                if (begins := max(start, origin + begins)) < (ends := min(stop, origin + ends)):
                    found.append(_SpeechSpan(begins, ends, level))
                    copies.append(copy)
    return CallSpeech(list(map(_joined, sides)), stop, bool(copies and np.median(copies) > SAME))


def _windows(blocks: Iterable[Samples]) -> Iterator[tuple[float, Span, Samples]]:
    """Where each begins, the part that it answers for, and its samples. The last takes up a short rest."""
    held: list[Samples] = []
    origin = start = size = 0
    for block in blocks:
        held.append(block)
        size += block.shape[1]
        while size >= 1.25 * WINDOW * RATE:
            samples, stop = np.hstack(held), start + WINDOW
            yield origin, (start, stop), samples[:, : (stop + CONTEXT - origin) * RATE]
            held = [samples[:, (stop - CONTEXT - origin) * RATE :]]
            origin, start, size = stop - CONTEXT, stop, held[0].shape[1]
    if size >= SileroDetector.hop:
        yield origin, (start, origin + size / RATE), np.hstack(held)


def _stretches(own: Samples, raw: Samples) -> Iterator[_SpeechSpan]:
    """Silero says which sounds are speech, and their level says where they begin and end."""
    levels, with_bleed = _levels(own), _levels(raw)
    peaks = ndimage.maximum_filter1d(np.maximum(levels, with_bleed - RESIDUE), 4 * SECOND).clip(QUIETEST)
    gain = 10 ** ((HEARD_AT - peaks) / 20)
    lifted = own[: len(gain) * FRAME] * ndimage.uniform_filter1d(gain, SECOND // 2).repeat(FRAME)
    speech = speech_probabilities(lifted).repeat(SileroDetector.hop // FRAME)
    strong = ndimage.maximum_filter1d(levels > peaks - STRONG, REACH)[: len(speech)]
    marked = speech >= np.where(strong, DOUBTFUL, OFFSET)
    marked |= ndimage.binary_closing(
        marked, np.ones(REACH)
    )  # a last word is no less sure for a dip before it
    for (run,) in ndimage.find_objects(ndimage.label(marked)[0]):
        level = np.percentile(levels[run], 90)
        if (
            speech[run].max() < LIKELY
            or run.stop - run.start < SHORTEST_SPEECH * SECOND
            or level < np.percentile(with_bleed[run], 90) - RESIDUE
            or ((speech[run] > SURE).sum() < SURE_FRAMES and _is_music(levels, speech, run))
        ):
            continue
        near = _widened(run, REACH)
        for part in _parts(levels, near, _edges(levels, speech, near)):
            if len(part) >= SHORTEST_SPEECH * SECOND / 2:
                first, last = int(part[0]), int(part[-1]) + 1
                yield _SpeechSpan(first / SECOND, last / SECOND, float(np.percentile(levels[part], 90)))


def _edges(levels: Samples, speech: Samples, near: slice) -> Samples:
    """For each frame, the level at which speech ends. Noise is measured close by, before any gate shuts."""
    level, edges = np.percentile(levels[_widened(near, SECOND // 2)], 90), []
    for centre in (near.start, min(near.stop, len(speech))):
        beside = slice(max(0, centre - REACH), min(centre + REACH, len(speech)))
        quiet = levels[beside][speech[beside] < OFFSET]
        low, usual = np.percentile(quiet, [15, 50]) if len(quiet) else (-100, -100)
        edges.append(usual + min(ABOVE_NOISE, 3 + 2 * (usual - low)))
    first, last = np.clip(edges, level - EDGE, level - STANDS_OUT)
    return np.asarray(np.linspace(first, last, len(levels[near])))


def _is_music(levels: Samples, speech: Samples, run: slice) -> bool:
    """Whether it is as steady as a tone, or part of an unbroken sound that is mostly not speech."""
    middle, level = np.percentile(levels[run], [40, 90])
    sound = np.concatenate([
        part
        for part in _parts(levels[: len(speech)], _widened(run, 4 * SECOND), level - STANDS_OUT)
        if part[0] < run.stop and part[-1] >= run.start
    ])  # fmt: skip
    return bool(level - middle < STEADY or (speech[sound] >= OFFSET).mean() < 0.5)


def _parts(levels: Samples, within: slice, edge: Samples | float) -> list[NDArray[np.intp]]:
    """The frames that are louder than `edge`, divided at pauses."""
    loud = within.start + np.flatnonzero(levels[within] > edge)
    return np.split(loud, np.flatnonzero(np.diff(loud) > PAUSE * SECOND) + 1)


def _widened(run: slice, frames: int) -> slice:
    return slice(max(0, run.start - frames), run.stop + frames)


def _levels(samples: Samples) -> Samples:
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
    return np.asarray(10 * np.log10(frames.var(axis=1) + 1e-10))


def _joined(stretches: list[_SpeechSpan]) -> list[Span]:
    """Without those that are too faint to be this side's own."""
    if not stretches:
        return []
    starts, ends, levels = np.array(stretches).T
    usual = np.percentile(levels, 75, weights=ends - starts, method="inverted_cdf")
    spans: list[Span] = []
    for start, end, _ in sorted(each for each in stretches if each.level > usual - FAINT):
        if spans and start - spans[-1][1] < PAUSE:
            spans[-1] = spans[-1][0], max(spans[-1][1], end)
        else:
            spans.append((start, end))
    return spans
