"""What the end of a word says about pausing there."""

from __future__ import annotations

import re
from enum import Enum, auto

LINE_BREAKS = frozenset("\n\r\v\f\x85\u2028\u2029")
NO_BREAK_SPACES = frozenset("\xa0\u2007\u202f")
WIDE_STOPS = frozenset("。！？，、；：｡､．")  # no space follows these
OPENERS = "\"'“‘«([{（「『【《〈*_`~¿¡"
CLOSERS = "\"'”’»)]}）」』】》〉*_`~"

_STOPS = frozenset(".!?…,;:—।॥؟،؛۔။၊។።፣།։") | WIDE_STOPS


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_TITLES = _words("Mr Mrs Ms Mx Dr Drs Prof Rev Fr Hon Pres Gov Sen Rep Gen Col Maj Capt Lt Sgt Mt Mme Mlle")
_BARE_TITLES = _words("Mr Mrs Ms Mx Dr Prof Mme Mlle St Sir Dame Miss Doctor Professor")
_CONNECTIVES = _words("e.g i.e vs cf viz")
_BEFORE_NUMBERS = _words(
    "No Nos Fig fig Figs Vol vol Ch ch Sec Art Eq eq p pp ca approx Approx ext tel Tel "
    "Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec"
)
_ABBREVIATIONS = _words("etc al Inc Ltd Co Corp Bros Jr Sr St Ave Rd Blvd Dept Ft ft oz lb lbs tsp tbsp v")
_SENTENCE_OPENERS = _words(
    "A After Also An And Are As At But Can Do Does For He Her Here His How However I If In Is It Its Let "
    "My Next Now On Our Please See She So That The Their Then There These They This Those To We What "
    "When Where Which Who Why Would Yes You Your"
)
_JOINED_IN = {  # titles and abbreviations of other languages, which end no sentence
    "de": _words("z z.B B d d.h h u u.a bzw ca Nr Hr Fr St Str ggf evtl inkl vgl sog Abs Mio Mrd bspw"),
    "es": _words("Sr Sra Srta Dra Ud Uds D Dña p ej núm pág aprox Av Avda EE"),
    "fr": _words("M MM Pr Me St Ste p ex env av apr bd c.-à-d"),
    "pt": _words("Sr Sra Srta Dra Profa p ex pág aprox Av"),
    "it": _words("Sig Sig.ra Dott Dott.ssa Ing Avv p es pag ca"),
    "nl": _words("dhr mevr bijv o.a d.w.z ca nr"),
    "pl": _words("np tzn tzw ul dr prof m.in"),
    "ru": _words("т т.е т.к ул им напр"),
}
_INITIALS = re.compile(r"(?:[^\W\d_]{1,2}\.)+[^\W\d_]")  # U.S, a.m, Ph.D
_LIST_NUMBER = re.compile(r"\d{1,2}[.)]")
_CLOCK = re.compile(r"\d{1,2}:\d\d(?::\d\d)?")
_LETTERS = re.compile(r"[^\W\d_]*")


class Ending(Enum):
    """How a word ends. The last five are doubts, which the next word settles."""

    PLAIN = auto()  # a phrase ends here only if it is full
    STOP = auto()  # the end of a clause or sentence
    JOINED = auto()  # belongs with the next word: a title, "e.g.", a list number
    ABBREVIATION = auto()  # "etc.", "J.": the dot may end a sentence too
    BEFORE_NUMBER = auto()  # "No.", "Fig."
    NAME = auto()  # follows a title, and a surname may follow it
    CLOCK = auto()  # "10:30", which "pm" may follow
    BEFORE_MARK = auto()  # any French word, as a space comes before "?" and "!"


def is_title(word: str) -> bool:
    """Whether a name follows `word`."""
    word = word.lstrip(OPENERS)
    return word in _BARE_TITLES or (word.endswith(".") and word[:-1] in _TITLES)


def ending(word: str, *, starts_item: bool, after_title: bool, language: str = "en") -> Ending:
    """Classify a whole word. `starts_item` says that a list number could stand here."""
    bare = word.lstrip(OPENERS)
    if is_title(word) or (starts_item and _LIST_NUMBER.fullmatch(bare.rstrip("*_"))):
        return Ending.JOINED
    if bare.endswith(".") and bare[:-1] in _JOINED_IN.get(language, ()):
        return Ending.JOINED
    if bare.endswith(".") and (dotted := _dotted(bare[:-1])):
        return dotted
    if bare.rstrip(CLOSERS)[-1:] in _STOPS or bare == "--":
        return Ending.STOP
    if after_title and bare[:1].isupper():
        return Ending.NAME
    if language == "fr":
        return Ending.BEFORE_MARK
    return Ending.CLOCK if _CLOCK.fullmatch(bare) else Ending.PLAIN


def ends_clause(text: str, language: str = "en") -> bool:
    """Whether `text` ends with a line, or with a mark that ends a clause and is no abbreviation's."""
    *_, last = "", *text.split()
    stops = (
        ending(last, starts_item=last == text.strip(), after_title=False, language=language) is Ending.STOP
    )
    return stops or (bool(last) and text.rstrip(" ")[-1] in LINE_BREAKS)


def _dotted(stem: str) -> Ending | None:
    if stem.lower() in _CONNECTIVES:
        return Ending.JOINED
    if stem in _BEFORE_NUMBERS:
        return Ending.BEFORE_NUMBER
    if stem in _ABBREVIATIONS or (len(stem) == 1 and stem.isupper()) or _INITIALS.fullmatch(stem):
        return Ending.ABBREVIATION
    return None


def settle(doubt: Ending, following: str, *, whole: bool, full: bool) -> bool | None:
    """Whether a phrase ends at a doubt, or None if that takes the `whole` of the following word.

    `full` says that the phrase has reached its cap in words.
    """
    first = following[0]
    if doubt is Ending.BEFORE_MARK:
        return full and first not in "?!:;»"
    if doubt is Ending.NAME:
        return full and not first.isupper()
    if doubt is Ending.CLOCK:
        if first not in "apAP":
            return full
        return (
            full and following.replace(".", "").lower().rstrip(",;!?)") not in ("am", "pm") if whole else None
        )
    if first.islower():
        return full
    if doubt is Ending.BEFORE_NUMBER:
        return not first.isdigit()
    return opens_sentence(following) if whole else None


def opens_sentence(word: str) -> bool:
    word = word.lstrip(OPENERS)
    letters = _LETTERS.findall(word)[0]
    return letters in _SENTENCE_OPENERS and not (len(letters) == 1 and word[1:2] == ".")
