"""The network: a Qwen3 backbone over rows of ids, and a small Qwen3 that spells out each frame."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn
from transformers import DynamicCache, Qwen3Config, Qwen3Model, StaticCache

from toolkit.errors import ModelError
from toolkit.generation.sampling import Sampler, Sampling
from toolkit.models import devices, hub

MODEL_TYPE = "moss_tts_realtime"
STACK_DEFAULTS = {  # the makers' values, for fields that a config leaves out
    "hidden_size": 2048,
    "intermediate_size": 6144,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "rms_norm_eps": 1e-6,
    "hidden_act": "silu",
    "attention_bias": False,
}
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class MossLayout:
    """The ids in a row, which is one text id and then a code for each codebook."""

    codebooks: int
    audio_pad: int  # no audio; every real code is below it
    reference_pad: int  # the text id beside the codes of a reference voice
    text_pad: int  # the text id once the text has run out

    @property
    def audio_start(self) -> int:
        return self.audio_pad + 1

    @property
    def audio_end(self) -> int:
        return self.audio_pad + 2


class MossModel(nn.Module):
    """Weights only, under their published names. Caches and samplers belong to the caller."""

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        self.layout = MossLayout(
            config.get("rvq", 16),
            config.get("audio_pad_token", 1024),
            config.get("reference_audio_pad", 151654),
            config.get("text_pad", 151655),
        )
        self.language_model = _stack(config["language_config"], layers=28)
        self.local_transformer = _Local(config.get("local_config", {}), self.layout)
        width, codes = self.language_model.config.hidden_size, self.layout.audio_end + 1
        sizes = [config["language_config"].get("vocab_size", 151936), *[codes] * self.layout.codebooks]
        self.embed_tokens = nn.ModuleList(nn.Embedding(size, width) for size in sizes)

    @classmethod
    def load(cls, folder: Path, device: str = "auto", dtype: str = "auto") -> MossModel:
        config = hub.read_json(folder / "config.json")
        if (kind := config.get("model_type")) != MODEL_TYPE:
            raise ModelError(f"{folder} holds a {kind} model, not MOSS-TTS-Realtime")
        where, precision = devices.place(device, dtype)
        devices.check_memory(folder, folder, where, precision)
        with hub.loading(folder):
            with torch.device("meta"):
                model = cls(config)
            model.load_state_dict(_read_weights(folder, model, where, precision), assign=True)
            for stack in (model.language_model, model.local_transformer.model):
                stack.rotary_emb = type(stack.rotary_emb)(stack.config).to(where)  # computed, not stored
        model.eval().requires_grad_(False)
        for table in list(model.embed_tokens)[1:]:
            table.get_parameter("weight")[model.layout.audio_pad] = 0  # as the makers' loader does
        return model

    @property
    def device(self) -> torch.device:
        return self.language_model.norm.weight.device

    @torch.no_grad()
    def forward(self, rows: Any, cache: DynamicCache, mask: Tensor | None = None) -> Tensor:
        """Append rows[B, T, 1 + C] to `cache`, and return hidden states [B, T, H].

        In a left-padded batch, mask[B, cached + T] is 0 on the padding.
        """
        ids = torch.as_tensor(rows, device=self.device)
        inputs = torch.stack([table(ids[..., j]) for j, table in enumerate(self.embed_tokens)]).sum(0)
        positions = None if mask is None else (mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        hidden: Tensor = self.language_model(
            inputs_embeds=inputs, attention_mask=mask, position_ids=positions, cache=cache, use_cache=True
        ).last_hidden_state
        return hidden

    def compile_local(self, backend: str | Callable[..., Any] = "inductor") -> None:
        """Compile the local stack, which runs once for each code. Batches go on running uncompiled."""
        local = self.local_transformer
        try:
            local.step = torch.compile(local.run, backend=backend, fullgraph=True)
            samplers = [[Sampler(Sampling()) for _ in range(self.layout.codebooks)]]
            MossFrameSampler(self, samplers).sample(torch.ones(1, local.model.config.hidden_size))
        except Exception as error:  # typically no compiler is installed
            local.step = local.run
            log.warning("MOSS-TTS-Realtime runs uncompiled: %s", hub.first_line(error))


class MossFrameSampler:
    """Draws frames for a batch, with samplers[row][codebook] and one static cache that it reuses."""

    def __init__(self, model: MossModel, samplers: Sequence[Sequence[Sampler]]) -> None:
        self._local, self._samplers = model.local_transformer, samplers
        config: Any = self._local.model.config
        count = model.layout.codebooks
        self._step = self._local.step if len(samplers) == 1 else self._local.run  # compiled for one row
        self._like = self._local.model.norm.weight
        self._cache = StaticCache(config=config, max_cache_len=count)
        self._cache.early_initialization(
            len(samplers), config.num_key_value_heads, config.head_dim, self._like.dtype, model.device
        )
        self._positions = torch.arange(count, device=model.device).view(count, 1, 1)
        self._masks = self._like.new_full((count, count), -torch.inf).triu(1).view(count, 1, 1, 1, count)

    @torch.no_grad()
    def sample(self, hidden: Any) -> list[tuple[int, ...]]:
        """The next frame of each row, from the backbone's hidden[B, H]."""
        local, columns = self._local, list[list[int]]()
        inputs = torch.as_tensor(hidden).to(self._like).clone(memory_format=torch.contiguous_format)
        self._cache.reset()
        for c, head in enumerate(local.local_lm_heads):
            if c:
                inputs = local.tables[c - 1](torch.tensor(columns[-1], device=inputs.device))
            state = self._step(inputs[:, None], self._positions[c], self._masks[c], self._cache)
            logits = head(state[:, 0]).float().cpu().numpy()
            columns.append(
                [row[c].sample(scores) for row, scores in zip(self._samplers, logits, strict=True)]
            )
        return list(zip(*columns, strict=True))


