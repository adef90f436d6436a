"""Token ids in, text out, as early as the text is certain."""

from __future__ import annotations

import re
from collections.abc import Iterable
from numbers import Integral
from typing import Any

from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

from toolkit.errors import InputError, require

_REPLACEMENT = "\ufffd"
_CHARACTER_IDS = 4  # a character has at most four bytes, so it spans at most four ids
_BYTE_TOKEN = re.compile(r"<0x[0-9A-F]{2}>")
_CLEAN_UP_LETTERS = " 'nvr"  # those of any unfinished " n't", " 've", " 're" or " ' "


def backend_of(hf_tokenizer: Any) -> Tokenizer:
    """The `tokenizers.Tokenizer` that does the work, which may differ from the model's saved file."""
    backend = getattr(hf_tokenizer, "backend_tokenizer", hf_tokenizer)
    if not isinstance(backend, Tokenizer):
        raise InputError(f"{type(hf_tokenizer).__name__} is not backed by the tokenizers library")
    return backend


class TextDeltaDecoder:
    """For any split of the ids, the text returned, joined, is `hf_tokenizer.decode` of them all.

    A character whose bytes span several ids comes out whole. A U+FFFD looks like an unfinished
    character, so it waits for the next one. Byte-fallback tokens (`<0xE4>`) wait for the end of their
    run, because one bad byte changes how the whole run decodes.
    """

    def __init__(self, hf_tokenizer: Any, *, skip_special_tokens: bool = False) -> None:
        self._backend = backend_of(hf_tokenizer)
        self._skip_special = skip_special_tokens
        self._clean_up = hf_tokenizer.clean_up_tokenization if _cleans_up(hf_tokenizer) else None
        self._bytes: list[int] = []  # an open run of byte-fallback tokens
        self._uncleaned = ""
        self._restart()

    def push(self, ids: Iterable[int]) -> str:
        """The text that `ids` complete. Ids outside the vocabulary give none, as in `decode`."""
        text = []
        for id_ in _checked(ids):
            token = self._backend.id_to_token(id_)
            if token is None or self._is_skipped(id_):
                continue
            self._bytes.append(id_)
            if not _BYTE_TOKEN.fullmatch(token):
                group, self._bytes = self._bytes, []
                text.append(self._step(group))
        return self._cleaned("".join(text), final=False)

    def flush(self) -> str:
        """The rest, with U+FFFD for an unfinished character. The next push starts a new text."""
        self._held += self._bytes
        self._bytes = []
        text = self._held_text()
        self._restart()
        return self._cleaned(text, final=True)

    def _restart(self) -> None:
        self._stream = DecodeStream(skip_special_tokens=False)
        self._context: list[int] = []  # the ids behind the last text returned
        self._held: list[int] = []  # the ids since then
        self._shown = 0  # characters of the held ids' text that were returned already

    def _step(self, ids: list[int]) -> str:
        self._held += ids
        text = self._stream.step(self._backend, ids)
        if text is None:
            return self._shorten() if len(self._held) >= 2 * _CHARACTER_IDS else ""
        text = text[self._shown :]
        self._context, self._held, self._shown = self._held, [], 0
        return text

    def _shorten(self) -> str:
        """Release all but the last character of a run that keeps ending in U+FFFD.

        `DecodeStream` alone would hold the run, and decode all of it again at each step.
        """
        text, tail = self._held_text(), self._held[-_CHARACTER_IDS:]
        if not text.endswith(_REPLACEMENT):
            return ""
        self._restart()
        self._step(tail)
        self._shown = len(self._decode(tail)) - 1
        return text[:-1]

    def _held_text(self) -> str:
        return self._decode(self._context + self._held)[len(self._decode(self._context)) + self._shown :]

    def _decode(self, ids: list[int]) -> str:
        return self._backend.decode(ids, skip_special_tokens=False)

    def _is_skipped(self, id_: int) -> bool:
        return self._skip_special and self._backend.decode([id_], True) != self._decode([id_])

    def _cleaned(self, text: str, *, final: bool) -> str:
        """Apply transformers' clean-up of spaces, holding back what it could still change."""
        if self._clean_up is None:
            return text
        text = self._uncleaned + text
        space = -1 if final else text.find(" ", len(text.rstrip(_CLEAN_UP_LETTERS)))
        ready = len(text) if space < 0 else space
        self._uncleaned = text[ready:]
        return str(self._clean_up(text[:ready]))


def _cleans_up(hf_tokenizer: Any) -> bool:
    """Whether `decode` removes spaces before punctuation. transformers ignores the option for BPE."""
    if not getattr(hf_tokenizer, "clean_up_tokenization_spaces", False):
        return False
    return type(hf_tokenizer.backend_tokenizer.model).__name__ != "BPE"


def _checked(ids: Any) -> list[int]:
    ids = ids.tolist() if hasattr(ids, "tolist") else ids
    require(isinstance(ids, Iterable), f"expected a sequence of token ids, not {type(ids).__name__}")
    ids = list(ids)
    for id_ in ids:
        require(isinstance(id_, Integral) and 0 <= int(id_) < 2**32, f"{id_!r} is not a token id")
    return [int(id_) for id_ in ids]
