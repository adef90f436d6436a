"""Several texts spoken in one batch, each into its own request of an `OutputBuffer`."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from transformers import DynamicCache

from toolkit.errors import StateError, require
from toolkit.events import End
from toolkit.generation.message import check_text
from toolkit.models.moss.model import MossFrameSampler
from toolkit.models.moss.prompt import Row
from toolkit.models.moss.synthesis import Synthesis
from toolkit.models.moss.take import MossUtterance
from toolkit.streams.output_buffer import Chunk, OutputBuffer, Request


@dataclass(frozen=True)
class BatchItem:
    """One request. Its `voice` may differ from the others' in all but the weights."""

    id: Hashable
    text: str
    voice: Synthesis = field(repr=False)
    seed: int = 0

    def __post_init__(self) -> None:
        check_text(self.text, f"the text of request {self.id!r}")
        require(self.text.strip(), f"request {self.id!r} has no text to speak")


class Batch:
    """Iterate once for the audio of every line, which is what that line gives alone with the same seed.

    `buffer.cancel(id)` stops one line, from any thread. `ends` says how each has ended.
    """

    def __init__(self, lines: Sequence[BatchItem], chunk_frames: int = 6) -> None:
        require(lines, "a batch needs at least one line")
        require(len({line.id for line in lines}) == len(lines), "the lines of a batch need different ids")
        self._model, self._codec = lines[0].voice.model, lines[0].voice.codec
        shared = all(line.voice.model is self._model and line.voice.codec is self._codec for line in lines)
        require(shared, "the voices of a batch must be variants of one loaded voice")
        self.buffer = OutputBuffer(self._codec.rate, self._codec.hop, chunk_frames)
        self.ends: dict[Hashable, End] = {}
        self._lines, self._started = lines, False
        self._requests = [self.buffer.open(line.id, line.voice.max_frames) for line in lines]
        self._takes = [_whole(line) for line in lines]

    def __iter__(self) -> Iterator[Chunk]:
        if self._started:
            raise StateError("a batch is spoken once")
        self._started = True
        try:
            yield from self._run()
        finally:
            for request, take in zip(self._requests, self._takes, strict=True):
                request.cancel()
                self._note(request, take)

    def _run(self) -> Iterator[Chunk]:
        model, requests, takes = self._model, self._requests, self._takes
        sampler = MossFrameSampler(model, [line.voice.samplers(line.seed) for line in self._lines])
        cache, stream = DynamicCache(config=model.language_model.config), self._codec.stream(len(takes))
        idle = (model.layout.text_pad, *[model.layout.audio_pad] * model.layout.codebooks)
        rows, mask = self._prompts(idle)
        while not all(request.reason for request in requests):
            frames = sampler.sample(model(rows, cache, mask)[:, -1])
            valid = [not r.reason and t.accept(f) for r, t, f in zip(requests, takes, frames, strict=True)]
            audio = stream.decode_rows((np.array(frames) * np.array(valid)[:, None])[:, None])
            chunks = []
            for request, take in zip(requests, takes, strict=True):
                if not request.reason and take.stopped == "finished" and not take.shortfall():
                    chunks += request.finish()
            chunks += self.buffer.push_batch(requests, audio, valid=valid)
            for request, take in zip(requests, takes, strict=True):
                self._note(request, take)
            yield from chunks
            rows = [t.rows(t.length - 1) if ok else [idle] for t, ok in zip(takes, valid, strict=True)]
            mask = torch.nn.functional.pad(mask, (0, 1), value=1)

    def _prompts(self, padding: Row) -> tuple[list[list[Row]], torch.Tensor]:
        """Every line's prompt and lead, padded on the left, and the mask of the real rows."""
        prompts = [
            [*line.voice.opening, *line.voice.prompter.assistant(first=True), *take.rows()]
            for line, take in zip(self._lines, self._takes, strict=True)
        ]
        width = max(map(len, prompts))
        mask = [[0] * (width - len(rows)) + [1] * len(rows) for rows in prompts]
        padded = [[padding] * (width - len(rows)) + rows for rows in prompts]
        return padded, torch.tensor(mask, device=self._model.device)

    def _note(self, request: Request, take: MossUtterance) -> None:
        if request.reason and request.id not in self.ends:
            self.ends[request.id] = take.shortfall() or End(request.reason)


def _whole(line: BatchItem) -> MossUtterance:
    take = MossUtterance(line.voice.prompter, line.voice.max_frames, line.voice.usual_pace)
    take.push(line.voice.spoken_form.say(line.text))
    take.close()
    return take
