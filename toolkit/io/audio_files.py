"""Reading and writing audio files."""

from __future__ import annotations

import io
import logging
import math
import os
import tempfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import groupby
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile

from toolkit.errors import InputError, require
from toolkit.events import Samples
from toolkit.io.audio_decoding import BLOCK_SAMPLES, AudioBlock, decode
from toolkit.io.output import PathLike, atomic_write, cause, check_writable, one_line
from toolkit.streams.audio import Resampler, check_rate, mix, resample

MAX_SECONDS = 3600
MAX_PIPE_BYTES = 2**31  # a pipe is copied to a temporary file, since decoders need to seek
log = logging.getLogger(__name__)

_FORMATS = {
    ".wav": ("WAV", "PCM_16"),
    ".flac": ("FLAC", "PCM_16"),
    ".aiff": ("AIFF", "PCM_16"),
    ".aif": ("AIFF", "PCM_16"),
    ".ogg": ("OGG", "VORBIS"),
    ".opus": ("OGG", "OPUS"),
    ".mp3": ("MP3", "MPEG_LAYER_III"),
}
_ONLY_RATES = {
    "OPUS": (8_000, 12_000, 16_000, 24_000, 48_000),
    "MPEG_LAYER_III": (8_000, 11_025, 12_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000),
    "VORBIS": range(8_000, 192_001),
}


def load_audio(path: PathLike | BinaryIO, rate: int = 16_000, max_seconds: float = MAX_SECONDS) -> Samples:
    """The audio in a file of any common format, as mono float32 at `rate`."""
    return _mono(read_blocks(path, max_seconds=max_seconds), check_rate(rate))[0]


def read_audio(
    source: PathLike | BinaryIO, channel: int | None = None, start: float = 0.0, stop: float = math.inf
) -> tuple[Samples, int]:
    """One channel of a file, counted from 0, or their mix, as mono float32, and its own rate."""
    powers: list[Samples] = []

    def chosen(block: AudioBlock) -> AudioBlock:
        if channel is None:
            if len(block.channels) == 2:
                tenths = 1 + 10 * block.channels.shape[1] // block.rate
                frames = np.array_split(block.channels, tenths, axis=1)
                powers.extend(np.square(frame).mean(axis=1) for frame in frames)
            return block
        count = len(block.channels)
        lacks = f"it has no channel {channel}; it has {count}, counted from 0"
        require(0 <= channel < count, f"Cannot read {_name(source)}: {lacks}.")
        return block._replace(channels=block.channels[channel : channel + 1])

    sound = _mono(map(chosen, read_blocks(source, start, stop, MAX_SECONDS)))
    if powers and _take_turns(np.array(powers)):
        log.warning("%s seems to have a speaker on each channel, and they are mixed", _name(source))
    return sound


def _take_turns(powers: Samples) -> bool:
    """Whether each of the channels of `[frames, 2]` is at some time loud while the other is faint."""
    shares = powers / (powers.max(axis=0) + 1e-12)
    return bool(((shares > 0.05) & (shares > 30 * shares[:, ::-1])).any(axis=0).all())


def read_blocks(
    source: PathLike | BinaryIO, start: float = 0.0, stop: float = math.inf, max_seconds: float = math.inf
) -> Generator[AudioBlock, None, None]:
    """A path or a binary file in constant memory, as blocks of float32 `[channels, N]` with their rate.

    Only the seconds from `start` to `stop`, or to the end if that comes first, are decoded. Blocks differ in
    size, and joined files can change rate on the way. Damage raises `InputError`, perhaps after some blocks.
    """
    try:
        require(0 <= start < stop, f"there is no stretch from {start:g} to {stop:g} s")
        with _seekable(source) as file:
            if (yield from decode(file, start, stop, max_seconds)):
                log.warning("%s seems to be cut short; only what it holds is heard", _name(source))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {_name(source)}: {cause(error)}.") from error


def _mono(blocks: Iterable[AudioBlock], to: int | None = None) -> tuple[Samples, int]:
    pieces: list[Samples] = []
    for rate, run in groupby(blocks, key=lambda block: block.rate):
        resampler = Resampler(rate, to := to or rate)
        pieces += [resampler.push(mix(block.channels)) for block in run]
        pieces.append(resampler.flush())
    require(pieces, "That stretch of the audio is shorter than one sample.")
    return np.concatenate(pieces), check_rate(to)


def _name(source: PathLike | BinaryIO) -> str:
    return one_line(source if isinstance(source, str | os.PathLike) else getattr(source, "name", "the audio"))


@contextmanager
def _seekable(source: PathLike | BinaryIO) -> Iterator[BinaryIO]:
    with ExitStack() as stack:
        file = (
            stack.enter_context(Path(source).open("rb")) if isinstance(source, str | os.PathLike) else source
        )
        if file.seekable():
            yield file
            return
        copy = stack.enter_context(tempfile.TemporaryFile())
        while data := file.read(2**20):
            copy.write(data)
            require(copy.tell() <= MAX_PIPE_BYTES, f"it is larger than the limit of {MAX_PIPE_BYTES} bytes")
        yield copy


def save_audio(path: PathLike, samples: object, rate: int) -> None:
    """Write mono audio atomically, in the format of the extension, or as WAV if there is none.

    A lossy format that cannot hold `rate` is written at 48 kHz.
    """
    container, encoding = _format(path)
    to = rate if check_rate(rate) in _ONLY_RATES.get(encoding, (rate,)) else 48_000
    mono = resample(samples, rate, to).clip(-1, 1)
    if not len(mono) and container in ("FLAC", "MP3"):  # these get their header with the first sample
        mono = np.zeros(1, np.float32)
    encoded = io.BytesIO()  # libsndfile would not say why a write to the disk failed
    with soundfile.SoundFile(encoded, "w", int(to), 1, encoding, format=container) as sound:
        for start in range(0, len(mono), BLOCK_SAMPLES):  # one long write overflows Vorbis's stack
            sound.write(mono[start : start + BLOCK_SAMPLES])
    with atomic_write(path) as temporary:
        temporary.write_bytes(encoded.getvalue())


def check_audio_output(path: PathLike) -> None:
    """Raise `InputError` now if `save_audio` could not write `path`, or does not know its extension."""
    check_writable(path)
    _format(path)


def _format(path: PathLike) -> tuple[str, str]:
    suffix = Path(path).suffix.lower() or ".wav"
    known = ", ".join(_FORMATS)
    require(suffix in _FORMATS, f"Cannot write {one_line(path)}: the extension must be one of {known}.")
    return _FORMATS[suffix]
