"""Loads a Gemma 4 checkpoint as an engine. It needs a `Voice` to speak."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from transformers import AutoFeatureExtractor, AutoModelForMultimodalLM, AutoTokenizer, DynamicCache

from toolkit.engine import Capabilities, Engine
from toolkit.errors import ModelError
from toolkit.models.audio_chat.dialogue import AudioDialogue, AudioModel, stop_ids
from toolkit.models.audio_chat.recording import Slot, with_sounds
from toolkit.models.audio_chat.template import AudioTemplate
from toolkit.models.devices import load_pretrained
from toolkit.models.gemma.audio import audio_encoder
from toolkit.models.hub import fetch, loading, read_json, revision
from toolkit.models.llm.torch_cache import TorchCache
from toolkit.models.options import EngineOptions, NoOptions
from toolkit.models.turn.silero import load_detector

DEFAULT_MODEL = "google/gemma-4-e2b-it"


def load(options: EngineOptions) -> Engine:
    options.part("model", NoOptions)
    name = options.model or DEFAULT_MODEL
    config = read_json(fetch(name, ["config.json"]) / "config.json")  # before gigabytes are downloaded
    if config.get("model_type") not in ("gemma4", "gemma4_unified") or config.get("audio_config") is None:
        raise ModelError(f"{name} is not a Gemma 4 model that hears audio; try {DEFAULT_MODEL}")
    folder = fetch(name)
    with loading(name):
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        extractor = AutoFeatureExtractor.from_pretrained(folder, trust_remote_code=False)
        template = AudioTemplate(tokenizer, tokenizer.audio_token)
        model = load_pretrained(AutoModelForMultimodalLM, folder, options.device, options.dtype)
        parts = AudioModel(
            template,
            audio_encoder(model, extractor, tokenizer),
            lambda: TorchCache(model.config.text_config, partial(_forward, model)),
            stop_ids(model, template),
            load_detector(),
            options.language,
        )
    info = {"model": name, "model_revision": revision(folder)}
    return Engine(
        partial(AudioDialogue, parts),
        extractor.sampling_rate,
        capabilities=Capabilities(measures=True),
        info=info,
    )


def _forward(model: Any, slots: Sequence[Slot], cache: DynamicCache, keep: int) -> torch.Tensor:
    """Audio takes the padding token's per-layer inputs, as in the model's own pass."""
    config, decoder = model.config.text_config, model.model.language_model
    ids = torch.tensor(
        [[s if isinstance(s, int) else config.pad_token_id for s in slots]], device=model.device
    )
    inputs = {"inputs_embeds": with_sounds(decoder.embed_tokens(ids)[0], slots)[None]}
    if getattr(config, "hidden_size_per_layer_input", 0):
        inputs["per_layer_inputs"] = decoder.get_per_layer_inputs(ids, None)
    logits: torch.Tensor = model(**inputs, cache=cache, use_cache=True, logits_to_keep=keep).logits
    return logits[0, -keep:]
