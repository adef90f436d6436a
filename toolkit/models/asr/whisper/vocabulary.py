"""Whisper's tokens: its prompts, those that it may write, and what their scores say."""

from __future__ import annotations

import statistics
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from toolkit.errors import ModelError
from toolkit.generation.sampling import Logits, log_softmax
from toolkit.models.hub import read_json

FINAL_MARKS = (".", "?", "!", '."', '?"', '!"', "?!", " .", " ?", " !", "。", "？", "！", "؟", "۔", "।")
OPEN_MARKS = (",", "...", "-", "，", "、", "،")
TOKEN_BYTES = 6  # of other scripts, that take about as long to say as a token of English


class Vocabulary:
    def __init__(self, folder: Path) -> None:
        generation = read_json(folder / "generation_config.json")
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.start: int = generation["decoder_start_token_id"]
        self.end: int = generation["eos_token_id"]
        self._not_first: list[int] = generation.get("begin_suppress_tokens") or []
        self.languages = {tag.strip("<|>"): i for tag, i in generation.get("lang_to_id", {}).items()}
        self._task = [generation["task_to_id"]["transcribe"]] if self.languages else []
        self._task.append(generation["no_timestamps_token_id"])
        self._allowed = np.zeros(self.end + 1, np.float32)  # later ids are tags and timestamps
        self._allowed[[i for i in generation.get("suppress_tokens") or () if i < self.end]] = -np.inf
        self._final_marks, self._open_marks = self._single(FINAL_MARKS), self._single(OPEN_MARKS)

    def prompt(self, language: str) -> list[int]:
        """A Whisper for English alone has no `languages`, and is told none."""
        return [self.start, *([self.languages[language]] if self.languages else []), *self._task]

    def text(self, ids: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(ids)).strip())

    def choose(self, logits: Logits, position: int, banned: list[tuple[int, int]]) -> int:
        scores = logits[: self.end + 1] + self._allowed
        scores[[token for at, token in banned if at == position]] = -np.inf
        if position == 0:
            scores[self._not_first] = -np.inf
        token = int(scores.argmax())
        if np.isnan(scores[token]):
            raise ModelError("Whisper's logits are not finite; try float32")
        return token

    def closed(self, ids: Sequence[int], logits: Sequence[Logits]) -> float | None:
        """How likely a mark after the last word is to end the sentence. `logits[i]` chose `ids[i]`."""
        after = max(self._words(ids), default=len(logits)) + 1
        if after >= len(logits):
            return None
        marks = log_softmax(logits[after][self._final_marks + self._open_marks].astype(np.float64))
        return min(1.0, float(np.exp(marks[: len(self._final_marks)]).sum()))

    def confidence(self, ids: Sequence[int], logits: Sequence[Logits]) -> float | None:
        """The geometric mean of the probabilities of the words' tokens."""
        each = [max(self.probability(logits[i], ids[i]), 1e-30) for i in self._words(ids)]
        return statistics.geometric_mean(each) if each else None

    def probability(self, logits: Logits, token: int) -> float:
        odds = logits[: self.end + 1] + self._allowed
        odds -= odds.max()
        np.exp(odds, out=odds)
        return float(odds[token] / odds.sum())

    def spoken_languages(self, logits: Logits) -> dict[str, float]:
        """Each language's probability, from the logits after `start`."""
        probabilities = np.exp(log_softmax(logits[list(self.languages.values())]))
        return dict(zip(self.languages, probabilities.tolist(), strict=True))

    def is_drawl(self, ids: Sequence[int]) -> bool:
        """Whether repeating ids only draw out one sound."""
        return len(set(ids)) == 1 and " " not in self.text(ids)

    def weight(self, token: int) -> float:
        """Its length in tokens of English. A letter of Bengali or Telugu takes up to three tokens."""
        spelled = self._tokenizer.id_to_token(token) or ""  # a character for each byte
        return 1.0 if self.text([token]).isascii() else min(1.0, len(spelled) / TOKEN_BYTES)

    def _words(self, ids: Sequence[int]) -> list[int]:
        """The positions of the tokens that are more than punctuation."""
        texts = (self.text([token]) for token in ids)
        return [i for i, text in enumerate(texts) if any(unicodedata.category(c)[0] != "P" for c in text)]

    def _single(self, marks: Sequence[str]) -> list[int]:
        """The ids of those that are one token."""
        spelled = (self._tokenizer.encode(mark, add_special_tokens=False).ids for mark in marks)
        return [ids[0] for ids in spelled if len(ids) == 1]
