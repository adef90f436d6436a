import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer

from tests.fakes import RATE, WordSpeaker, WordVoice
from toolkit import TextStreamBridge
from toolkit.errors import InputError
from toolkit.events import End

TEXT = "Dr. Okafor ran *6.25* km today. Crème 🦉!"


@pytest.fixture(scope="module")
def whole(engine):
    return np.concatenate(list(TextStreamBridge(engine).stream([TEXT])))


@settings(max_examples=6)
@given(st.lists(st.integers(0, len(TEXT))))
def test_any_split_of_the_text_gives_the_same_audio(engine, whole, cuts):
    edges = [0, *sorted(cuts), len(TEXT)]
    bridge = TextStreamBridge(engine)
    chunks = [chunk for a, b in zip(edges, edges[1:], strict=False) for chunk in bridge.push(TEXT[a:b])]  # noqa: RUF007
    np.testing.assert_array_equal(np.concatenate(chunks + bridge.flush()), whole)


def test_ids_give_the_same_audio_as_their_text(engine, whole):
    tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
    chunks = TextStreamBridge(engine, tokenizer=tokenizer).stream(tokenizer.encode(TEXT))
    np.testing.assert_array_equal(np.concatenate(list(chunks)), whole)
    with pytest.raises(InputError, match="tokenizer"):
        TextStreamBridge(engine).push([1])


def test_audio_leaves_before_more_text_is_read():
    words = iter(["One ", "two ", "three"])
    next(TextStreamBridge(WordVoice()).stream(words))
    assert next(words) == "two "


def test_after_a_cancel_the_next_utterance_is_whole():
    bridge = TextStreamBridge(WordVoice())
    first = bridge.events(["One two three "])
    next(event for event in first if event.kind == "audio")
    first.close()
    assert bridge.end.reason == "cancelled"
    assert sum(map(len, bridge.stream(["Done."]))) == RATE // 2 and bridge.end.reason == "finished"


def test_a_voice_that_stops_short_gives_its_audio_and_its_reason():
    class Tired(WordSpeaker):
        def frames(self, final):
            yield next(super().frames(final))
            yield End("limit", "two")

    voice = WordVoice()
    voice.speaker = Tired
    events = list(TextStreamBridge(voice).events(["One ", "two"]))
    assert sum(len(event.samples) for event in events if event.kind == "audio") == RATE // 2
    assert events[-1] == End("limit", "two")
