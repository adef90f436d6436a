"""Turns markdown, links and emoji into what a person would read aloud."""

from __future__ import annotations

import html

import regex

from toolkit.errors import require
from toolkit.text.punctuation import LINE_BREAKS, WIDE_STOPS
from toolkit.text.spoken.phrasebook import ENGLISH, Phrasebook

LONGEST_WORD = 2048  # characters; a longer run is taken in pieces

_FENCE = regex.compile(r"(`{3,}|~{3,})[^`~]*")
_LINE_MARK = regex.compile(r"#{1,6}|>+|[-+*•◦▪‣]|\[[xX]?\]?|\]|[-=_*]{2,}")
_TABLE_RULE = regex.compile(r"[|:-]*")
_OPERAND = regex.compile(r"(?:^|\W)[^\W\d]$|[\d)%]$")
_TARGET = regex.compile(r"\]\((?:[^()]|\([^()]*\))*+(\))?")
_URL = regex.compile(
    r"<?(?:\b(?:https?|ftp)://(?:[^/@]*@)?(?:www\.)?|\bwww\.)(?P<host>[\w-]+(?:\.[\w-]+)*)"
    r"""(?:[:/?#](?:\([^()]*\)|[^()<>\]|])*(?<![.,;:!?"'”’*_`]))?>?""",
    regex.IGNORECASE,
)
_EMOJI = regex.compile(
    r"(?:(?![©®™‼⁉↔])[\p{Extended_Pictographic}\p{Regional_Indicator}\p{Emoji_Modifier}✓✗★☆]"
    r"[\u200d\ufe0e\ufe0f\U000e0020-\U000e007f]*)+"
)
_REWRITES = tuple(
    (regex.compile(pattern), replacement)
    for pattern, replacement in (
        (r"[\ufe0e\ufe0f\u20e3]", ""),  # what makes a digit or a sign into an emoji
        (r"<br/?>", " "),
        (r"</?(?:b|i|u|em|strong|code|sub|sup|p|ul|ol|li)>|\[\^\w+\]:?", ""),  # tags, footnotes
        (r"\\(?=[*_`#\[\]()~|>.!-])", ""),
        (r"(?<=^[^*]*\d)\*\*(?=\d)", " {power} "),
        (r"(?<=[\d)])\*(?=[\d(])|(?<=^[^*]*\w)\*(?=\w[^*]*$)", " {times} "),
        (r"\*+|`+|~~+", ""),
        (r"(?<!\w)_+|(?<!_)_++(?![\w@])", ""),  # emphasis; snake_case is left alone
        (r"(?<=\w)\[\w*\](*SKIP)(*FAIL)|!?\[|\]", ""),  # link text; items[0] is left alone
    )
)
_ENTITY = regex.compile(r"&#?\w{2,8};")


class SpeakableFilter:
    """The text returned, joined, is the same however the input was split.

    Once a word and one whitespace character after it have been pushed, its spoken form has come out.
    Plain text passes unchanged. Marks and emoji are dropped, a link becomes its text, a URL its host,
    table cells are parted by commas, and fenced code becomes a short notice, in the words of `book`.
    """

    def __init__(self, book: Phrasebook = ENGLISH) -> None:
        self._book = book
        self._restart()

    def push(self, text: str) -> str:
        """The spoken form of the words that `text` completes."""
        require(isinstance(text, str), f"expected text, not {type(text).__name__}")
        spoken = []
        for char in text:
            if char.isspace():
                spoken.append(self._end_word())
                spoken.append(self._space(char))
                continue
            self._word.append(char)
            if char in WIDE_STOPS or len(self._word) >= LONGEST_WORD:
                spoken.append(self._end_word())
        return "".join(spoken)

    def flush(self) -> str:
        """The spoken form of the last word. The next push starts a new text."""
        spoken = self._end_word()
        self._restart()
        return spoken

    def _restart(self) -> None:
        self._word: list[str] = []
        self._fence = ""  # the marks that opened the code block we are in
        self._silent = False  # the last word gave nothing, so the spaces after it are dropped too
        self._new_line()

    def _new_line(self) -> None:
        self._previous = ""  # the line's last spoken word
        self._starred = False  # stars have served as markup on this line
        self._in_table = False
        self._in_code = False
        self._in_target = False  # within the (address "title") of a link

    def _space(self, char: str) -> str:
        if char in LINE_BREAKS:
            quiet = self._fence and not self._previous
            self._new_line()
            return "" if quiet else char
        return "" if self._silent else char

    def _end_word(self) -> str:
        if not self._word:
            return ""
        word = "".join(self._word)
        spoken = self._say(word)
        self._starred |= "*" in word and self._book.sign("×") not in spoken
        self._word.clear()
        self._silent = not spoken
        self._previous = spoken or self._previous
        return spoken

    def _say(self, word: str) -> str:
        if self._fence:
            if word.endswith(self._fence):
                self._fence = ""
            return ""
        if not self._previous:
            if fence := _FENCE.fullmatch(word):
                self._fence = fence[1]
                return self._book.omitted
            if _LINE_MARK.fullmatch(word):
                return ""
            self._in_table |= word.startswith("|")
            word = word.lstrip("|")
        if word in ("*", "**") and self._expects_operator():
            return self._book.sign("×" if word == "*" else "^")
        self._in_code ^= word.count("`") % 2 == 1
        return self._cells(_plain(self._without_target(word), self._book))

    def _expects_operator(self) -> bool:
        after_word = self._previous[-1:].isalnum() and not self._starred
        return self._in_code or after_word or bool(_OPERAND.search(self._previous))

    def _without_target(self, word: str) -> str:
        if self._in_target:
            _, closed, word = word.partition(")")
            self._in_target = not closed
        for target in _TARGET.finditer(word):
            self._in_target = target[1] is None
        return str(_TARGET.sub("]", word))

    def _cells(self, word: str) -> str:
        if not self._in_table:
            return "," if word == "|" and not self._in_code else word
        if not self._previous and _TABLE_RULE.fullmatch(word):
            return ""
        return word.replace("|", ", ").rstrip()


def _plain(word: str, book: Phrasebook) -> str:
    """A word without its inline marks."""
    if word.isascii() and word.isalnum():
        return word
    word = _URL.sub(lambda url: book.address(url["host"]), word)
    word = _EMOJI.sub(_gap, word)
    for pattern, replacement in _REWRITES:
        word = pattern.sub(replacement.format(times=book.sign("×"), power=book.sign("^")), word)
    return str(_ENTITY.sub(lambda entity: html.unescape(entity[0]), word)).strip()


def _gap(emoji: regex.Match[str]) -> str:
    """An emoji that stood between two words leaves a space."""
    return " " if emoji.string[emoji.end() :][:1].isalnum() else ""


def speakable(text: str) -> str:
    """The spoken form of a whole text."""
    words = SpeakableFilter()
    return words.push(text) + words.flush()
