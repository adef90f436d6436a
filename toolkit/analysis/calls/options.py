"""How recorded calls are analysed."""

from __future__ import annotations

from dataclasses import dataclass

from toolkit.engine import Recogniser
from toolkit.errors import require
from toolkit.io.output import PathLike
from toolkit.models.options import EngineOptions
from toolkit.options import Options, declared, option


@dataclass(frozen=True)
class CallOptions(Options):
    PANEL = "Calls"

    channel: int | None = option(
        None, "The user's channel; by default the manifest's, or 0.", least=0, most=1
    )
    asr: str | Recogniser | None = option(None, declared(EngineOptions)["asr"].help)
    language: str = option("en", declared(EngineOptions)["language"].help)
    by: str | None = option(None, "Compare the groups of calls that this column of the manifest names.")
    corrected: PathLike | None = option(
        None, "A folder of labels that you have corrected. They replace what is heard in their calls."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.asr or self.language == "en", "a language matters only to the words; add --asr")
