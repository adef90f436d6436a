"""The JSON events of OpenAI's Realtime protocol, for both of its ends."""

from __future__ import annotations

import base64
import json
import uuid
from collections.abc import Mapping
from typing import Any, TypeAlias, TypeVar

from toolkit.errors import InputError, require
from toolkit.events import End, Reason, Samples
from toolkit.redaction import redact
from toolkit.streams.audio import from_pcm16, to_pcm16
from toolkit.wire.g711 import from_g711, to_g711
from toolkit.wire.packets import decode_packet

Json: TypeAlias = dict[str, Any]
T = TypeVar("T")

RATE = 24_000  # unless a session says otherwise
PCM, G711 = "audio/pcm", {"audio/pcmu": "ULAW", "audio/pcma": "ALAW"}
APPEND = "input_audio_buffer.append"
COMMIT = "input_audio_buffer.commit"
TRUNCATE = "conversation.item.truncate"
AUDIO_DELTA = "response.output_audio.delta"
TRANSCRIPT_DELTA = "response.output_audio_transcript.delta"
TEXT_DELTA = "response.output_text.delta"
TRANSCRIBED = "conversation.item.input_audio_transcription.completed"
STATUS: dict[Reason, str] = {
    "finished": "completed",
    "limit": "incomplete",
    "cancelled": "cancelled",
    "invalid": "failed",
}
_KINDS = {str: "a string", int: "a whole number", bool: "true or false", dict: "an object", list: "a list"}


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def encode(kind: str, fields: Mapping[str, Any] | None = None) -> str:
    return json.dumps({"type": kind, "event_id": new_id("event"), **(fields or {})}, separators=(",", ":"))


def decode(message: str | bytes) -> Json:
    """An object with a string `type`, or `InputError`."""
    require(isinstance(message, str), "an event is a text message, not a binary one")
    try:
        event = json.loads(message, parse_constant=int)  # which refuses NaN and Infinity
    except (ValueError, RecursionError) as error:
        raise InputError("an event must be valid JSON") from error
    if not isinstance(event, dict):
        raise InputError("an event must be a JSON object")
    field(event, "type", str)
    return event


def optional(values: Mapping[str, Any], path: str, kind: type[T]) -> T | None:
    """The value at a dotted path, or None if it is missing or null. Another type is an `InputError`."""
    parent, _, name = path.rpartition(".")
    value = ((optional(values, parent, dict) or {}) if parent else values).get(name)
    if kind is int and isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is None or type(value) is kind:
        return value
    raise InputError(f"{path} must be {_KINDS[kind]}")


def field(values: Mapping[str, Any], path: str, kind: type[T]) -> T:
    if (value := optional(values, path, kind)) is None:
        raise InputError(f"{path} is missing")
    return value


def pack_audio(samples: Samples, encoding: str = PCM) -> str:
    """As base64 text."""
    data = to_g711(samples, G711[encoding]) if encoding in G711 else to_pcm16(samples)
    return base64.b64encode(data).decode()


def unpack_audio(text: str, encoding: str = "pcm16") -> Samples:
    if encoding == "pcm_f32le":
        return decode_packet(text)
    require(encoding in ("pcm16", "pcm"), f"audio must be pcm16 or pcm_f32le, not {encoding!r:.40}")
    return from_pcm16(_unpack(text))


class AudioReader:
    """One stream of base64 audio, whose messages may end in the middle of a sample."""

    def __init__(self, encoding: str = PCM) -> None:
        self._encoding, self._rest = encoding, b""

    def read(self, text: str) -> Samples:
        data = self._rest + _unpack(text)
        if self._encoding in G711:
            return from_g711(data, G711[self._encoding])
        whole = len(data) - len(data) % 2
        self._rest = data[whole:]
        return from_pcm16(data[:whole])


def _unpack(text: str) -> bytes:
    try:
        return base64.b64decode(text, validate=True)
    except ValueError as error:
        raise InputError("audio must be base64 text") from error


def message_item(name: str, role: str, content: list[Json], status: str = "completed") -> Json:
    fields = {"type": "message", "role": role, "status": status, "content": content}
    return {"id": name, "object": "realtime.item", **fields}


def text_item(name: str, role: str, text: str) -> Json:
    kind = "output_text" if role == "assistant" else "input_text"
    return message_item(name, role, [{"type": kind, "text": text}])


def error_event(
    code: str, message: str, cause: str | None = None, kind: str = "invalid_request_error"
) -> str:
    """`cause` is the id of the client's event."""
    return encode("error", {"error": {"type": kind, "code": code, "message": message, "event_id": cause}})


def read_error(event: Json) -> tuple[str, str]:
    """The code, and the message or its stand-in. vLLM-Omni without duplex support sends them unnested."""
    error = event.get("error")
    fields = error if isinstance(error, dict) else {"code": event.get("code"), "message": error}
    said = fields.get("message") or fields.get("code") or fields.get("type") or "no reason given"
    return str(fields.get("code")), f"{redact(str(said)):.300}"


def cause_of(event: Json) -> object:
    """The id of the client's event that an error is about, if it says."""
    return error.get("event_id") if isinstance(error := event.get("error"), dict) else None


def status(end: End, cancelled_by: str) -> Json:
    """The fields of a response that say how it ended."""
    details: Json = {"type": STATUS[end.reason]}
    if end.reason == "invalid":
        details["error"] = {"type": "server_error", "code": "response_failed", "message": end.detail}
    elif end.reason != "finished":
        details["reason"] = "max_output_tokens" if end.reason == "limit" else cancelled_by
    return {"status": STATUS[end.reason], "status_details": details}


def read_status(response: Json) -> End:
    reason: Reason = next((r for r, name in STATUS.items() if name == response.get("status")), "finished")
    details = optional(response, "status_details", dict) or {}
    why = "" if reason == "finished" else optional(details, "reason", str) or ""
    if reason == "invalid" or why == "content_filter":
        return End("invalid", read_error({"error": details.get("error") or why})[1])
    return End(reason, why)
