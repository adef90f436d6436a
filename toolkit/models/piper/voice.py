"""Piper's text encoder and flow as a `Voice`, and its vocoder as a `Codec`."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from toolkit.errors import ModelError
from toolkit.events import Event, FrameArray, Frames, Samples, Word
from toolkit.generation.chat import Chat, Settings
from toolkit.models.hub import converted, fetch, loading, read_json, revision
from toolkit.models.piper.phonemes import PAUSES, Phonemes
from toolkit.models.runtime import open_graph, run_converter
from toolkit.streams.phrases import PhraseSplitter
from toolkit.streams.speakable import SpeakableFilter

VOICES = "rhasspy/piper-voices"
CONVERSION = "1"  # raise this when the split graphs change
NOISE_VALUES = 32_771  # a prime, so that the repeats do not line up across channels
RUN_ON = "to the"  # stands in for words not yet written; its closure is a quiet place to cut
LEAD_IN = 2  # words of the last phrase
EDGE = 1  # frames from the end of a word to the cut
CAREFUL = (0.5, 1.0, 0.5)  # times the noise, length and duration noise of a clause's cut-off opening
FIRST_SPEAKER = np.zeros(1, np.int64)


class PiperCodec:
    def __init__(self, folder: Path, rate: int) -> None:
        measured = read_json(folder / "vocoder.json")
        self.rate, self.hop = rate, int(measured["hop"])
        self.left_context = self.right_context = int(measured["context"])
        self._graph = open_graph(folder / "vocoder.onnx")
        self._inputs = [given.name for given in self._graph.get_inputs()]

    def decode(self, frames: FrameArray) -> Samples:
        inputs = dict(zip(self._inputs, (frames.T[None], FIRST_SPEAKER), strict=False))
        samples: Samples = self._graph.run(None, inputs)[0].reshape(-1)
        return samples


class PiperVoice:
    """`name` is a voice such as en_US-ljspeech-medium, an .onnx file, or a folder or Hub model with one."""

    def __init__(self, name: str) -> None:
        path = locate(name)
        config = read_json(Path(f"{path}.json"))
        version = revision(next((p for p in path.parents if p.parent.name == "snapshots"), path.parent))
        self.info = {"voice": name, "voice_revision": version}
        with loading(name):
            folder = converted(
                "piper",
                [name, version, CONVERSION],
                lambda out: run_converter("toolkit.models.piper.split", path, out),
            )
            self.phonemes = Phonemes(config)
            self.codec = PiperCodec(folder, config["audio"]["sample_rate"])
            self._graph = open_graph(folder / "encoder.onnx")
            scales = [config["inference"][key] for key in ("noise_scale", "length_scale", "noise_w")]
        self._scales = np.array(scales, np.float32)
        self._inputs = [given.name for given in self._graph.get_inputs()]

    def speaker(self) -> PiperSpeaker:
        return PiperSpeaker(self)

    def encode(
        self, phonemes: Sequence[str], random: np.random.Generator, careful: bool = False
    ) -> tuple[FrameArray, list[int]]:
        """Frames[T, C], and the frame at which each phoneme starts, with one more for the last one's end."""
        ids, starts = self.phonemes.ids(phonemes)
        given = {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "sid": FIRST_SPEAKER}
        given["scales"] = self._scales * np.array(CAREFUL, np.float32) if careful else self._scales
        inputs = {
            n: given[n] if n in given else random.standard_normal(NOISE_VALUES, np.float32)
            for n in self._inputs
        }
        frames, durations = self._graph.run(None, inputs)
        ends = np.cumsum(durations.reshape(-1)).astype(int)
        return frames[0].T, [int(ends[start - 1]) for start in starts]


class PiperSpeaker:
    """Speaks phrase by phrase."""

    def __init__(self, voice: PiperVoice) -> None:
        self._voice = voice
        self.begin(Chat(Settings()))

    def begin(self, chat: Chat) -> None:
        self._splitter = PhraseSplitter(
            first_words=chat.settings.first_phrase_words, second_words=8, max_words=20
        )
        self._filter = SpeakableFilter()
        self._random = np.random.default_rng([chat.settings.sampling.seed, len(chat.history)])
        self._phrases: deque[str] = deque()
        self._characters = 0  # of the text, in the phrases spoken
        self._lead_in: list[str] = []

    def push(self, text: str) -> None:
        self._phrases += self._splitter.push(text)

    def hurry(self) -> None:
        self._splitter.hurry()

    def frames(self, final: bool) -> Iterator[Event]:
        if final:
            self._phrases += self._splitter.flush() or [""]
        while self._phrases:
            shown = re.findall(r"\S+\s*|\s+", self._phrases.popleft()) or [""]
            spoken = [self._filter.push(word) for word in shown]
            if last := final and not self._phrases:
                spoken[-1] += self._filter.flush()
            text_ends = []
            for word in shown:
                text_ends.append(self._characters + len(word.rstrip()))
                self._characters += len(word)
            if frames := self._speak(spoken, text_ends, last):
                yield frames

    def _speak(self, words: list[str], text_ends: list[int], last: bool) -> Frames | None:
        """Where a clause runs on across a cut, synthesise words beyond the cut too, and drop their frames."""
        if all(phoneme in PAUSES for phoneme in self._voice.phonemes.of("".join(words))):
            return None
        runs_on = not last and bool(re.search(r"\w ?\Z", "".join(words)))
        before, after = self._lead_in, [f" {RUN_ON}"] if runs_on else []
        phonemes = self._voice.phonemes.of("".join(before + words + after))
        spans = self._voice.phonemes.spans(before + words + after, phonemes)
        frames, starts = self._voice.encode(phonemes, self._random, careful=runs_on and not before)
        own = spans[len(before) : len(before) + len(words)]
        first = starts[spans[len(before) - 1][1]] + EDGE if before else 0
        stop = starts[own[-1][1]] + EDGE if runs_on else len(frames)
        self._lead_in = words[-LEAD_IN:] if runs_on else []
        times = (
            (end, starts[a] - first, starts[b] - first)
            for end, (a, b) in zip(text_ends, own, strict=True)
            if a < b
        )
        return Frames(frames[first:stop], tuple(map(Word._make, times)), last=True)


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
