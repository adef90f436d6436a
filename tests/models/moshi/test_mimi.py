import numpy as np
import pytest
import torch

from toolkit import AudioStreamDecoder
from toolkit.errors import InputError

CODES = np.random.default_rng(0).integers(0, 128, (24, 8))  # several attention windows


def offline(mimi, frames):
    return (
        mimi.model.decode(torch.tensor(frames.T[None], device=mimi.model.device))
        .audio_values[0, 0]
        .cpu()
        .numpy()
    )


@pytest.mark.parametrize("step", [1, 3, 12])
def test_streamed_encoding_equals_offline(moshi, sound, step):
    mimi, audio = moshi.codec, sound(24)
    encoder = mimi.encoder()
    codes = np.concatenate([encoder.encode(piece) for piece in audio.reshape(-1, step * mimi.hop)])
    whole = mimi.model.encode(torch.tensor(audio, device=mimi.model.device)[None, None], num_quantizers=8)
    assert codes.tolist() == whole.audio_codes[0].T.tolist()
    assert all(len(set(column)) > 3 for column in codes.T)  # all-zero codebooks would pass the line above


@pytest.mark.parametrize("chunk", [1, 5, None])
def test_streamed_decoding_equals_offline(moshi, chunk):
    decoder, expected = AudioStreamDecoder(moshi.codec, chunk), offline(moshi.codec, CODES)
    np.testing.assert_allclose(np.concatenate(decoder.push(CODES) + decoder.flush()), expected, atol=1e-5)
    assert np.abs(offline(moshi.codec, CODES[12:]) - expected[12 * 1920 :]).max() > 0.01


def test_a_failed_call_leaves_the_stream_as_it_was(moshi):
    def stop(*_):
        raise KeyboardInterrupt

    stream = moshi.codec.stream()
    first = stream.decode(CODES[:9])
    layer = moshi.codec.model.decoder.decoder_seanet.layers[-1]
    with layer.register_forward_pre_hook(stop), pytest.raises(KeyboardInterrupt):
        stream.decode(CODES[9:])
    with pytest.raises(InputError, match="0 to 127"):
        stream.decode(np.full((1, 8), 128))
    found = torch.cat([first, stream.decode(CODES[9:])]).cpu()
    np.testing.assert_allclose(found, offline(moshi.codec, CODES), atol=1e-5)


def test_part_of_a_frame_is_refused(moshi):
    with pytest.raises(InputError, match="whole frames"):
        moshi.codec.encoder().encode(np.zeros(1000, np.float32))
