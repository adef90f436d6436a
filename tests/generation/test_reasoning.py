import pytest

from toolkit.generation.reasoning import ReasoningFilter


@pytest.mark.parametrize(
    ("deltas", "kept", "misread"),
    [
        (["Sums.</think>\n\nFive."], ["Five."], False),
        (["Sums.</th", "ink>", "\n\nFive."], ["Sums.", "", "Five."], True),
        (["<think>Sums.</think>Five.", "</think>"], ["Five.", ""], False),
    ],
)
def test_only_a_first_tag_that_closes_makes_reasoning_of_what_came_before(deltas, kept, misread):
    reasoning = ReasoningFilter()
    assert ([reasoning.push(delta) for delta in deltas], reasoning.misread) == (kept, misread)
