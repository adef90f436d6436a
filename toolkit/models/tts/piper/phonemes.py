"""Words to Piper's phoneme ids, through eSpeak NG, with the place of each word among them."""

from __future__ import annotations

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import accumulate
from typing import Any

from toolkit.errors import ModelError
from toolkit.models.tts.espeak import phonemise

PAUSES = frozenset(' ,.;:!?"()-')


class Phonemes:
    def __init__(self, config: dict[str, Any]) -> None:
        if (kind := config.get("phoneme_type", "espeak")) != "espeak":
            raise ModelError(f"only Piper voices with eSpeak phonemes are supported, and this one has {kind}")
        self.language: str = config["espeak"]["voice"]
        self._ids: dict[str, list[int]] = config["phoneme_id_map"]
        self._clusters = {tuple(cluster) for cluster in config.get("vowel_clusters") or ()}

    def of(self, text: str) -> list[str]:
        return [phoneme for phoneme in phonemise(text, self.language, self._clusters) if phoneme in self._ids]

    def ids(self, phonemes: Sequence[str]) -> tuple[list[int], list[int]]:
        """The model's input, and where in it each phoneme starts; the last start is the end mark's."""
        pad = self._ids["_"]
        groups = [self._ids["^"] + pad, *(self._ids[phoneme] + pad for phoneme in phonemes), self._ids["$"]]
        return [i for group in groups for i in group], list(accumulate(map(len, groups[:-1])))

    def spans(self, words: Sequence[str], phonemes: Sequence[str]) -> list[tuple[int, int]]:
        """The range of `phonemes` that each word covers. A word that is not spoken gets an empty one.

        eSpeak joins some words and expands others, so each is phonemised alone and matched to the whole.
        """
        alone = [(i, p) for i, word in enumerate(words) for p in self.of(word) if p not in PAUSES]
        whole = [(i, p) for i, p in enumerate(phonemes) if p not in PAUSES]
        matcher = SequenceMatcher(None, [p for _, p in alone], [p for _, p in whole], autojunk=False)
        places: list[list[int]] = [[] for _ in words]
        for _, a, a_end, b, b_end in matcher.get_opcodes():
            for offset in range(b_end - b if a < a_end else 0):
                places[alone[a + offset * (a_end - a) // (b_end - b)][0]].append(whole[b + offset][0])
        spans, end = [], 0
        for found in places:
            start, end = (found[0], found[-1] + 1) if found else (end, end)
            spans.append((start, end))
        return spans
