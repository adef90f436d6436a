"""How a voice reads, and the reader that does it while the text is still being written."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import regex

from toolkit.errors import ModelError, require
from toolkit.languages import AUTO
from toolkit.streams.speakable import LONGEST_WORD, SpeakableFilter
from toolkit.text.punctuation import WIDE_STOPS, ends_clause
from toolkit.text.spoken.abbreviations import Abbreviations
from toolkit.text.spoken.asides import Directions, Scripts, Tags
from toolkit.text.spoken.numbers import END, START, either
from toolkit.text.spoken.phrasebook import phrasebook
from toolkit.text.spoken.quantities import quantities
from toolkit.text.spoken.stage import GLUE, Edit, Piece, Rewriter, Stage

_WORD = regex.compile(rf"[^\s{''.join(WIDE_STOPS)}]{{0,{LONGEST_WORD}}}+(?s:.)")  # with what ends it


@dataclass(frozen=True)
class SpokenForm:
    """`rules` reads numbers and signs. False leaves them to the voice; a function is given each clause."""

    language: str = "en"  # `auto` follows the speaker
    rules: bool | Callable[[str], str] = True
    pronunciations: Mapping[str, str] = field(default_factory=dict)  # lower-case keys match any case
    scripts: str | None = None  # all that the voice can read, if that is known

    def following(self, language: str | None) -> SpokenForm:
        """For a reply to someone who spoke `language`."""
        return replace(self, language=language or "en") if self.language == AUTO else self

    def say(self, text: str) -> str:
        """The spoken form of a whole text."""
        return Reader(self).read(text)


class Reader:
    """Reads one text. The pieces are the same however it was split, and their written sides join to it.

    A plain word comes out with the space after it. A number waits for the word after it.
    """

    def __init__(self, form: SpokenForm) -> None:
        code = form.following(None).language
        self._scripts = Scripts(form.scripts) if form.scripts else None
        rewriters: list[Rewriter | None] = [_Names(form.pronunciations) if form.pronunciations else None]
        if callable(form.rules):
            rewriters.append(_Clauses(form.rules))
        elif form.rules:
            rewriters += [Abbreviations() if code == "en" else None, quantities(code)]
        later = [Stage(rewriter) for rewriter in (*rewriters, self._scripts) if rewriter]
        self._stages: list[Stage | _Markup] = [Stage(Tags()), Stage(Directions()), _Markup(code), *later]
        self._rest = ""

    def push(self, text: str) -> list[Piece]:
        require(isinstance(text, str), f"expected text, not {type(text).__name__}")
        text, words, start = self._rest + text, [], 0
        while word := _WORD.match(text, start):
            words.append(word[0])
            start = word.end()
        self._rest = text[start:]
        return self._read(words, final=False) if words else []

    def flush(self) -> list[Piece]:
        rest, self._rest = self._rest, ""
        return self._read([rest], final=True)

    def read(self, text: str) -> str:
        """All of the text at once."""
        return "".join(piece.spoken for piece in self.push(text) + self.flush()).replace(GLUE, " ")

    @property
    def notice(self) -> str:
        """What was left out because the voice lacks its script, if anything was."""
        skipped = " ".join(self._scripts.skipped) if self._scripts else ""
        shown = skipped if len(skipped) <= 80 else skipped[:80] + "…"
        return skipped and f"the voice cannot read this script, and skipped: {shown}"

    def _read(self, words: list[str], final: bool) -> list[Piece]:
        pieces = [Piece(word, word) for word in words]
        for stage in self._stages:
            pieces = list(stage.push(pieces, final))
        return pieces


class _Markup:
    def __init__(self, code: str) -> None:
        self._filter = SpeakableFilter(phrasebook(code))

    def push(self, pieces: list[Piece], final: bool) -> Iterator[Piece]:
        for number, (written, text) in enumerate(pieces, 1):
            spoken = self._filter.push(text)
            yield Piece(written, spoken + self._filter.flush() if final and number == len(pieces) else spoken)


class _Names:
    """The user's own pronunciations."""

    def __init__(self, pronunciations: Mapping[str, str]) -> None:
        self._said = pronunciations
        names = sorted(pronunciations, key=len, reverse=True)
        self._name = regex.compile(rf"{START}(?:{'|'.join(map(_in_its_case, names))}){END}")
        openings = {name[: space.end()].lower() for name in names for space in regex.finditer(" ", name)}
        self._opening = regex.compile(rf"(?i){START}{either(openings)}\Z") if openings else None

    def waits(self, text: str, start: int) -> bool:
        return bool(self._opening and self._opening.search(text, start))

    def edits(self, text: str, start: int) -> Iterator[Edit]:
        for name in self._name.finditer(text, start):
            said = self._said.get(name[0], self._said.get(name[0].lower(), name[0]))
            yield Edit(name.start(), name.end(), said.replace(" ", GLUE))


def _in_its_case(name: str) -> str:
    return f"(?i:{regex.escape(name)})" if name.islower() else str(regex.escape(name))


class _Clauses:
    """The user's own rules, which see a clause at a time."""

    def __init__(self, rules: Callable[[str], str]) -> None:
        self._rules = rules

    def waits(self, text: str, start: int) -> bool:
        return not ends_clause(text[start:])

    def edits(self, text: str, start: int) -> Iterable[Edit]:
        if not (clause := text[start:].strip()):
            return []
        name = getattr(self._rules, "__qualname__", type(self._rules).__qualname__)
        try:
            spoken = self._rules(clause)
        except Exception as error:
            raise ModelError(f"the spoken form {name} failed: {error!r}") from error
        if not isinstance(spoken, str):
            raise ModelError(f"the spoken form {name} returned {type(spoken).__name__}, not text")
        first = text.index(clause, start)
        return [Edit(first, first + len(clause), spoken)]
