"""The page, in headless Chromium."""

import time

import browser as bench
import numpy as np
import pytest

from tests.fakes import RATE, TIMEOUT, LoudnessDetector, of_kind, silence, tone, until
from tests.web.browsing import download, expect, launch, part, played, reach, send
from tests.web.fakes import parrot_engine, recital_engine
from toolkit import Settings, load_audio, save_audio
from toolkit.analysis.trace import Trace
from toolkit.conversation.microphone import Microphone

MARKUP = '<img src=x onerror="window.ran=1"> <b>bold</b> ${window.ran=1} {{x}}'


def test_two_spoken_turns_are_answered_aloud_and_the_second_barges_in(
    playwright, visit, serve, engine, spoken, tmp_path
):
    microphone = tmp_path / "microphone.wav"  # read anew whenever the microphone is opened
    save_audio(microphone, np.pad(spoken("Tell me a long story about a big tower."), 12_000), 24_000)
    server = serve(engine, Settings(max_new_tokens=200, system="You tell long stories."), page=True)
    with launch(playwright, microphone) as browser:
        page = visit(server.url, browser.new_context())
        part(page, "start").click()
        expect(page.locator(".user:not(.partial)")).to_contain_text("tower", ignore_case=True)
        until(lambda: len(bench.audible(bench.Tapped.read(page).speaker)) > 40_000)
        expect(part(page, "latency")).to_contain_text("ms")
        expect(part(page, "cacheSize")).to_contain_text("tokens")

        part(page, "start").click()
        save_audio(microphone, np.pad(spoken("What is the capital of Italy?"), 12_000), 24_000)
        part(page, "start").click()
        expect(page.locator(".reply .unheard").first).to_be_visible()
        expect(page.locator(".user:not(.partial)").last).to_contain_text("Italy")
        heard = len(bench.Tapped.read(page).speaker)
        until(lambda: len(bench.audible(bench.Tapped.read(page).speaker[heard:])) > 20_000)
        shown = page.locator(".reply").first.evaluate("bubble => bubble.firstChild.textContent")
        cut = of_kind(Trace.load(download(page, "saveTrace")).events, "interrupt")[0]
    assert cut.heard == shown != "" and cut.unheard


def test_two_tabs_keep_their_own_words_and_markup_stays_text(browser, visit, serve):
    server = serve(page=True, token="sesame")
    with browser.new_context() as context:
        first, second = visit(server.url, context), visit(server.url, context)
        send(first, MARKUP)
        send(second, "plain words")
        expect(first.locator(".bubble")).to_have_text([MARKUP] * 2)
        expect(second.locator(".bubble")).to_have_text(["plain words"] * 2)
        assert first.locator(".bubble *").count() == 0

        first.get_by_role("tab", name="Analyse").click()
        part(first, "current").click()
        report = first.frame_locator("[data-id=report]")
        expect(report.locator("body")).to_contain_text("<b>bold</b>")
        assert "plain words" not in report.locator("body").inner_text()
        assert report.locator("img, svg").count() and first.evaluate("window.ran") is None


def test_a_tone_in_pieces_plays_whole_without_gaps_at_its_pitch(visit, serve):
    sound = (0.5 * np.sin(2 * np.pi * 330 * np.arange(3 * 22_050) / 22_050)).astype(np.float32)
    page = visit(serve(recital_engine(np.split(sound, 25), 22_050), page=True).url)
    part(page, "send").click(trial=True)
    # The audio clock stands still until every piece has come, so a busy machine cannot cause a gap.
    page.evaluate("addEventListener('tap', () => tap.context.suspend(), {once: true})")
    send(page, "go")
    page.wait_for_function("tap.received.length >= 25")
    page.evaluate("tap.context.resume()")
    tapped = played(page, 3)
    heard = bench.audible(tapped.speaker)
    assert len(heard) / tapped.rate == pytest.approx(3, abs=0.002) and abs(tapped.stutter()) < 0.002
    assert np.abs(np.fft.rfft(heard)).argmax() / 3 == pytest.approx(330, abs=1)


def test_each_message_from_the_microphone_completes_a_frame_of_the_detector(visit, serve):
    send(page := visit(serve(page=True).url), "go on and on")
    page.wait_for_function("tap.sent.length > 40")
    tapped, microphone = bench.Tapped.read(page), Microphone(LoudnessDetector())
    for count, samples in enumerate(np.split(tapped.sent.samples, tapped.sent.ends[:-1])):
        assert len(list(microphone.push(samples, tapped.rate, 0))) == (count > 0)
        assert microphone.seconds_since(microphone.activity.position) < 0.003


def test_late_chunks_are_counted_and_shown(visit, serve):
    engine = recital_engine([tone(0.08)] * 8, RATE, lambda: time.sleep(0.15))
    send(page := visit(serve(engine, page=True).url), "go")
    expect(part(page, "gaps")).to_contain_text("7 gaps")


