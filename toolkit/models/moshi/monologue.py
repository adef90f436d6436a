"""Moshi's text stream, which runs in step with its speech, as the text and words of one reply."""

from __future__ import annotations

from typing import Any

from toolkit.events import Word
from toolkit.text.detokenizer import TextDeltaDecoder

PADDING = (0, 3)  # the ids between words


class Monologue:
    """Give it one token for each frame."""

    def __init__(self, tokenizer: Any) -> None:
        self._decoder = TextDeltaDecoder(tokenizer, skip_special_tokens=True)
        self.tokens = 0  # other than padding
        self.silence = 0  # frames since the last of those
        self.characters = 0
        self._word_age: int | None = None  # frames since an unfinished word began

    def push(self, token: int) -> tuple[str, tuple[Word, ...]]:
        """The new text, and the word that ended before this frame, timed from this frame."""
        padding, words = token in PADDING, tuple[Word, ...]()
        before, text = self.characters, "" if padding else self._count(self._decoder.push([token]))
        if self._word_age is not None and (padding or text[:1].isspace()):
            words, self._word_age = (Word(before, -self._word_age, 0),), None
        if self._word_age is not None or text.strip():
            self._word_age = (self._word_age or 0) + 1
        self.tokens += not padding
        self.silence = self.silence + 1 if padding else 0
        return text, words

    def flush(self) -> str:
        """Any characters that were held back."""
        return self._count(self._decoder.flush())

    def _count(self, text: str) -> str:
        text = text if self.characters else text.lstrip()
        self.characters += len(text)
        return text
