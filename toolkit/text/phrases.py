"""Cuts streaming text into phrases for a voice: a short first one, then whole clauses."""

from __future__ import annotations

import regex

from toolkit.errors import require
from toolkit.languages import find
from toolkit.text.punctuation import (
    CLOSERS,
    LINE_BREAKS,
    NO_BREAK_SPACES,
    WIDE_STOPS,
    Ending,
    ending,
    is_title,
    settle,
)

_LONGEST_UNBROKEN = 2048  # characters
_UNBROKEN = regex.compile(r"://|www\.|\xa0")
_MARK = regex.compile(r"\p{M}")
_CJK = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]")
_TRAILERS = WIDE_STOPS | frozenset(CLOSERS + ".!?…")  # these stay with the stop before them


class PhraseSplitter:
    """Joined, the phrases are the input, and they are the same however the input was split.

    A phrase ends at a clause, sentence or line end, or when it is full: `first_words` words for the
    first, `second_words` for the second, then `max_words`. It comes out with the first whitespace
    character after it, which it carries. Only after an abbreviation, an initial, a titled name or a
    clock time does it wait for the next word. A run without spaces is cut at CJK punctuation, or else
    after `max_chars` characters unless it is a URL or has no-break spaces.

    `language` adds that language's abbreviations. In
    one that spaces its clauses and not its words, such as Thai, each space ends a phrase.
    """

    def __init__(
        self,
        *,
        first_words: int = 3,
        second_words: int = 12,
        max_words: int = 30,
        max_chars: int = 200,
        language: str = "en",
    ) -> None:
        self._caps = (first_words, second_words, max_words)
        self._max_chars = max_chars
        names = ("first_words", "second_words", "max_words", "max_chars")
        for name, value in zip(names, (*self._caps, max_chars), strict=True):
            require(isinstance(value, int) and value >= 1, f"{name} must be an integer from 1, not {value!r}")
        known = find(language)
        self._language = known.code if known else language
        if known and not known.spaced and not known.script.startswith("Han"):
            self._caps = (1, 1, 1)
        self._restart()

    def _restart(self) -> None:
        self._ready: list[str] = []
        self._phrase: list[str] = []  # characters not yet in a phrase
        self._word: list[str] = []  # those since the last whitespace
        self._words = 0  # finished words in the phrase, not counting bare punctuation
        self._cuts = 0
        self._hurried = self._uncapped = False
        self._doubt: tuple[Ending, int] | None = None  # and where the cut would be
        self._starts_item = True
        self._next_item: str | None = None  # the number that would continue a list
        self._after_stop = False
        self._after_title = False
        self._stopped = False  # the word so far ends in a CJK stop and any closing marks

    def push(self, text: str) -> list[str]:
        """The phrases that `text` completes."""
        require(isinstance(text, str), f"expected text, not {type(text).__name__}")
        for char in text:
            if char.isspace() and char not in NO_BREAK_SPACES:
                self._space(char)
            else:
                self._letter(char)
        ready, self._ready = self._ready, []
        return ready

    def flush(self) -> list[str]:
        """The rest, which may be only whitespace. The next push starts a new text."""
        if self._word:
            self._settle(whole=True)
        if self._phrase:
            self._cut(len(self._phrase))
        ready = self._ready
        self._restart()
        return ready

    def hurry(self) -> None:
        """Let the phrase in hand be as short as a first one."""
        self._hurried = True

    def whole_clauses(self) -> None:
        """From here on, let no phrase but the first, or a hurried one, end in mid-clause."""
        self._uncapped = True

    @property
    def _full(self) -> bool:
        cap = self._caps[min(self._cuts, 2)]
        if self._hurried:
            return self._words >= min(cap, self._caps[0])
        return self._words >= cap and not (self._uncapped and self._cuts)

    def _letter(self, char: str) -> None:
        if self._word and (self._too_long(char) or self._stops_before(char)):
            self._settle(whole=True)
            self._word.clear()
            self._cut(len(self._phrase))
        self._stopped = char in WIDE_STOPS or (self._stopped and char in _TRAILERS)
        self._phrase.append(char)
        self._word.append(char)
        if len(self._word) == 1:
            self._settle(whole=False)

    def _too_long(self, char: str) -> bool:
        if len(self._word) % self._max_chars or _MARK.match(char):
            return False
        return len(self._word) >= _LONGEST_UNBROKEN or not _UNBROKEN.search("".join(self._word))

    def _stops_before(self, char: str) -> bool:
        """Whether a clause ends before `char` although no space marks it."""
        before, last = "".join(self._word[-2:-1]), self._word[-1]
        if not self._stopped:
            return last in ",;!?" and bool(_CJK.match(before) and _CJK.match(char))
        in_number = before.isdigit() and last in "，：．" and char.isdigit()
        return char not in _TRAILERS and not in_number

    def _space(self, char: str) -> None:
        self._phrase.append(char)
        if self._word:
            self._end_word()
        if char in LINE_BREAKS:
            self._starts_item, self._after_title = True, False
            if self._words:
                self._cut(len(self._phrase))

    def _end_word(self) -> None:
        self._settle(whole=True)
        word = "".join(self._word)
        self._word.clear()
        self._stopped = False
        kind = self._classify(word)
        self._words += any(char.isalnum() for char in word)
        if self._words and (kind is Ending.STOP or (kind is Ending.PLAIN and self._full)):
            self._cut(len(self._phrase))
        elif kind not in (Ending.PLAIN, Ending.STOP, Ending.JOINED):
            self._doubt = (kind, len(self._phrase))

    def _classify(self, word: str) -> Ending:
        """How `word` ends, given the words before it; and note what it means for the next."""
        starts_item = self._starts_item or (self._after_stop and word[:-1] == self._next_item)
        kind = ending(word, starts_item=starts_item, after_title=self._after_title, language=self._language)
        if kind is Ending.JOINED and word[:-1].isdecimal():
            self._next_item = str(int(word[:-1]) + 1)
        in_name = self._after_title and kind in (Ending.NAME, Ending.ABBREVIATION)
        self._after_title = in_name or is_title(word)
        self._after_stop = kind is Ending.STOP
        self._starts_item = word.endswith(":") or (self._starts_item and not any(map(str.isalnum, word)))
        return kind

    def _settle(self, *, whole: bool) -> None:
        if self._doubt is None:
            return
        kind, position = self._doubt
        cut = settle(kind, "".join(self._word), whole=whole, full=self._full)
        if cut is not None:
            self._doubt = None
        if cut:
            self._cut(position)

    def _cut(self, position: int) -> None:
        self._ready.append("".join(self._phrase[:position]))
        del self._phrase[:position]
        self._words, self._doubt, self._hurried = 0, None, False
        self._cuts += 1
