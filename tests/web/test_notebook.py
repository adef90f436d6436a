"""The widget and the server in real JupyterLab, under a base URL."""

import re
from pathlib import Path

import numpy as np
import pytest
from browser import Tapped, audible

from tests.fakes import RATE, silence, tone, until
from tests.test_docs import ROOT, blocks
from tests.web.browsing import ask, download, expect, launch, part, reach, send, upload
from tests.web.fakes import free_port
from toolkit import Settings, Snapshot, save_audio
from toolkit.generation.chat import Chat
from toolkit.generation.message import Message

pytest.importorskip("jupyterlab")
from lab import READY, open_lab, run_cell

IMPORTS = f"""import sys; sys.path.insert(0, {str(ROOT)!r})
import gc, pathlib, threading, time, toolkit
from tests.web.fakes import parrot_engine
from tests.fakes import fake_engine
from toolkit import Server, StreamingSession, TalkWidget, TurnTaking, plots
"""
COUNT = """gc.collect()
sessions = sum(type(thing) is StreamingSession for thing in gc.get_objects())
f"{sessions} sessions, {sum(thread.name == 'widget' for thread in threading.enumerate())} widgets\""""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with open_lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture(scope="module")
def microphone(tmp_path_factory):
    return tmp_path_factory.mktemp("microphone") / "microphone.wav"  # read anew whenever it is opened


@pytest.fixture(scope="module")
def window(playwright, microphone):
    with launch(playwright, microphone) as browser:
        yield browser.new_context(viewport={"width": 1200, "height": 1400})


@pytest.fixture
def notebook(lab, visit, request):
    def open_notebook(*cells):
        page = visit(lab.notebook(request.node.name, IMPORTS + cells[0], *cells[1:]))
        page.wait_for_function(READY)
        return page

    return open_notebook


def run(page, index):
    """Returns the cell's output, once it has run."""
    cell = page.locator(".jp-CodeCell").nth(index)
    before = cell.locator(".jp-InputPrompt").text_content()
    page.evaluate(run_cell(index))
    expect(cell.locator(".jp-InputPrompt")).to_have_text(re.compile(rf"^(?!{re.escape(before)})\[\d+\]:"))
    assert not cell.locator("[data-mime-type='application/vnd.jupyter.stderr']").all_text_contents()
    return cell.locator(".jp-OutputArea")


def test_a_spoken_turn_a_barge_in_the_trace_in_the_next_cell_and_the_cell_again(
    lab, notebook, microphone, speak
):
    page = notebook(
        "talk = TalkWidget(fake_engine('word ' * 400), turn_taking=TurnTaking(min_patience=1))\ntalk",
        "print(talk.trace.turns().interrupted.tolist())\nplots.timeline(talk.trace)",
        COUNT,
        "talk.close()\nlen(talk.trace.turns())",
    )
    sockets = []
    page.on("websocket", lambda socket: sockets.append(socket.url))
    save_audio(microphone, np.pad(speak("One two three."), RATE // 2), RATE)
    run(page, 0)
    part(page, "start").click()
    expect(page.locator(".user").first).to_be_visible()
    until(lambda: len(audible(Tapped.read(page).speaker)) > 40_000)
    expect(part(page, "latency")).to_contain_text("ms")
    part(page, "start").click()
    part(page, "start").click()
    expect(page.locator(".reply .unheard").first).to_contain_text("word")
    expect(page.locator(".reply").nth(1)).to_be_visible()
    part(page, "start").click()
    part(page, "stop").click()
    reach(page, "muted")

    plotted = run(page, 1)
    expect(plotted).to_contain_text("[True, True")
    expect(plotted.locator("img")).to_have_count(1)
    expect(run(page, 2)).to_contain_text("1 sessions, 1 widgets")
    part(page, "start").click()
    reach(page, "speaking")
    run(page, 0)
    expect(part(page, "state")).to_have_text("Not connected")
    expect(run(page, 2)).to_contain_text("0 sessions, 1 widgets")
    assert page.evaluate("tap.context.state") == "closed"  # and the microphone with it
    send(page, "again")
    reach(page, "speaking")
    expect(run(page, 3)).to_contain_text("1")
    expect(part(page, "stage")).to_have_count(0)
    expect(run(page, 2)).to_contain_text("0 sessions, 0 widgets")
    assert all(url.startswith(f"ws{lab.root[4:]}") for url in sockets)


def test_without_a_microphone_and_beside_a_running_cell_it_types_plays_saves_and_opens(
    lab, notebook, tmp_path
):
    page = notebook("TalkWidget(parrot_engine())", "while not pathlib.Path('go').exists(): time.sleep(0.05)")
    run(page, 0)
    page.evaluate(
        """() => {  // as in an editor's frame that is not allowed the microphone
            const denial = new DOMException("", "NotAllowedError");
            navigator.mediaDevices.getUserMedia = () => Promise.reject(denial);
            document.featurePolicy.allowsFeature = () => false;
        }"""
    )
    part(page, "start").click()
    expect(part(page, "message")).to_contain_text("does not allow the microphone. You can still type")
    part(page, "typed").press_sequentially(
        "add a bad dd\n"
    )  # JupyterLab has a command for each of these keys
    expect(page.locator(".reply")).to_have_text("add a bad dd")
    expect(page.locator(".jp-Cell")).to_have_count(2)
    reach(page, "muted")

    page.evaluate(run_cell(1))
    upload(page, tmp_path / "tone.wav", tone(0.4))
    expect(page.locator(".held")).to_contain_text("a running cell holds up the audio")
    Path(lab.folder, "go").touch()
    expect(page.locator(".reply").last).to_have_text("4")
    expect(page.locator(".held")).to_be_hidden()
    assert len(Snapshot.load(download(page, "save")).chat.history) == 4

    spoken = Message("user", "long", audio=silence(200))  # more than Jupyter takes in one message
    Snapshot(Chat(Settings(), (spoken, Message("assistant", "ago"))), 0, RATE).save(tmp_path / "long")
    page.locator("[data-id=saved]").set_input_files(tmp_path / "long")
    expect(page.locator(".bubble")).to_have_text(["long", "ago"])

    with page.expect_response(lambda response: response.request.method == "PUT" and ".ipynb" in response.url):
        part(page, "typed").press("Control+s")
    page.reload()
    ask(page, "still here")
    expect(page.locator(".bubble")).to_have_text(["long", "ago", "still here", "still here"])


def test_the_server_and_the_manuals_page_run_twice_and_work_through_jupyter_server_proxy(
    lab, notebook, visit
):
    (example,) = (code for _, code in blocks(ROOT / "docs" / "demo.md") if "ratings.jsonl" in code)
    port = free_port()
    serving = f"server = Server(parrot_engine(), toolkit.ServerOptions(port={port}))"
    own = example.replace("launch()", f"launch(server_port={free_port()}, inline=False)")
    page = notebook(
        serving,
        serving,
        f"toolkit.load_engine = parrot_engine\n{own}",
        "Server(None, toolkit.ServerOptions(port=0), page=False)\n"
        "f\"{sum(thread.name == 'server' for thread in threading.enumerate())} servers\"",
    )
    for index in (0, 0, 1, 2, 2, 3):
        run(page, index)
    expect(run(page, 3)).to_contain_text("2 servers")
    ask(tab := visit(f"{lab.root}proxy/{port}/"), "one")
    assert Snapshot.load(download(tab, "save")).chat.history
