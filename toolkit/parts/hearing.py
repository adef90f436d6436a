"""Makes any `Recogniser` stream: segments, partial transcripts and stable words."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np

from toolkit.engine import Detector, Recogniser
from toolkit.errors import InputError, ModelError, require
from toolkit.events import Event, FrameArray, Notice, Samples, Transcript
from toolkit.languages import AUTO, bare, find
from toolkit.parts.segments import LEAD, Segment, Segmenter
from toolkit.streams.audio import check_rate, resample

RATE = 16_000  # of the audio that the adapter is given
PARTIAL_EVERY = 0.5  # seconds of new speech
PARTIAL_GROWTH = 0.12  # or this share of the segment, as a pass costs more the longer that is
MOST_DROPPED = 2  # passes in a row that give way to a later one, so that a slow recogniser finishes some
SURE_END = 0.8  # a reading that is less surely complete may have stopped at a pause
GUESSED = 0.25  # and what follows that pause is taken for a noise below this confidence
SWITCH_SECONDS, SWITCH_PROBABILITY = 1.5, 0.5  # a segment that is shorter or less sure keeps the language


@dataclass(frozen=True)
class Hypothesis:
    """What a recogniser made of one segment."""

    text: str = ""
    language: str = ""
    closed: float | None = field(default=None, compare=False)  # this and the next two as in `Transcript`
    confidence: float | None = field(default=None, compare=False)
    embedding: FrameArray | None = field(default=None, compare=False, repr=False, kw_only=True)
    complete: float | None = field(default=None, compare=False, kw_only=True)  # that no word is left
    draft: tuple[int, ...] = ()  # given back with the next, longer version of the segment


@runtime_checkable
class Reads(Protocol):
    """A recogniser that works in small steps, checks a draft, or tells more than the words."""

    def read(
        self, samples: Samples, draft: tuple[int, ...], spoken: str
    ) -> Generator[Event, None, Hypothesis]:
        """Yield a `Step` wherever other work may go first. `spoken` is the language so far, if known."""


def follow_language(probabilities: Mapping[str, float], seconds: float, spoken: str) -> str:
    """The language of a segment, given the one `spoken` before. "Okay" sounds like any language."""
    best = max(probabilities, key=probabilities.__getitem__)
    sure = seconds >= SWITCH_SECONDS and probabilities[best] >= SWITCH_PROBABILITY
    return best if sure or not spoken else spoken


def outcome(steps: Generator[Event, None, Hypothesis]) -> Hypothesis:
    """The reading, made in one go."""
    try:
        while True:
            next(steps)
    except StopIteration as stop:
        reading: Hypothesis = stop.value
        return reading


def join(texts: list[str], language: str) -> str:
    known = find(language)
    return ("" if known and not known.spaced else " ").join(filter(None, texts))


@dataclass(frozen=True, eq=False)
class StreamingRecogniser:
    """A recogniser with all that it needs to stream. It keeps no state, so conversations share it."""

    recogniser: Recogniser
    detector: Callable[[], Detector]
    language: str = "en"
    info: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        methods = callable(getattr(self.recogniser, "transcribe", None))
        require(methods, f"{self.name} needs a method `transcribe(samples)`")
        try:
            check_rate(getattr(self.recogniser, "rate", None))
        except InputError as error:
            raise InputError(f"{self.name} needs a `rate`. {error}") from error

    @property
    def name(self) -> str:
        return f"the recogniser {self.info.get('asr', type(self.recogniser).__name__)}"

    def transcriber(self, spoken: str = "") -> TurnTranscriber:
        """For one turn. `spoken` is the language of the turn before."""
        return TurnTranscriber(self, spoken if self.language == AUTO else self.language)

    def turns(self) -> Callable[[], TurnTranscriber]:
        """Makes the transcribers of one conversation, each of which expects the language of the last."""
        last: TurnTranscriber | None = None

        def begin() -> TurnTranscriber:
            nonlocal last
            last = self.transcriber(last.language if last else "")
            return last

        return begin

    def transcribe(self, samples: Samples) -> str:
        """The words in 16 kHz audio of any length."""
        transcriber = self.transcriber()
        transcriber.hear(samples)
        deque(transcriber.final(), maxlen=0)
        return transcriber.stable

    def read(
        self, samples: Samples, pauses: tuple[int, ...], draft: tuple[int, ...], spoken: str
    ) -> Generator[Event, None, Hypothesis]:
        """Whisper may end its text at a pause. If in doubt, each side of the last one is also heard alone."""
        whole = yield from self._pass(samples, draft, spoken)
        if not pauses or whole.complete is None or whole.complete >= SURE_END:
            return whole
        first = yield from self.read(samples[: pauses[-1]], pauses[:-1], whole.draft, whole.language)
        rest = yield from self._pass(samples[pauses[-1] :], (), whole.language)
        text = join([first.text, rest.text], whole.language)
        heard = rest.text and (rest.confidence or 1) >= GUESSED
        lacking = heard and len(bare(text)) - len(bare(whole.text)) > len(bare(rest.text)) / 2
        return replace(rest, text=text, draft=whole.draft) if lacking else whole

    def _pass(
        self, samples: Samples, draft: tuple[int, ...], spoken: str
    ) -> Generator[Event, None, Hypothesis]:
        """One pass over a segment. Whatever goes wrong in it is an error that names the recogniser."""
        part: Recogniser = self.recogniser
        audio = resample(samples, RATE, part.rate)
        try:
            if isinstance(part, Reads):
                return (yield from part.read(audio, draft, spoken))
            return Hypothesis(_as_text(part.transcribe(audio)), spoken)
        except Exception as error:
            raise ModelError(f"{self.name} failed: {type(error).__name__}: {error}") from error


class TurnTranscriber:
    """The final transcript is the same whether or not, and whenever, partial ones were made.

    A pass begins where the voice fades. If the turn ends there, the final transcript takes that pass over.
    """

    def __init__(self, hearing: StreamingRecogniser, spoken: str) -> None:
        self._hearing, self._segments = hearing, Segmenter(hearing.detector())
        self._unread: deque[Samples] = deque()
        self._done: list[tuple[Segment, Hypothesis]] = []
        self._latest: tuple[Segment | None, Hypothesis] = None, Hypothesis()
        self._begun: tuple[Segment, Generator[Event, None, Hypothesis]] | None = None  # an unfinished pass
        self._spoken = spoken  # before the open segment
        self._failed = False
        self.stable, self.language = "", spoken

    def hear(self, samples: Samples) -> None:
        self._unread.append(samples)

    def partial(self) -> Iterator[Event]:
        """After a failure the turn has no more partial transcripts, and the final one tries again."""
        if self._failed:
            return
        try:
            yield from self._catch_up()
            if (segment := self._segments.open()) and self._is_due(segment):
                segment = yield from self._read_latest(segment)
                text, stopped = self._text(), self._stop() == segment
                self.stable = text if stopped else text.rpartition(" ")[0]  # the last word may be cut short
                yield Transcript(text, language=self._latest[1].language)
        except ModelError as error:
            self._failed = True
            yield Notice(str(error))

    def final(self) -> Iterator[Event]:
        yield from self._catch_up()
        parts = list(self._done)
        if segment := self._segments.open():
            yield from self._read(segment)
            parts.append((segment, self._latest[1]))
        text = self._text()
        if any(character.isalnum() for character in text):
            last = next(reading for _, reading in reversed(parts) if reading.text)
            self.stable, self.language = text, last.language
            audio = np.concatenate([segment.samples for segment, _ in parts])
            yield Transcript(
                text,
                final=True,
                audio=audio,
                language=last.language,
                closed=last.closed,
                confidence=last.confidence,
                embedding=last.embedding,
            )
        else:
            self.stable = ""
            yield Transcript("", final=True, language=self.language)

    def _is_due(self, segment: Segment) -> bool:
        seen = self._latest[0]
        new = segment.end - (seen.end if seen else segment.start + LEAD * RATE)
        enough = new >= max(PARTIAL_EVERY * RATE, PARTIAL_GROWTH * len(segment.samples))
        return segment != seen and (enough or not self._segments.speaking)

    def _stop(self) -> Segment | None:
        """The open segment, if its speech seems to have stopped."""
        return None if self._segments.speaking else self._segments.open()

    def _segment(self) -> None:
        while self._unread:
            self._segments.push(self._unread[0])
            self._unread.popleft()

    def _catch_up(self) -> Iterator[Event]:
        self._segment()
        while self._segments.closed:
            yield from self._read(self._segments.closed[0])
            reading = self._latest[1]
            self._done.append((self._segments.closed.popleft(), reading))
            self._latest, self._spoken = (None, Hypothesis()), reading.language
            self.stable = self._text()
            yield Transcript(self.stable, language=reading.language)

    def _read(self, segment: Segment) -> Iterator[Event]:
        """A pass that is left between two steps goes on when the same segment is asked for again."""
        while segment != self._latest[0]:
            begun, self._begun = self._begun, None
            if not begun or begun[0] != segment:
                draft = self._latest[1].draft
                begun = segment, self._hearing.read(segment.samples, segment.pauses, draft, self._spoken)
            try:
                step = next(begun[1])
            except StopIteration as stop:
                self._latest = segment, stop.value
            else:
                self._begun = begun
                yield step

    def _read_latest(self, segment: Segment) -> Generator[Event, None, Segment]:
        """Read it or, if the speech stops meanwhile, all up to there. Returns the segment that was read."""
        steps, dropped = self._read(segment), 0
        while step := next(steps, None):
            yield step
            self._segment()
            stop = None if self._segments.closed or dropped == MOST_DROPPED else self._stop()
            if stop and stop != segment:
                segment, steps, dropped = stop, self._read(stop), dropped + 1
        return segment

    def _text(self) -> str:
        return join([reading.text for _, reading in (*self._done, self._latest)], self._spoken)


def _as_text(result: Any) -> str:
    """Libraries also give their words as bytes, as a batch of one, or as the `text` of a result."""
    words = result[0] if isinstance(result, list | tuple) and len(result) == 1 else result
    words = words.get("text") if isinstance(words, Mapping) else getattr(words, "text", words)
    words = words.decode() if isinstance(words, bytes) else words
    if not isinstance(words, str):
        raise TypeError(f"`transcribe` must return text, not {result!r:.60}")
    return " ".join(words.encode().decode().split())  # a lone surrogate fails here, and not in a later part
