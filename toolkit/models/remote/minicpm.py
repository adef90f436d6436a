"""MiniCPM-o 4.5 on a vLLM-Omni server, as a duplex engine."""

from __future__ import annotations

import base64
import io
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import count

import numpy as np
import soundfile

from toolkit import events as ev
from toolkit.engine import Capabilities, Engine
from toolkit.errors import InputError, ModelError, require
from toolkit.events import Samples
from toolkit.generation.chat import Settings
from toolkit.io.audio_files import load_audio
from toolkit.models.options import EngineOptions
from toolkit.models.remote.address import address
from toolkit.models.remote.dialogue import RemoteDialogue, Waits
from toolkit.models.remote.escape import escape
from toolkit.models.remote.resumable import ResumableSession
from toolkit.redaction import public_address
from toolkit.streams.audio import check_rate
from toolkit.streams.input_buffer import InputBuffer, Unit
from toolkit.wire import realtime as wire
from toolkit.wire.packets import MAX_VOICE_SECONDS, reference_voice
from toolkit.wire.realtime import Json

MODEL = "openbmb/MiniCPM-o-4_5"
RATE = UNIT = 16_000  # the model hears a second at a time
WINDOW = 4  # operations on their way to the server
MAX_SECONDS = 240  # of audio not yet confirmed; the server queues up to 262
MAX_FRAME_BYTES = 3_000_000
SPEECH_RMS = 0.003  # the server's own threshold
HARMLESS = ("response_not_active", "playback_ack_too_late", "input_audio_buffer_empty")  # lost races


def load(options: EngineOptions) -> Engine:
    require(options.url, "minicpm needs --url, the address of a vLLM-Omni server: ws://HOST:PORT")
    waits = options.part("model", Waits)
    model = options.model or MODEL
    query = {"duplex": 1, "model": model, "autostart": 0}
    url = address(options.url or "", ("ws", "wss"), "/v1/realtime", query)
    voice = _inline_voice(options.reference_voice) if options.reference_voice else None

    def dialogue() -> MiniCpmDialogue:
        return MiniCpmDialogue(url, waits, model, voice)

    dialogue().check()
    info = {"model": model, "url": public_address(options.url or "")}
    return Engine(dialogue, RATE, capabilities=Capabilities(duplex=True, remote=True), info=info)


@dataclass
class _Response:
    id: str
    rate: int = wire.RATE


