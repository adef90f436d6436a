import numpy as np
import pytest

from tests.analysis.benches import stop_time, write_clips
from tests.fakes import RATE, fake_engine, silence, tone
from toolkit import TurnTaking, save_audio
from toolkit.analysis.conditions import Conditions, SimulatedChannel
from toolkit.analysis.sweep import BenchOptions, sweep

NOISE = np.random.default_rng(0).normal(0, 0.1, 3 * 8000).astype(np.float32)


def decibels(samples):
    return 10 * np.log10(np.mean(samples**2))


@pytest.mark.parametrize("snr", [-5, 20])
def test_the_snr_is_against_speech_without_its_pauses_and_the_noise_is_seeded(snr):
    def background(seed):
        line = SimulatedChannel(Conditions(snr=snr), seed)
        line.add_noise(NOISE, 8000, np.concatenate([tone(1), silence(5)]), RATE)
        return np.concatenate([line.background(320) for _ in range(500)])

    assert decibels(tone(1)) - decibels(background("a")) == pytest.approx(snr, abs=0.2)
    assert np.array_equal(background("a"), background("a")) and not np.array_equal(*map(background, "ab"))


@pytest.mark.parametrize(("hertz", "kept"), [(100, False), (400, True), (3000, True), (5000, False)])
def test_a_telephone_keeps_its_band(hertz, kept):
    sound = tone(1, hertz=hertz)
    loss = decibels(sound) - decibels(SimulatedChannel(Conditions(telephone=True)).carry(sound, RATE))
    assert loss < 0.1 if kept else loss > 25


def test_delay_counts_both_ways_and_jitter_is_seeded(tmp_path, monkeypatch):
    stop_time(monkeypatch)
    grid, clips = {"delay_ms": [0, 1000], "jitter_ms": [0, 50]}, write_clips(tmp_path, 1)
    runs = [sweep(clips, grid, fake_engine()).frame().latency_ms.tolist() for _ in range(2)]
    plain, jittered, delayed, both = runs[0]
    assert runs[0] == runs[1] and delayed - plain == pytest.approx(2000, abs=1)
    assert 0 < jittered - plain <= 100 and 0 < both - delayed <= 100


def test_noise_goes_on_after_the_clip(tmp_path, monkeypatch):
    """The fake detector takes any loud sound for speech, so in loud noise the turn never ends."""
    stop_time(monkeypatch)
    clips = write_clips(tmp_path, 1)
    save_audio(tmp_path / "noise.wav", NOISE, 8000)
    conditions, options = Conditions(noise=str(tmp_path / "noise.wav")), BenchOptions(limit=1)
    results = sweep(
        clips, {"snr": [60, 0]}, fake_engine(), None, TurnTaking(), options=options, conditions=conditions
    )
    assert results.frame().missed.tolist() == [False, True]
