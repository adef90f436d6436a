from contextlib import ExitStack
from dataclasses import replace

import httpx
import numpy as np
import pytest

from tests.fakes import TIMEOUT
from tests.web.fakes import Hold, Other, parrot_engine
from toolkit import Settings, TextStreamBridge, TurnTaking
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


@pytest.fixture(scope="module")
def playwright():
    """Its event loop would be in the way of other modules' tests."""
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="module")
def browser(playwright):
    """It has a microphone, but denies it to every page."""
    from tests.web.browsing import launch

    flags = ("--deny-permission-prompts", "--host-resolver-rules=MAP demo.test 127.0.0.1")
    with launch(playwright, None, *flags) as browser:
        yield browser


@pytest.fixture(scope="module")
def window(browser):
    """Its tabs share a cache, and open sooner for it."""
    with browser.new_context(color_scheme="null") as context:
        yield context


@pytest.fixture
def visit(window, serve):
    """Opens a tab, and checks afterwards that it raised nothing and asked no other host for anything."""
    from browser import TAP

    problems = []
    with ExitStack() as stack:

        def open_tab(url, context=window):
            page = stack.enter_context(context.new_page())
            own = ("/".join(url.split("/")[:3]), "blob:", "data:")
            page.set_default_timeout(1000 * TIMEOUT)
            page.on("pageerror", problems.append)
            page.on("request", lambda request: request.url.startswith(own) or problems.append(request.url))
            page.on(
                "console", lambda line: "Content Security Policy" in line.text and problems.append(line.text)
            )
            page.add_init_script(path=TAP)
            page.goto(url)
            return page

        yield open_tab
    assert not problems


@pytest.fixture(scope="module")
def shared():
    with Server(parrot_engine(), ServerOptions(port=0, voices=(Other.info["voice"],))) as server:
        yield server


@pytest.fixture
def talk(shared, visit):
    """Opens the Talk tab of the module's one server, which it first gives this engine and these settings."""
    from tests.web.browsing import expect, part

    def open_tab(engine=None, turn_taking=None, settings=None):
        shared.service.turn_taking = turn_taking or TurnTaking()
        shared.service.settings = settings or Settings()
        shared.service.open(engine or replace(parrot_engine(), info={"voice": "own"}))
        page = visit(shared.url)
        expect(part(page, "start")).to_be_enabled()
        return page

    return open_tab
