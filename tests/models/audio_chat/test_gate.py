import numpy as np
import pytest

from tests.models.audio_chat.scripts import RATE, speech
from toolkit import load_audio
from toolkit.models.audio_chat.gate import SpeechGate
from toolkit.models.turn.silero import load_detector


def passed(audio, size=10**9):
    gate, pieces = SpeechGate(load_detector()()), []
    for start in range(0, len(audio), size):
        gate.push(audio[start : start + size])
        pieces.append(gate.take())
    return np.concatenate(pieces)


def test_any_split_passes_the_speech_with_a_second_before_it():
    audio = np.concatenate([np.zeros(3 * RATE, np.float32), speech(RATE), np.zeros(RATE + 7, np.float32)])
    whole = passed(audio)
    assert 2.7 * RATE < len(whole) < 3.1 * RATE
    assert np.array_equal(whole, audio[-len(whole) :])
    for size in (100, 512, 4001):
        assert np.array_equal(passed(audio, size), whole)


@pytest.mark.parametrize("level", [0, 0.001, 0.2])
def test_silence_and_hiss_do_not_pass(level):
    assert len(passed(np.random.default_rng(0).normal(0, level, 2 * RATE).astype(np.float32))) == 0


def test_recorded_noise_does_not_pass_and_a_quiet_voice_does(data):
    for name in ("tap.wav", "1-100032-A-0.wav", "doing_the_dishes.wav"):
        assert len(passed(load_audio(data / "vad/noise" / name)[: 10 * RATE])) == 0
    voice = load_audio(min((data / "speech/fleurs").glob("*.o*")))
    assert len(passed(voice)) == len(voice)
