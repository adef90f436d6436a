import io
import json
import re
import socket
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from tests.analysis.benches import hesitant, stop_time, write_clips
from tests.fakes import RATE, fake_engine
from toolkit import save_audio
from toolkit.analysis import sweep
from toolkit.analysis.cluster import Cluster
from toolkit.analysis.results_file import load_results
from toolkit.analysis.sweep import checks, schedule
from toolkit.cli import main
from toolkit.errors import ModelError, require


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stop_time(monkeypatch)
    write_clips(tmp_path, 6)

    def command(line, *more, engine=None, load=None):
        monkeypatch.setattr(checks, "fetch_checkpoint", lambda *_: None)
        monkeypatch.setattr(
            sweep, "load_engine", load or (lambda _: engine or pytest.fail("a model was loaded"))
        )
        with pytest.raises(SystemExit) as stop:
            main([*line.split(), *more])
        out, err = capsys.readouterr()
        return stop.value.code or 0, out, re.sub("No reference transcripts.*\n", "", err)

    return command


def test_bench_prints_latency_beside_premature_starts_and_missed_turns(run):
    Path("8.wav").write_bytes(b"")
    status, out, err = run("bench . --min-patience 0.5 --out rows.jsonl --csv rows.csv", engine=fake_engine())
    assert status == 0 and "8.wav" in err and "6 of 6 plays" in err and "Failed: 1" in out
    assert [line.split()[0] for line in out.splitlines()[2:5]] == ["latency_ms", "premature", "missed"]
    assert len(Path("rows.csv").read_text().splitlines()) == 7
    report = json.loads(run("bench . --min-patience 0.5 --out rows.jsonl --json")[1])
    assert report["summary"][0]["value"] == pytest.approx(540, abs=45) and len(report["errors"]) == 1


def test_sweep_joins_a_file_and_flags(run):
    Path("grid.toml").write_text('min_patience = [0.9]\nsystem = "[bold]é"', "utf-8")
    line = "sweep . --grid grid.toml --vary min-patience=0.2,0.6 --objective underrun_ms --out rows.jsonl"
    status, out, _ = run(line, engine=fake_engine())
    quick, slow, pair = (row.strip() for row in out.splitlines() if "system=[bold]é" in row)
    assert status == 0 and quick.endswith("yes") and slow.endswith("no") and "]*" in pair
    report = json.loads(run(line, "--json")[1])
    assert [row["pareto"] for row in report["pareto"]] == [True, False]
    assert [row["figure"] for row in report["comparisons"]] == ["latency_ms", "premature", "underrun_ms"]
    assert report["comparisons"][0]["value"] == pytest.approx(400, abs=45)


@pytest.mark.parametrize(
    ("line", "cluster"),
    [
        ("--ray .", Cluster()),
        (". --workers 3 --ray", Cluster(workers=3)),
        ("--ray head:6379 . --threads 4", Cluster("head:6379", threads=4)),
        (". --ray auto", Cluster("auto")),
    ],
)
def test_the_address_after_ray_is_optional(run, monkeypatch, line, cluster):
    used = []
    monkeypatch.setattr(
        schedule, "measure_on", lambda on, runner, trials, _: used.append(on) or runner.measure(list(trials))
    )
    assert run(f"sweep --vary seed=1 --limit 1 {line}", engine=fake_engine())[0] == 0 and used == [cluster]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("bench gone.csv", "gone.csv: no such file"),
        ("bench gone.wav", "gone.wav: no such file"),
        ("bench . --out no/rows.jsonl", "folder does not exist"),
        ("bench . --csv no/rows.csv", "folder does not exist"),
        ("bench . --out a --csv a", "would be overwritten"),
        ("bench . --csv manifest.jsonl", "other than figures"),
        ("bench . --csv 3.wav", "other than figures"),
        ("bench . --csv a --traces a", "is a folder"),
        ("bench . --out a/latency.svg --plots a", "overwritten by a plot"),
        ("bench . --traces 3.wav", "Cannot write 3.wav"),
        ("bench . --repeats 0", "repeats"),
        ("bench . --engine slow", "no engine 'slow'"),
        ("bench . --table a.txt", ".md or .tex"),
        ("bench . --snr 10", "--snr needs --noise"),
        ("bench . --noise gone.wav", "gone.wav"),
        ("bench . --delay-ms -1", "delay_ms"),
        ("bench . --score gone:score", "gone"),
        ("bench . --score json:loads", "asks for 's'"),
        ("sweep . --vary asr=json:JSONDecoder,json:Gone", "Gone"),
        ("sweep . --vary seed=1 --objective naturalness", "needs --naturalness"),
        ("sweep . --vary part-option=asr.draft=true,false", "as in asr.draft=true,false"),
        ("sweep .", "nothing to sweep"),
        ("sweep . --grid gone.toml", "gone.toml"),
        ("sweep . --vary engine=fast,slow", "no engine 'slow'"),
        ("sweep . --vary min_patience=0.2,4", "patience"),
        ("sweep . --vary seed=1 --objective speed", "no figure 'speed'"),
        ("sweep . --vary seed=1 --objective reply_word_error", "needs --intelligibility-asr"),
        ("bench . --require reply_right>=0.9", "column 'expect'"),
        ("bench . --require speed<=1", "no figure 'speed'"),
        ("bench . --require missed", "FIGURE>=NUMBER"),
        ("bench . --baseline gone.jsonl", "gone.jsonl"),
        ("bench . --baseline a --out a", "named twice"),
        ("sweep . --vary seed=1 --workers 2", "need --ray"),
        ("sweep . --vary seed=1 --ray --threads 0", "threads"),
        ("sweep . --vary seed=1 --ray --workers 9999", "room for"),
    ],
)
def test_bad_input_gets_one_line_before_any_model_loads(run, line, cause):
    status, out, err = run(line)
    assert (status, out) == (2, "") and cause in err and err.count("\n") == 1


