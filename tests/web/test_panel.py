"""The Talk panel on a page of the user's own."""

import json
import socket
import threading
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import gradio as gr
import pytest
import uvicorn
from browser import Tapped
from fastapi import FastAPI

from tests.fakes import RATE, WordVoice, until
from tests.test_docs import ROOT, blocks
from tests.web.browsing import ask, download, expect, part, reach, send
from tests.web.fakes import Caller, free_port, parrot_engine
from toolkit import load_audio
from toolkit.errors import InputError, StateError
from toolkit.models.options import EngineOptions
from toolkit.web.options import ServerOptions
from toolkit.web.page import _theme
from toolkit.web.panel import TalkPanel
from toolkit.web.protocols.channel import Hangup


class Drawl(WordVoice):
    """Says each word `times` times as slowly, or `speed` times as fast."""

    def __init__(self, times=1, speed=1.0):
        self.codec = type(self.codec)()
        self.codec.hop = round(self.codec.hop * times / speed)


def test_the_manuals_page_rates_the_turn_on_the_screen_and_keeps_its_speed(
    visit, tmp_path, monkeypatch, recwarn
):
    options = EngineOptions(voice=f"{__name__}:Drawl", warm=False)
    (example,) = (code for _, code in blocks(ROOT / "docs" / "demo.md") if "ratings.jsonl" in code)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRADIO_SSR_MODE", "true")  # as on a Space
    monkeypatch.setattr("toolkit.load_engine", lambda: replace(parrot_engine(), options=options))
    exec(example, names := {"__name__": "page"})
    (log := Path("ratings.jsonl")).touch()

    def rate():
        before = log.read_text()
        page.get_by_role("button", name="👍").click()
        return json.loads(until(lambda: log.read_text().removeprefix(before)))

    with closing(names["demo"]) as demo:
        _, url, _ = demo.launch(server_port=free_port(), prevent_thread_lock=True)
        page, started = visit(url), datetime.now(UTC)
        sockets = []
        page.on("websocket", lambda socket: sockets.append(socket))
        speed = page.get_by_label("number input for Speed")
        page.get_by_role("button", name="👍").click()
        expect(page.get_by_text("There is no reply yet")).to_be_visible()
        speed.fill("")
        expect(part(page, "message")).to_contain_text("Speed cannot be empty")
        speed.fill("2")
        ask(page, "one")
        tapped = Tapped.read(page)
        assert tapped.received.ends[-1] / tapped.rate == pytest.approx(0.25, abs=0.01)
        send(page, "two " * 400)
        reach(page, "speaking")
        during = rate()
        expect(page.get_by_text("Your rating is saved.")).to_be_visible()
        speed.fill("")
        expect(part(page, "message")).to_have_text("Speed cannot be empty. The last good value holds.")
        part(page, "undo").click()
        expect(page.locator(".user")).to_have_text(["one"])
        assert len(sockets) == 1
        undone = rate()
        page.reload()
        expect(speed).to_have_value("2")
        reloaded = rate()
        ask(page, "three")
        rows = [during, undone, reloaded, rate()]
    assert [row["question"].split()[0] for row in rows] == ["two", "one", "one", "three"]
    assert undone["id"] == reloaded["id"] and len({row["id"] for row in rows}) == 3
    times = [datetime.fromisoformat(row["time"]) for row in (undone, during, rows[-1])]
    assert started < times[0] < times[1] < times[2] < datetime.now(UTC)
    assert all(row["speed"] == 2 and row["latency_ms"] > 0 for row in rows)
    assert not [warning for warning in recwarn if "output values" in str(warning.message)]


def test_a_mounted_page_works_behind_gradios_login_which_guards_its_sockets(visit, http):
    with gr.Blocks(analytics_enabled=False) as demo:
        TalkPanel(parrot_engine())
    app = gr.mount_gradio_app(FastAPI(), demo, "/lab/speech", auth=("ada", "sesame"), theme=_theme())
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
        (serving := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        try:
            page = visit(url := f"http://127.0.0.1:{listener.getsockname()[1]}/lab/speech/")
            page.get_by_label("username").fill("ada")
            page.get_by_label("password").fill("sesame")
            with page.expect_request("**/component_server/") as located, page.expect_websocket() as opened:
                page.get_by_role("button", name="Login").click()
                ask(page, "one")
            assert len(load_audio(download(page, "saveAudio"))) > RATE // 2
            secret = opened.value.url.split("/")[5]
            assert http.post(located.value.url, json=located.value.post_data_json).status_code == 401
            assert secret not in http.get(url).text + page.request.get(f"{url}config").text()
            assert http.get(f"{url}api/info").status_code == 404
        finally:
            server.should_exit = True
            serving.join()  # before its socket is closed


def test_an_option_that_only_our_own_server_obeys_is_refused():
    with gr.Blocks(analytics_enabled=False), pytest.raises(InputError, match="token has no effect"):
        TalkPanel(parrot_engine(), options=ServerOptions(token="sesame"))
    with pytest.raises(StateError, match="inside"):
        TalkPanel(parrot_engine())


def test_a_component_sets_a_setting_and_each_turn_reaches_python(visit, caplog):
    turns = []
    with gr.Blocks(analytics_enabled=False):
        talk = TalkPanel(parrot_engine())
        talk.control("seed", seed := gr.Number(5, label="My seed"))
        gr.State()  # for which Gradio keeps a stream open, that must not hold up the end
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
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
    (first, _), (second, given), (cut, _) = turns
    assert cut.transcript.startswith("more") and cut.figures.unheard
    assert first.settings["seed"] == 5 and first.figures.unheard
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
