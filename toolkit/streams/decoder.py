"""Codec frames in, chunks of samples out: a small first chunk, then larger ones."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Literal, Protocol, Self, TypeAlias, cast

import numpy as np

from toolkit.errors import ModelError, require
from toolkit.events import FrameArray, Samples
from toolkit.options import Options, option
from toolkit.streams.audio import to_array

FIRST_CHUNK_SECONDS = 0.16
CHUNK_SECONDS = 1.0
STATE_SECONDS = 2.0  # of context that stand in for a codec's state, if only a crossfade is asked for

Fade: TypeAlias = Literal["linear", "equal_power"]


class _Framed(Protocol):
    @property
    def rate(self) -> int:
        """Samples a second."""

    @property
    def hop(self) -> int:
        """Samples a frame."""


class WindowCodec(_Framed, Protocol):
    """A codec without state: a frame's samples depend on so many frames to either side.

    One that can save work on the context also has `decode_part(frames, start, stop)`, for the samples of
    `frames[start:stop]` alone.
    """

    @property
    def left_context(self) -> int: ...

    @property
    def right_context(self) -> int: ...

    def decode(self, frames: FrameArray, /) -> object:
        """`[T, C]` frames to `[T * hop]` samples, as an array or a tensor."""


class CodecStream(Protocol):
    """One utterance's state in a `StatefulCodec`."""

    def decode(self, frames: FrameArray, /) -> object:
        """The next samples, as an array or a tensor. They may lag behind the frames."""

    def flush(self) -> object:
        """The samples still owed, which bring the total to `frames * hop`."""


class StatefulCodec(_Framed, Protocol):
    """A codec that remembers earlier frames, and so needs neither context nor overlap.

    It can be run in windows all the same. It is then taken to be causal, unless it has a `right_context`.
    """

    def stream(self) -> CodecStream:
        """Fresh state over the shared weights."""


Codec: TypeAlias = WindowCodec | StatefulCodec


@dataclass(frozen=True)
class Chunking(Options):
    """How frames are grouped for decoding. `None` means a default derived from the codec."""

    chunk_frames: int | None = option(
        None, "Frames in a full chunk; about 1 s by default.", least=1, socket=512
    )
    first_chunk_frames: int | None = option(
        None, "Frames in the first audio chunk; about 160 ms by default.", least=1, socket=512
    )
    overlap_frames: int = option(
        0, "Frames to crossfade; a chunk that is too short overlaps less.", least=0, socket=64
    )
    context_frames: int | None = option(
        None,
        "Frames decoded on each side of a chunk, or before it for a causal codec; the codec's own by "
        "default. With this or a crossfade, a codec that keeps state is run in windows instead.",
        least=0,
        socket=64,
    )
    fade: Fade = option(
        "linear", "equal_power suits unrelated decodes, and lifts equal ones by 3 dB.", socket=True
    )

    def sizes(self, codec: Codec) -> tuple[int, int]:
        """Frames in the first chunk and in a full-grown one."""
        per_second = codec.rate / codec.hop
        small = max(1, round(FIRST_CHUNK_SECONDS * per_second))
        full = self.chunk_frames or max(self.first_chunk_frames or 1, round(CHUNK_SECONDS * per_second))
        return self.first_chunk_frames or min(small, full), full

    def context(self, codec: Codec) -> tuple[int, int] | None:
        """Frames decoded before and after each chunk, or None if the codec's own state joins the chunks."""
        given, right = self.context_frames, getattr(codec, "right_context", 0)
        if given is not None:
            undeclared = not any(hasattr(codec, name) for name in ("stream", "left_context", "right_context"))
            return given, given if right or undeclared else 0
        if not hasattr(codec, "stream"):
            require(
                all(_is_count(count, 0) for count in (getattr(codec, "left_context", None), right)),
                "a codec without state needs left_context and right_context, the whole numbers of frames "
                "that a frame's samples depend on; measure_context(codec, frames) finds them",
            )
            return codec.left_context, right
        return (round(STATE_SECONDS * codec.rate / codec.hop), right) if self.overlap_frames else None