def test_a_cluster_that_is_not_there_is_refused_at_once(run):
    pytest.importorskip("ray")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        status, _, err = run(f"sweep . --vary seed=1 --ray 127.0.0.1:{closed.getsockname()[1]}")
    assert status == 2 and err.startswith("error: Cannot use Ray at 127.0.0.1") and err.count("\n") == 1


def test_a_run_in_which_nothing_works_is_an_error(run):
    status, _, err = run("bench . --limit 2", engine=fake_engine("FAIL"))
    assert status == 2 and err.endswith("every play failed; the first with: the model broke\n")


def test_gates_end_with_status_1_and_say_what_fell_short(run):
    line, engine = "bench . --max-patience 1 --min-patience", fake_engine()
    assert run(f"{line} 0.3 --out good.jsonl --require missed<=0", engine=engine)[0] == 0
    status, out, err = run(
        f"{line} 0.8 --baseline good.jsonl --require latency_ms<=500 --csv a.csv", engine=engine
    )
    assert status == 1 and "latency_ms<=500 does not hold" in err and "latency_ms is worse" in err
    assert "latency_ms" in out and Path("a.csv").exists()
    assert run("report good.jsonl --table a.md --require latency_ms<=100")[0] == 1
    assert run(f"{line} 0.3 --limit 1 --require missed<=0", engine=fake_engine("FAIL"))[0] == 2


def test_a_rerun_shows_what_it_would_import_and_asks_first(run, monkeypatch):
    Path("loud.py").write_text("open('imported', 'w').close()\ndef said(reply): return len(reply.split())")
    line = "sweep . --vary top_k=1,2 --limit 2 --score loud:said --no-barge-in --part-option llm.key=SECRET"
    run(f"{line} --out a.jsonl", engine=fake_engine())
    first = load_results("a.jsonl")
    assert set(first.meta["command"].replace("'", "").split()[1:]) == {
        *line.replace("SECRET", "***").split(), "--out", "a.jsonl"
    }  # fmt: skip
    assert first.meta["versions"]["streaming-speech-toolkit"]
    Path("imported").unlink()
    del sys.modules["loud"]
    assert "give --part-option llm.key=VALUE" in run("rerun a.jsonl --yes")[2]
    line = "rerun a.jsonl --part-option llm.key=SECRET --out b.jsonl"
    monkeypatch.setattr("sys.stdin", io.StringIO("\ny\n"))
    status, _, err = run(line)
    assert status == 2 and '"loud:said"' in err and "barge_in = false" in err and "SECRET" not in err
    assert not Path("imported").exists() and not Path("b.jsonl").exists()
    status, _, err = run(line, engine=fake_engine())
    assert status == 0 and "differ" not in err, err
    assert load_results("b.jsonl").rows == first.rows


def test_tables_are_written_in_words(run):
    assert run("bench . --table a.md", engine=fake_engine())[0] == 0
    assert "| Turns cut in on (%) |" in Path("a.md").read_text()
    assert run("sweep . --vary top_k=1,2 --table a.tex", engine=fake_engine())[0] == 0
    tex = Path("a.tex").read_text()
    assert "% Differences" in tex and r"top\_k=1 & top\_k=2 & 0" in tex  # no difference is a result too
    assert r"\begin{tabular}" in tex and r"top\_k=1" in tex and "Response latency (ms)" in tex


def test_the_curve_comes_from_one_pass_and_predicts_what_playing_gives(run):
    for tenths in (4, 8):
        save_audio(f"pause{tenths}.wav", hesitant(tenths / 10), RATE)
    Path("turns.csv").write_text("audio,speech_end\npause4.wav,1.3\npause8.wav,1.7\n")
    line, engine = "bench turns.csv --json --min-patience 0.6 --max-patience 0.6", fake_engine()
    played = json.loads(run(line, engine=engine)[1])["summary"]
    run(f"{line} --curve --out curve.jsonl", engine=engine)
    stored = json.loads(run(f"{line} --curve --out curve.jsonl --table curve.md")[1])  # no model is loaded
    heard, judged = (
        {row["figure"]: row["value"] for row in rows if row["statistic"] == "mean"}
        for rows in (played, stored["summary"])
    )
    assert heard["premature"] == judged["premature"] == 0.5 and judged["wait_ms"] == 600
    fixed = {row["wait_ms"]: row["premature"] for row in stored["curve"] if row["judge"] == "silence alone"}
    assert (fixed[250], fixed[500], fixed[1000]) == (1, 0.5, 0) and "silence alone" in Path(
        "curve.md"
    ).read_text()


