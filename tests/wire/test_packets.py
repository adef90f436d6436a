import base64

import numpy as np
import pytest

from toolkit.errors import InputError
from toolkit.io.audio_files import save_audio
from toolkit.wire.packets import decode_packet, reference_voice

VOICE = 0.5 * np.sin(np.arange(8000) / 5)


def packet(samples):
    return base64.b64encode(np.array(samples, "<f4").tobytes()).decode()


def test_a_packet_is_decoded_exactly():
    assert decode_packet(packet([0.5, -1])).tolist() == [0.5, -1]


@pytest.mark.parametrize("text", ["no base64!", "é", "AAAA", None, packet([np.nan])])
def test_bad_packets_are_refused(text):
    with pytest.raises(InputError):
        decode_packet(text)


def test_an_oversized_packet_is_refused():
    with pytest.raises(InputError, match="limited"):
        decode_packet("A" * 2**25)


def test_a_voice_comes_inline_and_never_by_name(tmp_path):
    save_audio(path := tmp_path / "voice.wav", VOICE, 8000)
    text = base64.b64encode(path.read_bytes()).decode()
    for inline, pcm_rate in (text, None), (f"data:audio/wav;base64,{text}", None), (packet(VOICE), 8000):
        voice = reference_voice(inline, 16000, pcm_rate)
        assert (len(voice), round(float(voice.std()), 2)) == (16000, 0.35)
    for name in str(path), path, path.as_uri(), "/tmp/abc", "data:audio/wav,abcd":
        with pytest.raises(InputError, match="inline"):
            reference_voice(name)


@pytest.mark.parametrize(
    ("samples", "cause"), [(VOICE[:80], "must last"), (VOICE.repeat(61), "must last"), (0 * VOICE, "silent")]
)
def test_an_unusable_voice_is_refused(samples, cause):
    with pytest.raises(InputError, match=cause):
        reference_voice(packet(samples), pcm_rate=8000)
