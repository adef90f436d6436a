import itertools
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.fakes import RATE, of_kind, tone
from tests.session.bots import Bot, engine_of, pull_to, said
from toolkit import Sampling, Settings, StreamingSession
from toolkit.errors import ModelError
from toolkit.parts import replying
from toolkit.parts.speaking import PlainVoice


def session_of(reply, settings=None):
    return StreamingSession(engine_of(SimpleNamespace(reply=reply)), settings)


@pytest.mark.parametrize(
    "output", ["Café au lait", ["Café", None, "", " au lait"], [b"Caf\xc3", b"\xa9 au lait"]]
)
def test_what_is_plainly_text_is_converted(output):
    session = session_of(lambda messages: output)
    assert of_kind(session.generate("Hi"), "audio") and session.history[1].text == "Café au lait"


async def awaited(messages):
    yield "Hi"


@pytest.mark.parametrize(
    "reply",
    [
        lambda m: None,
        lambda m: [1, 2],
        lambda m: np.ones(2),
        lambda m: {"content": "Hi"},
        lambda m: 1 / 0,
        awaited,
    ],
)
def test_anything_else_ends_the_turn_with_an_error_that_names_the_part(reply):
    session = session_of(reply)
    with pytest.raises(ModelError, match=r"the chat model types:SimpleNamespace"):
        list(session.generate("Hi"))
    assert session.history == ()


def test_cancelling_closes_the_users_generator_and_keeps_what_was_heard():
    def words():
        while True:
            yield "word "

    held = words()
    session = session_of(lambda messages: held)
    reply = session.generate("Hi")
    for _ in range(3):
        pull_to(reply, "text")
    session.interrupt(RATE // 2)
    assert held.gi_frame is None and said(session)[1] == ("assistant", "word")


def test_a_replier_that_never_stops_meets_the_limit():
    session = session_of(lambda messages: itertools.cycle("ab "), Settings(max_new_tokens=3, mode="text"))
    assert list(session.generate("Hi"))[-1].reason == "limit" and said(session)[1][1] == "ab ab ab"


def test_sampling_options_reach_a_replier_or_are_said_not_to():
    settings = Settings(sampling=Sampling(temperature=0.5))
    assert of_kind(session_of(lambda messages: "Hi", settings).generate("Hi"), "notice")
    session = session_of(lambda messages, settings: f"{settings.sampling.temperature}", settings)
    assert not of_kind(session.generate("Hi"), "notice") and session.history[1].text == "0.5"


def test_a_replier_that_waits_says_so_before_each_pull():
    seen = []

    def reply(messages):
        for word in ("One ", "two"):
            assert seen[-1].waits
            yield word

    session = StreamingSession(engine_of(SimpleNamespace(reply=reply, waits=True)))
    session.observers.append(seen.append)
    assert list(session.generate("Hi"))[-1].reason == "finished"


@given(st.lists(st.integers(0, 70), max_size=12))
def test_reasoning_is_neither_spoken_nor_kept_for_any_split(cuts):
    whole, edges = (
        "<think>Is 1 < 2?</think>\n\nYes, 1 < 2. <thinking>Hm.</thinking> Easy <th",
        [0, *sorted(cuts), None],
    )
    session = StreamingSession(engine_of(Bot([whole[a:b] for a, b in itertools.pairwise(edges)])))
    events = list(session.generate("Hi"))
    assert "".join(event.text for event in of_kind(events, "text")) == "Yes, 1 < 2. Easy <th"
    assert session.history[1].text == "Yes, 1 < 2. Easy <th"


def test_a_reply_spent_on_reasoning_says_so():
    events = list(session_of(lambda messages: "<think>" + "hm " * 200).generate("Hi"))
    assert "max_new_tokens on reasoning" in of_kind(events, "notice")[0].message
    assert events[-1].reason == "limit" and not of_kind(events, "audio")


@pytest.mark.parametrize(
    ("limit", "last"), [(2, "Rivers begin"), (20, "hills,"), (40, "sea."), (70, "sea."), (96, "again.")]
)
def test_a_reply_that_meets_its_limit_is_spoken_to_the_end_of_a_clause(limit, last):
    text = "Rivers begin high up in the hills, and " + "on and " * 7 + "on they run to the sea. "
    text += "Then " + "up and " * 22 + "down again."
    phrases = []
    voice = SimpleNamespace(rate=RATE, synthesise=lambda phrase: phrases.append(phrase) or tone(0.1))
    engine = replace(
        engine_of(Bot([f"{word} " for word in text.split()])), voice=PlainVoice(voice, {"voice": "tone"})
    )
    session = StreamingSession(engine, Settings(max_new_tokens=limit))
    events = list(session.generate("Hi"))
    spoken, end = " ".join(phrases), events[-1]
    assert spoken.endswith(last) and said(session)[1] == ("assistant", spoken)
    assert end.reason == ("finished" if last == "again." else "limit")
    assert "".join(event.text for event in of_kind(events, "text")) == session.history[1].text + end.unspoken


@given(st.lists(st.text("ab \n", min_size=1, max_size=20), min_size=1, max_size=12), st.integers(1, 8))
def test_the_limit_falls_at_the_same_word_for_any_split_of_the_reply(deltas, limit):
    def said(pieces):
        session = StreamingSession(engine_of(Bot(pieces)), Settings(max_new_tokens=limit, mode="text"))
        return "".join(event.text for event in session.generate("Go") if event.kind == "text")

    whole = "".join(deltas)
    assert said(deltas).rstrip() == said([whole]).rstrip()


def test_each_piece_of_a_long_reply_is_read_once(monkeypatch):
    read, word = [], replying.WORD
    monkeypatch.setattr(
        replying, "WORD", Mock(finditer=lambda text: read.append(text) or word.finditer(text))
    )
    settings = Settings(max_new_tokens=5000, max_context=9000, mode="text")
    list(StreamingSession(engine_of(Bot([" word"] * 2000)), settings).generate("Go"))
    assert 10_000 <= len("".join(read)) < 20_000