def test_stop_undo_reset_settings_upload_and_downloads(visit, serve, tmp_path):
    page = visit(serve(page=True).url)
    send(page, "word " * 400)
    reach(page, "speaking")
    part(page, "stop").click()
    expect(page.locator(".unheard")).to_contain_text("word")
    before = np.count_nonzero(played(page, 0).speaker)
    send(page, "Done.")
    rate = bench.Tapped.read(page).rate
    after = np.count_nonzero(played(page, before / rate + 0.5).speaker)
    assert (after - before) / rate == pytest.approx(0.5, abs=0.01)
    assert len(load_audio(download(page, "saveAudio"))) > RATE // 2

    part(page, "undo").click()
    expect(page.locator(".bubble")).to_have_count(2)
    page.get_by_text("Settings", exact=True).click()
    page.get_by_label("System prompt").fill("Be brief.")
    page.get_by_label("Push to talk").check()
    expect(page.locator(".divider")).to_contain_text("the system prompt changed")
    part(page, "reset").click()
    expect(page.locator(".bubble")).to_have_count(0)

    chooser = page.locator("[data-id=file]").first
    chooser.set_input_files({"name": "notes.wav", "mimeType": "audio/wav", "buffer": b"no audio"})
    expect(part(page, "message")).to_contain_text("notes.wav is not audio")
    save_audio(
        tmp_path / "bursts.wav", np.r_[silence(0.2), tone(0.3), silence(1), tone(0.4), silence(0.2)], RATE
    )
    chooser.set_input_files(tmp_path / "bursts.wav")
    expect(page.locator(".reply")).to_have_text("3 4")


def test_the_example_on_the_real_engine(visit, serve, engine):
    page = visit(serve(engine, Settings(max_new_tokens=8), page=True).url)
    part(page, "example").click()
    expect(page.locator(".user:not(.partial)").last).to_contain_text("France")


def test_push_to_talk_answers_when_the_button_is_let_go(playwright, visit, serve, spoken, tmp_path):
    save_audio(tmp_path / "endless.wav", np.tile(spoken("One two three."), 60), 24_000)
    with launch(playwright, tmp_path / "endless.wav") as browser:
        page = visit(serve(page=True).url, browser.new_context())
        page.get_by_text("Settings", exact=True).click()
        page.get_by_label("Push to talk").check()
        part(page, "start").click()
        part(page, "hold").hover()
        page.mouse.down()
        reach(page, "listening")
        frames = page.evaluate("tap.sent.length")
        page.wait_for_function(f"tap.sent.length > {frames + 50}")
        assert page.locator(".bubble").count() == 0
        page.mouse.up()
        expect(page.locator(".reply")).to_be_visible()


def test_the_page_works_in_a_notebooks_frame_with_a_token(browser, serve):
    server = serve(page=True, token="sesame")
    with browser.new_context() as context:
        notebook = context.new_page()
        notebook.set_default_timeout(1000 * TIMEOUT)
        notebook.goto(f"http://localhost:{server.port}/healthz")  # another site than 127.0.0.1
        notebook.evaluate("html => { document.body.innerHTML = html }", server._repr_html_())
        send(frame := notebook.frame_locator("iframe"), "hello")
        expect(frame.locator(".reply")).to_have_text("hello")


def test_each_problem_gets_a_plain_message(visit, serve):
    server = serve(loading=True, page=True, max_conversations=1, origins=("http://demo.test",))
    page = visit(server.url)
    expect(part(page, "status")).to_contain_text("models are still loading")
    server.service.open(parrot_engine())
    part(page, "start").click()
    expect(part(page, "message")).to_contain_text("microphone is blocked")
    expect(part(page, "status")).to_have_count(0)

    expect(part(visit(f"http://demo.test:{server.port}"), "message")).to_contain_text("secure page")
    send(other := visit(server.url), "hello")
    expect(part(other, "message")).to_contain_text("server is busy")

    server.close()
    expect(part(page, "message")).to_contain_text("shutting down")
    send(page, "hello")
    expect(part(page, "message")).to_contain_text("server cannot be reached")
    expect(part(page, "typed")).to_have_value("hello")


@pytest.mark.parametrize(
    ("tab", "first", "form"), [("Talk", "start", "details.card"), ("Speak", "speak", "form.fields")]
)
def test_no_form_takes_values_that_the_loaded_models_would_overwrite(visit, serve, tab, first, form):
    server = serve(loading=True, page=True)
    page = visit(server.url)
    page.get_by_role("tab", name=tab).click()
    expect(part(page, first)).to_be_disabled()
    assert page.locator(f"{form}:visible").count() == 0
    server.service.open(parrot_engine())
    expect(page.locator(f"{form}:visible")).to_have_count(1)
