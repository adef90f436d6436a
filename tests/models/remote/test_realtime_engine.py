"""`--engine realtime`, against this toolkit's own server."""

import json
from dataclasses import replace

import numpy as np
import pytest

from tests.fakes import RATE, BurstTranscriber, ScriptedResponder, fake_engine, silence, texts, tone
from tests.models.remote.loopback import closed_port, of, poll, socket_server
from toolkit import Settings, StreamingSession, cli, load_engine, save_audio
from toolkit import events as ev
from toolkit.analysis.trace import Trace
from toolkit.errors import InputError, ModelError
from toolkit.models.remote.realtime_client import KEY
from toolkit.parts.cascade import Cascade
from toolkit.web.options import ServerOptions
from toolkit.web.server import Server

OURS = {"model.turn_detection": "ours"}
LONG = " ".join(["word"] * 100)  # 50 s


class Recording(ScriptedResponder):
    def __init__(self, asked):
        super().__init__("", lambda words: 1.0)
        self.chats = asked

    def reply(self, chat, words):
        self.chats.append((chat, words))
        self.text = {"9": LONG, "fail": "FAIL"}.get(words, "Red. Green.")
        return super().reply(chat, words)


@pytest.fixture(scope="module")
def asked():
    """The chat and the words that the server's model was given, for each reply."""
    return []


@pytest.fixture(scope="module")
def url(asked):
    engine = replace(fake_engine(), dialogue=lambda: Cascade(BurstTranscriber, Recording(asked)))
    with Server(engine, ServerOptions(port=0, token="sesame-key"), page=False) as server:
        yield f"ws://127.0.0.1:{server.port}"


@pytest.fixture(autouse=True)
def _key(monkeypatch):
    monkeypatch.setenv(KEY, "sesame-key")


def connected(url, part_options=(), settings=None):
    return StreamingSession(load_engine("realtime", url=url, part_options=part_options), settings)


def remote_history(asked):
    return [message.text.strip() for message in asked[-1][0].history]


def ended(events):
    return of(ev.End, events)


@pytest.mark.parametrize("part_options", [(), OURS])
def test_two_recorded_turns_are_one_conversation(url, asked, part_options):
    with connected(url, part_options, Settings(system="Be brief.", max_new_tokens=7)) as session:
        for seconds in (0.3, 0.5):
            session.feed_audio(tone(seconds), RATE)
            events = list(session.generate())
        assert texts(session) == ["3", "Red. Green.", "5", "Red. Green."]
    assert sum(len(e.samples) / e.rate for e in of(ev.Audio, events)) == pytest.approx(1, abs=0.01)
    assert events[-1].reason == "finished"
    assert remote_history(asked) == ["3", "Red. Green."]
    assert (asked[-1][0].settings.system, asked[-1][0].settings.max_new_tokens) == ("Be brief.", 7)


def test_the_servers_barge_in_stops_the_player_and_cuts_both_histories(url, asked):
    with connected(url, {"model.turn_detection": "server_vad", "model.silence": 0.2}) as session:
        session.eager = False
        session.feed_audio(np.concatenate([tone(0.9), silence(1)]), RATE)
        poll(session, lambda events: sum(len(e.samples) for e in of(ev.Audio, events)) > 45 * 24_000)
        session.feed_audio(np.concatenate([tone(2.5, hertz=900), silence(1)]), RATE)
        cut, end = of((ev.Interrupt, ev.End), poll(session, ended))[:2]
        assert (cut.kind, end.reason) == ("interrupt", "cancelled")
        assert cut.unheard and session.history[1].unheard == cut.unheard
        poll(session, lambda _: len(session.history) == 4)
    assert len(remote_history(asked)[1]) < len(LONG)


def test_with_our_detection_the_servers_items_follow_the_history(url, asked):
    with connected(url, OURS) as session:
        session.feed_audio(tone(0.3), RATE)
        list(session.generate())
        session.interrupt(12_000)
        session.feed_audio(np.concatenate([tone(0.4), silence(0.2)]), RATE)
        next(event for event in session.generate() if isinstance(event, ev.Audio))
        session.resume_turn()
        session.feed_audio(tone(0.2), RATE)
        list(session.generate())
        assert (remote_history(asked), asked[-1][1]) == (["3", "Red."], "4 2")
        session.undo()
        list(session.generate("Hello"))
        assert (remote_history(asked), asked[-1][1]) == (["3", "Red."], "Hello")
        snapshot = session.snapshot()
    with connected(url, OURS) as session:
        session.restore(snapshot)
        with pytest.raises(ModelError, match="the model broke"):
            list(session.generate("fail"))
        assert remote_history(asked) == ["3", "Red.", "Hello", "Red. Green."]


