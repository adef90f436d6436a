import math

import numpy as np
import pytest

from tests.fakes import RATE, tone
from toolkit import Chunking
from toolkit.analysis.fidelity import (
    click_scores,
    compare_streams,
    frames_of,
    log_mel_distance,
    snr,
    stream_frames,
)
from toolkit.errors import InputError

NOISE = np.random.default_rng(0).normal(0, 0.1, RATE).astype(np.float32)


def test_snr_measures_planted_noise():
    assert snr(NOISE, 1.1 * NOISE) == pytest.approx(20, abs=1e-3)
    assert (snr(NOISE, NOISE), snr(0 * NOISE, NOISE)) == (math.inf, -math.inf)


def test_log_mel_distance_hears_level_but_not_phase():
    assert log_mel_distance(NOISE, NOISE / 2, RATE) == pytest.approx(6.02, abs=0.01)
    assert log_mel_distance(NOISE, -NOISE, RATE) == 0
    assert log_mel_distance(NOISE[:9] * 0, NOISE[:9] * 0, RATE) == 0


def test_the_click_score_finds_a_planted_step_and_passes_a_smooth_error():
    clean, seams = tone(1), (4000, 8000, 12_000)
    scores = click_scores(clean, clean + 0.05 * (np.arange(RATE) >= 8000), seams, RATE)
    assert scores[1] > 10
    assert max(scores[0], scores[2]) < 0.01
    assert click_scores(clean, 0.8 * clean, seams, RATE).max() < 1


def test_signals_must_be_of_one_length():
    with pytest.raises(InputError, match="16,000 and 5 samples"):
        snr(NOISE, NOISE[:5])


def test_missing_context_moves_every_measure_on_the_real_vocoder(engine):
    frames = frames_of(engine.voice, "The yellow moon.")
    chunkings = {"full": Chunking(), "bare": Chunking(16, 16, 0, 0), "faded": Chunking(16, 16, 2, 0)}
    table = compare_streams({n: stream_frames(engine.voice.codec, frames, c) for n, c in chunkings.items()})
    assert table.snr_db["full"] > 60 > 30 > table.snr_db["bare"]
    assert table.log_mel_db["full"] < 0.01 < 0.3 < table.log_mel_db["bare"]
    assert table.click_score["full"] < 0.01 < table.click_score["faded"] < table.click_score["bare"] / 2
