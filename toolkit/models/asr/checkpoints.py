"""Any speech-to-text checkpoint that transformers loads, CTC or sequence-to-sequence, as a `Recogniser`."""

from __future__ import annotations

from collections.abc import Generator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from transformers.models.auto import modeling_auto

from toolkit.errors import ModelError
from toolkit.events import Event, Samples, Step
from toolkit.languages import AUTO
from toolkit.models.devices import load_pretrained
from toolkit.models.options import EngineOptions
from toolkit.parts.hearing import Hypothesis, follow_language, outcome

SHORTEST = 0.25  # seconds; convolutions refuse much less, so it is padded
TOKENS_PER_SECOND = 40  # more than any script needs, even a letter at a time


def load(name: str, folder: Path, options: EngineOptions) -> CheckpointRecogniser:
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=options.trust_remote_code)
    own_code = getattr(config, "auto_map", {})
    if config.model_type in modeling_auto.MODEL_FOR_CTC_MAPPING_NAMES or "AutoModelForCTC" in own_code:
        return Ctc(folder, options)
    if (
        config.model_type in modeling_auto.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING_NAMES
        or "AutoModelForSpeechSeq2Seq" in own_code
    ):
        return Seq2Seq(folder, options)
    raise ModelError(f"{name} is a {config.model_type} model, which does not turn speech into text")


class CheckpointRecogniser:
    kind: Any

    def __init__(self, folder: Path, options: EngineOptions) -> None:
        trust = options.trust_remote_code
        self._model = load_pretrained(self.kind, folder, options.device, options.dtype, trust)
        self._extractor = transformers.AutoFeatureExtractor.from_pretrained(folder, trust_remote_code=trust)
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=trust)
        self.rate: int = self._extractor.sampling_rate
        self.info = {"asr_backend": f"transformers {self._model.device} {self._model.dtype}"}

    def _inputs(self, samples: Samples) -> Any:
        padded = np.pad(samples, (0, max(0, int(SHORTEST * self.rate) - len(samples))))
        inputs = self._extractor(padded, sampling_rate=self.rate, return_tensors="pt")
        return inputs.to(self._model.device, self._model.dtype)


class Ctc(CheckpointRecogniser):
    kind = transformers.AutoModelForCTC

    def transcribe(self, samples: Samples) -> str:
        """Many of these write only capitals, which a chat model would take for shouting."""
        ids = self._model(**self._inputs(samples)).logits[0].argmax(-1).tolist()
        text = str(self._tokenizer.decode(ids))  # skipping the blanks first would merge doubled letters
        for special in self._tokenizer.all_special_tokens:
            text = text.replace(special, "")
        return text.lower() if text.isupper() else text


class Seq2Seq(CheckpointRecogniser):
    kind = transformers.AutoModelForSpeechSeq2Seq

    def transcribe(self, samples: Samples) -> str:
        limit = 8 + TOKENS_PER_SECOND * len(samples) // self.rate
        limit = min(limit, getattr(self._model.config, "max_target_positions", limit))
        ids = self._model.generate(**self._inputs(samples), do_sample=False, max_length=limit)
        return str(self._tokenizer.decode(ids[0], skip_special_tokens=True))


class WholeWhisper(CheckpointRecogniser):
    """A Whisper without our short cuts. Unlike other checkpoints, it is told the language, or finds it."""

    kind = transformers.WhisperForConditionalGeneration

    def __init__(self, folder: Path, options: EngineOptions) -> None:
        super().__init__(folder, options)
        tags = getattr(self._model.generation_config, "lang_to_id", {})
        self._tags, self._language = {tag.strip("<|>"): i for tag, i in tags.items()}, options.language
        if tags:
            self.languages = (*self._tags, AUTO)

    def transcribe(self, samples: Samples) -> str:
        return outcome(self.read(samples)).text

    def read(
        self, samples: Samples, draft: tuple[int, ...] = (), spoken: str = ""
    ) -> Generator[Event, None, Hypothesis]:
        model, language = self._model, self._language
        encoded = model.get_encoder()(self._inputs(samples).input_features)
        yield Step("encoder")
        if language == AUTO:
            start = torch.tensor([[model.generation_config.decoder_start_token_id]], device=model.device)
            logits = model(encoder_outputs=encoded, decoder_input_ids=start).logits[0, -1]
            odds = logits[list(self._tags.values())].float().softmax(-1).tolist()
            language = follow_language(
                dict(zip(self._tags, odds, strict=True)), len(samples) / self.rate, spoken
            )
        told = {"language": language, "task": "transcribe"} if self._tags else {}
        ids = model.generate(encoder_outputs=encoded, **told)
        return Hypothesis(str(self._tokenizer.decode(ids[0], skip_special_tokens=True)).strip(), language)
