import json

import pytest

from tests.analysis.benches import stop_time, write_clips
from tests.analysis.test_results_file import STORED
from tests.fakes import fake_engine
from toolkit import Settings, TurnTaking
from toolkit.analysis.bench.runner import machine
from toolkit.analysis.conditions import Conditions
from toolkit.analysis.results import Results
from toolkit.analysis.results_file import load_results, save_results
from toolkit.analysis.sweep import BenchOptions, sweep
from toolkit.errors import InputError
from toolkit.models.options import EngineOptions


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Goes on from one row under the header that the release wrote, with some `stored` options changed."""
    stop_time(monkeypatch)
    clips, out = write_clips(tmp_path), tmp_path / "out"
    usual = {"clips": clips, "grid": {"speculate": True}, "settings": Settings(max_new_tokens=8)}
    usual |= {"engine": "fast", "load": lambda _: fake_engine()}
    (row,) = sweep(**usual, options=BenchOptions(limit=1)).rows

    def resume(stored=(), **changes):
        header = json.loads(STORED.read_text().splitlines()[0])
        header["options"] |= machine() | dict(stored)
        out.write_text(f"{json.dumps(header)}\n{json.dumps(row | {'latency_ms': 7})}\n")
        return sweep(**usual | changes, out=out), out

    return resume


def test_the_releases_results_resume_and_say_that_they_are_mixed(run, caplog):
    results, out = run()
    assert len(results.rows) == 3 and results.rows[0]["latency_ms"] == 7
    (note,) = load_results(out).meta["notes"]
    assert "the first 1 row:" in note and "end_of_turn" in note and note in caplog.text


def test_a_default_that_we_changed_is_noted(run, monkeypatch):
    monkeypatch.setattr("toolkit.analysis.sweep.resuming.RELEASED", {"lead": 9.0})
    assert "lead was 9.0 and is 4.0" in run(vars(TurnTaking()) | {"lead": 9.0})[0].meta["notes"][0]


@pytest.mark.parametrize(
    ("stored", "changes", "cause"),
    [
        ({"max_patience": 0.7}, {}, "max_patience was 0.7"),
        ({}, {"settings": Settings()}, "max_new_tokens was 8"),
        ({}, {"turn_taking": TurnTaking(min_patience=0.111)}, "min_patience was 0.25"),
        ({}, {"conditions": Conditions(telephone=True)}, "telephone"),
        ({}, {"engine": EngineOptions("fast", part_options=["asr.draft=false"])}, "asr.draft"),
    ],
)
def test_what_the_user_changed_is_refused(run, stored, changes, cause):
    with pytest.raises(InputError, match=cause):
        run(stored, **changes)


def test_what_an_address_selects_is_part_of_the_experiment(run):
    with pytest.raises(InputError, match="model=b"):
        run(
            {"llm_url": "http://host/v1?model=a"},
            engine=EngineOptions("fast", llm_url="http://host/v1?model=b"),
        )


@pytest.mark.parametrize("role", ["end_of_turn", "tools", "score"])
def test_an_edit_to_the_users_code_is_refused(tmp_path, monkeypatch, role):
    stop_time(monkeypatch)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / f"my_{role}.py").write_text(f"import my_{role}_limit\ndef part(): return 1")
    (limit := tmp_path / f"my_{role}_limit.py").write_text("LIMIT = 1")
    name = f"my_{role}:part"
    models = {"end_of_turn": {"end_of_turn": f"default+{name}"}, "tools": {"tools": (name,)}}.get(role, {})
    options = BenchOptions(limit=1, score=(name,) if role == "score" else ())
    usual = {"options": options, "load": lambda _: fake_engine(), "out": tmp_path / "out"}
    for _ in range(2):
        sweep(write_clips(tmp_path), {}, EngineOptions(**models), **usual)
    limit.write_text("LIMIT = 2")
    with pytest.raises(InputError, match=f"before my_{role}_limit.py changed"):
        sweep(tmp_path, {}, EngineOptions(**models), **usual)


def test_a_secret_that_the_release_stored_is_dropped(run):
    _, out = run(
        {"llm_url": "http://bob:OLD@host/v1?key=OLD"},
        engine=EngineOptions("fast", llm_url="http://host/v1?key=NEW"),
    )
    assert "OLD" not in out.read_text() and "NEW" not in out.read_text()


def test_stored_setups_that_differ_only_in_a_secret_stay_apart(tmp_path):
    rows = [
        {"setup": f"llm.accessToken={key}", "values": {"llm.accessToken": key}, "clip": "a", "repeat": 0}
        | {"error": f"{key} was refused", "models": {"secretKey": "OLD-3"}}
        for key in ("OLD-1", "OLD-2")
    ]
    save_results(Results(rows, {"options": {"llm.extra": '{"key": "OLD-4"}'}}), tmp_path / "old")
    results = load_results(tmp_path / "old")
    assert list(results.setups) == ["llm.accessToken=***", "llm.accessToken=***(2)"]
    assert "OLD" not in str([results.rows, results.meta])
