"""The trace file's records: one JSON object a line, a header and then an event each."""

from __future__ import annotations

import base64
import functools
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np

from toolkit import events as ev
from toolkit.errors import InputError, require
from toolkit.events import Event, Word
from toolkit.redaction import public, redact
from toolkit.streams.audio import check_rate, from_pcm16, to_pcm16
from toolkit.streams.player import first_audible

FORMAT, VERSION = "speech-toolkit-trace", 1
MAX_NUMBER = 1e15  # no time or count comes near it, and sums of such numbers stay finite


@dataclass(frozen=True)
class Outline(Event):
    """What is kept of `UserAudio` or `Audio` in a trace without sound: enough for every figure."""

    kind = "outline"
    side: Literal["user", "reply"]
    length: int  # samples
    rate: int
    peak: float
    onset: int | None  # the first audible sample

    @property
    def seconds(self) -> float:
        return self.length / self.rate


@dataclass(frozen=True)
class Configured(Event):
    """The session's settings changed to these, given as JSON."""

    kind = "configured"
    settings: str


@dataclass(frozen=True)
class Audible(Event):
    """A turn of the user's, or a reply, as a benchmark's listener knew it. It holds a `SpokenTurn`."""

    kind = "audible"
    side: Literal["user", "reply"]
    spans: tuple[tuple[float, float], ...]
    underruns: tuple[tuple[float, float], ...] = ()


KINDS: dict[str, type[Event]] = {
    cls.kind: cls for cls in Event.__subclasses__() if cls.__module__ in (ev.__name__, __name__)
}


def outline(event: ev.UserAudio | ev.Audio) -> Outline:
    peak = float(np.abs(event.samples).max(initial=0))
    return Outline(
        "user" if isinstance(event, ev.UserAudio) else "reply",
        len(event.samples),
        event.rate,
        round(peak, 5) if peak < MAX_NUMBER else 1.0,
        first_audible(event.samples),
        time=event.time,
        duration=event.duration,
        turn=event.turn,
    )


def lighten(event: Event, audio: bool) -> Event:
    """The event as a trace keeps it: no secrets, frames only counted, and sound outlined unless `audio`."""
    if isinstance(event, ev.UserAudio | ev.Audio):
        return event if audio else outline(event)
    if isinstance(event, ev.Frames):
        return replace(event, frames=np.empty((len(event.frames), 0)))
    if isinstance(event, ev.Transcript) and event.audio is not None:
        return replace(event, audio=None, embedding=None)
    if isinstance(event, ev.End):
        return replace(event, detail=redact(event.detail))
    if isinstance(event, ev.Notice):
        return replace(event, message=redact(event.message))
    if isinstance(event, ev.ToolResult):
        return replace(event, output=redact(event.output))
    if isinstance(event, ev.VoiceChange):
        return replace(event, voice=public(event.voice))
    return event


def encode_header(meta: Mapping[str, Any]) -> bytes:
    return _line({"format": FORMAT, "version": VERSION, "meta": without_secrets(meta)})


def decode_header(line: bytes) -> dict[str, Any]:
    try:
        header = _object(line)
    except InputError:
        header = {}
    require(header.get("format") == FORMAT, "it is not a trace or a results file")
    version = header.get("version")
    require(version == VERSION, f"it has version {version!r:.20}, and this toolkit reads version {VERSION}")
    require(isinstance(header.get("meta"), dict), "its header has no meta")
    return without_secrets(header["meta"])


def without_secrets(facts: Mapping[str, Any]) -> dict[str, Any]:
    """A copy with no password or key. The settings are the user's own words, and stay."""
    others = public(json.loads(_line({**facts, "settings": None})))
    return {name: value if name == "settings" else others[str(name)] for name, value in facts.items()}


