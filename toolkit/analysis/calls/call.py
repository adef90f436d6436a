"""One recorded call: what each side said when, and its turns, overlaps and figures."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from toolkit.analysis.calls.floor import TalkSpurt, join, judge
from toolkit.analysis.calls.sides import CallAudio
from toolkit.analysis.exchanges import Exchange, Span, SpokenOverlap, overlaps, pair_turns, silences
from toolkit.languages import Language

# In seconds.
DEAD_AIR = 3.0  # a user who waits so long has not been answered
GAP = 0.6  # longer than a voice's usual pause between sentences
CUT = 0.05  # speech this near an end of the recording may reach beyond it


@dataclass(frozen=True, eq=False)
class RecordedCall:
    """Times are seconds into the recording."""

    name: str
    audio: CallAudio
    seconds: float
    user: list[TalkSpurt] = field(repr=False)
    agent: list[TalkSpurt] = field(repr=False)
    language: Language | None = field(default=None, repr=False)  # of its words, if it was transcribed

    @cached_property
    def overlaps(self) -> list[SpokenOverlap]:
        return overlaps(self.user, self.agent, partial(judge, language=self.language))

    @cached_property
    def exchanges(self) -> list[Exchange]:
        """A backchannel takes no turn, and neither does a user whom the agent talks through."""
        asides = {id(o.sound) for o in self.overlaps if o.aside or (o.by == "user" and o.stop_ms is None)}
        replies = [reply for reply in self.agent if id(reply) not in asides and reply.start > CUT]
        turns = join(
            (turn for turn in self.user if id(turn) not in asides),
            lambda a, b: (
                b.start - a.end < DEAD_AIR and not any(a.start <= r.start < b.start for r in replies)
            ),
        )
        return pair_turns(turns, replies)

    @cached_property
    def dead_air(self) -> list[Span]:
        return [(start, end) for start, end in silences([*self.user, *self.agent]) if end - start >= DEAD_AIR]

    @cached_property
    def gaps(self) -> list[Span]:
        """The silences inside the agent's speech."""
        own, shared = set(silences(self.agent)), silences([*self.user, *self.agent])
        return [gap for gap in shared if gap in own and GAP <= gap[1] - gap[0] < DEAD_AIR]

    def turn_rows(self) -> list[dict[str, Any]]:
        rows = []
        for number, exchange in enumerate(self.exchanges, 1):
            user, replies = exchange.user, exchange.replies
            assert user
            waited = replies or self.seconds - user.end >= DEAD_AIR
            rows.append({
                "call": self.name,
                "turn": number,
                "user_start": user.start,
                "user_end": user.end,
                "agent_start": replies[0].start if replies else None,
                "latency_ms": exchange.latency_ms,
                "premature": exchange.premature,
                "missed": not replies if waited else None,
                "transcript": user.words if self.language else None,
                "reply": " ".join(reply.words for reply in replies) if self.language else None,
            })  # fmt: skip
        return list(map(_rounded, rows))

    def overlap_rows(self) -> list[dict[str, Any]]:
        """Without one that began before the recording did."""
        return [
            _rounded({
                "call": self.name,
                "onset": overlap.sound.start,
                "by": overlap.by,
                "kind": overlap.kind,
                "stop_ms": overlap.stop_ms if overlap.other.end < self.seconds - CUT else None,
                "overlap_ms": 1000 * _total(overlap.both),
                "transcript": overlap.sound.words if self.language else None,
            })
            for overlap in self.overlaps
            if overlap.sound.start > CUT
        ]  # fmt: skip

    def totals(self) -> dict[str, Any]:
        row: dict[str, Any] = {
            "call": self.name,
            "seconds": self.seconds,
            "barge_ins": sum((o["by"], o["kind"]) == ("user", "interruption") for o in self.overlap_rows()),
            "dead_air_s": _total(self.dead_air),
            "agent_gaps": len(self.gaps),
            "agent_gap_s": _total(self.gaps),
        }
        for side, said in (("user", self.user), ("agent", self.agent)):
            row[f"{side}_talk_s"] = sum(each.voiced for each in said)
            if self.language and self.language.spaced and said:
                words = sum(len(each.words.split()) for each in said)
                row[f"{side}_wpm"] = 60 * words / sum(each.end - each.start for each in said)
        return _rounded(row)


def _total(spans: list[Span]) -> float:
    return sum(end - start for start, end in spans)


def _rounded(row: dict[str, Any]) -> dict[str, Any]:
    return {name: round(value, 3) if isinstance(value, float) else value for name, value in row.items()}
