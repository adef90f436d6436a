"""Who was audible when: the one value that a trace, a benchmark's play and a recorded call all become.

It knows nothing of events or models. Every figure of turn-taking is computed here, and nowhere else.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

from toolkit.streams.player import PlayedChunk

Span: TypeAlias = tuple[float, float]  # from when to when, in seconds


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
