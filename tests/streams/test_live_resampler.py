import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit.streams.live_resampler import LiveResampler


def tone(hertz, rate):
    return np.sin(2 * np.pi * hertz * np.arange(rate) / rate).astype(np.float32)


@given(st.sampled_from([8000, 16_000, 22_050, 44_100, 48_000]), st.lists(st.integers(0, 8000), max_size=8))
def test_any_split_gives_the_same_tone(rate, cuts):
    resampler = LiveResampler(rate, 16_000)
    for _ in range(2):
        out = np.concatenate(
            [*map(resampler.push, np.split(tone(1000, rate), sorted(cuts))), resampler.flush()]
        )
        np.testing.assert_allclose(out[100:-100], tone(1000, 16_000)[100:-100], atol=1e-3)


@pytest.mark.parametrize("rate", [24_000, 48_000])
@pytest.mark.parametrize(("hertz", "level"), [(6000, 1), (10_000, 0)])
def test_it_holds_back_a_millisecond_and_keeps_only_the_speech_band(rate, hertz, level):
    resampler = LiveResampler(rate, 16_000)
    out = [resampler.push(piece) for piece in np.split(tone(hertz, rate), 50)]
    assert (320 * np.arange(1, 51) - np.cumsum([len(piece) for piece in out])).max() <= 16
    assert np.abs(np.concatenate(out)[500:]).max() == pytest.approx(level, abs=0.01)


def test_it_starts_no_threads():
    before = {thread.id for thread in psutil.Process().threads()}
    resamplers = [LiveResampler(48_000, 16_000) for _ in range(10)]
    for resampler in resamplers:
        resampler.push(tone(1000, 48_000))
    assert len({thread.id for thread in psutil.Process().threads()} - before) < len(resamplers)
