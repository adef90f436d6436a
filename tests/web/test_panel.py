"""The Talk panel on a page of the user's own."""

import json
from dataclasses import replace
from pathlib import Path

import gradio as gr
import pytest

from tests.fakes import RATE, WordVoice, until
from tests.test_docs import ROOT, blocks
from tests.web.browsing import expect, part, reach, send
from tests.web.fakes import Caller, parrot_engine
from toolkit.errors import InputError
from toolkit.models.options import EngineOptions
from toolkit.web.options import ServerOptions
from toolkit.web.panel import TalkPanel
from toolkit.web.protocols.channel import Hangup


class Drawl(WordVoice):
    """Says each word `times` times as slowly."""

    def __init__(self, times=1):
        self.codec = type(self.codec)()
        self.codec.hop *= times


def test_the_manuals_page_sets_the_speed_and_logs_ratings(visit, tmp_path, monkeypatch, caplog):
    options = EngineOptions(voice="en_US-john-medium", warm=False)
    (example,) = (code for _, code in blocks(ROOT / "docs" / "demo.md") if "TalkPanel" in code)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("toolkit.load_engine", lambda: replace(parrot_engine(), options=options))
    exec(example, names := {})
    with names["server"] as server:
        page = visit(server.url)
        for count, (speed, text) in enumerate(
            (("0.7", "Is that far away?"), ("1.6", "Is this far away?")), 1
        ):
            page.get_by_label("number input for Speed").fill(speed)
            send(page, text)
            expect(page.get_by_label("Last reply")).to_have_value(f"{text} ")
            page.get_by_role("button", name="👍").click()
            until(lambda: Path("ratings.jsonl").exists() and len(ratings()) == count)  # noqa: B023
            expect(page.locator(".user")).to_have_count(count)
    slow, fast = ratings()
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
    assert slow["question"] == "Is that far away?" and slow["latency_ms"] > 0
    assert (slow["speed"], fast["speed"]) == (0.7, 1.6)
    assert slow["seconds"] > 1.3 * fast["seconds"]


def ratings():
    return [json.loads(line) for line in Path("ratings.jsonl").read_text().splitlines()]


def test_a_component_sets_a_setting_and_each_turn_reaches_python(visit):
    turns = []
    with gr.Blocks(analytics_enabled=False) as own:
        talk = TalkPanel(parrot_engine())
        talk.control("seed", seed := gr.Number(5, label="My seed"))
        talk.on_turn(lambda turn, seed: turns.append((turn, seed)), seed)
    with talk.serve(ServerOptions(port=0)) as server:
        send(page := visit(server.url), "word " * 400)
        expect(part(page, "latency")).to_contain_text("ms")
        part(page, "stop").click()
        until(lambda: turns)
        page.get_by_label("My seed").fill("-1")
        expect(part(page, "message")).to_contain_text("“Seed” must be a whole number")
        page.get_by_label("My seed").fill("6")
        send(page, "two words")
        until(lambda: len(turns) == 2)
        send(page, "more " * 400)
        reach(page, "speaking")
        for line in list(server.connections._channels):
            line.end(Hangup("time_limit", "time is up"))
        until(lambda: len(turns) == 3)
    (first, _), (second, given), (cut, _) = turns
    assert cut.transcript.startswith("more") and cut.figures.unheard
    assert first.settings["seed"] == 5 and first.figures.unheard and own.is_running
    assert (second.transcript, second.reply.strip(), second.settings["seed"], given) == (
        *["two words"] * 2,
        6,
        6,
    )
    assert second.user_audio is None and (second.audio[0], len(second.audio[1])) == (RATE, RATE)


def test_a_caller_sets_only_the_pages_part_options_within_their_controls():
    options = EngineOptions(voice=f"{__name__}:Drawl", warm=False)
    with gr.Blocks(analytics_enabled=False):
        talk = TalkPanel(replace(parrot_engine(), options=options))
        talk.control("voice.times", gr.Slider(1, 3, 1, step=1, label="Drawl"))
        for name, component in (("voice.name", gr.Textbox()), ("temprature", gr.Number())):
            with pytest.raises(InputError, match=r"could name code|did you mean temperature"):
                talk.control(name, component)
    with talk.serve(ServerOptions(port=0)) as server:
        with Caller(server, **{"voice.times": 3, "voice.other": 1}) as slow, Caller(server) as plain:
            assert slow.ask("word") == plain.ask("word") and len(slow.audio) == 3 * len(plain.audio)
        for value in ("4", '"os:getcwd"', "NaN", "[2]"):
            with Caller(server, **{"voice.times": value}) as caller:
                assert caller.first["text"].startswith("Drawl cannot be")
