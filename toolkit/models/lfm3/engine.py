"""Loads an LFM3-Audio checkpoint, whose model code comes with it, as an engine."""

from __future__ import annotations

from functools import partial

import numpy as np
import torch
from transformers import AutoModelForMultimodalLM, AutoProcessor

from toolkit.engine import Capabilities, Engine
from toolkit.errors import ModelError
from toolkit.models.audio_chat.dialogue import AudioModel, stop_ids
from toolkit.models.audio_chat.template import AudioTemplate
from toolkit.models.devices import load_pretrained
from toolkit.models.hub import CHECKPOINT, fetch, loading, read_json, revision
from toolkit.models.lfm3.audio import LiquidCodec, audio_encoder
from toolkit.models.lfm3.dialogue import Lfm3Dialogue
from toolkit.models.lfm3.network import Network
from toolkit.models.options import EngineOptions, NoOptions
from toolkit.models.turn.silero import load_detector

DEFAULT_MODEL = "LiquidAI/LFM3-Audio-2B"


def load(options: EngineOptions) -> Engine:
    options.part("model", NoOptions)
    name = options.model or DEFAULT_MODEL
    if not options.trust_remote_code:
        raise ModelError(
            f"{name} runs Python code that comes with it; read that, then pass --trust-remote-code"
        )
    config = read_json(fetch(name, ["config.json"]) / "config.json")  # before gigabytes are downloaded
    if config.get("model_type") not in ("lfm3_audio", "lfm3_omni"):
        raise ModelError(f"{name} is not an LFM3 model that hears and speaks; try {DEFAULT_MODEL}")
    folder = fetch(name, [*CHECKPOINT, "*.py", "audio_tokenizer/*.json", "audio_tokenizer/*.safetensors"])
    with loading(name):
        processor = AutoProcessor.from_pretrained(folder, trust_remote_code=True)
        if getattr(processor, "audio_tokenizer", None) is None:
            raise ModelError(f"{name} has no codec; its audio_tokenizer folder is missing")
        model = load_pretrained(AutoModelForMultimodalLM, folder, options.device, options.dtype, True)
        tokenizer, network = processor.tokenizer, Network(model)
        tokenizer.chat_template = processor.chat_template or tokenizer.chat_template
        template = AudioTemplate(tokenizer, tokenizer.convert_ids_to_tokens(model.config.audio_token_id))
        encoder = audio_encoder(model, processor)
        parts = AudioModel(template, encoder, network.cache, stop_ids(model, template), load_detector())
        decoder = processor.audio_tokenizer.to(model.device, torch.float32).eval()
        codec = LiquidCodec(decoder, model.config.num_codebooks)
        if options.warm:  # a warm-up turn cannot reach the encoder, having no voice to speak to it
            encoder.stream()(np.zeros(2 * encoder.hop, np.float32), 0, True)
    info = {"model": name, "model_revision": revision(folder)}
    rate = processor.feature_extractor.sampling_rate
    return Engine(
        partial(Lfm3Dialogue, parts, network),
        rate,
        codec=codec,
        capabilities=Capabilities(measures=True),
        info=info,
    )
