"""Moshi's framing: binary messages whose first byte is the kind."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, TypeVar

from toolkit.errors import InputError, require

HANDSHAKE, AUDIO, TEXT, CONTROL, EVENT, ERROR = range(6)
GREETING = bytes(9)  # the kind, then two 32-bit versions
T = TypeVar("T", str, int, bool, dict[str, Any])
TYPE_NAMES = {str: "a string", int: "a whole number", bool: "true or false", dict: "an object"}


def pack(kind: int, payload: bytes | str) -> bytes:
    return bytes([kind]) + (payload.encode(errors="replace") if isinstance(payload, str) else payload)


def pack_event(name: str, fields: Mapping[str, Any] | None = None) -> bytes:
    return pack(EVENT, json.dumps({"type": name, **(fields or {})}))


def read_text(payload: bytes) -> str:
    try:
        return payload.decode()
    except UnicodeDecodeError as error:
        raise InputError("text must be UTF-8") from error


def read_event(payload: bytes) -> dict[str, Any]:
    try:
        event = json.loads(read_text(payload))
    except (ValueError, RecursionError) as error:
        raise InputError("an event must be a JSON object in UTF-8") from error
    require(isinstance(event, dict), "an event must be a JSON object in UTF-8")
    return dict(event)


def field(event: Mapping[str, Any], name: str, kind: type[T]) -> T:
    value: T = event.get(name)  # type: ignore[assignment]
    require(type(value) is kind, f"{name} must be {TYPE_NAMES[kind]}, not {value!r:.40}")
    return value
