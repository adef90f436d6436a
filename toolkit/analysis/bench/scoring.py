"""How good a reply was: right, intelligible, natural, and by the user's own figures."""

from __future__ import annotations

import inspect
import math
import re
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from numbers import Real
from typing import Any

from toolkit import languages
from toolkit.analysis import quality
from toolkit.analysis.bench.options import BenchOptions
from toolkit.analysis.figures import FIGURES
from toolkit.analysis.manifest import Clip
from toolkit.analysis.naturalness import check_installed, naturalness
from toolkit.analysis.results import LABELS, Row
from toolkit.errors import InputError, require
from toolkit.events import Samples
from toolkit.models.hub import first_line, loading
from toolkit.models.parts import find

OFFERED = ("transcript", "reply", "audio", "rate", "row", "calls")  # a score takes those that it names


def check_scoring(options: BenchOptions) -> None:
    """Raise now what would otherwise fail every play."""
    if options.naturalness:
        check_installed()
    for score in options.score:
        _function(score)


def score_reply(row: Row, clip: Clip, audio: Samples, rate: int, language: str, options: BenchOptions) -> Row:
    """For the turn that `row` describes so far, whose spoken reply is `audio`."""
    reply, spoke, asr, figures = row["reply"], bool(len(audio)), options.intelligibility_asr, Row()
    if asr and spoke and reply:
        errors = quality.intelligibility(reply, audio, rate, asr, language)
        figures |= error_figures(errors, "reply_word_error")
    elif asr and spoke and clip.expect:  # the engine gave sound and no text
        reply = quality.transcribe(audio, rate, asr, language)
    if clip.expect:
        figures["expect"] = list(clip.expect)
    if clip.expect and (reply or not spoke):
        figures["reply_right"] = contains(reply, clip.expect, language)
    if options.naturalness and spoke:
        figures["naturalness"] = naturalness(audio, rate)
    values = (row["transcript"], reply, audio, rate, dict(clip.row), deepcopy(row.get("calls", [])))
    offered = dict(zip(OFFERED, values, strict=True))
    for score in options.score:
        for name, value in _call(score, offered).items():
            taken = name in (*FIGURES, *(figure.per for figure in FIGURES.values()), *LABELS, *row, *figures)
            require(not taken, f"the score {score_name(score)} gives {name!r}, which is taken; rename it")
            figures |= {name: value, "scores": [*figures.get("scores", ()), name]}
    return figures


def contains(reply: str, alternatives: Sequence[str], language: str = "en") -> bool:
    """Whether the reply holds one of them as whole words, however either writes its numbers."""
    said, *wanted = (_answer_words(text, language) for text in (reply, *alternatives))
    edge = " " if languages.language(language).spaced else ""
    require(any(wanted), f"nothing is left of the expected {'|'.join(alternatives)!r} once it is normalised")
    return any(edge + words + edge in f" {said} " for words in wanted if words)


def _answer_words(text: str, language: str) -> str:
    """Normalised clause by clause, as Whisper's normaliser would drop "(5)" and read "seven, one" as 71."""
    known = languages.language(language)
    text = re.sub(r"(?<![\w%°])[-−](?=[$€£]?\d)", " minus " if known.code == "en" else " minus", text)
    text = re.sub(r"(?<=\d)[:.]00\b", "", text)
    clauses = re.split(r"[][()<>—]|[,;:!?]\s|(?<=\w\w)\.\s", text)
    words = (" " if known.spaced else "").join(quality.normalise(clause, language) for clause in clauses)
    return " ".join("one" if word == "1" else word for word in re.sub(r"[$€£¢%]", r" \g<0> ", words).split())


def error_figures(errors: quality.ErrorRate, name: str) -> Row:
    return {name: errors.rate, FIGURES[name].per: max(1, sum(errors.lengths))}


def score_name(score: str | Callable[..., Any]) -> str:
    return score if isinstance(score, str) else f"{score.__module__}:{_short_name(score)}"


def _short_name(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def _function(score: str | Callable[..., Any]) -> tuple[Callable[..., Any], list[str]]:
    """The function, and which of `OFFERED` it takes."""
    require(callable(score) or ":" in str(score), f"write the score {score!r} as module:function")
    with loading(score_name(score)):
        function = find(score) if isinstance(score, str) else score
    require(callable(function), f"the score {score} is not a function")
    parameters = inspect.signature(function).parameters.values()
    for p in parameters:
        require(
            p.name in OFFERED or p.default is not p.empty or p.kind is p.VAR_KEYWORD,
            f"the score {score_name(score)} asks for {p.name!r}; its arguments may be {', '.join(OFFERED)}",
        )
    everything = any(p.kind is p.VAR_KEYWORD for p in parameters)
    return function, [name for name in OFFERED if everything or any(p.name == name for p in parameters)]


def _call(score: str | Callable[..., Any], offered: Mapping[str, Any]) -> dict[str, float | None]:
    function, names = _function(score)
    try:
        given = function(**{name: offered[name] for name in names})
        values = given if isinstance(given, Mapping) else {_short_name(function): given}
        return {str(name): _number(value) for name, value in values.items() if value is not None}
    except Exception as error:
        raise InputError(
            f"the score {score_name(score)} failed: {type(error).__name__}: {first_line(error)}"
        ) from error


def _number(value: Any) -> float | None:
    plain = value.item() if hasattr(value, "item") else value  # from NumPy or torch
    if not isinstance(plain, Real):
        raise TypeError(f"it must give numbers, not {plain!r:.40}")
    return float(plain) if math.isfinite(plain) else None
