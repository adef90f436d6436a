"""Money and measures."""

from __future__ import annotations

from decimal import Decimal

import regex

from toolkit.text.spoken.numbers import END, GAP, RANGE, START, Numbers, Rule, either
from toolkit.text.spoken.phrasebook import NEVER

SIGNS = {"$": "USD", "£": "GBP", "€": "EUR", "¥": "JPY", "₹": "INR", "₩": "KRW", "₽": "RUB", "R$": "BRL"}
CODES = {"US$": "USD", "A$": "AUD", "AU$": "AUD", "C$": "CAD", "CA$": "CAD", "NZ$": "NZD", "HK$": "HKD"} | {
    code: code for code in (*SIGNS.values(), "AUD", "CAD", "CHF", "CNY", "MXN", "SEK", "NOK", "DKK", "PLN")
}
CURRENCY = either(SIGNS | CODES)
_WITH_CENTS = ("USD", "EUR", "GBP", "BRL", "AUD", "CAD", "NZD", "HKD", "MXN")

# CLDR's name for each unit, then the ways to write it.
_UNITS = """
percent %; permille ‰; celsius °C ºC ℃ °_C; fahrenheit °F ºF ℉ °_F; angle-degree °;
length-kilometer km; length-meter m; length-centimeter cm; length-millimeter mm; micrometer µm μm;
nanometer nm; length-mile mi; length-yard yd yds; length-foot ft; length-inch in;
square-kilometer km² km2 sq_km; area-square-meter m² m2 sq_m; square-centimeter cm² cm2; hectare ha;
square-foot ft² sq_ft sq._ft sqft; square-mile mi² sq_mi; cubic-meter m³ m3; cubic-centimeter cm³ cm3 cc;
kilogram kg kgs; mass-gram g; milligram mg; microgram µg μg mcg; mass-pound lb lbs; mass-ounce oz;
volume-liter l L; milliliter ml mL; deciliter dl dL; centiliter cl; volume-gallon gal; quart qt;
volume-fluid-ounce fl_oz fl._oz; tablespoon tbsp Tbsp; teaspoon tsp;
duration-hour h hr hrs; duration-minute min mins; duration-second s sec secs; millisecond ms;
microsecond µs μs; nanosecond ns; duration-year yr yrs; duration-month mo;
kilometer-per-hour km/h kph kmh; mile-per-hour mph MPH; speed-meter-per-second m/s;
meter-per-square-second m/s² m/s^2; mile-per-gallon mpg;
kilowatt-hour kWh kwh KWh; kilocalorie kcal; energy-calorie cal; kilojoule kJ; energy-joule J;
power-watt W; kilowatt kW; megawatt MW; gigawatt GW; horsepower hp; electric-volt V; milliampere mA;
electric-ampere A; electric-ohm Ω; frequency-hertz Hz; kilohertz kHz; megahertz MHz; gigahertz GHz;
kilobyte kB KB; megabyte MB; gigabyte GB; terabyte TB; megapixel MP; graphics-pixel px;
pound-force-per-square-inch psi; hectopascal hPa; kilopascal kPa; millimeter-ofhg mmHg; part-per-1e6 ppm
"""
UNITS = {
    written.replace("_", " "): name for name, *forms in map(str.split, _UNITS.split(";")) for written in forms
}
_ENGLISH_UNITS = {  # those that CLDR lacks
    "¢": "{} cent|s",
    "dB": "{} decibel|s",
    "Wh": "{} watt hour|s",
    "MWh": "{} megawatt hour|s",
    "GWh": "{} gigawatt hour|s",
    "mAh": "{} milliamp hour|s",
    "kbps": "{} kilobit|s per second",
    "Mbps": "{} megabit|s per second",
    "Gbps": "{} gigabit|s per second",
    "rpm": "{} revolution|s per minute",
    "bpm": "{} beat|s per minute",
    "fps": "{} frame|s per second",
}
# Where a unit's sign is also a word or a letter, what must hold for it to be the unit.
_ONLY_IF = {
    "in": rf"(?<=\d|\bft\.? \d+ )in|in(?=\.?{GAP}(?:long|wide|tall|high|deep|thick|x|by)\b)",
    "ha": r"ha(?! \p{L}+[ao]\b)",  # Spanish and Italian "has"
    "s": r"(?<!\d0|\d{3})s",
    "A": r"(?<=\d\.\d+ ?)A",
    "J": r"(?<= )J(?!\.)",
}
DOTTED = r"(?:in|ft|mi|yds?|oz|lbs?|gal|qt|tb?sp|mins?|secs?|hrs?)\."  # this dot need not end a sentence
_CROWDS = "people|users|views|followers|subscribers|downloads|copies|parameters|tokens|words|steps|years"
_NO_NOUNS = (
    r"(?:a|an|the|and|or|but|so|if|as|than|that|which|when|because|plus|of|off|for|per|each|every|in|on|at|"
    r"to|from|by|with|without|into|over|under|between|before|after|about|through|across|towards?|back|away|"
    r"ago|more|less|now|today|tomorrow|yesterday|apiece|here|there|too|left|please|again|instead|anyway|then|"
    r"just|only|also|I|you|he|she|it|we|they|is|are|was|were|be|has|have|had|will|would|can|could|should|may|"
    r"might|must|do|does|did|go|goes|went|gets?|covers|buys|includes|means|costs?|paid|spent|took|takes|"
    r"comes|makes|seems|looks|stays|\w{3,}ed|(?!dai|week|month|year)\w{3,}ly)\b"
)
_DETERMINER = (  # with perhaps an adjective
    r"\b(?i:(?-i:a)|an|the|each|every|another|this|my|your|his|its|our|their|two|three|four|five|ten) "
    rf"(?:(?!{_NO_NOUNS}|\w+s |first|last|next)[a-z]+ )?"
)
_AFTER_ARTICLE = regex.compile(r"(?<=\b(?:an?|An|(?<![\w,] )A) )")
_AFTER_DETERMINER = regex.compile(rf"(?<={_DETERMINER})")
_NOUN = regex.compile(rf" (?!{_NO_NOUNS})\p{{L}}")
_PRICED = regex.compile(r" (?:(?:bill|note|coin|fee|voucher|coupon|ticket)s?|gift)\b")
AWAITS_NOUN = rf"(?<={_DETERMINER})\d\S*{GAP}{either(UNITS)}"


