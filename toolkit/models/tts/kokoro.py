"""Kokoro, from its ONNX export, with eSpeak NG's phonemes."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from toolkit.errors import ModelError, require
from toolkit.events import AUDIBLE, Samples
from toolkit.models.hub import fetch, loading, read_json, revision
from toolkit.models.runtime import Graph
from toolkit.models.tts.espeak import phonemise
from toolkit.models.tts.pace import Pace
from toolkit.options import option

STYLE = 256  # values in a style; a voice has one style for each length of text
MOST_PHONEMES = 510
MARGIN, PAUSE = 0.03, 0.25  # seconds of the model's silence kept around words, and after punctuation
ACCENTS = {"a": "en-us", "b": "en-gb", "e": "es", "f": "fr", "h": "hi", "i": "it", "p": "pt-br"}
_NOT_ENGLISH = str.maketrans("ʲrxɬ", "jɹkl")  # sounds that its English voices were not trained on


@dataclass(frozen=True)
class KokoroOptions(Pace):
    model: str = option("onnx-community/Kokoro-82M-v1.0-ONNX", "The ONNX export: a Hub name or a folder.")
    graph: str = option("onnx/model.onnx", "Which of its graphs to run.")


class Kokoro:
    """`speaker` is one of the export's `voices`, such as af_heart, or such a .bin file."""

    rate = 24_000

    def __init__(self, speaker: str, options: KokoroOptions) -> None:
        file = Path(speaker).expanduser()
        require(
            file.name[:1] in ACCENTS,
            f"cannot speak with kokoro:{speaker}: the voice's name, such as af_heart, begins with the letter "
            f"of its language, and those with phonemes here are {', '.join(ACCENTS)}",
        )
        self._accent, self._speed = ACCENTS[file.name[0]], np.array([options.speed], np.float32)
        self.language = self._accent[:2]
        if file.suffix != ".bin":
            inside = f"voices/{speaker}.bin"
            file = fetch(options.model, ["tokenizer.json", inside]) / inside
            if not file.is_file():
                raise ModelError(f"{options.model} gave no {inside}; check the name, or give kokoro:FILE.bin")
        require(file.is_file(), f"there is no voice file {file}")
        folder = fetch(options.model, ["tokenizer.json", options.graph])
        self.info = {"voice_model": options.model, "voice_revision": revision(folder)}
        with loading(f"kokoro:{speaker}"):
            self._styles = np.fromfile(file, "<f4").reshape(-1, 1, STYLE)
            self._ids: dict[str, int] = read_json(folder / "tokenizer.json")["model"]["vocab"]
            self._graph = Graph(folder / options.graph)

    def synthesise(self, text: str) -> Samples:
        phonemes = "".join(phonemise(text, self._accent)).replace("c\u0327", "ç").strip()
        phonemes = phonemes.translate(_NOT_ENGLISH) if self.language == "en" else phonemes
        ids = [self._ids[phoneme] for phoneme in phonemes if phoneme in self._ids]
        parts = [self._run(ids[start : start + MOST_PHONEMES]) for start in range(0, len(ids), MOST_PHONEMES)]
        samples = np.concatenate([np.zeros(0, np.float32), *parts])
        if not len(loud := np.flatnonzero(np.abs(samples) > AUDIBLE)):
            return samples
        before, after = (
            round(MARGIN * self.rate),
            round((MARGIN if text[-1].isalnum() else PAUSE) * self.rate),
        )
        return samples[max(0, loud[0] - before) : loud[-1] + after]

    def _run(self, ids: list[int]) -> Samples:
        inputs = {
            "input_ids": np.array([[0, *ids, 0]]),
            "style": self._styles[len(ids) - 1],
            "speed": self._speed,
        }
        samples: Samples = self._graph.run(inputs)[0].reshape(-1)
        return samples
