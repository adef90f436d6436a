"""Tokenizing by holding back the last few ids, for pipelines that have no exact cut rule."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

Spans: TypeAlias = list[tuple[int, int]]  # the characters behind each id
Encode: TypeAlias = Callable[[str], tuple[list[int], Spans]]

_CONTEXT_IDS = 16  # released ids that are encoded again, and so checked
_LONGEST_WINDOW = 1024  # characters; bounds the work per delta where few ids cover much text


class HoldBack:
    """Releases all but the last `count` ids of the text so far, and never part of a character.

    If later text changes an id already released, that counts as a mismatch, and the text after the
    released ids is encoded on its own. The ids then differ from the whole text's, but no text is lost.
    """

    def __init__(self, encode: Encode, count: int) -> None:
        self._encode = encode
        self._count = count
        self.mismatches = 0
        self._window = ""  # recent text
        self._sent: list[int] = []  # the ids released for `_window[:_done]`
        self._done = 0

    @property
    def pending(self) -> str:
        return self._window[self._done :]

    @property
    def size(self) -> int:
        return len(self._window) - self._done

    @property
    def overfull(self) -> bool:
        return len(self._window) > _LONGEST_WINDOW + 16 * self._count

    def push(self, text: str) -> list[int]:
        self._window += text
        ids, spans = self._checked()
        start, end = len(self._sent), len(ids) - self._count
        while start < end < len(ids) and spans[end][0] < spans[end - 1][1]:
            end -= 1
        if end <= start:
            return []
        self._sent, self._done = ids[:end], spans[end - 1][1]
        if end > 2 * _CONTEXT_IDS:
            self._slide(spans[end - _CONTEXT_IDS - 1][1], ids[end:])
        return ids[start:end]

    def drain(self) -> list[int]:
        ids = self._checked()[0][len(self._sent) :]
        self.reset()
        return ids

    def reset(self) -> None:
        self._window, self._sent, self._done = "", [], 0

    def _checked(self) -> tuple[list[int], Spans]:
        ids, spans = self._encode(self._window)
        if ids[: len(self._sent)] == self._sent:
            return ids, spans
        self.mismatches += 1
        self._window, self._sent, self._done = self.pending, [], 0
        return self._encode(self._window)

    def _slide(self, start: int, held: list[int]) -> None:
        """Forget the text before `start`, if the held ids stay the same without it."""
        ids, _ = self._encode(self._window[start:])
        sent = len(ids) - len(held)
        if sent > 0 and ids[sent:] == held:
            self._window, self._sent, self._done = self._window[start:], ids[:sent], self._done - start
