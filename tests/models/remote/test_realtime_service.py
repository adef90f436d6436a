"""`--engine realtime`, against a stand-in for OpenAI's service whose events are checked by OpenAI's types."""

import json

import pytest
from openai.types.realtime import RealtimeClientEvent, RealtimeServerEvent
from pydantic import TypeAdapter

from tests.fakes import RATE, texts, tone
from tests.models.remote.loopback import of, poll, socket_server
from toolkit import Settings, StreamingSession, load_engine
from toolkit import events as ev
from toolkit.errors import ModelError
from toolkit.models.remote import realtime_client

CLIENT, SERVER = TypeAdapter(RealtimeClientEvent), TypeAdapter(RealtimeServerEvent)
LIMITED = {"type": "tokens", "code": "rate_limit_exceeded", "message": "Rate limit reached."}
BOTH = pytest.mark.parametrize("detection", ["ours", "server"])


class Service:
    """Plays one script a turn. With its own detection, a turn ends at the first silence after a sound."""

    def __init__(self, *scripts):
        self.scripts, self.sessions, self.items, self.turn = list(scripts), [], [], 0

    def __call__(self, connection):
        self.connection, self.ids, loud = connection, {}, False
        for message in connection:
            CLIENT.validate_json(message)
            event = json.loads(message)
            self.ids[kind := event["type"]] = event["event_id"]
            if kind == "session.update":
                self.sessions.append(event["session"])
                self.send("session.updated", session=event["session"])
            elif kind == "conversation.item.create":
                self.items.append(event["item"])
            elif kind == "response.create":
                self.play()
            elif "audio" in event and "turn_detection" not in self.sessions[-1]["audio"]["input"]:
                was, loud = loud, bool(event["audio"].strip("A="))
                if was and not loud:
                    self.play()

    def play(self):
        self.turn += 1
        self.send("input_audio_buffer.committed", item_id=f"user{self.turn}")
        self.scripts.pop(0)(self)

    def send(self, kind, **fields):
        SERVER.validate_python(event := {"type": kind, "event_id": "e", **fields})
        self.connection.send(json.dumps(event))

    def words(self, text, turn=None):
        fields = {"item_id": f"user{turn or self.turn}", "content_index": 0, "transcript": text}
        usage = {"type": "duration", "seconds": 1}
        self.send("conversation.item.input_audio_transcription.completed", **fields, usage=usage)

    def respond(self, text, status="completed", **details):
        response = {"id": f"response{self.turn}"}
        self.send("response.created", response=response)
        if text:
            place = {"response_id": response["id"], "item_id": "reply", "output_index": 0, "content_index": 0}
            self.send("response.output_text.delta", **place, delta=text)
        self.send("response.done", response=response | {"status": status, "status_details": details})

    def error(self, cause):
        self.send("error", error=LIMITED | {"event_id": cause})


def well(service):
    service.words("Hello")
    service.respond("Hi.")


@pytest.fixture
def call(request):
    def start(service, detection, settings=None, language="en", **options):
        url = (server := socket_server(service)).__enter__()
        request.addfinalizer(lambda: server.__exit__(None, None, None))
        options = {f"model.{name}": value for name, value in {"turn_detection": detection, **options}.items()}
        engine = load_engine("realtime", url=url, part_options=options, language=language)
        request.addfinalizer((session := StreamingSession(engine, settings, eager=False)).close)
        return session

    return start


def turn(session):
    session.feed_audio(tone(0.2), RATE)
    return list(session.generate())


@BOTH
def test_a_reply_waits_for_words_that_come_after_it(call, detection, monkeypatch):
    monkeypatch.setattr(realtime_client, "LATE_WORDS", 1e6)
    session = call(service := Service(lambda service: service.respond("Hi.")), detection)
    session.feed_audio(tone(0.2), RATE)
    awaits, looks = session.dialogue._awaits_words, []

    def at_last(since):
        looks.append(awaits(since))
        if looks.count(True) == 3 and looks[-1]:
            service.words("Hello")
        return looks[-1]

    monkeypatch.setattr(session.dialogue, "_awaits_words", at_last)
    list(session.generate())
    assert texts(session) == ["Hello", "Hi."]


@BOTH
def test_words_that_come_too_late_are_reported_and_join_no_other_turn(call, detection, monkeypatch):
    def second(service):
        service.words("First", turn=1)
        well(service)

    monkeypatch.setattr(realtime_client, "LATE_WORDS", 0)
    session = call(Service(lambda service: service.respond("One."), second), detection)
    turn(session)
    (notice,) = of(ev.Notice, turn(session))
    assert texts(session)[-3:] == ["One.", "Hello", "Hi."] and notice.message.endswith("history: First")


@BOTH
@pytest.mark.parametrize("cause", ["an earlier event", None])
def test_an_unrelated_error_fails_no_turn(call, detection, cause):
    def script(service):
        service.error(cause)
        well(service)

    session = call(Service(script), detection)
    events = turn(session)
    assert texts(session) == ["Hello", "Hi."] and "Rate limit" in of(ev.Notice, events)[0].message


FAILURES = {
    "Rate limit reached": lambda service: service.respond("", "failed", error=LIMITED),
    "insufficient_quota": lambda service: service.respond("", "failed", error={"code": "insufficient_quota"}),
    "content_filter": lambda service: service.respond("", "incomplete", reason="content_filter"),
    "Rate limit": lambda service: service.error(service.ids.get("response.create")),
    "Rate": lambda service: service.error(None),
}


@BOTH
@pytest.mark.parametrize("cause", FAILURES)
def test_a_failed_response_is_an_error_with_its_cause_and_the_next_turn_works(
    call, detection, cause, monkeypatch
):
    monkeypatch.setattr(realtime_client, "SUSPECT", 0)
    monkeypatch.setattr(realtime_client, "LATE_WORDS", 0)
    session = call(Service(FAILURES[cause], well), detection)
    with pytest.raises(ModelError, match=f"failed to answer: {cause}"):
        turn(session)
    turn(session)
    assert texts(session) == ["Hello", "Hi."]


def test_a_refused_commit_fails_the_turn_although_a_response_follows(call):
    def script(service):
        service.error(service.ids["input_audio_buffer.commit"])
        service.respond("To nothing.")

    session = call(Service(script, well), "ours")
    with pytest.raises(ModelError, match="Rate limit"):
        turn(session)
    turn(session)
    assert texts(session) == ["Hello", "Hi."]


def test_a_live_call_ends_a_failed_response_with_its_cause(call, monkeypatch):
    monkeypatch.setattr(realtime_client, "LATE_WORDS", 0)
    session = call(service := Service(FAILURES["insufficient_quota"]), "server")
    session.begin_turn()
    poll(session, lambda _: len(service.sessions) == 2 and session.dialogue._ready)
    service.play()
    (end,) = of(ev.End, poll(session, lambda events: of(ev.End, events)))
    assert (end.reason, end.detail) == ("invalid", "insufficient_quota")


@pytest.mark.parametrize(
    ("options", "sent"),
    [
        ({}, {"model": "gpt-transcribe", "languages": ["de"]}),
        ({"transcription": "whisper-1"}, {"model": "whisper-1", "language": "de"}),
    ],
)
def test_the_session_is_asked_for_in_the_services_own_terms(call, options, sent):
    turn(call(service := Service(well), "ours", Settings(max_new_tokens=5000), "de", **options))
    session = service.sessions[-1]
    assert (session["audio"]["input"]["transcription"], session["max_output_tokens"]) == (sent, "inf")
