"""Piper's text encoder and flow as a `Voice`, and its vocoder as a `Codec`."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from toolkit.errors import ModelError
from toolkit.events import FrameArray, Samples
from toolkit.models.hub import converted, fetch, loading, read_json, revision
from toolkit.models.runtime import Graph, run_converter
from toolkit.models.tts.piper.convolution import FIRST_SPEAKER, LocalGraph
from toolkit.models.tts.piper.phonemes import Phonemes
from toolkit.parts.speaking import Phrase, PhraseVoice, Rendered

VOICES = "rhasspy/piper-voices"
CONVERSION = "5"  # raise this when the split graphs change
NOISE_VALUES = 32_771  # a prime, so that the repeats do not line up across channels
RUN_ON = "to the"  # stands in for words not yet written; its closure is a quiet place to cut
EDGE = 1  # frames from the end of a word to the cut
CAREFUL = (0.5, 1.0, 0.5)  # times the noise, length and duration noise of a clause's cut-off opening


class PiperCodec:
    def __init__(self, folder: Path, rate: int) -> None:
        measured = read_json(folder / "measured.json")
        self.rate, self.hop = rate, int(measured["hop"])
        self.left_context = self.right_context = int(measured["vocoder"])
        self._coarse = LocalGraph(folder / "coarse.onnx")
        self._fine = LocalGraph(folder / "fine.onnx", measured["fine"])

    def decode(self, frames: FrameArray) -> Samples:
        return self.decode_part(frames, 0, len(frames))

    def decode_part(self, frames: FrameArray, start: int, stop: int) -> Samples:
        upsampled = self._coarse(frames)
        scale = len(upsampled) // len(frames)
        return self._fine.part(upsampled, start * scale, stop * scale).reshape(-1)


class PiperVoice(PhraseVoice):
    """`name` is a voice such as en_US-ljspeech-medium, an .onnx file, or a folder or Hub model with one."""

    codec: PiperCodec
    lazy = True

    def __init__(self, name: str, speed: float = 1.0) -> None:
        path = locate(name)
        config = read_json(Path(f"{path}.json"))
        version = _version(name, path)
        self.info = {"voice": name, "voice_revision": version}
        with loading(name):
            self.phonemes = Phonemes(config)
            folder = converted(
                "piper",
                [name, version, CONVERSION],
                lambda out: run_converter("toolkit.models.tts.piper.split", path, out),
            )
            self.codec = PiperCodec(folder, config["audio"]["sample_rate"])
            self._graph = Graph(folder / "encoder.onnx")
            self._flow = LocalGraph(folder / "flow.onnx", read_json(folder / "measured.json")["flow"])
            scales = [config["inference"][key] for key in ("noise_scale", "length_scale", "noise_w")]
        self._scales = np.array(scales, np.float32) / np.array([1, speed, 1], np.float32)
        self.rate, self.language = self.codec.rate, self.phonemes.language

    def synthesise(self, text: str) -> Samples:
        """A whole text at once, as it is written."""
        return self.codec.decode(self.frames(text, np.random.default_rng(0)))

    def frames(self, text: str, random: np.random.Generator) -> FrameArray:
        return self._flow(self.encode(self.phonemes.of(text), random)[0])

    def render(self, phrase: Phrase) -> Rendered | None:
        """Where a clause runs on across a cut, synthesise words beyond the cut too, and drop their frames."""
        before, runs_on = phrase.before, phrase.runs_on
        words = before + phrase.words + [f" {RUN_ON}"] * runs_on
        phonemes = self.phonemes.of("".join(words))
        spans = self.phonemes.spans(words, phonemes)
        own = spans[len(before) : len(before) + len(phrase.words)]
        if all(a == b for a, b in own):
            return None
        prior, starts = self.encode(phonemes, phrase.random, careful=runs_on and not before)
        first = starts[spans[len(before) - 1][1]] + EDGE if before else 0
        stop = starts[own[-1][1]] + EDGE if runs_on else len(prior)
        return Rendered(
            stop - first,
            lambda start, end: self._flow.part(prior, first + start, first + end),
            [(starts[a] - first, starts[b] - first) for a, b in own],
        )

    def encode(
        self, phonemes: Sequence[str], random: np.random.Generator, careful: bool = False
    ) -> tuple[FrameArray, list[int]]:
        """The flow's input[T, C], and the frame at which each phoneme starts, and the last one ends."""
        ids, starts = self.phonemes.ids(phonemes)
        given = {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "sid": FIRST_SPEAKER}
        given["scales"] = self._scales * np.array(CAREFUL, np.float32) if careful else self._scales
        inputs = {
            n: given[n] if n in given else random.standard_normal(NOISE_VALUES, np.float32)
            for n in self._graph.inputs
        }
        prior, durations = self._graph.run(inputs)
        ends = np.cumsum(durations.reshape(-1)).astype(int)
        return prior[0].T, [int(ends[start - 1]) for start in starts]


def _version(name: str, path: Path) -> str:
    """A download's commit, or a digest of a local voice, whose name, size and date may all stay the same."""
    if not Path(name).expanduser().exists():
        return revision(next(folder for folder in path.parents if folder.parent.name == "snapshots"))
    with loading(name), path.open("rb") as file:
        return "local-" + hashlib.file_digest(file, "sha256").hexdigest()[:16]


def locate(name: str) -> Path:
    path = Path(name).expanduser()
    if not path.exists() and (parts := re.fullmatch(r"(([a-z]+)_[A-Z]+)-([^/]+)-(\w+)", name)):
        file = f"{parts[2]}/{parts[1]}/{parts[3]}/{parts[4]}/{name}.onnx"
        return fetch(VOICES, [file, f"{file}.json"]) / file
    if path.is_file():
        return path
    found = sorted(fetch(name, ["*.onnx", "*.onnx.json"]).glob("*.onnx"))
    if len(found) != 1:
        raise ModelError(
            f"{name} holds {len(found)} .onnx files; name one, or a voice such as en_US-john-medium"
        )
    return found[0]