def to_record(event: Event) -> dict[str, Any]:
    """An event's fields as plain values, with each array replaced by its length."""
    if type(event) is not KINDS.get(kind := getattr(event, "kind", type(event).__name__)):
        event = ev.Step(kind, time=event.time, duration=event.duration, turn=event.turn)
    record = {"kind": event.kind, **vars(event)}
    record.pop("audio", None)
    record.pop("embedding", None)
    for name in record.keys() & {"samples", "frames"}:
        record[name] = len(record[name])
    return record


def encode(event: Event) -> bytes:
    """One line. An event of a kind that the toolkit does not define is stored as a `Step` of that name."""
    record = to_record(event)
    if isinstance(event, ev.UserAudio | ev.Audio):
        record["samples"] = base64.b64encode(to_pcm16(np.nan_to_num(event.samples))).decode()
    return _line(record)


def decode(line: bytes) -> Event:
    """The event in one line, with every field checked. An unknown kind becomes a `Step` of that name."""
    record = _object(line)
    kind = record.get("kind")
    if not isinstance(kind, str):
        raise InputError("the record has no kind")
    if kind not in KINDS:
        kind, record = "step", {**record, "name": kind}
    values = {}
    for name, read in _readers(kind).items():
        if name in record:
            try:
                values[name] = read(record[name])
            except (TypeError, ValueError, LookupError) as error:
                raise InputError(f"the {name} of this {kind} record is not valid") from error
    try:
        return KINDS[kind](**values)
    except TypeError as error:
        raise InputError(f"this {kind} record lacks a field") from error


def _line(record: Mapping[str, Any]) -> bytes:
    return json.dumps(record, separators=(",", ":"), default=_plain).encode() + b"\n"


def _plain(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    return dict(value) if isinstance(value, Mapping) else str(value)


def _object(line: bytes) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError("it is not JSON") from error
    if not isinstance(record, dict):
        raise InputError("it is not a JSON object")
    return record


@functools.cache
def _readers(kind: str) -> dict[str, Callable[[Any], Any]]:
    special: dict[str, Callable[[Any], Any]] = {
        "samples": lambda text: from_pcm16(base64.b64decode(text, validate=True)),
        "frames": lambda count: np.empty((_count(count), 0)),
        "counts": lambda counts: {_text(name): _count(n) for name, n in dict(counts).items()},
        "evidence": lambda given: {_text(k): float(v) for k, v in dict(given).items() if abs(v) < MAX_NUMBER},
        "id": lambda token: int(_number(token)),
        "rate": check_rate,
        "spans": lambda spans: _spans([spans[0], *spans[1:]]),
        "underruns": _spans,
    }
    hints = get_type_hints(KINDS[kind], localns={"Samples": object, "FrameArray": object})
    return {
        name: special.get(name) or _reader(hint)
        for name, hint in hints.items()
        if name not in ("kind", "audio", "embedding")
    }


def _reader(hint: Any) -> Callable[[Any], Any]:
    if hint == tuple[Word, ...]:
        return lambda words: tuple(Word(*(int(_number(n)) for n in word)) for word in words)
    if hint is bool or get_origin(hint) is Literal:
        return functools.partial(_choice, get_args(hint) or (True, False))
    if type(None) in get_args(hint):
        read = _reader(get_args(hint)[0])
        return lambda value: None if value is None else read(value)
    plain: dict[type, Callable[[Any], Any]] = {int: _count, float: _number, str: _text}
    return plain[hint]


def _spans(spans: Any) -> tuple[tuple[float, float], ...]:
    return tuple((_number(start), _number(end)) for start, end in spans)


def _number(value: Any) -> float:
    if type(value) not in (int, float) or not abs(value) < MAX_NUMBER:
        raise ValueError
    return float(value)


def _count(value: Any) -> int:
    if type(value) is not int or not 0 <= value < MAX_NUMBER:
        raise ValueError
    return value


def _text(value: Any) -> str:
    return str.encode(value, errors="replace").decode()


def _choice(choices: tuple[Any, ...], value: Any) -> Any:
    return choices[choices.index(value)]
