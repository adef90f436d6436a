"""Recognisers by name, by factory and as objects, and the options that reach them."""

import json
import sys

import pytest
import torch
import transformers

from tests.fakes import RATE, tone
from toolkit import load_engine
from toolkit.errors import InputError, ToolkitError
from toolkit.models.asr import loading as recognisers
from toolkit.models.asr.whisper import passes
from toolkit.models.families import check_options
from toolkit.models.hub import fetch
from toolkit.models.options import EngineOptions

WAV2VEC2, WHISPER = "facebook/wav2vec2-base-960h", "openai/whisper-tiny"
SENTENCE = "The weather will be cold and windy tomorrow morning."
MINE = """
class Ears:
    rate = 8000
    info = {"asr_version": 3}
    def __init__(self, beams=1, word="hello"):
        self.beams, self.word = beams, word
    def transcribe(self, samples):
        return self.word
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    (tmp_path / "my_ears.py").write_text(MINE)
    (tmp_path / "my_broken.py").write_text("import a_library_that_is_missing")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if folder not in ("", ".")])
    yield "my_ears:Ears"
    sys.modules.pop("my_ears", None)


def test_a_factory_is_found_in_the_current_folder_and_given_its_options(mine):
    ears = recognisers.load(
        mine, EngineOptions(part_options=("asr.beams=4", "asr.word=yes", "voice.speed=2"))
    )
    assert vars(ears.recogniser) == {"beams": 4, "word": "yes"}
    assert ears.info == {"asr": mine, "asr_version": "3"}
    assert recognisers.load(ears.recogniser).info["asr"] == mine
    with pytest.raises(InputError, match=r"asr\.draft cannot reach"):
        recognisers.load(ears.recogniser, EngineOptions(draft=False))


@pytest.mark.parametrize(
    ("given", "options", "cause"),
    [
        ("nobody:Ears", {}, "needs a module nobody"),
        ("my_ears:Nose", {}, r"my_ears\.py has no Nose"),
        ("my_ears.py:Ears", {}, "write my_ears:Ears"),
        ("my_broken:Ears", {}, "my_broken:Ears.*a_library_that_is_missing"),
        ("my_ears:Ears", {"part_options": ["asr.colour=red"]}, "my_ears:Ears.*colour"),
        ("my_ears:Ears", {"language": "auto"}, "cannot tell which language.*whisper"),
        (WHISPER, {"part_options": ["asr.drafts=false"]}, r"did you mean asr\.draft"),
        (WAV2VEC2, {"full_window": True}, r"no option 'asr\.full_window'"),
        (WAV2VEC2, {"language": "German"}, "cannot hear German.*whisper"),
        (WHISPER, {"language": "Cantonese"}, "cannot hear Cantonese.*large-v3 can"),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", {}, "is a llama model"),
    ],
)
def test_what_is_wrong_is_named(mine, given, options, cause):
    with pytest.raises(ToolkitError, match=cause):
        recognisers.load(given, EngineOptions(**options))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"engine": "gemma", "asr": WHISPER}, "gemma takes no --asr"),
        ({"engine": "moshi", "voice": "x"}, "moshi takes no --voice"),
        (
            {"engine": "lfm3", "part_options": ["voice.speed=2"]},
            r"no part that takes the option voice\.speed",
        ),
        ({"engine": "gemma", "part_options": ["model.x=1"]}, r"no option 'model\.x'"),
        ({"model": "x"}, "balanced takes no --model"),
        ({"engine": "moshi", "language": "de"}, "cannot converse in German; --engine balanced can"),
    ],
)
def test_an_engine_refuses_what_it_would_ignore(options, cause):
    with pytest.raises(InputError, match=cause):
        load_engine(**options)


def test_an_option_without_effect_is_mentioned(caplog):
    check_options(EngineOptions("moshi-remote", device="cpu"))
    assert "--device has no effect" in caplog.text


def test_a_ctc_checkpoint_hears(speak):
    ears = recognisers.load(WAV2VEC2)
    assert ears.transcribe(speak("Please call the office in the morning.")).endswith("office in the morning")
    assert isinstance(ears.recogniser.transcribe(tone(0.01)), str)


def test_a_sequence_to_sequence_checkpoint_gives_what_transformers_does(tmp_path):
    """On random weights, with Whisper's tokenizer."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(fetch(WHISPER))
    sizes = {"hidden_size": 32, "intermediate_size": 32, "vocab_size": len(tokenizer)}
    layers = {
        f"{side}_num_{part}": 2
        for side in ("encoder", "decoder")
        for part in ("hidden_layers", "attention_heads")
    }
    torch.manual_seed(0)
    model = transformers.MoonshineForConditionalGeneration(
        transformers.MoonshineConfig(**sizes, **layers)
    ).eval()
    extractor = transformers.Wav2Vec2FeatureExtractor()
    for part in (model, tokenizer, extractor):
        part.save_pretrained(tmp_path)
    ids = model.generate(**extractor(tone(0.5), sampling_rate=RATE, return_tensors="pt"), max_new_tokens=6)
    expected = tokenizer.decode(ids[0], skip_special_tokens=True)
    assert expected and recognisers.load(tmp_path).recogniser.transcribe(tone(0.5)).startswith(expected)


def test_a_whisper_too_big_for_onnx_runs_on_transformers_and_says_so(monkeypatch, caplog, speak):
    tiny = json.loads((fetch(WHISPER) / "config.json").read_text())
    medium, large = (
        tiny | {"d_model": width, "decoder_ffn_dim": 4 * width, "decoder_layers": layers}
        for width, layers in ((1024, 24), (1280, 32))
    )
    assert passes._decoder_bytes(medium) < passes.MAX_GRAPH_BYTES < passes._decoder_bytes(large)
    monkeypatch.setattr(passes, "MAX_GRAPH_BYTES", 2**20)
    transcriber = recognisers.load(WHISPER, EngineOptions(language="auto", device="cpu")).transcriber()
    transcriber.hear(speak(SENTENCE))
    *_, final = transcriber.final()
    assert (final.text, final.language) == (SENTENCE, "en")
    assert "runs on transformers" in caplog.text and "2 GiB" in caplog.text
