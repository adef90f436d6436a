"""Arithmetic, ranges, scores and addresses."""

from __future__ import annotations

import regex

from toolkit.text.spoken.numbers import END, GAP, PART, START, Numbers, Rule

OPERATOR = r"(?:[<>!=]=|[-−–+×÷=<>≤≥≠≈±/^])"
_LETTER = rf"{START}[b-zA-HJ-Zπ]{END}"  # "a" and "I" are words
_LEFT = rf"(?<=(?:[\d)%²³°]|{_LETTER}|\d[a-z]){GAP}?)"
_RIGHT = rf"(?={GAP}?(?:[-−]?[$£€]?\.?\d|[(√]|{_LETTER}))"
_SAME = {"−": "-", "==": "=", "!=": "≠", "<=": "≤", ">=": "≥", "~": "≈", "/": "÷"}
_CLOCK = r"(?:\d:\d\d|\d ?[apAP]\.?[mM]\.?)"
_TILDE, _AMOUNT = "[~～〜]", r"\d\S*(?: \p{L}+)?"
_SUM = regex.compile(r"[=+×÷]|\b(?:times|what is|what's|much is|calculate|solve)\b", regex.IGNORECASE)
_SCORED = regex.compile(
    r"(?i)(?<=\b(?:rat(?:e[ds]?|ings?)|scor(?:e[ds]?|ing)|grade[ds]?|marks?|g[ia]ves?|g[eo]ts?|solid)\b"
    r"(?: [\w'’]+){0,3}:? )|\S+ (?:stars?|points|marks|rating|score|correct|right)\b"
)
_DATED = regex.compile(r"(?i)(?<=\b(?:on|by|due|until|from|since|before|after|\w+day,?) )")