def test_with_our_detection_it_can_speak_first_but_answers_no_empty_turn(url, asked):
    with connected(url, OURS) as session:
        assert not of(ev.Text, list(session.generate()))
        list(session.respond("Say hello."))
        assert texts(session) == ["Red. Green."]
    assert "Say hello." in repr(asked[-1][0])


def test_talk_and_bench_keep_figures_and_traces_but_not_the_key(url, speak, tmp_path, monkeypatch, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            cli.main([*arguments, "--url", url])
        return ended.value.code or 0

    monkeypatch.chdir(tmp_path)
    save_audio("one.wav", speak("Hello."), RATE)
    assert run("bench", "one.wav") == 2
    assert "needs --engine" in capsys.readouterr().err
    remote = ("--engine", "realtime", "--model", "mine")
    assert run("talk", "one.wav", "--trace", "talk.jsonl", *remote) == 0
    assert run("bench", "one.wav", "--out", "bench.jsonl", "--traces", "traces", *remote) == 0
    row = json.loads((tmp_path / "bench.jsonl").read_text().splitlines()[-1])
    assert row["transcript"] and row["reply"].strip() == "Red. Green."
    for trace in ("talk.jsonl", row["trace"]):
        (turn,) = Trace.load(trace).turns().itertuples()
        assert turn.reply == row["reply"] and turn.latency_ms > 0
    assert row["latency_ms"] > 0 and row.get("context_tokens") is None
    assert not [name for name in row if name in ("detect_ms", "prompt_ms", "voice_ms")]
    assert not [file for file in tmp_path.rglob("*.jsonl") if "sesame" in file.read_text()]


def test_a_recording_that_gets_no_reply_says_how_long_it_waited(url):
    with connected(url, {"model.patience": 0.1}) as session:
        session.feed_audio(silence(0.2), RATE)
        assert [e.message for e in of(ev.Notice, session.generate())] == ["no reply began within 0.1 s"]


def test_a_setting_that_cannot_be_sent_is_named(url):
    with connected(url, OURS, Settings().updated({"temperature": 0.9})) as session:
        notices = []
        session.observers.append(notices.append)
        list(session.generate("Hello"))
    assert ["temperature" in notice.message for notice in of(ev.Notice, notices)] == [True]


def test_a_server_that_is_full_for_a_moment_is_tried_again():
    calls = []

    def server(connection):
        calls.append(json.loads(connection.recv())["session"])
        full = {"type": "error", "error": {"type": "session_limit_reached", "message": "In use."}}
        connection.send(json.dumps(full if len(calls) < 3 else {"type": "session.updated"}))
        connection.recv()

    with socket_server(server) as url:
        engine = load_engine("realtime", url=url, voice="marin", model="mine")
    assert [call["audio"]["output"]["voice"] for call in calls] == ["marin"] * 3
    assert engine.info["model"] == "mine"


def test_no_secret_reaches_an_error_even_if_the_server_repeats_it():
    def server(connection):
        said = f"bad {connection.request.headers['Authorization']} at {connection.request.path}"
        connection.send(json.dumps({"type": "error", "error": {"message": said}}))
        connection.recv()

    with socket_server(server) as url, pytest.raises(ModelError) as raised:
        load_engine("realtime", url=f"{url}?token=very%2Fsecret", model="model-name")
    assert str(raised.value).endswith("bad Bearer *** at /v1/realtime?model=model-name&token=***")


def test_what_cannot_work_is_refused_at_loading(url, monkeypatch):
    with pytest.raises(InputError, match="needs --url"):
        load_engine("realtime")
    with pytest.raises(InputError, match="server_vad"):
        load_engine("realtime", url=url, part_options={"model.silence": 1})
    with pytest.raises(ModelError, match="there is no voice"):
        load_engine("realtime", url=url, voice="nobody")
    with closed_port() as port, pytest.raises(ModelError, match="start that server"):
        load_engine("realtime", url=f"ws://127.0.0.1:{port}")
    monkeypatch.setenv(KEY, "wrong")
    with pytest.raises(ModelError, match=KEY):
        load_engine("realtime", url=url)
