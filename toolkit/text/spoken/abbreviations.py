"""English abbreviations that a voice would misread: in addresses, before numbers, and of days."""

from __future__ import annotations

from collections.abc import Iterator

import regex

from toolkit.text.punctuation import opens_sentence
from toolkit.text.spoken.numbers import GAP, PLURAL, either
from toolkit.text.spoken.stage import Edit


def _table(entries: str) -> dict[str, str]:
    """Each entry is a word, then its abbreviations."""
    return {short: word for word, *shorts in map(str.split, entries.split(", ")) for short in shorts}


_STREETS = _table(
    "street St, drive Dr, avenue Ave, road Rd, boulevard Blvd, lane Ln, court Ct, place Pl, square Sq, "
    "highway Hwy, parkway Pkwy, circle Cir, terrace Ter"
)
_BEFORE_NAMES = _table("Saint St, Mount Mt, Fort Ft")
_BEFORE_NUMBERS = _table(
    "number No no, numbers Nos nos, apartment Apt apt, suite Ste, room Rm, highway Hwy, route Rte, "
    "page p pg, pages pp, figure Fig, volume Vol vol, chapter Ch ch, section Sec, extension Ext ext"
)
_ANYWHERE = _table("versus vs, approximately approx Approx, department Dept dept, junior Jr, senior Sr")
_DAYS = _table(
    "Monday Mon, Tuesday Tue Tues, Wednesday Wed Weds, Thursday Thu Thur Thurs, Friday Fri, Saturday Sat, "
    "Sunday Sun"
)
_MONTHS = _table(
    "January Jan, February Feb, March Mar, April Apr, May May, June Jun, July Jul, August Aug, "
    "September Sep Sept, October Oct, November Nov, December Dec"
)
_DAY, _MONTH = (rf"\b{either([*names, *names.values()])}\b\.?" for names in (_DAYS, _MONTHS))
_DAY_IN_ONE_CASE = either([*map(str.upper, _DAYS), *map(str.lower, _DAYS)])
_DASH = rf"{GAP}?[-–—~]{GAP}?"
_JOIN = rf"(?:{_DASH}|/|,?(?: (?:and|&|or|to|through|thru))? )"
_WORDS = either({*_STREETS, *_BEFORE_NAMES, *_BEFORE_NUMBERS, *_ANYWHERE, *_DAYS, *_MONTHS})

_FOUND = regex.compile(
    rf"\b(?P<first>{_DAY_IN_ONE_CASE})[-–](?P<last>{_DAY_IN_ONE_CASE})\b|"
    rf"(?<![\w.@'’])(?P<word>{_WORDS})(?![\w@'’]|\.\w*[a-z])(?P<dot>\.?)|"
    rf"(?<={_DAY}){_DASH}(?={_DAY})|(?<={_MONTH}(?: \d\d?)?){_DASH}(?={_MONTH})"
)
_OPEN = regex.compile(
    rf"(?:\b{either({*_STREETS, *_BEFORE_NAMES, *_BEFORE_NUMBERS, *_ANYWHERE})}\.|\b(?:St|Dr|Mt)|\bDr\. and|"
    rf"\bNo\. \d+|\b{either(_DAYS)}\.?{_JOIN}?|\b{either(_MONTHS)}\.?|(?:{_DAY}|{_MONTH}(?: \d\d?)?){_DASH})"
    rf"{GAP}*(?<={GAP})\Z"
)
_NEXT = regex.compile(rf"{GAP}+(?P<word>\S+)|(?P<end>\s*\Z|{GAP}*\n|[\"”)]\s)|")
_NAME = r"(?:\p{Lu}[\p{L}'’]+|\d+(?:st|nd|rd|th))"
_AFTER_NAME = regex.compile(rf"(?<=\b({_NAME}) )")
_IN_ADDRESS = regex.compile(  # a house number, an ordinal, or "on Elm"
    rf"(?<=\b(?:\d+[A-Za-z]? (?:[NESW]\.? )?(?:{_NAME} ){{1,3}}|\d+(?:st|nd|rd|th) |"
    rf"(?i:on|onto|along|down|off) (?:{_NAME} ){{1,2}})(?<!(?:{_DAY}|{_MONTH}|Mount|Port) ))"
)
_ANSWER = regex.compile(  # "Is it 6? No. 5 is right", "I said no. 5 is too many", "No. 5 people came"
    r"(?<=\?\W+)No\.|(?<=\b(?:is|was|said|says?|or|,) )no\.|"
    rf"(?<=(?:\A|[.!\n])\W*)No\. \d++(?:{PLURAL}|[%:]|[.,]\d| [-+×*/=])"
)
_IS_DAY = regex.compile(  # "Sat", "Sun" and "Wed" are words too
    rf"(?<={_DAY}{_JOIN}|\b(?i:on|every|next|last|this|until|by|from|open|closed) )|"
    rf"\w+\.?{_JOIN}{_DAY}|(?<![Tt]he )\w+\.?[,:]? (?:\d|{_MONTH})|"
    r"(?:Mon|Tue|Thu|Fri)\w*+(?! \p{Lu})"
)
_IN_RANGE = regex.compile(rf"(?<={_MONTH}{_DASH})|\w+\.?{_DASH}{_MONTH}")


class Abbreviations:
    def waits(self, text: str, start: int) -> bool:
        return bool(_OPEN.search(text, start))

    def edits(self, text: str, start: int) -> Iterator[Edit]:
        for found in _FOUND.finditer(text, start):
            if found["first"]:
                said = " to ".join(_DAYS[day.title()] for day in found.group("first", "last"))
            elif found["word"]:
                said = _expansion(found["word"], found["dot"], text, found.start())
            else:
                said = "to " if text[found.start() - 1] == " " else " to "
            if said:
                yield Edit(found.start(), found.end(), said)


def _expansion(word: str, dot: str, text: str, at: int) -> str:
    """Nothing, where it may be something else. A dot that also ends the sentence is kept."""
    end = at + len(word + dot)
    after = _NEXT.match(text, end)
    following: str = after["word"] or ""
    capital, opener = following[:1].isupper(), bool(following) and opens_sentence(following)
    stop = dot if after["end"] is not None or opener else ""
    counted = text[max(0, at - 2) : at].strip().isdigit()  # so it is a unit, as in "5 Ft." or "50 p."
    if word in _STREETS and (name := _AFTER_NAME.match(text, at)) and not opens_sentence(name[1]):
        title = word in ("St", "Dr") and ((capital and not opener) or text.startswith(" and Mr", end))
        if not title or _IN_ADDRESS.match(text, at):
            return _STREETS[word] + (dot if capital and not following.isupper() else stop)
    if word in _BEFORE_NAMES and capital and not (opener or counted):
        return _BEFORE_NAMES[word]
    if word in _BEFORE_NUMBERS and dot and regex.match(rf"{GAP}?#?\d", text, pos=end):
        other = (counted and word.islower()) or _ANSWER.match(text, at)
        return "" if other else _BEFORE_NUMBERS[word] + ("" if following else " ")
    if word in _ANYWHERE:
        return _ANYWHERE[word] + ("" if word == "vs" else stop)
    if word in _DAYS and _IS_DAY.match(text, at):
        return _DAYS[word] + (dot if capital and not regex.match(f"{_DAY}|{_MONTH}", following) else stop)
    return _MONTHS[word] + stop if word in _MONTHS and _IN_RANGE.match(text, at) else ""