class MiniCpmDialogue(RemoteDialogue):
    """Each unit stays in `buffer`, reserved, until the server has confirmed it."""

    def __init__(self, url: str, waits: Waits, model: str, voice: str | None) -> None:
        super().__init__(url, waits, InputBuffer(UNIT, RATE, MAX_SECONDS))
        self._model, self._voice = model, voice
        self._remote: ResumableSession | None = None
        self._system = ""
        self._force_listen = False
        self._operations = count(1)
        self._closing = False  # the turn's end has not been confirmed
        self._turn_end: Hashable = None  # the operation that carries it
        self._response: _Response | None = None  # the latest that has said anything
        self._controls: deque[str] = deque(maxlen=16)
        self._position: str | None = None  # the latest acknowledgement, if it is unsent

    def hear(self, samples: Samples) -> None:
        sound = np.any(np.abs(samples) >= SPEECH_RMS)  # a turn without any is not committed
        self.buffer.add(samples, RATE, is_speech=bool(sound), force_listen=self._force_listen)

    def force_listen(self, on: bool = True) -> None:
        """Keep the model from speaking during the audio heard from now on. Off also frees what is unsent."""
        self._force_listen = on
        if not on:
            self.buffer.clear_force_listen()

    def see(self, image: bytes) -> None:
        """Queue a camera frame, as JPEG or PNG. One goes with each second of audio."""
        is_image = isinstance(image, bytes) and image.startswith((b"\xff\xd8", b"\x89PNG"))
        require(is_image, "a camera frame must be the bytes of a JPEG or PNG image")
        require(len(image) <= MAX_FRAME_BYTES, f"a camera frame is limited to {MAX_FRAME_BYTES:,} bytes")
        dropped = self.buffer.dropped_video
        self.buffer.add([], RATE, video=[base64.b64encode(image).decode()])
        if self.buffer.dropped_video and not dropped:
            self._outbox.append(
                ev.Notice("old camera frames are being dropped: the model takes one a second")
            )

    def played(self, samples: int, stopped: bool) -> None:
        if not (response := self._response):
            return
        milliseconds = int(samples * 1000 // response.rate)
        self._position = wire.encode("playback.ack", {"response_id": response.id, "played_ms": milliseconds})
        if stopped:
            self._controls.append(self._position)
            self._position = None
            self._interrupt()
            cut = {"item_id": f"item_{response.id}", "content_index": 0, "audio_end_ms": milliseconds}
            self._controls.append(wire.encode(wire.TRUNCATE, cut))
        if self._remote:
            self._send_controls(self._remote)

    def _stop(self) -> None:
        if self._speaking and not self._muted and self._response:
            self._controls.append(wire.encode("response.cancel", {"response_id": self._response.id}))
        super()._stop()

    def _close_turn(self) -> None:
        self._closing = True

    def _delivered(self) -> bool:
        return not self._closing

    def _disconnect(self, politely: bool) -> None:
        if self._remote:
            self._remote.close(politely)
        self._remote = self._response = self._position = self._turn_end = None
        self._closing = False
        self._controls.clear()

    def _exchange(self, settings: Settings, wait: float) -> None:
        if self._remote and settings.system != self._system:  # a session's instructions are fixed
            self._restart(self._remote)
        if not self._remote:
            self._system = settings.system
            self._remote = ResumableSession(
                self.url, self._config(), self.waits.server, self._arrived, self._lost
            )
        self._send(self._remote)
        try:
            for event in self._remote.receive(wait):
                self._receive(event)
        except InputError as error:
            raise ModelError(f"{self.where} sent a bad event ({error}); it must be vLLM-Omni") from error
        self._send(self._remote)

    def _restart(self, remote: ResumableSession) -> None:
        self._interrupt()
        remote.close(politely=True)
        if first := next(filter(None, remote.in_flight), None):
            self._lost(first)
        self._controls.clear()
        self._remote = self._response = self._position = None
        self._ready = self._speaking = self._muted = False

    def _config(self) -> Json:
        return {
            "model": self._model,
            "modalities": ["audio", "text"],
            "input_audio_format": "pcm16",
            "output_audio_format": "pcm16",
            "sample_rate_hz": RATE,
            "audio": {"input": {"sample_rate_hz": RATE}, "output": {"sample_rate_hz": wire.RATE}},
            "turn_detection": None,
            "overlap_policy": "listen_only",
            "playback_commit_policy": "ack_only",
            "extra_body": {"auto_response": True, "force_listen_count": 0},
            **({"instructions": escape(self._system)} if self._system else {}),
            **({"ref_audio": self._voice} if self._voice else {}),
        }

    def _send(self, remote: ResumableSession) -> None:
        self._send_controls(remote)
        while remote.open and len(remote.in_flight) < WINDOW:
            operation = next(self._operations)
            if self.buffer.pending >= UNIT:
                remote.send(operation, [_append(self.buffer.reserve(operation, max_units=1).units[0])])
            elif not self._closing or self._turn_end:
                return
            elif self.buffer.pending:
                remote.send(operation, [_append(self.buffer.reserve(operation, "flush").units[0])])
            else:
                self._turn_end, spoke = operation, self.buffer.reserve(operation, "turn").final
                remote.send(operation, [wire.encode(wire.COMMIT, {"final": True})] if spoke else [])

    def _send_controls(self, remote: ResumableSession) -> None:
        if remote.open and len(remote.in_flight) < 2 * WINDOW and (self._controls or self._position):
            remote.send(None, [*self._controls, *filter(None, [self._position])])
            self._controls.clear()
            self._position = None

    def _arrived(self, operation: Hashable) -> None:
        self.buffer.commit(operation)
        if operation == self._turn_end:
            self._closing, self._turn_end = False, None

    def _lost(self, operation: Hashable) -> None:
        self.buffer.rollback(operation)
        self._turn_end = None

    def _receive(self, event: Json) -> None:
        kind = event["type"]
        if kind == "session.created":
            self._ready = True
        elif kind == wire.AUDIO_DELTA:
            response, encoding = self._respond(event), wire.optional(event, "format", str) or "pcm16"
            response.rate = check_rate(event.get("sample_rate_hz") or wire.RATE)
            self._say(ev.Audio(wire.unpack_audio(wire.field(event, "delta", str), encoding), response.rate))
        elif kind in (wire.TRANSCRIPT_DELTA, wire.TEXT_DELTA) and wire.field(event, "delta", str):
            self._respond(event)
            self._say(ev.Text(event["delta"].encode(errors="replace").decode()))
        elif kind == "response.done":
            end = wire.read_status(wire.field(event, "response", dict))
            if self._speaking or end.reason == "invalid":
                self._end(end)
        elif kind == "error":
            code, message = wire.read_error(event)
            if code not in HARMLESS:
                self._outbox.append(ev.Notice(f"the server reports {code}: {message}"))

    def _respond(self, event: Json) -> _Response:
        name = wire.optional(event, "response_id", str) or ""
        if not self._response or self._response.id != name:
            if self._speaking:
                self._end(ev.End("cancelled", "the server began another reply"))
            self._response = _Response(name)
        return self._response


def _append(unit: Unit) -> str:
    fields = {"audio": wire.pack_audio(unit.samples), "format": "pcm16", "sample_rate_hz": RATE}
    loud = np.sqrt(np.mean(np.square(unit.samples))) >= SPEECH_RMS  # the same however the audio was split
    flags = {"is_speech": bool(loud), "force_listen": unit.force_listen}
    return wire.encode(
        wire.APPEND, {**fields, **flags, **({"video_frames": [unit.video]} if unit.video else {})}
    )


def _inline_voice(path: str) -> str:
    """A data URL, so that the server is never given a path."""
    file = io.BytesIO()
    soundfile.write(file, load_audio(path, RATE, MAX_VOICE_SECONDS), RATE, "PCM_16", format="WAV")
    voice = f"data:audio/wav;base64,{base64.b64encode(file.getvalue()).decode()}"
    reference_voice(voice)  # refuses one that is silent or too short
    return voice
