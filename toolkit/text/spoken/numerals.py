"""Telephone numbers, ordinals, Roman numerals, fractions and plain numbers."""

from __future__ import annotations

import unicodedata

import regex

from toolkit.text.spoken.calendar import german_ending
from toolkit.text.spoken.codes import code_rules
from toolkit.text.spoken.numbers import END, GAP, PART, START, Numbers, Rule

_DIALLED = (
    r"(?i:\b(?:call|dial|phone|tel|telefon|téléphone|teléfono|fax|text)"
    r"(?: number)?(?: is| us at| me at| us on| me on)?\W{1,3})"
)
_TELEPHONES = (
    r"\+\d{1,3}(?:[-. ]?\(?\d{1,4}\)?){2,5}",
    r"(?:1[-. ])?(?:\(\d{2,5}\) ?|\d{3}[-. ])\d{3,4}[-. ]\d{4}",
    r"0\d{1,4}(?:[-./ ]\d{2,8}){1,4}",
    r"\d{2,}(?:-\d{2,}){2,}",
    r"(?!\d\d0-\d\d\d0)\d{3}-\d{4}",  # 500-1000 is a range
    r"\d{3} 0\d{3}|(?<=\b(?:my|our|your|My|Our|Your) number is )\d+",
    r"\d{4}(?: \d{4}){3}",
)
_COUNTING = (
    "War|Chapter|Part|Act|Scene|Volume|Vol\\.|Book|Section|Article|Title|Type|Phase|Stage|Level|Class|Grade|"
    "Division|Episode|Bowl|Appendix|Table|Figure|Mark|Vatican|Kapitel|Band|Teil"
)
_COUNTING_IN_ANY_CASE = "world war|siglo|século|secolo|chapitre|capítulo|capitolo|tome"
_RULERS = (
    "Henry|Edward|George|William|Charles|James|Richard|Elizabeth|Mary|Louis|Philip|John|Paul|Pius|Leo|"
    "Benedict|Gregory|Clement|Innocent|Urban|Francis|Napoleon|Frederick|Wilhelm|Peter|Ivan|Nicholas|"
    "Alexander|Catherine|Ferdinand|Felipe|Carlos|Alfonso|Gustav|Ramesses|Ramses|Thutmose|Cleopatra|"
    "Ptolemy|Darius|Constantine|Mehmed|Otto|Ludwig|Friedrich|Heinrich|Karl"
)
_RULER = rf"\b(?:{_RULERS}|(?:King|Queen|Pope|Emperor|Empress|Tsar|Czar|Pharaoh|Sultan) \p{{Lu}}\p{{Ll}}+) "
_HEIR = rf"\b(?:{_RULERS}|Martin|Robert|Thomas|Joseph|David|Michael)(?: \p{{Lu}}[\p{{Ll}}.]+){{1,2}} "
_SEQUEL = r"(?<=\p{Lu}\p{Ll}{3,} )(?<!This |That |Your |Their )IV(?! (?:line|drip|fluid|bag|access|anti))"
_ROMAN = r"(?P<roman>(?=[IVXL])(?:XC|XL|L?X{0,3})(?:IX|IV|V?I{0,3}))(?<=[IVXL])"
_ROMAN_VALUES = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100}
# "Tell Henry I called": the pronoun is followed by its verb, and the numeral by one of these.
_NO_PRONOUN = r"(?=[.,;:!?)]|['’]s\b|\s*\Z|\s*\n| (?:of|and|in|is|has|ruled|reigned|died|became|\p{Lu}))"
_NO_PRONOUN_AFTER = r"(?i:world war) \Z|(?:\A|\n|[.!?] |\b(?:King|Queen|Pope|Emperor|Tsar) )\w+ \Z"
DOUBTFUL = rf"(?<=\b(?:{_COUNTING}) |{_RULER})(?:I|[VX]\.)|\bIV"  # the next word says if it is a numeral


