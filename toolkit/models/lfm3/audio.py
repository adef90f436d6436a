"""LFM3-Audio's streaming encoder and codec, as the checkpoint's own code provides them."""

from __future__ import annotations

import copy
import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from toolkit.events import FrameArray, Samples
from toolkit.models.audio_chat.recording import SpeechEncoder


def audio_encoder(model: Any, processor: Any) -> SpeechEncoder:
    extractor = processor.feature_extractor
    before, after = _markers(processor, model.config.audio_token_id)
    return SpeechEncoder(
        stream=lambda: _EncoderStream(model, extractor),
        tokens=lambda samples: extractor.num_encoder_tokens(extractor.num_frames(samples)),
        hop=extractor.encoder_stride * extractor.hop_length,
        lookahead=extractor.n_fft - extractor.hop_length,
        before=before,
        after=after,
    )


def _markers(processor: Any, audio_id: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The ids that the processor puts around a clip. They differ between checkpoints."""
    placeholder, rate = (
        processor.tokenizer.convert_ids_to_tokens(audio_id),
        processor.feature_extractor.sampling_rate,
    )
    clip = np.zeros(rate, np.float32)
    inputs = processor(text=[placeholder], audio=[clip], sampling_rate=rate, add_special_tokens=False)
    ids = [int(id_) for id_ in inputs["input_ids"][0]]
    first = ids.index(audio_id)
    return tuple(ids[:first]), tuple(ids[first + ids.count(audio_id) :])


@dataclass
class _EncoderProgress:
    samples: int = 0
    tokens: int = 0
    features: Any = None  # the extractor's cache
    encoder: Any = None


class _EncoderStream:
    """The encoding half of the model's `prefill_audio`, so that a cache can take its tokens again later."""

    def __init__(self, model: Any, extractor: Any) -> None:
        self._model, self._extractor = model, extractor
        self._progress = _EncoderProgress()

    def __call__(self, samples: Samples, first: int, final: bool) -> torch.Tensor:
        if self._progress.tokens > first or self._progress.samples > len(samples):
            self._progress = _EncoderProgress()
        if final:  # a finalised cache is spent, and the user may yet go on
            return self._advance(copy.deepcopy(self._progress), samples, first, True)
        progress, self._progress = (
            self._progress,
            _EncoderProgress(),
        )  # a pass cut short spoils the caches
        rows = self._advance(progress, samples, first, False)
        self._progress = progress
        return rows

    def _advance(self, progress: _EncoderProgress, samples: Samples, first: int, final: bool) -> torch.Tensor:
        new, rate = samples[progress.samples :], self._extractor.sampling_rate
        inputs, progress.features = self._extractor.stream(
            new, progress.features, is_final=final, sampling_rate=rate
        )
        features = inputs["input_features"].to(self._model.device, self._model.dtype)
        encoded, progress.encoder = self._model.model.get_audio_features_stream(
            features, progress.encoder, final
        )
        rows: torch.Tensor = encoded[0, first - progress.tokens :]
        progress.samples, progress.tokens = len(samples), progress.tokens + encoded.shape[1]
        return rows


class LiquidCodec:
    """A `StatefulCodec` for frames[T, codebooks]."""

    right_context = 1  # in windows; its samples lag behind the frames

    def __init__(self, model: Any, codebooks: int) -> None:
        self.model, self.codebooks = model, codebooks
        self.rate: int = model.config.sampling_rate
        stream = self.stream()
        self.hop = len(stream.decode(np.zeros((1, codebooks), np.int64))) + len(stream.flush())

    def stream(self) -> _CodecStream:
        return _CodecStream(self.model, self.codebooks)


class _CodecStream:
    def __init__(self, model: Any, codebooks: int) -> None:
        module: Any = inspect.getmodule(type(model))
        self._model, self._codebooks = model, codebooks
        self._cache = module.LiquidCodecStreamingCache(model.config)

    def decode(self, frames: FrameArray, /) -> Samples:
        return self._run(frames, False)

    def flush(self) -> Samples:
        return self._run(np.zeros((0, self._codebooks), np.int64), True)

    def _run(self, frames: FrameArray, final: bool) -> Samples:
        codes = torch.tensor(frames.T[None], dtype=torch.long, device=self._model.device)
        with torch.no_grad():
            output = self._model.decode(codes, streaming_cache=self._cache, finalize=final)
        samples: Samples = output.audio_values[0].float().cpu().numpy()
        return samples
