"""The few words of a language's spoken form that Unicode's CLDR does not have. They are model-written."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

NEVER = "(?!)"  # a pattern that matches nothing
_SIGNS = "+ - × ÷ = < > ^ ² ³ √ ≈ – / . @ # _"  # the dash is a range's, and the slash a rate's


@dataclass(frozen=True)
class Phrasebook:
    """The defaults suit a language that has none: its signs, dates and times are left to the voice."""

    code: str
    signs: Mapping[str, str] = field(default_factory=dict)
    omitted: str = ""  # said in place of a block of code
    hyphen: str = "-"  # in an address
    out_of: str = ""  # in a score
    point: str = ""  # in a decimal number
    cents: str = ""  # "{whole}" and "{cents}" together
    cent: tuple[str, str] = ("", "")
    noun: int | None = None  # which word of "US dollars" is enough
    scales: Mapping[str, str] = field(default_factory=dict)  # "million", as it may be written
    of: str = ""  # between "million" and a currency
    feminine: str = NEVER  # matches the units that take a feminine "one"
    date: str = ""
    first_day: str = ""  # the first of a month, where the other days are plain numbers
    clock: tuple[str, str] = ("", "")  # on the hour, and past it

    def sign(self, written: str) -> str:
        return self.signs.get(written, written)

    def address(self, written: str) -> str:
        """An e-mail address or a host, with a word for each sign."""
        said = (self.hyphen if char == "-" else self.sign(char) for char in written)
        return " ".join("".join(f" {word} " if word[1:] else word for word in said).split())


def _signs(words: str) -> dict[str, str]:
    return dict(zip(_SIGNS.split(), words.split(", "), strict=True))


def _scales(words: str) -> dict[str, str]:
    """Each entry is a word, then its abbreviations."""
    return {written: entry.split()[0] for entry in words.split(", ") for written in entry.split()}


ENGLISH = Phrasebook(
    "en",
    _signs(
        "plus, minus, times, divided by, equals, is less than, is greater than, to the power of, squared, "
        "cubed, the square root of, about, to, per, dot, at, number, underscore"
    )
    | {"≤": "is at most", "≥": "is at least", "≠": "does not equal", "±": "plus or minus"},
    omitted="Code omitted.",
    hyphen="dash",
    out_of="out of",
    point="point",
    cents="{whole} and {cents}",
    cent=("cent", "cents"),
    noun=-1,
    scales=_scales("hundred, thousand k K, million m M mn, billion b B bn, trillion T tn, lakh, crore"),
    date="{month} {day}, {year}",
    clock=("{hour} o'clock", "{hour} {minute}"),
)
_BOOKS = (
    ENGLISH,
    Phrasebook(
        "de",
        _signs(
            "plus, minus, mal, geteilt durch, gleich, kleiner als, größer als, hoch, Quadrat, hoch drei, "
            "Wurzel aus, etwa, bis, pro, Punkt, at, Nummer, Unterstrich"
        ),
        omitted="Code ausgelassen.",
        hyphen="Bindestrich",
        out_of="von",
        point="Komma",
        cents="{whole} und {cents}",
        cent=("Cent", "Cent"),
        noun=-1,
        scales=_scales("Million, Millionen Mio Mio., Milliarde, Milliarden Mrd Mrd."),
        feminine=r"\w+(?:e|ion)\b",
        date="{day} {month} {year}",
        clock=("{hour} Uhr", "{hour} Uhr {minute}"),
    ),
    Phrasebook(
        "es",
        _signs(
            "más, menos, por, entre, es igual a, es menor que, es mayor que, elevado a, al cuadrado, "
            "al cubo, raíz cuadrada de, aproximadamente, a, por, punto, arroba, número, guion bajo"
        ),
        omitted="Código omitido.",
        hyphen="guion",
        out_of="sobre",
        point="coma",
        cents="{whole} con {cents}",
        cent=("céntimo", "céntimos"),
        noun=0,
        scales=_scales("millón, millones M"),
        of="de ",
        feminine=r"(?!día)\w+as?\b",
        date="{day} de {month} de {year}",
        first_day="uno",
        clock=("{hour} en punto", "{hour} y {minute}"),
    ),
    Phrasebook(
        "fr",
        _signs(
            "plus, moins, fois, divisé par, égale, est inférieur à, est supérieur à, puissance, au carré, "
            "au cube, racine carrée de, environ, à, par, point, arobase, numéro, tiret bas"
        ),
        omitted="Code omis.",
        hyphen="tiret",
        out_of="sur",
        point="virgule",
        cents="{whole} et {cents}",
        cent=("centime", "centimes"),
        noun=0,
        scales=_scales("million, millions M, milliard, milliards Md"),
        of="de ",
        feminine=r"heure|minute|\w*seconde|livre|tonne|once|roupie|\w*calorie",
        date="{day} {month} {year}",
        first_day="premier",
        clock=("{hour} {hours}", "{hour} {hours} {minute}"),
    ),
    Phrasebook(
        "pt",
        _signs(
            "mais, menos, vezes, dividido por, é igual a, é menor que, é maior que, elevado a, ao quadrado, "
            "ao cubo, raiz quadrada de, cerca de, a, por, ponto, arroba, número, sublinhado"
        ),
        omitted="Código omitido.",
        hyphen="hífen",
        out_of="de",
        point="vírgula",
        cents="{whole} e {cents}",
        cent=("centavo", "centavos"),
        noun=0,
        scales=_scales("milhão, milhões mi, bilhão, bilhões bi"),
        of="de ",
        feminine=r"(?!dia|\w*grama)\w+as?\b",
        date="{day} de {month} de {year}",
        first_day="primeiro",
        clock=("{hour} {hours}", "{hour} {hours} e {minute}"),
    ),
    Phrasebook(
        "it",
        _signs(
            "più, meno, per, diviso, uguale, è minore di, è maggiore di, elevato a, al quadrato, al cubo, "
            "radice quadrata di, circa, a, al, punto, chiocciola, numero, trattino basso"
        ),
        omitted="Codice omesso.",
        hyphen="trattino",
        out_of="su",
        point="virgola",
        cents="{whole} e {cents}",
        cent=("centesimo", "centesimi"),
        noun=0,
        scales=_scales("milione, milioni mln, miliardo, miliardi mld"),
        of="di ",
        feminine=r"\w+a\b",
        date="{day} {month} {year}",
        first_day="primo",
        clock=("{hour}", "{hour} e {minute}"),
    ),
)


def phrasebook(code: str) -> Phrasebook:
    return next((book for book in _BOOKS if book.code == code), Phrasebook(code))
