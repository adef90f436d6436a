"""A conversation as the rows that the backbone reads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from toolkit.models.moss.model import MossLayout

Frame: TypeAlias = tuple[int, ...]  # a code for each codebook
Row: TypeAlias = tuple[int, ...]  # a text id, then a frame

LEAD = 12  # rows by which the text runs ahead of its audio

# The model was trained on these strings, so they must stay as they are, byte for byte.
SYSTEM = (
    "<|im_start|>system\nYou are a highly expressive text-to-speech (TTS) engine developed by Mosi "
    "Intelligence. \nYou possess natural language understanding, emotional modeling, and multi-style speech "
    "generation capabilities, allowing you to generate the corresponding speech based on the text given in "
    "the assistant.<|im_end|>\n"
)
VOICE_HEADER = (
    "<|im_start|>context\nThe assistant section should be synthesized using the following voice timbre:"
)
CLOSE = "<|im_end|>\n"


def defuse(text: str, before: str = "") -> str:
    """`text`, at the same length, unable to spell a special token even with the text `before` it."""
    return (before[-1:] + text).replace("<|", "< ")[len(before[-1:]) :]


@dataclass(frozen=True)
class Prompter:
    """Builds the blocks of a prompt."""

    tokenizer: Any
    layout: MossLayout
    system: str = SYSTEM
    voice_header: str = VOICE_HEADER

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def opening(self, reference: Sequence[Frame]) -> list[Row]:
        """What comes before the first turn: the system block, and the voice to imitate if there is one."""
        rows = self._text(self.system)
        if reference:
            rows += self._text(self.voice_header)
            rows += [(self.layout.reference_pad, *frame) for frame in reference]
            rows += self._text(CLOSE)
        return rows

    def user(self, text: str, frames: Sequence[Frame]) -> list[Row]:
        """A user's turn, which has no rows if they neither spoke nor wrote."""
        if not (text or frames):
            return []
        header, ids = self._text(f"{CLOSE}<|im_start|>user\n"), self.encode(defuse(text))
        if not frames:
            return header + [self._row(id_) for id_ in ids]
        rows = header + [self._row(id_) for id_ in ids[:LEAD]]
        rows[-1] = self._row(rows[-1][0], self.layout.audio_start)
        audio = [*frames, self._row(0, self.layout.audio_end)[1:]]
        rows += [self.step(ids, index, frame) for index, frame in enumerate(audio)]
        return rows + [self._row(id_) for id_ in ids[LEAD + len(audio) :]]

    def assistant(self, first: bool) -> list[Row]:
        """The header of a reply. It is `first` if it directly follows the opening."""
        return self._text(f"{'' if first else CLOSE}<|im_start|>assistant\n")

    def reply(self, ids: Sequence[int], frames: Sequence[Frame] = ()) -> list[Row]:
        """The lead of a reply that has at least one id, then a row for each frame spoken."""
        *early, last = ids[:LEAD]
        lead = [*map(self._row, early), self._row(last, self.layout.audio_start)]
        return lead + [self.step(ids, index, frame) for index, frame in enumerate(frames)]

    def step(self, ids: Sequence[int], index: int, frame: Frame) -> Row:
        """The row that feeds back frame number `index`, beside the next text id."""
        return (ids[LEAD + index] if LEAD + index < len(ids) else self.layout.text_pad, *frame)

    def _text(self, text: str) -> list[Row]:
        return [self._row(id_) for id_ in self.encode(text)]

    def _row(self, text_id: int, marker: int | None = None) -> Row:
        pad = self.layout.audio_pad
        return (text_id, pad if marker is None else marker, *[pad] * (self.layout.codebooks - 1))
