"""A small model with the interface of the code in LFM3-Audio's checkpoint, on transformers' `Lfm3Model`.

The tests copy this file into a checkpoint, from where it is loaded as remote code.
"""

from pathlib import Path
from types import SimpleNamespace

import torch
from torch import nn
from transformers import (
    AutoTokenizer,
    DynamicCache,
    GenerationMixin,
    Lfm3Config,
    Lfm3Model,
    PreTrainedConfig,
    PreTrainedModel,
)
from transformers import LiquidCodecModel as StockCodec

BINS = 16


class Config(PreTrainedConfig):
    model_type = "lfm3_audio"

    @property
    def text_config(self):
        layers = ["conv", "full_attention", "sliding_attention"]
        sizes = {"hidden_size": 32, "intermediate_size": 32, "head_dim": 8, "num_hidden_layers": 3}
        heads = {"num_attention_heads": 2, "num_key_value_heads": 1, "sliding_window": 12}
        ids = {
            "vocab_size": getattr(self, "tokens", 1),
            "pad_token_id": 0,
            "bos_token_id": 0,
            "eos_token_id": 0,
        }
        return Lfm3Config(layer_types=layers, initializer_range=0.2, **sizes, **heads, **ids)


class DepthDecoder(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.size = config.codebook_size
        self.known = nn.Embedding(self.size + 1, 32)
        self.head = nn.Linear(32, config.num_codebooks * self.size)

    def forward(self, hidden, codes, masked):
        known = self.known(torch.where(masked, self.size, codes)).sum(1)
        return self.head(hidden + known).unflatten(-1, (-1, self.size))


class Backbone(Lfm3Model):
    """The checkpoint's own backbone has the older name for its cache."""

    def forward(
        self, inputs_embeds, past_key_values=None, attention_mask=None, position_ids=None, use_cache=False
    ):
        masks = {"attention_mask": attention_mask, "position_ids": position_ids}
        return super().forward(
            inputs_embeds=inputs_embeds, cache=past_key_values, use_cache=use_cache, **masks
        )


class Body(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.config = config
        self.language_model, self.encoder = Backbone(config.text_config), Lfm3Model(config.text_config)
        self.downsample = nn.Linear(8 * BINS, 32)
        self.codes = nn.Embedding(config.num_codebooks * config.codebook_size, 32)
        self.depth_decoder = DepthDecoder(config)

    def encode(self, features, cache=None):
        stacked = nn.functional.pad(features, (0, -features.shape[-1] % 8)).mT.reshape(1, -1, 8 * BINS)
        return self.encoder(inputs_embeds=self.downsample(stacked), cache=cache).last_hidden_state

    def get_audio_features_stream(self, features, cache=None, is_final=False):
        cache = cache or SimpleNamespace(
            state=DynamicCache(config=self.encoder.config), held=features[..., :0]
        )
        features = torch.cat([cache.held, features], -1)  # fails on a finalised cache
        ready = features.shape[-1] if is_final else features.shape[-1] // 8 * 8
        cache.held = None if is_final else features[..., ready:]
        return self.encode(features[..., :ready], cache.state) if ready else features.new_zeros(
            1, 0, 32
        ), cache

    def get_audio_out_embeds(self, codes):
        return self.codes(codes + self.config.codebook_size * torch.arange(codes.shape[1])).sum(1)


class Model(PreTrainedModel, GenerationMixin):
    config_class = Config

    def __init__(self, config):
        super().__init__(config)
        self.model, self.lm_head = Body(config), nn.Linear(32, config.tokens)
        self.post_init()

    def get_input_embeddings(self):
        return self.model.language_model.embed_tokens

    def forward(self, ids, clips, frames):
        """One pass with no cache: logits[T, V]."""
        embeddings = self.get_input_embeddings()(ids)
        if clips:
            embeddings[ids == self.config.audio_token_id] = torch.cat(
                [self.model.encode(c)[0] for c in clips]
            )
        if len(frames):
            embeddings[ids == self.config.audio_out_token_id] = self.model.get_audio_out_embeds(frames)
        return self.lm_head(self.model.language_model(inputs_embeds=embeddings[None]).last_hidden_state[0])


class FeatureExtractor:
    sampling_rate, n_fft, hop_length, encoder_stride = 16_000, 400, 160, 8

    def num_frames(self, samples):
        return 1 + max(0, -(-(samples - self.n_fft) // self.hop_length))

    def num_encoder_tokens(self, frames):
        return -(-frames // self.encoder_stride)

    def __call__(self, samples):
        return self._features(torch.tensor(samples), self.num_frames(len(samples)))

    def stream(self, samples, cache=None, is_final=False, sampling_rate=None):
        assert sampling_rate == self.sampling_rate
        cache = cache or SimpleNamespace(held=torch.zeros(0), frames=0)
        samples = torch.cat([cache.held, torch.tensor(samples)])  # fails on a finalised cache
        count = max(0, 1 + (len(samples) - self.n_fft) // self.hop_length)
        if is_final:
            count = self.num_frames(cache.frames * self.hop_length + len(samples)) - cache.frames
        cache.held, cache.frames = (
            None if is_final else samples[count * self.hop_length :],
            cache.frames + count,
        )
        return {"input_features": self._features(samples, count)}, cache

    def _features(self, samples, count):
        windows = nn.functional.pad(samples, (0, self.n_fft)).unfold(0, self.n_fft, self.hop_length)
        return torch.fft.rfft(windows).abs()[:count, :BINS].log1p().T[None]


class LiquidCodecStreamingCache:
    def __init__(self, config):
        self.caches = {"decoder_cache": None, "istft_cache": None}


class LiquidCodecModel(nn.Module):
    """The codec of transformers behind the checkpoint's streaming calls."""

    device = torch.device("cpu")

    def __init__(self, stock):
        super().__init__()
        self.stock, self.config = stock, stock.config

    def decode(self, codes, streaming_cache, finalize=True):
        caches, pieces = streaming_cache.caches, []
        if codes.shape[-1]:
            output = self.stock.decode(codes, **caches, use_streaming=True)
            caches.update(decoder_cache=output.decoder_cache, istft_cache=output.istft_cache)
            pieces.append(output.audio_values)
        if finalize:
            pieces.append(caches["istft_cache"].flush().audio_values)
            streaming_cache.caches = None
        return SimpleNamespace(audio_values=torch.cat(pieces, -1).reshape(1, -1))


class Processor:
    feature_extractor = FeatureExtractor()
    chat_template = (
        "<|startoftext|>{% for m in messages %}<|im_start|>{{ m.role + '\\n' + m.content }}"
        "<|im_end|>{{ '\\n' }}{% endfor %}{{ '<|im_start|>assistant\\n' if add_generation_prompt }}"
    )

    @classmethod
    def register_for_auto_class(cls, *_):
        pass

    @classmethod
    def from_pretrained(cls, folder, **_):
        processor, codec = cls(), Path(folder, "audio_tokenizer")
        processor.tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=True)
        processor.audio_tokenizer = (
            LiquidCodecModel(StockCodec.from_pretrained(codec)) if codec.exists() else None
        )
        return processor

    def __call__(self, text, audio, sampling_rate, add_special_tokens):
        prompt, *rest = text[0].split("<|audio|>")
        for clip, following in zip(audio, rest, strict=True):
            count = self.feature_extractor.num_encoder_tokens(self.feature_extractor.num_frames(len(clip)))
            prompt += f"<|media_start|>{'<|audio|>' * count}<|media_end|>{following}"
        return self.tokenizer([prompt], add_special_tokens=add_special_tokens)
