"""The two forms of audio on the socket: raw PCM, and a continuous Ogg/Opus stream."""

from __future__ import annotations

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from toolkit.errors import InputError, require
from toolkit.events import Audio, Samples
from toolkit.streams.audio import Resampler, from_pcm16, to_pcm16
from toolkit.web.protocols.channel import Hangup
from toolkit.wire import moshi as wire

MIN_RATE, MAX_RATE = 8_000, 192_000
OPUS_RATE = 24_000
PACKET = 960  # samples: 40 ms
MAX_CATCH_UP = 1.0  # seconds of packets sent at once after the server was held up
MAX_WAITING = 60 * OPUS_RATE  # samples
OPUS_PIECE = 1024  # bytes decoded at once


class PcmSound:
    """Audio leaves as soon as it is made, and only while there is a reply."""

    def __init__(self, send: Callable[[bytes], None], rate: int) -> None:
        self.rate, self._send = rate, send
        self._resampler: Resampler | None = None

    def decode(self, payload: bytes) -> Iterator[Samples]:
        yield from_pcm16(payload)

    def play(self, audio: Audio) -> None:
        self._resampler = self._resampler or Resampler(audio.rate, self.rate)
        self._output(self._resampler.push(audio.samples))

    def finish(self, message: bytes) -> None:
        """End the reply, and send `message` after the last of its audio."""
        if self._resampler:
            self._output(self._resampler.flush())
        self._resampler = None
        self._follow(message)

    def clear(self) -> None:
        """Drop audio that has not been sent."""
        self._resampler = None

    async def keep_pace(self) -> None:
        """This form has no pace to keep."""

    def _output(self, samples: Samples) -> None:
        if len(samples):
            self._send(wire.pack(wire.AUDIO, to_pcm16(samples)))

    def _follow(self, message: bytes) -> None:
        self._send(message)


class OpusSound(PcmSound):
    """A packet leaves every 40 ms, of silence if need be: Moshi's clients keep almost no buffer."""

    def __init__(self, send: Callable[[bytes], None]) -> None:
        try:
            import sphn  # it has no wheel for some platforms
        except ImportError as error:
            raise InputError(
                "Opus needs the sphn package, which this server lacks; for raw samples add ?format=pcm16"
            ) from error
        super().__init__(send, OPUS_RATE)
        self._reader, self._writer = sphn.OpusStreamReader(OPUS_RATE), sphn.OpusStreamWriter(OPUS_RATE)
        self._waiting: deque[Samples | bytes] = deque()
        self._lock = threading.Lock()

    def decode(self, payload: bytes) -> Iterator[Samples]:
        for start in range(0, len(payload), OPUS_PIECE):
            try:
                samples = self._reader.append_bytes(payload[start : start + OPUS_PIECE])
            except ValueError as error:
                raise Hangup(
                    "invalid", "the audio is not Ogg/Opus; for raw samples add ?format=pcm16"
                ) from error
            yield samples

    def clear(self) -> None:
        super().clear()
        with self._lock:
            for item in self._waiting:
                if isinstance(item, bytes):
                    self._send(item)
            self._waiting.clear()

    async def keep_pace(self) -> None:
        due = time.perf_counter()
        while True:
            self._send_packet()
            due = max(due + PACKET / OPUS_RATE, time.perf_counter() - MAX_CATCH_UP)
            await asyncio.sleep(due - time.perf_counter())

    def _output(self, samples: Samples) -> None:
        with self._lock:
            if sum(map(len, self._waiting)) > MAX_WAITING:
                raise Hangup(
                    "rate_limit", "more than 60 s of reply wait to be played; send audio in real time"
                )
            self._waiting.append(samples)

    def _follow(self, message: bytes) -> None:
        with self._lock:
            self._waiting.append(message)

    def _send_packet(self) -> None:
        packet, filled, after = np.zeros(PACKET, np.float32), 0, []
        with self._lock:
            while self._waiting and filled < PACKET:
                item = self._waiting.popleft()
                if isinstance(item, bytes):
                    after.append(item)
                    continue
                taken, rest = item[: PACKET - filled], item[PACKET - filled :]
                packet[filled : filled + len(taken)] = taken
                filled += len(taken)
                if len(rest):
                    self._waiting.appendleft(rest)
            for message in (wire.pack(wire.AUDIO, self._writer.append_pcm(packet)), *after):
                self._send(message)


def open_sound(query: Mapping[str, str], send: Callable[[bytes], None]) -> PcmSound:
    form = query.get("format", "opus")
    require(form in ("opus", "pcm16"), f"format is opus or pcm16, not {form!r:.40}")
    return OpusSound(send) if form == "opus" else PcmSound(send, read_rate(query))


def read_rate(query: Mapping[str, str]) -> int:
    rate = query.get("rate", str(OPUS_RATE))
    require(
        rate.isdecimal() and len(rate) < 9 and MIN_RATE <= int(rate) <= MAX_RATE,
        f"rate must be a whole number from {MIN_RATE} to {MAX_RATE}, not {rate!r:.40}",
    )
    return int(rate)
