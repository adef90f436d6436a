"""Makes a text-to-speech model that takes a whole text into a `Voice` that streams, phrase by phrase."""

from __future__ import annotations

import copy
import inspect
import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from toolkit.engine import Synthesiser
from toolkit.errors import InputError, ModelError
from toolkit.events import AUDIBLE, Event, FrameArray, Frames, Notice, Samples, Word
from toolkit.generation.chat import Chat, Settings
from toolkit.streams.audio import check_rate, to_array, to_mono
from toolkit.streams.decoder import Codec
from toolkit.text.phrases import PhraseSplitter
from toolkit.text.punctuation import ends_clause
from toolkit.text.spoken.form import SpokenForm
from toolkit.text.spoken.stage import GLUE

LEAD_IN = 2  # words of the last phrase
FRAMES_A_SECOND = 100  # of a plain voice
LOUDEST = 16.0  # floats beyond this are on some other scale than 1
_WORD = re.compile(rf"[\S{GLUE}]+\s*|\s+")  # the words of an amount count as one


@dataclass(frozen=True)
class Phrase:
    """Each word has the space after it."""

    words: list[str]
    before: list[str]  # the end of the last phrase, if the clause ran on from it
    runs_on: bool  # the clause goes on in the next phrase
    random: np.random.Generator


@dataclass(frozen=True)
class Rendered:
    length: int  # in frames
    frames: Callable[[int, int], FrameArray]  # a range of them, which may be computed only now
    spans: list[tuple[int, int]]  # the range that each word has


class PhraseVoice(ABC):
    """A `Voice` made from `render`."""

    codec: Codec
    info: Mapping[str, str]
    language: str | None = None  # the only one that it speaks
    spoken_form = SpokenForm()
    lazy = False  # whether a part of a phrase's frames costs less than all

    @abstractmethod
    def render(self, phrase: Phrase) -> Rendered | None:
        """None if the phrase has no sound."""

    def speaker(self) -> PhraseSynthesiser:
        return PhraseSynthesiser(self)

    def reading(self, form: SpokenForm) -> Self:
        """A variant that reads by `form`. The weights are shared."""
        variant = copy.copy(self)
        variant.spoken_form = form
        return variant


class PhraseSynthesiser:
    def __init__(self, voice: PhraseVoice) -> None:
        self._voice = voice
        self.begin(Chat(Settings()))

    def begin(self, chat: Chat) -> None:
        self._language = self._voice.spoken_form.following(chat.language).language
        self._splitter = PhraseSplitter(
            first_words=chat.settings.first_phrase_words,
            second_words=8,
            max_words=20,
            language=self._language,
        )
        self._random = np.random.default_rng([chat.settings.sampling.seed, len(chat.history)])
        self._phrases: deque[str] = deque()
        self._characters = 0  # of the text, in the phrases spoken
        self._last = ""  # of those phrases
        self._lead_in: list[str] = []
        self._rest: Callable[[], Frames] | None = None  # of the first phrase, after its head
        codec, chunking = self._voice.codec, chat.settings.chunking
        ahead = (chunking.context(codec) or (0, 0))[1]
        self._head = chunking.sizes(codec)[0] + ahead if self._voice.lazy else 0  # for the first chunk

    def push(self, text: str) -> None:
        self._phrases += self._splitter.push(text)

    def hurry(self) -> None:
        self._splitter.hurry()

    def wind_down(self) -> None:
        self._splitter.whole_clauses()

    def cut_short(self) -> int:
        self._phrases += self._splitter.flush()
        closed = [ends_clause(phrase, self._language) for phrase in (self._last, *self._phrases)]
        while any(closed) and not closed.pop():
            self._phrases.pop()
        return self._characters + sum(map(len, self._phrases))

    def frames(self, final: bool) -> Iterator[Event]:
        if final:
            self._phrases += self._splitter.flush()
        while self._rest or self._phrases:
            if rest := self._rest:
                self._rest = None
                yield rest()
            elif event := self._speak(self._phrases.popleft(), final):
                yield event

    def _speak(self, text: str, final: bool) -> Event | None:
        words = [word.replace(GLUE, " ") for word in _WORD.findall(text)]
        starts = accumulate(map(len, words), initial=self._characters)
        ends = [start + len(word.rstrip()) for start, word in zip(starts, words, strict=False)]
        self._last, self._characters = text, self._characters + len(text)
        runs_on = bool(self._phrases or not final) and bool(re.search(r"\w ?\Z", text))
        if not (made := self._voice.render(Phrase(words, self._lead_in, runs_on, self._random))):
            wordy = any(map(str.isalnum, text))
            return Notice(f"the voice made no sound for {text.strip()!r:.80}") if wordy else None
        self._lead_in = words[-LEAD_IN:] if runs_on else []
        times = (Word(end, a, b) for end, (a, b) in zip(ends, made.spans, strict=True) if a < b)
        count = self._head if 0 < 2 * self._head < made.length else made.length
        self._head = 0
        if count < made.length:
            self._rest = lambda: Frames(made.frames(count, made.length), last=True)
        return Frames(made.frames(0, count), tuple(times), last=count == made.length)


