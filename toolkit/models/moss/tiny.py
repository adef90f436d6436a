"""A tiny checkpoint with random weights, in the published layout. It speaks noise."""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from tokenizers.pre_tokenizers import ByteLevel
from torch import Tensor
from transformers import Qwen2Tokenizer

from toolkit.models.moss import tiny_codec
from toolkit.models.moss.model import MODEL_TYPE, MossLayout, MossModel
from toolkit.models.options import EngineOptions

SPECIALS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|audio_pad|>", "<|text_pad|>"]
STACK = {"hidden_size": 48, "intermediate_size": 48, "num_attention_heads": 2, "num_key_value_heads": 1}
CYCLE = 16  # frames; an utterance lasts a whole number of cycles
GAIN = 40.0


def write_checkpoint(folder: str | Path) -> EngineOptions:
    """Save a model and a stand-in codec under `folder`, and return the options that load them.

    A token is one byte. The model stops at the first multiple of 1.28 s after it has read its text.
    """
    voice, codec = Path(folder, "moss-tts"), Path(folder, "moss-codec")
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(0)
        _write_model(voice)
        _write_codec(codec)
    return EngineOptions(voice=str(voice), codec=str(codec), trust_remote_code=True)


def _write_model(folder: Path) -> None:
    vocab = {token: id_ for id_, token in enumerate([*sorted(ByteLevel.alphabet()), *SPECIALS])}
    Qwen2Tokenizer(vocab=vocab, merges=[], extra_special_tokens=SPECIALS).save_pretrained(folder)
    config: dict[str, Any] = {
        "model_type": MODEL_TYPE,
        "architectures": ["MossTTSRealtime"],
        "rvq": 16,
        "audio_vocab_size": 1027,
        "audio_pad_token": 1024,
        "reference_audio_pad": vocab["<|audio_pad|>"],
        "text_pad": vocab["<|text_pad|>"],
        "language_config": {**STACK, "head_dim": 16, "num_hidden_layers": 2, "vocab_size": len(vocab)},
        "local_config": {**STACK, "head_dim": 16, "num_hidden_layers": 1},
    }
    model = MossModel(config)
    weights = model.state_dict()
    for tensor in weights.values():
        if tensor.ndim == 2:
            tensor.normal_(std=0.25)
    _teach_to_stop(weights, model.layout)
    weights["language_model.embed_tokens.weight"] = torch.zeros_like(
        weights["embed_tokens.0.weight"]
    )  # unused
    save_file({name: tensor.bfloat16() for name, tensor in weights.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config, indent=1))


def _teach_to_stop(weights: dict[str, Tensor], layout: MossLayout) -> None:
    """Make the first code count frames, in channels that nothing else writes to.

    Channel `k` is set by a first code that is `k` modulo CYCLE, and channel CYCLE by the text's padding.
    """
    for name, tensor in weights.items():
        if name.endswith(("o_proj.weight", "down_proj.weight")):
            tensor[: CYCLE + 1] = 0
        elif "embed_tokens" in name or "lm_heads" in name:
            tensor[:, : CYCLE + 1] = 0
        if "lm_heads" in name:
            tensor[layout.audio_pad :] = 0
    codes = torch.arange(layout.audio_pad)
    table, head = weights["embed_tokens.1.weight"], weights["local_transformer.local_lm_heads.0.weight"]
    table[codes, codes % CYCLE] = table[layout.audio_start, CYCLE - 1] = 8
    weights["embed_tokens.0.weight"][layout.text_pad, CYCLE] = 8
    head[codes, (codes - 1) % CYCLE] = 4 * GAIN
    head[layout.audio_end, CYCLE - 1 : CYCLE + 1] = 3 * GAIN  # it wins only if both are set


def _write_codec(folder: Path) -> None:
    config = tiny_codec.TinyCodecConfig()
    config.auto_map = {"AutoConfig": "tiny_codec.TinyCodecConfig", "AutoModel": "tiny_codec.TinyCodec"}
    config.save_pretrained(folder)
    save_file(tiny_codec.TinyCodec(config).state_dict(), folder / "model.safetensors")
    shutil.copyfile(tiny_codec.__file__, folder / "tiny_codec.py")
