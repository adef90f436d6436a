import numpy as np
import pytest

from toolkit.models.moshi import tiny
from toolkit.models.moshi.engine import load


@pytest.fixture(scope="session")
def moshi_options(tmp_path_factory):
    return tiny.write_checkpoint(tmp_path_factory.mktemp("moshi"), window=30)


@pytest.fixture(scope="session")
def moshi(moshi_options):
    return load(moshi_options)


@pytest.fixture(scope="session")
def sound():
    """Any number of frames of noise."""
    return lambda frames, seed=0: (
        np.random.default_rng(seed).normal(0, 0.05, frames * 1920).astype(np.float32)
    )
