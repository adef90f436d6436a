"""Any server that speaks Moshi's protocol, as a duplex engine."""

from __future__ import annotations

import time
from contextlib import suppress
from importlib.util import find_spec
from typing import Any, get_args

import numpy as np

from toolkit import events as ev
from toolkit.engine import Capabilities, Engine
from toolkit.errors import InputError, ModelError, require
from toolkit.events import AUDIBLE, Samples
from toolkit.generation.chat import Settings
from toolkit.models.options import EngineOptions
from toolkit.models.remote.address import address
from toolkit.models.remote.dialogue import RemoteDialogue, Waits
from toolkit.models.remote.link import Dropped, Link
from toolkit.redaction import public_address
from toolkit.streams.input_buffer import InputBuffer
from toolkit.wire import moshi as wire

RATE, PACKET = 24_000, 960  # 40 ms, as the Opus writer cuts it
SPEED, BURST = 1.1, 2.0  # a recording goes out at this many times real time, after this many seconds at once
MAX_UNSENT = 100  # packets
TAIL = 2 * PACKET  # samples of a reply that the codec may still give after its marked end
SCHEMES, PATH = ("ws", "wss"), "/api/chat"


def load(options: EngineOptions) -> Engine:
    require(options.url, "moshi-remote needs --url, the address of a Moshi server: ws://HOST:PORT")
    require(not options.reference_voice, "Moshi's protocol cannot carry a reference voice")
    require(find_spec("sphn"), "Moshi's Opus audio needs the sphn package: pip install sphn")
    waits = options.part("model", Waits)
    url = address(options.url or "", SCHEMES, PATH)

    def dialogue() -> MoshiClient:
        return MoshiClient(url, waits)

    dialogue().check()
    return Engine(
        dialogue,
        RATE,
        capabilities=Capabilities(duplex=True, remote=True),
        info={"url": public_address(options.url or "")},
    )


class MoshiClient(RemoteDialogue):
    """The server's audio never stops. A reply runs from its first word or sound until it has fallen quiet,
    or until the event with which the toolkit's own server marks its end. Silence between replies is dropped.
    """

    def __init__(self, url: str, waits: Waits) -> None:
        super().__init__(url, waits, InputBuffer(PACKET, RATE))
        self._link: Link | None = None
        self._awaited: float | None = None  # since when the server has owed us a message
        self._complaint = ""  # its last error

    def hear(self, samples: Samples) -> None:
        self.buffer.add(samples, RATE)

    def played(self, samples: int, stopped: bool) -> None:
        if stopped:
            self._interrupt()

    def _stop(self) -> None:
        if self._link and self._speaking and self._marks_ends and not self._muted:
            self._link.send(wire.pack_event("interrupt"))
        super()._stop()

    def _close_turn(self) -> None:
        self.hear(np.zeros(-self.buffer.pending % PACKET, np.float32))

    def _delivered(self) -> bool:
        return self._ready and not self.buffer.pending

    def _disconnect(self, politely: bool) -> None:
        if self._link:
            self._link.close(flush=politely)
        self._link = None

    def _exchange(self, settings: Settings, wait: float) -> None:
        link = self._link or self._connect(settings)
        try:
            while (message := link.receive(wait)) is not None:
                wait, self._awaited = 0, None if self._ready else self._awaited
                if isinstance(message, bytes) and message:
                    self._receive(message[0], message[1:])
        except Dropped as error:
            raise Dropped(self._complaint or str(error)) from error
        if self._awaited is not None and time.monotonic() - self._awaited > self.waits.server:
            why = "" if self._ready else "; it may be busy with another caller"
            raise Dropped(f"no answer for {self.waits.server:g} s{why}")
        if self._ready:
            self._send(link)

    def _connect(self, settings: Settings) -> Link:
        import sphn  # it has no wheel for some platforms

        sampling = settings.sampling
        seeds = {"text_seed": sampling.seed, "audio_seed": sampling.seed}
        query = {"text_temperature": sampling.temperature, "text_topk": sampling.top_k, **seeds}
        self._link = Link(address(self.url, SCHEMES, PATH, query if sampling.temperature else None))
        self._reader, self._writer = sphn.OpusStreamReader(RATE), sphn.OpusStreamWriter(RATE)
        self._awaited = time.monotonic()
        self._sent_until = 0.0  # the clock time at which the audio sent so far was due
        self._silence = self._tail = 0  # samples
        self._marks_ends, self._complaint = False, ""
        return self._link

    def _send(self, link: Link) -> None:
        now = time.monotonic()
        self._sent_until = max(self._sent_until, now - BURST / SPEED)
        while self.buffer.pending >= PACKET and self._sent_until < now and link.unsent < MAX_UNSENT:
            (unit,) = self.buffer.reserve(None, max_units=1).units
            self.buffer.commit(None)
            link.send(wire.pack(wire.AUDIO, self._writer.append_pcm(unit.samples)))
            self._sent_until += PACKET / RATE / SPEED
            self._awaited = self._awaited or now

    def _receive(self, kind: int, payload: bytes) -> None:
        if kind == wire.HANDSHAKE:  # 1 byte from Kyutai's Python server, 9 from the others
            self._ready, self._awaited = True, None
        elif kind == wire.AUDIO:
            self._play(payload)
        elif kind == wire.TEXT and payload:
            self._silence = 0
            self._say(ev.Text(payload.decode(errors="replace")))
        elif kind == wire.ERROR:
            self._complaint = " ".join(payload.decode(errors="replace").split())[:300]
            if self._ready:
                self._outbox.append(ev.Notice(f"the server reports: {self._complaint}"))
        elif kind == wire.EVENT:
            with suppress(InputError):  # other servers put their own metadata here
                self._note(wire.read_event(payload))

    def _play(self, payload: bytes) -> None:
        try:
            samples = self._reader.append_bytes(payload)
        except ValueError as error:
            raise ModelError(f"{self.where} sends audio that is not Ogg/Opus; correct --url") from error
        if not len(samples):
            return
        audible = np.abs(samples).max() > AUDIBLE
        if self._speaking or (audible and self._tail <= 0):
            self._say(ev.Audio(samples, RATE))
        self._silence, self._tail = 0 if audible else self._silence + len(samples), self._tail - len(samples)
        quiet = self.waits.patience if self._marks_ends else self.waits.quiet
        if self._speaking and self._silence >= quiet * RATE:
            self._end(ev.End("finished"))

    def _note(self, event: dict[str, Any]) -> None:
        kind = event.get("type")
        self._marks_ends = self._marks_ends or kind in ("transcript", "reply_end")
        if kind == "transcript":
            final = event.get("final") is True
            text = wire.field(event, "text", str).encode(errors="replace").decode()
            words = f"{self._words} {text}".strip()
            self._words = words if final else self._words
            self._outbox.append(ev.Transcript(words, final))
        elif kind in ("reply_end", "clear") and self._speaking:
            reason = "cancelled" if kind == "clear" else event.get("reason")
            self._end(ev.End(next((known for known in get_args(ev.Reason) if known == reason), "finished")))
            self._tail = TAIL
        elif kind == "notice":
            self._outbox.append(ev.Notice(f"the server reports: {wire.field(event, 'text', str):.300}"))
