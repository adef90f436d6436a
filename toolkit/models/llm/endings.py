"""Judges by meaning whether the user has finished, from logits that the reply needs anyway."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from toolkit.events import Verdict
from toolkit.generation.prompt import Prompt
from toolkit.generation.sampling import Logits, log_softmax

# The chat model's probability that the sentence ends here. Even a whole one often goes on, in its view.
UNFINISHED, FINISHED = 0.03, 0.2
OPEN_MARKS = (",", "...", "…", "-", "—", ":", ";", "，", "、")


class EndingScorer:
    def __init__(self, tokenizer: Any, stop_ids: Collection[int]) -> None:
        self._tokenizer = tokenizer
        stops = (tokenizer.encode(f"a{mark}", add_special_tokens=False)[-1] for mark in ".?!。？！")
        self._ending = list({*stops, *stop_ids})

    def last_word(self, prompt: Prompt) -> int:
        """The position of the user's last token that is not punctuation."""
        end = len(prompt.kinds)
        while end > 1 and prompt.kinds[end - 1] != "user":
            end -= 1
        while end > 1 and prompt.kinds[end - 2] == "user" and not self._is_word(prompt.ids[end - 1]):
            end -= 1
        return end - 1

    def verdict(self, words: str, logits: Logits) -> Verdict:
        """Given the logits[V] after the last word.

        Whisper puts a full stop after almost anything, so only its marks of an open sentence are trusted.
        """
        ending = float(np.logaddexp.reduce(log_softmax(logits)[self._ending]))
        finished = float(np.interp(ending, np.log([UNFINISHED, FINISHED]), [0, 1]))
        return Verdict(0.0 if words.endswith(OPEN_MARKS) else finished, evidence={"ending": ending})

    def _is_word(self, token: int) -> bool:
        return any(character.isalnum() for character in self._tokenizer.decode([token]))
