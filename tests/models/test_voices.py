import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.fakes import of_kind, tone
from toolkit import Settings, TextStreamBridge, load_voice
from toolkit.errors import InputError, ModelError
from toolkit.generation.chat import Chat
from toolkit.models.tts import loading as voices
from toolkit.models.tts.espeak import phonemise
from toolkit.streams.audio import resample


def spoken(voice, text, **settings):
    return np.concatenate(list(TextStreamBridge(voice, Settings().updated(settings)).stream([text])))


def test_kokoro_is_understood(engine):
    if not (folder := os.environ.get("TOOLKIT_KOKORO_VOICES")):
        pytest.skip("TOOLKIT_KOKORO_VOICES is not set")
    voice = load_voice(f"kokoro:{Path(folder, 'af_heart.bin')}", warm=False)
    transcriber = engine.dialogue().transcriber
    transcriber.hear(resample(spoken(voice, "It costs $25."), voice.codec.rate, 16_000))
    assert list(transcriber.final())[-1].text == "It costs $25."


@pytest.mark.parametrize(
    ("name", "cause"), [("kokoro:jf_alpha", "a, b, e"), ("kokoro:af_none.bin", "no voice file")]
)
def test_a_kokoro_voice_that_cannot_be_used_is_named(name, cause):
    with pytest.raises(InputError, match=cause):
        load_voice(name)


def test_a_vits_checkpoint_speaks_its_language_by_the_seed(tmp_path):
    from transformers import VitsConfig, VitsModel, VitsTokenizer

    letters = {letter: index for index, letter in enumerate("_ abcdefghijklmnopqrstuvwxyzü")}
    (tmp_path / "vocab.json").write_text(json.dumps(letters))
    VitsTokenizer(str(tmp_path / "vocab.json"), "_", "_", "deu", phonemize=False).save_pretrained(tmp_path)
    sizes = dict.fromkeys(["hidden_size", "ffn_dim", "flow_size", "upsample_initial_channel"], 16)
    VitsModel(VitsConfig(vocab_size=len(letters), num_hidden_layers=1, **sizes)).save_pretrained(tmp_path)

    voice = load_voice(str(tmp_path), language="de", warm=False)
    first, again, other = (spoken(voice, "5", seed=seed).tolist() for seed in (1, 1, 2))
    assert first == again == spoken(voice, "fünf", seed=1).tolist() != other
    with pytest.raises(InputError, match="speaks German, not French; --voice fr_FR"):
        load_voice(str(tmp_path), language="fr")


@pytest.fixture
def said(monkeypatch):
    """What each default voice was given. The French one cannot be downloaded."""
    texts = []

    class Named:
        def __init__(self, name, options):
            if name.startswith("fr"):
                raise ModelError("no network")
            self.language, self.rate = name[:2], 22_050 if name.startswith("en") else 16_000

        def synthesise(self, text):
            texts.append((self.language, text))
            return tone(0.1)

    monkeypatch.setattr(voices, "_by_name", Named)
    return texts


def test_the_language_chooses_the_voice_and_its_spoken_form(said):
    spoken(load_voice(language="German", warm=False), "3 €")
    assert said == [("de", "drei Euro")]


@pytest.mark.parametrize(
    ("language", "cause"),
    [("fr", "the voice for French: no network"), ("lt", "no default voice for Lithuanian")],
)
def test_without_the_languages_voice_the_english_one_does_not_read(said, language, cause):
    with pytest.raises(ModelError, match=f"{cause}.* give --voice a model that speaks"):
        load_voice(language=language)
    assert not said


def test_auto_follows_the_speaker_and_refuses_only_the_reply_that_has_no_voice(said):
    bridge, events = TextStreamBridge(load_voice(language="auto", warm=False)), []
    for language in ("es", ""):
        with pytest.raises(ModelError, match=r"French.*give --voice.*set --language"):
            bridge.begin(replace(Chat(Settings()), language="fr"))
        bridge.begin(replace(Chat(Settings()), language=language))
        bridge.add("3")
        events += bridge.speak(final=True)
    assert said == [("es", "tres"), ("en", "three")]
    assert [event.rate for event in of_kind(events, "audio")] == [16_000, 22_050]


def test_arabic_is_given_its_vowels():
    assert "".join(phonemise("ذهب الولد", "ar")) == "ðˈahabˌa alwˈalad"  # the verb's last one is not written
