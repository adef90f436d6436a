"""What a trace tells beside its figures: settings, turns that were dropped, decisions and tool calls."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from toolkit import events as ev
from toolkit.analysis.trace.records import Configured
from toolkit.events import Event

OVERLAPS = {"faint": "faint voice", "undecided": "undecided overlap"}  # the others are called as they are

SECONDS = ("silence", "voiced", "unbroken")  # evidence that is a length of time


class Decision(NamedTuple):
    event: ev.Verdict | ev.Overlap
    span: tuple[float, float]  # clock times: the silence to be waited for, or the sound up to its decision
    outcome: str
    grounds: str


class ToolRun(NamedTuple):
    call: ev.ToolCall
    start: float
    result: ev.ToolResult | None  # None if it never ran, or has not finished

    @property
    def outcome(self) -> str:
        if self.result is None:
            return "no result"
        return ("failed: " if self.result.failed else "") + self.result.output


def dropped_turns(events: Iterable[Event]) -> dict[int, str]:
    """The turns that were `undone` or `reset`, and so are no longer part of the conversation."""
    dropped: dict[int, str] = {}
    begun: set[int] = set()
    for event in events:
        if isinstance(event, ev.Undone):
            dropped[event.undone] = "undone"
        elif isinstance(event, ev.Reset) or (isinstance(event, ev.Forgotten) and event.reason == "reset"):
            dropped = dict.fromkeys(begun, "reset") | dropped
        elif isinstance(event, ev.TurnEnd | ev.Transcript | ev.Text):
            begun.add(event.turn)
    return dropped


def unfinished_turn(events: Sequence[Event]) -> int | None:
    """The last turn, if the trace stops before the end of its reply."""
    for event in reversed(events):
        if isinstance(event, ev.End | ev.Interrupt | ev.Undone | ev.Reset):
            break
        if isinstance(event, ev.TurnEnd | ev.Transcript | ev.Text | ev.Retract):
            return event.turn
    return None


def settings_by_turn(events: Iterable[Event], meta: Mapping[str, Any]) -> dict[int, dict[str, Any]]:
    """The `voice` and each setting, as they stood when work on each turn's reply began."""
    now = {"voice": flat(meta.get("engine")).get("voice"), **flat(meta.get("settings"))}
    used: dict[int, dict[str, Any]] = {}
    for event in events:
        if isinstance(event, Configured | ev.TurnTakingChange):
            now = now | flat(_parsed(event.settings))
        elif isinstance(event, ev.VoiceChange):
            now = now | {"voice": flat(_parsed(event.voice)).get("voice")}
        if isinstance(event, ev.TurnEnd) or event.turn not in used:
            used[event.turn] = now
    return used


def decisions(events: Iterable[Event]) -> list[Decision]:
    """The last verdict in each pause, and what each sound over a reply was taken for."""
    found: dict[tuple[str, float], Decision] = {}
    silent_since = None
    for event in events:
        if isinstance(event, ev.Speech):
            silent_since = None if event.active else event.at
        elif isinstance(event, ev.Overlap):
            outcome = OVERLAPS.get(event.decision, event.decision) + (event.words and f" “{event.words}”")
            outcome += f" after {1000 * (event.time - event.at):.0f} ms"
            found["sound", event.at] = Decision(event, (event.at, event.time), outcome, _grounds(event))
        elif isinstance(event, ev.Verdict):
            start = event.time if silent_since is None else silent_since
            outcome = f"{event.finished:.0%} finished"
            if event.patience is not None:
                outcome += f", wait {1000 * event.patience:.0f} ms"
            elif ("pause", start) in found or "ending" in event.evidence:
                continue  # a model's verdict is only evidence for the conversation's
            span = start, start + (event.patience or 0)
            found["pause", start] = Decision(event, span, outcome, _grounds(event))
    return list(found.values())


def tool_runs(events: Iterable[Event]) -> list[ToolRun]:
    """A tool starts at the first step after its call, which a reply that is held does not take."""
    runs: list[ToolRun] = []
    unanswered: dict[str, int] = {}
    for event in events:
        if isinstance(event, ev.ToolCall):
            unanswered[event.call_id] = len(runs)
            runs.append(ToolRun(event, event.time, None))
        elif isinstance(event, ev.Step) and event.name == "tool":
            for index in unanswered.values():
                if runs[index].start == runs[index].call.time:
                    runs[index] = runs[index]._replace(start=event.time - event.duration)
        elif isinstance(event, ev.ToolResult) and event.call_id in unanswered:
            index = unanswered.pop(event.call_id)
            runs[index] = runs[index]._replace(result=event)
        elif isinstance(event, ev.Retract):
            unanswered.clear()
    return runs


def flat(values: object) -> dict[str, Any]:
    """Settings with those of their groups, such as `sampling`, beside them."""
    items = values.items() if isinstance(values, Mapping) else ()
    groups = (value if isinstance(value, Mapping) else {name: value} for name, value in items)
    return {name: value for group in groups for name, value in group.items()}


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _grounds(event: ev.Verdict | ev.Overlap) -> str:
    figures = ", ".join(
        f"{name.replace('_', ' ')} {round(value, 2):g}{' s' if name in SECONDS else ''}"
        for name, value in event.evidence.items()
    )
    return "; ".join(filter(None, (event.why if isinstance(event, ev.Verdict) else "", figures)))
