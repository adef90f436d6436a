"""`/v1/realtime`, through OpenAI's own client. Every event is also checked against that client's types."""

import base64
import json
import random
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np
import pytest
from openai import OpenAI
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.fakes import TIMEOUT, BurstTranscriber, WordVoice, fake_engine
from tests.models.remote.fake_omni import FakeOmni
from tests.models.remote.loopback import socket_server
from tests.session.bots import Bot, engine_of
from toolkit import TextStreamBridge, load_engine
from toolkit import events as ev
from toolkit.engine import Capabilities, Engine
from toolkit.generation.chat import Settings
from toolkit.generation.message import MAX_TEXT
from toolkit.generation.tools import Tool
from toolkit.io.audio_files import save_audio
from toolkit.models.moshi import tiny
from toolkit.models.moshi.engine import load as load_moshi
from toolkit.streams.audio import resample, to_pcm16
from toolkit.web.options import Limits, ServerOptions
from toolkit.web.protocols.realtime import inputs
from toolkit.web.protocols.realtime.config import MAX_TOKENS
from toolkit.web.server import Server

RATE = 24_000
MANUAL = {"audio": {"input": {"turn_detection": None}}}
TYPES = TypeAdapter(RealtimeServerEvent)
TRANSCRIBED = "conversation.item.input_audio_transcription.completed"
AUDIO, WORDS = "response.output_audio.delta", "response.output_audio_transcript.delta"
WEATHER = {
    "type": "function",
    "name": "weather",
    "description": "Look it up.",
    "parameters": {"type": "object"},
}
WHISTLE = (0.02 * np.sin(np.arange(160_000))).astype(np.float32)  # unlike `loud`, which is then no echo


