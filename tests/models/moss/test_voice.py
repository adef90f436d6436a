import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

from toolkit import TextStreamBridge
from toolkit.errors import InputError, ModelError
from toolkit.io.audio_files import save_audio
from toolkit.models.loading import load_voice
from toolkit.models.moss.batch import Batch, BatchItem
from toolkit.models.moss.take import MossUtterance
from toolkit.models.moss.voice import load

SOUND = np.random.default_rng(0).integers(-4000, 4000, 12_000).astype(np.int16)


def say(voice, frames=3):
    return np.concatenate(list(TextStreamBridge(replace(voice, max_frames=frames)).stream(["Hello."])))


@pytest.fixture
def copied(moss_options, tmp_path):
    return shutil.copytree(moss_options.voice, tmp_path / "copy")


def test_remote_code_needs_consent(moss_options):
    with pytest.raises(ModelError, match="--trust-remote-code"):
        load(replace(moss_options, trust_remote_code=False))


def test_a_voice_is_cloned_from_a_file_samples_or_codes(voice, moss_options, tmp_path):
    save_audio(path := tmp_path / "me.wav", SOUND, 24_000)
    cloned = load_voice(moss_options, reference_voice=str(path))
    assert len(cloned.reference) == 7
    assert (
        voice.clone_samples(SOUND, 24_000).reference == voice.clone_file(path).reference == cloned.reference
    )
    assert voice.clone_codes(cloned.reference).opening == cloned.opening
    assert not np.array_equal(say(cloned), say(voice))


def test_it_is_given_the_spoken_form_and_no_markdown(moss_options, monkeypatch):
    voice, given, push = load_voice(moss_options, warm=False), [], MossUtterance.push
    monkeypatch.setattr(MossUtterance, "push", lambda take, text: given.append(text) or push(take, text))
    text = "# Tea\n- **Mint** 🍵 [here](https://example.org), `$2`."
    list(TextStreamBridge(replace(voice, max_frames=30)).stream([text]))
    streamed = "".join(given)
    Batch([BatchItem(0, text, voice)])
    assert streamed == given[-1] == "Tea\nMint here, two dollars."


def test_sixteen_frames_of_32_codebooks_are_not_transposed(voice):
    codes = np.arange(16 * 32).reshape(16, 32)
    np.testing.assert_array_equal(voice.clone_codes(codes).reference, codes[:, :16])


def test_bad_references_are_refused(voice, moss_options, tmp_path):
    for codes in (
        np.zeros((4, 8), int),
        np.full((4, 16), 1024),
        np.zeros((4, 16)),
        np.zeros((3000, 16), int),
    ):
        with pytest.raises(InputError, match="reference"):
            voice.clone_codes(codes)
    with pytest.raises(InputError, match="silent"):
        voice.clone_samples(np.zeros(100), 16_000)
    with pytest.raises(InputError, match="short clip"):
        voice.clone_samples(np.ones(8000 * 300), 8000)
    with pytest.raises(InputError, match=r"absent\.wav"):
        load(replace(moss_options, reference_voice=str(tmp_path / "absent.wav")))


def test_broken_checkpoints_are_named(moss_options, copied):
    options = replace(moss_options, voice=str(copied))
    with pytest.raises(ModelError, match="not MOSS-TTS-Realtime"):
        load(replace(moss_options, voice=moss_options.codec))
    weights = load_file(f"{moss_options.voice}/model.safetensors")
    del weights["language_model.norm.weight"]
    save_file(weights, copied / "model.safetensors")
    with pytest.raises(ModelError, match=r"lacks the tensor language_model\.norm"):
        load(options)
    (copied / "model.safetensors").unlink()
    with pytest.raises(ModelError, match=r"no \.safetensors"):
        load(options)


def test_shards_load_and_the_models_own_code_is_never_run(voice, moss_options, copied):
    config = json.loads((copied / "config.json").read_text())
    (copied / "config.json").write_text(json.dumps(config | {"auto_map": {"AutoConfig": "theirs.Config"}}))
    (copied / "theirs.py").write_text("raise SystemExit")
    weights = list(load_file(f"{moss_options.voice}/model.safetensors").items())
    (copied / "model.safetensors").unlink()
    for shard in range(2):
        save_file(dict(weights[shard::2]), copied / f"model-{shard}.safetensors")
    np.testing.assert_array_equal(say(load(replace(moss_options, voice=str(copied)))), say(voice))


def test_bfloat16_speaks(moss_options):
    assert len(say(load(replace(moss_options, dtype="bfloat16")), 99)) == 16 * 1920


def test_the_local_stack_compiles_to_one_graph_or_falls_back(voice, moss_options, caplog):
    other, graphs = load(moss_options), []

    def backend(graph, _):
        graphs.append(graph)
        return graph.forward

    other.model.compile_local(backend)
    np.testing.assert_array_equal(say(other), say(voice))
    assert len(graphs) == 1
    other.model.compile_local("no such compiler")
    assert "runs uncompiled" in caplog.text
    np.testing.assert_array_equal(say(other), say(voice))
