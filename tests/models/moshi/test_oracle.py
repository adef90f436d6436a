"""Against Kyutai's own code, on shared random weights: `pip install --no-deps moshi==0.2.13 einops`."""

import copy
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from kyutai_mimi import published_name
from safetensors.torch import save_file
from transformers import MoshiForConditionalGeneration

from toolkit import StreamingSession
from toolkit import events as ev
from toolkit.generation.sampling import Sampling
from toolkit.models.moshi import tiny
from toolkit.models.moshi.engine import load
from toolkit.models.moshi.monologue import PADDING

os.environ.setdefault("NO_TORCH_COMPILE", "1")
kyutai = pytest.importorskip("moshi.models")
STEPS, WINDOW = 48, 30


def makers_mimi():
    config = copy.deepcopy(kyutai.loaders._mimi_config)
    config["seanet"] |= {"dimension": 16, "n_filters": 2}
    config["quantizer"] |= {
        "dimension": 8,
        "n_q": 8,
        "bins": tiny.CODES,
        "input_dimension": 16,
        "output_dimension": 16,
    }
    config["transformer"] |= {"d_model": 16, "num_heads": 2, "num_layers": 2, "dim_feedforward": 32}
    config["transformer"] |= {
        "context": 250,
        "input_dimension": 16,
        "output_dimensions": [16],
        "layer_scale": 0.5,
    }
    mimi = kyutai.loaders.get_mimi(None, config)
    for name, tensor in mimi.state_dict().items():
        if name.endswith("embedding_sum"):
            tensor.normal_(std=0.1)
        elif name.endswith("_initialized"):
            tensor.fill_(1)
        elif name.endswith("conv.weight"):
            torch.nn.init.kaiming_normal_(tensor)
        elif name.endswith("conv.bias"):
            tensor.mul_(0.01)
    return mimi


def makers_lm():
    sizes = {"dim": 64, "num_heads": 2, "num_layers": 2, "hidden_scale": 0.75, "context": WINDOW}
    sizes |= {"text_card": len(tiny.VOCABULARY), "card": tiny.CODES, "depformer_dim": 64}
    sizes |= {"depformer_dim_feedforward": 48, "depformer_num_heads": 2, "depformer_num_layers": 1}
    lm = kyutai.LMModel(**kyutai.loaders._lm_kwargs | sizes, dtype=torch.float32).eval()
    for name, tensor in lm.state_dict().items():
        tensor.normal_(*((1, 0.2) if name.endswith("alpha") else (0, 0.2)))
    return lm


def split_qkv(weight, rotary):
    """Kyutai rotates neighbouring channels, and transformers the two halves of a head."""
    q, k, v = weight.chunk(3, dim=-2)
    if rotary:
        q, k = (w.view(2, -1, 2, w.shape[-1]).transpose(1, 2).reshape(w.shape) for w in (q, k))
    return {"q": q, "k": k, "v": v}.items()


def lm_weights(theirs):
    def each(pattern):
        return torch.stack([theirs[pattern.format(k)] for k in range(8)])

    ours = {f"embed_tokens.{i}.weight": theirs[f"emb.{i}.weight"] for i in range(16)}
    ours |= {f"depth_decoder.embed_tokens.{i}.weight": theirs[f"depformer_emb.{i}.weight"] for i in range(7)}
    ours |= {
        "decoder.model.embed_tokens.weight": theirs["text_emb.weight"],
        "decoder.lm_head.weight": theirs["text_linear.weight"],
        "decoder.model.norm.weight": theirs["out_norm.alpha"].flatten(),
        "depth_decoder.text_embed_tokens.weight": theirs["depformer_text_emb.weight"],
        "depth_decoder.input_projections.weight": each("depformer_in.{}.weight"),
        "depth_decoder.lm_heads.weight": each("linears.{}.weight"),
    }
    layers = [(f"decoder.model.layers.{n}.", f"transformer.layers.{n}.", False) for n in range(2)]
    for to, of, depth in [*layers, ("depth_decoder.layers.0.", "depformer.layers.0.", True)]:
        take = each if depth else lambda pattern: theirs[pattern.format(0).replace("gating.0", "gating")]
        for part, weight in split_qkv(take(of + "self_attn.in_projs.{}.weight"), rotary=not depth):
            ours[f"{to}self_attn.{part}_proj.linear.weight"] = weight
        ours[to + "self_attn.o_proj.linear.weight"] = take(of + "self_attn.out_projs.{}.weight")
        ours[to + "mlp.fc1.weight"] = take(of + "gating.{}.linear_in.weight")
        ours[to + "mlp.fc2.weight"] = take(of + "gating.{}.linear_out.weight")
        ours[to + "input_layernorm.weight"] = theirs[of + "norm1.alpha"].flatten()
        ours[to + "post_attention_layernorm.weight"] = theirs[of + "norm2.alpha"].flatten()
    return ours