class SampleCodec:
    """Its frames are the samples themselves."""

    left_context = right_context = 0

    def __init__(self, rate: int) -> None:
        self.rate, self.hop = rate, rate // FRAMES_A_SECOND

    def decode(self, frames: FrameArray) -> Samples:
        return frames.reshape(-1)


class PlainVoice(PhraseVoice):
    """Any `Synthesiser`. It may have a `language`, and its `synthesise` may take a `seed`."""

    def __init__(self, synthesiser: Synthesiser, info: Mapping[str, str]) -> None:
        self.synthesiser, self.info = synthesiser, info
        self.language = getattr(synthesiser, "language", None)
        self._name = f"the voice {info['voice']}"
        try:
            self.codec = SampleCodec(check_rate(getattr(synthesiser, "rate", None)))
        except InputError as error:
            raise InputError(f"{self._name} needs a `rate`. {error}") from error
        self._seeded = "seed" in inspect.signature(synthesiser.synthesise).parameters

    def render(self, phrase: Phrase) -> Rendered | None:
        text = " ".join("".join(phrase.words).split())
        if not any(map(str.isalnum, text)) or not len(samples := self._samples(text, phrase.random)):
            return None
        frames = np.pad(samples, (0, -len(samples) % self.codec.hop)).reshape(-1, self.codec.hop)
        return Rendered(len(frames), lambda a, b: frames[a:b], _estimated_spans(phrase.words, frames))

    def _samples(self, text: str, random: np.random.Generator) -> Samples:
        seed = {"seed": int(random.integers(2**31))} if self._seeded else {}
        try:
            made = self.synthesiser.synthesise(text, **seed)
        except Exception as error:
            raise ModelError(f"{self._name} failed: {type(error).__name__}: {error}") from error
        try:
            array = to_array(made)
            samples = to_mono(array.squeeze() if array.ndim > 2 else array)
        except InputError as error:
            raise ModelError(
                f"{self._name} returned a {type(made).__name__} that is no audio. {error}"
            ) from error
        if (peak := np.abs(samples).max(initial=0)) > LOUDEST:
            raise ModelError(f"{self._name} returned floats up to {peak:.0f}, where full scale is 1")
        return samples


def _estimated_spans(words: list[str], frames: FrameArray) -> list[tuple[int, int]]:
    """The words share the audible part by their letters."""
    loud = np.flatnonzero(np.abs(frames).max(axis=1) > AUDIBLE)
    first, stop = (int(loud[0]), int(loud[-1]) + 1) if len(loud) else (0, len(frames))
    letters = list(accumulate((len(word.strip()) + bool(word.strip()) for word in words), initial=0))
    return list(pairwise(first + (stop - first) * count // letters[-1] for count in letters))
