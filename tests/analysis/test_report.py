import io

import pytest
from chromium import find_chromium
from playwright.sync_api import sync_playwright

from tests.analysis.scripted import HOSTILE, at, eventful_turn, hands_free_turn, many_turns
from tests.fakes import fake_engine
from toolkit import StreamingSession
from toolkit import events as ev
from toolkit.analysis.display import player
from toolkit.analysis.report import of_traces, render_report
from toolkit.analysis.results import Results
from toolkit.analysis.trace import Trace
from toolkit.errors import InputError

SECONDS = "async a => (await new AudioContext().decodeAudioData(Uint8Array.from(atob(a.src.split(',')[1]), \
c => c.charCodeAt(0)).buffer)).duration"


@pytest.fixture(scope="module")
def page():
    if not (chromium := find_chromium()):
        pytest.skip("no Chromium on PATH or in TOOLKIT_CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page()


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr("toolkit.analysis.report.picture", lambda *_, **__: "")


def hostile_trace():
    events = [*hands_free_turn(HOSTILE, HOSTILE), at(4, ev.Notice(HOSTILE))]
    return Trace(events, {HOSTILE: {"system": HOSTILE + "\ud800"}})


def hostile_results():
    rows = [
        {"setup": f"{HOSTILE}{n}", "values": {"system": n}, "clip": f"c{clip}", "repeat": 0}
        | {"latency_ms": 300 + 200 * n + clip, "word_error": 0.2 - 0.1 * n, "words": 5}
        for n in (0, 1)
        for clip in range(6)
    ]
    return Results([*rows, {**rows[0], "clip": HOSTILE, "error": HOSTILE, "latency_ms": None}])


def test_a_report_needs_nothing_else_and_keeps_text_as_text(page, tmp_path):
    path, requests = tmp_path / "report.html", []
    path.write_text(render_report({HOSTILE: hostile_trace(), "sweep": hostile_results()}, HOSTILE), "utf-8")
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert (page.locator("script, [onerror]").count(), page.title()) == (0, HOSTILE)
    assert page.locator(".sides p").all_inner_texts() == [f"User: {HOSTILE}", f"Reply: {HOSTILE}"]
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 8
    lengths = [audio.evaluate(SECONDS) for audio in page.locator("audio").all()]
    assert lengths == pytest.approx([2.6, 1], abs=0.1)
    cells = page.locator("td").all_inner_texts()
    assert {"550", "+200\u00a0[+200,\u00a0+200]*"} <= set(cells)
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.reload()
    assert page.evaluate("Math.max(...[...document.images].map(image => image.naturalWidth))") < 2 * 360
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(26, 26, 26)"


def test_jupyters_display_keeps_text_as_text(page):
    page.goto("about:blank")
    page.set_content(hostile_trace()._repr_html_() + player([0.0], 16_000, HOSTILE)._repr_html_())
    assert page.locator("script, img").count() == 0
    assert page.locator(".mathjax_ignore td").nth(1).inner_text() == HOSTILE


def test_a_long_trace_shows_its_last_and_slowest_turns_and_says_so(monkeypatch, no_pictures):
    monkeypatch.setattr(of_traces, "MAX_TIMELINES", 1)
    monkeypatch.setattr(of_traces, "MAX_PLAYED_TURNS", 2)
    events = [e for e in many_turns(5) if (e.turn, e.kind) != (3, "speech")]
    events = [at(e.time + 1, e, turn=2) if (e.turn, e.kind) == (2, "release") else e for e in events]
    html = render_report(Trace(events))
    assert [turn for turn in range(1, 6) if f"<h3>Turn {turn}</h3>" in html] == [2, 5]
    assert "Of 5, with a timeline: 1;" in html


def test_empty_subjects_give_a_report_and_others_an_error():
    assert "This trace has no turns" in render_report(Trace())
    assert "All traces" in render_report([Trace(), Trace(), Results()])
    for wrong in ([], "run.jsonl", None):
        with pytest.raises(InputError, match="needs traces or results"):
            render_report(wrong)


def rows(page, trace, heading):
    page.set_content(render_report(trace))
    table = page.locator(f"h3:text-is('{heading}') + div tr")
    return [row.split("\t") for row in table.all_inner_texts()[1:]]


def test_each_turn_has_the_settings_that_it_used_and_says_if_it_was_dropped(page, no_pictures):
    session = StreamingSession(fake_engine())
    trace = Trace.record(session)
    list(session.generate("one"))
    session.reset()
    session.configure(session.settings.updated({"temperature": 0.5}))
    session.emit(ev.VoiceChange('{"voice": "john"}'))
    for text in ("two", "three"):
        list(session.generate(text))
    session.undo()
    session.begin_turn()  # its number is never used
    session.begin_turn()
    list(session.generate("four"))
    session.configure(session.settings.updated({"temperature": 0.9}))
    assert [row[0] for row in rows(page, trace, "Turns")] == ["1 (reset)", "2", "3 (undone)", "4"]
    first, later = rows(page, trace, "Settings used")
    assert (first[2], later) == ("temperature = 0.0", ["2–4", "john", "temperature = 0.5"])
    assert not page.locator(".warning").count()


def test_decisions_and_tool_calls_are_listed(page, no_pictures):
    assert rows(page, Trace(eventful_turn()), "Tool calls") == [["1", "colour", '{"of": "it"}', "red", "150"]]
    assert page.get_by_role("cell", name="backchannel “mm-hmm” after 300 ms").count() == 1


def test_a_plot_with_nothing_to_show_is_left_out(no_pictures):
    html = render_report(
        Trace([event for event in hands_free_turn() if event.kind not in ("token", "cache")])
    )
    assert "<h3>Playback" in html and "<h3>Token gaps" not in html and "<h3>KV cache" not in html


def test_a_trace_that_was_cut_off_says_so(tmp_path, no_pictures):
    Trace(hands_free_turn()).save(tmp_path / "t.jsonl", audio=False)
    lines = (tmp_path / "t.jsonl").read_bytes().splitlines(keepends=True)
    for kept, words in (
        (b"".join(lines)[:-9], "middle of line 36"),
        (b"".join(lines[:-2]), "before turn 1 ends"),
    ):
        assert words in render_report(Trace.load(io.BytesIO(kept)))
