"""Which models to load, and how."""

from __future__ import annotations

import functools
import logging
import re
from collections.abc import Mapping
from ctypes.util import find_library
from dataclasses import dataclass, fields
from typing import Any, Literal, TypeVar

from toolkit.engine import EndOfTurn, Recogniser, Replier, Synthesiser, Voice
from toolkit.errors import require
from toolkit.languages import normalise
from toolkit.options import Options, filled, option
from toolkit.redaction import remember

T = TypeVar("T")
DEFAULT_ENGINE = "balanced"
ROLES = ("asr", "llm", "voice", "end_of_turn", "model")
SHORT_FORMS = ("draft", "full_window")  # of the recogniser's part options
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NoOptions:
    """For a part that has none: `options.part(role, NoOptions)` refuses any that were given."""


@dataclass(frozen=True)
class EngineOptions(Options):
    """A part is an object, a name or `module:factory`. None takes the preset's or the family's own."""

    engine: str = option(
        DEFAULT_ENGINE, "fast, balanced, quality, gemma, lfm3, moshi, moshi-remote, minicpm or realtime."
    )
    asr: str | Recogniser | None = option(
        None, "The speech-to-text model: a Hub name, a folder or module:factory."
    )
    llm: str | Replier | None = option(
        None, "The chat model: a Hub name, a folder or module:factory; with --llm-url, its name there."
    )
    voice: str | Synthesiser | Voice | None = option(
        None, "The text-to-speech voice: a name, a file, a folder, module:factory or none."
    )
    model: str | None = option(None, "A native family's checkpoint, or its name on a remote server.")
    codec: str | None = option(None, "A neural codec's checkpoint: a Hub name or a folder.")
    reference_voice: str | None = option(None, "An audio file whose voice to clone.")
    url: str | None = option(None, "The WebSocket of a remote family.", secret=True)
    token_log: str | None = option(None, "A folder for Moshi's token logs.")
    llm_url: str | None = option(None, "An OpenAI-compatible endpoint to use as the chat model.", secret=True)
    backend: Literal["auto", "int8", "torch"] = option("auto", "How the cascade's models run.")
    device: str = option("auto", "auto, cpu, cuda, cuda:N or mps.")
    dtype: str = option("auto", "auto, float32, bfloat16 or float16.")
    trust_remote_code: bool = option(False, "Run code that comes with a checkpoint.")
    language: str = option(
        "en", "The language that is heard and spoken, such as de, or auto to follow the user."
    )
    full_window: bool = option(False, "Run Whisper's encoder over all 30 s; short for asr.full_window.")
    draft: bool = option(True, "Check the last partial transcript in one pass; short for asr.draft.")
    warm: bool = option(True, "Run every model once before the first turn.", flag=False)
    end_of_turn: str | EndOfTurn | None = option(
        None, "The judge of a turn's end: a file from fit, smart-turn, default+smart-turn or module:factory."
    )
    part_options: tuple[Any, ...] = option(
        (),
        "An option of one part, such as asr.draft=false. Repeat it for more.",
        flag="part_option",
        secret=True,
    )
    tools: tuple[Any, ...] = option(
        (), "A Python function that replies may call, as module:function. Repeat it for more.", flag="tool"
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "part_options", _pairs(self.part_options))
        self.remember_secrets()
        super().__post_init__()
        object.__setattr__(self, "tools", tuple(self.tools))
        object.__setattr__(self, "language", normalise(self.language))
        require(
            self.backend != "int8" or (self.device in ("auto", "cpu") and self.dtype == "auto"),
            "the int8 backend runs on the CPU and takes no dtype; use the torch backend",
        )

    def remember_secrets(self) -> None:
        """So that no error in this process quotes them."""
        remember(vars(self) | dict(self.part_options))

    def changed(self) -> list[str]:
        """The names of the options that are not at their defaults."""
        return [entry.name for entry in fields(self) if getattr(self, entry.name) != entry.default]

    def part_values(self, role: str) -> dict[str, Any]:
        """What was given for the part in this role, by name."""
        short = [(f"asr.{name}", getattr(self, name)) for name in SHORT_FORMS if name in self.changed()]
        pairs = ((name.partition("."), value) for name, value in (*short, *self.part_options))
        return {name: value for (owner, _, name), value in pairs if owner == role}

    def part(self, role: str, kind: type[T]) -> T:
        """The options of the part in this role, as its own dataclass `kind`."""
        return filled(kind, self.part_values(role), f"{role}.")

    def uses_torch(self) -> bool:
        """Whether the cascade's models leave their tuned int8 path, as they do only when asked."""
        if self.backend != "auto":
            return self.backend == "torch"
        if self.device == self.dtype == "auto":
            _mention_gpu()
        return self.dtype != "auto" or self.device not in ("auto", "cpu")


@functools.cache
def _mention_gpu() -> None:
    if find_library("cuda") or find_library("nvcuda"):  # known without importing torch, which takes seconds
        log.info("The cascade runs on the CPU, for which it is tuned; --device cuda moves it to the GPU")


def _pairs(given: Any) -> tuple[tuple[str, Any], ...]:
    """Sorted names and values, from a mapping, pairs, or texts like `asr.draft=false`."""
    values, given = {}, [given] if isinstance(given, str) else given
    for item in given.items() if isinstance(given, Mapping) else given:
        pair = item.split("=", 1) if isinstance(item, str) else item
        role, _, name = pair[0].strip().replace("-", "_").partition(".")
        typed = re.split(r"[^\w.-]", pair[0].strip())[0]  # what follows may be a secret
        require(
            len(pair) == 2 and name and role in ROLES,
            f"write the part option {typed!r} as ROLE.NAME=VALUE; the roles are {', '.join(ROLES)}",
        )
        values[f"{role}.{name}"] = pair[1]
    return tuple(sorted(values.items()))
