"""A Gemma 4 checkpoint with tiny random weights, for tests and for looking at timing and cache growth."""

from __future__ import annotations

import json
import string
from pathlib import Path
from typing import Any

import torch
import transformers

from toolkit.models.options import EngineOptions

WORDS = (
    "a and blue cloud day. door find green hill is light moon. near of old rain, river sees small stone. "
    "sun the tree, under warm water. we wind"
)
SPECIAL = ("<pad>", "<eos>", "<bos>", "<unk>", "<mask>")
NAMED = {
    "sot_token": "<|turn>",
    "eot_token": "<turn|>",
    "soc_token": "<|channel>",
    "eoc_token": "<channel|>",
    "boa_token": "<|audio>",
    "audio_token": "<|audio|>",
    "eoa_token": "<audio|>",
    "boi_token": "<|image>",
    "image_token": "<|image|>",
    "eoi_token": "<image|>",
    "video_token": "<|video|>",
}
TURNS = (
    "{{ bos_token }}{% for m in messages %}"
    "<|turn>{{ 'model' if m.role == 'assistant' else m.role }}{{ '\\n' }}"
    "{% if m.content is string %}{{ m.content | trim }}{% else %}{% for part in m.content %}"
    "{{ '<|audio|>' if part.type == 'audio' else part.text | trim }}{% endfor %}{% endif %}"
    "<turn|>{{ '\\n' }}{% endfor %}{{ '<|turn>model\\n' if add_generation_prompt }}"
)
# The larger models open a reply with an empty thought, which their history leaves out.
NO_THOUGHT = "{{ '<|channel>thought\\n<channel|>' if add_generation_prompt and not enable_thinking }}"


def write_checkpoint(folder: str | Path, unified: bool = False) -> EngineOptions:
    """Save a `gemma4` model, or a `gemma4_unified` one, in the published layout. It babbles English words."""
    folder = Path(folder)
    tokenizer, words = _tokenizer()
    tokenizer.chat_template = TURNS + NO_THOUGHT if unified else TURNS
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(0)
        model = transformers.AutoModelForMultimodalLM.from_config(_config(tokenizer, unified))
        # The output layer is tied to this table, so small rows are never the likeliest token.
        table = model.get_input_embeddings().weight.mul_(0.01)
        table[words] *= 10
    model.generation_config.eos_token_id = [tokenizer.eos_token_id, tokenizer.eot_token_id]
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    kind = (
        transformers.Gemma4UnifiedAudioFeatureExtractor
        if unified
        else transformers.Gemma4AudioFeatureExtractor
    )
    processor = {"feature_extractor": json.loads(kind().to_json_string())}
    (folder / "processor_config.json").write_text(json.dumps(processor, indent=2), encoding="utf-8")
    return EngineOptions(engine="gemma", model=str(folder))


def _tokenizer() -> tuple[Any, list[int]]:
    """A tokenizer of ASCII characters and a few whole words, and the ids of those words."""
    words = [f"{word}▁" for word in WORDS.split()]
    endings = sorted({word[start:] for word in words for start in range(len(word) - 1)})
    tokens = [
        *SPECIAL,
        *NAMED.values(),
        *string.ascii_letters,
        *string.digits,
        *string.punctuation,
        *"▁\n",
        *endings,
    ]
    vocabulary = {token: id_ for id_, token in enumerate(tokens)}
    merges: Any = [(ending[0], ending[1:]) for ending in endings]
    tokenizer = transformers.GemmaTokenizer(vocabulary, merges, extra_special_tokens=NAMED)
    return tokenizer, [vocabulary[word] for word in words]


def _config(tokenizer: Any, unified: bool) -> Any:
    text: dict[str, Any] = {
        "vocab_size": len(tokenizer),
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "layer_types": ["sliding_attention", "full_attention"],
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "head_dim": 16,
        "global_head_dim": 16,
        "sliding_window": 24,
        "final_logit_softcapping": 30.0,
        "initializer_range": 0.2,
    }
    kind, audio = "gemma4_unified", {}
    if unified:
        text["use_bidirectional_attention"] = "vision"
    else:
        text |= {"num_hidden_layers": 4, "layer_types": 2 * text["layer_types"], "num_kv_shared_layers": 2}
        text |= {"vocab_size_per_layer_input": len(tokenizer), "hidden_size_per_layer_input": 8}
        sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "output_proj_dims": 16}
        kind, audio = "gemma4", {**sizes, "subsampling_conv_channels": [128, 4], "initializer_range": 0.2}
    ids = {f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("audio", "image", "video")}
    return transformers.AutoConfig.for_model(
        kind, text_config=text, audio_config=audio, vision_config=None, **ids
    )
