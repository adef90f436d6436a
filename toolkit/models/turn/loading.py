"""Loads the part that judges the end of a turn."""

from __future__ import annotations

from typing import Any

from toolkit.engine import EndOfTurn
from toolkit.errors import require
from toolkit.models.options import EngineOptions, NoOptions
from toolkit.models.parts import describe, resolve
from toolkit.parts.judging import CheckedJudge

ROLE, DEFAULT, SMART_TURN = "end_of_turn", "default", "smart-turn"


def load(given: Any, options: EngineOptions) -> tuple[EndOfTurn | None, dict[str, str]]:
    """The judge, or None for the default one, and what traces record of it."""
    if given in (None, DEFAULT):
        options.part(ROLE, NoOptions)
        return None, {}
    own = given.removeprefix(f"{DEFAULT}+").removesuffix(f"+{DEFAULT}") if isinstance(given, str) else given
    part = resolve(ROLE, own, options, _by_name)
    info = describe(ROLE, given, part)
    require(
        callable(getattr(part, "finished", None)),
        f"the end-of-turn judge {info[ROLE]} needs a method finished(samples, words)",
    )
    return CheckedJudge(part, info[ROLE], joins_default=isinstance(given, str) and own != given), info


def _by_name(name: str, options: EngineOptions) -> EndOfTurn:
    require(
        name.partition(":")[0] == SMART_TURN or name.endswith(".onnx") or "/" in name,
        f"there is no end-of-turn judge {name!r}; choose {DEFAULT}, {SMART_TURN}, {SMART_TURN}:FILE or "
        f"module:factory, or join one with the default as in {DEFAULT}+{SMART_TURN}",
    )
    options.part(ROLE, NoOptions)
    from toolkit.models.turn.smart_turn import HUB, SmartTurn

    return SmartTurn(HUB if name == SMART_TURN else name.removeprefix(f"{SMART_TURN}:"))