class AudioStreamDecoder:
    """Decodes frames as they come, into exactly `frames * hop` samples.

    The chunks are the same however the frames were split. With the codec's own context they join into
    the offline result. A codec that has a `stream` method is run through it, unless a context or an
    overlap is given. One that has a `check` method is shown all frames before they are stored.
    """

    def __init__(
        self,
        codec: Codec,
        chunk_frames: int | None = None,
        first_chunk_frames: int | None = None,
        overlap_frames: int = 0,
        context_frames: int | None = None,
        fade: Fade = "linear",
    ) -> None:
        _check_codec(codec)
        self.codec = codec
        self.chunking = Chunking(chunk_frames, first_chunk_frames, overlap_frames, context_frames, fade)
        self._first_size, self._full_size = self.chunking.sizes(codec)
        self._context = self.chunking.context(codec)
        if fade != "linear" and not overlap_frames:
            warnings.warn(f"fade={fade!r} has no effect while overlap_frames is 0", stacklevel=2)
        self.reset()

    @classmethod
    def of(cls, codec: Codec, chunking: Chunking) -> Self:
        """A decoder with the options in `chunking`."""
        sizes = chunking.chunk_frames, chunking.first_chunk_frames
        return cls(codec, *sizes, chunking.overlap_frames, chunking.context_frames, chunking.fade)

    @property
    def held(self) -> int:
        """How many decoded samples are held back, to be crossfaded with the next chunk."""
        return len(self._run.held) if isinstance(self._run, _WindowRun) else 0

    def push(self, frames: object) -> list[Samples]:
        """Store `[T, C]` frames and decode every chunk that is ready."""
        self.add(frames)
        return list(self.chunks())

    def flush(self) -> list[Samples]:
        """Decode the rest, then `reset`."""
        try:
            return list(self.chunks(final=True))
        finally:
            self.reset()

    def reset(self) -> None:
        """Drop whatever is stored, and start again with a small chunk."""
        self._size = self._first_size
        self._run: _Run | None = None

    def add(self, frames: object) -> None:
        """Store a copy of `[T, C]` frames, NumPy or torch. This runs no model."""
        array = to_array(frames)
        if array.shape[:1] == (0,):
            return
        require(array.ndim == 2, f"Frames must have the shape [T, C], not {list(array.shape)}.")
        if check := getattr(self.codec, "check", None):
            check(array)
        run = self._run or self._begin()
        run.frames.add(array)
        self._run = run

    def chunks(self, final: bool = False) -> Iterator[Samples]:
        """Decode one chunk per pull. If this is abandoned, the next call goes on where it stopped.

        `final` decodes all that is stored and ends the run, such as a phrase: later frames are decoded
        without it as context. The chunk size stays as large as it has grown.
        """
        while (run := self._run) and (final or run.frames.waiting >= self._size + run.lookahead):
            count = min(self._size, run.frames.waiting)
            ends = run.frames.waiting == count < self._size + run.lookahead
            samples = run.finish() if ends else run.decode(count)
            if count == self._size:
                self._size = min(2 * self._size, self._full_size)
            if ends:
                self._run = None
            if len(samples):
                yield samples

    def _begin(self) -> _Run:
        if self._context:
            return _WindowRun(self.codec, self.chunking, *self._context)
        return _StatefulRun(cast(StatefulCodec, self.codec))


class _FrameQueue:
    """Frames that wait to be decoded, after some that are kept as context."""

    def __init__(self) -> None:
        self._pieces: list[FrameArray] = []
        self.kept = 0
        self.waiting = 0

    def add(self, frames: FrameArray) -> None:
        width = (self._pieces[0] if self._pieces else frames).shape[1]
        require(frames.shape[1] == width, f"Frames had {width} channels and now have {frames.shape[1]}.")
        self._pieces.append(frames.copy())
        self.waiting += len(frames)

    def window(self, count: int) -> FrameArray:
        """The kept frames and up to `count` waiting ones, in a copy that the codec may change."""
        if len(self._pieces) > 1:
            self._pieces = [np.concatenate(self._pieces)]
        return self._pieces[0][: self.kept + count].copy()

    def advance(self, count: int, keep: int) -> None:
        """Pass over `count` frames of the last window, leaving up to `keep` before the next."""
        drop = max(0, self.kept + count - keep)
        self._pieces[0] = self._pieces[0][drop:]
        self.kept += count - drop
        self.waiting -= count


