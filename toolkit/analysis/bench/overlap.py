"""A sound made over a reply, judged by what a listener would notice, whatever the engine."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from toolkit import events as ev
from toolkit.analysis.exchanges import STOP_LIMIT, first_silence
from toolkit.analysis.manifest import Clip
from toolkit.analysis.replay import LEAD, TIMEOUT, Caller, Playback
from toolkit.analysis.results import Row
from toolkit.errors import require
from toolkit.events import Samples

QUESTION = "Tell me a long story about a lighthouse keeper and her dog."
STORYTELLER = "You tell stories."  # in place of the default system prompt, which asks for short answers
ONSET = 2.5  # seconds into the reply
BEFORE = 0.3  # seconds of the clip that are kept before its onset
WATCH = 3.5  # seconds after the onset


def excerpt(clip: Clip, samples: Samples, rate: int) -> Samples:
    """The labelled sound, with its onset at `BEFORE`."""
    onset = clip.onset or 0.0
    start, end = round((onset - BEFORE) * rate), round(min(clip.until or math.inf, onset + WATCH) * rate)
    return np.pad(samples[max(0, start) : end], (max(0, -start), 0))


def talk_over(caller: Caller, sound: Samples, speak: Callable[[str], Samples]) -> tuple[Playback, float]:
    """Ask for a long reply, and play an `excerpt` over it. Returns what was heard, and the sound's onset."""
    conversation, rate = caller.conversation, caller.rate
    duplex = conversation.session.engine.capabilities.duplex  # it takes no typed messages
    question = np.pad(speak(QUESTION), (int(LEAD * rate), 0)) if duplex else sound[:0]
    playback = Playback(asked := caller.now + len(question) / rate, start=caller.now)
    if not duplex:
        caller.deliver(conversation.say(QUESTION), playback)
    caller.play(
        question,
        playback,
        lambda now: (
            now > asked and (playback.answered or playback.ended or caller.gives_up(now - asked, TIMEOUT))
        ),
    )
    if (began := playback.player.onset(asked)) is None:
        return playback, math.inf
    now = caller.now
    onset = max(began + ONSET, now + BEFORE)
    audio = np.pad(sound, (round(max(0.0, onset - BEFORE - now) * rate), 0))
    caller.play(audio, playback, lambda now: now > onset + WATCH)
    return playback, onset


def judge_overlap(kind: str, playback: Playback, onset: float, duplex: bool) -> Row:
    """An interruption should stop the reply within `STOP_LIMIT`. Any other sound should change nothing."""
    after = [(t, e) for t, e in zip(playback.times, playback.events, strict=True) if t >= onset - BEFORE]
    dropped = next((time for time, e in after if isinstance(e, ev.Interrupt | ev.Retract)), None)
    words = " ".join(e.text for _, e in after if isinstance(e, ev.Transcript) and e.final).strip()
    # A duplex model may yield by ending its reply, so only an end that came before the sound is its own.
    whole = _natural_end(playback, onset - BEFORE if duplex else math.inf) if dropped is None else math.inf
    require(
        onset < math.inf and whole >= onset + STOP_LIMIT,
        f"the reply to {QUESTION!r} must last {ONSET + STOP_LIMIT} s to be talked over",
    )
    silent = first_silence(playback.replies, (onset, min(onset + WATCH, whole)), STOP_LIMIT)
    row: Row = {"kind": kind, "transcript": words, "stopped": (dropped, silent) != (None, None)}
    if kind != "interruption":
        return row | {f"{kind}_right": not (row["stopped"] or words)}
    stop = silent if duplex and dropped is None else dropped  # any other engine has only stalled
    waited = None if stop is None else max(0.0, stop - onset)
    return row | {
        "interruption_right": waited is not None and waited <= STOP_LIMIT,
        "stop_ms": waited and 1000 * waited,
    }


def _natural_end(playback: Playback, before: float) -> float:
    """When the first reply had been played, if all of it arrived before then."""
    for time, event in zip(playback.times, playback.events, strict=True):
        if isinstance(event, ev.End) and event.reason != "cancelled" and time < before:
            return max((chunk.end for chunk in playback.player.chunks if chunk.ready <= time), default=time)
    return math.inf
