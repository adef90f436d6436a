"""Judges by meaning whether the user has finished, from logits that the reply needs anyway."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from toolkit.generation.prompt import Prompt
from toolkit.generation.sampling import Logits, log_softmax


class Endings:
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

    def finished(self, words: str, logits: Logits) -> float:
        """`logits[0]` follow the last word."""
        self.debug = logits
        return float(np.exp(log_softmax(logits[0])[self._ending]).sum())

    def _is_word(self, token: int) -> bool:
        return any(character.isalnum() for character in self._tokenizer.decode([token]))
