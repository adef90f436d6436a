"""When each word sounds. The model reads its text far ahead of its speech, so this is an estimate."""

from __future__ import annotations

import regex

from toolkit.events import Word
from toolkit.text.spoken.reading import WORD

USUAL_PACE = 15.0  # letters and spaces a second, until a speaker has been measured
WIDE_LETTERS = 3  # a Chinese, Japanese or Korean character lasts about as long as this many


class WordTimer:
    """Places words at a steady `pace`, in letters a frame. Times count from the utterance's first frame."""

    def __init__(self, pace: float) -> None:
        self.pace = pace
        self.words: list[Word] = []
        self._letters = 0

    def advance(self, text: str, frames: int, final: bool) -> list[Word]:
        """The further words that begin within `frames`. The last word of `text` counts only if `final`."""
        known = len(self.words)
        for match in WORD.finditer(text, self.words[-1].text_end if known else 0):
            start = round(self._letters / self.pace)
            if start >= frames or (match.end() == len(text) and not final):
                break
            self._letters += _letters(match)
            self.words.append(Word(match.end(), start, round(self._letters / self.pace)))
        return self.words[known:]

    @classmethod
    def fitted(cls, text: str, frames: int) -> WordTimer:
        """All of `text`, now that it is known to have taken `frames`."""
        timer = cls(max(1, sum(map(_letters, WORD.finditer(text)))) / frames)
        timer.advance(text, frames + 1, final=True)
        return timer


def _letters(match: regex.Match[str]) -> int:
    return WIDE_LETTERS if match["wide"] else len(match[0]) + 1
