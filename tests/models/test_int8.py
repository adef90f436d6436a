"""Chat models other than the default one, on the int8 back end and its fallback. The weights are random."""

import numpy as np
import torch
import transformers

from toolkit.errors import ModelError
from toolkit.generation.sampling import log_softmax
from toolkit.models.hub import fetch
from toolkit.models.llm import int8
from toolkit.models.llm.chat_model import ChatModel
from toolkit.models.options import EngineOptions


def write_gemma2(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(fetch("HuggingFaceTB/SmolLM2-135M-Instruct"))
    sizes = {"hidden_size": 64, "intermediate_size": 64, "head_dim": 32, "query_pre_attn_scalar": 32}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1, "sliding_window": 8}
    layers = {"num_hidden_layers": 2, "layer_types": ["sliding_attention", "full_attention"]}
    config = transformers.Gemma2Config(
        vocab_size=len(tokenizer), initializer_range=0.2, **sizes, **heads, **layers
    )
    torch.manual_seed(0)
    model = transformers.Gemma2ForCausalLM(config).eval().requires_grad_(False)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model


def test_a_model_with_sliding_windows_converts_and_rewinds(tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLKIT_CACHE", str(tmp_path / "cache"))
    model, ids = write_gemma2(tmp_path / "gemma"), list(range(100, 140))
    cache = ChatModel(str(tmp_path / "gemma"), EngineOptions(backend="int8")).cache()
    cache.extend([*ids[:20], *range(500, 530)], 1)
    cache.crop(20)
    ours = log_softmax(cache.extend(ids[20:], 20))
    theirs = log_softmax(model(torch.tensor([ids])).logits[0, 20:].numpy())
    assert (np.exp(theirs) * (theirs - ours)).sum(axis=1).mean() < 0.02


def test_a_model_that_cannot_be_converted_runs_in_torch_with_a_notice(tmp_path, monkeypatch, caplog):
    def fail(*_):
        raise ModelError("conversion failed: unknown architecture")

    write_gemma2(tmp_path)
    monkeypatch.setattr(int8, "run_converter", fail)
    assert ChatModel(str(tmp_path), EngineOptions(device="cpu")).info["llm_backend"].startswith("torch")
    assert "unknown architecture" in caplog.text
