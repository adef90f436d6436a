"""What a benchmark plays, with its labels."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from toolkit.errors import InputError, require
from toolkit.events import Samples
from toolkit.generation.message import check_text
from toolkit.io.audio_files import read_audio
from toolkit.io.output import one_line
from toolkit.io.typed_text import field_name

KINDS = ("backchannel", "interruption", "noise")
ORIGINS = {"call": ("call", "call_id"), "speaker": ("speaker", "speaker_id", "client_id")}
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")  # in place of a number or a label
END_SLACK = 0.1  # seconds; decoders of lossy files differ on their length


class LabelledTurn(NamedTuple):
    """One of the caller's turns in a recorded call."""

    start: float
    end: float
    text: str
    answered_at: float | None  # when the real agent began to answer, if it did


@dataclass(frozen=True)
class Clip:
    """A user's turn, a sound over a reply, a whole call or a goal. Times are seconds into its sound."""

    name: str  # results know the clip by this
    path: Path | None  # without one, a voice speaks `text`
    text: str | None = None  # what is said
    speech_end: float | None = None
    conversation: str | None = None  # clips that share it are played in order into one conversation
    expect: tuple[str, ...] = ()  # a right reply contains one of these
    kind: str | None = None  # one of KINDS, for a sound made over a reply
    onset: float | None = None  # when that sound begins or, after an earlier question, the turn
    until: float | None = None  # and ends
    language: str | None = None
    offset: float = 0.0  # where in the file the clip begins
    duration: float | None = None
    channel: int | None = None  # from 0; without one, the channels are mixed
    turns: tuple[LabelledTurn, ...] = ()  # of a call, whose caller is on `channel`
    agent: Path | None = None  # the other side of a call that has a file for each
    output: Path | None = None  # where Full-Duplex-Bench looks for the system's side
    row: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)  # as the manifest has it
    line: int | None = field(default=None, compare=False, repr=False)  # and where
    expect_calls: Sequence[Mapping[str, Any]] | None = field(default=None, hash=False)  # empty means no call
    typed: bool = False  # `text` is sent as a message
    goal: str | None = None  # of a simulated caller, who holds a whole conversation and opens with any `text`
    facts: str | None = None  # that the caller knows
    script: tuple[str, ...] = ()  # what such a caller said, to be said again
    repeat: int = 0  # in which it did, since that chose the noise

    def __post_init__(self) -> None:
        require(self.path or self.text or self.goal, "there is no path under 'audio', and no 'text' to speak")
        require(not (self.path and self.goal), "a goal is played by a simulated caller, and takes no audio")
        if self.expect_calls is not None:
            require(not (self.kind or self.turns), "an overlap or a recorded call takes no expect_calls")
            _check_calls(self.expect_calls)
        texts = (self.name, self.text, self.conversation, self.language, self.goal, self.facts)
        for text in (*texts, *self.expect, *self.script):
            check_text(text or "", "text")
        for name in ("speech_end", "onset", "offset", "channel", "repeat"):
            require((getattr(self, name) or 0) >= 0, f"{name} must be 0 or more, not {getattr(self, name)}")
        require(self.duration is None or self.duration > 0, f"duration must be above 0, not {self.duration}")
        require(self.until is None or self.until > (self.onset or 0), "until must be later than onset")
        require(self.kind in (None, *KINDS), f"kind must be one of {', '.join(KINDS)}, not {self.kind!r:.40}")

    @property
    def labels(self) -> tuple[object, ...]:
        """All that a play's figures depend on, beside the sound. Labels that are not set add nothing."""
        names = ("conversation", "expect", "kind", "onset", "until", "turns")
        given = [(name, value) for name in names if (value := getattr(self, name)) not in (None, ())]
        given += [(n, v) for n in ("typed", "goal", "facts", "script", "repeat") if (v := getattr(self, n))]
        if self.expect_calls is not None:
            given.append(("expect_calls", json.dumps(self.expect_calls, sort_keys=True)))
        return (self.text, self.speech_end, *given)

    @property
    def expects(self) -> bool:
        return bool(self.expect) or self.expect_calls is not None

    @property
    def place(self) -> str:
        """Its row, for a message."""
        return f"line {self.line}" if self.line else one_line(self.name)

    @property
    def origin(self) -> dict[str, str]:
        """The `call` and the `speaker` that its row names. Clips that share one are not independent."""
        cells = {field_name(name): str(cell).strip() for name, cell in self.row.items() if cell is not None}
        found = {key: next(filter(None, map(cells.get, names)), "") for key, names in ORIGINS.items()}
        return {key: value for key, value in found.items() if value.lower() not in MISSING}

    def read(self) -> tuple[Samples, int]:
        """The clip's own channel and stretch of its file, and the rate."""
        if self.path is None:
            raise InputError(f"{one_line(self.name)} has text and no audio, so a voice must speak it.")
        stop = self.offset + (self.duration or math.inf)
        if self.offset:
            samples, rate = read_audio(self.path, self.channel, self.offset, stop)
            end = self.offset + len(samples) / rate
            require(
                not self.duration or stop <= end + END_SLACK,
                f"{one_line(self.path)} lasts {end:.2f} s, too little for that offset and duration.",
            )
        else:  # a whole file's duration is often rounded, so see whether the file ends about there
            samples, rate = read_audio(self.path, self.channel, stop=stop + 2 * END_SLACK)
            samples = samples[: round(stop * rate)] if len(samples) / rate > stop + END_SLACK else samples
        seconds, last_turn = len(samples) / rate, self.turns[-1].start if self.turns else None
        for label, time in (("speech_end", self.speech_end), ("onset", self.onset), ("last turn", last_turn)):
            require(
                (time or 0) <= seconds + END_SLACK,
                f"{one_line(self.name)} lasts {seconds:.2f} s, but its {label} is {time} s.",
            )
        return samples, rate


def _check_calls(calls: object) -> None:
    form = 'expect_calls must be a list such as [{"name": "reserve", "arguments": {"day": "Friday"}}], or []'
    if not isinstance(calls, list | tuple):
        raise InputError(f"{form}, not {calls!r:.60}")
    for call in calls:
        require(
            isinstance(call, dict)
            and set(call) <= {"name", "arguments", "optional"}
            and isinstance(call.get("name"), str)
            and isinstance(call.get("arguments", {}), dict)
            and isinstance(call.get("optional", False), bool),
            f"{form}; it holds {call!r:.80}",
        )
    try:
        json.dumps(calls, allow_nan=False, sort_keys=True)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"expect_calls may hold only what JSON can: {error}") from error