class Loudness:
    rate, hop = 16_000, 512

    def __init__(self):
        self.rest = np.zeros(0, np.float32)

    def push(self, samples):
        audio = np.concatenate([self.rest, samples])
        whole, self.rest = np.split(audio, [len(audio) // self.hop * self.hop])
        return [float(np.abs(frame).max() > 0.05) for frame in whole.reshape(-1, self.hop)]


class Counter:
    """Hears how many tenths of a second were loud, and says three words of 10 s each."""

    length = 0

    def __init__(self, chats):
        self.chats, self.loud = chats, 0

    def begin_turn(self):
        self.loud = 0

    def hear(self, samples):
        self.loud += np.count_nonzero(samples > 0.1)

    def prefill(self, chat):
        yield from ()

    def reply(self, chat, text):
        self.chats.append(chat)
        yield ev.Transcript(text or f"{round(self.loud / 1600)} tenths", final=True)
        for length, word in enumerate(("One", " two", " six"), 20):
            yield ev.Token(0, length)
            yield ev.Text(word)
            yield ev.Audio(WHISTLE, 16_000)
            if text == "fail":
                raise RuntimeError("the model broke")
        if text == "call":
            yield from (ev.ToolCall("", tool.name, '{"city": "Oslo"}') for tool in chat.tools)
        while text == "go on":
            threading.Event().wait(0.005)
            yield ev.Step("thinking")
        yield ev.End("finished")

    def close(self):
        pass


class Client:
    def __init__(self, connection):
        self.api, self.seen, self.asked = connection, [], False

    def until(self, kind):
        """The events up to and including the next of that type."""
        start = len(self.seen)
        while len(self.seen) == start or self.seen[-1].type != kind:
            raw = self.api._connection.recv(TIMEOUT)
            self.seen.append(self.api.parse_event(raw))
            if not (self.asked and self.seen[-1].type.startswith("toolkit.")):
                TYPES.validate_json(raw)
            assert kind == "error" or self.seen[-1].type != "error", raw
        return self.seen[start:]

    def update(self, values):
        self.api.session.update(session={"type": "realtime", **values})
        return self.until("session.updated")[-1].session

    def append(self, samples):
        for piece in np.array_split(samples, max(1, len(samples) // 2400)):
            self.api.input_audio_buffer.append(audio=base64.b64encode(to_pcm16(piece)).decode())

    def ask(self, text, until="response.done", response=None):
        self.api.conversation.item.create(item=message("user", text))
        self.api.response.create(response=response or {})
        return self.until(until)

    def respond(self, response=None):
        self.api.response.create(response=response or {})
        return self.until("response.done")

    def do(self, action, answer, name):
        self.api.send({"type": f"conversation.item.{action}", "item_id": name})
        return self.until(f"conversation.item.{answer}")[-1]

    def answer(self):
        self.api.input_audio_buffer.commit()
        self.api.response.create()
        return self.until("response.done")

    def refused(self, event):
        self.api.send({**event, "event_id": "mine"})
        error = self.until("error")[-1].error
        assert error.event_id == "mine"
        return f"{error.code}: {error.message}"


@contextmanager
def calling(server, key="key"):
    with OpenAI(api_key=key, base_url=f"http://127.0.0.1:{server.port}/v1").realtime.connect(
        model="any"
    ) as api:
        client = Client(api)
        client.until("session.created")
        yield client


def serving(engine, settings=None, **limits):
    return Server(engine, ServerOptions(port=0, token="key", limits=Limits(**limits)), settings, page=False)


@pytest.fixture(scope="module")
def chats():
    """What the model was shown, for each reply."""
    return []


@pytest.fixture(scope="module")
def server(chats):
    with serving(
        Engine(lambda: Counter(chats), capabilities=Capabilities(tools=True), detector=Loudness),
        message_bytes=2**20,
    ) as server:
        yield server


@pytest.fixture
def client(server):
    with calling(server) as client:
        yield client


def message(role, text, name=None):
    content = [{"type": "output_text" if role == "assistant" else "input_text", "text": text}]
    return {"type": "message", "role": role, "content": content, "id": name}


def loud(seconds):
    return np.full(int(seconds * RATE), 0.3, np.float32)


def of(kind, events):
    return [event for event in events if event.type == kind]


def said(events, kind=WORDS):
    return "".join(event.delta for event in of(kind, events))


def audio(events):
    return np.frombuffer(b"".join(base64.b64decode(event.delta) for event in of(AUDIO, events)), "<i2")


def history(chat):
    return [message.text for message in chat.history]


def test_the_real_engine_answers_speech_with_speech(engine):
    bridge = TextStreamBridge(engine.voice)
    question = np.concatenate(list(bridge.stream(["Tell me the capital of France."])))
    with serving(engine, Settings(max_new_tokens=12)) as server, calling(server) as client:
        client.update(MANUAL)
        client.append(resample(question, bridge.rate, RATE))
        events = client.answer()
        assert "max_context" in client.refused(item({"type": "input_text", "text": "Bus 12345. " * 650}))
    assert "capital of france" in of(TRANSCRIBED, events)[0].transcript.lower()
    assert "Paris" in said(events)
    assert np.count_nonzero(np.abs(audio(events)) > 300) > RATE / 2


def test_a_turn_by_hand_gives_the_protocols_events_in_order(client):
    assert client.update(MANUAL).audio.input.turn_detection is None
    client.append(loud(0.5))
    events = client.answer()
    assert list(dict.fromkeys(event.type for event in events)) == [
        *("input_audio_buffer.committed", "conversation.item.added", "conversation.item.done"),
        *("response.created", TRANSCRIBED, "response.output_item.added", "response.content_part.added"),
        *(WORDS, AUDIO, "response.output_audio.done", "response.output_audio_transcript.done"),
        *("response.content_part.done", "response.output_item.done", "response.done"),
    ]
    (heard,), response = of(TRANSCRIBED, events), events[-1].response
    assert (heard.transcript, heard.item_id, heard.usage.seconds) == ("5 tenths", events[0].item_id, 0.5)
    assert (response.status, response.output[0].content[0].transcript) == ("completed", "One two six")
    assert len(audio(events)) == 30 * RATE


def test_only_committed_audio_is_answered_and_the_rest_waits(client, chats):
    client.update(MANUAL)
    client.append(loud(0.3))
    client.api.input_audio_buffer.commit()
    client.append(loud(0.7))
    client.api.input_audio_buffer.clear()
    client.append(loud(0.2))
    client.api.input_audio_buffer.commit()
    client.append(loud(0.9))
    client.api.response.create()
    events = client.until("response.done")
    assert of("input_audio_buffer.cleared", events)
    assert [of(TRANSCRIBED, e)[0].transcript for e in (events, client.answer())] == ["5 tenths", "9 tenths"]
    assert history(chats[-1]) == ["5 tenths", "One two six"]


def test_audio_during_a_response_does_not_stop_it_but_cancel_does(client):
    client.update(MANUAL)
    client.ask("go on", until=AUDIO)
    client.append(loud(0.4))
    assert "already_has_active_response" in client.refused({"type": "response.create"})
    assert not of("response.done", client.seen)
    client.api.response.cancel()
    response = client.until("response.done")[-1].response
    assert (response.status, response.status_details.reason) == ("cancelled", "client_cancelled")
    assert of(TRANSCRIBED, client.answer())[0].transcript == "4 tenths"


@pytest.mark.parametrize("session", [MANUAL, {}])
def test_history_keeps_a_whole_reply_unless_it_is_truncated(client, chats, session):
    client.update(session)
    client.ask("first")
    item = client.ask("second")[-1].response.output[0].id
    cut = {"type": "conversation.item.truncate", "item_id": item, "content_index": 0}
    assert "from 0 to 30000" in client.refused({**cut, "audio_end_ms": 30_001})
    client.api.conversation.item.truncate(item_id=item, content_index=0, audio_end_ms=20_000)
    assert client.until("conversation.item.truncated")[-1].audio_end_ms == 20_000
    client.ask("third")
    assert history(chats[-1]) == ["first", "One two six", "second", "One two"]


def test_detected_speech_is_answered_and_can_interrupt(client):
    for asked, pause in (({}, 500), ({"silence_duration_ms": 300}, 300)):
        session = client.update({"audio": {"input": {"turn_detection": {"type": "server_vad", **asked}}}})
        assert session.audio.input.turn_detection.silence_duration_ms == pause
    client.append(np.concatenate([np.zeros(RATE), loud(0.6), np.zeros(RATE)]))
    events = client.until("response.done")
    started, stopped, committed = events[:3]
    assert (started.audio_start_ms, stopped.audio_end_ms) == pytest.approx((1000, 1600), abs=100)
    assert started.item_id == stopped.item_id == committed.item_id == of(TRANSCRIBED, events)[0].item_id
    assert said(events) == "One two six"
    client.ask("go on", until=AUDIO)
    client.append(loud(0.5))
    assert client.until("response.done")[-1].response.status_details.reason == "turn_detected"
    assert of(TRANSCRIBED, client.until("response.done"))[0].transcript == "5 tenths"


@pytest.fixture
def overheard(chats):
    """A client in the middle of a long reply, and a way to say some words over it."""
    words = [""]

    class Ears(BurstTranscriber):
        def final(self):
            yield ev.Transcript(words[0], final=True)

    def sound(text):
        words[0], start = text, len(client.seen)
        client.append(np.concatenate([loud(0.4), np.zeros(RATE // 2)]))
        while client.until("toolkit.overlap")[-1].decision == "undecided":
            pass
        return client.seen[start:]

    engine = Engine(
        lambda: Counter(chats), capabilities=Capabilities(tools=True), detector=Loudness, transcriber=Ears
    )
    with serving(engine) as server, calling(server) as client:
        client.asked = True
        client.update({"include": ["toolkit.*"]})
        client.ask("first")
        yield client, sound


@pytest.mark.parametrize(("words", "decision"), [("Mm-hmm.", "backchannel"), ("", "noise")])
def test_a_backchannel_or_a_noise_over_a_reply_is_not_speech(overheard, words, decision):
    client, sound = overheard
    assert [event.decision for event in sound(words)] == ["undecided", decision]
    client.api.session.update(session={"type": "realtime"})
    assert len(client.until("session.updated")) == 1


def test_an_interruption_is_speech_from_its_onset_and_may_be_truncated_late(overheard, chats):
    client, sound = overheard
    reply = client.seen[-1].response.output[0].id
    assert sound("Wait, what about Rome?")[-1].decision == "interruption"
    client.append(np.zeros(3 * RATE))
    events = client.until("response.done")
    assert (events[0].type, events[0].audio_start_ms < 100) == ("input_audio_buffer.speech_started", True)
    assert of(TRANSCRIBED, events)[0].transcript == "4 tenths"
    client.api.conversation.item.truncate(item_id=reply, content_index=0, audio_end_ms=0)
    client.ask("next")
    assert [text for text in history(chats[-1]) if text] == ["first", "4 tenths", "One two six"]


def test_a_hesitation_takes_back_the_response_and_its_items(client, chats):
    before = client.ask("first")[-1].response.output[0].id
    client.api.conversation.item.truncate(item_id=before, content_index=0, audio_end_ms=30_000)
    client.until("conversation.item.truncated")
    client.append(np.concatenate([loud(0.5), np.zeros(int(0.7 * RATE))]))
    first = client.until(AUDIO)
    client.append(loud(0.3))
    events = client.until("input_audio_buffer.speech_started")
    gone = [event.item_id for event in of("conversation.item.deleted", events)]
    assert gone == [first[-1].item_id, first[0].item_id]
    client.api.conversation.item.truncate(item_id=gone[0], content_index=0, audio_end_ms=100)
    client.api.conversation.item.retrieve(item_id=gone[0])
    client.api.conversation.item.delete(item_id=gone[0])
    events = client.until("response.done")
    assert of("conversation.item.truncated", events) and of("conversation.item.retrieved", events)
    assert of("input_audio_buffer.committed", events)[0].previous_item_id == before
    assert of(TRANSCRIBED, events)[0].transcript == "8 tenths"
    assert history(chats[-1]) == ["first", "One two six"]


def test_it_speaks_first_with_a_responses_own_instructions_and_limit(client, chats):
    client.update({"instructions": "Be brief."})
    events = client.respond({"instructions": "Be brief.\nGreet.", "max_output_tokens": 9})
    assert (chats[-1].instructions, chats[-1].settings.max_new_tokens) == ("Greet.", 9)
    usage = events[-1].response.usage
    assert (usage.input_tokens, usage.output_tokens, usage.total_tokens) == (20, 3, 23)
    client.update(MANUAL)
    client.append(loud(0.4))
    client.api.input_audio_buffer.commit()
    assert of(TRANSCRIBED, client.respond({"instructions": "Rhyme."}))[0].transcript == "4 tenths"
    assert (chats[-1].instructions, chats[-1].settings.max_new_tokens) == ("Rhyme.", MAX_TOKENS)


def test_the_servers_greeting_waits_for_the_clients_format():
    with serving(fake_engine(), Settings(greeting="Hello there")) as server, calling(server) as client:
        client.update({"audio": {"output": {"format": {"type": "audio/pcmu"}}}})
        events = client.until("response.done")
    assert said(events) == "Hello there"
    assert sum(len(base64.b64decode(event.delta)) for event in of(AUDIO, events)) == 8000


def test_items_are_seeded_inserted_cut_retrieved_and_deleted(client, chats):
    create = client.api.conversation.item.create
    create(item=message("user", "Who are you?", "a"))
    create(item=message("assistant", "Ada.", "b"))
    create(item=message("system", "Be Ada.", "c"), previous_item_id="root")
    events = client.ask("first")
    assert [(m.role, m.text) for m in chats[-1].history] == [
        *(("system", "Be Ada."), ("user", "Who are you?"), ("assistant", "Ada."))
    ]
    assert [e.previous_item_id for e in of("conversation.item.added", events)[:4]] == [None, "a", None, "b"]
    question, reply = (e.item.id for e in of("conversation.item.added", events)[3:])
    assert "duplicate" in client.refused(
        {"type": "conversation.item.create", "item": message("user", "x", "a")}
    )
    client.ask("second")
    client.api.conversation.item.truncate(item_id=reply, content_index=0, audio_end_ms=10_000)
    assert client.do("retrieve", "retrieved", reply).item.content[0].transcript == "One"
    create(item=message("system", "Mind this."), previous_item_id=reply)
    for name in ("a", question):
        client.do("delete", "deleted", name)
    client.ask("third")
    assert history(chats[-1]) == ["Be Ada.", "Ada.", "One", "Mind this.", "second", "One two six"]


def test_deleted_audio_is_not_answered_and_a_deleted_reply_is_stopped(client, chats):
    client.update(MANUAL)
    client.append(loud(0.3))
    client.api.input_audio_buffer.commit()
    client.do("delete", "deleted", client.until("input_audio_buffer.committed")[-1].item_id)
    client.append(loud(0.5))
    assert of(TRANSCRIBED, client.answer())[0].transcript == "5 tenths"
    client.do("delete", "deleted", client.ask("go on", until=AUDIO)[-1].item_id)
    assert of("response.done", client.seen)[-1].response.status == "cancelled"
    client.respond()
    assert history(chats[-1]) == ["5 tenths", "One two six", "go on"]


def test_a_clients_tool_is_called_and_its_output_answered(client, chats):
    session = client.update({"instructions": "Use tools.", "tools": [WEATHER]})
    assert (session.instructions, session.tools[0].name) == ("Use tools.", "weather")
    events = client.ask("call")
    _, call = events[-1].response.output
    (done,) = of("response.function_call_arguments.done", events)
    assert (call.name, json.loads(call.arguments), call.call_id) == (
        "weather",
        {"city": "Oslo"},
        done.call_id,
    )
    output = {"type": "function_call_output", "call_id": call.call_id, "output": "sunny"}
    client.api.conversation.item.create(item=output)
    client.respond({"tool_choice": "none"})
    _, asked, result = chats[-1].history
    assert (asked.text, asked.calls[0].id, chats[-1].tools) == ("One two six", call.call_id, ())
    assert (result.role, result.text, result.call_id) == ("tool", "sunny", call.call_id)
    client.do("delete", "deleted", call.id)
    client.respond()
    assert (chats[-1].history[1].text, chats[-1].history[1].calls) == ("One two six", ())


def test_the_servers_own_tool_runs_unseen(chats):
    ran = []
    tool = Tool("clock", function=lambda city: ran.append(city) or "noon")
    engine = Engine(
        lambda: Counter(chats), capabilities=Capabilities(tools=True), detector=Loudness, tools=(tool,)
    )
    with serving(engine) as server, calling(server) as client:
        output = client.ask("call")[-1].response.output
    assert (ran, [item.type for item in output]) == (["Oslo"], ["message"])


def test_an_update_during_a_response_counts_from_the_next(client, chats):
    client.ask("go on", until=AUDIO)
    client.update({"instructions": "Changed.", "max_output_tokens": 5, "output_modalities": ["text"]})
    assert not of("response.done", client.seen)
    client.api.response.cancel()
    client.until("response.done")
    assert not of(AUDIO, client.ask("next"))
    assert (chats[-1].settings.system, chats[-1].settings.max_new_tokens) == ("Changed.", 5)
    assert history(chats[-1])[0] == "go on"


def test_our_own_events_go_only_to_a_client_that_asks(server, client):
    client.update({"tools": [{"type": "mcp", "server_label": "x"}, WEATHER]})
    client.asked = True
    client.update({"include": ["toolkit.*"], "tools": [WEATHER], "tool_choice": "required"})
    assert ["forced" in event.message for event in of("toolkit.notice", client.seen)] == [True]
    with connect(f"ws://127.0.0.1:{server.port}/v1/realtime?token=key&include=toolkit.*") as socket:
        socket.send(json.dumps(update(tool_choice="required")))
        assert [json.loads(socket.recv(TIMEOUT))["type"] for _ in range(2)][1] == "toolkit.notice"


def test_a_sample_may_be_split_between_messages(client, monkeypatch):
    heard = []
    monkeypatch.setattr(inputs.ManualInput, "append", lambda self, samples, *_, busy: heard.append(samples))
    client.update(MANUAL)
    ramp = np.arange(4800, dtype="<i2")
    for part in (ramp.tobytes()[:4801], ramp.tobytes()[4801:]):
        client.api.input_audio_buffer.append(audio=base64.b64encode(part).decode())
    client.update({})
    assert np.array_equal(np.concatenate(heard), ramp / 32768)


@pytest.mark.parametrize(("kind", "level", "zero"), [("audio/pcmu", 0x9C, 0xFF), ("audio/pcma", 0xB6, 0xD5)])
def test_telephone_audio_goes_both_ways(kind, level, zero):
    """By G.711's tables, those bytes are 0.3 and 0."""
    with serving(fake_engine("Red.")) as server, calling(server) as client:
        form = {"format": {"type": kind}}
        session = client.update({"audio": {"input": {**form, "turn_detection": None}, "output": form}})
        sound = bytes([zero] * 800 + [level] * 4000 + [zero] * 800)
        client.api.input_audio_buffer.append(audio=base64.b64encode(sound).decode())
        events = client.answer()
    reply = b"".join(base64.b64decode(event.delta) for event in of(AUDIO, events))
    assert (session.audio.output.format.type, of(TRANSCRIBED, events)[0].transcript) == (kind, "5")
    assert (len(reply), reply[2000]) == (4000, {"audio/pcmu": 0xA5, "audio/pcma": 0x8C}[kind])  # 0.2


def test_loading_one_callers_voice_keeps_nobody_waiting(monkeypatch):
    loading, loaded = threading.Event(), threading.Event()

    def slowly(name):
        loading.set()
        assert loaded.wait(2 * TIMEOUT)
        return WordVoice()

    engine = replace(fake_engine(), dialogue=lambda: Counter([]), voice=WordVoice())
    with serving(engine) as server, calling(server) as one, calling(server) as other:
        monkeypatch.setattr(server.service, "voice", slowly)
        one.update({"output_modalities": ["text"]})
        one.ask("go on", until="response.output_text.delta")
        one.api.session.update(session={"type": "realtime", "audio": {"output": {"voice": "slow"}}})
        assert loading.wait(TIMEOUT)
        assert said(other.ask("Hello")) == "One two six"
        loaded.set()


def test_settings_change_and_the_history_stays(client, chats):
    client.ask("first")
    session = client.update(
        {"instructions": "Be brief.", "output_modalities": ["text"], "max_output_tokens": 7}
    )
    assert (session.instructions, session.output_modalities) == ("Be brief.", ["text"])
    events = client.ask("second", response={"metadata": {"mine": "1"}})
    assert said(events, "response.output_text.delta") == "One two six"
    assert not of(AUDIO, events)
    assert events[-1].response.metadata == {"mine": "1"}
    assert (chats[-1].settings.system, chats[-1].settings.max_new_tokens) == ("Be brief.", 7)
    assert history(chats[-1]) == ["first", "One two six"]


def test_a_model_that_fails_ends_only_its_response(client):
    response = client.ask("fail")[-1].response
    assert (response.status, response.status_details.error.message) == ("failed", "the model broke")
    assert client.ask("again")[-1].response.status == "completed"


class Stumbler(Bot):
    """Fails before its first word, until it is `steady`."""

    steady = False

    def reply(self, messages, tools):
        if not self.steady:
            raise RuntimeError("busy")
        return super().reply(messages, tools)


@pytest.mark.parametrize("way", ["typed", "committed", "detected"])
def test_a_question_outlives_responses_that_fail_before_their_first_word(way):
    with serving(engine_of(bot := Stumbler())) as server, calling(server) as client:
        client.update({} if way == "detected" else MANUAL)
        if way != "typed":
            client.append(np.concatenate([loud(0.5), np.zeros(4 * RATE)]))
        begin = {"typed": lambda: client.ask("5"), "committed": client.answer}.get(way)
        first = begin() if begin else client.until("response.done")
        assert [events[-1].response.status for events in (first, client.respond())] == ["failed"] * 2
        bot.steady = True
        client.respond()
        assert bot.seen() == [("user", "5")]
        client.do("delete", "deleted", of("conversation.item.added", first)[0].item.id)
        client.ask("next")
        assert bot.seen() == [("assistant", "Fine."), ("user", "next")]


def test_a_standard_client_is_told_which_items_were_evicted():
    with serving(engine_of(bot := Bot()), Settings(max_context=256)) as server, calling(server) as client:
        client.update(MANUAL)
        for number in range(12):
            client.ask(f"Question {number} " + "x" * 60)
        gone = {event.item_id for event in of("conversation.item.deleted", client.seen)}
        items = [event.item for event in of("conversation.item.done", client.seen)]
    left = [item.content[0] for item in items if item.id not in gone]
    kept = [getattr(part, "transcript", None) or part.text for part in left]
    assert gone and kept[:-1] == [text for _, text in bot.seen()]


def test_what_cannot_fit_the_context_is_refused_and_evicts_nothing():
    long = "A fox ran by. " * 500
    with serving(engine_of(bot := Bot())) as server, calling(server) as client:
        client.ask("first")
        for role in ("user", "system"):
            created = {"type": "conversation.item.create", "item": message(role, long)}
            assert "max_context is 2,048" in client.refused(created)
        before = client.update({})
        assert "max_context" in client.refused(update(instructions=long, max_output_tokens=5))
        assert client.update({}) == before
        client.ask(fits := long[:4000].strip())  # over half the context, with no limit on the reply
        client.ask("next")
    assert [text for _, text in bot.seen()] == ["first", "Fine.", fits, "Fine.", "next"]


def test_a_reply_has_no_limit_unless_the_client_or_the_server_sets_one():
    engine, text = engine_of(Bot(long := "word " * 300)), {"output_modalities": ["text"]}
    with serving(engine) as server, calling(server) as client:
        assert client.update(text).max_output_tokens == "inf"
        assert said(client.ask("Go on."), "response.output_text.delta") == long
        assert client.respond({"max_output_tokens": 96})[-1].response.status == "incomplete"
    with serving(engine, Settings(max_new_tokens=7)) as server, calling(server) as client:
        assert client.update(text).max_output_tokens == 7


def test_an_append_may_hold_the_15_mib_that_the_protocol_allows(chats):
    sound = to_pcm16(np.concatenate([np.zeros(15 * 2**19 - RATE, np.float32), loud(1)]))
    engine = Engine(lambda: Counter(chats), capabilities=Capabilities(tools=True), detector=Loudness)
    with serving(engine, audio_speed=1e6) as server, calling(server) as client:
        client.update(MANUAL)
        client.api.input_audio_buffer.append(audio=base64.b64encode(sound).decode())
        assert of(TRANSCRIBED, client.answer())[0].transcript == "10 tenths"


def test_a_client_of_the_beta_protocol_is_told(server, client):
    url = f"ws://127.0.0.1:{server.port}/v1"
    python = OpenAI(api_key="key", websocket_base_url=url).beta.realtime.connect(model="any")
    with python as api:
        assert api.recv().error.code == "beta_api_shape_disabled"
        with pytest.raises(ConnectionClosed, match="4000"):
            api.recv()
    with connect(f"{url}/realtime?token=key", subprotocols=["realtime", "openai-beta.realtime-v1"]) as socket:
        assert "not its beta" in socket.recv(TIMEOUT)
    client.api.send_raw(json.dumps(update(modalities=["text"])))
    assert "not its beta" in client.until("error")[-1].error.message


def update(**values):
    return {"type": "session.update", "session": {"instructions": "Changed.", **values}}


def item(part):
    return {"type": "conversation.item.create", "item": {"role": "user", "content": [part]}}


REFUSED = [
    ({"type": "dance"}, "unknown_event"),
    ({"type": "input_audio_buffer.append", "audio": "not base64!"}, "base64"),
    ({"type": "input_audio_buffer.append"}, "audio is missing"),
    ({"type": "input_audio_buffer.commit"}, "commit_empty"),
    ({"type": "response.create", "response": {"input": [{}]}}, "not supported"),
    ({"type": "conversation.item.retrieve", "item_id": "x"}, "item_retrieve_invalid_item_id"),
    ({"type": "conversation.item.delete", "item_id": "x"}, "item_not_found"),
    ({**item({"type": "input_text", "text": "Hi"}), "previous_item_id": "x"}, "item_not_found"),
    ({"type": "response.cancel"}, "response_cancel_not_active"),
    ({"type": "conversation.item.truncate", "item_id": "x", "audio_end_ms": 0}, "item_not_found"),
    (update(audio={"output": {"voice": __file__}}), "there is no voice"),
    (update(ref_audio=__file__), "not supported"),
    (update(audio={"input": {"format": {"type": "audio/opus"}}}), "audio/pcm"),
    (update(audio={"input": {"format": {"rate": 0}}}), "rate must be"),
    (update(tools=[{"type": "function"}]), "name is missing"),
    (update(max_output_tokens=True), "whole number"),
    (item({"type": "input_image", "image_url": __file__}), "input_text"),
    (item({"type": "input_text", "text": "x" * (MAX_TEXT + 1)}), "the limit is"),
]


def test_a_bad_event_gets_an_error_and_changes_nothing(client):
    before = client.update({"audio": {"output": {"voice": "marin"}}})
    for event, complaint in REFUSED:
        client.api.send_raw(json.dumps({**event, "event_id": "mine"}))
        error = client.until("error")[-1].error
        assert complaint in f"{error.code} {error.message}"
        assert error.event_id == "mine"
    assert client.update({}) == before


def test_the_input_buffer_and_a_message_are_limited(client, monkeypatch):
    monkeypatch.setattr(inputs, "MAX_SECONDS", 1)
    client.update(MANUAL)
    client.append(loud(0.8))
    more = base64.b64encode(to_pcm16(loud(0.3))).decode()
    assert "full" in client.refused({"type": "input_audio_buffer.append", "audio": more})
    assert of(TRANSCRIBED, client.answer())[0].transcript == "8 tenths"
    with pytest.raises(ConnectionClosed):
        client.api.input_audio_buffer.append(audio="A" * 2**20)
        client.until("error")


def test_the_key_is_the_servers_token_from_python_or_a_browser(server):
    with pytest.raises(InvalidStatus), calling(server, "wrong"):
        pass
    offered = ["realtime", "openai-insecure-api-key.key"]
    with connect(f"ws://127.0.0.1:{server.port}/v1/realtime", subprotocols=offered) as socket:
        assert socket.subprotocol == "realtime"
        assert json.loads(socket.recv(TIMEOUT))["type"] == "session.created"


def test_a_duplex_model_is_given_silence_until_it_has_answered(tmp_path):
    engine = load_moshi(tiny.write_checkpoint(tmp_path, window=12))
    with serving(engine) as server, calling(server) as client:
        client.append(np.random.default_rng(0).normal(0, 0.05, 1920))
        events = client.answer()
        assert "typed" in client.refused(item({"type": "input_text", "text": "Hello"}))
    assert said(events) == events[-1].response.output[0].content[0].transcript != ""
    assert len(audio(events)) > 5 * 1920


def test_a_remote_duplex_model_is_relayed_cancelled_and_its_loss_reported(tmp_path):
    save_audio(voice := tmp_path / "voice.wav", loud(1), RATE)
    with socket_server(omni := FakeOmni()) as url:
        engine = load_engine("minicpm", url=url, reference_voice=str(voice))
        with serving(engine) as server, calling(server) as client:
            omni.endless = True
            client.append(np.concatenate([loud(0.9), np.zeros(int(1.3 * RATE))]))
            client.until(WORDS)
            client.api.response.cancel()
            assert client.until("response.done")[-1].response.status == "cancelled"
            omni.endless = False
            client.append(np.concatenate([loud(0.5), np.zeros(3 * RATE)]))
            assert said(client.until("response.done")) == "Hello there."
            omni.faults, omni.resumable = {omni.operations: "unread"}, False
            client.append(np.zeros(RATE))
            assert "check that it still runs" in client.until("error")[-1].error.message


ODD = [
    None,
    True,
    -1,
    0,
    1.5,
    1e308,
    10**40,
    "",
    "inf",
    "\ud800",
    "text",
    [],
    [[]],
    ["audio"],
    {},
    {"type": {}},
]


def mutated(value, chance):
    if chance.random() < 0.06:
        return chance.choice(ODD)
    if isinstance(value, dict):
        return {key: mutated(inner, chance) for key, inner in value.items() if chance.random() > 0.04}
    return [mutated(inner, chance) for inner in value] if isinstance(value, list) else value


def garbage(chance, name):
    pcm = {"format": {"type": "audio/pcm", "rate": chance.choice([8000, 24_000])}}
    detection = chance.choice(
        [None, {"type": "server_vad", "silence_duration_ms": 100}, {"type": "semantic_vad"}]
    )
    sound = base64.b64encode(to_pcm16(loud(0.2) * chance.choice([0, 1]))).decode()
    events = [
        update(audio={"input": {**pcm, "turn_detection": detection}, "output": pcm}, max_output_tokens=5),
        update(output_modalities=[chance.choice(["text", "audio"])]),
        item({"type": "input_text", "text": "Hello"}),
        {"type": "response.create", "response": {"output_modalities": ["text"], "metadata": {"a": "b"}}},
        {"type": "response.create", "response": {"instructions": "Sing.", "tools": [WEATHER]}},
        update(tools=[WEATHER], tool_choice=chance.choice(["none", {"type": "function", "name": "weather"}])),
        {"type": "conversation.item.create", "item": message("user", "call", "x")},
        {"type": "conversation.item.create", "item": message("assistant", "Hi"), "previous_item_id": name},
        {"type": "conversation.item.create", "item": {"type": "function_call_output", "call_id": "c"}},
        {"type": "conversation.item.truncate", "item_id": name, "audio_end_ms": 5},
        *({"type": f"conversation.item.{kind}", "item_id": name} for kind in ("retrieve", "delete")),
        *(
            {"type": kind}
            for kind in ("response.cancel", "input_audio_buffer.commit", "input_audio_buffer.clear")
        ),
        *[{"type": "input_audio_buffer.append", "audio": sound, "event_id": "e"}] * 4,
    ]
    text = json.dumps(mutated(chance.choice(events), chance))
    broken = [
        text[: chance.randrange(len(text))],
        chance.randbytes(9),
        "[" * 50_000,
        '{"type": NaN}',
        "9" * 5000,
    ]
    return chance.choice(broken) if chance.random() < 0.1 else text


@pytest.mark.parametrize("seed", range(4))
def test_fuzzed_events_never_end_the_conversation(server, caplog, seed):
    chance, kinds, names = random.Random(seed), [], ["x"]
    with ExitStack() as stack:
        url = f"ws://127.0.0.1:{server.port}/v1/realtime?token=key"
        socket, other = stack.enter_context(connect(url, max_size=None)), stack.enter_context(calling(server))
        for _ in range(40):
            for _ in range(10):
                socket.send(garbage(chance, chance.choice(names[-6:])))
            socket.send('{"type": "ping", "event_id": "last"}')
            while (event := json.loads(socket.recv(TIMEOUT))).get("error", {}).get("event_id") != "last":
                assert event.get("error", {}).get("type") != "server_error"
                kinds.append(event["type"])
                names += [event["item"]["id"]] if kinds[-1] == "conversation.item.added" else []
        assert said(other.ask("Hello")) == "One two six"
    responses = [kind for kind in kinds if kind in ("response.created", "response.done")]
    assert len(responses) > 4
    assert (set(responses[::2]), set(responses[1::2])) == ({"response.created"}, {"response.done"})
    assert not [record for record in caplog.records if record.name.startswith("toolkit")]
