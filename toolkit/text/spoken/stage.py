"""One step from written to spoken text, which remembers what each spoken piece stands for."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

GLUE = "\xa0"  # parts the words of one amount or date, where no phrase may end
CONTEXT = 60  # characters of earlier text that a rewriter sees
MOST_HELD = 60  # pieces


class Piece(NamedTuple):
    """A word with the space after it, or several words that are read as one."""

    written: str
    spoken: str


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class Rewriter(Protocol):
    """Both methods are given the text in hand from `start` on, after some that has already left."""

    def waits(self, text: str, start: int) -> bool:
        """Whether the next word could change how it is read."""

    def edits(self, text: str, start: int) -> Iterable[Edit]:
        """What to replace, in order."""


class Stage:
    """Holds pieces back for just as long as its rewriter waits."""

    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter = rewriter
        self._held: list[Piece] = []
        self._before = ""

    def push(self, pieces: Iterable[Piece], final: bool) -> Iterator[Piece]:
        for piece in pieces:
            self._held.append(piece)
            if len(self._held) >= MOST_HELD or not self._rewriter.waits(self._text, len(self._before)):
                yield from self._release()
        if final:
            yield from self._release()

    @property
    def _text(self) -> str:
        return self._before + "".join(piece.spoken for piece in self._held)

    def _release(self) -> Iterator[Piece]:
        """The held pieces, edited. Those that one replacement spans become one."""
        text, held, done = self._text, self._held, len(self._before)
        self._held, self._before = [], text[-CONTEXT:]
        edits = deque(self._rewriter.edits(text, done))
        edge, written, spoken = done, "", ""
        for piece in held:
            edge, written = edge + len(piece.spoken), written + piece.written
            while edits and edits[0].start < edge:
                edit = edits.popleft()
                spoken, done = spoken + text[done : edit.start] + edit.text, edit.end
            if done <= edge or not spoken:
                yield Piece(written, spoken + text[done:edge])
                written, spoken, done = "", "", max(done, edge)
