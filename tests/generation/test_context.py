from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit.errors import InputError, StateError
from toolkit.generation.chat import Chat, Settings
from toolkit.generation.context import Context
from toolkit.generation.decode import decode_reply


class ListCache:
    """Its logits are all that it holds. It may be one that only goes back to marks."""

    def __init__(self, croppable):
        self.held, self.marks, self.croppable, self.fail, self.computed = [], [0], croppable, False, 0

    @property
    def bytes(self):
        return len(self.held)

    def extend(self, slots, keep):
        self.held += slots
        self.computed += len(slots)
        if self.fail:
            raise KeyboardInterrupt
        return np.array([self.held] * keep, float)

    def crop(self, length):
        self.marks = [mark for mark in self.marks if mark <= length]
        del self.held[length if self.croppable else self.marks[-1] :]
        return len(self.held)

    def mark(self):
        self.marks.append(len(self.held))


IDS = st.lists(st.integers(0, 3), min_size=1, max_size=40)
STEPS = st.tuples(
    st.sampled_from(["append", "fail", "sync", "mark", "rewind", "evict", "logits"]), IDS, st.integers(0, 50)
)


@given(st.booleans(), st.lists(STEPS, max_size=15))
def test_any_operations_equal_one_fresh_pass(croppable, steps):
    cache = ListCache(croppable)
    context, expected = Context(cache), []
    for name, ids, number in steps:
        at = number % (len(expected) + 1)
        if name == "append":
            context.append(ids)
            expected += ids
        elif name == "fail":
            cache.fail = True
            with pytest.raises(KeyboardInterrupt):
                context.append(ids)
            cache.fail = False
        elif name == "sync":
            expected = expected[:at] + ids
            list(context.sync(expected, ["user"] * len(expected)))
        elif name == "mark":
            assert context.mark() == len(expected)
        elif name == "rewind":
            context.rewind(at)
            del expected[at:]
        elif name == "evict":
            context.evict(at // 2, at)
            del expected[at // 2 : at]
        elif expected:
            assert context.logits().tolist() == expected
        assert context.slots == expected
    assert context.append([9])[-1].tolist() == [*expected, 9]


def test_sync_computes_only_what_differs_and_reports_it():
    cache = ListCache(croppable=True)
    context = Context(cache)
    context.append([1, 2, 3], "system")
    changes = list(context.sync([1, 2, 7, 8], ["system", "system", "user", "user"]))
    assert [(c.action, c.tokens, c.length) for c in changes] == [("rewind", 1, 2), ("append", 2, 4)]
    assert changes[-1].counts == {"system": 2, "user": 2} and cache.computed == 5


def test_misuse_is_named():
    context = Context(ListCache(croppable=True))
    with pytest.raises(StateError, match="empty"):
        context.logits()
    with pytest.raises(InputError, match="cannot rewind to 1"):
        context.rewind(1)


@pytest.mark.parametrize(
    ("period", "detail", "tokens"), [(20, "repetition", 255), (999, "max_new_tokens", 400)]
)
def test_a_reply_that_runs_in_circles_is_ended(period, detail, tokens):
    cache = SimpleNamespace(bytes=0, extend=lambda ids, keep: np.eye(999)[[(ids[-1] + 1) % period]])
    context = Context(cache)
    context.append([0])
    reader = SimpleNamespace(push=lambda token: (), flush=lambda whole: ())
    template = SimpleNamespace(reader=lambda chat: reader, closing=[])
    *said, end = decode_reply(context, template, (), Chat(Settings(max_new_tokens=400)))
    assert (end.detail, len(said)) == (detail, tokens)
