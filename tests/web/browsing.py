"""What the tests in a browser do to the page."""

import browser as bench
import numpy as np
import pytest
from chromium import find_chromium, microphone_flags

from tests.fakes import RATE, TIMEOUT, until
from toolkit import save_audio

playwright_api = pytest.importorskip("playwright.sync_api")
expect = playwright_api.expect
expect.set_options(timeout=1000 * TIMEOUT)


def launch(playwright, microphone, *flags):
    if not (program := find_chromium()):
        pytest.skip("no Chromium on PATH or in TOOLKIT_CHROMIUM")
    return playwright.chromium.launch(executable_path=program, args=[*microphone_flags(microphone), *flags])


def part(page, name):
    return page.locator(f"[data-id={name}]:visible")


def reach(page, state):
    page.wait_for_selector(f"[data-state={state}]")


def send(page, text):
    part(page, "typed").fill(text)
    part(page, "send").click()


def ask(page, text):
    send(page, text)
    expect(page.locator(".reply").last).to_have_text(text)
    reach(page, "muted")


def download(page, name):
    with page.expect_download() as pending:
        part(page, name).click()
    return pending.value.path()


def played(page, seconds):
    """What the tap holds, once the speaker has had this much sound and then fallen silent."""

    def finished():
        page.wait_for_timeout(200)
        tapped = bench.Tapped.read(page)
        enough = np.count_nonzero(tapped.speaker) >= 0.99 * seconds * tapped.rate
        return enough and not tapped.speaker[-tapped.rate // 10 :].any() and tapped

    page.wait_for_function("tap.received.length")
    return until(finished)


def upload(page, path, samples):
    save_audio(path, samples, RATE)
    page.locator("[data-id=file]").first.set_input_files(path)
