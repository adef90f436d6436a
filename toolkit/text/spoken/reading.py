"""One utterance's spoken text, and the way back from it to the written words."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

import regex

from toolkit.events import Word
from toolkit.text.spoken.form import Reader, SpokenForm
from toolkit.text.spoken.stage import Piece

WIDE = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}"
WORD = regex.compile(rf"(?P<wide>[{WIDE}])\p{{P}}*|[^\s{WIDE}]+")  # such a character counts as a word


class SpokenText:
    """Each written word is tied to one character of what is said for it, at the same share of the way."""

    def __init__(self, form: SpokenForm) -> None:
        self.reader = Reader(form)
        self.written = self._spoken = 0  # characters read so far
        self.held = ""  # written text that has not been read yet
        self._ties: list[int] = []  # in the spoken text
        self._ends: list[int] = []  # of each tie's word, in the written text
        self._timed = [0]  # the ends of the spoken words that have had times

    def push(self, text: str) -> str:
        """The spoken text that `text` completes."""
        pieces = self.reader.push(text)
        self.held += text
        spoken = "".join(map(self._note, pieces))
        self.held = self.held[sum(len(piece.written) for piece in pieces) :]
        return spoken

    def flush(self) -> str:
        self.held = ""
        return "".join(map(self._note, self.reader.flush()))

    def written_end(self, spoken: int) -> int:
        """How much of the written text so many spoken characters cover."""
        if spoken >= self._spoken:
            return self.written
        return self._ends[count - 1] if (count := bisect_right(self._ties, spoken)) else 0

    def written_words(self, words: Sequence[Word]) -> Iterator[Word]:
        """Times of spoken words, as those of written ones. The words of one date share its time evenly."""
        for word in words:
            del self._timed[max(1, bisect_left(self._timed, word.text_end)) :]  # a voice may time them again
            first, last = (bisect_right(self._ties, end) for end in (self._timed[-1], word.text_end))
            self._timed.append(word.text_end)
            count, length = last - first, word.end - word.start
            for index, end in enumerate(self._ends[first:last]):
                yield Word(
                    end, word.start + length * index // count, word.start + length * (index + 1) // count
                )

    def _note(self, piece: Piece) -> str:
        written, spoken = piece.written.rstrip(), piece.spoken.strip()
        start = self._spoken + len(piece.spoken) - len(piece.spoken.lstrip())
        for word in WORD.finditer(written) if spoken else ():
            self._ties.append(start + len(spoken) * sum(word.span()) // (2 * len(written) + 1) + 1)
            self._ends.append(self.written + word.end())
        self.written += len(piece.written)
        self._spoken += len(piece.spoken)
        return piece.spoken
