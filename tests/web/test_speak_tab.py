"""The Speak tab, in headless Chromium."""

import re

import numpy as np
import pytest

from tests.fakes import until
from tests.published import published_mimi
from tests.web.browsing import expect, part, played
from tests.web.fakes import mirror_engine
from toolkit import save_audio


@pytest.fixture
def tab(talk):
    def open_tab(engine=None):
        page = talk(engine)
        page.get_by_role("tab", name="Speak").click()
        expect(part(page, "choose")).to_be_enabled()
        return page

    return open_tab


def slider(page, name):
    return page.get_by_role("slider", name=name)


def test_typing_speaks_each_word_once_whatever_is_corrected(tab):
    page, texts = tab(), []
    page.on("websocket", lambda socket: socket.on("framesent", lambda m: m[0] == 2 and texts.append(m[1:])))
    part(page, "pace").select_option("typing")
    keys = page.keyboard

    def back(count):
        for _ in range(count):
            keys.press("Backspace")

    keys.type("one two")
    expect(part(page, "sent")).to_have_text("one")
    keys.press("Enter")
    keys.type("three cat ")
    back(2)
    keys.type("r four ")  # a corrected word is spoken as it now stands
    back(1)
    keys.type(", five\n")  # one that was only touched is not
    back(1)
    keys.type(" six ")
    keys.press("Control+Home")
    keys.type("zero ")  # nor is an edit further back
    keys.press("Control+End")
    keys.type("seven ")
    until(lambda: page.evaluate("true") and b"seven" in b"".join(texts))  # a stop drops what is still unsent
    part(page, "stop").click(force=True)
    part(page, "text").press("Control+a")
    keys.type("one again\n")
    expect(part(page, "sent")).to_have_text("one again")
    expect(part(page, "stop")).to_be_disabled()
    assert (
        " ".join(b"".join(texts).decode().split()) == "one two three cat car four , five six seven one again"
    )


def test_text_that_is_typed_over_a_selection_is_all_spoken(tab):
    page = tab()
    part(page, "pace").select_option("typing")
    for last, selected in (("", "Control+a"), ("\n", "Shift+Home")):
        page.keyboard.type(f"The cat sat.{last}")
        part(page, "stop").click(force=True)
        part(page, "text").press("Control+Home")
        page.keyboard.press("End")
        page.keyboard.press(selected)
        page.keyboard.type("The dog ran.\n")
        expect(part(page, "sent")).to_have_text("The dog ran.")
        part(page, "text").press("Control+a")


def test_ten_presses_on_a_slider_play_it_once_more_and_skipped_words_are_named(tab, engine):
    page, sockets = tab(engine), []
    page.get_by_label("Text to speak").fill("Tokyo is 東京.")
    part(page, "speak").click()
    expect(part(page, "message")).to_contain_text("東京")
    expect(part(page, "stop")).to_be_disabled()
    page.on("websocket", lambda socket: sockets.append(socket))
    page.clock.install(time=0)
    page.clock.pause_at(1000)
    wanted = int(slider(page, "Full chunk").input_value()) + 10
    for _ in range(10):
        slider(page, "Full chunk").press("ArrowRight")
        page.clock.run_for(200)
    page.clock.resume()
    expect(part(page, "stop")).to_be_enabled()
    expect(part(page, "stop")).to_be_disabled()
    assert [f"&chunk_frames={wanted}&" in socket.url for socket in sockets] == [True]


def test_the_seam_and_the_figures_follow_the_knobs(tab, engine):
    page = tab(engine)
    note, figures = part(page, "seamNote"), page.locator("[data-id=figures]")
    page.get_by_label("Text to speak").fill("Hello there.")
    slider(page, "First chunk").fill("6")
    slider(page, "Full chunk").fill("8")
    part(page, "speak").click()
    expect(figures).to_contain_text(re.compile(r"\d chunks"))
    assert np.abs(played(page, 0.3).speaker).max() > 0.1
    for _ in range(3):
        part(page, "wave").press("ArrowRight")
    before = note.text_content()
    assert before.startswith("Seam 4:")
    slider(page, "Crossfade").fill("6")  # this moves each seam most of the way to the one before
    expect(note).not_to_have_text(before)
    expect(part(page, "stop")).to_be_disabled()
    expect(note).to_contain_text("Seam 4:")

    at_once = "document.querySelector('[data-id=speak]').click() ?? [...document.querySelectorAll(names)]"
    shown = page.evaluate(f"names => ({at_once}).map(node => node.textContent)", "[data-id=figures]")
    assert shown == [""]

    slider(page, "First chunk").fill("128")  # far above the full chunk
    expect(figures).to_contain_text("1 chunk ·")
    slider(page, "Full chunk").fill("1")
    expect(part(page, "knobs")).to_contain_text(re.compile(r"Full chunk 1 frame\b"))
    expect(part(page, "frameNote")).to_contain_text("crossfade is cut")


def test_on_a_phone_it_fits_and_the_keyboard_keeps_its_place(tab):
    page = tab()
    page.set_viewport_size({"width": 340, "height": 700})
    part(page, "speak").press("Enter")
    page.keyboard.press("Tab")
    expect(part(page, "figures")).to_contain_text("chunk")
    page.keyboard.press("Enter")
    expect(part(page, "stop")).to_be_disabled()
    expect(part(page, "stop")).to_be_focused()
    page.keyboard.press("Shift+Tab")
    expect(part(page, "speak")).to_be_focused()
    edges = page.locator(".card:visible *:visible").evaluate_all(
        "all => all.map(n => n.getBoundingClientRect().right)"
    )
    assert max(edges) <= 340


def test_a_recording_goes_through_mimi_with_and_without_its_state(tab, speak, tmp_path, monkeypatch):
    monkeypatch.setattr("toolkit.web.protocols.codec._load", lambda _: published_mimi())
    page = tab(mirror_engine())  # which has no voice
    chooser, measures = page.locator("[data-id=recording]"), part(page, "measures")

    def snr():
        return float(re.search(r"offline(-?[\d.]+) dB", measures.text_content())[1])

    (tmp_path / "<b>.wav").write_text("no sound")
    chooser.set_input_files(tmp_path / "<b>.wav")
    expect(part(page, "message")).to_contain_text("<b>.wav has no audio")
    save_audio(tmp_path / "moon.wav", speak("The yellow moon was rising.")[:15_000], 16_000)
    chooser.set_input_files(tmp_path / "moon.wav")
    assert snr() > 80
    whole, encoding = re.search(r"factor([\d.]+)Of which encoding([\d.]+)", measures.text_content()).groups()
    assert 0 < float(encoding) < float(whole)
    assert np.abs(played(page, 0.5).speaker).max() > 0.1
    expect(part(page, "seamNote")).to_contain_text("around 0.16 s")
    expect(slider(page, "Crossfade")).to_be_disabled()
    page.get_by_label("Decode in windows").check()
    bare = snr()
    slider(page, "Codebooks").fill("1")
    assert bare != snr() < 30
