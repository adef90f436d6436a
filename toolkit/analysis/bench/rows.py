"""One turn of a play, as a row of figures. They are defined in docs/benchmarking.md."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from toolkit import events as ev
from toolkit.analysis import quality
from toolkit.analysis.bench.scoring import Scorer, error_figures
from toolkit.analysis.grid import Setup
from toolkit.analysis.latency import TurnFigures, turn_figures
from toolkit.analysis.manifest import Clip
from toolkit.analysis.replay import Playback
from toolkit.analysis.results import Row
from toolkit.engine import Engine
from toolkit.errors import ModelError
from toolkit.events import Event

OF_THE_ANSWER = (
    "first_token_ms",
    "first_audio_ms",
    "token_gap_ms",
    "real_time_factor",
    "tokens",
    "reply_seconds",
    "prefilled_tokens",
    "context_tokens",
    "context_bytes",
)
OF_ALL_TURNS = ("retractions", "wasted_tokens", "wasted_ms")


class PlayedTurn(NamedTuple):
    """What was heard of one turn."""

    clip: Clip
    playback: Playback
    known: Row  # from its labels


def raise_faults(events: Sequence[Event]) -> None:
    """A conversation outlives a failed step, but what is measured after one is not to be trusted."""
    for event in events:
        if isinstance(event, ev.End) and event.reason == "invalid":
            raise ModelError(event.detail or "the reply failed")
        if isinstance(event, ev.Notice) and event.message.startswith("prefilling failed"):
            raise ModelError(event.message)


def take_figures(
    takes: Sequence[PlayedTurn], trace: Sequence[Event], engine: Engine, setup: Setup, scorer: Scorer
) -> Iterator[Row]:
    """A row for each take of one conversation, up to the first that failed, which raises."""
    turns, closed = turn_figures(trace), _closing_times(trace)
    starts = [take.playback.start for take in takes]
    for (clip, playback, known), end in zip(takes, [*starts[1:], math.inf], strict=False):
        raise_faults(playback.events)
        own = [turn for turn in turns if playback.start <= closed.get(turn.turn, -math.inf) < end]
        answer = _answer(own)
        reply = "".join(event.text for event in playback.reply if isinstance(event, ev.Text))
        if playback.reply and isinstance(ending := playback.reply[-1], ev.End):
            reply = reply.removesuffix(ending.unspoken)
        responded = playback.answered or playback.premature or (setup.settings.mode == "text" and reply)
        if answer and responded:
            reply = reply or answer.reply  # in speech mode, no text is sent
        row: Row = known | {
            "transcript": playback.transcript,
            "reply": reply,
            "latency_ms": None if playback.latency is None else 1000 * playback.latency,
            "premature": playback.premature,
            "missed": not responded,
            "underrun_ms": 1000 * playback.underrun if playback.answered else None,
        }
        detected = (e.language for e in playback.events if isinstance(e, ev.Transcript) and e.final)
        language = setup.language(clip, *detected)
        if (
            row["text"]
            and not clip.turns
            and (playback.transcript or not (engine.capabilities.duplex or playback.reply))
        ):
            errors = quality.word_error(row["text"], playback.transcript, language)
            row |= error_figures(errors, "word_error", "words")
        for name in (
            () if engine.capabilities.duplex else OF_ALL_TURNS
        ):  # one that takes its own turns does not show them
            values = [getattr(turn, name) for turn in own]
            row[name] = None if None in values else sum(values)
        if answer:
            row |= {name: getattr(answer, name) for name in OF_THE_ANSWER}
        if answer and not engine.capabilities.duplex:
            row |= {f"{stage}_stage_ms": ms for stage, ms in answer.stages.items()}
        audio = [event for event in playback.reply if isinstance(event, ev.Audio)]
        speech = np.concatenate([np.zeros(0, np.float32), *(event.samples for event in audio)])
        yield row | scorer.figures(row, clip, speech, audio[0].rate if audio else engine.rate, language)


def _closing_times(trace: Sequence[Event]) -> dict[int, float]:
    """When each turn was last closed; for a model that takes its own turns, when its reply began."""
    times: dict[int, float] = {}
    for event in trace:
        if isinstance(event, ev.TurnEnd) or (isinstance(event, ev.Text | ev.End) and event.turn not in times):
            times[event.turn] = event.time
    return times


def _answer(turns: Sequence[TurnFigures]) -> TurnFigures | None:
    answers = [turn for turn in reversed(turns) if turn.reply or turn.reply_seconds]
    return next((turn for turn in answers if turn.latency_ms is not None), answers[0] if answers else None)
