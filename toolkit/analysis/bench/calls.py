"""A recorded call, replayed from the caller's channel and scored at its labelled turns."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from toolkit import events as ev
from toolkit.analysis.latency import latency
from toolkit.analysis.manifest import LabelledTurn
from toolkit.analysis.replay import Playback, find_speech
from toolkit.analysis.results import Row
from toolkit.events import Samples

SLACK = 0.5  # seconds by which a label may miss the speech that it marks


class CallTurn(NamedTuple):
    """Times are seconds into the call."""

    start: float
    end: float
    figures: Row  # what was said, and what the real agent did


def place_turns(turns: Sequence[LabelledTurn], caller: Samples, agent: Samples, rate: int) -> list[CallTurn]:
    """Word times are rough, so each end of speech and each answer moves to where Silero hears it."""
    ends = [end for _, end in find_speech(caller, rate)]
    answers = [start for start, _ in find_speech(agent, rate)]
    placed = []
    for turn in turns:
        end = _nearest(turn.end, [end for end in ends if end > turn.start])
        figures: Row = {"speech_end": end, "text": turn.text}
        if turn.answered_at is not None:
            waited = latency(end, _nearest(turn.answered_at, answers))
            figures |= {"agent_premature": waited is None, "agent_latency_ms": waited and 1000 * waited}
        placed.append(CallTurn(turn.start, end, figures))
    return placed


def split_call(call: Playback, turns: Sequence[CallTurn]) -> Iterator[Playback]:
    """For each turn, the replies that began between its start and that of the next."""
    began = _reply_starts(call)
    for turn, following in zip(turns, [*(turn.start for turn in turns[1:]), math.inf], strict=True):
        playback = Playback(call.start + turn.end, start=call.start + turn.start)
        for event, time, since in zip(call.events, call.times, began, strict=True):
            if turn.start <= since - call.start < following:
                playback.receive([event], time)
        yield playback


def _reply_starts(call: Playback) -> list[float]:
    """For each event, when the reply that it belongs to began to arrive; for others, their own time."""
    starts, began, speaking = [], None, False
    for event, time in zip(call.events, call.times, strict=True):
        if isinstance(event, ev.Release) or (isinstance(event, ev.Text | ev.Audio) and not speaking):
            began, speaking = time, True
        speaking = speaking and not isinstance(event, ev.End)
        of_reply = isinstance(event, ev.Text | ev.Audio | ev.End | ev.Interrupt | ev.Retract)
        starts.append(began if of_reply and began is not None else time)
    return starts


def _nearest(label: float, heard: Sequence[float]) -> float:
    return min(
        (time for time in heard if abs(time - label) <= SLACK), key=lambda t: abs(t - label), default=label
    )
