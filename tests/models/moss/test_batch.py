from dataclasses import replace

import numpy as np
import pytest

from toolkit import TextStreamBridge
from toolkit.errors import InputError, StateError
from toolkit.generation.chat import Settings
from toolkit.generation.sampling import Sampling
from toolkit.models.moss.batch import Batch, BatchItem
from toolkit.models.moss.model import MossFrameSampler

LONG = "One two three four five six seven eight."


def audio(chunks, id_):
    return np.concatenate([chunk.data for chunk in chunks if chunk.request_id == id_])


def test_each_line_equals_itself_alone(voice):
    cloned = voice.clone_codes(np.arange(160).reshape(10, 16))
    lines = [
        BatchItem("short", "Hi.", voice),
        BatchItem("long", LONG, cloned, seed=3),
        BatchItem("cut", LONG, replace(voice, max_frames=9), seed=4),
    ]
    batch = Batch(lines, chunk_frames=4)
    chunks = list(batch)
    ends = [(chunk.request_id, chunk.reason) for chunk in chunks if chunk.reason]
    assert ends == [("cut", "limit"), ("short", "finished"), ("long", "finished")]
    assert [len(c.data) // 1920 for c in chunks if c.request_id == "short"] == [1, 4, 4, 4, 3]
    for line in lines:
        bridge = TextStreamBridge(line.voice, Settings(sampling=Sampling(seed=line.seed)))
        alone = np.concatenate(list(bridge.stream([line.text])))
        np.testing.assert_allclose(audio(chunks, line.id), alone, atol=1e-5)
        assert batch.ends[line.id] == bridge.end
    with pytest.raises(StateError):
        list(batch)


def test_a_cancelled_or_invalid_line_leaves_the_others_alone(voice, monkeypatch):
    expected = audio(list(Batch([BatchItem(0, "Hi.", voice)])), 0)
    real, count = MossFrameSampler.sample, iter(range(100))

    def spoiled(self, hidden):
        frames = real(self, hidden)
        return [*frames[:2], (1025,) * 16] if next(count) == 3 else frames

    monkeypatch.setattr(MossFrameSampler, "sample", spoiled)
    batch, chunks = (
        Batch([BatchItem(0, "Hi.", voice), BatchItem(1, LONG, voice), BatchItem(2, LONG, voice)]),
        [],
    )
    for chunk in batch:
        chunks.append(chunk)
        batch.buffer.cancel(1)
    np.testing.assert_allclose(audio(chunks, 0), expected, atol=1e-5)
    assert [len(audio(chunks, id_)) // 1920 for id_ in (1, 2)] == [1, 3]
    assert [batch.ends[id_].reason for id_ in range(3)] == ["finished", "cancelled", "invalid"]
    assert len(batch.buffer) == 0


def test_bad_batches_are_refused(voice):
    with pytest.raises(InputError, match="no text"):
        BatchItem(0, " ", voice)
    with pytest.raises(InputError, match="different ids"):
        Batch([BatchItem(0, "a", voice), BatchItem(0, "b", voice)])
    with pytest.raises(InputError, match="at least one"):
        Batch([])
