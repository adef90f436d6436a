import json
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import numpy as np
import pytest

from tests.analysis.agents import CALL, agent, manifest
from tests.analysis.benches import stop_time
from tests.fakes import RATE, tone
from toolkit import BenchOptions, Conditions, Settings, Trace, bench, load_results, save_audio, sweep
from toolkit.analysis.bench import playing
from toolkit.analysis.bench.simulated_caller import EXAMPLE
from toolkit.models.llm.loading import load_tools

GOAL = {"conversation": "dinner", "goal": "Get a table.", "facts": {"day": "Friday"}, "expect_calls": [CALL]}


@pytest.fixture(autouse=True)
def _still(monkeypatch):
    stop_time(monkeypatch)


class Customer:
    def __init__(self, *lines):
        self.lines, self.shown = lines, []

    def reply(self, messages):
        self.shown = messages[1 + 2 * len(EXAMPLE) :]
        line = self.lines[min(len(self.shown) // 2, len(self.lines) - 1)]
        if isinstance(line, Exception):
            raise line
        return line


def call(folder, *lines, goal=GOAL, out=None, **conditions):
    conditions = Conditions(typed=True, user_llm=Customer(*lines), **conditions)
    return bench(manifest(folder, goal), agent(), conditions=conditions, out=out)


def test_the_caller_answers_the_agent_and_the_calls_hold_for_the_whole_conversation(tmp_path):
    customer = Customer("<think>Hm.</think>Hello", "Book Friday", "Thanks. [Hang up] Sure!")
    path, conditions = (
        manifest(tmp_path, GOAL | {"expect": "booked"}),
        Conditions(typed=True, user_llm=customer),
    )
    results = bench(path, agent(), Settings(greeting="Bistro."), conditions=conditions)
    turns = ["Bistro.", "Hello", "When?", "Book Friday", "Booked Friday."]
    shown = [message["content"] for message in customer.shown]
    assert all(words in message for words, message in zip(turns, shown, strict=True))
    assert "Get a table." in shown[-1] and '"day": "Friday"' in shown[-1]
    assert [(row["turn"], row.get("task_right")) for row in results.rows] == [(1, None), (2, None), (3, True)]
    assert results.rows[-1]["script"] == ["Hello", "Book Friday", "Thanks."]


@pytest.mark.parametrize(
    ("lines", "turns", "ended", "right"),
    [
        (["Book Friday", "[hang up]"], 1, "hung up", True),
        (["Book Friday", "Thank you, goodbye!"], 2, "hung up", True),
        (["Book Friday"], 3, "limit", False),  # three times
        (["Hello"], 3, "limit", False),
    ],
)
def test_it_hangs_up_when_done_or_at_the_limit(tmp_path, lines, turns, ended, right):
    *earlier, last = call(tmp_path, *lines, user_turns=3).rows
    assert (len(earlier) + 1, last["ended"], last["task_right"]) == (turns, ended, right)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([""], "without a word"),
        (["Book Friday", OSError("down")], "the simulated caller failed"),
        (["Book Friday", "Crash"], "the agent broke"),
    ],
)
def test_a_call_that_fails_is_not_right(tmp_path, lines, cause):
    last = call(tmp_path, *lines).rows[-1]
    assert cause in last["error"] and last["task_right"] is False and last["turn"] == len(lines)


def test_a_failed_call_is_tried_again_and_leaves_no_turn_behind(tmp_path):
    out = tmp_path / "r.jsonl"
    assert call(tmp_path, "Hello", "Hello", "Hello", "Crash", out=out).errors
    again = call(tmp_path, "Hello", "Book Friday", "", out=out)
    assert [row["text"] for row in again.rows] == ["Hello", "Book Friday"]
    assert load_results(out).rows == again.rows == call(tmp_path, "Crash", out=out).rows


def test_calls_of_different_lengths_are_compared(tmp_path):
    grid = {"user_llm": [Customer("Hello", "Bye"), Customer("Book Friday", "")], "typed": True}
    change = sweep(manifest(tmp_path, GOAL), grid, agent()).compare(["task_right"])
    assert (change.value[0], change.clips[0]) == (1, 1)


def test_the_stored_script_plays_again_to_the_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(playing, "_speak", lambda voice, language, text: (tone(len(text) / 10), RATE))
    save_audio(tmp_path / "noise.wav", np.random.default_rng(0).normal(0, 0.001, RATE), RATE)

    def heard(clips, name, repeats, **more):
        conditions = Conditions(noise=str(tmp_path / "noise.wav"), jitter_ms=30, **more)
        options = BenchOptions(repeats=repeats, traces=tmp_path / name)
        rows = bench(
            clips, agent(), conditions=conditions, options=options, out=tmp_path / f"{name}.jsonl"
        ).rows
        sounds = (Trace.load(row["trace"]).sound("user")[0].tobytes() for row in rows)
        return [(r["text"], r["calls"], r.get("task_right"), s) for r, s in zip(rows, sounds, strict=True)]

    first = heard(manifest(tmp_path, GOAL), "first", 2, user_llm=Customer("Hello", "Friday.", ""))
    assert first[1][1:3] == ([{"name": "reserve", "arguments": {"day": "7"}}], False)
    assert first[0][3] != first[2][3]  # each repeat has its own noise
    assert heard(tmp_path / "first.jsonl", "again", 1) == first


def test_the_scenarios_results_play_again_with_its_tools_and_its_prompt(tmp_path):
    def run(clips, out, **conditions):
        return bench(
            clips,
            options=BenchOptions(limit=1),
            conditions=Conditions(typed=True, **conditions),
            load=lambda options: replace(agent(), tools=load_tools(options.tools)),
            out=tmp_path / out,
        )

    first = run("booking-goals", "first.jsonl", user_llm=Customer("Hello, goodbye."))
    again = run(tmp_path / "first.jsonl", "again.jsonl")
    assert again.rows[0]["text"] == first.rows[0]["text"] == "Hello, goodbye"
    assert all(again.meta["options"][name] == first.meta["options"][name] for name in ("tools", "system"))


def test_an_endpoint_plays_the_caller_with_a_key_of_its_own(tmp_path, monkeypatch):
    keys = set()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer("application/json", json.dumps({"data": [{"id": "m"}]}))

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            choice = {"delta": {"content": "Book Friday [hang up]"}, "finish_reason": "stop"}
            self.answer("text/event-stream", f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n")

        def answer(self, kind, body):
            keys.add(self.headers["Authorization"])
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body.encode())

    monkeypatch.setenv("TOOLKIT_LLM_KEY", "the-agents-key")
    monkeypatch.setenv("TOOLKIT_USER_LLM_KEY", "the-callers-key")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1?api_key=sesame"
        conditions, out = Conditions(typed=True, user_llm_url=url), tmp_path / "r.jsonl"
        results = bench(manifest(tmp_path, GOAL), agent(), conditions=conditions, out=out)
        server.shutdown()
    assert results.rows[0]["task_right"] and keys == {"Bearer the-callers-key"}
    assert "sesame" not in out.read_text()
