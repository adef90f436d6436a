"""Numbers that name something, and so are read digit by digit: PINs, order numbers, flights."""

from __future__ import annotations

from collections.abc import Callable

import regex

from toolkit.text.spoken.numbers import END, PLURAL, Rule

_CODES = (
    r"\w*code|pin|otp|pass(?:word|key)|cv[vc]2?|zip|id|identifier|ref|reference|serial|sku|iban|ssn|"
    r"combination|extension|ext|last \w+ digits|o\.? box|po box|"
    r"\w+nummer|passwort|código|codice|senha|contraseña"
)
_OF_SIZE = (  # "the number is", "a prime number": that is an amount
    r"an?|the|that|this|\w+est|large|small|big|huge|total|whole|prime|even|odd|atomic|random|average|exact|"
    r"m(?:ax|in)imum|next|final|first|second|third|other|new|original|resulting|missing|correct|actual|rounded|"
    r"lucky|favou?rite|ranked|population"
)
_NUMBERED = (
    r"order|invoice|ticket|(?<!\bin (?:\w+ )?)case|claim|"
    r"account|booking|reservation|confirmation|policy|transaction|receipt"
)
_NAME = rf"\b(?:{_CODES}|(?<!\b(?:{_OF_SIZE}) )(?:number|num)|(?:{_NUMBERED}) no\.?)s?\)?"
_IS = (  # "for the door is", ", which expires soon, is"
    r"(?: (?:for|to|on|in|from|of your|you|we|I|that|de|für)(?: [\w'’-]+){1,4}|, [^,.]{1,35},)?"
    r"(?:['’]s| (?:is|was|are|will be|should be|ist|lautet|est|es|é|è)(?: now| still)?"
    r"| \w+ed to| (?:re)?set to)"
)
_MARKS = r"""[\s:#"“'‘(]{1,4}"""
_ENDING = r"\b(?:ending|ends?|(?:start|beginn)ing|starts|begins)(?: in| with)? "
_DIGITS = rf"(?:\d{{3,}}|\d\d(?=-\d\d-))(?:[- ]\d{{2,}})*+{END}(?![.,:]\d)"
_UNCOUNTED = rf"(?!{PLURAL}| (?:of|or more|percent|(?:m|b)illion)\b)"
# "123456 is your code" is known only at its last word.
AWAITS_NAME = r"\d{4} is(?: (?:your|the)(?: (?!\w*code)[\w-]+){0,2})?"


def code_rules(digits: Callable[[regex.Match[str]], str]) -> list[Rule]:
    """`digits` says a code. A code that a plural follows, as in "the code is 4500 lines", is an amount."""
    after = [  # what stands before the code, in any case, and the code itself
        (rf"{_NAME}\.?{_MARKS}", _DIGITS),
        (rf"{_NAME}{_IS}{_MARKS}|\b(?:(?:re)?set|changed?) (?:\w+ ){{1,2}}{_NAME} to ", _DIGITS + _UNCOUNTED),
        (rf"{_NAME}(?:{_IS})?{_MARKS}(?-i:[\d-]*[A-Z][A-Z\d-]*)", r"\d+"),
        (rf"{_NAME}(?:{_IS})?{_MARKS}", r"\d+(?=[A-Z]+\d)"),
        (
            rf"\b(?:{_NUMBERED}){_MARKS}",
            rf"(?!\d+00\b)(?:(?=\d{{5}}){_DIGITS}|(?=\d{{4}}){_DIGITS}{_UNCOUNTED})",
        ),
        (
            rf"\b(?:your|my) (?:{_NUMBERED}){_MARKS}|\b(?:{_NUMBERED}) #|"
            rf"\bflight (?:is )?#?(?-i:[A-Z\d]{{2}}) ?|\bflight #?",
            _DIGITS,
        ),
        (rf"\b(?:card|account|number|phone|visa|mastercard|amex)\b[^.]{{0,20}}{_ENDING}", r"\d{2,}"),
        (_ENDING, rf"(?!(?:1\d|20)\d\d\b){_DIGITS}{_UNCOUNTED}"),  # or else a year
        (r"\b(?:enter|type|type in|key in) |#|your (?:\w+ )?\w*code, ", rf"(?=\d{{4}}){_DIGITS}{_UNCOUNTED}"),
        (r"(?-i:, [A-Z]{2}) ", rf"(?=\d{{5}}\b){_DIGITS}{_UNCOUNTED}"),  # a state, and its ZIP code
        (r"(?-i:\d[A-Z]|[A-Z]{2}-?(?<!\b(?:FY|AD|BC|MID|PRE|POST)-?))", r"\d{3,}+(?![.,]\d)"),
        (r"(?-i:\b[A-Z]-?)", r"\d{4,}+(?![.,]\d)"),
    ]
    patterns = [rf"(?=\d)(?<=(?i:{before})){code}" for before, code in after]
    patterns.append(rf"\d{{4,}}(?= is (?:your|the) (?:[\w-]+ ){{0,2}}(?i:{_NAME})\b(?! of))")
    return [Rule(pattern, digits) for pattern in patterns]
