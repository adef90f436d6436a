"""The report's sections on traces."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from toolkit import events as ev
from toolkit.analysis import plots
from toolkit.analysis.display import turn_rows
from toolkit.analysis.figures import FIGURES
from toolkit.analysis.latency import TurnFigures, spoken_turns
from toolkit.analysis.report.sections import (
    MAX_SETUPS,
    Block,
    Section,
    Side,
    by_turn_block,
    latency_block,
    table,
)
from toolkit.analysis.trace import Trace, inspection
from toolkit.analysis.trace.replies import join_sound, only
from toolkit.generation.chat import Settings
from toolkit.options import declared
from toolkit.turn_taking import TurnTaking

MAX_TIMELINES = 8  # in a report: a trace's last turn and its slowest
MAX_PLAYED_TURNS = 60  # in a report


def trace_sections(traces: Mapping[str, Trace]) -> list[Section]:
    """One for each, after one that compares them if there are several."""
    traces = {name: replace(trace, events=trace.events[:]) for name, trace in traces.items()}  # they may grow
    figures = {name: spoken_turns(trace.events) for name, trace in traces.items()}
    sections = [_section(name, trace, figures[name], share=len(traces)) for name, trace in traces.items()]
    return [_comparison(traces, figures), *sections] if len(traces) > 1 else sections


def _comparison(traces: Mapping[str, Trace], figures: Mapping[str, Mapping[int, TurnFigures]]) -> Section:
    shown = dict(list(traces.items())[:MAX_SETUPS])
    rows = {name: _rows(figures[name]) for name in shown}
    note = f"The first {MAX_SETUPS} traces." if len(shown) < len(traces) else ""
    blocks = [latency_block(rows, note), *by_turn_block(shown, [row for own in rows.values() for row in own])]
    return Section("All traces", blocks, _tiles([turn for own in figures.values() for turn in own.values()]))


def _rows(turns: Mapping[int, TurnFigures]) -> list[dict[str, Any]]:
    return [{"turn": number, **turn.columns()} for number, turn in turns.items()]


def _tiles(turns: Sequence[TurnFigures]) -> dict[str, float | None]:
    latencies = [turn.latency_ms for turn in turns if turn.latency_ms is not None]
    middle, high = np.percentile(latencies, [50, 90]) if latencies else (None, None)
    return {
        "Turns": len(turns),
        "Latency p50 (ms)": middle,
        "Latency p90 (ms)": high,
        "Cut-ins": sum(turn.premature for turn in turns),
        "Without a latency": len(turns) - len(latencies),
        "Underruns": sum(turn.underruns or 0 for turn in turns),
    }


def _section(name: str, trace: Trace, turns: Mapping[int, TurnFigures], share: int) -> Section:
    """The report's limits are divided among its `share` traces."""
    dropped = inspection.dropped_turns(trace.events)
    used = inspection.settings_by_turn(trace.events, trace.meta)
    settings = {number: used.get(turn.turn, {}) for number, turn in turns.items()}
    header, *rows = turn_rows(turns.items(), dropped)
    blocks = table("Turns", list(map(str, header)), rows) + _settings(settings)
    if turns and share <= MAX_TIMELINES:
        blocks += _overview(trace, turns)
    ranked = sorted(turns, key=lambda number: (number < len(turns), -(turns[number].latency_ms or 0)))
    drawn, played = ranked[: MAX_TIMELINES // share], ranked[: MAX_PLAYED_TURNS // share]
    if len(drawn) < len(turns):
        note = f"Of {len(turns):,}, with a timeline: {len(drawn)}; with their text and sound: {len(played)}."
        blocks.append(Block("The last turn and the slowest", note))
    for number in sorted(played):
        own = turns[number].turn
        heading = f"Turn {number} ({dropped[own]})" if own in dropped else f"Turn {number}"
        timeline = {f"Timeline of turn {number}": partial(plots.timeline, trace, own)}
        note, sides = _what_was_said(turns[number], [event for event in trace.events if event.turn == own])
        blocks.append(
            Block(
                heading,
                note,
                timeline if own and number in drawn else {},
                sides=sides,
                facts=settings[number],
            )
        )
    numbers = {turn.turn: number for number, turn in turns.items()}
    tiles, warnings = _tiles(list(turns.values())), _warnings(trace, numbers)
    return Section(name, blocks + _log(trace.events, numbers), tiles, trace.meta, warnings)


def _warnings(trace: Trace, numbers: Mapping[int, int]) -> list[str]:
    if trace.cut_at:
        return [f"This trace was cut off in the middle of line {trace.cut_at:,}. What came after is missing."]
    if turn := numbers.get(inspection.unfinished_turn(trace.events) or 0):
        return [f"This trace stops before turn {turn} ends, so it may have been cut off."]
    return [] if numbers else ["This trace has no turns."]


def _settings(used: Mapping[int, Mapping[str, Any]]) -> list[Block]:
    """For each run of turns, its voice and the settings that any turn moved from their defaults."""
    defaults = {
        name: option.default for name, option in {**declared(Settings), **declared(TurnTaking)}.items()
    }
    moved = [
        name
        for name, default in defaults.items()
        if any((turn.get(name, default) or None) != (default or None) for turn in used.values())
    ]
    rows = []
    for values, run in groupby(used, key=used.__getitem__):
        first, *rest = run
        changed = "; ".join(f"{name} = {values[name]!s:.200}" for name in moved if name in values)
        rows.append(
            (f"{first}–{rest[-1]}" if rest else first, values.get("voice"), changed or "the defaults")
        )
    known = any(name in turn for turn in used.values() for name in defaults)
    return table("Settings used", ("Turns", "Voice", "Settings"), rows if known else ())


def _overview(trace: Trace, turns: Mapping[int, TurnFigures]) -> list[Block]:
    """The plots that have something to show."""
    gaps = [gap for turn in turns.values() for gap in turn.token_gaps_ms]
    drawn = (
        ("Mean latency by stage", "stages", partial(plots.waterfall, trace)),
        (
            "Token gaps",
            "token_gaps_ms",
            partial(plots.distributions, {"Tokens": gaps}, FIGURES["token_gap_ms"].heading),
        ),
        ("KV cache", "context_tokens", partial(plots.cache_growth, trace)),
        ("Playback", "reply_seconds", partial(plots.playback_buffer, trace)),
    )
    blocks = [
        Block(name, plots={name: draw})
        for name, figure, draw in drawn
        if any(getattr(turn, figure) for turn in turns.values())
    ]
    return blocks + by_turn_block(trace, _rows(turns))


def _what_was_said(figures: TurnFigures, events: Sequence[ev.Event]) -> tuple[str, list[Side]]:
    sides = [
        ("User", figures.transcript, join_sound(events, "user")),
        ("Reply", figures.reply, join_sound(events, "reply")),
    ]
    notes = [f"Ended ({end.reason}): {end.detail}." for end in only(ev.End, events) if end.detail][-1:]
    notes += [f"Interrupted before: {figures.unheard}"] if figures.unheard else []
    return " ".join(notes), sides


def _log(events: Sequence[ev.Event], numbers: Mapping[int, int]) -> list[Block]:
    decisions = [
        (numbers.get(each.event.turn), each.outcome, each.grounds)
        for each in inspection.decisions(events)
        if each.grounds
    ]
    tools = [
        (
            numbers.get(run.call.turn),
            run.call.name,
            run.call.arguments[:500],
            run.outcome[:500],
            1000 * (run.result.time - run.start) if run.result else None,
        )
        for run in inspection.tool_runs(events)
    ]
    return [
        *table("Verdicts and overlaps", ("Turn", "Decision", "Evidence"), decisions),
        *table("Tool calls", ("Turn", "Tool", "Arguments", "Result", "Time (ms)"), tools),
        *table(
            "Notices",
            ("Turn", "Notice"),
            [(numbers.get(each.turn), each.message) for each in only(ev.Notice, events)],
        ),
    ]
