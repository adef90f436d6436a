import ast
import graphlib
import io
import json
import random
import re
import subprocess
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from tests.analysis.scripted import HOSTILE, at, hands_free_turn
from tests.fakes import RATE, fake_engine, tone
from toolkit import Settings, StreamingSession
from toolkit import events as ev
from toolkit.analysis.latency import turn_figures
from toolkit.analysis.trace import Trace, TraceWriter, records
from toolkit.analysis.trace.chrome import LANES, chrome_trace
from toolkit.errors import InputError

STORED = Path(__file__).with_name("trace-v1.jsonl")
ROOT = Path(__file__).parents[2]
ENDLESS = """
import sys
from tests.fakes import fake_engine
from toolkit import StreamingSession
from toolkit.analysis.trace import TraceWriter
session = StreamingSession(fake_engine())
"""


def take_turn(session):
    session.feed_audio(tone(0.5), RATE)
    list(session.generate())


def every_kind():
    rest = [
        ev.Forgotten(2, "reset"),
        ev.Interrupt(5000, "It", " is red."),
        ev.Checkpoint("snapshot", 22),
        ev.Notice(HOSTILE),
        ev.Step("tool", waits=True),
        ev.Transcript("Ja.", language="de", closed=0.5, confidence=0.9),
        ev.Verdict(0.2, 1.5, "it ends in a filler", {"words": -2.0}),
        ev.Overlap("backchannel", 3.9, "mm-hmm", {"seconds": 0.4}),
        ev.ToolCall("1", "clock", "{}"),
        ev.ToolResult("1", "clock", "no clock", failed=True),
        ev.Undone(1),
        ev.Reset(),
        ev.VoiceChange("{}"),
        ev.TurnTakingChange("{}"),
        records.Configured("{}"),
        records.Audible("reply", ((1.0, 2.0), (2.5, 3.0)), ((2.0, 2.5),)),
        records.Outline("user", 10, RATE, 0.0, None),
    ]
    return [*hands_free_turn(), *(at(4, event) for event in rest)]


def test_every_kind_of_event_survives_a_file(tmp_path):
    events = every_kind()
    assert {event.kind for event in events} == set(records.KINDS)
    Trace(events, {"note": HOSTILE}).save(tmp_path / "t.jsonl")
    loaded = Trace.load(tmp_path / "t.jsonl")
    assert (loaded.events, loaded.meta) == (events, {"note": HOSTILE})
    assert np.array_equal(loaded.sound("user")[0], np.full(round(2.6 * RATE), 0.25))
    assert len(loaded.sound("reply")[0]) == RATE  # without the retracted reply


def test_a_trace_without_sound_gives_the_same_figures(tmp_path):
    Trace(hands_free_turn()).save(tmp_path / "t.jsonl", audio=False)
    loaded = Trace.load(io.BytesIO((tmp_path / "t.jsonl").read_bytes()))
    assert turn_figures(loaded.events) == turn_figures(hands_free_turn())
    assert not len(loaded.sound("user")[0])
    assert (tmp_path / "t.jsonl").stat().st_size < 5000


def test_a_stored_trace_of_version_1_is_still_read():
    trace = Trace.load(STORED)
    (turn,) = turn_figures(trace.events)
    assert (turn.transcript, turn.latency_ms, turn.unheard) == ("What is it?", pytest.approx(550), " is red.")
    assert trace.sound("user")[0].tolist() == [0, 0.5, -0.5]
    assert trace.meta["seed"] == 0


def test_a_trace_that_the_release_wrote_opens_whole(tmp_path):
    trace = Trace.load(stored := STORED.with_name("trace-50670d1.jsonl"))
    turn = trace.turns().iloc[0]
    assert (turn.reply, turn.tokens, turn.context_tokens) == ("I'm here", 3, 35)
    assert (turn.latency_ms, turn.detect_ms, turn.voice_ms) == pytest.approx((660.1, 66.3, 115.4), abs=0.1)
    trace.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == stored.read_bytes()


