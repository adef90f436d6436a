"""The widgets and the server in real JupyterLab, under a base URL. These tests share one notebook."""

import re

import numpy as np
import pytest
from browser import SOUNDED, TAP

from tests.analysis.scripted import HOSTILE
from tests.fakes import RATE, TIMEOUT, silence, tone
from tests.test_docs import ROOT, blocks
from tests.web.browsing import ask, download, expect, launch, part, reach, send, upload
from toolkit import Message, Settings, Snapshot, save_audio
from toolkit.generation.chat import Chat

pytest.importorskip("jupyterlab")
from lab import READY, open_lab, run_cell

(EXAMPLE,) = (code for _, code in blocks(ROOT / "docs" / "demo.md") if "ratings.jsonl" in code)
SERVE = "server = Server(parrot_engine(), ServerOptions(port=port))"
CELLS = {
    "imports": f"""import gc, pathlib, sys, threading, time, toolkit
sys.path.insert(0, {str(ROOT)!r})
from tests.fakes import fake_engine
from tests.web.fakes import free_port, parrot_engine
from toolkit import Server, ServerOptions, StreamingSession, TalkWidget, TurnTaking, plots
port, own_port, toolkit.load_engine = free_port(), free_port(), parrot_engine""",
    "talk": "talk = TalkWidget(fake_engine('word ' * 400), turn_taking=TurnTaking(1, 1))\ntalk",
    "parrot": "(talk := TalkWidget(parrot_engine()))",
    "plot": "print(talk.trace.turns().interrupted.tolist())\nplots.waterfall(talk.trace)",
    "close": "talk.close()\ntalk.trace.turns().transcript.tolist()",
    "busy": "while not pathlib.Path('go').exists(): time.sleep(0.05)",
    "count": """gc.collect()
sessions = sum(type(thing) is StreamingSession for thing in gc.get_objects())
threads = [thread.name for thread in threading.enumerate()]
f"{sessions} sessions, {threads.count('widget')} widgets, {threads.count('server')} servers\"""",
    "serve": SERVE,
    "serve there too": f"{SERVE}\nport",
    "serve anywhere": "other = Server(None, ServerOptions(port=0), page=False)",
    "own page": EXAMPLE.replace("launch()", "launch(server_port=own_port, inline=False)"),
    "timeline": """from tests.analysis.scripted import HOSTILE, hands_free_turn
(timeline := toolkit.TimelineWidget(hands_free_turn(reply=f"It{HOSTILE}"), span=(-1, 2)))""",
    "span": "[round(time, 1) for time in map(float, timeline.span)]",
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with open_lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture(scope="module")
def window(playwright, lab, speak):
    """The question is spoken each time that a page opens the microphone."""
    save_audio(microphone := lab.folder / "microphone.wav", np.pad(speak("One two three."), RATE // 2), RATE)
    with launch(playwright, microphone) as browser:
        yield browser.new_context(viewport={"width": 1000, "height": 2400})


@pytest.fixture(scope="module")
def page(lab, window):
    """Checks afterwards that it raised nothing, and used no port but Jupyter's."""
    page, used, problems = window.new_page(), [], []
    page.set_default_timeout(1000 * TIMEOUT)
    page.on("pageerror", problems.append)
    for kind in ("request", "websocket"):
        page.on(kind, lambda asked: used.append(asked.url))
    page.add_init_script(path=TAP)
    page.goto(lab.notebook("talk", *CELLS.values()))
    page.wait_for_function(READY)
    run(page, "imports")
    yield page
    own = (lab.root, lab.root.replace("http", "ws"), "blob:", "data:")
    assert not problems and not [url for url in used if not url.startswith(own)]


def run(page, name):
    """Returns the cell's output, once it has run without an error or a warning."""
    cell = page.locator(f".jp-CodeCell[data-windowed-list-index='{list(CELLS).index(name)}']")
    before = cell.locator(".jp-InputPrompt").text_content()
    page.evaluate(run_cell(list(CELLS).index(name)))
    expect(cell.locator(".jp-InputPrompt")).to_have_text(re.compile(rf"^(?!{re.escape(before)})\[\d+\]:"))
    assert not cell.locator("[data-mime-type='application/vnd.jupyter.stderr']").all_text_contents()
    return cell.locator(".jp-OutputArea")


def test_a_spoken_turn_a_barge_in_the_trace_in_the_next_cell_and_the_cell_again(page):
    run(page, "talk")
    part(page, "start").click()
    page.wait_for_function(SOUNDED)
    expect(part(page, "latency")).to_contain_text("ms")
    part(page, "start").click()
    part(page, "start").click()
    expect(page.locator(".reply .unheard").first).to_contain_text("word")
    expect(page.locator(".reply").nth(1)).to_be_visible()
    part(page, "start").click()
    part(page, "stop").click()
    reach(page, "muted")

    plotted = run(page, "plot")
    expect(plotted).to_contain_text("[True, True")
    expect(plotted.locator("img")).to_have_count(1)
    expect(run(page, "count")).to_contain_text("1 sessions, 1 widgets")
    run(page, "talk")
    expect(part(page, "state")).to_have_text("Not connected")
    expect(run(page, "count")).to_contain_text("0 sessions, 1 widgets")
    assert page.evaluate("tap.context.state") == "closed"
    send(page, "again")
    reach(page, "speaking")
    expect(run(page, "close")).to_contain_text("['again']")
    expect(part(page, "stage")).to_have_count(0)
    expect(run(page, "count")).to_contain_text("0 sessions, 0 widgets")


def test_the_stream_of_audio_does_not_make_the_kernel_busy_but_a_cell_does(page):
    run(page, "parrot")
    page.evaluate(
        """() => {
            window.states = [];
            const { sessionContext } = jupyterapp.shell.currentWidget;
            sessionContext.statusChanged.connect((_, state) => states.push(state));
        }"""
    )
    ask(page, "one")
    page.evaluate("states.length = 0")
    part(page, "start").click()
    expect(page.locator(".reply").nth(1)).to_be_visible()
    assert "busy" not in page.evaluate("states")
    run(page, "close")
    assert "busy" in page.evaluate("states")


def test_without_a_microphone_and_beside_a_running_cell_it_types_plays_saves_and_opens(page, lab, tmp_path):
    run(page, "parrot")
    page.evaluate(
        """() => {  // as in an editor's frame that is not allowed the microphone
            const denial = new DOMException("", "NotAllowedError");
            navigator.mediaDevices.getUserMedia = () => Promise.reject(denial);
            document.featurePolicy.allowsFeature = () => false;
        }"""
    )
    part(page, "start").click()
    expect(part(page, "message")).to_contain_text("does not allow the microphone. You can still type")
    part(page, "typed").press_sequentially("dad\n")  # JupyterLab has a command for each of these keys
    expect(page.locator(".reply")).to_have_text("dad")
    expect(page.locator(".jp-Cell")).to_have_count(len(CELLS))
    reach(page, "muted")

    page.evaluate(run_cell(list(CELLS).index("busy")))
    upload(page, tmp_path / "tone.wav", tone(0.4))
    expect(page.locator(".held")).to_contain_text("a running cell holds up the audio")
    (lab.folder / "go").touch()
    expect(page.locator(".reply").last).to_have_text("4")
    expect(page.locator(".held")).to_be_hidden()
    assert len(Snapshot.load(download(page, "save")).chat.history) == 4

    spoken = Message("user", "long", audio=silence(170))  # more than Jupyter takes in one message
    Snapshot(Chat(Settings(), (spoken, Message("assistant", "ago"))), 0, RATE).save(tmp_path / "long")
    page.locator("[data-id=saved]").set_input_files(tmp_path / "long")
    expect(page.locator(".bubble")).to_have_text(["long", "ago"])

    with page.expect_response(lambda response: response.request.method == "PUT" and ".ipynb" in response.url):
        part(page, "typed").press("Control+s")
    page.reload()
    ask(page, "here")
    expect(page.locator(".bubble")).to_have_text(["long", "ago", "here", "here"])
    run(page, "close")


def test_the_server_and_the_manuals_page_run_twice_and_work_through_jupyter_server_proxy(page, lab, visit):
    for name in ("serve", "serve anywhere", "own page") * 2:
        run(page, name)
    port = run(page, "serve there too").locator(".jp-OutputArea-output").text_content().strip()
    expect(run(page, "count")).to_contain_text("2 servers")
    ask(tab := visit(f"{lab.root}proxy/{port}/"), "one")
    assert Snapshot.load(download(tab, "save")).chat.history


def test_the_timeline_is_pointed_at_played_and_zoomed(page):
    shown = run(page, "timeline")
    axes, audio = shown.locator(".axes"), shown.locator("audio")
    shown.locator("img").scroll_into_view_if_needed()

    def point(seconds):  # at the lane of tokens
        size = axes.bounding_box()
        axes.hover(position={"x": size["width"] * (seconds + 1) / 3, "y": size["height"] * 0.53})

    point(0.28)
    expect(shown.locator(".note")).to_have_text(
        f"Token “{HOSTILE}” 0.250 to 0.300 s (50 ms) Cache: 22 tokens"
    )
    page.mouse.down()
    page.mouse.up()
    assert audio.evaluate("audio => audio.currentTime") == pytest.approx(1.28, abs=0.01)
    audio.evaluate("audio => audio.play()")
    expect(shown.locator(".cursor")).to_have_attribute("style", re.compile(r"left: (99\.\d+|100)%"))
    page.mouse.down()
    point(1.1)
    page.mouse.up()
    expect(audio).not_to_have_js_property("ended", True)
    shown.get_by_text("Zoom out").click()
    expect(shown.get_by_role("status")).to_contain_text("Drag to zoom")
    expect(run(page, "span")).to_contain_text("[-0.1, 1.5]")
