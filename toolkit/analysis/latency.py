"""Each turn's figures, from the events of a trace. `figures.py` says what they mean."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from statistics import fmean, median
from typing import Any

from toolkit import events as ev
from toolkit.analysis.exchanges import Exchange, SpokenTurn, pair_turns
from toolkit.analysis.figures import FIGURES, STAGES
from toolkit.analysis.trace.cache import CacheUse, cache_use
from toolkit.analysis.trace.records import Audible, Outline
from toolkit.analysis.trace.replies import CandidateReply, candidates_by_turn, first, only, sounds
from toolkit.events import Event

Candidates = Sequence[CandidateReply]  # of one of the session's turns; all but the last were retracted


@dataclass(frozen=True)
class TurnFigures:
    """One turn. A figure is None where it was not measured, or came before the end of the user's speech."""

    turn: int
    transcript: str
    reply: str  # as generated
    unheard: str  # the end of the reply that an interruption cut off
    reason: str | None  # None while the reply is still being made
    interrupted: bool
    calls: tuple[ev.ToolCall, ...]  # but for those of replies that were taken back
    speech_end_time: float | None  # on the session's clock
    latency_ms: float | None
    premature: bool
    underruns: int | None
    underrun_ms: float | None
    stages: Mapping[str, float]  # ms from the end of speech to the answer, in the stages that were shown
    first_token_ms: float | None
    first_audio_ms: float | None
    token_gap_ms: float | None
    token_gaps_ms: tuple[float, ...]
    real_time_factor: float | None
    tokens: int | None
    reply_seconds: float
    user_seconds: float
    retractions: int | None
    wasted_tokens: int | None
    wasted_ms: float | None
    discarded_requests: int | None
    prefilled_tokens: int | None
    context_tokens: int | None
    context_bytes: int | None
    evictions: int | None
    recomputed_tokens: int | None

    def columns(self) -> dict[str, Any]:
        """The declared figures, with one such as `voice_ms` for each stage."""
        values = vars(self) | {figure.name: self.stages.get(stage) for stage, figure in STAGES.items()}
        return {name: values[name] for name in FIGURES if name in values}


def turn_figures(events: Iterable[Event]) -> list[TurnFigures]:
    """The figures of each turn that was closed or answered. One that held only noise has empty texts.

    A benchmark's trace says what its listener knew to be `Audible`, and then those turns are measured.
    """
    events = list(events)
    turns = candidates_by_turn(events)
    cache, marks = cache_use(turns), list(only(Audible, events))
    closed = {turn: time for turn, own in turns.items() if (time := _closing_time(own)) is not None}
    if not marks:
        return [_figures(_exchange(turns[turn]), {turn: turns[turn]}, cache) for turn in closed]
    user, agent = (
        [SpokenTurn(mark.spans, mark.underruns) for mark in marks if mark.side == side]
        for side in ("user", "reply")
    )
    bounds = pairwise([*(turn.start for turn in user), math.inf])
    return [
        _figures(exchange, {turn: turns[turn] for turn in closed if start <= closed[turn] < stop}, cache)
        for exchange, (start, stop) in zip(pair_turns(user, agent), bounds, strict=True)
    ]


def spoken_turns(events: Iterable[Event]) -> dict[int, TurnFigures]:
    """Numbered as the user would count them. The session also numbers noises and unused turns."""
    turns = (turn for turn in turn_figures(events) if turn.transcript or turn.reply or turn.reply_seconds)
    return dict(enumerate(turns, 1))


def mean_stages(rows: Iterable[Mapping[str, Any]]) -> dict[str, float]:
    """Over the rows that have a latency. Means add up to the mean latency, as medians would not."""
    heard = [row for row in rows if row.get("latency_ms") is not None]
    return {
        stage: fmean(row.get(figure.name) or 0.0 for row in heard)
        for stage, figure in STAGES.items()
        if any(row.get(figure.name) is not None for row in heard)
    }


def _closing_time(candidates: Candidates) -> float | None:
    """When the turn was last closed or, for a model that takes its own turns, when it first showed."""
    events = [event for candidate in candidates for event in candidate.events]
    finals = (event for event in only(ev.Transcript, events) if event.final)
    shown = first(ev.Text, events) or first(ev.End, events) or next(finals, None)
    if closing := first(ev.TurnEnd, reversed(events)) or shown or first(ev.ToolCall, events):
        return closing.time
    return candidates[-1].chunks[0].ready if candidates[-1].chunks else None


def _exchange(candidates: Candidates) -> Exchange:
    """Who was audible when, as the session's own events tell it."""
    return Exchange(candidates[-1].user, [spoken for each in candidates if (spoken := each.spoken)])


