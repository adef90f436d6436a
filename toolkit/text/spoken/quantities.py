"""Applies the rules for numbers and signs to streaming text."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import regex

from toolkit.text.spoken.amounts import AWAITS_NOUN, CURRENCY, DOTTED, Amounts
from toolkit.text.spoken.calendar import Calendar
from toolkit.text.spoken.codes import AWAITS_NAME
from toolkit.text.spoken.numbers import END, GAP, RANGE, START, Numbers, either
from toolkit.text.spoken.numerals import DOUBTFUL, Numerals
from toolkit.text.spoken.phrasebook import phrasebook
from toolkit.text.spoken.signs import OPERATOR, Signs
from toolkit.text.spoken.stage import GLUE, Edit

_NOT_PLAIN = regex.compile(r"[\p{N}\p{S}@/–-]|\b[IVXL]+(?:e|ème)?\b")
_TOKEN = regex.compile(r"\d+|\p{L}+|\S")
_COUNTED = "dollar euro pound cent percent degree o'clock Euro Dollar Prozent Grad"


class Quantities:
    """At each place, the first rule that has something to say is used. Plain words meet no rule."""

    def __init__(self, code: str) -> None:
        book = phrasebook(code)
        numbers = Numbers(book)
        calendar, numerals = Calendar(numbers), Numerals(numbers)
        dates, amounts = calendar.rules(), Amounts(numbers).rules()
        if book.signs:
            *dates, years = dates
            rules = [*dates, *numerals.telephones(), *amounts, *numerals.codes(), years]
            rules += [*Signs(numbers).rules(), *numerals.rules()]
        else:  # whole numbers and amounts that stand alone
            rules = [*amounts, numerals.whole()]
        self._rules = [(regex.compile(rule.pattern), rule.say) for rule in rules]

        written_out = either([*_COUNTED.split(), *book.scales.values()])
        self._tail = regex.compile(rf"(?: {written_out}s?{END})*")
        joins = either([*book.scales, "de", "of", "in", "sq", "sq.", "fl", "fl.", "°", "h", "x"])
        open_ends = [
            r"\p{N}\S*(?<![.,;:!?…])",
            rf"\d{GAP}?(?:{joins}|{DOTTED}|[apAP]\.?(?:[mM]\.?)?)",
            rf"\d\.?{GAP}(?:(?:de|of){GAP})?{calendar.month},?(?:{GAP}de)?",
            rf"(?<!\S)(?:{OPERATOR}|{RANGE}|{CURRENCY})|{DOUBTFUL}",
            *(
                [rf"{START}{calendar.month}(?:{GAP}\d\S*,)?", AWAITS_NAME, AWAITS_NOUN]
                if code == "en"
                else []
            ),
            *([rf"{START}\d\d?\.|\b[IVX]+(?:e|ème|\.)"] if code in ("de", "fr") else []),
        ]
        self._open_end = regex.compile(rf"(?:{'|'.join(open_ends)}){GAP}+\Z")

    def waits(self, text: str, start: int) -> bool:
        return bool(self._open_end.search(text, start))

    def edits(self, text: str, start: int) -> Iterator[Edit]:
        if not _NOT_PLAIN.search(text, start):
            return
        last = ""  # the character that was put out before `start`
        while token := _TOKEN.search(text, start):
            if edit := self._edit(text, token.start()):  # "B12" and "3D" become two words
                touches = token.start() == start and (last.isalnum() or last in (")", "%"))
                said = " " * touches + edit.text + " " * text[edit.end :][:1].isalpha()
                yield edit._replace(text=said.replace(" ", GLUE))
                start, last = edit.end, said[-1:]
            else:
                start, last = token.end(), token[0][-1]

    def _edit(self, text: str, position: int) -> Edit | None:
        for pattern, say in self._rules:
            if (found := pattern.match(text, position)) and (words := say(found)) is not None:
                tail = self._tail.match(text, found.end())  # the rest of an amount that is written out
                return Edit(position, tail.end(), words + tail[0])
        return None


@functools.cache
def quantities(code: str) -> Quantities | None:
    """A language's rules, if CLDR can spell its numbers. They hold no state."""
    return Quantities(code) if Numbers.exist(code) else None
