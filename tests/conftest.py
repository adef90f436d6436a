import functools
import logging
import os
from pathlib import Path

import pytest
from hypothesis import settings

from toolkit import redaction

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _plain_logger():
    """The command takes over the package's logger, which would hide later tests' records from `caplog`."""
    logger = logging.getLogger("toolkit")
    logger.handlers, logger.propagate = [], True
    logger.setLevel(logging.NOTSET)


@pytest.fixture(autouse=True)
def _no_secrets_of_other_tests():
    redaction.REMEMBERED.clear()


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings and fixtures, which is not part of the repository."""
    if not (folder := os.environ.get("TOOLKIT_TEST_DATA")):
        pytest.skip("TOOLKIT_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def engine():
    """The smallest engine on real weights."""
    from toolkit import load_engine

    return load_engine("fast")


@pytest.fixture(scope="session")
def speak():
    """Text to 16 kHz speech, in another voice than the engine's."""
    import numpy as np

    from toolkit import Settings, TextStreamBridge, load_voice
    from toolkit.streams.audio import resample

    bridge = TextStreamBridge(load_voice("en_US-john-medium"), Settings(first_phrase_words=100))
    return functools.cache(
        lambda text: resample(np.concatenate(list(bridge.stream([text]))), bridge.rate, 16_000)
    )
