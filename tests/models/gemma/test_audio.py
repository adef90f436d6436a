from types import SimpleNamespace

import pytest
import torch
from transformers import AutoModelForMultimodalLM, AutoTokenizer, Gemma4AudioFeatureExtractor

from tests.models.audio_chat.scripts import RATE, counted, speech
from toolkit.errors import ModelError
from toolkit.models.audio_chat.recording import EncodedAudio, Sound
from toolkit.models.gemma.audio import audio_encoder
from toolkit.models.gemma.tiny import write_checkpoint


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    folder = write_checkpoint(tmp_path_factory.mktemp("gemma")).model
    model = AutoModelForMultimodalLM.from_pretrained(folder).requires_grad_(False)
    return model, Gemma4AudioFeatureExtractor(), AutoTokenizer.from_pretrained(folder)


def test_a_window_of_recent_audio_gives_the_embeddings_of_the_whole_clip(parts):
    model, extractor, _ = parts
    audio, recording = speech(4 * RATE + 300), EncodedAudio(audio_encoder(*parts))
    whole = model.model.get_audio_features(**extractor([audio], return_tensors="pt"))
    with counted(model.model.embed_audio) as passes:
        for start in range(0, len(audio), 3000):
            recording.add(audio[start : start + 3000])
            slots = recording.slots(final=start + 3000 >= len(audio))
            rows = [slot.clip.embedding(slot) for slot in slots if isinstance(slot, Sound)]
    torch.testing.assert_close(
        torch.stack(rows), whole.pooler_output[whole.attention_mask], atol=2e-5, rtol=0
    )
    assert max(passes) < 50 < len(rows)


def test_an_encoder_that_looks_ahead_is_refused(parts):
    config = SimpleNamespace(model_type="gemma4", audio_config=SimpleNamespace(attention_context_right=2))
    with pytest.raises(ModelError, match="looks ahead"):
        audio_encoder(SimpleNamespace(config=config, name_or_path="model"), *parts[1:])
