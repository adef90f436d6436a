import hashlib

import pytest

from toolkit.models.moss.prompt import SYSTEM
from toolkit.models.moss.timing import WordTimer


def test_the_system_prompt_is_the_trained_one():
    digest = "3dfa0871d2358c3d6c5f047844d39aee25baf420faca713c3bdc33ea0732ab04"
    assert hashlib.sha256(SYSTEM.encode()).hexdigest() == digest


@pytest.mark.parametrize("tokens", [0, 1, 11, 12, 13, 30])
@pytest.mark.parametrize("count", [1, 5, 40])
def test_the_users_audio_follows_the_lead_of_their_text(voice, tokens, count):
    layout, frames = voice.model.layout, [(i,) * 16 for i in range(count)]
    rows = voice.prompter.user("a" * tokens, frames)
    header, lead = len(voice.prompter.user("a", ())) - 1, min(tokens, 12)
    length = max(tokens, lead + count + 1)
    text = voice.prompter.encode("a" * tokens) + [layout.text_pad] * (length - tokens)
    assert [row[0] for row in rows[header:]] == text
    expected = [(1024,) * 16] * len(rows)
    marked = [(1025, *[1024] * 15), *frames, (1026, *[1024] * 15)]
    expected[header + lead - 1 : header + lead + count + 1] = marked
    assert [row[1:] for row in rows] == expected


def test_words_wait_until_they_are_whole_and_have_begun():
    timer = WordTimer(pace=1)
    assert timer.advance("one tw", 9, final=False) == [(3, 0, 4)]
    assert timer.advance("one two three", 8, final=True) == [(7, 4, 8)]
    assert timer.advance("one two three", 9, final=True) == [(13, 8, 14)]


def test_chinese_is_timed_by_character():
    assert WordTimer.fitted("你好，世界", 8).words == [(1, 0, 2), (3, 2, 4), (4, 4, 6), (5, 6, 8)]
