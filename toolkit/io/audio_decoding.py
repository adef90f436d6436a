"""Decoding of audio files, chosen by their content: libsndfile, with FFmpeg (PyAV) behind it.

Errors here say only what is wrong, as in "it is empty"; the caller names the file.
"""

from __future__ import annotations

import math
import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import soundfile
from mutagen import MutagenError
from mutagen.ogg import OggPage
from numpy.typing import NDArray

from toolkit.errors import InputError, require
from toolkit.events import Samples
from toolkit.streams.audio import check_rate, to_mono

if TYPE_CHECKING:
    from av import AudioFrame, AudioStream
    from av.container import InputContainer

BLOCK_SAMPLES = 2**16
TRUNCATED = "it is truncated or damaged"

# The rest is left to FFmpeg: libsndfile prints complaints about MP3, and misses a cut in W64 or SPHERE.
_SNDFILE_MAGIC = (b"RIFF", b"RIFX", b"RF64", b"FORM", b"fLaC", b"OggS", b"caff", b".snd")
_UNKNOWN_FRAMES = 2**62
_ENDLESS = 2**40  # bytes
# Only containers that hold their own audio: none that names other files or addresses.
_FFMPEG_OPTIONS = {
    "format_whitelist": "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpegts,"
    "nistsphere,ogg,w64,wav,wv",
    "protocol_whitelist": "none",
}
_SLACK_SECONDS = 0.2  # a declared duration may include the encoder's priming and padding
_RUN_UP = 1.0  # seconds that a lossy decoder needs to settle after a seek
_BLOCK_HEADER = 16  # bytes, at most, that Matroska puts around a packet


class AudioBlock(NamedTuple):
    channels: Samples  # [channels, N]
    rate: int


class _Stretch:
    """The part of a file that is wanted, and how far the decoder has come. Times are seconds."""

    def __init__(self, start: float, stop: float, limit: float) -> None:
        self.start, self.stop, self._limit = start, stop, limit
        self.position = 0.0

    def check_length(self, end: float) -> None:
        """Refuse audio that goes on until `end`, if too much of that is wanted."""
        wanted = min(end, self.stop) - self.start
        require(wanted <= self._limit, f"it is longer than the limit of {self._limit:g} seconds")

    def take(self, channels: NDArray[Any], rate: int) -> Iterator[AudioBlock]:
        """What is wanted of the next samples, which may be of any type."""
        at, count = round(self.position * check_rate(rate)), channels.shape[1]
        self.position += count / rate
        self.check_length(self.position - _SLACK_SECONDS)
        first, last = (max(0, round(min(time * rate, at + count)) - at) for time in (self.start, self.stop))
        if first < last:
            yield AudioBlock(to_mono(channels[:, first:last].reshape(-1)).reshape(len(channels), -1), rate)


def decode(
    file: BinaryIO, start: float, stop: float, max_seconds: float
) -> Generator[AudioBlock, None, bool]:
    """The blocks of a seekable file between two times.

    A file that holds less than it declares is refused. Returns whether one that declares nothing seems cut.
    """
    require(file.seek(0, os.SEEK_END), "it is empty")
    stretch, head = _Stretch(start, stop, max_seconds), _head(file)
    seconds = _sndfile_seconds(file) if head.startswith(_SNDFILE_MAGIC) else 0
    streams, abrupt = _ogg_streams(file) if head.startswith(b"OggS") and stop > seconds else (1, False)
    if seconds and streams == 1:  # of several streams in a row, libsndfile would read only the first
        stretch.check_length(seconds)
        yield from _sndfile_blocks(file, stretch)
    else:  # a pass over all packets comes first if they are all wanted, and is spared if the end is not
        abrupt |= stop == math.inf and _check_packets(file, stretch)
        yield from _ffmpeg_blocks(file, stretch)
        abrupt |= stretch.position < stop < math.inf and _check_packets(file, stretch)
    require(stretch.position > start, "it holds no audio" + (f" after {start:g} s" if start else ""))
    return abrupt


class _Nameless:
    """A file from its start and without its name, so that neither library goes by the extension.

    Both fit the length in a header to the size of the file. To learn that length, tell them another `size`.
    """

    def __init__(self, file: BinaryIO, size: int | None = None) -> None:
        self.read, self.tell, self._file, self._size = file.read, file.tell, file, size
        file.seek(0)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if self._size and whence == os.SEEK_END:
            offset, whence = self._size + offset, os.SEEK_SET
        try:
            return self._file.seek(offset, whence)
        except (OSError, ValueError, OverflowError):  # a damaged header points outside the file
            return -1


def _head(file: BinaryIO) -> bytes:
    file.seek(0)
    return file.read(8)


def _ogg_streams(file: BinaryIO) -> tuple[int, bool]:
    """How many streams there are, and whether the last lacks its end mark, as a recorded one may."""
    streams, ended = 0, False
    file.seek(0)
    try:
        while True:
            page = OggPage(file)  # type: ignore[no-untyped-call]
            streams, ended = streams + page.first, page.last
    except EOFError:
        return streams, not ended
    except MutagenError:
        require(ended, TRUNCATED)  # a tag may follow the end
        return streams, False