def _figures(
    exchange: Exchange, turns: Mapping[int, Candidates], cache: Mapping[int, CacheUse]
) -> TurnFigures:
    """The session may have taken the user's turn for several, or for none. One of them holds the answer."""
    turn = max(turns, key=lambda turn: _answers(turns[turn][-1], exchange), default=0)
    answer = turns[turn][-1] if turns else CandidateReply.of([])
    retracted = [candidate for own in turns.values() for candidate in own[:-1]]
    events = [event for own in turns.values() for candidate in own for event in candidate.events]
    reply, wasted = answer.reply, [event for candidate in retracted for event in candidate.reply]
    tokens, audio, end = list(only(ev.Token, reply)), sounds("reply", reply), first(ev.End, reply)
    gaps = tuple(1000 * (b.time - a.time) for a, b in pairwise(tokens))
    seconds, cut = float(sum(chunk.seconds for chunk in audio)), first(ev.Interrupt, reversed(answer.events))
    output, underruns, use = _first_output(reply), exchange.underruns, cache.get(turn, CacheUse())

    # What an engine does not show is left empty. A server may send only text and sound.
    shows_turns, shows_tokens = first(ev.TurnEnd, events), first(ev.Token, events)
    shows_work = seconds and (tokens or first(ev.Frames, reply))

    return TurnFigures(
        turn=turn,
        transcript=" ".join(filter(None, (own[-1].transcript for own in turns.values()))),
        reply="".join(event.text for event in only(ev.Text, reply)),
        unheard=cut.unheard if cut else "",
        reason=end.reason if end else None if first(ev.TurnEnd, reply) or not retracted else "cancelled",
        interrupted=bool(cut),
        calls=tuple(call for own in turns.values() for call in only(ev.ToolCall, own[-1].events)),
        speech_end_time=exchange.user.end if exchange.user and exchange.user.end < math.inf else None,
        latency_ms=exchange.latency_ms,
        premature=exchange.premature,
        underruns=None if underruns is None else len(underruns),
        underrun_ms=None if underruns is None else 1000.0 * sum(stop - start for start, stop in underruns),
        stages=_stages(exchange, answer) if shows_turns else {},
        first_token_ms=exchange.since_speech(output.time if output else None),
        first_audio_ms=exchange.since_speech(audio[0].time if audio else None),
        token_gap_ms=median(gaps) if gaps else None,
        token_gaps_ms=gaps,
        real_time_factor=sum(event.duration for event in reply) / seconds if shows_work else None,
        tokens=len(tokens) if shows_tokens else None,
        reply_seconds=seconds,
        user_seconds=float(sum(chunk.seconds for chunk in sounds("user", events))),
        retractions=len(retracted) if shows_turns else None,
        wasted_tokens=len(list(only(ev.Token, wasted))) if shows_turns and shows_tokens else None,
        wasted_ms=1000.0 * sum(event.duration for event in wasted) if shows_turns else None,
        discarded_requests=_requests(wasted) if _requests(events) else None,
        prefilled_tokens=use.prefilled if use.tokens and shows_turns else None,
        context_tokens=use.tokens or None,
        context_bytes=use.bytes or None,
        evictions=sum(cache[turn].evictions for turn in turns) if use.tokens else None,
        recomputed_tokens=sum(cache[turn].recomputed for turn in turns) if use.tokens else None,
    )


def _answers(candidate: CandidateReply, exchange: Exchange) -> tuple[int, float]:
    """Ranks highest the first reply that began after the user had finished, or else the last reply."""
    if candidate.spoken and (waited := exchange.since_speech(candidate.spoken.start)) is not None:
        return 2, -waited
    said = candidate.spoken or first(ev.Text, candidate.reply)
    return bool(said), candidate.events[-1].time if candidate.events else -math.inf


def _stages(exchange: Exchange, candidate: CandidateReply) -> dict[str, float]:
    """A stage whose end the engine does not show is part of the next."""
    if not (exchange.user and exchange.answer and candidate.spoken):
        return {}
    ends = [(stage, event.time) for stage, event in _milestones(candidate) if event]
    ends.append(("lead_in", candidate.spoken.start))
    if (heard := exchange.answer.start) > candidate.spoken.start:
        ends.append(("delivery", heard))
    stages, reached = dict[str, float](), exchange.user.end
    for stage, end in ends:
        began, reached = reached, min(max(end, reached), heard)
        stages[stage] = stages.get(stage, 0.0) + 1000 * (reached - began)
    return stages


def _milestones(candidate: CandidateReply) -> Iterator[tuple[str, Event | None]]:
    """The event that ended each stage, in their order. A tool runs only once its reply has been released."""
    reply, release = candidate.reply, first(ev.Release, candidate.events)
    frames, audio = first(ev.Frames, reply), first(Outline, sounds("reply", reply))
    if first(ev.Speech, candidate.events) or sounds("user", candidate.events):  # else the turn was typed
        yield "detect", first(ev.TurnEnd, reply)
        yield "transcribe", next((event for event in only(ev.Transcript, reply) if event.final), None)
    yield "prompt", _first_output(reply)
    for event in takewhile(lambda event: event is not audio, reply):
        if isinstance(event, ev.ToolCall):
            yield "tool_call", event
        elif isinstance(event, ev.ToolResult):
            yield from (("patience", release), ("tool", event))
    if frames:
        yield from (("phrase", ev.Event(time=frames.time - frames.duration)), ("voice", frames))
    yield "codec" if frames else "voice", audio
    yield "patience", release


def _first_output(reply: Sequence[Event]) -> Event | None:
    return next((event for event in reply if isinstance(event, ev.Token | ev.Text | ev.ToolCall)), None)


def _requests(events: Sequence[Event]) -> int:
    return sum(step.name == "request" for step in only(ev.Step, events))
