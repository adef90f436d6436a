"""The loaded parts of a voice, and the options with which they speak."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

from toolkit.errors import require
from toolkit.events import Samples
from toolkit.generation.sampling import Sampler, Sampling
from toolkit.models.moss.codec import MossCodec
from toolkit.models.moss.model import MossModel
from toolkit.models.moss.prompt import LEAD, Frame, Prompter, Row
from toolkit.models.moss.timing import USUAL_PACE
from toolkit.streams.audio import resample
from toolkit.text.spoken.form import SpokenForm

MAKERS_SAMPLING = Sampling(temperature=0.8, top_k=30, top_p=0.6, repetition_penalty=1.1, repetition_window=50)


@dataclass(frozen=True, eq=False)
class Synthesis:
    """All that speakers and batches share. Make a variant with `dataclasses.replace`; weights are shared."""

    model: MossModel = field(repr=False)
    prompter: Prompter = field(repr=False)
    codec: MossCodec = field(repr=False)
    reference: tuple[Frame, ...] = field(default=(), repr=False)  # the voice to imitate
    sampling: Sampling = MAKERS_SAMPLING  # for each codebook; a conversation's seed is added to this one
    max_frames: int = 1500  # in one utterance: two minutes
    max_context: int = 4096  # rows; the oldest turns are evicted to leave room for a whole utterance
    user_rate: int = 16_000  # of the audio in the user's messages
    cache_events: bool = False  # yield `CacheChange`; a trace would mix them up with the dialogue's
    spoken_form: SpokenForm = field(default_factory=SpokenForm, kw_only=True)

    def __post_init__(self) -> None:
        for name in ("max_frames", "max_context"):
            value = getattr(self, name)
            require(
                isinstance(value, int) and value > 0, f"{name} must be a whole number above 0, not {value}"
            )
        require(
            self.room >= 0,
            f"the prompt, a reference voice of {len(self.reference)} frames and max_frames need "
            f"{self.max_context - self.room} rows, but max_context is {self.max_context}",
        )

    @cached_property
    def opening(self) -> list[Row]:
        return self.prompter.opening(self.reference)

    @cached_property
    def room(self) -> int:
        """Rows left for earlier turns and for the user's message."""
        header = self.prompter.assistant(first=False)
        return self.max_context - len(self.opening) - len(header) - LEAD - self.max_frames

    @property
    def frame_rate(self) -> float:
        return self.codec.rate / self.codec.hop

    @property
    def usual_pace(self) -> float:
        return USUAL_PACE / self.frame_rate

    def encode(self, samples: Samples, rate: int) -> tuple[Frame, ...]:
        codes = self.codec.encode(resample(samples, rate, self.codec.rate), self.model.layout.codebooks)
        return tuple(map(tuple, codes.tolist()))

    def samplers(self, seed: int, turn: int = 0) -> list[Sampler]:
        """A fresh sampler for each codebook, so each has its own penalty history."""
        options, count = replace(self.sampling, seed=self.sampling.seed + seed), self.model.layout.codebooks
        return [Sampler(options, stream=turn * count + c) for c in range(count)]
