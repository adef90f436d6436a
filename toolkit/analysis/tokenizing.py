"""What a way of tokenizing text deltas costs: wrong ids, and ids that wait."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Protocol

from toolkit.errors import require
from toolkit.text.phrases import PhraseSplitter
from toolkit.text.tokenizer import encode

if TYPE_CHECKING:
    import pandas as pd


class DeltaTokenizer(Protocol):
    @property
    def pending(self) -> str:
        """The text whose ids have not come out yet."""

    def push(self, text: str) -> list[int]: ...

    def flush(self) -> list[int]: ...


@dataclass(frozen=True)
class TokenizerFigures:
    mismatch: float  # the share of texts whose ids differ from the whole text's
    hold_back: (
        float  # ids of the whole text that have begun to arrive and still wait after a delta, on average
    )
    worst_hold_back: int


class SegmentTokenizer:
    """The usual shortcut, kept for comparison: cut the text into phrases and tokenize each on its own."""

    def __init__(self, hf_tokenizer: Any) -> None:
        self._tokenizer, self._splitter = hf_tokenizer, PhraseSplitter()
        self.pending = ""

    def push(self, text: str) -> list[int]:
        self.pending += text
        return self._encode(self._splitter.push(text))

    def flush(self) -> list[int]:
        return self._encode(self._splitter.flush())

    def _encode(self, phrases: list[str]) -> list[int]:
        self.pending = self.pending[sum(map(len, phrases)) :]
        return [token for phrase in phrases for token in encode(self._tokenizer, phrase)[0]]


def measure_tokenizer(
    stream: DeltaTokenizer, hf_tokenizer: Any, texts: Sequence[str], delta_characters: int = 3
) -> TokenizerFigures:
    """Push each text through `stream` in deltas, and compare with `hf_tokenizer` on the whole text."""
    require(not isinstance(texts, str) and any(texts), "texts must be a list with some text in it")
    require(delta_characters > 0, f"delta_characters must be above 0, not {delta_characters}")
    wrong, waiting = 0, []
    for text in texts:
        ids, (expected, spans) = [], encode(hf_tokenizer, text)
        starts = [start for start, _ in spans]
        for start in range(0, len(text), delta_characters):
            ids += stream.push(text[start : start + delta_characters])
            end = min(start + delta_characters, len(text))
            waiting.append(bisect_left(starts, end) - bisect_left(starts, end - len(stream.pending)))
        wrong += ids + stream.flush() != expected
    return TokenizerFigures(wrong / len(texts), sum(waiting) / len(waiting), max(waiting))


def compare_tokenizers(
    streams: Mapping[str, DeltaTokenizer], hf_tokenizer: Any, texts: Sequence[str], delta_characters: int = 3
) -> pd.DataFrame:
    """A row of `TokenizerFigures` for each name."""
    import pandas as pd

    rows = [asdict(measure_tokenizer(s, hf_tokenizer, texts, delta_characters)) for s in streams.values()]
    return pd.DataFrame(rows, index=list(streams))
