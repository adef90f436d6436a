"""How a Moshi engine converses."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from toolkit.errors import require
from toolkit.generation.sampling import Sampler, Sampling
from toolkit.options import Options, option

MAKERS_TEXT = Sampling(temperature=0.7, top_k=25)
MAKERS_AUDIO = Sampling(temperature=0.8, top_k=250)


@dataclass(frozen=True)
class MoshiOptions(Options):
    """The part options of the role `model`. Times are seconds of audio."""

    quiet: float = option(1.6, "A reply is over after this long without a word.", above=0)
    patience: float = option(6.0, "How long `generate` waits for a first word.", above=0)
    max_lag: float = option(
        5.0, "Audio is dropped if more than this is still unheard when more comes.", above=0
    )
    instance: str = option("moshi", "Begins the names of token logs.")
    text: Sampling = option(MAKERS_TEXT, "How text is sampled, from Python.")
    audio: Sampling = option(MAKERS_AUDIO, "How audio is sampled, from Python.")
    condition: tuple[float, ...] = option((), "Numbers that are added to every step's input, from Python.")

    def __post_init__(self) -> None:
        super().__post_init__()
        samplers = isinstance(self.text, Sampling) and isinstance(self.audio, Sampling)
        require(samplers and not isinstance(self.condition, str), "set text, audio and condition from Python")
        require(all(map(math.isfinite, self.condition)), "the condition must be finite")
        plain = self.instance and not set(self.instance) & set("/\\\0")
        require(plain, f"instance must be usable in a file name, not {self.instance!r}")

    def samplers(self, asked: Sampling) -> tuple[Sampler, Sampler]:
        """Independent samplers for text and audio, seeded by a conversation's `Settings.sampling`.

        That also samples the text if it has a temperature. Its default, greedy, does not suit Moshi.
        """
        text = asked if asked.temperature else replace(self.text, seed=self.text.seed + asked.seed)
        return Sampler(text, stream=0), Sampler(
            replace(self.audio, seed=self.audio.seed + asked.seed), stream=1
        )