def mimi_weights(theirs):
    ours = {}
    for name, weight in zip(map(published_name, theirs), theirs.values(), strict=True):
        if "in_projs.0" in name:
            ours |= {
                name.replace("in_projs.0", f"{part}_proj"): w for part, w in split_qkv(weight, rotary=True)
            }
        else:
            ours[name] = weight
    return {f"audio_encoder.{name}": weight for name, weight in ours.items()}


@pytest.fixture(scope="module")
def shared(moshi_options, tmp_path_factory):
    torch.manual_seed(0)
    mimi, lm = makers_mimi(), makers_lm()
    folder = shutil.copytree(moshi_options.model, tmp_path_factory.mktemp("oracle") / "model")
    config = MoshiForConditionalGeneration.config_class.from_pretrained(folder)
    config.sliding_window, config.audio_encoder_config.sliding_window = WINDOW, 250
    config.save_pretrained(folder)
    weights = lm_weights(lm.state_dict()) | mimi_weights(mimi.state_dict())
    save_file(
        {name: weight.clone().contiguous() for name, weight in weights.items()}, folder / "model.safetensors"
    )
    return mimi, lm, replace(moshi_options, model=str(folder), device="cpu", warm=False)


@pytest.mark.parametrize("conditioned", [False, True])
@torch.no_grad()
def test_a_session_matches_lmgen_and_streaming_mimi(shared, sound, conditioned):
    mimi, lm, options = shared
    audio, condition = sound(STEPS), torch.linspace(-1, 1, 64)
    generator, heard, tokens, samples = kyutai.LMGen(lm, use_sampling=False), [], [], []
    with mimi.streaming(1), generator.streaming(1):
        if conditioned:
            generator._streaming_state.condition_sum = condition[None, None]
        for frame in torch.tensor(audio).view(-1, 1, 1, 1920):
            heard.append(mimi.encode(frame))
            if (step := generator.step(heard[-1])) is not None:
                tokens.append(step[0, :, 0].tolist())
                samples.append(mimi.decode(step[:, 1:])[0, 0])
    heard, tokens, samples = torch.cat(heard, -1)[0].T, np.array(tokens), torch.cat(samples).numpy()
    assert all(len(set(column)) > 4 for column in [*tokens.T, *heard.numpy().T])  # nothing is stuck

    manner = {"model.text": Sampling(), "model.audio": Sampling()}
    manner["model.condition"] = tuple(condition.tolist()) if conditioned else ()
    engine = load(replace(options, part_options=manner))
    assert engine.codec.encoder().encode(audio).tolist() == heard.tolist()
    session = StreamingSession(engine)
    events = [event for piece in np.array_split(audio, 37) for event in session.feed_audio(piece, 24_000)]
    assert [e.id for e in events if isinstance(e, ev.Token)] == [t for t in tokens[:, 0] if t not in PADDING]
    assert [e.frames[0].tolist() for e in events if isinstance(e, ev.Frames)] == tokens[:, 1:].tolist()
    found = np.concatenate([e.samples for e in events if isinstance(e, ev.Audio)])
    np.testing.assert_allclose(found, samples, atol=1e-5 * np.abs(samples).max())
