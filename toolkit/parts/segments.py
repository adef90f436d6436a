"""Finds the stretches of a turn that a recogniser should hear. They depend on the audio, not on its split."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from toolkit.engine import Detector
from toolkit.events import Samples
from toolkit.streams.activity import Activity

LEAD = 0.5  # seconds kept before speech, which is detected late
# A segment this long ends at a pause this long, in seconds. Short segments keep the last pass short.
CUTS = ((0.0, 2.0), (10.0, 0.25), (15.0, 0.03))
PAUSE = 0.2  # seconds; the shortest within a segment at which a recogniser may stop writing
LONGEST = 24.0  # seconds; then it is cut at the quietest of its recent frames
RECENT, LAST = 128, 8  # frames; the last are left to start the next segment
# The detector calls silence some 60 ms after a voice has faded, which is time to recognise the words in.
FADED_PROBABILITY, FADED_POWER = 0.97, 0.03  # a faded frame is below both; the power is of the loudest
FADE = 4  # frames; speech that stays faded for longer is only quiet, and is heard
TAIL = 9  # frames; a silence that has lasted this long is heard too, as it shows how the last word ended


@dataclass(frozen=True)
class Segment:
    start: int
    end: int
    samples: Samples = field(repr=False, compare=False)
    pauses: tuple[int, ...] = field(default=(), compare=False)  # the middle of each, in `samples`


def quietest(samples: Samples, start: int, stop: int, hop: int = 512) -> int:
    """The end of the quietest frame between two positions; of equals, the last."""
    return min(range(stop, start, -hop), key=lambda end: np.abs(samples[end - hop : end]).max())


class Segmenter:
    """Holds only the audio that may yet be part of a segment."""

    def __init__(self, detector: Detector) -> None:
        self._detector, self._hop, self._rate = detector, detector.hop, detector.rate
        self._activity = Activity(detector.rate, detector.hop)
        self._frames: deque[Samples] = deque()
        self._first = 0  # the position of the first of `_frames`
        self._rest: Samples = np.zeros(0, np.float32)
        self._faded: int | None = None  # the end of the first frame of the fade, unless the voice came back
        self._loudest = 0.0
        self._pauses: deque[int] = deque()  # positions
        self.closed: deque[Segment] = deque()

    @property
    def speaking(self) -> bool:
        return self._activity.active and self._faded is None

    def push(self, samples: Samples) -> None:
        audio = np.concatenate([self._rest, samples])
        whole = len(audio) - len(audio) % self._hop
        frames = audio[:whole].reshape(-1, self._hop)
        probabilities = self._detector.push(audio[:whole])
        self._rest = audio[whole:]
        for frame, probability in zip(frames, probabilities, strict=True):
            self._frames.append(frame)
            self._note_speech(probability)
            self._follow_fade(float(np.square(frame).sum()), probability)
            self._cut()

    def open(self) -> Segment | None:
        """The speech since the last closed segment, up to the frame where it faded, or with its `TAIL`."""
        activity = self._activity
        if not activity.spoke:
            return None
        if self._faded is None:
            return self._until(activity.position + len(self._rest))
        tail = activity.end + TAIL * self._hop
        return self._until(tail if activity.position >= tail else self._faded)

    def _note_speech(self, probability: float) -> None:
        activity = self._activity
        middle = (activity.end + activity.position) // 2
        paused = activity.spoke and activity.silence >= PAUSE
        activity.push(probability)
        if paused and activity.active:
            self._pauses.append(middle)

    def _follow_fade(self, power: float, probability: float) -> None:
        activity = self._activity
        self._loudest = 0.0 if activity.start is None else max(self._loudest, power)
        if activity.active and (probability >= FADED_PROBABILITY or power >= FADED_POWER * self._loudest):
            self._faded = None
        elif self._faded is None or activity.end - self._faded >= FADE * self._hop:
            self._faded = activity.position

    def _cut(self) -> None:
        activity = self._activity
        length = (activity.end - self._first) / self._rate
        if activity.start is None:
            self._drop(activity.position - int(LEAD * self._rate))
        elif any(length >= long and activity.silence >= pause for long, pause in CUTS):
            if segment := self.open():
                self.closed.append(segment)
                self._drop(segment.end)
            activity.forget()
        elif length >= LONGEST:
            audio, hop = np.concatenate(self._frames), self._hop
            cut = quietest(audio, len(audio) - RECENT * hop, len(audio) - LAST * hop, hop)
            self.closed.append(self._until(self._first + cut))
            self._drop(self.closed[-1].end)

    def _until(self, end: int) -> Segment:
        first, audio = self._first, np.concatenate([*self._frames, self._rest])
        return Segment(first, end, audio[: end - first], tuple(p - first for p in self._pauses if p < end))

    def _drop(self, position: int) -> None:
        while self._first + self._hop <= position:
            self._frames.popleft()
            self._first += self._hop
        while self._pauses and self._pauses[0] <= self._first:
            self._pauses.popleft()
