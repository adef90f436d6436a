"""The report's section on recorded calls."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import numpy as np

from toolkit.analysis import plots
from toolkit.analysis.calls.call import RecordedCall
from toolkit.analysis.calls.results import Calls
from toolkit.analysis.calls.speech import RATE
from toolkit.analysis.exchanges import STOP_LIMIT
from toolkit.analysis.figures import FIGURES
from toolkit.analysis.report.sections import MAX_SETUPS, Block, Section, by_turn_block, table
from toolkit.analysis.results import views
from toolkit.errors import InputError
from toolkit.events import Samples

MAX_MOMENTS = 10
MAX_PICTURES = 4  # of whole calls
AROUND, LONGEST = 2.5, 12.0  # seconds that are played on either side of a moment, and at most
SLOW_MS = 1000
log = logging.getLogger(__name__)


class BadMoment(NamedTuple):
    kind: str
    size: float  # among those of its kind
    start: float
    end: float
    call: RecordedCall


def calls_section(name: str, calls: Calls) -> Section:
    turns = calls.turns()
    latencies = {
        setup: [row.get("latency_ms") for row in calls.rows if row["setup"] == setup]
        for setup in islice(calls.setups, MAX_SETUPS)
    }
    drawn = {"Latency": partial(plots.distributions, latencies, FIGURES["latency_ms"].heading)}
    worst = list(map(_moment_block, _worst(calls)))
    blocks = [
        *[Block("Worst moments", "The worst of each kind comes first.")] * bool(worst),
        *worst,
        *Block.of(views.headline(calls)),
        *Block.of(views.differences(calls)),
        Block("Response latency", plots=drawn),
        *by_turn_block(calls, calls.rows),
        *Block.of(views.every_figure(calls)),
        *table("Calls", _HEADER, list(map(_summary, calls.calls.values()))),
        *table("Calls left out", ("Call", "Reason"), [(row["call"], row["error"]) for row in calls.errors]),
        *(
            Block(call.name, plots={f"Call {call.name}": partial(plots.call, call)})
            for call in islice(calls.calls.values(), MAX_PICTURES)
        ),
    ]
    tiles = {
        "Calls": len(calls.calls),
        "Left out": len(calls.errors),
        "Turns": len(turns),
        "Latency p50 (ms)": turns.latency_ms.quantile(0.5),
        "Latency p90 (ms)": turns.latency_ms.quantile(0.9),
        "Cut-ins": turns.premature.sum(),
        "Unanswered": turns.missed.sum(),
    }
    return Section(name, blocks, tiles, calls.meta, calls.notes)


_HEADER = ("Call", "Length (s)", "Turns", "Latency p50 (ms)", "Cut-ins", "Barge-ins", "Dead air (s)")


def _summary(call: RecordedCall) -> tuple[object, ...]:
    totals, turns = call.totals(), call.exchanges
    latencies = [turn.latency_ms for turn in turns if turn.latency_ms is not None]
    middle, cut_ins = np.median(latencies) if latencies else None, sum(turn.premature for turn in turns)
    return call.name, call.seconds, len(turns), middle, cut_ins, totals["barge_ins"], totals["dead_air_s"]


def _worst(calls: Calls) -> list[BadMoment]:
    """The worst of each kind, then the second worst of each, and so on."""
    kinds: dict[str, list[BadMoment]] = {}
    for moment in sorted(chain(*map(_moments, calls.calls.values())), key=lambda moment: -moment.size):
        kinds.setdefault(moment.kind, []).append(moment)
    return list(islice(filter(None, chain(*zip_longest(*kinds.values()))), MAX_MOMENTS))


def _moments(call: RecordedCall) -> Iterator[BadMoment]:
    turns = call.turn_rows()
    following = [*(turn["user_start"] for turn in turns), call.seconds][1:]
    for turn, exchange, again in zip(turns, call.exchanges, following, strict=True):
        end, answer = turn["user_end"], turn["agent_start"]
        if turn["missed"]:
            yield BadMoment("No answer in {:.1f} s", again - end, end, again, call)
        elif exchange.premature:
            yield BadMoment("Cut in {:.1f} s before the user finished", end - answer, answer, end, call)
        elif (turn["latency_ms"] or 0) > SLOW_MS:
            yield BadMoment("Answered after {:.1f} s", answer - end, end, answer, call)
    for overlap in (each for each in call.overlaps if each.by == "user"):
        start, end, stop = overlap.sound.start, min(overlap.sound.end, overlap.other.end), overlap.stop_ms
        if overlap.kind == "interruption" and (stop is None or stop > 1000 * STOP_LIMIT):
            yield BadMoment("Talked over the user for {:.1f} s", end - start, start, end, call)
        elif overlap.aside and stop is not None:
            yield BadMoment(f"Stopped {{:.1f}} s after a {overlap.kind}", stop / 1000, start, end, call)
    ends = {turn["user_end"] for turn in turns}
    for kind, spans in (
        ("Dead air for {:.1f} s", call.dead_air),
        ("A gap of {:.1f} s in a reply", call.gaps),
    ):
        yield from (BadMoment(kind, b - a, a, b, call) for a, b in spans if round(a, 3) not in ends)


def _moment_block(moment: BadMoment) -> Block:
    call, start = moment.call, max(0.0, moment.start - AROUND)
    stop = min(moment.end + AROUND, start + LONGEST, call.seconds)
    heading, (minutes, seconds) = moment.kind.format(moment.size), divmod(int(moment.start), 60)
    place = f"{call.name} at {minutes}:{seconds:02}"
    return Block(
        f"{heading}: {place}",
        plots={f"{heading} {place}": partial(plots.call, call, (start, stop))},
        sides=[("Both sides", f"from {start:.1f} s", (_sound(call, start, stop), RATE))],
    )


def _sound(call: RecordedCall, start: float, stop: float) -> Samples:
    """Mixed, and at a level to listen to."""
    try:
        mixed = call.audio.read(start, stop).sum(axis=0)
    except InputError as error:  # it has gone since
        log.warning("%s", error)
        return np.zeros(0, np.float32)
    return np.asarray(mixed * (0.7 / np.abs(mixed).max(initial=0.01)))
