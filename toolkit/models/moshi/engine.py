"""Moshi and Mimi from transformers, as a duplex `Engine`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
from transformers import AutoTokenizer, MimiModel, MoshiForConditionalGeneration

from toolkit.engine import Capabilities, Engine
from toolkit.errors import ModelError, require
from toolkit.models import devices, hub
from toolkit.models.codecs.mimi import Mimi
from toolkit.models.moshi.dialogue import Moshi
from toolkit.models.moshi.options import MoshiOptions
from toolkit.models.options import EngineOptions
from toolkit.session import StreamingSession

MODEL = "kmhf/hf-moshiko"
WARM_FRAMES = 3


def load(options: EngineOptions) -> Engine:
    """The checkpoint `options.model`, with its own Mimi or the one in `options.codec`."""
    require(not options.reference_voice, "Moshi cannot clone a voice; its voice is part of the checkpoint")
    name, manner = options.model or MODEL, options.part("model", MoshiOptions)
    folder = _fetch(name, "moshi", MODEL)
    info = {"model": name, "model_revision": hub.revision(folder)}
    model = devices.load_pretrained(MoshiForConditionalGeneration, folder, options.device, options.dtype)
    config = model.config
    if options.codec:
        codec_folder = _fetch(options.codec, "mimi", "kyutai/mimi")
        info |= {"codec": options.codec, "codec_revision": hub.revision(codec_folder)}
        model.audio_encoder = devices.load_pretrained(MimiModel, codec_folder, str(model.device), "float32")
    mimi = Mimi(model.audio_encoder.float()).using(config.num_codebooks)  # its makers use float32
    if mimi.size != config.audio_vocab_size:
        raise ModelError(f"the codec has {mimi.size} codes, but {name} needs {config.audio_vocab_size}")
    fits = not manner.condition or len(manner.condition) == config.hidden_size
    require(fits, f"the condition must have {config.hidden_size} values, like the model's hidden state")
    with hub.loading(name):
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    moshi = Moshi(model, mimi, tokenizer, manner, info)
    engine = Engine(moshi.dialogue, mimi.rate, codec=mimi, capabilities=Capabilities(duplex=True), info=info)
    if options.warm:
        with StreamingSession(engine) as session:
            session.feed_audio(np.zeros(WARM_FRAMES * mimi.hop, np.float32), mimi.rate)
    if options.token_log:
        engine = replace(engine, dialogue=replace(moshi, token_log=options.token_log).dialogue)
        engine.dialogue().close()  # an unusable folder is reported now
    return engine


def _fetch(name: str, kind: str, example: str) -> Path:
    folder = hub.fetch(name)
    config = folder / "config.json"
    if not config.exists() or hub.read_json(config).get("model_type") != kind:
        raise ModelError(
            f"{name} is not a {kind.title()} checkpoint in transformers' format, such as {example}"
        )
    return folder
