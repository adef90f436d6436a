"""These also run on the makers' code, built tiny, if TOOLKIT_MOSS_CODEC names a folder that holds it.

That is a checkout of github.com/OpenMOSS/MOSS-Audio-Tokenizer, or a download of the model.
"""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModel

from toolkit import AudioStreamDecoder, TextStreamBridge
from toolkit.errors import InputError
from toolkit.models.moss.batch import Batch, BatchItem
from toolkit.models.moss.voice import load

CODES = np.random.default_rng(0).integers(0, 1024, (2, 40, 16))  # over three windows of the tiny original


def shrink_makers_codec(source, folder):
    for file in source.glob("*_moss_audio_tokenizer.py"):
        shutil.copy(file, folder)
    config = json.loads((source / "config.json").read_text())
    config["causal_transformer_context_duration"] = 1
    config["quantizer_kwargs"] |= {"input_dim": 16, "output_dim": 16, "rvq_dim": 16}
    small = {"d_model": 16, "dim_feedforward": 32, "num_heads": 2, "num_layers": 1, "layer_scale": 1.0}
    for half, inputs, outputs in (
        ("encoder", [240, 32, 32, 32], [16] * 4),
        ("decoder", [16] * 4, [32, 32, 32, 240]),
    ):
        stages = [stage for stage in config[f"{half}_kwargs"] if stage["module_type"] == "Transformer"]
        for stage, width_in, width_out in zip(stages, inputs, outputs, strict=True):
            stage |= {**small, "input_dimension": width_in, "output_dimension": width_out}
    (folder / "config.json").write_text(json.dumps(config))
    torch.manual_seed(0)
    model = AutoModel.from_config(
        AutoConfig.from_pretrained(folder, trust_remote_code=True), trust_remote_code=True
    )
    weights = {k: torch.randn_like(v) * 0.2 if v.ndim == 2 else v for k, v in model.state_dict().items()}
    save_file(weights, folder / "model.safetensors")


@pytest.fixture(scope="module", params=["stand-in", "makers"])
def speaking(request, voice, moss_options, tmp_path_factory):
    if request.param == "stand-in":
        return voice
    if not (source := os.environ.get("TOOLKIT_MOSS_CODEC")):
        pytest.skip("TOOLKIT_MOSS_CODEC does not name the makers' codec source")
    shrink_makers_codec(Path(source), folder := tmp_path_factory.mktemp("codec"))
    return load(replace(moss_options, codec=str(folder)))


def offline(codec, frames):
    return (
        codec.model.decode(torch.tensor(frames.T[:, None], device=codec.model.device))
        .audio[0, 0]
        .cpu()
        .numpy()
    )


def assert_same(found, expected):
    assert np.abs(found - expected).max() < 1e-5 * np.abs(expected).max()


@pytest.mark.parametrize("chunk", [1, 7, 40])
def test_interleaved_streams_each_equal_offline(speaking, chunk):
    codec = speaking.codec
    decoders, outputs = [AudioStreamDecoder(codec, chunk, chunk) for _ in CODES], [[], []]
    for index in range(CODES.shape[1]):
        for decoder, frames, output in zip(decoders, CODES, outputs, strict=True):
            output += decoder.push(frames[index : index + 1])
    for decoder, frames, output in zip(decoders, CODES, outputs, strict=True):
        assert_same(np.concatenate(output + decoder.flush()), offline(codec, frames))


def test_the_codec_needs_its_state(speaking):
    whole = offline(speaking.codec, CODES[0])
    assert (
        np.abs(offline(speaking.codec, CODES[0, 20:]) - whole[20 * 1920 :]).max() > 0.01 * np.abs(whole).max()
    )


def test_streams_run_in_threads(speaking):
    def decode(frames):
        stream = speaking.codec.stream()
        return np.concatenate([stream.decode(frame[None]).cpu() for frame in frames])

    with ThreadPoolExecutor(2) as pool:
        for frames, samples in zip(CODES, pool.map(decode, CODES), strict=True):
            assert_same(samples, offline(speaking.codec, frames))


def test_encoding_equals_offline_and_leaves_streams_alone(speaking):
    codec, sound = speaking.codec, np.random.default_rng(1).normal(0, 0.1, 40 * 1920 - 500).astype(np.float32)
    stream = codec.stream()
    first = stream.decode(CODES[0, :5])
    codes = codec.encode(sound, 16)
    padded = torch.tensor(np.pad(sound, (0, 500)), device=codec.model.device)[None, None]
    assert codes.tolist() == codec.model.encode(padded, num_quantizers=16).audio_codes[:, 0].T.tolist()
    assert len(np.unique(codes)) > 40
    assert_same(torch.cat([first, stream.decode(CODES[0, 5:])]).cpu().numpy(), offline(codec, CODES[0]))


def test_a_batch_decodes_like_a_bridge(speaking):
    chunks = list(Batch([BatchItem(0, "Hi.", speaking), BatchItem(1, "Good day.", speaking, seed=1)]))
    alone = np.concatenate(list(TextStreamBridge(speaking).stream(["Hi."])))
    assert_same(np.concatenate([chunk.data for chunk in chunks if chunk.request_id == 0]), alone)


def test_a_special_id_never_reaches_the_codec(speaking):
    with pytest.raises(InputError, match="0 to 1023"):
        speaking.codec.stream().decode(np.full((1, 16), 1024))
