"""A trace in Chrome's Trace Event format."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from toolkit import events as ev
from toolkit.analysis.latency import TurnFigures, turn_figures
from toolkit.analysis.names import STAGE_NAMES
from toolkit.analysis.trace.inspection import tool_runs
from toolkit.analysis.trace.records import Outline, to_record
from toolkit.analysis.trace.replies import CandidateReply, candidates_by_turn
from toolkit.events import Event

LANES = ("turns", "latency", "user audio", "transcripts", "prefill", "tokens", "speech", "playback", "tools")
_LANE_OF = {
    "step": "transcripts",
    "transcript": "transcripts",
    "cache": "prefill",
    "verdict": "prefill",
    "token": "tokens",
    "text": "tokens",
    "frames": "speech",
}


def chrome_trace(events: Sequence[Event], meta: Mapping[str, Any]) -> dict[str, Any]:
    """A thread for each of `LANES`, and a counter for the cache. Times are microseconds from the start."""
    candidates = [candidate for turn in candidates_by_turn(events).values() for candidate in turn]
    entries = [entry for candidate in candidates for entry in _entries(candidate)]
    entries += [entry for turn in turn_figures(events) for entry in _stages(turn)]
    origin = min((entry["ts"] for entry in entries), default=0)
    entries = sorted(({**entry, "ts": entry["ts"] - origin} for entry in entries), key=lambda e: e["ts"])
    names = [
        {"ph": "M", "name": "thread_name", "pid": 1, "tid": number, "args": {"name": lane}}
        for number, lane in enumerate(LANES, start=1)
    ]
    return {"traceEvents": names + entries, "displayTimeUnit": "ms", "otherData": dict(meta)}


def _entries(candidate: CandidateReply) -> Iterator[dict[str, Any]]:
    for event in candidate.events:
        record = to_record(event)
        lane = _LANE_OF.get(record["kind"], "turns")
        name = record.get("text") or record.get("name") or record.get("action") or record["kind"]
        if isinstance(event, Outline):
            lane, name = "user audio" if event.side == "user" else "speech", "audio"
        yield {**_slice(lane, name, event.time - event.duration, event.time), "args": record}
        if isinstance(event, ev.CacheChange | ev.Token) and event.length:
            at = round(event.time * 1e6)
            yield {"ph": "C", "name": "cache", "pid": 1, "ts": at, "args": {"tokens": event.length}}
    for chunk in candidate.chunks:
        yield _slice("playback", "playing", chunk.start, chunk.end)
    for start, stop in candidate.underruns:
        yield _slice("playback", "underrun", start, stop)
    for run in tool_runs(candidate.events):
        yield _slice("tools", run.call.name, run.start, run.result.time if run.result else run.start)


def _stages(turn: TurnFigures) -> Iterator[dict[str, Any]]:
    start = turn.speech_end_time or 0.0
    for stage, ms in turn.stages.items():
        if ms:
            yield _slice("latency", STAGE_NAMES[stage], start, start := start + ms / 1000)


def _slice(lane: str, name: str, start: float, stop: float) -> dict[str, Any]:
    at, length = round(start * 1e6), round(stop * 1e6) - round(start * 1e6)
    shape = {"ph": "X", "dur": length} if length > 0 else {"ph": "i", "s": "t"}
    return {"name": name, "pid": 1, "tid": LANES.index(lane) + 1, "ts": at, **shape}
