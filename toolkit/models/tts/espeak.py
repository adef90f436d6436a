"""Text to phonemes, through the eSpeak NG that comes with Piper."""

from __future__ import annotations

import functools
import re
import threading
from collections.abc import Collection
from typing import Any

from toolkit.models.runtime import onnxruntime

_ESPEAK = threading.Lock()  # it has one state for the whole process
_LETTERS = re.compile(r"\b(?:(a) (m)|(I)(V))\b")  # it would say the article, and "roman four"


@functools.cache
def _phonemizer() -> Any:
    onnxruntime()  # piper imports it; its telemetry must be off by then
    from piper.phonemize_espeak import EspeakPhonemizer

    return EspeakPhonemizer()


@functools.cache
def _diacritiser() -> Any:
    """Arabic is written without its short vowels, and eSpeak does not supply them."""
    onnxruntime()
    from piper.tashkeel import TashkeelDiacritizer

    return TashkeelDiacritizer()


def phonemise(text: str, voice: str, clusters: Collection[tuple[str, ...]] = ()) -> list[str]:
    """IPA characters and punctuation, with a space between words. Each of `clusters` counts as one."""
    text = _LETTERS.sub(r"\1\3-\2\4", text) if voice.startswith("en") else text
    text = _diacritiser()(text) if voice == "ar" else text
    with _ESPEAK:
        sentences = _phonemizer().phonemize(voice, text.replace("\0", " "), clusters)
    return [phoneme for sentence in sentences for phoneme in (*sentence, " ")][:-1]
