"""Gemma 4's two audio front ends, run a piece at a time."""

from __future__ import annotations

from typing import Any

import torch

from toolkit.errors import ModelError
from toolkit.events import Samples
from toolkit.models.audio_chat.recording import SpeechEncoder

CLIP_SECONDS = 30  # the longest clip that the models take
FRAMES_PER_TOKEN = 4  # two convolutions of stride 2
CONFORMER_STEP = 8  # tokens; each pass encodes seconds of context again, so it waits for 320 ms of audio


def audio_encoder(model: Any, extractor: Any, tokenizer: Any) -> SpeechEncoder:
    """`gemma4_unified` projects each 40 ms on its own. `gemma4` has a causal conformer without a cache."""
    if model.config.model_type == "gemma4_unified":
        hop, lookahead, context, step = extractor.audio_samples_per_token, 0, 0, 1
        shortest = 1
    else:
        # Samples in a mel frame's window from its centre on, with one more for pre-emphasis.
        shortest = extractor.frame_length - extractor.frame_length // 2 + 1
        hop, lookahead = FRAMES_PER_TOKEN * extractor.hop_length, shortest - extractor.hop_length
        context, step = _conformer_context(model), CONFORMER_STEP

    def encode(samples: Samples, first: int, final: bool) -> torch.Tensor:
        start = max(0, first - context)
        inputs = extractor([samples[start * hop :]], return_tensors="pt").to(model.device)
        features, mask = inputs["input_features"].to(model.dtype), inputs["input_features_mask"].bool()
        output = model.model.get_audio_features(features, mask, return_dict=True)
        rows: torch.Tensor = output.pooler_output[output.attention_mask]
        stop = None if final else (len(samples) - lookahead) // hop - start
        return rows[first - start : stop].clone()

    return SpeechEncoder(
        stream=lambda: encode,
        tokens=lambda samples: (samples - shortest) // hop + 1,
        hop=hop,
        lookahead=lookahead,
        before=(tokenizer.convert_tokens_to_ids(tokenizer.boa_token),),
        after=(tokenizer.convert_tokens_to_ids(tokenizer.eoa_token),),
        step=step,
        max_clip=CLIP_SECONDS * extractor.sampling_rate,
    )


def _conformer_context(model: Any) -> int:
    """How many earlier tokens one depends on: each layer's attention and convolution, and the front end."""
    config = model.config.audio_config
    if config.attention_context_right:
        raise ModelError(f"{model.name_or_path} has an audio encoder that looks ahead, so it cannot stream")
    reach = (config.attention_context_left - 2) + (config.conv_kernel_size - 1)
    return int(config.num_hidden_layers * reach + 1)
