"""Where text can be cut without changing its ids.

The rule is that a cut between two characters, `a|b`, is safe if no step of the pipeline can take them as
one: no added token, no normaliser, no split pattern and, unless they end up in different words, no token.
"""

from __future__ import annotations

import json
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, product
from typing import Any

import regex
from tokenizers import Tokenizer, models, pre_tokenizers

from toolkit.text.split_pattern import SplitPattern, UnknownSyntaxError

CONTEXT = 8  # characters before a cut that are looked at: enough for a letter with its marks

_COMPOSING = {"NFC", "NFKC", "Precompiled"}
_NORMALISERS = _COMPOSING | {"NFD", "NFKD", "Lowercase", "StripAccents", "BertNormalizer", "Nmt", "ByteLevel"}
_AT_THE_ENDS = {"Prepend", "Strip"}
_SPLITTERS = {  # apart from a pattern, these decide by two adjacent characters alone
    *("Split", "ByteLevel", "Metaspace", "Whitespace", "WhitespaceSplit", "BertPreTokenizer"),
    *("Digits", "Punctuation", "CharDelimiterSplit"),
}
_BYTE_LEVEL = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"  # built into it
_ATTACHED = regex.compile(r"[\p{M}\p{Cf}\u1160-\u11ff]")  # marks, joiners, and Hangul's vowels and finals
_PREFIX = regex.compile(r"\p{Grapheme_Cluster_Break=Prepend}")  # signs that attach to what follows
_NEVER_COMPOSED = regex.compile(r"[\s\p{P}\p{N}\p{Unified_Ideograph}]")  # with a mark that follows
_PROSE = "the quick brown fox jumps over a lazy dog"


def cut_rule(backend: Tokenizer) -> CutRule | None:
    """The rule for this pipeline, unless it has a step that is not understood or offers no cut in prose."""
    if getattr(backend.model, "dropout", None):  # its ids are random
        return None
    try:
        rule = CutRule(backend)
    except UnknownSyntaxError:
        return None
    return rule if any(rule.allows(a, b) for a, b in pairwise(_PROSE)) else None


class CutRule:
    """Follows the two characters around a cut through the steps of a pipeline."""

    def __init__(self, backend: Tokenizer) -> None:
        self._normalisers = list(_steps(backend.normalizer, _NORMALISERS | _AT_THE_ENDS | {"Replace"}))
        self._splitters = list(_steps(backend.pre_tokenizer, _SPLITTERS))
        self._merges = _merges(backend)
        self._safe = lru_cache(4096)(self._decide)

        added = backend.get_added_tokens_decoder().values()
        trims = any(step.kind == "Strip" for step in self._normalisers)
        self._strips = trims or any(token.lstrip or token.rstrip for token in added)
        normal = str if backend.normalizer is None else backend.normalizer.normalize_str
        words = (backend.pre_tokenizer or pre_tokenizers.Sequence([])).pre_tokenize_str
        # The text after an added token starts afresh. If that is with a space, most pipelines cannot tell.
        x, space_x, both = ("".join(word for word, _ in words(normal(t))) for t in ("x", " x", "x x"))
        afresh = trims or x + space_x != both
        self._inside: set[tuple[str, str]] = set()  # adjacent characters of added tokens
        self._ends: set[str] = set()  # their last characters
        self._ends_before_space: set[str] = set()  # those after which even a space is no cut
        for token in added:
            text = normal(token.content) if token.normalized else token.content
            self._inside.update(pairwise(text))
            self._ends.update(text[-1:])
            if afresh or token.rstrip or (token.single_word and normal(" ") != " "):
                self._ends_before_space.update(text[-1:])

    def allows(self, before: str, b: str) -> bool:
        """Whether a cut between the text `before` and the character `b` is safe in any surroundings."""
        start = len(before) - 1
        while start > 0 and (_is_attached(before[start]) or _PREFIX.match(before[start - 1])):
            start -= 1
        return self._safe(before[start:], b)

    def _decide(self, a: str, b: str) -> bool:
        """Here `a` is a character with the marks that are attached to it."""
        ends = self._ends_before_space if b == " " else self._ends
        if (a[-1], b) in self._inside or a[-1] in ends or self._ends.intersection(a[:-1]):
            return False
        return self._normalised(a, b, self._normalisers, ends)

    def _normalised(self, a: str, b: str, steps: list[_Step], ends: set[str]) -> bool:
        """Whether the cut is safe through the normalisers `steps`, and all that comes after them."""
        if not a or not b or _is_attached(a[0]) or _is_attached(b) or (self._strips and a[-1].isspace()):
            return False
        if not steps:
            return (a[-1], b) not in self._inside and a[-1] not in ends and self._split(a[-1], b)
        step, rest = steps[0], steps[1:]
        if step.kind in _AT_THE_ENDS:
            return self._normalised(a, b, rest, ends)
        if step.pattern:  # whether b is replaced may depend on what follows, so both outcomes must be safe
            outcomes = [] if step.pattern.always_matches(b) else [b]
            outcomes += [] if step.pattern.never_matches(b) else [step.state["content"][:1]]
            untouched = all(map(step.pattern.never_matches, a)) and step.pattern.stops_between(a[-1], b)
            return untouched and all(self._normalised(a, outcome, rest, ends) for outcome in outcomes)
        left, right, both = map(step.run.normalize_str, (a, b, a + b))
        if left + right != both or (step.kind in _COMPOSING and not _NEVER_COMPOSED.match(right)):
            return False
        return self._normalised(left, right[:1], rest, ends)

    def _split(self, a: str, b: str) -> bool:
        """Whether the pair is sure to land in different words, or else in different tokens of one word."""
        for step in self._splitters:
            a, b = a[-1], b[0]
            if not step.is_decided_by(a, b):
                return False
            left, both = ([word for word, _ in step.run.pre_tokenize_str(text)] for text in (a, a + b))
            if both[: len(left)] == left:
                return True
            size = len(a.encode()) if step.kind == "ByteLevel" else 1  # without any prefix space
            a, b = left[-1][-size:], both[len(left) - 1][len(left[-1]) :]
        return self._merges is not None and self._merges.never_joins(a, b)


