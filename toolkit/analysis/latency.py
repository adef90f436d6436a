"""Where each turn's time and cache went. The figures are defined in docs/metrics.md."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from statistics import fmean, median

from toolkit import events as ev
from toolkit.analysis.names import STAGE_NAMES
from toolkit.analysis.trace.records import Outline
from toolkit.analysis.trace.replies import CandidateReply, candidates_by_turn, first, only, sounds
from toolkit.events import Event

STAGES = tuple(STAGE_NAMES)


@dataclass(frozen=True)
class TurnFigures:
    """One turn. Times count from the end of the user's speech, and are None for what did not follow it.

    Counts are None for an engine that does not report its tokens or its cache.
    """

    turn: int
    transcript: str
    reply: str  # as generated
    unheard: str  # the end of the reply that an interruption cut off
    reason: str | None  # None while the reply is still being made
    latency_ms: float | None  # to the first audible sample at the player
    stages: Mapping[str, float]  # ms in those `STAGES` that the engine showed, adding up to `latency_ms`
    first_token_ms: float | None
    first_audio_ms: float | None  # to the first chunk made, audible or not
    premature: bool  # a reply was audible before the user had finished
    interrupted: bool
    underruns: int
    underrun_ms: float
    tokens: int | None
    token_gap_ms: float | None  # the median of `token_gaps_ms`
    token_gaps_ms: tuple[float, ...]
    real_time_factor: float | None  # the reply's compute over its audio
    user_seconds: float
    reply_seconds: float
    prefilled_tokens: int | None  # cached while the user spoke, and still there for the reply
    retractions: int
    wasted_tokens: int | None  # generated for replies that were retracted
    wasted_ms: float  # compute spent on them
    context_tokens: int | None  # in the cache at the reply's end
    context_bytes: int | None


def turn_figures(events: Iterable[Event]) -> list[TurnFigures]:
    """The figures of each turn that was closed or answered. One that held only noise has empty texts."""
    figures: list[TurnFigures] = []
    cache = 0, 0
    for turn, candidates in candidates_by_turn(events).items():
        everything = [event for candidate in candidates for event in candidate.events]
        closed = any(isinstance(event, ev.TurnEnd | ev.Text | ev.End) for event in everything)
        if closed or candidates[-1].chunks:
            figures.append(_figures(turn, candidates, everything, cache))
        cache = _cache_after(everything, cache)
    return figures


def mean_stages(turns: Iterable[Mapping[str, float] | None]) -> dict[str, float]:
    """Over the turns that were heard. Means add up to the mean latency, as medians would not."""
    heard = [stages for stages in turns if stages]
    shown = [name for name in STAGES if any(name in stages for stages in heard)]
    return {name: fmean(stages.get(name, 0.0) for stages in heard) for name in shown}


def latency(speech_end: float | None, time: float | None) -> float | None:
    """Seconds from the end of speech to `time`. What came before it, or never came, has no latency."""
    return None if speech_end is None or time is None or time < speech_end else time - speech_end


def speech_end(candidate: CandidateReply) -> float | None:
    """The clock time that latency counts from. A duplex model's turn has one only with `Speech` events."""
    if closed := first(ev.TurnEnd, candidate.events):
        marks = list(only(ev.Speech, takewhile(lambda event: event is not closed, candidate.events)))
        return min(marks[-1].at, closed.time) if marks and not marks[-1].active else closed.time
    mark = _speech_at_onset(candidate)
    return mark.at if mark and not mark.active else None


def stage_times(candidate: CandidateReply) -> dict[str, tuple[float, float]]:
    """When each stage began and ended. One whose end the engine does not show is part of the next."""
    start, onset = speech_end(candidate), candidate.onset
    if start is None or onset is None or onset < start:
        return {}
    stages = {}
    for name, milestone in (_milestones(candidate) | {"lead_in": onset}).items():
        stages[name] = start, (start := min(max(milestone, start), onset))
    return stages


def _milestones(candidate: CandidateReply) -> dict[str, float]:
    """When each stage ended, in their order. A tool runs only once its reply has been released."""
    reply, release = candidate.reply, first(ev.Release, candidate.events)
    frames, audio = first(ev.Frames, reply), first(Outline, sounds("reply", reply))
    results = [result for result in only(ev.ToolResult, reply) if audio and result.time <= audio.time]
    ends: dict[str, Event | None] = {
        "detect": first(ev.TurnEnd, reply),
        "transcribe": next((event for event in only(ev.Transcript, reply) if event.final), None),
        "prompt": first(ev.Token, reply) or first(ev.Text, reply),
    }
    if results:
        ends |= {"prompt": first(ev.ToolCall, reply), "patience": release, "tool": results[-1]}
    if frames:
        ends |= {
            "phrase": replace(frames, time=frames.time - frames.duration),
            "voice": frames,
            "codec": audio,
        }
    else:
        ends["voice"] = audio
    return {name: event.time for name, event in (ends | {"patience": release}).items() if event}


