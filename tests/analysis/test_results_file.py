import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit.analysis.results_file import is_results, load_results, save_results
from toolkit.analysis.sweep.resuming import resume
from toolkit.errors import InputError

STORED = Path(__file__).with_name("results-v1.jsonl")


def test_the_stored_first_version_still_reads(tmp_path):
    results = load_results(STORED)
    assert list(results.setups.values()) == [{"speculate": True}, {"speculate": False}]
    assert results.rows[0]["transcript"] == "Life is the capital of France." and len(results.errors) == 2
    assert results.estimate("latency_ms", "speculate=true").value == pytest.approx(325.2, abs=0.1)
    save_results(results, tmp_path / "again")
    assert load_results(tmp_path / "again").rows == results.rows and is_results(STORED)


@pytest.mark.parametrize("name", ["results-v1", "results-50670d1", "curve-50670d1", "results-v2"])
def test_stored_results_open_whole_under_todays_names(name):
    text = (path := STORED.with_name(f"{name}.jsonl")).read_text()
    for old, new in (
        ("_stage_ms", "_ms"),
        ('"cut_in"', '"premature"'),
        ('"judge":', '"intelligibility_asr":'),
    ):
        text = text.replace(old, new)
    header, *rows = map(json.loads, text.splitlines())
    results = load_results(path)
    assert (results.rows, results.meta["options"]) == (rows, header["options"])
    assert "judge" not in results.meta.get("chosen", ()) and "premature" in results.figures
    assert len(results.curve() if "curve" in name else results.summary())


def test_an_old_score_whose_name_a_figure_has_taken_is_kept(tmp_path):
    own = b'"repeat": 0, "scores": ["voice_ms"], "voice_ms": 7'
    (tmp_path / "old").write_bytes(STORED.read_bytes().replace(b'"repeat": 0', own))
    row = load_results(tmp_path / "old").rows[0]
    assert row["voice_ms_score"] == 7 != row["voice_ms"] and row["scores"] == ["voice_ms_score"]


def test_a_file_cut_anywhere_gives_its_whole_rows(tmp_path):
    data, rows = STORED.read_bytes(), load_results(STORED).rows
    for size in range(data.index(b"\n") + 1, len(data), 41):
        (tmp_path / "cut").write_bytes(data[:size])
        assert load_results(tmp_path / "cut").rows == rows[: data[:size].count(b"\n") - 1]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'"version": 1', b'"version": 3', "version 3"),
        (b"-results", b"-trace", "not a results file"),
        (b'"repeat": 0', b'"repeat": "x"', "line 2 is not a row"),
        (b'"premature": false', b'"premature": "no"', "line 2 is not a row"),
    ],
)
def test_other_files_are_refused(tmp_path, old, new, cause):
    (tmp_path / "odd").write_bytes(STORED.read_bytes().replace(old, new))
    with pytest.raises(InputError, match=cause):
        load_results(tmp_path / "odd")


@given(
    st.sampled_from(
        ["setup", "values", "clip", "repeat", "latency_ms", "missed", "word_error", "words", "error"]
    ),
    st.sampled_from([None, True, -1, 0, 10**400, float("nan"), "x", [], {}, {"pareto": [1]}]),
)
def test_a_row_that_loads_can_be_summarised(tmp_path_factory, name, value):
    header, first, *rest = STORED.read_text().splitlines(keepends=True)
    path = tmp_path_factory.getbasetemp() / "fuzzed"
    path.write_text("".join([header, json.dumps(json.loads(first) | {name: value}), "\n", *rest]))
    try:
        results = load_results(path)
    except InputError as error:
        assert "line 2" in str(error)
    else:
        assert results.pareto().pareto.any()


def test_two_runs_cannot_share_a_file(tmp_path):
    with resume(tmp_path / "rows", {}), pytest.raises(InputError, match="another run"):
        resume(tmp_path / "rows", {}).__enter__()
    assert [path.name for path in tmp_path.iterdir()] == ["rows"]
