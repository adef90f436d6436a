import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit.errors import InputError
from toolkit.streams.speakable import SpeakableFilter, speakable

PIECES = [*"    \n\n*_`#>|-[]()2.。🦉", "```", "](", "http://a.b/c", "word", "**"]
DELTAS = st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=40)


@given(DELTAS)
def test_any_split_gives_the_same_text(deltas):
    words = SpeakableFilter()
    for _ in range(2):
        assert "".join(map(words.push, deltas)) + words.flush() == speakable("".join(deltas))


@given(DELTAS)
def test_nothing_is_held_after_whitespace(deltas):
    words = SpeakableFilter()
    words.push("".join(deltas) + " ")
    assert words.flush() == ""


@pytest.mark.parametrize("deltas", [["*", "*Mint*", "* tea", " 🍵"], ["* ", "*Mint* ", "* tea ", "🍵"]])
def test_markup_is_not_read_aloud(deltas):
    words = SpeakableFilter()
    assert ("".join(map(words.push, deltas)) + words.flush()).strip() == "Mint tea"


@pytest.mark.parametrize(
    "text",
    [
        "It's 3.14, or -5 (roughly); 3 > 2 and 5 - 3 + 1 = 3.",
        "Call snake_case on items[0] in C# for #1, at ~5% © AT&T.",
        "-5 degrees\n\n1. First\n2. Second",
        "你好，世界。 می\u200cخواهم crème",
        "Write to ann@example.com.",
    ],
)
def test_ordinary_text_is_unchanged(text):
    assert speakable(text) == text


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        ("**Bold**, _some words_, ~~old~~ and `a_b`.", "Bold, some words, old and a_b."),
        ("## Title\n> - quoted\n+ [x] done\n- [ ] open\n---\nEnd", "Title\nquoted\ndone\nopen\n\nEnd"),
        ("2 * 3, 2*3, x * y, 2**8", "2 times 3, 2 times 3, x times y, 2 to the power of 8"),
        ("`price * count` and **2**3", "price times count and 23"),
        ("price * count, or price*count", "price times count, or price times count"),
        ("Try: * tea * milk", "Try: tea milk"),
        ("See [the docs](https://a.org/x_(y)), ![a cat](cat.png).", "See the docs, a cat."),
        ('[Docs](https://a.org "The title") help', "Docs help"),
        ("Go to https://www.example.com/a_b?c=1.", "Go to example dot com."),
        ("(www.example.com) or <http://a.org/b>", "(example dot com) or a dot org"),
        ("Run:\n```python\nx = 1  # one\n```\nDone.", "Run:\nCode omitted.\n\nDone."),
        ("````\n```\nx\n```\n````\nDone.", "Code omitted.\n\nDone."),
        ("```ls``` lists", "ls lists"),
        ("| A | B |\n|---|:-:|\n|1|2|", "A , B ,\n\n1, 2,"),
        ("Hi 👨‍👩‍👧 🇫🇷 👍🏽 ❤️ there🎉friend🎉! 1️⃣", "Hi there friend! 1"),
        ("a<br>b &amp; <b>c</b>[^1] \\*d\\*", "a b & c d"),
    ],
)
def test_spoken_forms(text, spoken):
    assert speakable(text) == spoken


def test_each_word_comes_out_with_its_space():
    words = SpeakableFilter()
    assert [words.push(word) for word in ("- ", "**Mint ", "[tea](a.html) ")] == ["", "Mint ", "tea "]


def test_text_without_spaces_flows():
    assert SpeakableFilter().push("**你好**，世") == "你好，"
    assert SpeakableFilter().push("a" * 5000)


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="NoneType"):
        speakable(None)
