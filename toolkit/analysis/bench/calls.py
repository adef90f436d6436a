"""A recorded call's labelled turns, placed where they are heard."""

from __future__ import annotations

from collections.abc import Sequence

from toolkit.analysis.exchanges import Exchange, SpokenTurn
from toolkit.analysis.manifest import LabelledTurn
from toolkit.analysis.replay import find_speech
from toolkit.events import Samples

SLACK = 0.5  # seconds by which a label may miss the speech that it marks


def place_turns(
    turns: Sequence[LabelledTurn], caller: Samples, agent: Samples, rate: int
) -> list[tuple[SpokenTurn, Exchange | None]]:
    """Each of the caller's turns, in seconds into the call, with its exchange if the real agent answered.

    Word times are rough, so each end of speech and each answer moves to where Silero hears it. Turns
    without words were found in the sound, and stay where they are.
    """
    rough = any(turn.text for turn in turns)
    ends = [end for _, end in find_speech(caller, rate)] if rough else []
    answers = [start for start, _ in find_speech(agent, rate)] if rough else []
    placed = []
    for turn in turns:
        end = _nearest(turn.end, [end for end in ends if end > turn.start])
        user, exchange = SpokenTurn([(turn.start, end)], words=turn.text), None
        if turn.answered_at is not None:
            onset = _nearest(turn.answered_at, answers)
            exchange = Exchange(user, [SpokenTurn([(onset, onset)])])
        placed.append((user, exchange))
    return placed


def _nearest(label: float, heard: Sequence[float]) -> float:
    return min(
        (time for time in heard if abs(time - label) <= SLACK), key=lambda t: abs(t - label), default=label
    )
