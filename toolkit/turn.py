"""What one turn has heard and said so far."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

import numpy as np

from toolkit.bridge import Utterance
from toolkit.events import FrameArray, Samples, Word
from toolkit.generation.chat import Message


@dataclass
class Turn:
    number: int
    heard: list[Samples] = field(default_factory=list)  # the user's audio, at the engine's rate
    user: Message | None = None
    text: str = ""
    frames: list[FrameArray] = field(default_factory=list)  # the dialogue's own; a voice's are not kept
    samples: int = 0  # of reply audio made
    played: int | None = None  # where the reply was interrupted
    whole: bool = False  # all of the text became audio
    utterance: Utterance | None = None

    def messages(self) -> tuple[Message, ...]:
        """The turn's part of the history: both messages, or none if nobody said anything."""
        user = self.user or Message("user", "")
        if not (user.text or user.audio is not None or self.text or self.frames):
            return ()
        frames = np.concatenate(self.frames) if self.frames else None
        if frames is not None and self.played is not None and self.utterance:
            frames = frames[: self.played // self.utterance.codec.hop]
        cut = self._heard_characters()
        return user, Message("assistant", self.text[:cut], self.text[cut:], frames=frames)

    def _heard_characters(self) -> int:
        """A word counts as heard once half of it has played."""
        if self.played is None or (self.whole and self.played >= self.samples):
            return len(self.text)
        played = min(self.played, self.samples)
        words = self.utterance.words if self.utterance and self.utterance.words else self._even_words()
        return max((w.text_end for w in words if played and (w.start + w.end) // 2 <= played), default=0)

    def _even_words(self) -> list[Word]:
        """For a model without word times: the text spread evenly over the audio."""
        pace = self.samples / max(len(self.text), 1)
        spans = (match.span() for match in re.finditer(r"\S+", self.text))
        return [Word(end, int(start * pace), int(end * pace)) for start, end in spans]
