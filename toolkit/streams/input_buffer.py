"""Packets of any size in, whole model units out, in steps that can be taken back."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from toolkit.errors import StateError, require
from toolkit.events import Samples
from toolkit.streams.audio import check_rate, to_mono
from toolkit.streams.sample_log import FORCE_LISTEN, SPEECH, SampleLog
from toolkit.wire.packets import decode_packet

Take: TypeAlias = Literal["units", "flush", "turn"]

MAX_RESERVATIONS = 1024  # open at once


@dataclass(frozen=True, eq=False)
class Unit:
    """One model step of audio. A flag is set if any of its samples had it."""

    samples: Samples = field(repr=False)
    is_speech: bool
    force_listen: bool
    padding: int = 0  # samples of silence added at the end
    video: object | None = None
    final: bool = False  # the last of its turn


@dataclass(frozen=True, eq=False)
class Reservation:
    """What one operation took from the buffer."""

    operation: Hashable
    units: tuple[Unit, ...]
    final: bool = False  # it ends a turn with speech, even if no unit was left to carry the mark
    dropped: int = 0  # samples of a turn without speech


class _Cursor(NamedTuple):
    position: int = 0  # samples since the buffer was cleared
    turn_start: int = 0


class InputBuffer:
    """Regroups audio into units of `unit_samples` at `rate`, for use from one thread at a time.

    `add` stores audio; `reserve` hands out units; `commit` forgets them, and `rollback` puts them back.
    `append`, `flush` and `end_turn` do all that in one call. A call that raises changes nothing.

    Audio past `max_seconds` not yet committed is refused. Past `max_video` waiting camera frames the
    oldest goes, and is counted in `dropped_video`.
    """

    def __init__(
        self, unit_samples: int, rate: int = 16_000, max_seconds: float = 300, max_video: int = 8
    ) -> None:
        self.unit_samples, self.rate = unit_samples, check_rate(rate)
        whole = isinstance(unit_samples, int) and unit_samples > 0
        require(whole, f"unit_samples must be a whole number of at least 1, not {unit_samples!r}.")
        require(max_seconds * rate >= unit_samples, "max_seconds must leave room for one unit.")
        require(max_video >= 0, "max_video cannot be negative.")
        self.max_seconds, self.max_video = max_seconds, max_video
        self.dropped_video = 0
        self.clear()

    def clear(self) -> None:
        """Drop all audio and video, and void every reservation."""
        self._log = SampleLog(self.rate)  # its start is the committed cursor
        self._reserved = _Cursor()
        self._open: dict[Hashable, tuple[Reservation, _Cursor, _Cursor]] = {}  # with its start and end
        self._video: deque[object] = deque()

    @property
    def pending(self) -> int:
        """Samples that are ready and not reserved."""
        return self._log.end - self._reserved.position

    @property
    def pending_video(self) -> int:
        """Camera frames that wait for a unit."""
        return len(self._video)

    def add(
        self,
        pcm: object,
        rate: int,
        *,
        is_speech: bool = True,
        force_listen: bool = False,
        video: Iterable[object] = (),
    ) -> None:
        """Store samples, or base64 `pcm_f32le` text, at any rate, with any camera frames. Emit nothing."""
        rate = check_rate(rate)
        samples = decode_packet(pcm) if isinstance(pcm, str) else to_mono(pcm)
        require(not isinstance(video, str | bytes), "video must be a list of frames, not one frame.")
        frames = [frame for frame in video if frame is not None]
        fits = self._log.seconds + len(samples) / rate <= self.max_seconds + 0.5 / self.rate
        require(fits, f"The input buffer is full: at most {self.max_seconds:g} s of audio may wait.")
        self._log.add(samples, rate, SPEECH * bool(is_speech) | FORCE_LISTEN * bool(force_listen))
        self._video.extend(frames)
        self._bound_video()

    def clear_force_listen(self) -> None:
        """Take `force_listen` off all stored audio, including any that a rollback brings back."""
        self._log.unset(FORCE_LISTEN)

    def reserve(self, operation: Hashable, take: Take = "units", max_units: int | None = None) -> Reservation:
        """Set aside all whole units, or up to `max_units` of them, under an id of the caller's choice.

        `"flush"` also takes the remainder, padded with silence. `"turn"` does so and marks the last unit
        final, but drops the audio if the turn had no speech. Both empty the resampler, for good.
        """
        require(take in ("units", "flush", "turn"), f"take must be 'units', 'flush' or 'turn', not {take!r}.")
        require(
            max_units is None or (take == "units" and max_units > 0), "max_units is 1 or more, with 'units'."
        )
        if operation in self._open:
            raise StateError(f"Operation {operation!r} is already reserved.")
        if len(self._open) >= MAX_RESERVATIONS:
            raise StateError(f"{MAX_RESERVATIONS} reservations are open: commit or roll back first.")
        if take != "units":
            self._log.drain()
        start = self._reserved
        end = self._log.end - (self.pending % self.unit_samples if take == "units" else 0)
        if max_units:
            end = min(end, start.position + max_units * self.unit_samples)
        if take == "turn" and self._log.speech_end <= start.turn_start:
            reservation = Reservation(operation, (), dropped=end - start.position)
        else:
            units = [self._unit(position) for position in range(start.position, end, self.unit_samples)]
            if units and take == "turn":
                units[-1] = replace(units[-1], final=True)
            reservation = Reservation(operation, tuple(units), final=take == "turn")
        self._reserved = _Cursor(end, end if take == "turn" else start.turn_start)
        self._open[operation] = reservation, start, self._reserved
        return reservation

    def commit(self, operation: Hashable) -> None:
        """Make the oldest open reservation permanent."""
        self._check_open(operation)
        if operation != (oldest := next(iter(self._open))):
            raise StateError(f"Commits go in order: operation {oldest!r} comes before {operation!r}.")
        _, _, end = self._open.pop(operation)
        self._log.forget(end.position)

    def rollback(self, operation: Hashable) -> None:
        """Put back the audio, flags and video of this reservation and of all later ones."""
        self._check_open(operation)
        while operation in self._open:
            reservation, self._reserved, _ = self._open.popitem()[1]
            self._video.extendleft(unit.video for unit in reservation.units[::-1] if unit.video is not None)
        self._bound_video()

    def append(
        self,
        pcm: object,
        rate: int,
        *,
        is_speech: bool = True,
        force_listen: bool = False,
        video: Iterable[object] = (),
    ) -> list[Unit]:
        """`add`, then take all whole units."""
        self._check_settled()
        self.add(pcm, rate, is_speech=is_speech, force_listen=force_listen, video=video)
        return list(self._take("units").units)

    def flush(self) -> list[Unit]:
        """Take everything, padded with silence. The turn goes on."""
        return list(self._take("flush").units)

    def end_turn(self) -> Reservation:
        """Take the rest of the turn, and commit it."""
        return self._take("turn")

    def _take(self, take: Take) -> Reservation:
        self._check_settled()
        reservation = self.reserve(None, take)
        self.commit(None)
        return reservation

    def _unit(self, position: int) -> Unit:
        samples, flags = self._log.read(position, self.unit_samples)
        padding = self.unit_samples - len(samples)
        video = self._video.popleft() if self._video else None
        padded = np.concatenate([samples, np.zeros(padding, np.float32)])
        return Unit(padded, bool(flags & SPEECH), bool(flags & FORCE_LISTEN), padding, video)

    def _bound_video(self) -> None:
        while len(self._video) > self.max_video:
            self._video.popleft()
            self.dropped_video += 1

    def _check_open(self, operation: Hashable) -> None:
        if operation not in self._open:
            raise StateError(f"Operation {operation!r} is unknown, committed, rolled back or cleared.")

    def _check_settled(self) -> None:
        if self._open:
            raise StateError(f"Commit or roll back operation {next(iter(self._open))!r} first.")
