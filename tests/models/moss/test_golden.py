"""The makers' own code made the expected values, from random weights."""

import json
from dataclasses import replace
from itertools import cycle

import numpy as np
import pytest
from safetensors.numpy import load_file

from toolkit.events import Frames
from toolkit.generation.chat import Chat, Settings
from toolkit.generation.message import Message
from toolkit.generation.sampling import Sampler, Sampling
from toolkit.models.moss.model import MossFrameSampler
from toolkit.models.moss.voice import load


@pytest.fixture
def calls(monkeypatch):
    """What goes into and comes out of the real samplers."""
    seen = {"hidden": [], "frames": [], "logits": [], "scores": []}
    sample_frame, sample_code = MossFrameSampler.sample, Sampler.sample

    def frame(self, hidden):
        seen["hidden"].append(hidden[0])
        seen["frames"].append(list((result := sample_frame(self, hidden))[0]))
        return result

    def code(self, logits):
        seen["logits"].append(logits)
        seen["scores"].append(self._penalised(logits).max())
        return sample_code(self, logits)

    monkeypatch.setattr(MossFrameSampler, "sample", frame)
    monkeypatch.setattr(Sampler, "sample", code)
    return seen


def test_moss_golden_cases(data, moss_options, calls, monkeypatch):
    folder = data / "moss-realtime"
    cases = json.loads((folder / "expected.json").read_text())["cases"]
    floats = load_file(folder / "expected.safetensors")
    loaded = load(replace(moss_options, voice=str(folder), device="cpu"))
    assert cases
    for (name, case), piece in zip(cases.items(), cycle([1, 10_000, 7])):  # characters in a delta
        penalty, window = case["repetition_penalty"] or 1.0, case["repetition_window"]
        voice = replace(loaded, sampling=Sampling(repetition_penalty=penalty, repetition_window=window))
        if codes := case["turns"][0]["voice_codes"]:
            voice = voice.clone_codes(codes)
        speaker, history, rows = voice.speaker(), (), []
        for index, turn in enumerate(case["turns"]):
            for values in calls.values():
                values.clear()
            # The fixture has the user's codes but no codec, so any audio stands for them.
            codes, text = turn["user_codes"], turn["assistant_text"]
            monkeypatch.setattr(voice.codec, "encode", lambda *_, codes=codes: np.array(codes))
            audio = np.ones(1000, np.float32) if codes else None
            history += (Message("user", turn["user_text"] or "", audio=audio),)
            speaker.begin(Chat(Settings(), history))
            events = []
            for start in range(0, len(text), piece):
                speaker.push(text[start : start + piece])
                events += speaker.frames(final=False)
            events += speaker.frames(final=True)
            history += (Message("assistant", text),)

            spoken = turn["frames"][:-1]
            rows += turn["prefill_input_ids"]
            rows += [[id_, *frame] for id_, frame in zip(turn["step_text_ids"], spoken, strict=True)]
            assert all(isinstance(event, Frames) for event in events)
            assert np.concatenate([event.frames for event in events]).tolist() == spoken
            assert calls["frames"] == turn["frames"]
            assert [list(row) for row in speaker.context.slots] == rows
            assert len(speaker.context) == turn["cache_length_after"]
            found = {
                "backbone_hidden": calls["hidden"],
                "chosen_score": np.reshape(calls["scores"], np.shape(turn["frames"])),
                "first_frame_logits": calls["logits"][: len(turn["frames"][0])],
            }
            for key, values in found.items():
                if (expected := floats.get(f"{name}.{index}.{key}")) is not None:
                    np.testing.assert_allclose(values, expected, atol=1e-4, rtol=0)
                else:
                    assert key == "first_frame_logits"
