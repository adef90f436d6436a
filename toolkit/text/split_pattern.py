"""What a tokenizer's regular expression can do with two adjacent characters, whatever surrounds them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product

import regex
from tokenizers import Regex
from tokenizers.pre_tokenizers import Split

# The syntax that is understood. It leaves out all that looks back, and letters that one ligature can spell.
_SYNTAX = regex.compile(
    r"""
      (?P<atom> (?P<set> \[ \^?+ (?: \\. | [^\\\[\]] | (?&set) )+ \] )
        | \\[pPx]\{[^}]+\} | \\u\w{4} | \\x\w\w | \\[sSdDwWrntfv\W] | [^\\()\[|?*+{^$] )
    | (?P<open> \( (?: \?[:=!] | \?i: (?= (?: (?!s[st]|f[fil]) [a-z'’|\[\]] )* \) ) | (?!\?) ) )
    | (?P<repeat> (?: [?*+] | \{ (?: \d+,?\d* | ,\d+ ) \} ) \+? )
    | [)|$]
    """,
    regex.VERBOSE | regex.DOTALL,
)


class UnknownSyntaxError(Exception):
    """The pattern uses something whose effect on a cut is not worked out here."""


@dataclass(frozen=True)
class _Part:
    """A part of a pattern. An atom is a place in the pattern that reads one character, and has a number."""

    first: frozenset[int] = frozenset()  # the atoms that can read its first character
    last: frozenset[int] = frozenset()
    alone: frozenset[int] = frozenset()  # the atoms whose character is sure to be enough for a match
    optional: bool = True  # it may match nothing
    skippable: bool = True  # it can do so whatever follows


class SplitPattern:
    """Knows which atom of a pattern can follow which, as in Glushkov's automaton."""

    def __init__(self, pattern: str) -> None:
        self._atoms: list[Split] = []  # each is tried by the tokenizer's own engine, with its Unicode tables
        self._follows: set[tuple[int, int]] = set()
        self._peeking: set[int] = set()  # the atoms of lookaheads
        self._counted: set[int] = set()  # the atoms under a count such as {1,3}
        self._rest = list(_SYNTAX.finditer(pattern))
        if "".join(token[0] for token in self._rest) != pattern:
            raise UnknownSyntaxError(pattern)
        whole = self._alternatives("(?:")
        if whole.optional:
            raise UnknownSyntaxError(pattern)
        self._alone = whole.alone
        self._readers = lru_cache(4096)(self._find_readers)

    def never_matches(self, char: str) -> bool:
        """Whether `char` is outside every match."""
        return self._readers(char) <= self._peeking

    def always_matches(self, char: str) -> bool:
        """Whether `char` is inside a match wherever it stands."""
        return bool(self._readers(char) & self._alone)

    def stops_between(self, a: str, b: str) -> bool:
        """Whether no attempt at a match goes on from `a` to `b`, so that `b` acts as the text's end."""
        return not self._steps(a, b)

    def runs_through(self, a: str, b: str) -> bool:
        """Whether both can only be in one run, such as of letters, that may start and end anywhere."""
        atom, *others = (self._readers(a) | self._readers(b)) - self._peeking or {-1}
        return not others and atom in self._alone - self._counted and self._steps(a, b) == {(atom, atom)}

    def _steps(self, a: str, b: str) -> set[tuple[int, int]]:
        return self._follows.intersection(product(self._readers(a), self._readers(b)))

    def _find_readers(self, char: str) -> set[int]:
        return {number for number, atom in enumerate(self._atoms) if not atom.pre_tokenize_str(char)}

    def _alternatives(self, group: str) -> _Part:
        """Read up to the bracket that closes `group`."""
        parts = [_Part()]
        while self._rest and (token := self._rest.pop(0))[0] != ")":
            if token[0] == "|":
                parts.append(_Part())
            else:
                parts[-1] = self._joined(parts[-1], self._item(token, group))
        return _Part(
            frozenset().union(*(part.first for part in parts)),
            frozenset().union(*(part.last for part in parts)),
            frozenset().union(*(part.alone for part in parts)),
            any(part.optional for part in parts),
            any(part.skippable for part in parts),
        )

    def _item(self, token: regex.Match[str], group: str) -> _Part:
        """Read an atom or a group, with its repeat."""
        start = len(self._atoms)
        if token["repeat"]:  # a second one, as in the lazy +?
            raise UnknownSyntaxError(token.string)
        if token["open"]:
            part = self._alternatives(token[0])
        else:  # $ peeks at any character
            atom = token["atom"] or r"[\s\S]"
            self._atoms.append(Split(Regex(f"(?i:{atom})" if group == "(?i:" else atom), "removed"))
            only = frozenset([start])
            part = _Part(only, only, only, optional=False, skippable=False)
        atoms = range(start, len(self._atoms))
        if token[0] in ("(?=", "(?!", "$"):
            self._peeking.update(atoms)
            part = _Part(part.first, skippable=False)
        return (
            self._repeated(part, self._rest.pop(0)[0], atoms)
            if self._rest and self._rest[0]["repeat"]
            else part
        )

    def _repeated(self, part: _Part, repeat: str, atoms: range) -> _Part:
        least = int(repeat == "+" or repeat == "++")
        if repeat[0] == "{":
            least = int(regex.match(r"\d*", repeat[1:])[0] or 0)
            self._counted.update(atoms)
        if repeat[0] != "?":
            self._follows.update(product(part.last, part.first))
        possessive = len(repeat) > 1 and repeat[-1] == "+"
        return replace(
            part,
            alone=part.alone if least <= 1 else frozenset(),
            optional=part.optional or least == 0,
            skippable=(part.skippable or least == 0) and not possessive,
        )

    def _joined(self, left: _Part, right: _Part) -> _Part:
        self._follows.update(product(left.last, right.first))
        none: frozenset[int] = frozenset()
        return _Part(
            left.first | (right.first if left.optional else none),
            right.last | (left.last if right.optional else none),
            (left.alone if right.skippable else none) | (right.alone if left.skippable else none),
            left.optional and right.optional,
            left.skippable and right.skippable,
        )
