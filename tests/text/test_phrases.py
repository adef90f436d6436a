import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit.errors import InputError
from toolkit.text.phrases import PhraseSplitter

CLAUSES = 1000
PIECES = [*'    \n.,!?:)("。，」你好1-', "Dr.", "J.", "etc.", "No.", "10:30", "pm", "The", "word", "www."]


def split(deltas, **options):
    splitter = PhraseSplitter(**options)
    return [phrase for delta in deltas for phrase in splitter.push(delta)] + splitter.flush()


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=50), st.integers(1, 5))
def test_any_split_gives_the_same_phrases_and_they_join_to_the_input(deltas, words):
    text, options = "".join(deltas), {"first_words": words, "second_words": 2, "max_chars": 9}
    phrases = split(deltas, **options)
    assert phrases == split([text], **options) == split(text, **options)
    assert "".join(phrases) == text and all(phrases)


@pytest.mark.parametrize(
    "marked",
    [
        "Take bus 47. |It is blue.",
        "(Bring a coat.) |Go.",
        'She said "stop!" |Then, |silence… |Why? |Because: |this; |that.',
        "Pi is 3.14, |it costs $1,000.50 at 10:30 or -5.",
        "See www.example.com/a,b?c=1. |It is state-of-the-art.",
        "J. K. Rowling met John F. Kennedy in the U.S. Senate.",
        "We moved to the U.S. |It was big.",
        "So do I. |Then we agree.",
        "Use fruit, |e.g. Fuji apples, |pears, |etc. and stir.",
        "No. |It is No. 5 on Main St. |The door is red.",
        "Steps:\n|1. Mix\n|2. Bake\n|\nDone.",
        "Do this: |1. Mix it. |2. Bake it. |3. Eat.",
        "I counted them. |47. |That is all.",
        "\n\n... Well, |yes.",
        "你好，|世界。|「好！」|再见",
        "现在是１０：３０。|好,|走吧",
    ],
)
def test_cuts(marked):
    assert split(marked.replace("|", ""), first_words=CLAUSES) == marked.split("|")


def test_deltas_that_end_inside_a_name_or_number():
    deltas = ["Dr", ". Okafor ran 6", ".", "25 km. Wow."]
    assert split(deltas, first_words=CLAUSES) == ["Dr. Okafor ran 6.25 km. ", "Wow."]


@pytest.mark.parametrize(
    "first",
    ["Dr. Smith ", "Mr Smith ", "Dr. Jane Q. Okafor ", "10:30 pm ", "10:30 a.m. ", "10:30 ", "5\xa0km "],
)
def test_the_cap_in_words_spares_names_and_times(first):
    assert split(first + "and so on", first_words=1)[0] == first


@pytest.mark.parametrize(
    ("first", "words"),
    [("Sure, ", 3), ("Done.\n", 3), ("The capital of ", 3), ("It is 42 ", 3), ("The ", 1), ("Bus 47. ", 9)],
)
def test_the_first_phrase_comes_with_the_first_whitespace_after_it(first, words):
    splitter = PhraseSplitter(first_words=words)
    assert splitter.push(first[:-1]) == []
    assert splitter.push(first[-1]) == [first]


def test_an_unpunctuated_run_flows_in_growing_phrases():
    assert [len(phrase.split()) for phrase in split(["word " * 80])] == [3, 12, 30, 30, 5]


def test_text_without_spaces_is_capped_but_a_url_stays_whole():
    assert [len(phrase) for phrase in split(["好" * 450])] == [200, 200, 50]
    url = "https://example.com/" + "a" * 400
    assert split([url]) == [url]


def test_flush_starts_a_new_text():
    splitter = PhraseSplitter()
    for _ in range(2):
        assert splitter.push("one two three four") + splitter.flush() == ["one two three ", "four"]
    assert splitter.flush() == []


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="first_words"):
        PhraseSplitter(first_words=0)
    with pytest.raises(InputError, match="bytes"):
        PhraseSplitter().push(b"text")


def test_a_hurry_shortens_one_phrase_and_keeps_a_title_with_its_name():
    splitter = PhraseSplitter(first_words=2)
    assert splitter.push("We went to see Dr. ") == ["We went "]
    splitter.hurry()
    assert splitter.push("Jones at his house by the sea") == ["to see Dr. Jones "]
    assert splitter.flush() == ["at his house by the sea"]
