"""The pass of `bench --curve`: each turn's silences with the judge's verdicts, as rows of results."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import TYPE_CHECKING, Any

import numpy as np

from toolkit.analysis import endpointing
from toolkit.analysis.conditions import SimulatedChannel
from toolkit.analysis.endpointing import Silence
from toolkit.analysis.replay import LEAD
from toolkit.engine import Engine
from toolkit.errors import InputError, require
from toolkit.events import Samples
from toolkit.turn_taking import MAX_PATIENCE, TurnTaking
from toolkit.turn_taking.weights import PauseLengths

if TYPE_CHECKING:
    import pandas as pd


def hear_turn(
    engine: Engine,
    samples: Samples,
    rate: int,
    speech_end: float,
    line: SimulatedChannel,
    options: TurnTaking,
) -> dict[str, Any]:
    """The turn's `silences`, and what `options` would make of them. JSON has no infinity for the last."""
    audio = line.carry(np.pad(samples, (int(LEAD * rate), int(MAX_PATIENCE * rate))), rate)
    silences = endpointing.hear_silences(engine, audio + line.background(len(audio)), rate, LEAD + speech_end)
    require(silences, "no speech was found in it")
    replayed = endpointing.outcome([silences], options)
    return {
        "wait_ms": replayed["wait_ms"],
        "premature": bool(replayed["premature"]),
        "silences": [
            [s.seconds if s.seconds < math.inf else None, s.verdicts, *astuple(s.lengths)] for s in silences
        ],
    }


def replay_patience(stored: Mapping[str, Sequence[Any]]) -> pd.DataFrame:
    """The curve of each judge, from the `silences` of its rows."""
    try:
        judges = {
            name: [
                [
                    Silence(math.inf if s is None else s, verdicts, PauseLengths(*lengths))
                    for s, verdicts, *lengths in turn
                ]
                for turn in turns
            ]
            for name, turns in stored.items()
        }
        return endpointing.cut_in_curve(judges)
    except (TypeError, ValueError) as error:
        raise InputError(f"the results hold silences that cannot be read: {error}") from error