class _WindowRun:
    """Decodes each chunk with its context, and trims the context off."""

    def __init__(self, codec: Codec, chunking: Chunking, left: int, right: int) -> None:
        self._codec, self._chunking = codec, chunking
        self._left, self.lookahead = left, right
        self._least = min(1, chunking.sizes(codec)[1] - 1)  # frames to let out; single frames overlap wholly
        self.frames = _FrameQueue()
        self.held: Samples = np.zeros(0, np.float32)  # the last chunk's end, to be decoded again

    def decode(self, count: int) -> Samples:
        samples, hop = self._blend(count), self._codec.hop
        overlap = min(self._chunking.overlap_frames, count, len(samples) // hop - self._least)
        ready, self.held = np.split(samples, [len(samples) - overlap * hop])
        self.frames.advance(count, keep=self._left + overlap)
        return ready

    def finish(self) -> Samples:
        return self._blend(self.frames.waiting) if self.frames.waiting else self.held

    def _blend(self, count: int) -> Samples:
        """The held samples, faded into their second decode, and the next `count` frames."""
        hop, held = self._codec.hop, len(self.held)
        window = self.frames.window(count + self.lookahead)
        start, stop = self.frames.kept - held // hop, self.frames.kept + count
        if decode_part := getattr(self._codec, "decode_part", None):
            samples = _samples(decode_part(window, start, stop))
        else:
            samples = decode_whole(self._codec, window)[start * hop : stop * hop]
        if held:
            samples[:held] = _crossfade(self.held, samples[:held], self._chunking.fade)
        return samples


class _StatefulRun:
    """Hands each frame once to a stream of the codec."""

    lookahead = 0

    def __init__(self, codec: StatefulCodec) -> None:
        self._codec = codec
        self._stream: CodecStream | None = None
        self._frames_in = self._samples_out = 0
        self.frames = _FrameQueue()

    def decode(self, count: int) -> Samples:
        if self._stream is None:
            self._stream = self._codec.stream()
        samples = _samples(self._stream.decode(self.frames.window(count)))
        self.frames.advance(count, keep=0)
        self._frames_in += count
        self._samples_out += len(samples)
        return samples

    def finish(self) -> Samples:
        last = [self.decode(self.frames.waiting)] if self.frames.waiting else []
        assert self._stream is not None  # a run has at least one frame
        rest = _samples(self._stream.flush())
        _check_length(self._samples_out + len(rest), self._frames_in, self._codec.hop)
        return np.concatenate([*last, rest])


_Run: TypeAlias = _WindowRun | _StatefulRun


def decode_whole(codec: Codec, frames: FrameArray) -> Samples:
    """The samples of `frames`, decoded at once with nothing before or after them."""
    if hasattr(codec, "stream"):
        stream = codec.stream()
        samples = np.concatenate([_samples(stream.decode(frames)), _samples(stream.flush())])
    else:
        samples = _samples(codec.decode(frames))
    _check_length(len(samples), len(frames), codec.hop)
    return samples


def _check_codec(codec: object) -> None:
    lacks = [name for name in ("rate", "hop") if not _is_count(getattr(codec, name, None), 1)]
    lacks += [] if hasattr(codec, "decode") or hasattr(codec, "stream") else ["decode"]
    loadable = isinstance(codec, str) or hasattr(codec, "config")
    require(
        not lacks,
        f"this {type(codec).__name__} has no usable {' or '.join(lacks)}. A codec needs rate (samples a "
        "second) and hop (samples a frame) as whole numbers, and decode(frames[T, C]), which gives T * hop "
        "samples." + " load_codec makes one of a transformers model, or of its name." * loadable,
    )


def _is_count(value: object, least: int) -> bool:
    return isinstance(value, Integral) and int(value) >= least


def _samples(decoded: object) -> Samples:
    return to_array(decoded).astype(np.float32).reshape(-1)


def _check_length(samples: int, frames: int, hop: int) -> None:
    if samples != frames * hop:
        raise ModelError(f"The codec gave {samples} samples for {frames} frames, not {frames * hop}.")


def _crossfade(old: Samples, new: Samples, fade: Fade) -> Samples:
    ramp = ((np.arange(len(old)) + 0.5) / len(old)).astype(np.float32)
    if fade == "linear":
        return old + (new - old) * ramp
    return np.asarray(old * np.cos(ramp * np.pi / 2) + new * np.sin(ramp * np.pi / 2), np.float32)
