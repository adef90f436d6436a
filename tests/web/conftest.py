from contextlib import ExitStack

import httpx
import numpy as np
import pytest

from tests.fakes import TIMEOUT
from tests.web.fakes import Hold, parrot_engine
from toolkit import Settings, TextStreamBridge
from toolkit.streams.audio import resample
from toolkit.web.options import Limits, ServerOptions
from toolkit.web.server import Server


@pytest.fixture
def serve():
    """Starts a server on a free port. Keywords are those of `ServerOptions` and `Limits`."""
    with ExitStack() as stack:

        def start(engine=None, settings=None, page=False, loading=False, **options):
            limits = Limits(**{name: options.pop(name) for name in vars(Limits()) if name in options})
            engine = None if loading else engine or parrot_engine()
            return stack.enter_context(
                Server(engine, ServerOptions(port=0, limits=limits, **options), settings, page=page)
            )

        yield start


@pytest.fixture
def hold(serve):
    hold = Hold()
    yield hold
    hold.released.set()


@pytest.fixture
def http():
    with httpx.Client(trust_env=False, timeout=3 * TIMEOUT) as client:
        yield client


@pytest.fixture(scope="session")
def spoken(engine):
    """A text in the default voice, at 24 kHz."""

    def synthesise(text):
        bridge = TextStreamBridge(engine, Settings(first_phrase_words=50))
        return resample(np.concatenate(list(bridge.stream([text]))), bridge.rate, 24_000)

    return synthesise
