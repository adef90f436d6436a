"""The two sides of a recorded call as samples, from one file or from a file for each."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, zip_longest
from pathlib import Path

import numpy as np

from toolkit.analysis.calls.speech import RATE, CallSpeech, hear_sides
from toolkit.errors import InputError, require
from toolkit.events import Samples
from toolkit.io.audio_files import read_blocks
from toolkit.io.output import one_line
from toolkit.streams.audio import Resampler, mix

NEEDED = (
    "A call needs the user on one channel and the agent on the other, "
    "or a file for each, such as NAME.user.wav and NAME.agent.wav."
)
LONG = 1200  # seconds of a call after each of which progress is logged
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CallAudio:
    path: Path
    channel: int = 0  # the user's
    agent: Path | None = None  # if the agent has a file of its own

    def speech(self) -> CallSpeech:
        """The user's and the agent's. Raises `InputError` if this is no call."""
        speech, name = hear_sides(self._blocks(0, math.inf)), one_line(self.path)
        require(not speech.one_sound, f"Both sides of {name} hold the same sound. {NEEDED}")
        require(any(speech.sides), f"No speech was found in {name}.")
        return speech

    def read(self, start: float, stop: float) -> Samples:
        """`[2, N]` at `RATE`, the user first."""
        return np.hstack([np.zeros((2, 0), np.float32), *self._blocks(max(0.0, start), stop)])

    def _blocks(self, start: float, stop: float) -> Iterator[Samples]:
        if self.agent:  # the shorter file is followed by silence
            files = (self._seconds(path, start, stop) for path in (self.path, self.agent))
            pairs = zip_longest(*files, fillvalue=np.zeros((1, 0), np.float32))
            blocks: Iterator[Samples] = (_stacked(user[0], agent[0]) for user, agent in pairs)
        else:
            blocks = self._seconds(self.path, start, stop)
        for second, block in enumerate(blocks, 1):
            if not second % LONG:
                log.info("%s: %d minutes heard", one_line(self.path.name), second // 60)
            yield block

    def _seconds(self, path: Path, start: float, stop: float) -> Iterator[Samples]:
        """A second at a time, at `RATE`."""
        held = np.zeros((1 if self.agent else 2, 0), np.float32)
        try:
            for rate, run in groupby(read_blocks(path, start, stop), key=lambda block: block.rate):
                resamplers = [Resampler(rate, RATE) for _ in held]
                for block in run:
                    sides = zip(resamplers, self._sides(block.channels), strict=True)
                    held = np.hstack([held, np.stack([each.push(side) for each, side in sides])])
                    *whole, held = np.hsplit(held, range(RATE, held.shape[1], RATE))
                    yield from whole
                held = np.hstack([held, np.stack([each.flush() for each in resamplers])])
        except InputError:
            if not (self.agent and start):  # else this side's file has only ended
                raise
        yield from np.hsplit(held, range(RATE, held.shape[1], RATE))

    def _sides(self, channels: Samples) -> list[Samples]:
        if self.agent:
            return [mix(channels)]
        has = "is mono" if len(channels) == 1 else f"has {len(channels)} channels"
        require(len(channels) == 2, f"{one_line(self.path)} {has}. {NEEDED}")
        require(self.channel in (0, 1), f"A call has channels 0 and 1, not {self.channel}.")
        return [channels[self.channel], channels[1 - self.channel]]


def _stacked(*sides: Samples) -> Samples:
    return np.stack([np.pad(side, (0, max(map(len, sides)) - len(side))) for side in sides])