class Amounts:
    def __init__(self, numbers: Numbers) -> None:
        self._numbers, self._book = numbers, numbers.book
        self._extra = _ENGLISH_UNITS if self._book.code == "en" else {}

    def rules(self) -> list[Rule]:
        number, signed, scales = self._numbers.pattern, self._numbers.signed, self._book.scales
        spelled, short = [s for s in scales if len(s) > 2], [s for s in scales if len(s) <= 2]
        scale = rf"(?:{GAP}?(?P<scale>{either(spelled)})|(?P<scale>{either(short) if short else NEVER}))"
        scale = rf"(?:{scale}{END})?" if scales else rf"(?P<scale>{NEVER})?"
        dash = RANGE if self._book.signs else NEVER
        rate = rf"(?:/(?P<per>\p{{L}}+){END})?" if self._book.signs else rf"(?P<per>{NEVER})?"
        units = "|".join(_ONLY_IF.get(u, regex.escape(u)) for u in sorted(UNITS | self._extra, key=len)[::-1])
        unit = rf"(?P<unit>{units}){END}(?!['’&]\p{{L}})"
        unit += rf"(?:\.(?<={DOTTED})(?={GAP}\p{{Ll}}|(?<=ft\.){GAP}\d))?"
        counted = rf"(?P<scale>{either(short)})(?={GAP}(?:{_CROWDS})\b)" if short else NEVER
        amount = rf"(?:(?P<low>{signed}){dash})?(?P<n>{signed})"
        return [
            Rule(
                rf"(?P<minus>(?<!\S)[-−])?{START}(?P<sign>{CURRENCY}){GAP}?"
                rf"(?:(?P<low>{number})(?:{dash}|{GAP}{dash}{GAP}(?=(?P=sign))(?!.*=))(?P=sign)?)?"
                rf"(?P<n>{signed}){scale}(?:{GAP}(?P<code>{either(CODES)}){END})?{rate}",
                self._money,
            ),
            Rule(rf"{amount}{scale}{GAP}?(?P<sign>{CURRENCY})(?!{GAP}?\d){END}{rate}", self._money),
            Rule(rf"""(\d)['′]{GAP}?(\d\d?)(?:["″]|'')?{END}""", self._height),
            Rule(rf"{START}{amount}{counted}", lambda found: self._amount(found, "{} ").strip()),
            Rule(rf"{START}{amount}{scale}(?:{GAP}|(?P<joined>-))?{unit}{rate}", self._measure),
            Rule(rf"(?<=(?P<whole>\d{GAP}?)?(?:[¼-¾⅐-⅞]|\b\d/\d){GAP}?){unit}", self._after_fraction),
        ]

    def _money(self, found: regex.Match[str]) -> str:
        numbers, parts = self._numbers, found.groupdict()
        sign = parts.get("code") or found["sign"]
        code, value = (SIGNS | CODES)[sign], numbers.value(found["n"])

        singular = self._describes_noun(found)

        def named(count: Decimal | int) -> str:
            return "{} " + numbers.currency(code, 1 if singular else count, short=sign in SIGNS)

        plain = not (found["low"] or found["scale"])
        if plain and value.as_tuple().exponent == -2 and code in _WITH_CENTS and self._book.cents:
            whole, cents = divmod(int(value * 100), 100)
            cent = ("penny", "pence") if (code, self._book.code) == ("GBP", "en") else self._book.cent
            large = self._count(str(whole), named(whole))
            small = self._count(str(cents), "{} " + cent[cents != 1 and not singular])
            together = "{whole} {cents}" if singular else self._book.cents
            spoken = together.format(whole=large, cents=small) if whole else small
            spoken = spoken if cents else large
            spoken = f"{self._book.sign('-')} {spoken}" if found["n"][0] in "-−" else spoken
        else:
            spoken = self._amount(found, named(100 if found["scale"] else value))
        return (f"{self._book.sign('-')} " if parts.get("minus") else "") + spoken + self._rate(found)

    def _measure(self, found: regex.Match[str]) -> str:
        singular = found["joined"] or self._describes_noun(found)
        count = 1 if singular else 100 if found["scale"] else self._numbers.value(found["n"])
        return self._amount(found, self._unit(found["unit"], count)) + self._rate(found)

    def _describes_noun(self, found: regex.Match[str]) -> bool:
        """As in "a five dollar bill", where English has the singular."""
        text, start, end = found.string, found.start(), found.end()
        if self._book.code != "en" or found["scale"]:
            return False
        if _AFTER_ARTICLE.match(text, start):
            return bool(text.startswith(" ", end))
        return bool(
            _PRICED.match(text, end) or (_AFTER_DETERMINER.match(text, start) and _NOUN.match(text, end))
        )

    def _after_fraction(self, found: regex.Match[str]) -> str:
        return self._unit(found["unit"], 2 if found["whole"] else 1).format("").strip()

    def _height(self, found: regex.Match[str]) -> str:
        feet, inches = found.groups()
        return " ".join(self._count(n, self._unit(u, int(n))) for n, u in ((feet, "ft"), (inches, "in")))

    def _unit(self, written: str, count: Decimal | int) -> str:
        if written in self._extra:
            return self._extra[written].replace("|s", "" if count == 1 else "s")
        return self._numbers.unit(UNITS[written], count)

    def _amount(self, found: regex.Match[str], phrase: str) -> str:
        """A number or a range, with any "million", in the place that `phrase` has for it."""
        if found["scale"]:
            phrase = phrase.replace("{} ", f"{{}} {self._book.scales[found['scale']]} {self._book.of}")
            phrase = phrase.replace("de euros", "d'euros") if self._book.code == "fr" else phrase
        low = f"{self._numbers.number(found['low'])} {self._book.sign('–')} " if found["low"] else ""
        return low + self._count(found["n"], phrase)

    def _count(self, written: str, phrase: str) -> str:
        return phrase.format(self._numbers.number(written, noun=phrase.format("").strip()))

    def _rate(self, found: regex.Match[str]) -> str:
        if not (per := found["per"]):
            return ""
        return f" {self._book.sign('/')} {self._unit(per, 1).format('').strip() if per in UNITS else per}"
