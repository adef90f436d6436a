"""What the Talk tab shows, in Chromium. These tests share one server."""

import json
import re
from dataclasses import replace

import browser as bench
import numpy as np
import pytest

from tests.fakes import BurstTranscriber, silence, tone, until
from tests.web.browsing import ask, download, expect, part, played, reach, send, upload
from tests.web.fakes import Other, Parrot, mirror_engine, parrot_engine, scripted_engine
from toolkit import Settings, load_engine
from toolkit import events as ev
from toolkit.analysis.names import STAGE_NAMES
from toolkit.analysis.trace import Trace
from toolkit.analysis.trace.inspection import settings_by_turn
from toolkit.engine import Capabilities
from toolkit.generation.tools import Tool
from toolkit.turn_taking import TurnTaking
from toolkit.web.service.choices import OFFERED


def weather(city: str) -> str:
    """Tells the weather.

    Args:
        city: Where.
    """
    return f"<b>Rain</b> in {city}"


def test_every_setting_has_a_control_and_a_bad_value_is_refused_alone_beside_it(shared, talk):
    page = talk()
    controls = page.locator("[data-id=settings] [name]").evaluate_all(
        "a => a.map((f) => [f.name, f.type, f.min, f.max, f.labels[0].querySelector('.name').textContent])"
    )
    assert sorted(name for name, *_ in controls) == sorted(OFFERED)
    for name, kind, low, high, label in controls:
        own = OFFERED[name]
        assert label and "_" not in label and (kind == "checkbox") == (own.kind is bool)
        assert not own.range or own.range[0] <= float(low) < float(high) <= float(own.range[1])

    page.set_viewport_size({"width": 375, "height": 600})
    page.get_by_text("Settings", exact=True).click()
    page.get_by_label("Seed").fill("7")
    page.get_by_label("Longest reply").fill("0")
    page.keyboard.press("Tab")
    refusal = page.locator(".refusal")
    expect(refusal).to_contain_text("“Longest reply, in tokens” must be a whole number of at least 1")
    expect(refusal).to_be_in_viewport()
    expect(page.get_by_label("Longest reply")).to_have_value(str(shared.service.settings.max_new_tokens))
    page.get_by_label("Longest reply").fill("50")
    page.locator("[data-id=settings] [name=voice]").select_option(Other.info["voice"])
    page.get_by_label("Seed").click()
    expect(refusal).to_have_count(0)
    expect(part(page, "models")).to_have_text(Other.info["voice"])
    ask(page, "one")
    trace = Trace.load(download(page, "saveTrace"))
    used = settings_by_turn(trace.events, trace.meta)[trace.turns().index[0]]
    assert (used["seed"], used["max_new_tokens"], used["voice"]) == (7, 50, Other.info["voice"])
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_the_cards_follow_the_latest_turn_and_buttons_keep_the_focus(talk, hold):
    page = talk(parrot_engine(hold))
    send(page, "word " * 400)
    expect(part(page, "latency")).to_contain_text("ms")
    expect(part(page, "stages")).to_contain_text(STAGE_NAMES["voice"])
    expect(part(page, "stages")).not_to_contain_text(STAGE_NAMES["transcribe"])  # it was typed
    send(page, "HOLD " + "more " * 400)
    expect(part(page, "latency")).to_have_text("–")
    hold.released.set()
    expect(part(page, "latency")).to_contain_text("ms")
    part(page, "stop").press("Enter")
    expect(part(page, "stop")).to_be_disabled()
    expect(part(page, "stop")).to_be_focused()
    part(page, "reset").click()
    expect(part(page, "latency")).to_have_text("–")
    part(page, "saveAudio").click()
    expect(part(page, "message")).to_have_text("Nothing has been said yet.")


def test_uploads_stop_and_whatever_yields_nothing_says_so(talk, tmp_path):
    page = talk(scripted_engine(ev.End("finished")))
    upload(page, tmp_path / "quiet.wav", silence(0.3))
    expect(part(page, "message")).to_have_text("No speech was heard in quiet.wav.")
    page.evaluate("tap.context.suspend()")  # as Safari leaves it
    part(page, "typed").click()
    page.wait_for_function("tap.context.state === 'running'")
    upload(page, tmp_path / "long.wav", tone(60))
    reach(page, "listening")
    part(page, "stop").click()
    reach(page, "muted")
    until(lambda: not bench.Tapped.read(page).speaker[-4000:].any())
    send(page, "hello")
    expect(page.locator(".user, .divider").last).to_have_text("The reply was empty.")
    expect(page.locator(".user:not(.partial)")).to_have_text("hello")


def test_the_page_shows_why_it_waits_and_each_tool_call(talk, tmp_path):
    class Asking(Parrot):
        def reply(self, chat, words):
            if any(message.role == "tool" for message in chat.history):
                yield from (ev.Text("Rain."), ev.End("finished"))
            else:
                call = ev.ToolCall("a", "weather", json.dumps({"city": "Oslo"}))
                yield from (ev.Text("Wait. "), call, ev.End("finished"))

    engine = replace(
        scripted_engine(adapter=Asking), tools=(Tool.of(weather),), capabilities=Capabilities(tools=True)
    )
    page = talk(engine, TurnTaking(min_patience=3, max_patience=3))
    upload(page, tmp_path / "short.wav", tone(0.4))
    expect(part(page, "why")).to_contain_text("Waits for 3.0 s of silence")
    for _ in range(2):
        expect(page.locator(".reply, .call")).to_have_text(
            ["Wait.", 'weather({"city": "Oslo"})→ <b>Rain</b> in Oslo', "Rain."]
        )
        reach(page, "muted")
        expect(part(page, "why")).to_be_empty()
        page.reload()