def _speech_at_onset(candidate: CandidateReply) -> ev.Speech | None:
    onset = candidate.onset
    marks = [mark for mark in only(ev.Speech, candidate.events) if onset is None or mark.at <= onset]
    return max(reversed(marks), key=lambda mark: mark.at, default=None)


def _figures(
    turn: int, candidates: list[CandidateReply], events: list[Event], cache: tuple[int, int]
) -> TurnFigures:
    *retracted, candidate = candidates
    reply, start, onset = candidate.reply, speech_end(candidate), candidate.onset
    tokens, audio, end = list(only(ev.Token, reply)), sounds("reply", reply), first(ev.End, reply)
    gaps = tuple(1000 * (b.time - a.time) for a, b in pairwise(tokens))
    seconds = sum(chunk.seconds for chunk in audio)
    finals = [event.text for event in only(ev.Transcript, candidate.events) if event.final]
    cuts = list(only(ev.Interrupt, candidate.events))
    wasted = [event for earlier in retracted for event in earlier.reply]
    token = first(ev.Token, reply) or first(ev.Text, reply)
    context = _cache_after([*takewhile(lambda event: event is not end, events)], cache)
    counted = bool(first(ev.Token, events)) or not (token or audio)  # a server may send only text and sound
    timed = seconds and (tokens or first(ev.Frames, reply))  # else its steps only fetched others' work

    def since_speech(time: float | None) -> float | None:
        return None if (waited := latency(start, time)) is None else 1000 * waited

    return TurnFigures(
        turn=turn,
        transcript=finals[-1] if finals else "",
        reply="".join(event.text for event in only(ev.Text, reply)),
        unheard=cuts[-1].unheard if cuts else "",
        reason=end.reason if end else None if first(ev.TurnEnd, reply) or not retracted else "cancelled",
        latency_ms=since_speech(onset),
        stages={name: 1000 * (b - a) for name, (a, b) in stage_times(candidate).items()},
        first_token_ms=since_speech(token.time if token else None),
        first_audio_ms=since_speech(audio[0].time if audio else None),
        premature=any(earlier.onset is not None for earlier in retracted) or _talked_over(candidate),
        interrupted=bool(cuts),
        underruns=len(candidate.underruns),
        underrun_ms=1000.0 * sum(stop - empty for empty, stop in candidate.underruns),
        tokens=len(tokens) if counted else None,
        token_gap_ms=median(gaps) if gaps else None,
        token_gaps_ms=gaps,
        real_time_factor=sum(event.duration for event in reply) / seconds if timed else None,
        user_seconds=float(sum(chunk.seconds for chunk in sounds("user", events))),
        reply_seconds=float(seconds),
        prefilled_tokens=_prefilled(events, first(ev.TurnEnd, reply)) if context[0] else None,
        retractions=len(retracted),
        wasted_tokens=len(list(only(ev.Token, wasted))) if counted else None,
        wasted_ms=1000.0 * sum(event.duration for event in wasted),
        context_tokens=context[0] or None,
        context_bytes=context[1] or None,
    )


def _talked_over(candidate: CandidateReply) -> bool:
    """Whether a duplex model became audible while the user was speaking."""
    if (onset := candidate.onset) is None:
        return False
    if (start := speech_end(candidate)) is not None:
        return onset < start
    mark = _speech_at_onset(candidate)
    return bool(mark and mark.active)


def _prefilled(events: Sequence[Event], closed: Event | None) -> int:
    """Growth of the cache from the user's first audio to `closed`, less what the reply had to rewind."""
    heard = sounds("user", events)[:1]
    floor, length, listening, answering = None, 0, False, False
    for event in events:
        listening = listening or any(event is sound for sound in heard)
        answering = answering or event is closed
        if answering and isinstance(event, ev.Token | ev.Frames | ev.End):
            break
        if not (listening and isinstance(event, ev.CacheChange)):
            continue
        if answering:
            length = min(length, event.length)
        else:
            base = event.length - (event.tokens if event.action == "append" else 0)
            floor, length = base if floor is None else min(floor, base), event.length
    return 0 if floor is None else max(0, length - floor)


def _cache_after(events: Iterable[Event], cache: tuple[int, int]) -> tuple[int, int]:
    """The cache's tokens and bytes. A `Token` of a model that does not know them has zeros."""
    length, size = cache
    for event in events:
        if isinstance(event, ev.CacheChange):
            length, size = event.length, event.bytes
        elif isinstance(event, ev.Token) and event.length:
            length, size = event.length, event.bytes or size
    return length, size
