import pytest
from chromium import find_chromium
from playwright.sync_api import sync_playwright

from tests.analysis.scripted import HOSTILE, at, hands_free_turn, many_turns
from toolkit import events as ev
from toolkit.analysis import report
from toolkit.analysis.display import player
from toolkit.analysis.report import render_report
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
    assert {"550", "200\u00a0[200,\u00a0200]"} <= set(cells)


def test_jupyters_display_keeps_text_as_text(page):
    page.goto("about:blank")
    page.set_content(hostile_trace()._repr_html_() + player([0.0], 16_000, HOSTILE)._repr_html_())
    assert page.locator("script, img").count() == 0
    assert page.locator(".mathjax_ignore td").nth(1).inner_text() == HOSTILE


def test_a_long_trace_shows_its_last_and_slowest_turns_and_says_so(monkeypatch):
    monkeypatch.setattr(report, "MAX_TIMELINES", 1)
    monkeypatch.setattr(report, "MAX_PLAYED_TURNS", 2)
    events = [e for e in many_turns(5) if (e.turn, e.kind) != (3, "speech")]
    events = [at(e.time + 1, e, turn=2) if (e.turn, e.kind) == (2, "release") else e for e in events]
    html = render_report(Trace(events))
    assert [turn for turn in range(1, 6) if f"<h3>Turn {turn}</h3>" in html] == [2, 5]
    assert "1 of 5 turns have a timeline" in html


def test_empty_subjects_give_a_report_and_others_an_error():
    assert "All traces" in render_report([Trace(), Trace(), Results()])
    for wrong in ([], "run.jsonl", None):
        with pytest.raises(InputError, match="needs traces or results"):
            render_report(wrong)
