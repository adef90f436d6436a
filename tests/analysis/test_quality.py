import numpy as np
import pytest

from toolkit.analysis.experiments import RATE, synthesise
from toolkit.analysis.quality import character_error, intelligibility, normalise, word_error
from toolkit.errors import InputError


def test_style_is_no_error():
    assert (
        word_error("Mr. Gray's colour won't be twenty-one!", "mister gray's color will not be 21").rate == 0
    )


@pytest.mark.parametrize(
    "pair",
    [
        ("can’t", "can't"),
        ("hy\u00adphen", "hyphen"),
        ("U.S.A.", "USA"),
        ("u s a", "U.S.A."),
        ("archaeology", "archeology"),
    ],
)
def test_typography_is_no_error(pair):
    assert word_error(*pair).rate == word_error(*pair[::-1]).rate == 0


def test_each_planted_edit_counts_once_and_items_are_pooled_by_length():
    right = ["the cat sat down", "red", "a dog ran", ""]
    error = word_error(right, ["the bat sat down", "", "a big dog ran", "hello"])
    assert (error.errors, error.lengths, error.rate) == ((1, 1, 1, 1), (4, 1, 3, 0), 0.5)
    assert character_error("The cat.", "the bat").rate == pytest.approx(1 / 7)


def test_an_ordinal_is_the_same_in_words_and_figures():
    assert normalise("The eighth or the Ninth") == normalise("the 8th or the 9th")


def test_lists_must_match():
    with pytest.raises(InputError, match="2 references for 1 hypotheses"):
        word_error(["a", "b"], "a")


def test_lost_audio_lowers_intelligibility(engine):
    text = "Please put the yellow book on the kitchen table."
    speech = synthesise(engine, text)
    gaps = speech * (np.arange(len(speech)) // 4000 % 2)
    clean, damaged = intelligibility([text, text], [speech, gaps], RATE, "openai/whisper-tiny").errors
    assert clean <= 1
    assert damaged >= 4
