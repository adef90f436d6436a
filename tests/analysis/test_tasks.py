"""Expected calls, typed turns and the figures of a task."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from tests.analysis.agents import CALL, agent, manifest, typed
from tests.analysis.benches import stop_time
from tests.analysis.scripted import HOSTILE
from tests.fakes import RATE, fake_engine, tone
from toolkit import (
    BenchOptions,
    Conditions,
    GateError,
    Gates,
    Settings,
    ToolkitError,
    bench,
    load_results,
    read_manifest,
    render_report,
    save_audio,
    sweep,
)
from toolkit.analysis import booking
from toolkit.analysis.bench.tasks import calls_match, check_expected
from toolkit.analysis.results import views
from toolkit.models.llm.loading import load_tools


@pytest.fixture(autouse=True)
def _still(monkeypatch):
    stop_time(monkeypatch)


def calls(*days, **more):
    return [{"name": "reserve", "arguments": {"day": day}, **more} for day in days]


ANY = [{"name": "reserve"}]


@pytest.mark.parametrize(
    ("expected", "made", "right"),
    [
        ([], [], True),
        ([], calls("a"), False),
        (calls("a"), [], False),
        (calls("a"), calls("a", "b"), False),
        (calls("a"), calls("a", "a"), False),
        (calls("a", "a"), calls("a"), False),
        (calls("a", "a"), calls("a", "b"), False),
        (calls("a", "b"), calls("b", "a"), True),
        (ANY + calls("a"), calls("a", "b"), True),  # the first must leave the first call to the second
        (ANY, [{"name": "cancel", "arguments": {}}], False),
        (ANY, [{"name": "reserve", "arguments": '{"day": '}], False),
        (calls("a"), [{"name": "reserve", "arguments": {}}], False),
        (calls("a") + calls("b", optional=True), calls("b", "a", "b"), True),
        (calls("a") + calls("b", optional=True), calls("b"), False),
        (calls("b", optional=True), calls("c"), False),
        (calls("b", optional=True), [], True),
    ],
)
def test_each_expected_call_needs_one_of_its_own(expected, made, right):
    assert calls_match(expected, made) is right


def same(a, b, language="en"):
    forth, back = (calls_match(calls(x), calls(y), language) for x, y in ((a, b), (b, a)))
    assert forth == back
    return forth


def test_only_case_and_the_spelling_of_numbers_are_forgiven():
    alike = [
        ("Friday", " FRIDAY"), (3, "three"), (3, 3.0), (1, "One"), (21, "twenty-one"), (1000, "1,000"),
        (2.5, "2.50"), (-3, "minus three"), ("June 9", "june ninth"), ("March 12th", "March twelfth"),
        ("555-0142", "five five five zero one four two"), ("0142", "0 1 4 2"), (57193, "5, 7, 1, 9, 3"),
        ("7:30", "seven thirty"), ("07:00", 7), (True, "true"), (["A", 2], ["a", "two"]), (0, "zero"),
        (105, "one hundred and five"), (120, "120.0"), ("Tom and Ann", "tom and ann"),
    ]  # fmt: skip
    unlike = [
        ("Tuesday", "Wednesday"), (3, -3), (35, 3.5), (10, 100), ("0142", 142), (True, 1), (None, "none"),
        ("2025-1-11", "2025-11-1"), ("1-2", 12), ("a.b@c.org", "ab@c.org"), ("José", "Jose"), ("Ann", "Anna"),
        ("Friday", "not Friday"), ([1, 2], [2, 1]), ("um", ""), ("C++", "C"), ("7:30", "7:13"), ("O", ""),
        ("1" * 30 + ".1", "1" * 30 + ".2"), ("(a)", "(b)"), ("a", ["a"]), ("Tom and Ann", "Tom Ann"),
    ]  # fmt: skip
    assert [pair for pair in alike if not same(*pair)] == []
    assert [pair for pair in unlike if same(*pair)] == []
    assert same(3, "Drei", "de") and same(21, "vingt-et-un", "fr") and not same(3, "vier", "de")


@pytest.mark.parametrize(
    ("delimiter", "cell"),
    [
        (",", '"[{""name"": ""reserve"", ""arguments"": {""day"": ""Friday""}}]"'),
        (";", "[{“name”: “reserve”, “arguments”: {“day”: “Friday”}}]"),
        (";", "[{„name“: „reserve“, „arguments“: {„day“: „Friday“}}]"),
        ("\t", '[{""name"": ""reserve"", ""arguments"": {""day"": ""Friday""}}]'),
        ("\t", '{"name": "reserve", "arguments": {"day": "Friday"}}'),
        (",", "\"[{'name': 'reserve', 'arguments': {'day': 'Friday'}}]\""),
    ],
)
def test_a_cell_is_read_as_spreadsheets_save_it(tmp_path, delimiter, cell):
    rows = [("Text", "Expect Calls", "Typed"), ("a", cell, "TRUE"), ("b", "[]", "false"), ("c", "", "")]
    (path := tmp_path / "m.csv").write_text("\n".join(map(delimiter.join, rows)), "utf-8")
    read = [(clip.expect_calls, clip.typed) for clip in read_manifest(path)]
    assert read == [(calls("Friday"), True), ([], False), (None, False)]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"expect_calls": "reserve(Friday)"}, "not valid JSON"),
        ({"expect_calls": "none"}, r"write \[\] for no calls"),
        ({"expect_calls": ["reserve"]}, "must be a list such as"),
        ({"expect_calls": False}, "must be a list such as"),
        ({"expect_calls": [{"name": "reserve", "args": {}}]}, "it holds"),
        ({"expect_calls": '[{"name": "reserve", "name": "x"}]'}, "given twice"),
        ({"expect_calls": [{"name": "book"}]}, "the tool 'book'; there are reserve"),
        ({"expect_calls": [{"name": "reserve", "arguments": {"dya": 1}}]}, "no argument 'dya'; it has day"),
        ({"typed": "maybe"}, "true or false"),
        ({"goal": "Book."}, "give --user-llm"),
    ],
)
def test_a_bad_row_is_refused_before_anything_is_played(tmp_path, row, cause):
    engine = agent()
    with pytest.raises(ToolkitError, match=f"line 2: .*{cause}"):
        bench(manifest(tmp_path, typed("Hello"), typed("Friday") | row), engine)
    assert not engine.asked


def test_the_order_of_an_expectations_keys_changes_no_experiment(tmp_path):
    rows = (typed("Hello", expect_calls=[call]) for call in (CALL, dict(reversed(CALL.items()))))
    first, second = read_manifest(manifest(tmp_path, *rows))
    assert repr(first.labels) == repr(second.labels)


def script(folder):
    return manifest(
        folder,
        typed("Hello", conversation="good", expect_calls=[]),
        typed("Book friday", conversation="good", expect_calls=[CALL], expect="friday"),
        typed("Book Tuesday", conversation="early", expect_calls=[CALL]),
        typed("Hello", conversation="early", expect_calls=[]),
        typed("Book Friday", conversation="lies", expect_calls=[CALL], expect="Monday"),
        typed("Hello", conversation="unjudged"),
    )


def test_a_task_is_right_only_if_every_expectation_held(tmp_path):
    options = BenchOptions(score=lambda calls: {"made": len(calls)})
    results = bench(script(tmp_path), agent(), options=options, out=tmp_path / "r.jsonl")
    assert [(row.get("calls_right"), row.get("task_right"), row["made"]) for row in results.rows] == [
        (True, None, 0), (True, True, 1), (False, None, 1), (True, False, 0),
        (True, False, 1), (None, None, 0),
    ]  # fmt: skip
    assert results.rows[1]["calls"] == [{"name": "reserve", "arguments": {"day": "friday"}}]
    assert not {"word_error", "pass_k"} & set(results.figures)
    assert load_results(tmp_path / "r.jsonl").rows == results.rows
    assert [row[:2] for row in views.failures(results).rows[1:]] == [["early", 1], ["lies", 1]]
    Gates("calls_right>=0.8").enforce(results)
    with pytest.raises(GateError, match=r"task_right>=0\.9 does not hold: it is 0\.33"):
        bench(script(tmp_path), agent(), gates=Gates("task_right>=0.9"))


def test_a_failed_play_or_a_silent_agent_is_never_right(tmp_path):
    rows = [typed(text, conversation=text, expect_calls=[]) for text in ("Hello", "Crash", "Hush")]
    results = bench(manifest(tmp_path, *rows, typed("Hello", conversation="Crash")), agent())
    assert [row.get("calls_right") for row in results.rows] == [True, None, None, False]
    assert [row.get("task_right") for row in results.rows] == [True, None, False, False]
    unable = bench(manifest(tmp_path, rows[0]), fake_engine())
    assert "can call tools" in unable.rows[0]["error"] and unable.estimate("task_right").value == 0


def test_a_tools_error_is_kept_and_noted(tmp_path):
    results = bench(manifest(tmp_path, typed("Book never", expect_calls=ANY)), agent())
    assert "closed" in results.rows[0]["calls"][0]["error"] and "a tool gave an error" in results.notes[0]


def test_pass_k_counts_conversations_that_were_right_every_time(tmp_path):
    path = manifest(tmp_path, *(typed(text, expect_calls=[CALL]) for text in ("Book Friday", "Book lucky")))
    results = bench(path, agent(), Settings().updated({"temperature": 1}), options=BenchOptions(repeats=4))
    assert (results.estimate("task_right").value, results.estimate("pass_k").value) == (0.75, 0.5)
    with pytest.raises(ToolkitError, match="repeats"):
        bench(path, agent(), gates=Gates("pass_k>=0.5"))


def test_typing_shows_what_hearing_costs(tmp_path):
    save_audio(tmp_path / "a.wav", tone(0.3), RATE)
    path = manifest(
        tmp_path, {"audio": "a.wav", "text": "Book Friday", "speech_end": 0.3, "expect_calls": [CALL]}
    )
    spoken, written = sweep(path, {"typed": [False, True]}, agent()).rows
    assert (spoken["transcript"], spoken["task_right"], spoken["word_error"]) == ("3", False, 1)
    assert (written["transcript"], written["task_right"], written["missed"]) == ("Book Friday", True, False)


def test_a_call_that_was_taken_back_in_a_pause_is_not_counted(tmp_path):
    save_audio(tmp_path / "a.wav", np.concatenate([tone(0.7), np.zeros(3000, "float32"), tone(0.4)]), RATE)
    path = manifest(tmp_path, {"audio": "a.wav", "speech_end": 1.29, "expect_calls": calls("4")})
    (row,) = bench(path, agent()).rows
    assert row["retractions"] and row["calls_right"]


def test_the_report_shows_a_failed_conversation_as_text_with_its_audio(tmp_path):
    (folder := tmp_path / "run").mkdir()
    save_audio(folder / "a.wav", tone(0.3), RATE)
    rows = [{"audio": "a.wav", "speech_end": 0.3, "text": "Good day"}, typed(f"Book {HOSTILE}")]
    path = manifest(
        folder, *(row | {"conversation": HOSTILE, "expect_calls": calls(HOSTILE)} for row in rows)
    )
    bench(path, agent(), out=folder / "r.jsonl")
    results = load_results(shutil.move(folder, tmp_path / "moved") / "r.jsonl")
    page = render_report(replace(results, rows=[row | {"latency_ms": None} for row in results.rows]))
    assert "<script" not in page and "<img src=x" not in page and "Failed: &lt;script" in page
    assert "Good day" in page and "reserve(day=" in page and page.count("<audio") == 3


def test_the_scenario_brings_its_tools_and_its_prompt():
    tools = load_tools(booking.TOOLS)
    for clip in (*read_manifest(booking.SCRIPT), *read_manifest(booking.GOALS)):
        check_expected(clip, tools)
    results = bench(
        "booking",
        options=BenchOptions(limit=1),
        conditions=Conditions(typed=True),
        load=lambda options: replace(agent(), tools=load_tools(options.tools)),
    )
    assert results.meta["options"]["system"] == booking.SYSTEM and results.rows[0]["task_right"] is False
