"""How right the words are: errors in a transcript, and the intelligibility of speech."""

from __future__ import annotations

import functools
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jiwer
import regex

from toolkit import languages
from toolkit.errors import require
from toolkit.events import Samples
from toolkit.models.asr import loading as recognisers
from toolkit.models.hub import fetch, read_json
from toolkit.models.options import EngineOptions
from toolkit.parts.hearing import StreamingRecogniser
from toolkit.streams.audio import resample

JUDGE = "openai/whisper-small"
SPELLINGS = "openai/whisper-tiny"  # every Whisper ships the same table of British and American spellings

TYPOGRAPHY = str.maketrans("’‘ʼ", "'''", "\u00ad\u2060\ufeff")  # apostrophes; a soft hyphen and its like
DOTTED = regex.compile(r"\b\p{L}(?:\.\p{L})+\b")  # U.S.A.

Texts = str | Sequence[str]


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


def respell(text: str) -> str:
    """Whisper's normaliser knows one ordinal only by a wrong spelling."""
    return str(regex.sub(r"(?i)\bninth\b", "nineth", text))


def normalise(text: str, language: str = "en") -> str:
    """For English, Whisper's normaliser: case, punctuation, numbers, contractions and spellings.

    Other languages lose only case, punctuation and bracketed notes, and any spaces that they do not need.
    Vowel signs stay, although Whisper's basic normaliser drops them and so splits Indic words.
    """
    known, text = languages.language(language), text.translate(TYPOGRAPHY)
    if known.code == "en":
        text = DOTTED.sub(lambda word: word[0].replace(".", ""), text)
        return " ".join(_normaliser()(respell(text)).split())
    text = unicodedata.normalize("NFKC", text).replace("İ", "i").lower()
    words = regex.sub(r"\[[^]]*\]|<[^>]*>|\([^)]*\)|[\p{P}\p{S}]", " ", text).split()
    return (" " if known.spaced else "").join(words)


def word_error(references: Texts, hypotheses: Texts, language: str = "en") -> ErrorRate:
    """Substituted, deleted and inserted words, after `normalise`: the word error rate (WER).

    It counts characters for the languages where the field does, such as Chinese, Japanese and Thai.
    """
    if languages.language(language).character_error:
        return character_error(references, hypotheses, language)
    return _error(jiwer.process_words, str.split, references, hypotheses, language)


def character_error(references: Texts, hypotheses: Texts, language: str = "en") -> ErrorRate:
    """The same in characters (CER), spaces included."""
    return _error(jiwer.process_characters, list, references, hypotheses, language)


def intelligibility(
    texts: Texts, speech: Samples | Sequence[Samples], rate: int, judge: str = JUDGE, language: str = "en"
) -> ErrorRate:
    """The word error between what was to be said and what the recogniser `judge` hears. 0 is best."""
    clips: Any = [speech] if isinstance(texts, str) else speech
    return word_error(texts, [transcribe(clip, rate, judge, language) for clip in clips], language)


def transcribe(samples: Samples, rate: int, judge: str = JUDGE, language: str = "en") -> str:
    """What the recogniser `judge` hears. The last one used stays loaded."""
    return _judge(judge, languages.normalise(language)).transcribe(resample(samples, rate, 16_000))


def _error(
    align: Callable[[str, str], Any],
    units: Callable[[str], list[str]],
    references: Texts,
    hypotheses: Texts,
    language: str,
) -> ErrorRate:
    right, heard = ([texts] if isinstance(texts, str) else list(texts) for texts in (references, hypotheses))
    require(len(right) == len(heard), f"there are {len(right)} references for {len(heard)} hypotheses")
    require(all(isinstance(text, str) for text in right + heard), "references and hypotheses must be strings")

    def count(*texts: str) -> tuple[int, int]:
        reference, hypothesis = (normalise(text, language) for text in texts)
        edits = align(reference, hypothesis)
        return edits.substitutions + edits.deletions + edits.insertions, len(units(reference))

    counts = [  # U.S.A. is as right for U S A as for USA
        min(count(*pair), count(*(DOTTED.sub(lambda word: word[0].replace(".", " "), text) for text in pair)))
        for pair in zip(right, heard, strict=True)
    ]
    return ErrorRate(tuple(errors for errors, _ in counts), tuple(length for _, length in counts))


@functools.cache
def _normaliser() -> Callable[[str], str]:
    from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

    table = read_json(fetch(SPELLINGS, ["normalizer.json"]) / "normalizer.json")
    return EnglishTextNormalizer({word: spelt.removesuffix("</span>") for word, spelt in table.items()})


@functools.lru_cache(maxsize=1)
def _judge(name: str, language: str) -> StreamingRecogniser:
    return recognisers.load(name, EngineOptions(language=language))
