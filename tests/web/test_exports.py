import io

from tests.fakes import RATE, fake_engine, of_kind, silence, tone, until
from tests.web.fakes import Caller
from toolkit import StreamingSession, load_audio
from toolkit.analysis.trace import Trace
from toolkit.web import recordings


def test_a_conversation_is_fetched_by_its_key_until_later_ones_replace_it(serve, http):
    server = serve()
    with Caller(server, monitor=1) as caller:
        url = f"{server.url}/api/conversations/{caller.wait('conversation')['key']}"
        assert http.get(f"{url}/audio.wav").json() == {"detail": "Nothing has been said yet."}
        caller.ask("one two")
    until(lambda: server.switchboard.conversations == 0)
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
    recording = recordings.Recording(session)
    for _ in range(100):
        session.feed_audio(tone(0.3), RATE)
        session.feed_audio(silence(0.1), RATE)
        list(session.generate())
    events = recording.trace.events
    assert 100 < len(events) <= 200 and of_kind(events, "outline")
    assert RATE < sum(len(e.samples) for e in events if e.kind in ("audio", "user_audio")) <= 2 * RATE
    assert of_kind(events, "audio")[-1].turn == 100


def test_uploads_that_are_too_large_or_no_trace_are_refused(serve, http):
    url = serve(upload_bytes=1000).url + "/api/report"
    assert http.post(url, content=bytes(1001)).status_code == 413
    assert http.post(url, content=iter([bytes(600)] * 2)).status_code == 413
    refusal = http.post(url, content=b"not a trace\n")
    assert refusal.status_code == 400 and "Cannot read trace.jsonl" in refusal.json()["detail"]
