"""EnCodec, DAC and Xcodec, with their published strides and tiny random weights."""

import numpy as np
import pytest
import torch
import transformers as hf

from toolkit import AudioStreamDecoder, Chunking, load_codec
from toolkit.analysis.codec_context import measure_context
from toolkit.analysis.fidelity import snr, stream_frames
from toolkit.errors import InputError, ModelError

DAC = {"encoder_hidden_size": 2, "decoder_hidden_size": 32, "n_codebooks": 4}
ENCODEC = {"hidden_size": 8, "num_filters": 2, "target_bandwidths": [1.5, 3.0]}
HUBERT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
CONFIGS = {
    "encodec": lambda: hf.EncodecConfig(**ENCODEC),
    "encodec, not causal": lambda: hf.EncodecConfig(**ENCODEC, use_causal_conv=False),
    "dac": lambda: hf.DacConfig(**DAC),
    "dac, odd stride": lambda: hf.DacConfig(**DAC, downsampling_ratios=[2, 4, 5, 8]),
    "xcodec": lambda: hf.XcodecConfig(
        acoustic_model_config=hf.DacConfig(**DAC, downsampling_ratios=[8, 5, 4, 2]),
        semantic_model_config=hf.HubertConfig(**HUBERT, conv_dim=[8] * 7),
    ),
}
NOISE = np.random.default_rng(0).normal(0, 0.3, 30_001).astype(np.float32)


def save(config, folder):
    torch.manual_seed(0)
    model = hf.AutoModel.from_config(config)
    for name, tensor in model.state_dict().items():
        if name.endswith("codebook.embed"):  # they start as zeros
            tensor.normal_(std=0.01)
        elif name.endswith("bias"):
            tensor.zero_()
        elif "conv" in name and tensor.ndim == 3 and name.endswith("weight"):
            tensor.normal_(std=0.7 * tensor[0].numel() ** -0.5)
    model.save_pretrained(folder)
    return folder


@pytest.mark.parametrize("family", CONFIGS)
def test_windows_with_the_codecs_own_context_equal_offline(family, tmp_path):
    codec = load_codec(save(CONFIGS[family](), tmp_path), codebooks=3)
    frames, encoder = codec.encode(NOISE), codec.encoder()
    assert frames.shape == (-(-len(NOISE) // codec.hop), 3)
    assert len(set(frames[:, 0])) > 3
    pieces = [encoder.encode(piece) for piece in np.split(NOISE, [5, 9000])]
    assert np.concatenate([*pieces, encoder.flush()]).tolist() == frames.tolist()
    own, bare = (
        stream_frames(codec, frames, Chunking(8, 8 if "encodec" in family else 1, context_frames=n))
        for n in (None, 0)
    )
    assert snr(own.offline, own.samples) > (50 if "encodec" in family else 100)
    assert snr(bare.offline, bare.samples) < 30
    assert snr(own.offline, codec.using(1).decode(frames[:, :1])) < 60
    with pytest.raises(InputError, match="transpose"):
        AudioStreamDecoder(codec).push(frames.T)


def test_encodecs_codes_are_those_of_its_bandwidth(tmp_path):
    codec = load_codec(save(CONFIGS["encodec"](), tmp_path))
    expected = codec.model.encode(torch.tensor(NOISE[None, None, :6400]), bandwidth=3.0).audio_codes
    assert codec.encode(NOISE[:6400]).tolist() == expected[0, 0].T.tolist()


def test_a_loaded_model_is_taken_by_load_codec(tmp_path):
    model = hf.AutoModel.from_pretrained(save(CONFIGS["dac"](), tmp_path))
    with pytest.raises(InputError, match=r"DacModel has no usable rate or hop.*load_codec"):
        AudioStreamDecoder(model)
    assert load_codec(model.train()).encode(NOISE).tolist() == load_codec(tmp_path).encode(NOISE).tolist()
    with pytest.raises(InputError, match="float32"):
        load_codec(model.bfloat16())
    with pytest.raises(ModelError, match="Linear is none of the codecs"):
        load_codec(torch.nn.Linear(1, 1))


def test_the_measured_context_of_dac_is_its_receptive_field(tmp_path):
    codec = load_codec(save(CONFIGS["dac"](), tmp_path))
    latents = torch.zeros(1, codec.model.config.hidden_size, 41)
    latents[..., 20] = torch.nan  # it spreads to every sample that depends on this frame
    reached = codec.model.decoder(latents).view(41, -1).isnan().any(dim=1)
    measured = measure_context(codec, codec.encode(NOISE))
    assert (measured.left, measured.right) == (reached[21:].sum(), reached[:20].sum()) == (10, 10)


def test_what_is_no_usable_codec_is_named(tmp_path):
    with pytest.raises(ModelError, match=r"no config\.json"):
        load_codec(tmp_path)
    hf.HubertConfig().save_pretrained(tmp_path)
    with pytest.raises(ModelError, match="model type is hubert"):
        load_codec(tmp_path)
    with pytest.raises(ModelError, match="stereo"):
        load_codec(save(hf.EncodecConfig(**ENCODEC, audio_channels=2), tmp_path))
