"""Text deltas in, token ids out: the same ids as for the whole text."""

from __future__ import annotations

import re
import warnings
from functools import partial
from typing import Any

from tokenizers import Tokenizer

from toolkit.errors import require
from toolkit.text.cuts import CONTEXT, CutRule, cut_rule
from toolkit.text.detokenizer import backend_of
from toolkit.text.hold_back import Encode, HoldBack, Spans

FALLBACK_HOLD_BACK = 8  # ids

_SURROGATE = re.compile("[\ud800-\udfff]")


class TextDeltaTokenizer:
    """For any split of a text, the ids returned are `hf_tokenizer.encode(text, add_special_tokens=False)`.

    That promise holds while `exact` is true and `forced_cuts` is 0. Text is held until a point that no
    later text can affect, usually the next space, and time is linear in its length.

    `hold_back=N` instead releases all but the last N ids, which later text can prove wrong; see
    `mismatches`. A pipeline without an exact rule does the same, with a warning. Text with no safe cut
    is held without bound, unless `max_pending` (characters) is set to force one.
    """

    def __init__(
        self, hf_tokenizer: Any, *, hold_back: int | None = None, max_pending: int | None = None
    ) -> None:
        for name, value in (("hold_back", hold_back), ("max_pending", max_pending)):
            valid = value is None or (isinstance(value, int) and value >= 0)
            require(valid, f"{name} must be None or an integer from 0, not {value!r}")
        self._max_pending = max_pending
        self._mode = _mode(hf_tokenizer, hold_back)
        self.forced_cuts = 0  # since it was made; each may have changed the ids around it

    @property
    def exact(self) -> bool:
        """Whether it cuts by the exact rule, as opposed to holding back a number of ids."""
        return isinstance(self._mode, _SafeCuts)

    @property
    def pending(self) -> str:
        """The text whose ids have not come out yet."""
        return self._mode.pending

    @property
    def mismatches(self) -> int:
        """How often, since it was made, later text was seen to change an id already returned."""
        return self._mode.mismatches

    def push(self, text: str) -> list[int]:
        """The ids that `text` makes final."""
        require(isinstance(text, str), f"expected text, not {type(text).__name__}")
        require(not _SURROGATE.search(text), "the text holds half of a surrogate pair, which is no character")
        if not text:
            return []
        ids = self._mode.push(text)
        if self._mode.overfull or (self._max_pending is not None and self._mode.size > self._max_pending):
            self.forced_cuts += 1
            ids += self._mode.drain()
        return ids

    def flush(self) -> list[int]:
        """The remaining ids. The next push starts a new text."""
        ids = self._mode.drain()
        self._mode.reset()
        return ids


class _SafeCuts:
    """Encodes each piece between safe cuts once, with the characters before it as context."""

    overfull = False  # held text costs no work

    def __init__(self, encode: Encode, rule: CutRule) -> None:
        self._encode = encode
        self._rule = rule
        self.mismatches = 0
        self.reset()

    def reset(self) -> None:
        self._context = ""  # the last characters before the held text
        self._held: list[str] = []
        self._tail = ""  # the last characters pushed
        self.size = 0

    @property
    def pending(self) -> str:
        return "".join(self._held)

    def push(self, text: str) -> list[int]:
        seen, self._tail = self._tail + text, (self._tail + text)[-CONTEXT:]
        offset = len(seen) - len(text)
        points = range(len(seen) - 1, max(offset, 1) - 1, -1)
        cuts = (i for i in points if self._rule.allows(seen[max(i - CONTEXT, 0) : i], seen[i]))
        ids = []
        if (cut := next(cuts, None)) is not None:
            self._held.append(seen[offset:cut])
            ids, text = self.drain(), seen[cut:]
        self._held.append(text)
        self.size += len(text)
        return ids

    def drain(self) -> list[int]:
        if not (piece := self.pending):
            return []
        known = self._encode(self._context)[0] if self._context else []
        ids = self._encode(self._context + piece)[0]
        if ids[: len(known)] != known:  # a forced cut fell inside a token
            self.mismatches += 1
            known, ids = [], self._encode(piece)[0]
        self._context, self._held, self.size = (self._context + piece)[-CONTEXT:], [], 0
        return ids[len(known) :]


def _mode(hf_tokenizer: Any, hold_back: int | None) -> _SafeCuts | HoldBack:
    backend = backend_of(hf_tokenizer)
    if backend is hf_tokenizer:
        require(
            not (backend.truncation or backend.padding), "switch off the tokenizer's truncation and padding"
        )
    encoder = partial(encode, hf_tokenizer)
    if hold_back is not None:
        return HoldBack(encoder, hold_back)
    if rule := cut_rule(backend):
        return _SafeCuts(encoder, rule)
    warnings.warn(
        f"No exact cut rule was found for the pipeline of this {type(hf_tokenizer).__name__}. The last "
        f"{FALLBACK_HOLD_BACK} ids are held back instead, and `mismatches` counts any that were wrong.",
        stacklevel=3,
    )
    return HoldBack(encoder, FALLBACK_HOLD_BACK)


def encode(hf_tokenizer: Any, text: str) -> tuple[list[int], Spans]:
    """The ids of a whole text, and the characters behind each."""
    if isinstance(hf_tokenizer, Tokenizer):
        encoding = hf_tokenizer.encode(text, add_special_tokens=False)
    else:  # through the wrapper, which resets the backend's truncation and padding
        encoding = hf_tokenizer(text, add_special_tokens=False, verbose=False).encodings[0]
    return encoding.ids, encoding.offsets
