"""A trace's replies, and when each sounded at a player with no buffer of its own."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, takewhile
from typing import TypeVar

import numpy as np

from toolkit import events as ev
from toolkit.analysis.exchanges import Span, SpokenTurn, played_reply
from toolkit.analysis.trace.records import Outline, outline
from toolkit.events import Event, Samples
from toolkit.streams.audio import resample
from toolkit.streams.player import PlayedChunk, Player

Kind = TypeVar("Kind", bound=Event)


@dataclass(frozen=True)
class CandidateReply:
    """A turn's events up to a `Retract`, or those after the last one. Sound is given as `Outline`.

    The second hearing of a pause begins with the marks of the speech before it.
    """

    events: Sequence[Event]
    chunks: Sequence[PlayedChunk]  # what was played of it
    spoken: SpokenTurn | None  # and what of that was audible

    @classmethod
    def of(cls, events: Sequence[Event]) -> CandidateReply:
        chunks = _play(events).chunks
        return cls(events, chunks, played_reply(chunks))

    @property
    def retracted(self) -> bool:
        return bool(self.events) and isinstance(self.events[-1], ev.Retract)

    @property
    def underruns(self) -> Sequence[Span]:
        return self.spoken.underruns if self.spoken else ()

    @property
    def transcript(self) -> str:
        return next((event.text for event in only(ev.Transcript, reversed(self.events)) if event.final), "")

    @property
    def user(self) -> SpokenTurn | None:
        """The speech that it answers. That ends at its last mark, or else where the turn was closed."""
        if closed := first(ev.TurnEnd, self.events):
            marks = list(only(ev.Speech, takewhile(lambda event: event is not closed, self.events)))
            end = min(marks[-1].at, closed.time) if marks and not marks[-1].active else closed.time
        else:  # a duplex model may begin while the user is speaking, and then they never finished
            onset = self.spoken.start if self.spoken else math.inf
            marks = sorted((m for m in only(ev.Speech, self.events) if m.at <= onset), key=lambda m: m.at)
            if not marks:
                return None
            end = math.inf if marks[-1].active else marks[-1].at
        return SpokenTurn([(min(marks[0].at, end) if marks else end, end)])

    @property
    def reply(self) -> Sequence[Event]:
        """The events from `TurnEnd` to `End`. A duplex model's reply runs from the start."""
        kinds = [type(event) for event in self.events]
        start = kinds.index(ev.TurnEnd) if ev.TurnEnd in kinds else 0
        if ev.Text in kinds[:start] or sounds("reply", self.events[:start]):
            start = 0
        return self.events[start : kinds.index(ev.End, start) + 1 if ev.End in kinds[start:] else None]


def candidates_by_turn(events: Iterable[Event]) -> dict[int, list[CandidateReply]]:
    """Each turn's candidate replies. All but the last were retracted."""
    turns: dict[int, list[list[Event]]] = defaultdict(lambda: [[]])
    for event in events:
        candidates = turns[event.turn]
        kept = outline(event) if isinstance(event, ev.UserAudio | ev.Audio) else event
        if len(candidates) > 1 and not candidates[-1] and sounds("user", [kept]):  # and no speech has begun
            candidates[-1] += only(ev.Speech, candidates[-2])
        candidates[-1].append(kept)
        if isinstance(event, ev.Retract):
            candidates.append([])
    return {turn: [CandidateReply.of(part) for part in parts] for turn, parts in turns.items()}


def only(kind: type[Kind], events: Iterable[Event]) -> Iterator[Kind]:
    return (event for event in events if isinstance(event, kind))


def first(kind: type[Kind], events: Iterable[Event]) -> Kind | None:
    return next(only(kind, events), None)


def sounds(side: str, events: Iterable[Event]) -> list[Outline]:
    return [event for event in only(Outline, events) if event.side == side]


def join_sound(events: Iterable[Event], side: str) -> tuple[Samples, int]:
    """One side's audio, end to end at its lowest rate, without retracted replies."""
    pieces: list[ev.UserAudio | ev.Audio] = []
    for event in events:
        if isinstance(event, ev.UserAudio if side == "user" else ev.Audio):
            pieces.append(event)
        elif isinstance(event, ev.Retract) and side == "reply":
            while pieces and pieces[-1].turn == event.turn:
                pieces.pop()
    if not pieces:
        return np.zeros(0, np.float32), 16_000
    to, runs = min(piece.rate for piece in pieces), groupby(pieces, key=lambda piece: piece.rate)
    joined = [resample(np.concatenate([p.samples for p in run]), rate, to) for rate, run in runs]
    return np.concatenate(joined), to


def _play(events: Sequence[Event]) -> Player:
    player, release, rate = Player(), first(ev.Release, events), 1
    hands_free = any(mark.active for mark in only(ev.Speech, events))
    if hands_free and first(ev.TurnEnd, events) and not release:
        return player  # prepared on speculation, and never let out
    for event in events:
        if isinstance(event, Outline) and event.side == "reply":
            rate = event.rate
            player.send(event.length, rate, max(event.time, (release or event).time), event.onset)
        elif isinstance(event, ev.Interrupt):
            player.stop(_time_of(event.played / rate, player.chunks))
        elif isinstance(event, ev.Retract):
            player.stop(event.time)
    return player


def _time_of(seconds: float, chunks: Sequence[PlayedChunk]) -> float:
    """When the player had played `seconds` of audio."""
    for chunk in chunks:
        if seconds <= chunk.end - chunk.start:
            return chunk.start + seconds
        seconds -= chunk.end - chunk.start
    return math.inf
