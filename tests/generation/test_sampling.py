import numpy as np
import pytest

from toolkit.errors import InputError, ModelError
from toolkit.generation.sampling import Sampler, Sampling

LOGITS = np.log([0.5, 0.3, 0.1, 0.1])


def draws(count=400, stream=0, logits=LOGITS, **options):
    sampler = Sampler(Sampling(**options), stream)
    return [sampler.sample(logits) for _ in range(count)]


def test_a_seed_and_a_stream_fix_the_draws():
    assert draws(temperature=1, seed=3) == draws(temperature=1, seed=3) != draws(temperature=1, seed=4)
    assert draws(temperature=1) != draws(temperature=1, stream=1)


def test_draws_follow_the_tempered_distribution():
    shares = np.bincount(draws(3000, temperature=0.5)) / 3000
    np.testing.assert_allclose(shares, np.array([25, 9, 1, 1]) / 36, atol=0.03)


@pytest.mark.parametrize(
    ("options", "kept"),
    [({"top_k": 2}, {0, 1}), ({"top_k": 3}, {0, 1, 2, 3}), ({"top_p": 0.6}, {0, 1}), ({"top_p": 0.01}, {0})],
)
def test_truncation(options, kept):
    assert set(draws(temperature=1, **options)) == kept


def test_the_penalty_forgets_ids_outside_its_window():
    logits = np.array([2.0, 1.5, 1.2])
    assert draws(4, logits=logits, repetition_penalty=2, repetition_window=1) == [0, 1, 0, 1]
    assert draws(4, logits=logits, repetition_penalty=2) == [0, 1, 2, 0]


@pytest.mark.parametrize(
    "options", [{"temperature": -1}, {"temperature": np.nan}, {"top_p": 0}, {"seed": -1}]
)
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Sampling(**options)


def test_broken_logits_are_an_error():
    with pytest.raises(ModelError, match="not finite"):
        draws(1, logits=np.array([0, np.nan]))
