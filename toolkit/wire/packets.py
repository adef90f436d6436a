"""Audio that a client sends as text. Nothing here opens a path or an address."""

from __future__ import annotations

import base64
import io

import numpy as np

from toolkit.errors import InputError, require
from toolkit.events import Samples
from toolkit.io.audio_files import load_audio
from toolkit.streams.audio import check_rate, resample, to_mono

MAX_PACKET_BYTES = 2**24
MIN_VOICE_SECONDS, MAX_VOICE_SECONDS = 0.2, 60


def decode_packet(text: object) -> Samples:
    """The samples in base64 `pcm_f32le`."""
    data = _from_base64(text, "An audio packet must be base64 text.")
    require(len(data) % 4 == 0, f"pcm_f32le audio must have 4 bytes a sample, not {len(data)} in all.")
    return to_mono(np.frombuffer(data, "<f4"))


def reference_voice(text: object, rate: int = 16_000, pcm_rate: int | None = None) -> Samples:
    """A voice to imitate, at `rate`, from base64 or a base64 `data:` URL.

    It holds an audio file of any common format or, if `pcm_rate` is given, `pcm_f32le` at that rate.
    """
    if isinstance(text, str) and text.startswith("data:"):
        text = text.partition(";base64,")[2] or None
    inline = "A reference voice must be sent inline, as base64 audio or a data URL, not as a path or a link."
    data = _from_base64(text, inline)
    if pcm_rate is None:
        try:
            samples = load_audio(io.BytesIO(data), rate, MAX_VOICE_SECONDS)
        except InputError as error:
            raise InputError(f"{error} {inline}") from error
        _check_voice(samples, rate)
        return samples
    samples = decode_packet(text)
    _check_voice(samples, check_rate(pcm_rate))
    return resample(samples, pcm_rate, rate)


def _check_voice(samples: Samples, rate: int) -> None:
    seconds = len(samples) / rate
    require(
        MIN_VOICE_SECONDS <= seconds <= MAX_VOICE_SECONDS,
        f"A reference voice must last {MIN_VOICE_SECONDS} to {MAX_VOICE_SECONDS} s, not {seconds:.2f} s.",
    )
    require(samples.any(), "The reference voice is silent.")


def _from_base64(text: object, problem: str) -> bytes:
    if not isinstance(text, str):
        raise InputError(problem)
    require(len(text) * 3 // 4 <= MAX_PACKET_BYTES, f"Inline audio is limited to {MAX_PACKET_BYTES} bytes.")
    try:
        return base64.b64decode(text, validate=True)
    except ValueError as error:
        raise InputError(problem) from error