class _Local(nn.Module):
    def __init__(self, config: dict[str, Any], layout: MossLayout) -> None:
        super().__init__()
        self.model = _stack(config, layers=4)
        width, codes, count = self.model.config.hidden_size, layout.audio_end + 1, layout.codebooks
        self.model.add_module(
            "embed_tokens", nn.ModuleList(nn.Embedding(codes, width) for _ in range(count - 1))
        )
        self.local_lm_heads = nn.ModuleList(nn.Linear(width, codes, bias=False) for _ in range(count))
        self.step: Callable[[Tensor, Tensor, Tensor, StaticCache], Tensor] = self.run

    @property
    def tables(self) -> Any:
        return self.model.embed_tokens

    def run(self, inputs: Tensor, position: Tensor, mask: Tensor, cache: StaticCache) -> Tensor:
        masks: Any = {"full_attention": mask}
        hidden: Tensor = self.model(
            inputs_embeds=inputs, position_ids=position, attention_mask=masks, cache=cache, use_cache=True
        ).last_hidden_state
        return hidden


def _stack(config: dict[str, Any], layers: int) -> Qwen3Model:
    """A stock Qwen3 without its text table, since it is fed embeddings."""
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    if rope.get("factor", 1) != 1:
        raise ModelError(f"this checkpoint scales its positions ({rope}), which is not supported")
    theta = rope.get("rope_theta") or config.get("rope_theta", 1e6)
    fields = {name: config.get(name, value) for name, value in STACK_DEFAULTS.items()}
    fields["num_hidden_layers"] = config.get("num_hidden_layers", layers)
    fields["rope_parameters"] = {"rope_type": "default", "rope_theta": theta}
    stack = Qwen3Model(Qwen3Config(vocab_size=1, attn_implementation="sdpa", **fields))  # type: ignore[call-arg]
    del stack.embed_tokens
    return stack


def _read_weights(
    folder: Path, model: nn.Module, device: torch.device, dtype: torch.dtype
) -> dict[str, Tensor]:
    wanted, weights = model.state_dict(), {}
    for path in sorted(folder.glob("*.safetensors")):
        with safe_open(path, framework="pt") as file:
            for name in wanted.keys() & set(file.keys()):
                weights[name] = file.get_tensor(name).to(device, dtype)
    for name, expected in wanted.items():
        if name not in weights:
            raise ModelError(f"{folder} lacks the tensor {name}; download it again")
        if weights[name].shape != expected.shape:
            raise ModelError(f"in {folder}, the shape of {name} does not match config.json")
    return weights
