"""Work done in idle time saves passes, and changes nothing that is said."""

import numpy as np
import pytest

from tests.fakes import of_kind
from toolkit import Sampling, Settings
from toolkit.generation.chat import Chat
from toolkit.generation.eviction import after_eviction, make_room
from toolkit.generation.message import Message
from toolkit.models.llm.drafts import recurring
from toolkit.models.llm.int8 import Int8Cache

QUESTION = "What is the capital of France?"


@pytest.fixture
def passes(monkeypatch):
    """The number of positions in each pass of the chat model."""
    sizes, run = [], Int8Cache._run
    monkeypatch.setattr(
        Int8Cache, "_run", lambda cache, slots, keep: sizes.append(len(slots)) or run(cache, slots, keep)
    )
    return sizes


def idle(adapter, chat, words, steps=1000):
    events = list(adapter.prefill(chat, words.rpartition(" ")[0]))
    while steps and adapter.anticipate(words):
        steps -= 1
    return events


def said(events):
    return [(event.id, event.length) for event in of_kind(events, "token")], of_kind(events, "verdict")


@pytest.mark.parametrize("temperature", [0, 1.0])
def test_a_draft_changes_nothing_and_a_right_one_gives_the_first_words_with_no_pass(
    engine, passes, monkeypatch, temperature
):
    chat = Chat(Settings(sampling=Sampling(temperature), max_new_tokens=4), listening=True)
    adapter = engine.dialogue().adapter
    with monkeypatch.context() as patch:
        patch.setattr(adapter.model, "exact", False)
        plain = said(list(adapter.reply(chat, QUESTION)))
    for heard, steps in [("What is love?", 1000), ("What is the capital of Peru?", 2), (QUESTION, 1000)]:
        idle(adapter, chat, heard, steps)
        passes.clear()
        assert said(list(adapter.reply(chat, QUESTION))) == plain
    assert not passes


def test_an_older_draft_gives_the_rest_of_the_first_words_in_one_more_pass(engine, passes):
    chat, adapter = Chat(Settings(max_new_tokens=4), listening=True), engine.dialogue().adapter
    for heard in (QUESTION, "Say hello."):
        idle(adapter, chat, heard)
    idle(adapter, chat, QUESTION, steps=0)
    passes.clear()
    assert len(of_kind(list(adapter.reply(chat, QUESTION)), "token")) == 4 and len(passes) == 2


def test_the_cache_gives_the_logits_of_a_fresh_pass_wherever_it_has_been(engine):
    model, random = engine.dialogue().adapter.model, np.random.default_rng(0)
    texts = [[5, 6, 7, 8, 9, 10, 11, 12], [5, 6, 7, 8, 20, 10, 11, 12], [5, 6, 30, 8, 9, 10, 11, 12]]
    fresh, cache, held = [model.cache().extend(ids, len(ids)) for ids in texts], model.cache(), []
    for which in random.choice(3, 40, p=[0.7, 0.2, 0.1]):
        ids = texts[which]
        start = cache.crop(int(random.choice([n for n in range(len(ids)) if held[:n] == ids[:n]])))
        held = ids[: random.integers(start, len(ids)) + 1]
        keep = int(random.integers(len(held) - start)) + 1
        assert np.array_equal(cache.extend(held[start:], keep), fresh[which][len(held) - keep : len(held)])


def test_words_that_recur_take_fewer_passes(engine, passes):
    chat = Chat(Settings(system="Be brief.", max_new_tokens=6), listening=True)
    adapter = engine.dialogue().adapter
    idle(adapter, chat, QUESTION, steps=0)
    passes.clear()
    assert len(of_kind(list(adapter.reply(chat, QUESTION)), "token")) == 6 > len(passes)
    assert (
        recurring([1, 2, 3, 9, 2, 4, 1, 2]) == [3] and recurring([1, 2, 1]) == [2] and not recurring([1, 2])
    )


def test_an_eviction_that_was_anticipated_computes_only_the_last_turn(engine, passes):
    settings = Settings(system="Be brief.", max_context=200, max_new_tokens=1)
    adapter, history = engine.dialogue().adapter, ()
    for turn in range(20):
        history += (Message("user", f"{turn}?"), Message("assistant", "Yes."))
        passes.clear()
        events = list(adapter.prefill(Chat(settings, history), ""))
        if forgotten := of_kind(events, "forgotten"):
            break
        idle(adapter, Chat(settings, history), "")
    kept = Chat(settings, history).without(forgotten[0].messages)
    ids = adapter.model.template.history(kept).ids
    assert len(kept.history) > 2 and sum(passes) < 20 and adapter.context.slots == ids
    assert of_kind(events, "cache")[0].action == "evict"
    assert np.array_equal(adapter.context.logits(), adapter.model.cache().extend(ids, 1)[0])


@pytest.mark.parametrize("seed", range(20))
def test_what_an_eviction_will_drop_is_known_ahead(seed):
    def size(chat):
        return 30 + sum(len(message.text) for message in chat.history)

    random, chat, expected = np.random.default_rng(seed), Chat(Settings()), set()
    while not (events := list(make_room(chat, size, answering=False))):
        if left := after_eviction(chat, size):
            expected.add(len(chat.history) - len(left.history))
        turn = (Message(role, "x" * random.integers(1, 70)) for role in ("user", "assistant"))
        chat = Chat(chat.settings, (*chat.history, *turn))
    assert expected == {events[0].messages}
