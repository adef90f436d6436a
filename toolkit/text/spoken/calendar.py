"""Dates, times of day and years."""

from __future__ import annotations

import regex

from toolkit.text.spoken.numbers import END, GAP, PLURAL, RANGE, START, Numbers, Rule, either
from toolkit.text.spoken.phrasebook import NEVER

_DAY, _MONTH, _YEAR = r"(?P<day>3[01]|[12]\d|0?[1-9])", r"(?P<month>1[0-2]|0?[1-9])", r"(?P<year>[12]\d{3})"
_WHOLE = rf"{END}(?![.,:/]\d)"  # no more of the number follows
_HALF = rf"{GAP}?(?P<half>[apAP])(?:\.{GAP}?[mM]{END}(?P<dot>\.)?|[mM]{END})"
_SENTENCE = regex.compile(r"\s*\Z|\s*\n|\s+(?!\w+day\b|[A-Z]{2}|Eastern|Central|Pacific)\p{Lu}")
_BEFORE_YEAR = regex.compile(
    r"(?i)(?<=\b(?:in|since|until|year|circa|seit|jahre?|bis) |\bAD )|"
    r"(?<=\b(?:by|from|the|of|before|after|early|late|\d{4} (?:to|and)) )(?:19|20)"
)
_COUNTED = {  # what follows a number that is no year
    "en": PLURAL,
    "de": r" \p{Lu}",
}
_OPERATOR = r"[-+×÷=*/]|times"
_GERMAN_ENDINGS = (
    (regex.compile(r"(?i)(?<=\b(?:am|vom|zum|zur|dem|den|des|im|beim|bis|seit|ab) )"), "n"),
    (regex.compile(r"(?i)(?<=\b(?:der|die|das) )"), "plain"),
)


def german_ending(found: regex.Match[str]) -> str | None:
    """The form of an ordinal, if an article stands before it."""
    return next((form for cue, form in _GERMAN_ENDINGS if cue.match(found.string, found.start())), None)