def test_a_sound_lowers_the_reply_which_goes_on_unless_any_voice_is_to_stop_it(talk, hold, tmp_path):
    class Agreeing(BurstTranscriber):
        def final(self):
            hold.wait()
            yield ev.Transcript("Mm-hmm.", final=True)

    def reach_level(level):
        """Of the speaker's latest sample."""
        page.wait_for_function(f"Math.abs(tap.blocks.at(-1)?.at(-1) - {level}) < 0.001")

    page = talk(replace(parrot_engine(), transcriber=Agreeing), TurnTaking(lead=60))
    send(page, "word " * 400)
    page.wait_for_function("tap.received.length > 100")  # enough to play on while the server is held
    reach_level(0.2)
    upload(page, tmp_path / "sound.wav", tone(0.3, 0.6))
    expect(part(page, "why")).to_have_text("Listening for whether you are interrupting")
    reach_level(0.05)
    hold.released.set()
    expect(part(page, "why")).to_have_text("Talking on through a backchannel: “Mm-hmm.”")
    reach_level(0.2)
    expect(page.locator(".user, .unheard")).to_have_count(1)

    page.get_by_text("Settings", exact=True).click()
    page.get_by_label("A sound over a reply").select_option(label="Stop at any voice")
    apart = silence(TurnTaking().pre_roll)  # or the turn may begin with the end of the backchannel
    upload(page, tmp_path / "sound.wav", np.concatenate([apart, tone(0.3, 0.6)]))
    expect(page.locator(".unheard")).to_contain_text("word")
    expect(page.locator(".user").last).to_have_text("3")


def test_plain_parts_greet_hear_and_answer_and_a_notice_is_shown(talk, speak, tmp_path):
    class Ears:
        rate = 8_000

        def transcribe(self, samples):
            return "Hello."

    class Bot:
        def reply(self, messages):
            yield f"You said: {messages[-1]['content']}"

    class Tone:
        rate = 11_025

        def synthesise(self, text):
            return np.full(self.rate // 4, 0.2, np.float32)

    engine = load_engine(asr=Ears(), llm=Bot(), voice=Tone(), tools=[weather])
    page = talk(engine, settings=Settings(greeting="Welcome."))
    expect(part(page, "models")).to_have_text(re.compile("Ears.*Bot.*Tone"))
    part(page, "start").click()  # the microphone is denied, and the call is open all the same
    expect(page.locator(".reply")).to_have_text("Welcome.")
    reach(page, "muted")
    upload(page, tmp_path / "hello.wav", speak("Hello there."))
    expect(page.locator(".bubble")).to_have_text(["Welcome.", "Hello.", "You said: Hello."])
    expect(page.locator(".divider")).to_contain_text("cannot call tools, so it answers without weather")
    played(page, 0.4)


def test_a_duplex_engine_is_heard_through_the_page(talk, tmp_path):
    page = talk(mirror_engine())
    expect(
        page.locator("[data-id=composer], [data-id=undo], [data-id=save]").locator("visible=true")
    ).to_have_count(0)
    upload(page, tmp_path / "tone.wav", tone(1))
    reach(page, "listening")
    until(lambda: len(bench.audible(bench.Tapped.read(page).received.samples)) > 40_000)
    tapped = played(page, 1)
    heard = bench.audible(tapped.received.samples)
    assert np.abs(np.fft.rfft(heard)).argmax() * tapped.rate / len(heard) == pytest.approx(220, abs=2)
    part(page, "reset").click()
    expect(part(page, "message")).to_have_count(0)


def test_an_error_stays_through_a_notice_of_lag_until_the_user_acts(talk, hold):
    send(page := talk(parrot_engine(hold)), "HOLD " * 400)
    until(hold.reached.is_set)
    part(page, "start").click()
    expect(part(page, "message")).to_contain_text("microphone is blocked")
    frames = page.evaluate("tap.sent.length")
    page.wait_for_function(f"tap.sent.length > {frames} + 30")  # a second, for which the server is behind
    hold.released.set()
    reach(page, "speaking")
    expect(part(page, "message")).to_contain_text("microphone is blocked")
    part(page, "stop").click()
    expect(page.locator("[data-tone=error]:visible")).to_have_count(0)


def test_a_setting_holds_from_the_next_reply_and_cuts_none_short(talk):
    class Telling(Parrot):
        def reply(self, chat, words):
            return super().reply(chat, f"{chat.settings.sampling.temperature}/{len(chat.history)} {words}")

    page = talk(scripted_engine(adapter=Telling), settings=Settings().updated({"temperature": 0.5}))
    page.get_by_text("Settings", exact=True).click()
    send(page, "word " * 400)
    reach(page, "speaking")
    page.get_by_label("Temperature").fill("1.5")
    page.get_by_label("A sound over a reply").select_option("stop")
    page.locator("[data-id=settings] [name=voice]").select_option(Other.info["voice"])
    expect(part(page, "loading")).to_have_count(0)
    said = len(page.locator(".reply").text_content())
    until(lambda: len(page.locator(".reply").text_content()) > said or page.locator(".unheard").count())
    expect(page.locator(".unheard")).to_have_count(0)
    send(page, "two")
    expect(page.locator(".reply").last).to_have_text("1.5/2 two")
    reach(page, "muted")
    page.get_by_label("Keep history").uncheck()
    send(page, "three")
    expect(page.locator(".reply").last).to_have_text("1.5/0 three")
