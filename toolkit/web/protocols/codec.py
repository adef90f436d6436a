"""`/api/codec`: a recording in, and out again through a neural codec, with what streaming cost."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from toolkit import events as ev
from toolkit.analysis.fidelity import ChunkMeter, as_json
from toolkit.errors import require
from toolkit.events import Samples
from toolkit.options import declared, filled
from toolkit.streams.audio import from_pcm16, resample
from toolkit.streams.decoder import Chunking
from toolkit.web.protocols.channel import Channel, Hangup, Message
from toolkit.web.protocols.speak import ChunkHandler
from toolkit.web.service.choices import checked
from toolkit.wire import moshi as wire

if TYPE_CHECKING:
    from toolkit.models.codecs.neural import NeuralCodec

MAX_SECONDS = 30
_loading = threading.Lock()


class CodecHandler(ChunkHandler):
    """Takes audio until an `end` event. It then encodes and decodes frame by frame, as if it were live."""

    def __init__(self, channel: Channel) -> None:
        super().__init__(channel)
        query = channel.query
        self._chunking = filled(
            Chunking, {name: checked(name, query[name]) for name in declared(Chunking) if name in query}
        )
        with _loading:
            codec = _load(channel.service.options.recording_codec)
        wanted = query.get("codebooks", str(codec.codebooks))
        require(
            wanted.isdecimal() and len(wanted) < 9, f"codebooks must be a whole number, not {wanted!r:.40}"
        )
        self._codec = codec.using(int(wanted))
        self._recording = bytearray()
        self._steps: Iterator[None] | None = None

    def start(self) -> None:
        super().start()
        codec = self._codec
        facts = {
            "name": codec.name,
            "frame_rate": codec.rate / codec.hop,
            "codebooks": codec.codebooks,
            "max_codebooks": codec.max_codebooks,
            "chunk_sizes": self._chunking.sizes(codec),
            "codec_context": getattr(codec, "left_context", None),
        }
        self.channel.send(wire.pack_event("codec", facts))

    def receive(self, message: Message, arrived: float) -> None:
        if isinstance(message, str) or not message:
            return
        require(not self._steps, "a recording is under way; send the next after its reply_end")
        if message[0] == wire.AUDIO:
            require(len(message) % 2, "16-bit audio must have an even number of bytes")
            self._recording += message[1:]
            if len(self._recording) > 2 * MAX_SECONDS * self._sound.rate:
                raise Hangup("invalid", f"a recording may last at most {MAX_SECONDS} s")
        elif message[0] == wire.EVENT and wire.read_event(message[1:]).get("type") == "end":
            samples = resample(from_pcm16(bytes(self._recording)), self._sound.rate, self._codec.rate)
            require(len(samples), "the recording has no sound")
            self._steps, self._recording = self._recode(samples), bytearray()

    def due(self) -> float | None:
        return self._until_needed() if self._steps else None

    def step(self) -> None:
        self.channel.active = time.perf_counter()
        if self._steps:
            next(self._steps, None)

    def close(self) -> None:
        self._steps = None

    def _recode(self, samples: Samples) -> Iterator[None]:
        codec = self._codec
        encoder, meter = codec.encoder(), ChunkMeter(codec, self._chunking)
        encoding = 0.0  # seconds
        for piece in (*np.split(samples, range(codec.hop, len(samples), codec.hop)), None):
            if piece is None:
                self.channel.step_aside()  # some codecs encode the whole recording only now
            started = time.perf_counter()
            frames = encoder.flush() if piece is None else encoder.encode(piece)
            encoding += time.perf_counter() - started
            yield from self._send(meter, meter.push(frames))
            yield
        yield from self._send(meter, meter.flush())
        self.channel.step_aside()
        result = meter.result()
        figures = result.figures()
        figures["encoder_real_time_factor"] = encoding * codec.rate / len(result.samples)
        self.channel.send(wire.pack_event("figures", as_json(figures)))
        self._steps = None
        self._end(ev.End("finished"))

    def _send(self, meter: ChunkMeter, chunks: Iterator[Samples]) -> Iterator[None]:
        for chunk in chunks:
            self._play(ev.Audio(chunk, self._codec.rate), meter.seconds[-1])
            yield


@functools.cache
def _load(name: str) -> NeuralCodec:
    from toolkit.models.codecs.loading import load_codec

    return load_codec(name)