def test_the_writer_stores_what_is_recorded_with_the_facts_of_the_run(tmp_path):
    session, threads = (
        StreamingSession(fake_engine(), Settings().updated({"seed": 7})),
        threading.active_count(),
    )
    trace = Trace.record(session)
    with TraceWriter(tmp_path / "t.jsonl", session):
        take_turn(session)
        session.configure(session.settings.updated({"max_new_tokens": 5}))
        take_turn(session)
    loaded = Trace.load(tmp_path / "t.jsonl")
    assert loaded.events == trace.events
    assert (loaded.meta["seed"], loaded.meta["settings"]["max_new_tokens"]) == (7, 96)
    assert loaded.meta["hardware"]["cores"] >= 1
    (change,) = (event for event in loaded.events if event.kind == "configured")
    assert json.loads(change.settings)["max_new_tokens"] == 5
    assert (len(session.observers), threading.active_count()) == (1, threads)


def test_a_servers_password_and_key_reach_no_trace(tmp_path):
    url = "http://bob:PASSWORD@127.0.0.1:9/v1?key=SECRET"
    session = StreamingSession(replace(fake_engine(), info={"llm": f"mine at {url}"}))
    trace = Trace.record(session)
    with TraceWriter(tmp_path / "t.jsonl", session):
        for event in (
            ev.End("invalid", f"{url} refused"),
            ev.Notice(url),
            ev.VoiceChange(json.dumps({"voice": url})),
        ):
            session.emit(event)
    earlier = STORED.read_text().replace('"meta":{', f'"meta":{{"setup":"llm_url={url}",')
    for shown in (
        (tmp_path / "t.jsonl").read_text(),
        vars(trace),
        Trace.load(io.BytesIO(earlier.encode())).meta,
    ):
        assert "127.0.0.1:9/v1" in str(shown) and not re.search("PASSWORD|SECRET", str(shown))


def test_a_models_own_kind_of_event_becomes_a_step(tmp_path):
    @dataclass(frozen=True)
    class Glance(ev.Event):
        picture: object

    Trace([at(1, Glance(object()), 0.5)]).save(tmp_path / "t.jsonl")
    assert Trace.load(tmp_path / "t.jsonl").events == [at(1, ev.Step("Glance"), 0.5)]
    assert records.decode(b'{"kind": "later", "time": 2, "new": []}') == ev.Step("later", time=2)


def test_a_file_cut_anywhere_is_read_to_its_last_whole_record():
    data, events = STORED.read_bytes(), Trace.load(STORED).events
    for cut in range(data.index(b"\n"), len(data), 7):
        assert Trace.load(io.BytesIO(data[:cut])).events == events[: data[: cut + 1].count(b"\n") - 1]


def test_a_killed_process_leaves_a_readable_trace(tmp_path):
    path = tmp_path / "t.jsonl"
    script = f"{ENDLESS}TraceWriter(sys.argv[1], session)\nwhile True: list(session.generate('Hi'))"
    with subprocess.Popen([sys.executable, "-c", script, path], cwd=ROOT) as process:
        while process.poll() is None and not (path.exists() and path.stat().st_size > 300_000):
            time.sleep(0.01)
        process.kill()
    turns = turn_figures(Trace.load(path).events)
    assert len(turns) > 2
    assert {turn.reply for turn in turns[:-1]} == {"Red. Green. Blue. "}


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and a limit on file size")
def test_a_full_disk_is_a_clear_error_and_the_conversation_goes_on(tmp_path):
    with pytest.raises(InputError, match="Cannot write /dev/full: no space left"):
        TraceWriter("/dev/full", StreamingSession(fake_engine()))
    script = f"""{ENDLESS}
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
with TraceWriter(sys.argv[1], session):
    for _ in range(5): list(session.generate('Hi'))
    print(len(session.history))
"""
    path = tmp_path / "t.jsonl"
    run = subprocess.run([sys.executable, "-B", "-c", script, path], cwd=ROOT, capture_output=True, text=True)
    assert run.stdout == "10\n"
    assert run.stderr.endswith(f"InputError: Cannot write {path}: file too large.\n")
    assert turn_figures(Trace.load(path).events)[0].reason == "finished"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "it is empty"),
        (b"RIFF\xff\x00", "it is not a trace"),
        (b'{"format": "speech-toolkit-trace", "version": 2}\n', "version 2"),
        (records.encode_header({}) + b"[" * 100_000 + b"\n", "line 2: it is not JSON"),
        (records.encode_header({}) + b'{"kind": "text"}\n', "line 2: this text record lacks a field"),
        (records.encode_header({}) + b'\n{"kind": "retract", "time": NaN}\n', "line 3: the time"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, data, message):
    (tmp_path / "bad.jsonl").write_bytes(data)
    with pytest.raises(InputError, match=f"bad.jsonl: .*{message}"):
        Trace.load(tmp_path / "bad.jsonl")


