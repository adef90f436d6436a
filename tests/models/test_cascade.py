import numpy as np
import pytest

from tests.fakes import of_kind
from toolkit import Settings, StreamingSession
from toolkit.generation.chat import Chat
from toolkit.generation.sampling import log_softmax
from toolkit.models.llm.chat_model import ChatModel
from toolkit.models.options import EngineOptions


def test_int8_is_close_to_float32(engine):
    fast = engine.dialogue().adapter.model
    exact = ChatModel(engine.info["llm"], EngineOptions(backend="torch", device="cpu"))
    story = (
        "My sister lives in a small town by the sea. Every morning she walks her dog along the beach. " * 14
    )
    ids = fast.template.answering(Chat(Settings()), story).ids
    assert len(ids) > 256  # so that the cache has to grow
    cache = fast.cache()
    ours = log_softmax(np.concatenate([cache.extend(ids[:60], 60), cache.extend(ids[60:], 20)]))
    theirs = log_softmax(exact.cache().extend(ids, len(ids))[[*range(60), *range(-20, 0)]])
    assert (np.exp(theirs) * (theirs - ours)).sum(axis=1).mean() < 0.02


@pytest.mark.parametrize(
    ("words", "finished"),
    [
        ("Where is the nearest train station?", True),
        ("Tell me a joke.", True),
        ("I would like to know the", False),
        ("Set a timer for.", False),
        ("If it rains tomorrow,", False),
    ],
)
def test_the_verdict_tells_a_whole_request_from_half_of_one(engine, words, finished):
    events = StreamingSession(engine, Settings(max_new_tokens=1, mode="text")).generate(words)
    assert (of_kind(events, "verdict")[0].finished > 0.5) == finished
