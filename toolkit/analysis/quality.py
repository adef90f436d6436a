"""How right the words are: errors in a transcript, and the intelligibility of speech."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jiwer

from toolkit.errors import require
from toolkit.events import Samples
from toolkit.models.hub import fetch, read_json
from toolkit.streams.audio import resample

if TYPE_CHECKING:
    from toolkit.models.whisper.loading import Whisper

JUDGE = "openai/whisper-small"
SPELLINGS = "openai/whisper-tiny"  # every Whisper ships the same table of British and American spellings


@dataclass(frozen=True)
class ErrorRate:
    """Edits and reference lengths, an item each. To bootstrap, resample the items and pool again."""

    errors: tuple[int, ...]
    lengths: tuple[int, ...]

    @property
    def rate(self) -> float:
        """All the edits over all the lengths. Against empty references, it is the number of insertions."""
        return sum(self.errors) / max(sum(self.lengths), 1)

    def __float__(self) -> float:
        return self.rate


def normalise(text: str) -> str:
    """Whisper's English normaliser: case, punctuation, numbers, contractions and spellings."""
    return " ".join(_normaliser()(text).split())


def word_error(references: str | Sequence[str], hypotheses: str | Sequence[str]) -> ErrorRate:
    """Substituted, deleted and inserted words, after `normalise`."""
    return _error(jiwer.process_words, str.split, references, hypotheses)


def character_error(references: str | Sequence[str], hypotheses: str | Sequence[str]) -> ErrorRate:
    """The same in characters, spaces included."""
    return _error(jiwer.process_characters, list, references, hypotheses)


def intelligibility(
    texts: str | Sequence[str], speech: Samples | Sequence[Samples], rate: int, judge: str = JUDGE
) -> ErrorRate:
    """The word error between what was to be said and what the Whisper named `judge` hears. 0 is best."""
    clips: Any = [speech] if isinstance(texts, str) else speech
    return word_error(texts, [transcribe(clip, rate, judge) for clip in clips])


def transcribe(samples: Samples, rate: int, judge: str = JUDGE) -> str:
    """What the Whisper named `judge` hears. The last one used stays loaded."""
    return _judge(judge).transcribe(resample(samples, rate, 16_000))


def _error(
    align: Callable[[str, str], Any],
    units: Callable[[str], list[str]],
    references: str | Sequence[str],
    hypotheses: str | Sequence[str],
) -> ErrorRate:
    right, heard = ([texts] if isinstance(texts, str) else list(texts) for texts in (references, hypotheses))
    require(len(right) == len(heard), f"there are {len(right)} references for {len(heard)} hypotheses")
    require(all(isinstance(text, str) for text in right + heard), "references and hypotheses must be strings")
    right, heard = [normalise(text) for text in right], [normalise(text) for text in heard]
    edits = (align(reference, hypothesis) for reference, hypothesis in zip(right, heard, strict=True))
    return ErrorRate(
        tuple(edit.substitutions + edit.deletions + edit.insertions for edit in edits),
        tuple(len(units(reference)) for reference in right),
    )


@functools.cache
def _normaliser() -> Callable[[str], str]:
    from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

    return EnglishTextNormalizer(read_json(fetch(SPELLINGS, ["normalizer.json"]) / "normalizer.json"))


@functools.lru_cache(maxsize=1)
def _judge(name: str) -> Whisper:
    from toolkit.models.whisper.loading import load_whisper

    return load_whisper(name)
