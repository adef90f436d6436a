import os
import re
import shutil

import numpy as np
import onnx
import pytest

from toolkit import AudioStreamDecoder, Settings, TextStreamBridge, load_voice
from toolkit.errors import ModelError
from toolkit.models.runtime import Graph, onnxruntime
from toolkit.models.tts.piper.voice import locate
from toolkit.streams.audio import resample

VOICES = {"en_US-ljspeech-medium": 10, "en_US-john-medium": 10, "en_GB-cori-high": 12}


def decibels(reference, other):
    return 10 * np.log10(np.square(reference).sum() / max(np.square(reference - other).sum(), 1e-30))


@pytest.mark.parametrize("name", VOICES)
def test_streamed_audio_equals_the_unsplit_model(name):
    voice = load_voice(name, warm=False)
    voice._scales[[0, 2]] = 0  # no noise, which the original draws itself
    phonemes = voice.phonemes.of("Hello there.")
    ids = np.array([voice.phonemes.ids(phonemes)[0]])
    inputs = {"input": ids, "input_lengths": np.array([ids.size]), "scales": voice._scales}
    original = Graph(locate(name)).run(inputs)[0].reshape(-1)
    frames = voice.frames("Hello there.", np.random.default_rng(0))

    def streamed(context):
        decoder = AudioStreamDecoder(voice.codec, chunk_frames=24, context_frames=context)
        return np.concatenate(decoder.push(frames) + decoder.flush())

    assert voice.codec.left_context == VOICES[name]
    assert decibels(original, streamed(None)) > 80 > decibels(original, streamed(2))


def spoken(engine, text, **settings):
    bridge = TextStreamBridge(engine, Settings().updated(settings))
    return np.concatenate([np.zeros(0, np.float32), *bridge.stream([text])]), bridge.utterance.words


def test_the_first_chunk_waits_for_no_more_frames_than_it_needs_and_sounds_the_same(engine, monkeypatch):
    text = "Several enormous elephants walked."
    events = list(TextStreamBridge(engine).events([text]))
    assert [event.kind for event in events[:4]] == ["text", "frames", "audio", "frames"]
    assert len(events[1].frames) == 14 + engine.voice.codec.right_context
    monkeypatch.setattr(engine.voice, "lazy", False)
    early = np.concatenate([event.samples for event in events if event.kind == "audio"])
    assert decibels(spoken(engine, text)[0], early) > 80


def test_word_times_cut_the_audio_where_the_words_are(engine):
    text = "**Red** apples of the garden cost 25 dollars, and green ones are free."
    samples, words = spoken(engine, text)
    assert [word.text_end for word in words] == [match.end() for match in re.finditer(r"\S+", text)]
    edges = [edge for word in words for edge in word[1:]]
    assert edges == sorted(edges) and edges[0] >= 0 and edges[-1] <= len(samples)
    transcriber = engine.dialogue().transcriber
    transcriber.hear(resample(samples[: words[7].end], 22_050, 16_000))
    heard = list(transcriber.final())[-1].text
    assert "25" in heard and "green" not in heard


def test_markup_is_not_read_aloud(engine):
    np.testing.assert_array_equal(spoken(engine, "*Mint* tea 🦉")[0], spoken(engine, "Mint tea")[0])
    assert len(spoken(engine, "* \0 🦉 ...")[0]) == 0


def test_the_seed_decides_the_voices_noise(engine):
    first, again, other = (spoken(engine, "Done.", seed=seed)[0].tolist() for seed in (1, 1, 2))
    assert first == again != other and max(first) > 0.05


def test_a_local_voice_is_converted_again_when_it_changes_and_a_broken_one_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLKIT_CACHE", str(tmp_path / "cache"))
    source, folder = locate("en_US-john-medium"), tmp_path / "my voice"
    folder.mkdir()
    shutil.copy(f"{source}.json", folder / "é.onnx.json")
    (folder / "é.onnx").write_text("not a model")
    with pytest.raises(ModelError, match="conversion failed"):
        load_voice(str(folder))
    shutil.copy(source, folder / "é.onnx")
    before = load_voice(str(folder), warm=False).synthesise("Yes.")

    stamp, model = (folder / "é.onnx").stat(), onnx.load(source)
    last = [node for node in model.graph.node if node.op_type == "Conv"][-1]
    weight = next(weight for weight in model.graph.initializer if weight.name == last.input[1])
    weight.raw_data = (-onnx.numpy_helper.to_array(weight)).tobytes()
    onnx.save(model, folder / "é.onnx")
    os.utime(folder / "é.onnx", ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    np.testing.assert_allclose(load_voice(str(folder), warm=False).synthesise("Yes."), -before, atol=1e-5)


def test_only_a_cut_off_opening_is_spoken_with_less_noise(engine, monkeypatch):
    calls, encode = [], engine.voice.encode
    monkeypatch.setattr(
        engine.voice, "encode", lambda *given, careful: calls.append(careful) or encode(*given, careful)
    )
    spoken(engine, "The small dog ran home. It slept.")
    assert calls == [True, False, False]

    def spread(careful):
        phonemes = engine.voice.phonemes.of("The small dog")
        return np.std([encode(phonemes, np.random.default_rng(n), careful)[0][0] for n in range(8)], 0).mean()

    assert spread(True) < 0.75 * spread(False)


def test_a_program_can_open_its_own_onnx_models_beside_ours(engine):
    graph = onnxruntime().InferenceSession(str(locate("en_US-ljspeech-medium")))
    assert graph.get_inputs()[0].name == "input"