def test_line_ends_and_a_byte_order_mark_from_an_editor_are_accepted():
    edited = b"\xef\xbb\xbf" + STORED.read_bytes().replace(b"\n", b"\r\n\r\n")
    assert Trace.load(io.BytesIO(edited)).events == Trace.load(STORED).events


def test_a_damaged_trace_is_refused_or_fully_usable():
    values = [
        None,
        True,
        -1,
        0,
        3,
        1.5,
        10**14,
        10**400,
        float("inf"),
        "",
        "\ud800",
        "QUJD",
        [],
        [[1]],
        {"a": 1},
    ]
    chance, outcomes = random.Random(0), Counter()
    for _ in range(600):
        lines = STORED.read_bytes().splitlines()
        row = chance.randrange(len(lines))
        record = json.loads(lines[row])
        record[chance.choice(list(record))] = chance.choice(values)
        lines[row] = json.dumps(record).encode()
        if chance.random() < 0.2:
            cut = chance.randrange(len(lines[row]))
            lines[row] = lines[row][:cut] + chance.randbytes(2) + lines[row][cut + 1 :]
        lines[1:] = chance.sample(lines[1:], 30) if chance.random() < 0.3 else lines[1:]
        try:
            trace = Trace.load(io.BytesIO(b"\n".join(lines) + b"\n"))
        except InputError:
            outcomes["refused"] += 1
            continue
        assert trace._repr_html_().encode()
        json.dumps(chrome_trace(trace.events, {}), allow_nan=False)
        outcomes["used"] += 1
    assert min(outcomes["refused"], outcomes["used"]) > 100


def test_tables_have_a_row_for_each_event_and_turn():
    trace = Trace(hands_free_turn())
    events, turns = trace.to_pandas(), trace.turns()
    assert list(events.kind) == [event.kind for event in trace.events]
    assert list(events[events.kind == "audio"].samples) == [8000, 3200, 12800]
    assert turns.loc[1, "detect_ms":"lead_in_ms"].sum() == pytest.approx(turns.latency_ms[1])
    assert (len(Trace().to_pandas().kind), len(Trace().turns().latency_ms)) == (0, 0)


def test_chrome_export_puts_each_step_in_its_lane(tmp_path):
    Trace(hands_free_turn()).save_chrome(tmp_path / "t.json")
    entries = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    slices = {lane: [e for e in entries if e["ph"] == "X" and LANES[e["tid"] - 1] == lane] for lane in LANES}
    assert (slices["latency"][0]["ts"], sum(e["dur"] for e in slices["latency"])) == (3_000_000, 550_000)
    assert [e["name"] for e in slices["playback"]] == ["playing", "underrun", "playing"]
    for lane in slices.values():  # Perfetto drops slices that overlap in part
        assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in pairwise(lane))


def test_the_analysis_modules_import_each_other_in_no_circle():
    root, imports = Path(__file__).parents[2], {}
    for path in root.glob("toolkit/analysis/**/*.py"):
        name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        run = (node for node in ast.parse(path.read_bytes()).body if not isinstance(node, ast.If))
        nodes = [node for top in run for node in ast.walk(top) if isinstance(node, ast.ImportFrom)]
        imports[name] = [(f"{node.module}.{each.name}", node.module) for node in nodes for each in node.names]
    graph = {name: {a if a in imports else b for a, b in found} for name, found in imports.items()}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("toolkit.analysis.display") < order.index("toolkit.analysis.trace")


def test_tracing_loads_no_heavy_library():
    script = "import sys, toolkit.analysis.trace; print({'pandas', 'matplotlib', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
