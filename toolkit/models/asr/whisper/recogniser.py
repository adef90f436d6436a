"""Greedy Whisper decoding, sped up by a draft and guarded against loops."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from toolkit.events import Event, Samples, Step
from toolkit.generation.sampling import Logits
from toolkit.languages import AUTO
from toolkit.models.asr.whisper.encoding import RATE, AudioEncoder
from toolkit.models.asr.whisper.passes import Passes
from toolkit.models.asr.whisper.vocabulary import Vocabulary
from toolkit.models.hub import read_json
from toolkit.options import Options, option
from toolkit.parts.hearing import Hypothesis, follow_language, join, outcome
from toolkit.parts.segments import quietest

TOKENS_PER_SECOND = 12  # of English; well above any real speech
LOOP_TOKENS, LOOP_REPEATS = 20, 3  # a tail this long, made of this many equal parts, may be a loop
MAX_DRAWLS = 3  # loops within a word that are cut back, before the audio is split instead
SHORTEST_SPLIT = 3.0  # seconds; less has no room for speech that only looks like a loop


@dataclass(frozen=True)
class WhisperOptions(Options):
    draft: bool = option(True, "Check the last partial transcript in one pass, instead of decoding it again.")
    full_window: bool = option(False, "Run the encoder over all 30 s, as published.")


class Whisper:
    """A `Recogniser` of up to 30 s, which also `Reads`. It keeps no state, so conversations share it."""

    rate = RATE

    def __init__(self, folder: Path, passes: Passes, language: str, options: WhisperOptions) -> None:
        config = read_json(folder / "config.json")
        self._passes, self.encoder = passes, AudioEncoder(passes, config, options.full_window)
        self.vocabulary, self._language, self._drafts = Vocabulary(folder), language, options.draft
        self.languages = (*self.vocabulary.languages, AUTO) if self.vocabulary.languages else ("en",)
        self._no_past = [self.encoder.nothing] * (2 * config["decoder_layers"])
        self._room: int = config["max_target_positions"] - len(self.vocabulary.prompt("en"))  # for words

    def transcribe(self, samples: Samples) -> str:
        return outcome(self.read(samples)).text

    def read(
        self, samples: Samples, draft: tuple[int, ...] = (), spoken: str = ""
    ) -> Generator[Event, None, Hypothesis]:
        """A `draft` of the ids saves passes where it is right, and changes nothing.

        Words that repeat are a loop, or a person repeating themselves, which Whisper miscounts. Hearing each
        half alone settles both, and also makes room for more words than one pass may write.
        """
        vocabulary, language, seconds = self.vocabulary, self._language, len(samples) / RATE
        audio, embedding = yield from self.encoder.encode(samples)
        if language == AUTO:
            logits, _ = self._pass([vocabulary.start], self._no_past, 0, audio)
            language = follow_language(vocabulary.spoken_languages(logits[0]), seconds, spoken)
        limit = 8 + int(TOKENS_PER_SECOND * seconds)
        ids, scores = yield from self._decode(audio, language, draft if self._drafts else (), limit)
        ended = len(scores) > len(ids)
        if not ended and seconds >= SHORTEST_SPLIT:
            cut = quietest(samples, len(samples) // 3, 2 * len(samples) // 3)
            first = yield from self.read(samples[:cut], tuple(ids), language)
            second = yield from self.read(samples[cut:], first.draft, language)
            return replace(second, text=join([first.text, second.text], language), draft=tuple(ids))
        ids = ids[: len(ids) - _repeated(ids)]
        closed, confidence = vocabulary.closed(ids, scores), vocabulary.confidence(ids, scores)
        text, complete = vocabulary.text(ids), vocabulary.probability(scores[-1], vocabulary.end)
        return Hypothesis(
            text, language, closed, confidence, tuple(ids), embedding=embedding, complete=complete
        )

    def _decode(
        self, audio: list[Any], language: str, draft: Sequence[int], limit: int
    ) -> Generator[Event, None, tuple[list[int], list[Logits]]]:
        """The ids up to the end, the `limit` or a loop, and the logits that chose each and the end.

        A loop within a word, as in "ummm", is cut back, and the token that would restart it is banned.
        """
        vocabulary, prompt = self.vocabulary, self.vocabulary.prompt(language)
        ids: list[int] = []
        scores: list[Logits] = []
        banned: list[tuple[int, int]] = []  # positions and ids
        past, cached, length = self._no_past, 0, 0.0
        while True:
            guess = _continuation(draft, ids)[: self._room - len(ids) - 1]
            logits, past = self._pass((prompt + ids)[cached:] + guess, past, cached, audio)
            for row, guessed in zip(logits[-len(guess) - 1 :], [*guess, None], strict=True):
                scores.append(row)
                if (token := vocabulary.choose(row, len(ids), banned)) == vocabulary.end:
                    return ids, scores
                ids.append(token)
                length += vocabulary.weight(token)
                repeated = _repeated(ids)
                if repeated and len(banned) < MAX_DRAWLS and vocabulary.is_drawl(ids[-repeated:]):
                    banned.append((len(ids) - repeated, ids[-repeated]))
                    del ids[-repeated:], scores[-repeated:]
                    length = sum(map(vocabulary.weight, ids))
                    break
                if repeated or length >= limit or len(ids) == self._room:
                    return ids, scores
                if token != guessed:
                    break
            cached = len(prompt) + len(ids) - 1
            yield Step("decoder")

    def _pass(self, ids: list[int], past: Sequence[Any], cached: int, audio: list[Any]) -> tuple[Logits, Any]:
        """The logits after each of `ids`, which follow the first `cached` positions of `past`."""
        # One position alone takes other kernels, whose rounding int8 then magnifies.
        passes, count, ids = self._passes, len(ids), ids * 2 if len(ids) == 1 else ids
        mask = np.triu(np.full((len(ids), cached + len(ids)), -np.inf, np.float32), cached + 1)
        inputs = passes.put(np.array(ids, np.int64)), passes.put(mask), audio[0]
        logits, *present = passes.decode(*inputs, *(state[:, :cached] for state in past), *audio[1:])
        return passes.get(logits)[:count], present


def _continuation(draft: Sequence[int], ids: list[int]) -> list[int]:
    """What the draft has after the last of `ids`, at the nearest place where that occurs.

    Failing that, its last token, which is often the mark that will close these words too.
    """
    if not ids:
        return list(draft)
    places = [i + 1 for i, token in enumerate(draft) if token == ids[-1] and abs(i + 1 - len(ids)) <= 4]
    return list(draft[min(places, key=lambda place: abs(place - len(ids))) :]) if places else list(draft[-1:])


def _repeated(ids: list[int]) -> int:
    """How many of the last ids only repeat those before them, if that looks like a loop."""
    for period in range(1, len(ids) // LOOP_REPEATS + 1):
        span = period * max(LOOP_REPEATS, -(-LOOP_TOKENS // period))
        if span <= len(ids) and ids[-span:-period] == ids[period - span :]:
            return span - period
    return 0