def test_a_misspelt_model_is_found_before_anything_is_played(run):
    def load(options):
        require(options.voice != "wrnog", "there is no voice wrnog")
        return replace(fake_engine(), dialogue=lambda: pytest.fail("a clip was played"))

    status, out, err = run("sweep . --vary voice=a,b,wrnog", load=load)
    assert (status, out) == (2, "") and "no voice wrnog" in err


@pytest.mark.parametrize(
    ("fault", "status", "shown"), [(ModelError("gone"), 2, "ac"), (KeyboardInterrupt(), 130, "a")]
)
def test_what_finished_is_printed_however_the_run_ends(run, monkeypatch, fault, status, shown):
    monkeypatch.setattr("toolkit.analysis.bench.runner.MAX_HELD", -1)
    loads = Counter()

    def load(options):
        loads[options.voice] += 1
        if options.voice == "b" and loads["b"] > 1:  # it passed the check
            raise fault
        return fake_engine()

    ended, out, _ = run("sweep . --vary voice=a,b,c --csv a.csv --limit 1", load=load)
    assert ended == status and "".join(name for name in "abc" if f"voice={name}" in out) == shown
    assert len(Path("a.csv").read_text().splitlines()) == 1 + len(shown)


@pytest.mark.parametrize(("option", "engine"), [("llm_url", "fast"), ("url", "realtime")])
def test_a_secret_reaches_no_output_and_can_change(run, option, engine):
    def load(options):
        def verdict(words):
            require(words != "4", f"{getattr(options, option)} refused us")

        return fake_engine(verdict=verdict)

    a, b = (f"http://bob:PASSWORD@127.0.0.1:1/v1?key=SECRET-{letter}" for letter in "AB")
    flag = f"--engine {engine} --{option.replace('_', '-')}"
    files = f"--engine {engine} --limit 2 --traces traces --csv rows.csv --table rows.md"
    runs = [
        run(f"sweep . --vary {option}={a},{a}2 --out sweep.jsonl {files}", load=load),
        run(f"bench . {flag} {a} --out bench.jsonl --limit 1 --json", load=load),
        run(f"bench . {flag} {b} --out bench.jsonl --limit 1"),
        run("report sweep.jsonl bench.jsonl"),
        run(f"bench . {flag} {b.replace(':1/', ':2/')} --out bench.jsonl"),
        run(f"sweep . --vary {a}"),
    ]
    assert [status for status, *_ in runs] == [0, 0, 0, 0, 2, 2] and "127.0.0.1:2/v1" in runs[4][2]
    written = [f"{path} {path.read_bytes()!r}" for path in Path().rglob("*") if path.is_file()]
    assert not re.findall(".{0,80}(?:SECRET|PASSWORD)", f"{runs} {written}")


def test_a_parts_secrets_reach_no_output_even_if_its_error_quotes_them(run):
    def load(options):
        def verdict(words):
            if words == "4":
                raise RuntimeError(f"refused {options.part_values('llm')}")

        return replace(fake_engine(verdict=verdict), info={"llm": "mine", "apiKey": "SECRET-0"})

    Path("grid.toml").write_text('llm.accessToken = ["SECRET-1", "SECRET-2"]\nllm.pin = 48291377')
    options = '--part-option llm.max_tokens=77 --part-option llm.extra={"a":{"clientSecret":"SECRET-3"}}'
    files = "--out sweep.jsonl --traces traces --csv rows.csv --table rows.md --json"
    runs = [
        run(f"sweep . --limit 2 --grid grid.toml {options} {files}", load=load),
        run("report sweep.jsonl"),
    ]
    Path("grid.toml").unlink()
    written = [f"{path} {path.read_bytes()!r}" for path in Path().rglob("*.*") if path.is_file()]
    assert not re.findall(".{0,80}(?:SECRET|48291377)", f"{runs} {written}")
    results = load_results("sweep.jsonl")
    assert (len(results.rows), len(results.errors), results.meta["options"]["llm.max_tokens"]) == (4, 2, "77")


def test_an_unexpected_traceback_has_no_secret(run):
    status, _, err = run(
        "bench . --part-option llm.key=SECRET", load=lambda o: {}[o.part_values("llm")["key"]]
    )
    assert status == 2 and "Traceback" in err and "KeyError: '***'" in err


def test_a_failed_output_skips_no_other_and_a_second_run_replaces_them(run):
    Path("disk").mkdir()
    line = "bench . --limit 1 --csv disk/rows.csv --table rows.md"
    status, out, err = run(line, load=lambda _: Path("disk").rmdir() or fake_engine())
    assert status == 2 and "rows.csv" in err and "latency_ms" in out and Path("rows.md").exists()
    Path("disk").mkdir()
    assert [run(line, engine=fake_engine())[0] for _ in range(2)] == [0, 0]