class Numerals:
    def __init__(self, numbers: Numbers) -> None:
        self._numbers, self._book = numbers, numbers.book

    def telephones(self) -> list[Rule]:
        whole = rf"{END}(?![.,]\d)"
        return [
            Rule(rf"(?<![\w.,+-])(?=(?:\D{{0,2}}\d){{7}})(?:{'|'.join(_TELEPHONES)}){whole}", self._digits),
            Rule(rf"(?<={_DIALLED})(?!\d+00\b(?![- ]\d))\d{{3,}}(?:[- ]\d{{2,}})*{whole}", self._digits),
        ]

    def codes(self) -> list[Rule]:
        return code_rules(self._digits)

    def whole(self) -> Rule:
        """A number that is no part of a date, a time or a word."""
        return Rule(r"(?<![^\s(])[1-9]\d*(?![^\s,;!?)]|,\d| \d)", self._number)

    def rules(self) -> list[Rule]:
        numbers, code = self._numbers, self._book.code
        nth = {"en": "(?i:st|nd|rd|th)", "fr": "er|re|ère|e|ème", "de": rf"\.(?={GAP}\p{{L}})"}
        noun = r"\p{Lu}\w+" if code == "de" else r"(?!para|menos|mais|vezes|entre|sobre|meno)\p{Ll}{4,}"
        noun += r"|(?:d[ií]a|a[ñn]o|m[eê]s|ora)\b"
        german_dot = rf"(?:\.(?={GAP}\p{{Ll}}))?" * (code == "de")
        english = [
            Rule(rf"(?:(\d+){GAP})?(?<![\d/.])([1-9])/([2-9]|10|16|32|100){END}(?![/.]\d)", self._fraction),
            Rule(rf"()(?<![\d/.])([1-9]\d?)/(\d{{2,4}})(?={PART})", self._fraction),
            Rule(rf"(?:(\d+){GAP}?)?([¼-¾⅐-⅞])", self._fraction),
        ]
        return [
            Rule(rf"({numbers.pattern})({nth.get(code, r'[.]?[ºª]')}){END}", self._ordinal),
            Rule(
                r"(?<=(?:\A|\n) *)(\d\d?)([.)] )", lambda item: numbers.number(item[1]) + item[2]
            ),  # of a list
            *english * (code == "en"),
            Rule(
                rf"(?<=\d{GAP})(?:Mio|Mrd)\b\.?(?={GAP}\p{{L}})",
                lambda found: self._book.scales.get(found[0]),
            ),
            Rule(r"(?<![\d.])(?!\d{1,3}(?:\.\d{3})+(?!\.?\d))\d+(?:\.\d+){2,}", self._dotted),
            Rule(r"0\d+(?![.,]\d)|\d{10,}(?![.,]\d)", self._digits),
            Rule(rf"{numbers.signed}(?={GAP}(?P<noun>{noun})|)", self._number),
            Rule(rf"(?<={_RULER}|{_HEIR}(?=II)){_ROMAN}{END}{german_dot}", self._ruler),
            Rule(rf"(?<=\b(?:{_COUNTING}) |\b(?i:{_COUNTING_IN_ANY_CASE}) ){_ROMAN}{END}", self._roman),
            Rule(rf"(?<=\b(?i:{_COUNTING}) )(?=[IVX]{{2}}){_ROMAN}{END}", self._roman),
            *[Rule(rf"{START}(?=[IVX]+(?:e|ème) siècle){_ROMAN}(?:e|ème)", self._century)] * (code == "fr"),
            Rule(rf"{START}(?=II|VI|IX|XI|XV|XX[IV]|{_SEQUEL}){_ROMAN}{END}", self._roman),
        ]

    def _number(self, found: regex.Match[str]) -> str:
        return self._numbers.number(found[0], found.groupdict().get("noun") or "")

    def _digits(self, found: regex.Match[str]) -> str:
        groups = ", ".join(map(self._group, regex.findall(r"\d+", found[0])))
        return f"{self._book.sign('+')} {groups}" if found[0][0] == "+" else groups

    def _group(self, digits: str) -> str:
        pair = self._book.code == "fr" and len(digits) == 2 and digits[0] != "0"
        return self._numbers.spell(int(digits)) if pair else self._numbers.digits(digits)

    def _dotted(self, found: regex.Match[str]) -> str:
        """A version or an address."""
        point = "point" if self._book.code == "en" else self._book.sign(".")
        return f" {point} ".join(map(self._numbers.number, found[0].split(".")))

    def _ordinal(self, found: regex.Match[str]) -> str | None:
        value = self._numbers.value(found[1])
        form = "feminine" if found[2].endswith(("ª", "re")) else "masculine"
        chosen = german_ending(found) if self._book.code == "de" else form
        return self._numbers.ordinal(int(value), chosen) if chosen and value == int(value) else None

    def _fraction(self, found: regex.Match[str]) -> str | None:
        whole, *written = found.groups()
        above, below = map(int, unicodedata.normalize("NFKC", "⁄".join(written)).split("⁄"))
        if above >= below:
            return None
        part = {2: "half", 4: "quarter"}.get(below) or self._numbers.ordinal(below).removeprefix("one ")
        count = "a" if whole and above == 1 and below != 8 else self._numbers.spell(above)
        return (f"{self._numbers.number(whole)} and " if whole else "") + f"{count} {part}{'s' * (above > 1)}"

    def _roman(self, found: regex.Match[str]) -> str | None:
        return self._numbers.spell(value) if (value := _roman_value(found)) else None

    def _century(self, found: regex.Match[str]) -> str:
        return self._numbers.ordinal(_roman_value(found))

    def _ruler(self, found: regex.Match[str]) -> str | None:
        value, code = _roman_value(found), self._book.code
        if (
            not value
            or found["roman"] == "L"
            or regex.match(r"(?<=\b[VX])\. \p{Lu}", found.string, pos=found.end())
        ):
            return None  # "John V. Smith" has an initial
        if code == "en" or code == "de":
            return {"en": "the ", "de": "der "}[code] + self._numbers.ordinal(value)
        counted = value > {"fr": 1, "it": 99}.get(code, 10)
        return self._numbers.spell(value) if counted else self._numbers.ordinal(value)


def _roman_value(found: regex.Match[str]) -> int:
    """0 if it is more likely the pronoun."""
    text, before = found.string, found.string[: found.start()]
    if found["roman"] == "I":
        sure = regex.search(_NO_PRONOUN_AFTER, before)
        pronoun = regex.match(r"['’](?!s\b)", text, pos=found.end())
        if pronoun or not (sure or regex.match(_NO_PRONOUN, text, pos=found.end())):
            return 0
    values = [_ROMAN_VALUES[letter] for letter in found["roman"]]
    return sum(
        -value if value < after else value for value, after in zip(values, [*values[1:], 0], strict=True)
    )
