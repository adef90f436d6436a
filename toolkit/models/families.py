"""The native families, and which options each kind of engine takes, so that none is ignored silently."""

from __future__ import annotations

import logging
from dataclasses import dataclass

from toolkit.errors import require
from toolkit.languages import AUTO, language
from toolkit.models.options import DEFAULT_ENGINE, SHORT_FORMS, EngineOptions

TORCH = "device dtype trust_remote_code"
VOICE = "voice codec reference_voice"
CASCADE = f"asr llm llm_url end_of_turn backend {VOICE} {TORCH}"
PARTS = ("asr", "llm", "voice", "end_of_turn", "model", "llm_url", "url")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Family:
    module: str  # it has `load(options) -> Engine`
    takes: str  # names of `EngineOptions`, besides those that every engine takes
    languages: tuple[str, ...] | None  # None is any one language


FAMILIES = {
    "gemma": Family("gemma.engine", f"model end_of_turn {VOICE} {TORCH}", None),
    "lfm3": Family("lfm3.engine", f"model end_of_turn {TORCH}", ("en",)),
    "moshi": Family("moshi.engine", "model codec reference_voice token_log device dtype", ("en",)),
    "moshi-remote": Family("remote.moshi", "url reference_voice", ("en",)),
    "minicpm": Family("remote.minicpm", "url model reference_voice", ("en", "zh")),
    "realtime": Family("remote.realtime", "url model voice end_of_turn", None),
}


def check_options(options: EngineOptions) -> None:
    """Refuse a part that the engine has no place for, and say which other options have no effect."""
    family, engine = FAMILIES.get(options.engine), f"--engine {options.engine}"
    taken = takes(options.engine)
    for name, _ in options.part_options:
        require(name.partition(".")[0] in taken, f"{engine} has no part that takes the option {name}")
    for name in options.changed():
        if name not in taken:
            flag = f"--{name.replace('_', '-')}"
            others = ", ".join(other for other in (DEFAULT_ENGINE, *FAMILIES) if name in takes(other))
            remedy = "; for a chat endpoint use --llm-url" if name == "url" else ""
            require(name not in PARTS, f"{engine} takes no {flag}, which needs --engine {others}{remedy}")
            log.warning("%s has no effect with %s", flag, engine)
    if family:
        spoken = options.language
        what = "follow the user's language" if spoken == AUTO else f"converse in {language(spoken).name}"
        can = spoken in family.languages if family.languages else spoken != AUTO
        require(can, f"{engine} cannot {what}; --engine balanced can")


def takes(engine: str) -> set[str]:
    """The names of the `EngineOptions` that have an effect on a preset or a family."""
    own = FAMILIES[engine].takes.split() if engine in FAMILIES else [*CASCADE.split(), *SHORT_FORMS]
    return {*own, "engine", "language", "warm", "part_options", "tools"}
