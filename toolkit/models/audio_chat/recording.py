"""A user's speech as cache slots, which are encoded only when a cache needs them."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import torch

from toolkit.events import Samples

ENCODE_AHEAD = 128  # tokens of a backlog that one pass of the encoder takes on
SAMPLE_BYTES = 4

# `encode(samples, first, final)` gives embeddings[T, H] of one clip from token `first` on: of the tokens
# that `samples` settle, or of all if `final`. The clip may grow afterwards, even after a final call.
Encode: TypeAlias = Callable[[Samples, int, bool], torch.Tensor]


@dataclass(frozen=True)
class SpeechEncoder:
    """A causal audio encoder. Token i is settled by the first `(i + 1) * hop + lookahead` samples."""

    stream: Callable[[], Encode]  # fresh state for one clip
    tokens: Callable[[int], int]  # in a finished clip of so many samples
    hop: int
    lookahead: int
    before: tuple[int, ...]  # the ids around each clip
    after: tuple[int, ...]
    step: int = 1  # tokens that are worth a pass while the user speaks
    max_clip: int | None = None  # samples; a longer turn becomes several clips


@dataclass(frozen=True)
class Sound:
    """One audio token. Two are equal when they come from the same samples, however those arrived."""

    digest: bytes
    clip: AudioSpan = field(compare=False, repr=False)
    index: int = field(compare=False)
    end: int | None = field(default=None, compare=False)  # the clip's length, if the token depends on that


Slot: TypeAlias = int | Sound | tuple[int, ...]  # a token id, an audio token or the codes of a speech frame


class AudioSpan:
    """Audio that the encoder takes as one piece."""

    def __init__(self, encoder: SpeechEncoder) -> None:
        self._encoder, self._encode = encoder, encoder.stream()
        self._bytes = bytearray()
        self._settled: list[Sound] = []
        self._rows: list[torch.Tensor] = []  # embeddings of the first settled tokens
        self._tail: dict[Sound, torch.Tensor] = {}  # and of those that depend on where the clip ends

    def __len__(self) -> int:
        return len(self._bytes) // SAMPLE_BYTES

    def add(self, samples: Samples) -> None:
        self._bytes += samples.astype(np.float32, copy=False).tobytes()

    def samples(self, count: int | None = None) -> Samples:
        return np.frombuffer(self._bytes[: None if count is None else count * SAMPLE_BYTES], np.float32)

    def slots(self, final: bool) -> list[Slot]:
        """The whole clip within its markers, or else a beginning that no later audio can change."""
        encoder, settled = self._encoder, self._count(len(self))
        for index in range(len(self._settled), settled):
            self._settled.append(Sound(self._digest(index, self._reach(index + 1), b""), self, index))
        if not final:
            return [*encoder.before, *self._settled[: settled - settled % encoder.step]]
        tail = range(settled, encoder.tokens(len(self)))
        sounds = [*self._settled, *(self._last(settled, index) for index in tail)]
        return [*encoder.before, *sounds, *encoder.after] if sounds else []

    def embedding(self, sound: Sound) -> torch.Tensor:
        first = len(self._rows)
        if sound.end is None:
            if sound.index >= first:
                stop = min(len(self._settled), sound.index + ENCODE_AHEAD)
                self._rows += self._encode(self.samples(self._reach(stop)), first, False).unbind()
            return self._rows[sound.index]
        if sound not in self._tail:
            settled = self._count(sound.end)
            first = min(first, settled)
            rows = self._encode(self.samples(sound.end), first, True).unbind()
            self._rows += rows[: settled - first]
            self._tail[sound] = rows[sound.index - first]
        return self._tail[sound]

    def _count(self, samples: int) -> int:
        return max(0, (samples - self._encoder.lookahead) // self._encoder.hop)

    def _reach(self, tokens: int) -> int:
        return tokens * self._encoder.hop + self._encoder.lookahead

    def _last(self, settled: int, index: int) -> Sound:
        return Sound(self._digest(settled, len(self), b"end %d" % index), self, index, len(self))

    def _digest(self, tokens: int, stop: int, label: bytes) -> bytes:
        """Of the first `stop` samples, chained to the digest of the first `tokens`."""
        earlier = self._settled[tokens - 1].digest if tokens else b""
        rest = self._bytes[tokens * self._encoder.hop * SAMPLE_BYTES : stop * SAMPLE_BYTES]
        return hashlib.blake2b(earlier + rest, digest_size=16, person=label).digest()


class EncodedAudio:
    """One turn's audio, in as many clips as the model needs."""

    def __init__(self, encoder: SpeechEncoder) -> None:
        self._encoder = encoder
        self._clips: list[AudioSpan] = []

    def add(self, samples: Samples) -> None:
        limit = self._encoder.max_clip
        while len(samples):
            if not self._clips or len(self._clips[-1]) == limit:
                self._clips.append(AudioSpan(self._encoder))
            room = len(samples) if limit is None else limit - len(self._clips[-1])
            self._clips[-1].add(samples[:room])
            samples = samples[room:]

    def samples(self) -> Samples | None:
        return np.concatenate([clip.samples() for clip in self._clips]) if self._clips else None

    def slots(self, final: bool) -> list[Slot]:
        return [slot for clip in self._clips for slot in clip.slots(final or clip is not self._clips[-1])]


def with_sounds(embeddings: torch.Tensor, slots: Sequence[Slot]) -> torch.Tensor:
    """Write the audio tokens among `slots` into their rows of embeddings[T, H]."""
    # Backwards, so that the pass for a clip's last token also gives those before it.
    sounds = [(row, slot) for row, slot in enumerate(slots) if isinstance(slot, Sound)][::-1]
    if sounds:
        encoded = torch.stack([sound.clip.embedding(sound) for _, sound in sounds])
        embeddings[[row for row, _ in sounds]] = encoded.to(embeddings)
    return embeddings
