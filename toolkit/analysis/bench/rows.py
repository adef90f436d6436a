"""The turns of a play as rows: the figures of its trace, and what the clips' labels add to them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from toolkit import events as ev
from toolkit.analysis import quality
from toolkit.analysis.bench.options import BenchOptions
from toolkit.analysis.bench.playing import PlayedTurn
from toolkit.analysis.bench.scoring import error_figures, score_reply
from toolkit.analysis.bench.tasks import judge_calls, recorded_calls
from toolkit.analysis.latency import turn_figures
from toolkit.analysis.results import Row
from toolkit.analysis.setups import Setup
from toolkit.analysis.trace import Trace
from toolkit.analysis.trace.replies import first, join_sound, only
from toolkit.engine import Engine


def turn_rows(
    turns: Sequence[PlayedTurn], trace: Trace, engine: Engine, setup: Setup, options: BenchOptions
) -> Iterator[Row]:
    """A row for each turn, up to the first whose score fails, which raises."""
    measured = iter(turn_figures(trace.events))
    for clip, known, playback in turns:
        if not playback:
            yield known
            continue
        figures = next(measured)
        events = [event for event in trace.events if event.turn == figures.turn]
        heard = figures.latency_ms is not None or figures.premature or (clip.onset and playback.answered)
        replied = bool(heard or (setup.settings.mode == "text" and figures.reply))
        end = first(ev.End, reversed(events))
        row: Row = known | {
            "transcript": playback.transcript if clip.onset else figures.transcript,  # as `text` has it all
            "reply": figures.reply.removesuffix(end.unspoken if end else "") if replied else "",
            "missed": not replied,
            **{name: value for name, value in figures.columns().items() if value is not None},
            "latency_ms": figures.latency_ms,
        }
        language = setup.language(clip, *(e.language for e in only(ev.Transcript, events) if e.final))
        transcribes = row["transcript"] or not (engine.capabilities.duplex or replied)
        if row["text"] and transcribes and not (clip.turns or clip.typed):
            row |= error_figures(quality.word_error(row["text"], row["transcript"], language), "word_error")
        if engine.tools or figures.calls:
            row["calls"] = recorded_calls(figures.calls, trace.events)
        row |= judge_calls(clip, [row], language)
        yield row | score_reply(row, clip, *join_sound(events if replied else (), "reply"), language, options)
