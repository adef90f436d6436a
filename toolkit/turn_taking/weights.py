"""What is fitted of turn-taking: how much each cue counts, and how long people pause."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import NormalDist
from typing import Annotated, Literal

from pydantic import Field, FiniteFloat, TypeAdapter, ValidationError

from toolkit.errors import InputError
from toolkit.events import FrameArray
from toolkit.io.output import PathLike, atomic_write, cause

FITTED = Path(__file__).with_name("fitted")  # written by benchmarks/fit_judges.py
JOINED = 0.4  # the weight of another judge's log-odds, where that was not fitted
CAPS = {
    "digits": 0.25,
    "moment": 0.15,
}  # the highest verdict with these cues, which are too rare to fit
Positive = Annotated[float, Field(gt=0, lt=100)]


@dataclass(frozen=True)
class PauseLengths:
    """The log-normal length of a pause within a turn. Among telephone callers, a fifth last over 0.9 s."""

    median: Positive = 0.45  # seconds
    spread: Positive = 0.82  # of the logarithm

    def outlasted_by(self, share: float) -> float:
        """The seconds that only this share of pauses last."""
        if not 0 < share < 1:
            return 0.0 if share else math.inf
        return self.median * math.exp(-self.spread * NormalDist().inv_cdf(share))


@dataclass(frozen=True)
class JudgeWeights:
    """A logistic model of whether a turn is finished. A cue that is missing counts as its mean."""

    bias: FiniteFloat
    weights: Mapping[str, FiniteFloat]
    means: Mapping[str, FiniteFloat] = field(default_factory=dict)
    pauses: PauseLengths = PauseLengths()
    recogniser: str = ""  # whose embedding the `head` turns into the cue `sound`
    head: tuple[FiniteFloat, ...] = field(default=(), repr=False)
    format: Literal["speech-toolkit-judge"] = field(default="speech-toolkit-judge", repr=False)
    version: Literal[1] = field(default=1, repr=False)

    def hear(self, embedding: FrameArray | None) -> dict[str, float]:
        """The cue `sound`, if there is a head for this embedding."""
        if embedding is None or len(embedding) != len(self.head):
            return {}
        return {"sound": float(embedding.dot(self.head))}

    def weighed(self, cues: Mapping[str, float]) -> dict[str, float]:
        """The log-odds that each cue adds."""
        weights = {"judge": JOINED, **self.weights}
        return {
            name: weights[name] * (cues[name] - self.means.get(name, 0)) for name in cues if name in weights
        }

    def finished(self, cues: Mapping[str, float]) -> float:
        chance = (1 + math.tanh((self.bias + sum(self.weighed(cues).values())) / 2)) / 2
        return min([chance, *(cap for name, cap in CAPS.items() if cues.get(name))])

    def save(self, path: PathLike) -> None:
        with atomic_write(path) as temporary:
            temporary.write_bytes(TypeAdapter(JudgeWeights).dump_json(self) + b"\n")

    @classmethod
    def load(cls, path: PathLike) -> JudgeWeights:
        try:
            return TypeAdapter(cls).validate_json(Path(path).expanduser().read_text("utf-8-sig"))
        except (OSError, UnicodeError) as error:
            raise InputError(f"cannot read the judge {path}: {cause(error)}") from error
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(map(str, fault["loc"])) or "the file"
            raise InputError(f"{path} is no judge that `fit` wrote: {where}: {fault['msg']}") from error


@functools.cache
def default_weights(recogniser: str = "") -> JudgeWeights:
    """Those that were fitted with this recogniser, or else those that were fitted for any."""
    known = {weights.recogniser: weights for weights in map(JudgeWeights.load, FITTED.glob("*.json"))}
    return known.get(recogniser, known[""])
