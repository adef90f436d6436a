"""The report's sections on traces."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from toolkit import events as ev
from toolkit.analysis import plots
from toolkit.analysis.display import turn_rows
from toolkit.analysis.latency import TurnFigures, mean_stages, turn_figures
from toolkit.analysis.report.sections import MAX_SETUPS, Block, Section, by_turn_block, latency_block, table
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
    figures = {name: turn_figures(trace.events) for name, trace in traces.items()}
    sections = [_section(name, trace, figures[name], share=len(traces)) for name, trace in traces.items()]
    return [_comparison(traces, figures), *sections] if len(traces) > 1 else sections


def _comparison(traces: Mapping[str, Trace], figures: Mapping[str, Sequence[TurnFigures]]) -> Section:
    shown = dict(list(traces.items())[:MAX_SETUPS])
    latencies = {name: [turn.latency_ms for turn in figures[name]] for name in shown}
    stages = {name: mean_stages(turn.stages for turn in figures[name]) for name in shown}
    note = f"The first {MAX_SETUPS} traces." if len(shown) < len(traces) else ""
    everything = [turn for turns in figures.values() for turn in turns]
    blocks = [latency_block(latencies, stages, note), *by_turn_block(shown, list(map(vars, everything)))]
    return Section("All traces", blocks, _tiles(everything))


def _tiles(turns: Sequence[TurnFigures]) -> dict[str, float | None]:
    latencies = [turn.latency_ms for turn in turns if turn.latency_ms is not None]
    middle, high = np.percentile(latencies, [50, 90]) if latencies else (None, None)
    return {
        "Turns": len(turns),
        "Latency p50 (ms)": middle,
        "Latency p90 (ms)": high,
        "Cut-ins": sum(turn.premature for turn in turns),
        "Without a latency": len(turns) - len(latencies),
        "Underruns": sum(turn.underruns for turn in turns),
    }


def _section(name: str, trace: Trace, turns: Sequence[TurnFigures], share: int) -> Section:
    """The report's limits are divided among its `share` traces."""
    dropped, settings = (
        inspection.dropped_turns(trace.events),
        inspection.settings_by_turn(trace.events, trace.meta),
    )
    header, *rows = turn_rows(turns, dropped)
    blocks = table("Turns", list(map(str, header)), rows)
    blocks += _settings({turn.turn: settings[turn.turn] for turn in turns})
    if turns and share <= MAX_TIMELINES:
        blocks += _overview(trace, turns)
    slowest = sorted(turns[:-1], key=lambda turn: -(turn.latency_ms or 0))
    ranked = [turn.turn for turn in (*turns[-1:], *slowest)]
    drawn, played = set(ranked[: MAX_TIMELINES // share]), set(ranked[: MAX_PLAYED_TURNS // share])
    if len(drawn) < len(turns):
        note = f"Of {len(turns):,}, with a timeline: {len(drawn)}; with their text and sound: {len(played)}."
        blocks.append(Block("The last turn and the slowest", note))
    by_turn = defaultdict(list)
    for event in trace.events:
        by_turn[event.turn].append(event)
    for turn in (turn for turn in turns if turn.turn in played):
        block = _turn(turn, by_turn[turn.turn], turn.turn in drawn)
        fate = f" ({dropped[turn.turn]})" if turn.turn in dropped else ""
        blocks.append(replace(block, heading=block.heading + fate, facts=settings[turn.turn]))
    return Section(name, blocks + _log(trace.events), _tiles(turns), trace.meta, _warnings(trace))


def _warnings(trace: Trace) -> list[str]:
    if trace.cut_at:
        return [f"This trace was cut off in the middle of line {trace.cut_at:,}. What came after is missing."]
    turn = inspection.unfinished_turn(trace.events)
    return [] if turn is None else [f"This trace stops before turn {turn} ends, so it may have been cut off."]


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
        rows.append((f"{first}–{rest[-1]}" if rest else first, values["voice"], changed or "the defaults"))
    known = any(name in turn for turn in used.values() for name in defaults)
    return table("Settings used", ("Turns", "Voice", "Settings"), rows if known else ())


def _overview(trace: Trace, turns: Sequence[TurnFigures]) -> list[Block]:
    """The plots that have something to show."""
    gaps = [gap for turn in turns for gap in turn.token_gaps_ms]
    drawn = (
        ("Mean latency by stage", "stages", partial(plots.waterfall, trace)),
        ("Token gaps", "token_gaps_ms", partial(plots.distributions, {"Tokens": gaps}, "Token gap (ms)")),
        ("KV cache", "context_tokens", partial(plots.cache_growth, trace)),
        ("Playback", "reply_seconds", partial(plots.playback_buffer, trace)),
    )
    blocks = [
        Block(name, plots={name: draw})
        for name, figure, draw in drawn
        if any(getattr(turn, figure) for turn in turns)
    ]
    return blocks + by_turn_block(trace, list(map(vars, turns)))


def _turn(figures: TurnFigures, events: Sequence[ev.Event], drawn: bool) -> Block:
    sides = [
        ("User", figures.transcript, join_sound(events, "user")),
        ("Reply", figures.reply, join_sound(events, "reply")),
    ]
    notes = [f"Ended ({end.reason}): {end.detail}." for end in only(ev.End, events) if end.detail][-1:]
    notes += [f"Interrupted before: {figures.unheard}"] if figures.unheard else []
    timeline = {f"Timeline of turn {figures.turn}": partial(plots.timeline, events)} if drawn else {}
    return Block(f"Turn {figures.turn}", " ".join(notes), timeline, sides=sides)


def _log(events: Sequence[ev.Event]) -> list[Block]:
    decisions = [
        (each.event.turn, each.outcome, each.grounds) for each in inspection.decisions(events) if each.grounds
    ]
    tools = [
        (
            run.call.turn,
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
            "Notices", ("Turn", "Notice"), [(each.turn, each.message) for each in only(ev.Notice, events)]
        ),
    ]
