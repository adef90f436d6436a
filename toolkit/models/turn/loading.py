"""Loads the part that judges the end of a turn."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path
from typing import Any

from toolkit.engine import EndOfTurn
from toolkit.errors import require
from toolkit.models.options import EngineOptions, NoOptions
from toolkit.models.parts import describe, resolve
from toolkit.parts.judging import CheckedJudge
from toolkit.turn_taking.ending import DefaultJudge
from toolkit.turn_taking.weights import JudgeWeights

ROLE, DEFAULT, SMART_TURN = "end_of_turn", "default", "smart-turn"


def load(given: Any, options: EngineOptions, recogniser: str = "") -> tuple[EndOfTurn | None, dict[str, str]]:
    """The judge, or None for the default one, and what traces record of it."""
    if given in (None, DEFAULT):
        options.part(ROLE, NoOptions)
        return None, {}
    name = os.fspath(given) if isinstance(given, str | os.PathLike) else ""
    named = [name] if os.path.isfile(name) else name.split("+")  # noqa: PTH113, as a name may be no path
    ours = [name for name in named if name == DEFAULT or name.endswith(".json")][:1]
    if not ours:
        part = resolve(ROLE, given, options, _by_name)
        return _checked(part, info := describe(ROLE, given, part)), info
    named.remove(ours[0])
    weights, info = None, {ROLE: os.fspath(given)}
    if ours != [DEFAULT]:
        weights = JudgeWeights.load(ours[0])
        require(
            weights.recogniser in ("", recogniser),
            f"{ours[0]} was fitted to {weights.recogniser}; choose that with --asr, or fit again",
        )
        info[f"{ROLE}_revision"] = hashlib.sha256(Path(ours[0]).expanduser().read_bytes()).hexdigest()[:12]
    if not named:
        options.part(ROLE, NoOptions)
        return DefaultJudge(weights), info
    part = resolve(ROLE, "+".join(named), options, _by_name)
    info = describe(ROLE, given, part) | info
    return DefaultJudge(weights, _checked(part, info)), info


def _checked(part: Any, info: dict[str, str]) -> EndOfTurn:
    require(
        callable(getattr(part, "finished", None)),
        f"the end-of-turn judge {info[ROLE]} needs a method finished(samples, words)",
    )
    return part if isinstance(part, DefaultJudge) else CheckedJudge(part, info[ROLE])


def _by_name(name: str, options: EngineOptions) -> EndOfTurn:
    require(
        name.partition(":")[0] == SMART_TURN or name.endswith(".onnx") or "/" in name,
        f"there is no end-of-turn judge {name!r}; choose {DEFAULT}, {SMART_TURN}, {SMART_TURN}:FILE, "
        f"FILE.json from fit or module:factory, or join two as in {DEFAULT}+{SMART_TURN}",
    )
    options.part(ROLE, NoOptions)
    from toolkit.models.turn.smart_turn import HUB, SmartTurn

    return SmartTurn(HUB if name == SMART_TURN else name.removeprefix(f"{SMART_TURN}:"))
