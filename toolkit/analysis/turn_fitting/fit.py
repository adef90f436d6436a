"""Weights from a table of pauses, and how they fare on speakers that played no part in them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from toolkit.analysis.endpointing import COUNTED, Hearing, Silence, cut_in_curve, outcome
from toolkit.errors import require
from toolkit.turn_taking import TurnTaking
from toolkit.turn_taking.weights import JOINED, JudgeWeights, PauseLengths, default_weights

Floats = NDArray[np.floating[Any]]
FOLDS = 5
FEWEST = 10  # pauses, and ends
CUE_RIDGE, HEAD_RIDGE = 20.0, 1000.0  # how firmly weights keep to where they start
ASSUMED = 10  # pauses that the starting lengths count as


@dataclass(frozen=True)
class FittedJudge:
    """`weights` are fitted to all the pauses. In `heard`, no turn's judge has met its speaker."""

    weights: JudgeWeights
    split_by: str  # the column whose values were kept apart
    heard: dict[str, list[list[Silence]]]  # by judge, for `cut_in_curve` and `outcome`

    def curve(self) -> pd.DataFrame:
        return cut_in_curve(self.heard)

    def summary(self, options: TurnTaking | None = None) -> pd.DataFrame:
        """Each judge's cut-ins and waits."""
        rows = {name: outcome(turns, options or TurnTaking()) for name, turns in self.heard.items()}
        return pd.DataFrame(rows).T


def fit_judge(pauses: pd.DataFrame, start: JudgeWeights | None = None) -> FittedJudge:
    """`pauses` are from `find_pauses`. Few of them move the weights little from `start`, the default's."""
    default = default_weights(recogniser := pauses.attrs.get("recogniser", ""))
    start = replace(start or default, recogniser=recogniser)
    went_on, ends = int((pauses["length"] >= COUNTED).sum()), int((~pauses["went_on"]).sum())
    require(
        min(went_on, ends) >= FEWEST,
        f"fitting needs {FEWEST} pauses within turns and {FEWEST} ends of turns; these recordings have "
        f"{went_on} and {ends}",
    )
    whole = (name for name in ("speaker", "call", "clip", "turn") if pauses[name].notna().all())
    split_by = next(name for name in whole if pauses[name].nunique() >= FOLDS or name == "turn")
    folds = pd.factorize(pauses[split_by])[0] % FOLDS
    held_out = [fit_weights(list(pauses["silence"][folds != fold]), start) for fold in range(FOLDS)]
    judged = {
        "default": [_judged(silence, default) for silence in pauses["silence"]],
        "fitted": [_judged(s, held_out[fold]) for s, fold in zip(pauses["silence"], folds, strict=True)],
    }
    turns = pauses.groupby(["clip", "turn"], sort=False).indices.values()
    heard = {name: [[silences[i] for i in turn] for turn in turns] for name, silences in judged.items()}
    return FittedJudge(fit_weights(list(pauses["silence"]), start), split_by, heard)


def fit_weights(silences: Sequence[Silence], start: JudgeWeights) -> JudgeWeights:
    """The cues and the head are fitted apart and averaged, as together the head would learn the speakers."""
    kept = [silence for silence in silences if silence.seconds >= COUNTED]
    pairs = [(silence, hearing) for silence in kept for hearing in silence.hearings if hearing.words]
    heard = [hearing for _, hearing in pairs]
    ended = np.array([silence.seconds == np.inf for silence, _ in pairs], float)
    counts = np.array([1 / len(silence.hearings) for silence, _ in pairs])
    has_head = all(hearing.embedding is not None for hearing in heard)
    share, earlier = 0.5 if has_head else 1.0, 0.5 if start.head else 1.0

    known = {"judge": JOINED, **start.weights}
    cues = pd.DataFrame([hearing.cues for hearing in heard]).filter([n for n in known if n != "sound"])
    means = cues.mean()
    prior = np.array([known[name] / earlier for name in cues])
    bias, fitted = _logistic(cues.fillna(means).to_numpy(), ended, counts, prior, CUE_RIDGE)
    weights = {name: value * share / earlier for name, value in start.weights.items() if name != "sound"}
    weights |= dict(zip(cues, share * fitted, strict=True))
    centres = {**start.means, **means}
    head: Floats = np.zeros(0)
    if has_head:
        embeddings = np.stack([np.asarray(hearing.embedding) for hearing in heard])
        prior = np.array(start.head or np.zeros(embeddings.shape[1]))
        own, head = _logistic(embeddings, ended, counts, prior, HEAD_RIDGE * (embeddings.var(0) + 1e-6))
        bias, weights["sound"], centres["sound"] = (bias + own) / 2, share, embeddings.mean(0) @ head
    return JudgeWeights(
        _short(bias),
        {name: _short(value) for name, value in weights.items()},
        {name: _short(value) for name, value in centres.items()},
        _lengths([silence.seconds for silence in kept if silence.seconds < np.inf], start.pauses),
        start.recogniser if has_head else "",
        tuple(map(_short, head)),
    )


def _logistic(
    inputs: Floats, ended: Floats, counts: Floats, prior: Floats, ridge: float | Floats
) -> tuple[float, Floats]:
    """The bias at the mean input and the weights, by Newton's method, with a ridge around `prior`."""
    x = np.column_stack([np.ones(len(inputs)), inputs - inputs.mean(0)])
    centre, pull = np.append(0.0, prior), np.append(0.1, np.broadcast_to(ridge, len(prior)))
    weights = np.zeros_like(centre)
    for _ in range(12):
        chance = expit(x @ weights)
        curvature = (x.T * counts * chance * (1 - chance)) @ x + np.diag(pull)
        weights -= np.linalg.solve(curvature, x.T @ (counts * (chance - ended)) + pull * (weights - centre))
    return float(weights[0]), weights[1:]


def _lengths(seconds: list[float], start: PauseLengths) -> PauseLengths:
    logs = np.append(np.log(seconds), np.log(start.median) + start.spread * np.resize([-1, 1], ASSUMED))
    return PauseLengths(_short(np.exp(logs.mean())), _short(logs.std()))


def _judged(silence: Silence, weights: JudgeWeights) -> Silence:
    def finished(hearing: Hearing) -> float:
        return weights.finished({**hearing.cues, **weights.hear(hearing.embedding)})

    verdicts = tuple((hearing.since, finished(hearing)) for hearing in silence.hearings)
    return replace(silence, verdicts=verdicts, lengths=weights.pauses)


def _short(value: float) -> float:
    return float(f"{value:.4g}")
