"""G.711, the telephone's one byte for each sample. A `law` is ULAW or ALAW."""

from __future__ import annotations

import io

import numpy as np
import soundfile

from toolkit.events import Samples
from toolkit.streams.audio import to_pcm16

RATE = 8_000


def to_g711(samples: Samples, law: str) -> bytes:
    pcm = np.frombuffer(to_pcm16(samples), "<i2")
    soundfile.write(file := io.BytesIO(), pcm, RATE, law, format="RAW")
    return file.getvalue()


def from_g711(data: bytes, law: str) -> Samples:
    raw = {"samplerate": RATE, "channels": 1, "format": "RAW", "subtype": law}
    return np.asarray(soundfile.read(io.BytesIO(data), dtype="float32", **raw)[0])
