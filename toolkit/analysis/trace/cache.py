"""What each turn of a trace did to the KV cache."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from toolkit import events as ev
from toolkit.analysis.trace.replies import CandidateReply, sounds
from toolkit.events import Event

NOT_THE_USERS = ("template", "system", "assistant")  # kinds of token


@dataclass
class CacheUse:
    tokens: int = 0  # at the reply's end; 0 if the engine does not tell
    bytes: int = 0
    prefilled: int = 0
    evictions: int = 0
    recomputed: int = 0


def cache_use(turns: Mapping[int, Sequence[CandidateReply]]) -> dict[int, CacheUse]:
    uses, tokens, size, latest = {}, 0, 0, ev.CacheChange("append", 0, 0)
    for turn, candidates in turns.items():
        use = uses[turn] = CacheUse(tokens, size, _prefilled(candidates, latest))
        ended = False
        for event in (event for candidate in candidates for event in candidate.events):
            if isinstance(event, ev.CacheChange):
                latest, tokens, size = event, event.length, event.bytes
            elif isinstance(event, ev.Token) and event.length:
                tokens, size = event.length, event.bytes or size
            ended = isinstance(event, ev.End) or (ended and not isinstance(event, ev.Retract))
            if not ended:
                use.tokens, use.bytes = tokens, size
    _count_evictions((e for own in turns.values() for candidate in own for e in candidate.events), uses)
    return uses


def _prefilled(candidates: Sequence[CandidateReply], before: ev.CacheChange) -> int:
    """The user's tokens that were cached while they spoke, less those that the reply had to rewind."""
    history, prefilled, listening = _users(before), 0, False
    for candidate in candidates:
        answering = False
        for event in candidate.events:
            listening = listening or isinstance(event, ev.Speech) or bool(sounds("user", [event]))
            answering = answering or isinstance(event, ev.TurnEnd)
            if answering and isinstance(event, ev.Token | ev.Frames | ev.End):
                break
            if not isinstance(event, ev.CacheChange):
                continue
            earlier_reply = event.counts.get("assistant", 0) > before.counts.get("assistant", 0)
            if not listening or _users(event) < history or (earlier_reply and not answering):
                history, prefilled = _users(event), 0
            elif not answering and _users(event) > _users(before):
                prefilled = _users(event) - history
            prefilled, before = min(prefilled, _users(event) - history), event
    return prefilled


def _users(change: ev.CacheChange) -> int:
    return change.length - sum(change.counts.get(kind, 0) for kind in NOT_THE_USERS)


def _count_evictions(events: Iterable[Event], uses: Mapping[int, CacheUse]) -> None:
    """What stays of the history is cached again, up to the next words, unless that was done in idle time."""
    forgot = prepared = False
    refilling: CacheUse | None = None
    for event in events:
        match event:
            case ev.Forgotten():
                forgot = True
            case ev.Step(name="eviction"):
                prepared = True
            case ev.CacheChange(action="evict"):
                use = uses[event.turn]
                use.evictions += 1
                use.recomputed += event.length if prepared else 0
                refilling, forgot, prepared = use if forgot else None, False, False
            case ev.CacheChange(action="append") if refilling:
                refilling.recomputed += event.tokens
            case ev.Transcript() | ev.Token() | ev.TurnStart() | ev.TurnEnd():
                refilling = None
