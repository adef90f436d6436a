"""Who was audible when: the one value that a trace, a benchmark's play and a recorded call all become.

It knows nothing of events or models. Every figure of turn-taking is computed here, and nowhere else.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, TypeAlias

from toolkit.streams.player import PlayedChunk

Span: TypeAlias = tuple[float, float]  # from when to when, in seconds
Speaker: TypeAlias = Literal["user", "agent"]

# In seconds.
STOP_LIMIT = 1.0  # within which an interruption must stop a reply; a silence so long counts as a stop
TO_NOTICE, TO_STOP = 0.5, 1.2  # a stop may come so long after a sound's end, or after its onset


@dataclass(frozen=True)
class SpokenTurn:
    """One turn of the user's, or one reply of the agent's."""

    spans: Sequence[Span]  # when it was audible: at least one, in order, with its pauses between them
    underruns: Sequence[Span] = ()  # when its player stood empty
    words: str = ""

    @property
    def start(self) -> float:
        return self.spans[0][0]

    @property
    def end(self) -> float:
        return self.spans[-1][1]

    @property
    def voiced(self) -> float:
        return sum(end - start for start, end in self.spans)

    @property
    def pauses(self) -> list[Span]:
        return [(before[1], after[0]) for before, after in pairwise(self.spans)]


@dataclass(frozen=True)
class Exchange:
    """A turn of the user's, and every reply that became audible to it."""

    user: SpokenTurn | None  # None if nothing marks their speech
    replies: Sequence[SpokenTurn]

    @property
    def answer(self) -> SpokenTurn | None:
        """The first reply that began after the user had finished."""
        return next((reply for reply in self.replies if self.user and reply.start >= self.user.end), None)

    @property
    def premature(self) -> bool:
        return any(self.user and reply.start < self.user.end for reply in self.replies)

    @property
    def latency_ms(self) -> float | None:
        """A turn that was cut in on has none, so that cutting in cannot improve it."""
        return self.since_speech(self.answer.start) if self.answer and not self.premature else None

    @property
    def underruns(self) -> list[Span] | None:
        """Those of the replies that were audible after the user had finished, if any were."""
        heard = [reply for reply in self.replies if not self.user or reply.end > self.user.end]
        return [gap for reply in heard for gap in reply.underruns] if heard else None

    def since_speech(self, time: float | None) -> float | None:
        """Milliseconds from the end of the user's speech."""
        waited = latency(self.user.end if self.user else None, time)
        return waited and 1000 * waited


@dataclass(frozen=True)
class SpokenOverlap:
    """One side began while the other was speaking, or had only paused."""

    by: Speaker
    sound: SpokenTurn
    other: SpokenTurn
    kind: str = ""

    @property
    def aside(self) -> bool:
        """Whether it claims no turn."""
        return self.kind in ("backchannel", "noise")

    @property
    def stop_ms(self) -> float | None:
        """From its onset to the other's silence, unless they talked on."""
        stopped = self.other.end <= max(self.sound.end + TO_NOTICE, self.sound.start + TO_STOP)
        return 1000 * (self.other.end - self.sound.start) if stopped else None

    @property
    def both(self) -> list[Span]:
        """When both were audible."""
        shared = ((max(a, c), min(b, d)) for a, b in self.sound.spans for c, d in self.other.spans)
        return [(start, end) for start, end in shared if start < end]


def latency(speech_end: float | None, time: float | None) -> float | None:
    """Seconds from the end of speech to `time`. What came before it, or never came, has no latency."""
    return None if speech_end is None or time is None or time < speech_end else time - speech_end


def pair_turns(user: Sequence[SpokenTurn], agent: Sequence[SpokenTurn]) -> list[Exchange]:
    """Each turn of the user's, with the replies that began between its start and that of the next."""
    bounds = pairwise([*(turn.start for turn in user), math.inf])
    return [
        Exchange(turn, [reply for reply in agent if start <= reply.start < stop])
        for turn, (start, stop) in zip(user, bounds, strict=True)
    ]


def overlaps(
    user: Sequence[SpokenTurn], agent: Sequence[SpokenTurn], judge: Callable[[SpokenOverlap], str]
) -> list[SpokenOverlap]:
    """In order, each of the kind that `judge` names. To go on over an aside is no overlap."""
    said: list[tuple[SpokenTurn, Speaker]] = [(turn, "user") for turn in user]
    said += [(turn, "agent") for turn in agent]
    found, holder = [], None
    for turn, by in sorted(said, key=lambda each: each[0].start):
        if holder and turn.start < holder.end:
            found.append(overlap := SpokenOverlap(by, turn, holder, judge(SpokenOverlap(by, turn, holder))))
            if overlap.aside or turn.end <= holder.end:
                continue
        holder = turn
    return found


def silences(turns: Iterable[SpokenTurn]) -> list[Span]:
    """When none of them was audible, between the first and the last."""
    found, until = [], None
    for start, end in sorted(span for turn in turns for span in turn.spans):
        if until is not None and start > until:
            found.append((until, start))
        until = max(end, until or 0)
    return found


def first_silence(turns: Iterable[SpokenTurn], within: Span, seconds: float) -> float | None:
    """When one side first fell silent for so long."""
    since, until = within
    spans = [(start, end) for turn in turns for start, end in turn.spans if end > since]
    for start, end in [*spans, (until, until)]:
        if min(start, until) - since >= seconds:
            return since
        since = end
    return None


def played_reply(chunks: Sequence[PlayedChunk]) -> SpokenTurn | None:
    """What a player gave out of one reply, if any of it was audible."""
    spans = [(chunk.onset, chunk.end) for chunk in chunks if chunk.onset is not None]
    if not spans:
        return None
    return SpokenTurn(spans, [(a.end, b.start) for a, b in pairwise(chunks) if b.start > a.end > spans[0][0]])
