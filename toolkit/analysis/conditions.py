"""What lies between the user and the system: a noisy room, a telephone, a network."""

from __future__ import annotations

import zlib
from dataclasses import dataclass

import numpy as np

from toolkit.engine import Replier
from toolkit.errors import require
from toolkit.events import Samples
from toolkit.options import Options, option
from toolkit.redaction import remember
from toolkit.streams.audio import resample

TELEPHONE = (200, 300, 3400, 3600)  # Hz at which the band begins, is whole, begins to fall, and ends
NOISE_SECONDS = 60  # of a longer recording, one play loops so much
SPEECH_RANGE = 1e-3  # of the loudest frame's power; quieter frames are pauses, and count in no SNR
MAX_DELAY_MS = 1000


@dataclass(frozen=True)
class Conditions(Options):
    """Who the user is, how they sound to the system, and how far away it is."""

    PANEL = "Conditions"

    user_voice: str | None = option(
        None, "The voice that speaks rows which have only text; by default one of their language."
    )
    noise: str | None = option(None, "An audio file to add to the microphone, in the silences too.")
    snr: float | None = option(
        None, "Speech over that noise, in dB; by default the file keeps its level.", least=-100, most=100
    )
    telephone: bool = option(False, "Keep only 300 to 3400 Hz of the microphone.")
    delay_ms: float = option(0.0, "Network delay in each direction.", least=0, most=MAX_DELAY_MS)
    jitter_ms: float = option(
        0.0, "The most that a packet is delayed beyond that, at random.", least=0, most=MAX_DELAY_MS
    )
    typed: bool = option(False, "Type every turn, as a row with `typed` is.")
    user_llm: str | Replier | None = option(
        None, "The chat model that plays rows with a goal, named as for --llm."
    )
    user_llm_url: str | None = option(None, "An OpenAI-compatible endpoint that plays them.", secret=True)
    user_turns: int = option(10, "The turns after which that caller hangs up.", least=1, most=1000)

    def __post_init__(self) -> None:
        remember(self.user_llm_url)
        super().__post_init__()


class SimulatedChannel:
    """The conditions of one play. The same `seed` gives the same noise and the same delays."""

    def __init__(self, conditions: Conditions | None = None, seed: str = "") -> None:
        self._conditions = conditions or Conditions()
        self._random, *directions = np.random.default_rng(zlib.crc32(ascii(seed).encode())).spawn(3)
        self.up, self.down = (_Direction(self._conditions, random) for random in directions)
        self.longest_delay = (self._conditions.delay_ms + self._conditions.jitter_ms) / 1000
        self._noise: Samples = np.zeros(1, np.float32)
        self._position = 0

    def add_noise(self, noise: Samples, noise_rate: int, speech: Samples, rate: int) -> None:
        """From now on, mix in a stretch of `noise`, at the SNR against `speech`."""
        begun = np.roll(noise, -self._random.integers(len(noise)))
        stretch = resample(begun[: NOISE_SECONDS * noise_rate], noise_rate, rate)
        if (snr := self._conditions.snr) is not None:
            require(stretch.any(), "the noise is silent, so no SNR can be set")
            stretch = stretch * float(
                np.sqrt(_speech_power(speech, rate) / np.mean(stretch**2) / 10 ** (snr / 10))
            )
        self._noise = self.carry(stretch, rate)

    def carry(self, samples: Samples, rate: int) -> Samples:
        """What the line's bandwidth leaves of a sound."""
        if not self._conditions.telephone:
            return samples
        size = len(samples) + rate  # so that the end does not ring into the start
        gains = np.interp(np.fft.rfftfreq(size, 1 / rate), TELEPHONE, (0, 1, 1, 0))
        return np.fft.irfft(np.fft.rfft(samples, size) * gains, size)[: len(samples)].astype(np.float32)

    def background(self, count: int) -> Samples:
        """The next samples of the noise."""
        self._position += count
        return self._noise[np.arange(self._position - count, self._position) % len(self._noise)]


class _Direction:
    """Packets stay in order, as on a WebSocket."""

    def __init__(self, conditions: Conditions, random: np.random.Generator) -> None:
        self._conditions, self._random, self._last = conditions, random, 0.0

    def arrival(self, sent: float) -> float:
        delay = self._conditions.delay_ms + self._conditions.jitter_ms * self._random.random()
        self._last = max(self._last, sent + delay / 1000)
        return self._last


def _speech_power(speech: Samples, rate: int) -> float:
    size = rate // 50
    powers = np.mean(np.pad(speech, (0, -len(speech) % size)).reshape(-1, size) ** 2, axis=1)
    return float(powers[powers >= SPEECH_RANGE * powers.max()].mean())