@dataclass(frozen=True)
class _Step:
    """A normaliser or a pre-tokenizer."""

    kind: str
    run: Any
    state: dict[str, Any]
    pattern: SplitPattern | None

    def is_decided_by(self, a: str, b: str) -> bool:
        """Whether it treats the point `a|b` alike in every text, and each side regardless of the other."""
        if self.pattern is None or self.pattern.runs_through(a, b):
            return True
        matched = [self.pattern.always_matches(char) for char in (a, b)]
        unmatched = [self.pattern.never_matches(char) for char in (a, b)]
        parts_every_match = self.state.get("behavior", "Isolated") in ("Isolated", "Removed")
        settled = sum(matched + unmatched) == 2 or (parts_every_match and any(matched))
        return settled and self.pattern.stops_between(a, b)


def _steps(component: Any, known: set[str]) -> Iterator[_Step]:
    if component is None:
        return
    try:
        state = json.loads(component.__getstate__())
    except Exception as error:  # tokenizers raises a bare Exception for a step written in Python
        raise UnknownSyntaxError("a step written in Python") from error
    if state["type"] == "Sequence":
        for index in range(len(state.get("normalizers") or state.get("pretokenizers") or ())):
            yield from _steps(component[index], known)
        return
    if state["type"] not in known:
        raise UnknownSyntaxError(state["type"])
    match state:
        case {"pattern": {"Regex": pattern}}:
            pass
        case {"pattern": {"String": text}}:
            pattern = "".join(f"\\x{{{ord(char):x}}}" for char in text)
        case _:
            pattern = _BYTE_LEVEL if state.get("use_regex") else None
    yield _Step(state["type"], component, state, None if pattern is None else SplitPattern(pattern))


def _is_attached(char: str) -> bool:
    return bool(_ATTACHED.match(unicodedata.normalize("NFKD", char)))


class _Merges:
    """A BPE vocabulary. No merge crosses a point that no token spans, so each side merges on its own."""

    def __init__(self, backend: Tokenizer) -> None:
        self._model: Any = backend.model
        self._tokens = "\0".join(["", *backend.get_vocab(with_added_tokens=False), ""])
        has = self._has
        spelt = (has(f"<0x{byte:02X}>") or (byte < 128 and has(chr(byte))) for byte in range(256))
        self._falls_back = self._model.byte_fallback and all(spelt)
        self.never_joins = lru_cache(4096)(self._never_joins)

    def _never_joins(self, a: str, b: str) -> bool:
        left, right = self._symbols(a), self._symbols(b)
        if not all(map(self._has, left + right)):  # an unknown symbol is dropped, or fuses with the next
            return False
        # A token may begin or end among the bytes of a character.
        starts = ["\0" * (i > 0) + "".join(left[i:]) for i in range(len(left))]
        ends = ["".join(right[:i]) + "\0" * (i < len(right)) for i in range(len(right), 0, -1)]
        return not any(start + end in self._tokens for start, end in product(starts, ends))

    def _symbols(self, text: str) -> list[str]:
        if self._falls_back and not all(map(self._has, text)):
            return [token.value for char in text for token in self._model.tokenize(char)]
        return list(text)

    def _has(self, token: str) -> bool:
        return self._model.token_to_id(token) is not None


def _merges(backend: Tokenizer) -> _Merges | None:
    """None where the ids of a word depend on all of it, so that only a cut between words is safe."""
    model: Any = backend.model
    if not isinstance(model, models.BPE):
        return None
    if model.ignore_merges or model.continuing_subword_prefix or model.end_of_word_suffix:
        return None
    size = backend.get_vocab_size(with_added_tokens=False)
    return _cached_merges(backend, tuple(map(model.id_to_token, range(size - 1, -1, -1 - size // 256))))


@lru_cache(2)
def _cached_merges(backend: Tokenizer, sample: tuple[str, ...]) -> _Merges:
    """A large vocabulary takes 0.1 s to read. The sample of its tokens notices if it was trained again."""
    return _Merges(backend)
