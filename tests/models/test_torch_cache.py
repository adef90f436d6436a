import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoConfig, AutoModelForCausalLM

from tests.models.audio_chat.scripts import assert_close, counted, interrupted
from toolkit.generation.context import Context
from toolkit.models.llm import torch_cache
from toolkit.models.llm.torch_cache import causal_cache

KINDS = {
    "full": ("qwen3", ["full_attention"] * 3),
    "sliding": ("qwen3", ["sliding_attention", "full_attention", "sliding_attention"]),
    "convolution": ("lfm3", ["conv", "full_attention", "sliding_attention"]),
}
IDS = np.random.default_rng(0).integers(1, 50, 200).tolist()


@pytest.fixture(scope="module", params=KINDS)
def model(request):
    kind, layers = KINDS[request.param]
    sizes = {
        "hidden_size": 16,
        "intermediate_size": 32,
        "head_dim": 8,
        "num_hidden_layers": 3,
        "vocab_size": 50,
    }
    heads = {
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "sliding_window": 6,
        "use_sliding_window": True,
    }
    ids = {"pad_token_id": 0, "bos_token_id": None, "eos_token_id": None}
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, layer_types=layers, initializer_range=0.3, **sizes, **heads, **ids)
    return AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)


def croppable(model):
    return set(model.config.layer_types) == {"full_attention"}


def check(context, model):
    assert_close(
        context.logits(), model(torch.tensor([context.slots]), use_cache=False).logits[0, -1].numpy()
    )


@settings(max_examples=12)
@given(steps=st.lists(st.tuples(st.sampled_from("aamre"), st.integers(1, 9)), min_size=4, max_size=14))
def test_any_appends_marks_rewinds_and_evictions_equal_a_fresh_pass(model, steps):
    context = Context(causal_cache(model))
    context.append(IDS[:8])
    for turn, (step, count) in enumerate(steps):
        if step == "a":
            context.append(IDS[9 * turn : 9 * turn + count])
        elif step == "m":
            context.mark()
        elif step == "r":
            context.rewind(max(1, len(context) - count))
        else:
            context.evict(1, min(count, len(context)))
        check(context, model)


def test_a_mark_can_be_returned_to_again_and_again_at_no_cost(model):
    context = Context(causal_cache(model))
    context.append(IDS[:20])
    mark = context.mark()
    for start in (30, 50, 70):
        with counted(model.model.layers[0]) as passes:
            context.append(IDS[start : start + 9])
            context.append([7])
        assert passes == [9, 1]
        check(context, model)
        context.rewind(mark)


@pytest.mark.parametrize("layer", range(3))
@pytest.mark.parametrize("marked", [False, True])
def test_the_stop_button_inside_a_pass_leaves_every_layer_at_one_length(model, layer, marked):
    cache = causal_cache(model)
    context = Context(cache)
    context.append(IDS[:10])
    if marked:
        context.mark()
    context.append(IDS[10:13])
    with interrupted(model.model.layers[layer]):
        context.append(IDS[13:15])
    assert {int(part.get_seq_length()) for part in cache.state.layers} == {
        13 if croppable(model) else 10 * marked
    }
    assert context.slots == IDS[:13]
    context.append(IDS[20:23])
    check(context, model)


def test_a_stop_between_keys_and_values_is_repaired(model):
    cache = causal_cache(model)
    cache.extend(IDS[:10], 1)
    cache.mark()
    layer = cache.state.layers[1]
    layer.keys = torch.cat([layer.keys, layer.keys], dim=-2)
    assert cache.crop(10) == 10
    assert_close(cache.extend(IDS[10:14], 3), model(torch.tensor([IDS[:14]])).logits[0, -3:].numpy())


@pytest.mark.parametrize(("budget", "kept"), [(0, torch_cache.MIN_MARKS), (2**30, 10)])
def test_marks_are_kept_within_a_budget(model, monkeypatch, budget, kept):
    monkeypatch.setattr(torch_cache, "MARK_BYTES", budget)
    cache = causal_cache(model)
    for id_ in IDS[:10]:
        cache.extend([id_], 1)
        cache.mark()
    reached = []
    while not reached or reached[-1] > 1:
        reached.append(cache.crop(10 - len(reached)))
    assert len([length for length in reached if length]) == (10 if croppable(model) else kept)


def test_bytes_grow_with_full_attention_alone(model):
    cache = causal_cache(model)
    assert cache.bytes == 0
    cache.extend(IDS[:20], 1)
    before = cache.bytes
    cache.extend(IDS[:10], 1)
    assert cache.bytes - before == model.config.layer_types.count("full_attention") * 10 * 2 * 8 * 4


def test_code_that_comes_with_a_checkpoint_gets_the_cache_by_its_older_name(model):
    class Older(torch.nn.Module):
        config, device = model.config, model.device

        def forward(self, input_ids, past_key_values=None, use_cache=None, **unread):
            return model(input_ids, cache=past_key_values, use_cache=use_cache)

    context = Context(causal_cache(Older()))
    context.append(IDS[:8])
    context.append(IDS[8:11])
    check(context, model)
