"""Where text can be cut without changing its ids, decided from the two adjacent characters alone."""

from __future__ import annotations

import json
import re
import unicodedata
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

from tokenizers import Tokenizer

Family = Literal["byte-level", "unigram", "wordpiece"]

_PUNCTUATION = frozenset(".,!?;:。，！？；：、")  # never an apostrophe, which may start a contraction
_HAN = re.compile("[\u3400-\u4db5\u4e00-\u9fd5]")  # letters in every Unicode version that matters
_WORD_PATTERNS = [
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
    + digits
    + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    for digits in (r"\p{N}", r"\p{N}{1,3}")  # Qwen, Llama 3
]
# A byte-level vocabulary writes bytes 0x7F to 0xA0, and 0xAD, as the characters from U+0121.
_TO_LATIN_1 = {0x121 + index: byte for index, byte in enumerate([*range(0x7F, 0xA1), 0xAD])}
_HAN_BYTES = frozenset(map(chr, [*range(0x80, 0xC0), *range(0xE3, 0xEA)]))
_JOIN = re.compile("([\xe3-\xe9]?[\x80-\xbf]{1,2})(?=([\xe3-\xe9][\x80-\xbf]{0,2}))")


def family_of(backend: Tokenizer) -> Family | None:
    """The kind of pipeline, if it is one for which `CutRule` is exact."""
    try:
        normalizers, splitters = _steps(backend.normalizer), _steps(backend.pre_tokenizer)
    except Exception:  # tokenizers raises a bare Exception for a step written in Python
        return None
    model: Any = backend.model
    kinds = (type(model).__name__, [s["type"] for s in normalizers], [s["type"] for s in splitters])
    match kinds:
        case "WordPiece", ["BertNormalizer"], ["BertPreTokenizer"]:
            return "wordpiece"
        case "Unigram", [] | ["Precompiled"], ["WhitespaceSplit", "Metaspace"]:
            return "unigram" if splitters[1]["prepend_scheme"] == "always" else None
        case "BPE", [] | ["NFC"], [*_, "ByteLevel"] if _splits_words(splitters):
            marked = model.dropout or model.continuing_subword_prefix or model.end_of_word_suffix
            return None if marked else "byte-level"
    return None


def _steps(component: Any) -> list[dict[str, Any]]:
    if component is None:
        return []
    state = json.loads(component.__getstate__())
    return list(state.get("normalizers", state.get("pretokenizers", [state])))


def _splits_words(splitters: list[dict[str, Any]]) -> bool:
    match splitters:
        case [{"use_regex": True}] | [{"type": "Digits"}, {"use_regex": True, "add_prefix_space": False}]:
            return True
        case [
            {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False},
            {"use_regex": False, "add_prefix_space": False},
        ]:
            return pattern in _WORD_PATTERNS
    return False


class CutRule:
    """Says whether the ids before a point `a|b` are final, whatever comes before `a` or after `b`.

    That holds before a space that follows a visible character; between a letter and sentence
    punctuation, except for Unigram; and between Han characters that no token can join. It never
    holds within an added token, or after one that may take the space on its right.
    """

    def __init__(self, backend: Tokenizer, family: Family) -> None:
        self._backend = backend
        self._normalizer = backend.normalizer
        self._family = family
        self._inside: set[tuple[str, str]] = set()  # adjacent characters of added tokens
        self._ends: set[str] = set()  # their last characters
        self._stripping_ends: set[str] = set()
        for token in backend.get_added_tokens_decoder().values():
            text = self._normalized(token.content) if token.normalized else token.content
            self._inside.update(pairwise(text))
            self._ends.update(text[-1:])
            self._stripping_ends.update(text[-1:] if token.rstrip else "")

    def allows(self, a: str, b: str) -> bool:
        """Whether text can be cut between the characters `a` and `b`."""
        if b == " ":
            return self._is_visible(a) and self._is_free(a, b, self._stripping_ends)
        if self._family == "unigram":  # its best path can tie, and then depends on the whole word
            return False
        if b in _PUNCTUATION:
            is_letter = a.isalpha() and self._normalized(a).strip()[-1:].isalpha()
            return is_letter and self._is_free(a, b, self._ends)
        is_han = bool(_HAN.match(b) and _HAN.match(a))
        return is_han and self._is_free(a, b, self._ends) and self._never_joined(a, b)

    def _normalized(self, text: str) -> str:
        return text if self._normalizer is None else str(self._normalizer.normalize_str(text))

    def _is_visible(self, char: str) -> bool:
        if char.isspace() or unicodedata.category(char).startswith("C"):
            return False
        normal = self._normalized(char)
        if self._family == "wordpiece":  # it puts spaces around Han characters
            return bool(normal.strip())
        return bool(normal[-1:].strip()) and self._normalized(char + " ") == normal + " "

    def _is_free(self, a: str, b: str, ends: set[str]) -> bool:
        """Whether no added token can span the point, and none with one of `ends` can stop there."""
        pairs = ((a, b), (self._normalized(a)[-1:], self._normalized(b)[:1]))
        return not any(pair in self._inside or pair[0] in ends for pair in pairs)

    def _never_joined(self, a: str, b: str) -> bool:
        if self._family == "wordpiece":
            return self._normalized(a).endswith(" ")
        if (joins := self._han_joins) is None:
            return False
        left, right = (char.encode().decode("latin-1") for char in (a, b))
        return not any((left[i:], right[: j + 1]) in joins for i in range(3) for j in range(3))

    @cached_property
    def _han_joins(self) -> set[tuple[str, str]] | None:
        """The bytes on each side of every point where a token runs from one Han character into the next.

        None if the ids of a run depend on all of it: a whole word in the vocabulary skips the merges,
        or a missing byte lets its neighbours merge.
        """
        tokens = "\n".join(self._backend.get_vocab(with_added_tokens=False)).translate(_TO_LATIN_1)
        model: Any = self._backend.model
        if model.ignore_merges or not _HAN_BYTES.issubset(tokens.split("\n")):
            return None
        return set(_JOIN.findall(tokens))
