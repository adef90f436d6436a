"""Greedy Whisper decoding, sped up by a draft and guarded against loops."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from toolkit.errors import ModelError, require
from toolkit.events import Event, Samples, Step
from toolkit.generation.sampling import Logits
from toolkit.models.hub import read_json
from toolkit.models.whisper.encoding import RATE, AudioEncoder
from toolkit.models.whisper.passes import Passes

TOKENS_PER_SECOND = 12  # well above any real speech
LOOP_TOKENS, LOOP_REPEATS = 20, 3  # a tail this long, made of this many equal parts, is a loop
MAX_LOOPS = 2


@dataclass(frozen=True)
class Hypothesis:
    text: str = ""
    ids: tuple[int, ...] = ()


class Recogniser:
    """Whisper's weights. It keeps no state, so conversations share it."""

    def __init__(self, folder: Path, passes: Passes, language: str, full_window: bool) -> None:
        config, generation = read_json(folder / "config.json"), read_json(folder / "generation_config.json")
        self._passes, self.encoder = passes, AudioEncoder(passes, config, full_window)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._layers, self._longest = config["decoder_layers"], config["max_target_positions"]
        self._end: int = generation["eos_token_id"]
        self._prompt = [generation["decoder_start_token_id"], generation["no_timestamps_token_id"]]
        languages = generation.get("lang_to_id", {})
        require(f"<|{language}|>" in (languages or ["<|en|>"]), f"this Whisper has no language {language!r}")
        if languages:
            self._prompt[1:1] = [languages[f"<|{language}|>"], generation["task_to_id"]["transcribe"]]
        self._allowed = np.zeros(self._end + 1, np.float32)  # later ids are tags and timestamps
        self._allowed[[i for i in generation.get("suppress_tokens") or () if i < self._end]] = -np.inf
        self._not_first: list[int] = generation.get("begin_suppress_tokens") or []

    def transcribe(self, samples: Samples, draft: Sequence[int] = ()) -> Generator[Event, None, Hypothesis]:
        """Up to 30 s at 16 kHz. A `draft` of the ids saves passes where it is right, and changes nothing."""
        limit = min(8 + TOKENS_PER_SECOND * len(samples) // RATE, self._longest - len(self._prompt))
        audio = yield from self.encoder.encode(samples)
        ids = yield from self._decode(audio, draft, limit)
        return Hypothesis(self._tokenizer.decode(ids).strip(), tuple(ids))

    def _decode(
        self, audio: list[Any], draft: Sequence[int], limit: int
    ) -> Generator[Event, None, list[int]]:
        passes, past = self._passes, [self.encoder.nothing] * (2 * self._layers)
        ids: list[int] = []
        banned: dict[int, list[int]] = {0: self._not_first}  # by position
        cached, loops = 0, 0
        while len(ids) < limit:
            known = self._prompt + ids
            guess = _continuation(draft, ids)[: limit - len(ids) - 1]
            fed, total = known[cached:] + guess, len(known) + len(guess)
            mask = np.triu(np.full((len(fed), total), -np.inf, np.float32), cached + 1)
            past = [state[:, :cached] for state in past]
            logits, *past = passes.decode(
                passes.put(np.array(fed, np.int64)), passes.put(mask), *past, *audio
            )
            for row, guessed in zip(passes.get(logits[-len(guess) - 1 :]), [*guess, None], strict=True):
                if (token := self._choose(row, banned.get(len(ids), []))) == self._end:
                    return ids
                ids.append(token)
                if repeated := _looped(ids):
                    banned.setdefault(len(ids) - repeated, []).append(ids[-repeated])
                    del ids[-repeated:]
                    if (loops := loops + 1) > MAX_LOOPS:
                        return ids
                if repeated or token != guessed:
                    break
            cached = len(self._prompt) + len(ids) - 1
            yield Step("decoder")
        return ids

    def _choose(self, logits: Logits, banned: list[int]) -> int:
        scores = logits[: self._end + 1] + self._allowed
        scores[banned] = -np.inf
        token = int(scores.argmax())
        if np.isnan(scores[token]):
            raise ModelError("Whisper's logits are not finite; try float32")
        return token


def _continuation(draft: Sequence[int], ids: list[int]) -> list[int]:
    """What the draft has after the last of `ids`, at the nearest place where that occurs."""
    if not ids:
        return list(draft)
    places = [i + 1 for i, token in enumerate(draft) if token == ids[-1] and abs(i + 1 - len(ids)) <= 4]
    return list(draft[min(places, key=lambda place: abs(place - len(ids))) :]) if places else []


def _looped(ids: list[int]) -> int:
    """How many of the last ids only repeat those before them, if that amounts to a loop."""
    for period in range(1, len(ids) // LOOP_REPEATS + 1):
        span = period * max(LOOP_REPEATS, -(-LOOP_TOKENS // period))
        if span <= len(ids) and ids[-span:-period] == ids[period - span :]:
            return span - period
    return 0