class Signs:
    def __init__(self, numbers: Numbers) -> None:
        self._numbers, self._book = numbers, numbers.book

    def rules(self) -> list[Rule]:
        sign, number = self._book.sign, self._numbers.pattern
        return [
            Rule(r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+|(?<![^\s(])@\w+", self._address),
            Rule(rf"(?<![/.\d])({number})(/| / )({number}){END}(?!/)", self._score),
            Rule(rf"(?:{_TILDE}(?<={_AMOUNT}.)|(?<=\d)—)(?=[$£€]?\d)", lambda _: sign("–")),
            Rule(rf"{_TILDE}(?<={_AMOUNT} .)(?= [$£€]?\d)", lambda _: sign("–")),
            Rule(rf"(?<=[\w)])(?:\^2(?![.,]?\d)|{GAP}?²)", lambda _: sign("²")),
            Rule(rf"(?<=[\w)])(?:\^3(?![.,]?\d)|{GAP}?³)", lambda _: sign("³")),
            Rule(r"(?<=[\w)])\^[-−](?=\d)", lambda _: f"{sign('^')} {sign('-')}"),
            Rule(r"(?<=[\w)])\^(?=[\w(])|√", self._operator),
            Rule(rf"(?<={_CLOCK}{GAP}?)[-–](?={GAP}?\d)", lambda _: sign("–")),
            Rule(rf"(?<=[\d)%]|{_LETTER})[-−–]{_RIGHT}(?!{GAP})", self._dash),
            Rule(rf"{_LEFT}(?<={GAP})[-−–](?={GAP}){_RIGHT}", self._dash),
            Rule(rf"(?<=\d)x(?=\d)|(?<=\d{GAP})x(?={GAP}\d)", self._cross),
            Rule(rf"(?<=\d)x(?={GAP}(?:\p{{Ll}}+er|more|less|as|the)\b)", lambda _: sign("×")),
            Rule(rf"(?<=\d)/(?=\d)|{_LEFT}(?<={GAP})/{_RIGHT}", self._slash),
            Rule(rf"(?<=\d):(?=\d{{1,2}}{END})", lambda _: sign("–")),
            Rule(rf"{_LEFT}(?![-−–/]){OPERATOR}{_RIGHT}|(?<=\S{GAP})[=+×÷≠≤≥](?={GAP}\S)", self._operator),
            Rule(rf"(?<=\ba{GAP})[<>]{_RIGHT}|(?<=\d[eE])-(?=\d)", self._operator),
            Rule(r"(?<=\w)=(?=\w)|(?<![^\s(])[~≈#+±](?=[$£€]?\d)", self._operator),
            Rule(r"(?<![^\s(])[<>](?=[$£€]?\d)", self._bound),
        ]

    def _operator(self, found: regex.Match[str]) -> str | None:
        return self._book.signs.get(_SAME.get(found[0], found[0]))

    def _bound(self, found: regex.Match[str]) -> str:
        return self._book.sign(found[0]).removeprefix("is ")

    def _address(self, found: regex.Match[str]) -> str:
        def spelled(digits: regex.Match[str]) -> str:
            short = len(digits[0]) == 2 and digits[0][0] != "0"
            return f" {self._numbers.number(digits[0]) if short else self._numbers.digits(digits[0])} "

        return " ".join(regex.sub(r"\d+", spelled, self._book.address(found[0])).split())

    def _score(self, found: regex.Match[str]) -> str | None:
        """None for a fraction, a sum, a date such as 12/25, or a pair such as 40/60 or 2023/2024."""
        text, at, english = found.string, found.start(), self._book.code == "en"
        got, most = self._numbers.value(found[1]), self._numbers.value(found[3])
        part = english and regex.match(PART, text, pos=found.end()) and not got % 1
        if part or got > most or "=" in text[found.end() :] or _SUM.search(text[max(0, at - 12) : at]):
            return None
        if not (english and _SCORED.match(text, at) and (most >= 5 or got % 1)):
            dated = got <= 12 and most <= 32 and not got % 1
            if dated and english and not _DATED.match(text, at):
                dated = most not in (10, 20)
            pair = got + most == 100 or got == most == 20 or 1900 < got < most < 2100
            if dated or pair or (found[2] != "/" and not got % 1):
                return None
        return f"{self._numbers.number(found[1])} {self._book.out_of} {self._numbers.number(found[3])}"

    def _dash(self, found: regex.Match[str]) -> str | None:
        """A minus in a sum, or if it is spaced and the numbers fall. Else it is a range or a score."""
        before, after = found.string[: found.start()], found.string[found.end() :]
        left, right = regex.search(r"(\d+)%? ?\Z", before), regex.match(r" ?(\d+)", after)
        spaced = after[0].isspace()
        asked = spaced and _SUM.search(regex.split(r"[.!?] ", before[-20:])[-1])
        if (
            found[0] == "−"
            or asked
            or regex.search("[=+×÷]", after)
            or regex.search(r"[=+×÷^]\s?\S+\Z", before)
        ):
            return self._book.sign("-")
        if left and right:
            falls = (len(left[1]), left[1]) > (len(right[1]), right[1])
            return self._book.sign("-" if spaced and falls else "–")
        return (
            self._book.sign("-")
            if spaced and found[0] == "-" and not (left or before[-2].isupper())
            else None
        )

    def _cross(self, found: regex.Match[str]) -> str:
        size = self._book.code == "en" and found.string[found.end()].isdigit()
        return "by" if size and not _SUM.search(found.string[found.end() :]) else self._book.sign("×")

    def _slash(self, found: regex.Match[str]) -> str:
        """ "24/7" and "9/11" are said without it."""
        divides = found.string[found.end()].isspace() or "=" in found.string[found.end() :]
        divides |= bool(_SUM.search(found.string[max(0, found.start() - 16) : found.start()]))
        large = regex.match(r"(?<=(?<!\d)\d{3})/\d", found.string, pos=found.start())  # a blood pressure
        return self._book.sign("÷") if divides else "over" * bool(large and self._book.code == "en")
