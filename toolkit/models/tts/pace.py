"""The option that Piper, Kokoro and VITS share."""

from __future__ import annotations

from dataclasses import dataclass

from toolkit.options import Options, option


@dataclass(frozen=True)
class Pace(Options):
    speed: float = option(
        1.0, "How fast the voice speaks, as a multiple of its own pace.", least=0.25, most=4
    )
