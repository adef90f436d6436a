"""Python tools that are offered to a Realtime server: this toolkit's own, and a stand-in for OpenAI's."""

import json
from dataclasses import replace

import pytest

from tests.analysis.agents import RESERVE, agent, manifest, typed
from tests.fakes import RATE, texts, tone
from tests.models.remote.loopback import socket_server
from tests.models.remote.test_realtime_service import BOTH, Service, turn
from toolkit import Server, ServerOptions, StreamingSession, ToolkitError, bench, load_engine, save_audio
from toolkit.models.remote import realtime_client


def remote(url, detection):
    return load_engine("realtime", url=url, part_options={"model.turn_detection": detection}, tools=[RESERVE])


@BOTH
def test_a_benchmark_judges_the_calls_of_our_own_server(detection, tmp_path):
    save_audio(tmp_path / "a.wav", tone(0.7), RATE)
    expected = [{"name": "reserve", "arguments": {"day": "seven"}}]
    row = {"audio": "a.wav", "speech_end": 0.7, "conversation": "c", "expect_calls": expected}
    with Server(behind := agent(tools=()), ServerOptions(port=0), page=False) as server:
        engine = remote(f"ws://127.0.0.1:{server.port}", detection)
        if detection == "ours":
            engine = replace(engine, detector=behind.detector)
        (row,) = bench(manifest(tmp_path, row), engine).rows
    assert (row["task_right"], row["reply"].strip(), row["missed"]) == (True, "Booked 7.", False)


@BOTH
def test_a_typed_turn_needs_our_turn_detection(detection, tmp_path):
    with Server(agent(tools=()), ServerOptions(port=0), page=False) as server:
        engine = remote(f"ws://127.0.0.1:{server.port}", detection)
        (row,) = bench(manifest(tmp_path, typed("Hello", expect_calls=[])), engine).rows
    assert row["task_right"] if detection == "ours" else "turn_detection=ours" in row["error"]


class Calling(Service):
    def play(self):
        if self.items and self.items[-1]["type"] == "function_call_output" and not self.answered:
            self.answered = True
            self.scripts.pop(0)(self)
        else:
            super().play()

    def call(self, *days):
        self.words("Book")
        self.answered, self.count = False, getattr(self, "count", 0) + 1
        fields = {"type": "function_call", "name": "reserve"}
        items = [
            fields | {"id": f"i{day}", "call_id": f"{day}{self.count}", "arguments": json.dumps({"day": day})}
            for day in days
        ]
        self.send("response.created", response={"id": "r"})
        for item in items:
            self.send("response.output_item.added", response_id="r", output_index=0, item=item)
        self.send("response.done", response={"id": "r", "status": "completed", "output": items})


@BOTH
def test_the_service_gets_each_result_once_and_then_goes_on(detection):
    service = Calling(
        lambda service: service.call("Friday", "never"), lambda service: service.respond("Done.")
    )
    with socket_server(service) as url, StreamingSession(remote(url, detection), eager=False) as session:
        events = turn(session)
    (offered,) = service.sessions[-1]["tools"]
    assert (offered["name"], offered["parameters"]["type"]) == ("reserve", "object")
    assert sorted((item["call_id"], item["output"]) for item in service.items) == [
        ("Friday1", "Booked Friday."),
        ("never1", "Error: ValueError: we are closed"),
    ]
    assert [event.kind for event in events].count("tool_call") == 2 and events[-1].reason == "finished"
    assert [message.role for message in session.history] == ["user", "assistant", "tool", "tool", "assistant"]
    assert texts(session)[-1] == "Done."


@BOTH
def test_a_service_that_keeps_calling_is_stopped(detection):
    service = Calling(*[lambda service: service.call("Friday")] * 9)
    with socket_server(service) as url, StreamingSession(remote(url, detection), eager=False) as session:
        assert turn(session)[-1].reason == "limit"
    assert len(service.scripts) == 1


@BOTH
def test_a_refusal_to_go_on_fails_the_turn(detection, monkeypatch):
    monkeypatch.setattr(realtime_client, "LATE_WORDS", 0)
    service = Calling(lambda s: s.call("Friday"), lambda s: s.error(s.ids["response.create"]))
    with (
        socket_server(service) as url,
        StreamingSession(remote(url, detection), eager=False) as session,
        pytest.raises(ToolkitError, match="Rate limit"),
    ):
        turn(session)
