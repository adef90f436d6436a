import io
import json
from dataclasses import replace

import pytest
from safetensors import safe_open
from safetensors.numpy import save

from tests.fakes import RATE, BurstTranscriber, fake_engine, of_kind, silence, tone, until
from tests.models.remote.loopback import closed_port
from tests.web.fakes import Caller
from toolkit import StreamingSession, load_audio
from toolkit.analysis.trace import Trace
from toolkit.models.llm import loading as repliers
from toolkit.models.options import EngineOptions
from toolkit.parts.cascade import Cascade
from toolkit.web.service import recordings


def test_a_conversation_is_fetched_by_its_key_until_later_ones_replace_it(serve, http):
    server = serve()
    with Caller(server, monitor=1) as caller:
        url = f"{server.url}/api/conversations/{caller.wait('conversation')['key']}"
        assert http.get(f"{url}/audio.wav").json() == {"detail": "Nothing has been said yet."}
        caller.ask("one two")
        caller.wait("state", state="waiting")
    until(lambda: server.connections.conversations == 0)
    assert of_kind(Trace.load(io.BytesIO(http.get(f"{url}/trace.jsonl").content)).events, "end")
    assert (load_audio(io.BytesIO(http.get(f"{url}/audio.wav").content)) > 0.1).sum() in range(
        RATE - 9, RATE + 9
    )
    assert http.get(f"{url}x/trace.jsonl").status_code == 404
    for _ in range(recordings.KEPT_AFTER_END):
        with Caller(server, monitor=1) as caller:
            caller.sync()
    until(lambda: http.get(f"{url}/trace.jsonl").status_code == 404)


def test_a_long_recording_stays_bounded_and_keeps_its_newest_sound(monkeypatch):
    monkeypatch.setattr(recordings, "MAX_SAMPLES", 2 * RATE)
    monkeypatch.setattr(recordings, "MAX_EVENTS", 200)
    session = StreamingSession(fake_engine())
    recording = recordings.Recording(session.snapshot())
    recording.follow(session)
    for _ in range(100):
        session.feed_audio(tone(0.3), RATE)
        session.feed_audio(silence(0.1), RATE)
        list(session.generate())
    events = recording.trace.events
    assert 100 < len(events) <= 200 and of_kind(events, "outline")
    assert RATE < sum(len(e.samples) for e in events if e.kind in ("audio", "user_audio")) <= 2 * RATE
    assert of_kind(events, "audio")[-1].turn == 100
    assert "is missing" in of_kind(recording.so_far().events, "notice")[0].message


def test_open_tabs_lose_their_recordings_only_to_the_limit_on_memory_and_after_closed_ones(monkeypatch):
    monkeypatch.setattr(recordings.Recording, "size", recordings.MAX_ENDED_BYTES // 6)
    kept, made = recordings.Recordings(), []
    for held in (True, False, *[True] * 6):
        made.append(recording := kept.start(None))
        recording.held = held
        kept.end(recording)
        assert (kept.get(made[0].key) is None) == (len(made) == 8)
    assert [recording for recording in made if kept.get(recording.key)] == made[2:]


def test_uploads_that_are_too_large_or_no_trace_are_refused(serve, http):
    url = serve(upload_bytes=1000).url + "/api/report"
    assert http.post(url, content=bytes(1001)).status_code == 413
    assert http.post(url, content=iter([bytes(600)] * 2)).status_code == 413
    refusal = http.post(url, content=b"not a trace\n")
    assert refusal.status_code == 400 and "Cannot read trace.jsonl" in refusal.json()["detail"]


def test_no_secret_of_an_endpoint_reaches_the_page(serve, http, monkeypatch):
    monkeypatch.setattr("toolkit.models.remote.chat_endpoint.ChatEndpoint._choose", lambda *_: ("m", {}))
    with closed_port() as port:
        options = EngineOptions(llm="m", llm_url=f"http://bob:PASSWORD@127.0.0.1:{port}/v1?key=SECRET")
        model = repliers.load("m", options)
        remote = replace(fake_engine(), dialogue=lambda: Cascade(BurstTranscriber, model.adapter()))
        server = serve(replace(remote, info=model.info, options=options))
        with Caller(server, monitor=1) as caller:
            url = f"{server.url}/api/conversations/{caller.wait('conversation')['key']}"
            caller.ask("Hello")
    paths = (f"{server.url}/api/info", f"{url}/trace.jsonl", f"{url}/saved.safetensors")
    shown = repr(caller.messages) + "".join(http.get(path).text for path in paths)
    assert str(port) in caller.of("error")[0]["text"] and "PASSWORD" not in shown and "SECRET" not in shown


@pytest.mark.parametrize("place", ["document", "settings"])
def test_a_saved_conversation_cannot_name_code_to_run(serve, http, tmp_path, monkeypatch, place):
    monkeypatch.setattr("toolkit.models.parts.find", (found := []).append)
    server, path = serve(), tmp_path / "saved.safetensors"
    StreamingSession(fake_engine(), history=[{"role": "user", "content": "one"}]).snapshot().save(path)
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    document = json.loads(metadata["conversation"])
    named = dict.fromkeys(("voice", "llm", "tools"), "tests.fakes:WordVoice")
    (document if place == "document" else document["settings"]).update(named)
    body = save({}, metadata | {"conversation": json.dumps(document)})
    answer = http.post(f"{server.url}/api/conversations", content=body).json()
    if place == "settings":
        assert "there is no setting 'voice'" in answer["detail"]
    else:
        with Caller(server, resume=1, **{"llm": named["llm"], "voice.normaliser": named["llm"]}) as caller:
            caller.tell("resume", key=answer["key"])
            assert caller.wait("resumed")["messages"][0]["text"] == "one" and caller.ask("two") == "two"
    assert not found and "WordVoice" not in repr(answer)