def _sndfile_seconds(file: BinaryIO) -> float:
    """0 if libsndfile cannot read the file, or cannot tell its length."""

    def frames(size: int) -> int:
        with suppress(soundfile.SoundFileError):
            return int(soundfile.info(_Nameless(file, size)).frames)
        return 0

    try:
        info = soundfile.info(_Nameless(file))
    except soundfile.SoundFileError:
        return 0
    if info.format not in ("OGG", "FLAC") and (declared := frames(_ENDLESS)) > info.frames + 1:
        # A program that writes to a pipe cannot know the length, and declares about 2 GiB, 4 GiB or none.
        sizes = (2**31, 2**32, _ENDLESS)
        require(any(frames(size - 2**25) < declared <= frames(size + 2**25) for size in sizes), TRUNCATED)
    return float(info.duration) if info.frames < _UNKNOWN_FRAMES else 0


def _sndfile_blocks(file: BinaryIO, stretch: _Stretch) -> Iterator[AudioBlock]:
    try:
        with soundfile.SoundFile(_Nameless(file)) as sound:
            rate = sound.samplerate
            first, last = (round(min(time * rate, sound.frames)) for time in (stretch.start, stretch.stop))
            at = sound.seek(first) if first and sound.seekable() else 0
            stretch.position = at / rate
            while at < last:
                block = sound.read(min(BLOCK_SAMPLES, last - at), dtype="float32", always_2d=True)
                require(len(block), TRUNCATED)
                at += len(block)
                yield from stretch.take(block.T, rate)
    except soundfile.SoundFileError as error:
        raise InputError(TRUNCATED) from error


@contextmanager
def _open_ffmpeg(file: BinaryIO, size: int | None = None) -> Iterator[tuple[InputContainer, AudioStream]]:
    import av

    try:
        source = _Nameless(file, size)
        container = av.open(source, "r", container_options=_FFMPEG_OPTIONS, metadata_errors="ignore")
    except av.FFmpegError as error:
        head = _head(file)
        known = head.startswith((*_SNDFILE_MAGIC, b"ID3", b"\x1aE\xdf\xa3")) or head.endswith(b"ftyp")
        raise InputError(TRUNCATED if known else "it is not audio in a known format") from error
    with container:
        require(len(container.streams), TRUNCATED)
        require(container.streams.audio, "it has no audio track")
        require(container.streams.audio[0].codec_context, "its audio codec is unknown")
        try:
            yield container, container.streams.audio[0]
        except av.FFmpegError as error:
            raise InputError(TRUNCATED) from error


def _ffmpeg_blocks(file: BinaryIO, stretch: _Stretch) -> Iterator[AudioBlock]:
    with _open_ffmpeg(file) as (container, stream):
        origin = None  # the time of the first sample, between a seek and the frame that it leads to
        skips = stretch.start > _RUN_UP and container.format.name != "ogg"  # whose streams each start at 0
        if skips and stream.time_base and (first := next(_frames(container, stream), None)):
            origin = first.time or 0.0
            container.seek(int((origin + stretch.start - _RUN_UP) / stream.time_base), stream=stream)
        for frame in _frames(container, stream):
            if origin is not None:
                require(frame.time is not None, TRUNCATED)
                stretch.position, origin = (frame.time or 0.0) - origin, None
            array, channels = frame.to_ndarray(), frame.layout.nb_channels
            planes = array if frame.format.is_planar else array.reshape(-1, channels).T
            yield from stretch.take(planes, frame.sample_rate)
            if stretch.position >= stretch.stop:
                return


def _frames(container: InputContainer, stream: AudioStream) -> Iterator[AudioFrame]:
    import av

    for packet in container.demux(stream):
        try:
            yield from stream.decode(packet)
        except av.InvalidDataError:
            if container.format.name != "mp3":  # which often has tags and padding among its frames
                raise


def _check_packets(file: BinaryIO, stretch: _Stretch) -> bool:
    """Measure the audio without decoding it. Returns whether it stops inside a packet."""
    size = file.seek(0, os.SEEK_END)
    with _open_ffmpeg(file) as (container, stream):
        name, tick, declared = (
            container.format.name,
            float(stream.time_base or 0),
            _declared(container, stream),
        )
        total, end, last_byte, partial = 0, 0, size, False
        sizes: dict[bytes, int] = {}  # MP3 frames that begin alike are of one size
        for packet in container.demux(stream):
            if packet.size:
                total += packet.duration or 0
                end = max(end, total, (packet.pts or 0) + (packet.duration or 0))
                stretch.check_length(total * tick - _SLACK_SECONDS)
                usual = sizes.setdefault(bytes(packet)[:3], packet.size) if name == "mp3" else 0
                last_byte, partial = (packet.pos or 0) + packet.size, packet.is_corrupt or packet.size < usual
        live = "matroska" in name and len(container.streams) == 1 and not declared
    if end * tick < declared - _SLACK_SECONDS:
        with _open_ffmpeg(file, size + 64) as larger:  # what grows with the size was only guessed from it
            require(_declared(*larger) > declared, TRUNCATED)
    return partial or (live and size - last_byte > _BLOCK_HEADER)


def _declared(container: InputContainer, stream: AudioStream) -> float:
    """The seconds of audio by the header, in the formats where that can be relied on."""
    name = container.format.name
    if "matroska" in name and len(container.streams) == 1:
        return (container.duration or 0) / 1e6
    if "mp4" in name or name in ("mp3", "flac", "nistsphere"):
        return float((stream.duration or 0) * (stream.time_base or 0))
    return 0
