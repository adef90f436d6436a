"""The token timeline: what ran when, from the user's audio to the player."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from toolkit import events as ev
from toolkit.analysis.latency import TurnFigures, turn_figures
from toolkit.analysis.plots import style
from toolkit.analysis.plots.style import Source, bars, plain
from toolkit.analysis.trace import inspection
from toolkit.analysis.trace.records import Audible, Outline, outline
from toolkit.analysis.trace.replies import CandidateReply, candidates_by_turn, only
from toolkit.errors import require
from toolkit.events import Event

LANES = ("User audio", "Transcripts", "Prefill", "Tokens", "Audio chunks", "Playback")
USER, TRANSCRIPTS, PREFILL, TOKENS, CHUNKS, PLAYBACK = 0.0, 1.1, 2.3, 3.0, 4.4, 5.1  # from the top
BAR = 0.42
LATENCY = "#FBF8CF"
AROUND = 6.0  # seconds of one turn that are shown before and after the wait for its reply
ENVELOPE_STEP = 0.02  # seconds
LABELLED_SECONDS = 30  # a wider view has no room for words
MAX_KEY = 12  # decisions and tool calls that are spelt out; the last are
_WORK = {  # an event's lane and colour
    "step": (TRANSCRIPTS, style.SKY),
    "transcript": (TRANSCRIPTS, style.SKY),
    "cache": (PREFILL, style.ORANGE),
    "verdict": (PREFILL, style.ORANGE),
    "token": (TOKENS, style.GREEN),
    "frames": (CHUNKS, style.PINK),
    "outline": (CHUNKS, style.BLUE),
}


class TimelineData(NamedTuple):
    """What the plot and the widget show of a trace."""

    events: Sequence[Event]
    candidates: Sequence[CandidateReply]
    figures: Sequence[TurnFigures]
    speech_end: float | None  # if there is just one

    @classmethod
    def of(cls, trace: Source, turn: int | None) -> TimelineData:
        everything = style.events_of(trace)
        events = [e for e in everything if turn in (None, e.turn) and not isinstance(e, Audible)]
        require(events or turn is None, f"the trace has no turn {turn}")
        candidates = [candidate for own in candidates_by_turn(events).values() for candidate in own]
        figures = [each for each in turn_figures(everything) if turn in (None, each.turn)]
        ends = [each.speech_end_time for each in figures if each.speech_end_time is not None]
        return cls(events, candidates, figures, ends[0] if len(ends) == 1 else None)

    @property
    def origin(self) -> float:
        """The clock time that is shown as 0."""
        return self.events[0].time if self.speech_end is None else self.speech_end


def timeline(
    trace: Source, turn: int | None = None, span: tuple[float, float] | None = None, ax: Axes | None = None
) -> Axes:
    """One turn, or all of them. A box is as long as its compute, and a verdict's as long as its wait.

    `span` is the range of seconds to show. For one turn they count from the end of speech, and by default
    a long question or reply is cropped. Otherwise they count from the start.
    """
    return draw_timeline(TimelineData.of(trace, turn), span, ax)


def draw_timeline(data: TimelineData, span: tuple[float, float] | None, ax: Axes | None) -> Axes:
    events, candidates, figures, speech_end = data
    require(not span or 0 < span[1] - span[0] < np.inf, f"span must run from earlier to later, not {span}")
    marks = {name: lane for name, lane in _marks(events).items() if lane}
    label = "Time (s)" if speech_end is None else "Time from the end of speech (s)"
    ax = style.prepare(ax, (3.4 if style.is_narrow(ax) else 4.0) + 0.45 * len(marks), label)
    if not events:
        return style.nothing(ax, "no events")
    origin = data.origin
    heard = _user_audio(ax, events, origin)
    last = max([events[-1].time, *(candidate.chunks[-1].end for candidate in candidates if candidate.chunks)])
    start, stop = min(heard, events[0].time - origin) - 0.05, last - origin + 0.05
    if speech_end is not None:
        onset = max([origin, *(each.spoken.start for each in candidates if each.spoken)])
        overlaps = [event.time - origin + 1 for event in only(ev.Overlap, events)]
        start = max(min(heard, -0.2) - 0.05, -AROUND)
        stop = min(stop, max([onset - origin + AROUND, *overlaps]))
    start, stop = span or (start, stop)
    heights = [USER, TRANSCRIPTS, PREFILL, TOKENS, CHUNKS, PLAYBACK]
    heights += [PLAYBACK + 0.9 * lane for lane in range(1, len(marks) + 1)]
    ax.set(xlim=(min(start, stop - 0.01), stop), ylim=(heights[-1] + 0.45, USER - 0.85))
    ax.set_yticks(heights, [*LANES, *marks])
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="x", color=style.PALE)
    close = stop - start <= LABELLED_SECONDS
    _work(ax, candidates, origin, close)
    _playback(ax, candidates, origin, close)
    _legend(ax, candidates)
    style.settle(ax)
    _draw_marks(ax, dict(zip(heights[len(LANES) :], marks.values(), strict=True)), origin, close)
    if close:
        _latencies(ax, figures, origin)
        _transcripts(ax, events, origin)
        _words(ax, candidates, origin)
    return ax


class _Mark(NamedTuple):
    time: float
    span: tuple[float, float]
    colour: str
    text: str


def _marks(events: Sequence[Event]) -> dict[str, list[_Mark]]:
    """By lane: what was decided about each pause and each overlap, and each tool that was called."""
    lanes: dict[str, list[_Mark]] = {"Verdicts": [], "Overlaps": [], "Tool calls": []}
    for event, span, outcome, grounds in inspection.decisions(events):
        text = ": ".join(filter(None, (outcome, grounds)))
        if isinstance(event, ev.Verdict):
            lanes["Verdicts"].append(_Mark(event.time, span, style.YELLOW, text))
        else:
            colour = style.RED if event.decision == "interruption" else style.GREEN
            lanes["Overlaps"].append(_Mark(event.time, span, colour, text))
    for run in inspection.tool_runs(events):
        span, colour = (run.start, run.result.time if run.result else run.start), style.RED
        text = f"{run.call.name} {run.call.arguments[:60]}: {run.outcome[:80]}"
        lanes["Tool calls"].append(_Mark(run.call.time, span, colour if run.result else style.GREY, text))
    return lanes


def _draw_marks(ax: Axes, lanes: Mapping[float, Sequence[_Mark]], origin: float, close: bool) -> None:
    """A bar for each, and a number that the key below explains."""
    for lane, marks in lanes.items():
        for colour in dict.fromkeys(mark.colour for mark in marks):
            bars(
                ax,
                np.array([mark.span for mark in marks if mark.colour == colour]) - origin,
                lane,
                BAR,
                colour,
            )
        ax.plot([mark.time - origin for mark in marks], [lane] * len(marks), "d", color=style.INK, ms=3.5)
    left, right = ax.get_xlim()
    shown = [(mark, lane) for lane in lanes for mark in lanes[lane] if left <= mark.time - origin <= right]
    if close and (shown := sorted(shown)[-MAX_KEY:]):
        free = dict.fromkeys(lanes, left)
        for number, (mark, lane) in enumerate(shown, 1):
            at = max(mark.time - origin, free[lane])
            ax.text(at, lane - BAR / 2, str(number), size=style.SMALL - 1, ha="center", va="bottom")
            free[lane] = at + _seconds_per_point(ax) * style.LETTER * (len(str(number)) + 0.5)
        style.key(ax, [plain(mark.text, 240) for mark, _ in shown])


def user_audio(events: Sequence[Event]) -> Iterator[tuple[float, ev.UserAudio | Outline]]:
    """Each piece after its start, last first. Audio that came in a burst is spread back over its length."""
    start, turn = np.inf, None
    for event in reversed(events):
        if isinstance(event, ev.UserAudio) or (isinstance(event, Outline) and event.side == "user"):
            seconds = event.seconds if isinstance(event, Outline) else len(event.samples) / event.rate
            start, turn = (min(start, event.time) if event.turn == turn else event.time) - seconds, event.turn
            yield start, event


def _user_audio(ax: Axes, events: Sequence[Event], origin: float) -> float:
    """Draw the level, and return its start."""
    spans, peaks = [], []
    for start, event in user_audio(events):
        for piece in _envelope(event):
            spans.append((start - origin, start + piece.seconds - origin))
            peaks.append(piece.peak)
            start += piece.seconds
    bars(ax, spans, USER, 0.8 * np.array(peaks) / max([0.01, *peaks]), "#555555")
    return float(min((start for start, _ in spans), default=np.inf))


def _envelope(event: ev.UserAudio | Outline) -> list[Outline]:
    if isinstance(event, Outline):
        return [event]
    if (pieces := min(1000, int(len(event.samples) / (ENVELOPE_STEP * event.rate)))) < 2:
        return [outline(event)]
    return [outline(replace(event, samples=piece)) for piece in np.array_split(event.samples, pieces)]


def place_of(event: Event) -> tuple[float, str] | None:
    """The lane and colour of its box, if it has one."""
    if isinstance(event, ev.Step) and (event.waits or event.name == "tool"):
        return None
    if isinstance(event, ev.Step) and event.name in ("draft", "eviction"):
        return _WORK["cache"]
    return _WORK.get(getattr(event, "kind", "step")) if getattr(event, "side", "reply") == "reply" else None


def _work(ax: Axes, candidates: Sequence[CandidateReply], origin: float, close: bool) -> None:
    groups: dict[tuple[float, str], list[tuple[float, float]]] = {}
    for candidate in candidates:
        wasted = {id(event) for event in candidate.reply} if candidate.retracted else set()
        for event in candidate.events:
            if place := place_of(event):
                key = place[0], style.GREY if id(event) in wasted else place[1]
                groups.setdefault(key, []).append((event.time - event.duration - origin, event.time - origin))
    for (lane, colour), spans in groups.items():
        _boxes(ax, spans, lane, colour, close)


def _boxes(ax: Axes, spans: Sequence[tuple[float, float]], lane: float, colour: str, close: bool) -> None:
    """White lines part the boxes that are wide enough to keep some colour."""
    least = float(np.ptp(ax.get_xlim())) / 350
    bars(ax, spans, lane, BAR, colour)
    if close:
        joins = [stop for start, stop in spans if stop - start > least]
        ax.vlines(joins, lane - BAR / 2 - 0.02, lane + BAR / 2 + 0.02, color="white", linewidth=0.6)


def _playback(ax: Axes, candidates: Sequence[CandidateReply], origin: float, close: bool) -> None:
    played = [(chunk.start - origin, chunk.end - origin) for a in candidates for chunk in a.chunks]
    _boxes(ax, played, PLAYBACK, style.BLUE, close)
    gaps = [
        (empty - origin, stop - origin) for candidate in candidates for empty, stop in candidate.underruns
    ]
    bars(ax, gaps, PLAYBACK, BAR / 2, style.RED)


def _latencies(ax: Axes, figures: Sequence[TurnFigures], origin: float) -> None:
    for turn in figures:
        if turn.speech_end_time is None or turn.latency_ms is None:
            continue
        start, seconds = turn.speech_end_time - origin, turn.latency_ms / 1000
        ax.axvspan(start, start + seconds, color=LATENCY, linewidth=0, zorder=0)
        middle, label = start + seconds / 2, f"{turn.latency_ms:.0f} ms"
        if ax.get_xlim()[0] <= middle <= ax.get_xlim()[1]:
            ax.text(middle, USER - 0.6, label, ha="center", va="center", weight="bold", size=9)


def _transcripts(ax: Axes, events: Sequence[Event], origin: float) -> None:
    """The newest words of each partial transcript above its lane, and each final one below."""
    (left, right), letter = ax.get_xlim(), _seconds_per_point(ax) * style.LETTER
    free = {False: left, True: left}
    for event in only(ev.Transcript, events):
        at, final = event.time - origin, event.final
        words = f"“{event.text}”" if final else " ".join(event.text.split()[-2:])
        room = int((at - free[final]) / (letter * (1.12 if final else 1)))  # bold is wider
        if event.text and at <= right and room >= min(len(words), 12):
            y, weight = (TRANSCRIPTS + 0.55, "bold") if final else (TRANSCRIPTS - 0.4, "normal")
            ax.text(
                at, y, plain(words, min(room, 90)), size=style.SMALL, weight=weight, ha="right", va="center"
            )
            free[final] = at + 2 * letter


def _words(ax: Axes, candidates: Sequence[CandidateReply], origin: float) -> None:
    """Each token's text below it, nudged aside where they crowd. Dots stand for those that find no room."""
    left, right = ax.get_xlim()
    gap, free, crowded = _seconds_per_point(ax) * (style.SMALL - 0.5), left, False
    for event in only(
        ev.Text, (e for candidate in candidates if not candidate.retracted for e in candidate.events)
    ):
        at = event.time - origin - gap / 2
        if not (left <= at <= right and event.text.strip()) or (crowded and at < free):
            continue
        crowded, at, y = free - at > 5 * gap, max(at, free), TOKENS + BAR / 2 + 0.06
        text = "…" if crowded else plain(event.text, 10)
        ax.text(at, y, text, size=style.SMALL - 1, rotation=-90, ha="center", va="top", clip_on=True)
        free = at + gap


def _seconds_per_point(ax: Axes) -> float:
    return float(np.ptp(ax.get_xlim()) / (ax.bbox.width * 72 / ax.figure.dpi))


def _legend(ax: Axes, candidates: Sequence[CandidateReply]) -> None:
    keys = {"voice frames": style.PINK, "decoded audio": style.BLUE, "response latency": LATENCY}
    if any(candidate.retracted for candidate in candidates):
        keys["thrown away"] = style.GREY
    if any(candidate.underruns for candidate in candidates):
        keys["underrun"] = style.RED
    style.legend(ax, [Patch(color=colour, label=name) for name, colour in keys.items()])
