"""Numbers, units, currencies and months in words, from Unicode's CLDR."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import NamedTuple

import regex
from babel import Locale
from babel.numbers import get_currency_name, get_decimal_symbol
from babel.units import format_unit
from unicode_rbnf import RbnfEngine
from unicode_rbnf.engine import NoRuleForNumberError

from toolkit.text.spoken.phrasebook import Phrasebook

LONGEST = 15  # digits that are read as one number
GAP = r"[^\S\n]"  # a space of any width
START, END = r"(?<![\p{Latin}\d])", r"(?![\p{Latin}\d])"  # of a word, also amid a script without spaces
RANGE = "[-–~～〜]"  # from one number to another
# The word after a number that counts things, and the word after a fraction.
PLURAL = r" (?:people|men|women|children|feet|(?!was|has|its|this|his|thus|unless|thanks)[a-z]{2,}s)\b"
PART = r" (?:of|the|an?|as|(?:cup|\w+spoon|tb?sp|inch|mile|ounce|pound|second|chance)(?:e?s)?)\b"


class Rule(NamedTuple):
    """`say` gives the words for a match of `pattern`, or None to leave it to a later rule."""

    pattern: str
    say: Callable[[regex.Match[str]], str | None]


def either(words: Iterable[str]) -> str:
    """A pattern for any of some words, the longest first."""
    return "(?:" + "|".join(map(regex.escape, sorted(words, key=len, reverse=True))) + ")"


class Numbers:
    """One language's words. `pattern` matches a number as that language writes it."""

    def __init__(self, book: Phrasebook) -> None:
        self.book, self.locale = book, Locale.parse(book.code)
        self._engine = RbnfEngine.for_language(book.code)
        comma = get_decimal_symbol(self.locale) == ","
        group, self._point = (r"[.\xa0\u202f ]", ",") if comma else (",", r"\.")
        grouped = rf"[1-9]\d{{0,2}}(?:(?:,\d\d)*{group}\d{{3}})+(?!\d)"  # also India's 1,00,000
        self._grouped = regex.compile(rf"({grouped})(?:{self._point}(\d+))?")
        bare = r"\d+(?:[.,]\d+)?" if comma else r"\d+(?:\.\d+)?|(?<![\w.])\.\d+"
        self.pattern = rf"(?>{grouped}(?:{self._point}\d+)?|{bare})"
        self.signed = rf"(?:(?<![^\s(=])[-−])?{self.pattern}"

    @staticmethod
    def exist(code: str) -> bool:
        return code in RbnfEngine.get_supported_languages()

    def value(self, written: str) -> Decimal:
        """Without its sign."""
        written = written.lstrip("-−")
        if grouped := self._grouped.fullmatch(written):
            return Decimal(regex.sub(r"\D", "", grouped[1]) + "." + (grouped[2] or ""))
        return Decimal(written.replace(",", "."))

    def spell(self, number: int, *kinds: str) -> str:
        """By the first of CLDR's rule sets `kinds` that the language has, or else as in counting."""
        if number >= 10**LONGEST:
            return self.digits(f"{Decimal(number):f}")
        names = (f"spellout-{kind}" for kind in (*kinds, "numbering"))
        name = next(name for name in names if name in self._engine.rulesets)
        try:
            return self._engine.format_number(number, ruleset_names=[name]).text
        except NoRuleForNumberError:  # some languages' rules stop at a lower number
            return self.digits(str(number))

    def digits(self, written: str) -> str:
        return " ".join(self.spell(int(digit)) for digit in written if digit.isdecimal())

    def number(self, written: str, noun: str = "") -> str:
        """A match of `signed`, in the gender of the `noun` that it counts."""
        sign = f"{self.book.sign('-')} " if written[0] in "-−" else ""
        whole, _, decimals = f"{self.value(written):f}".partition(".")
        if len(whole) > LONGEST and not decimals:
            return sign + self.digits(whole)
        if decimals:
            before = self.number(whole) if written.lstrip("-−")[0] != "." else ""
            spoken = f"{sign}{before} {self.book.point} {self.digits(decimals)}"
            return " ".join(spoken.split()) if self.book.point else written
        gender = "feminine" if regex.match(self.book.feminine, noun) else "masculine"
        return sign + self.spell(int(whole), *([f"cardinal-{gender}"] if noun else []))

    def ordinal(self, number: int, form: str = "masculine") -> str:
        return self.spell(number, f"ordinal-{form}", "ordinal")

    def year(self, number: int) -> str:
        in_hundreds = self.book.code in ("en", "de", "nl", "sv")
        return self.spell(number, *(["numbering-year"] if in_hundreds else [])).replace("oh-", "oh ")

    def unit(self, name: str, count: Decimal | int) -> str:
        """CLDR's phrase for so many of a unit, with {} in place of the number."""
        phrase = format_unit(count, name, "long", format="0", locale=self.locale)
        return " ".join(regex.sub(r"\d+", "{}", phrase).replace("-", " ").split())

    def currency(self, code: str, count: Decimal | int, short: bool) -> str:
        name = get_currency_name(code, count, self.locale)
        if not short or self.book.noun is None:
            return name
        return str(regex.split(r"[\s-]", name)[self.book.noun])

    def months(self, width: str) -> dict[str, int]:
        return {name.rstrip("."): month for month, name in self.locale.months["format"][width].items()}