class Calendar:
    def __init__(self, numbers: Numbers) -> None:
        self._numbers, self._book, self._english = numbers, numbers.book, numbers.book.code == "en"
        self._names = {month: name for name, month in numbers.months("wide").items()}
        self._months = numbers.months("wide") | numbers.months("abbreviated")
        self._months |= {"Sept": 9} if self._english else {}
        full = either(self._names.values())
        self.month = rf"(?:{full}|{either(self._months)}(?:\.(?={GAP}(?:\d|\Z)))?){END}"

    def rules(self) -> list[Rule]:
        code, name = self._book.code, rf"(?P<name>{self.month})"
        hour, minute = r"(?P<hour>2[0-4]|[01]?\d)", r"(?P<minute>[0-5]\d)"
        half = _HALF if self._english else rf"(?P<half>{NEVER})(?P<dot>)"
        word = {"de": rf"{GAP}Uhr", "pt": rf"{GAP}?h(?:oras)?", "fr": rf"{GAP}heures"}.get(code, NEVER)
        nth = "(?:st|nd|rd|th)?" if self._english else r"(?:\.|er|[º°])?"
        year = rf"(?:,?{GAP}(?:de{GAP})?{_YEAR}{_WHOLE})?"
        last = rf"(?:{RANGE}(?P<last>3[01]|[12]\d|[1-9]))?"
        short_year = r"(?P<year>[12]\d{3}|\d\d)"
        times = [
            rf"{hour}:{minute}(?::(?P<second>[0-5]\d))?(?:{half}|{word}{END}|{_WHOLE}|(?=Z\b))",
            rf"{hour}(?:\.{minute})?(?:{half}|{word if code == 'de' else NEVER}{END})",
            *([rf"{hour}{GAP}?h(?:{GAP}?{minute})?{END}"] if code in ("fr", "pt") else []),
        ]
        dates = [
            rf"{_YEAR}(?P<mark>[-/]){_MONTH}(?P=mark){_DAY}(?:{END}|T(?=\d))",
            *([rf"{_MONTH}/{_DAY}/{short_year}{_WHOLE}", rf"{_MONTH}-{_DAY}-{_YEAR}"] * self._english),
            rf"{_DAY}/{_MONTH}/{short_year}{_WHOLE}",
            rf"{_DAY}(?P<mark>[-.]){_MONTH}(?P=mark){_YEAR}{_WHOLE}",
            rf"{_DAY}{nth}{GAP}(?:(?:of|de){GAP})?{name}{year}",
            *([rf"(?P<first>){name}{GAP}{_DAY}{nth}{last}{_WHOLE}(?!%){year}"] * self._english),
        ]
        return [
            *(Rule(START + pattern, self._date) for pattern in dates),
            *([Rule(rf"{START}{name}{GAP}{_YEAR}{_WHOLE}", self._month)] * self._english),
            *(Rule(rf"(?<![\d:.]){pattern}", self._time) for pattern in times),
            *([Rule(rf"{START}['’]?([12]\d\d0|[1-9]0)['’]?s{END}", self._decade)] * self._english),
            Rule(
                rf"{START}(?!1000)(1\d\d\d|20\d\d)(?:{RANGE}(1[1-9]\d\d|20\d\d|\d\d))?{_WHOLE}", self._years
            ),
        ]

    def _date(self, found: regex.Match[str]) -> str:
        numbers, parts = self._numbers, found.groupdict()
        month = self._months[found["name"].rstrip(".")] if "name" in parts else int(found["month"])
        day = self._day(int(found["day"]), found)
        if parts.get("last"):
            day += f" {self._book.sign('–')} {self._day(int(found['last']), found)}"
        template = self._book.date
        if self._english and "name" in parts and "first" not in parts:
            has_article = found.string[: found.start()].lower().endswith("the ")
            template = "the " * (not has_article) + "{day} of {month}, {year}"
        if not found["year"]:
            return str(regex.sub(r",? (?:de )?\{year\}", "", template)).format(
                day=day, month=self._names[month]
            )
        return template.format(day=day, month=self._names[month], year=numbers.year(int(found["year"])))

    def _month(self, found: regex.Match[str]) -> str:
        month = self._names[self._months[found["name"].rstrip(".")]]
        return f"{month} {self._numbers.year(int(found['year']))}"

    def _day(self, day: int, found: regex.Match[str]) -> str:
        if self._book.first_day:
            return self._book.first_day if day == 1 else self._numbers.spell(day)
        return self._numbers.ordinal(day, german_ending(found) or "r")

    def _time(self, found: regex.Match[str]) -> str:
        numbers, parts = self._numbers, found.groupdict()
        hour, minute, half = int(found["hour"]), int(found["minute"] or 0), parts.get("half")
        template = self._book.clock[minute > 0]
        if self._english and not minute and (half or not 0 < hour < 13):
            template = "{hour}" if half else "{hour} hundred" if hour % 24 else "midnight"
        spoken = template.format(
            hour=numbers.spell(hour, "cardinal-neuter", "cardinal-feminine"),
            hours=numbers.unit("duration-hour", hour).format("").strip(),
            minute="oh " * (self._english and minute < 10) + numbers.spell(minute),
        )
        if second := int(parts.get("second") or 0):
            seconds = numbers.unit("duration-second", second).format(numbers.spell(second))
            spoken = self._book.cents.format(whole=spoken, cents=seconds)
        ends_sentence = parts.get("dot") and _SENTENCE.match(found.string, found.end())
        return spoken + (f" {half.lower()} m" if half else "") + ("." if ends_sentence else "")

    def _decade(self, found: regex.Match[str]) -> str:
        return str(regex.sub("y$", "ie", self._numbers.year(int(found[1])))) + "s"

    def _years(self, found: regex.Match[str]) -> str | None:
        text = found.string
        counts = regex.match(_COUNTED.get(self._book.code, NEVER), text, pos=found.end())
        sums = regex.search(rf"(?:{_OPERATOR}) \Z", text[: found.start()]) or "=" in text[found.end() :]
        if (counts or sums or found[1] < "1100") and not _BEFORE_YEAR.match(text, found.start()):
            return None
        years = (self._numbers.year(int(year)) for year in found.groups() if year)
        return f" {self._book.sign('–')} ".join(years)
