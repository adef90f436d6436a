"""Admission, limits, and callers who misbehave."""

import gc
import json
import random
import socket
import threading
import tracemalloc
from contextlib import suppress
from dataclasses import replace

import numpy as np
import psutil
import pytest
import sphn
from websockets.client import ClientProtocol
from websockets.exceptions import ConnectionClosed
from websockets.protocol import State
from websockets.uri import parse_uri

from tests.fakes import RATE, TIMEOUT, silence, tone, until
from tests.web.fakes import Caller, mirror_engine, parrot_engine, recital_engine
from toolkit import StreamingSession
from toolkit.engine import Capabilities
from toolkit.errors import InputError
from toolkit.streams.audio import to_pcm16
from toolkit.web.options import ServerOptions
from toolkit.web.server import Server
from toolkit.web.service.choices import OFFERED


def still_serves(server):
    with Caller(server) as caller:
        return caller.ask("still here") == "still here"


def sockets_of(server):
    return [c for c in psutil.Process().net_connections() if c.laddr.port == server.port and c.raddr]


def test_loading_is_announced_until_there_is_an_engine(serve, http):
    server = serve(loading=True, loading_seconds=0.1)
    assert http.get(f"{server.url}/healthz").status_code == 503
    with Caller(server) as caller:
        assert "still loading" in caller.first["text"]
    server.service.open(parrot_engine())
    assert http.get(f"{server.url}/healthz").status_code == 200 and still_serves(server)


def test_an_early_caller_waits_for_the_models(serve):
    server = serve(loading=True)
    threading.Timer(0.3, server.service.open, [parrot_engine()]).start()
    assert still_serves(server)


def test_an_early_caller_is_told_of_a_shutdown(serve):
    server = serve(loading=True)
    threading.Timer(0.5, server.close).start()
    with Caller(server) as caller:
        assert "shutting down" in caller.first["text"]


def test_a_caller_past_the_limit_is_told_and_a_place_is_free_at_once(serve):
    server = serve(max_conversations=1)
    with Caller(server) as first, Caller(server) as second:
        assert "busy" in second.first["text"]
        assert second.next() == {"type": "closed", "code": 1013}
        assert first.ask("hello") == "hello"
    assert all(still_serves(server) for _ in range(5))


@pytest.mark.parametrize(("limit", "reason"), [("max_seconds", "time limit"), ("idle_seconds", "idle")])
def test_time_limits_give_a_reason_though_silence_keeps_coming(serve, limit, reason):
    with Caller(serve(**{limit: 0.3})) as caller:
        with suppress(ConnectionClosed):
            caller.of("error") or caller.listen_until("error")
        assert caller.wait("closed")["code"] == 1000
    assert reason in caller.of("error")[0]["text"]


def test_a_port_in_use_is_a_plain_error(serve):
    with pytest.raises(InputError, match="already in use"):
        Server(None, ServerOptions(port=serve().port), page=False)


def test_callers_are_told_of_a_shutdown(serve):
    with Caller(server := serve()) as caller:
        server.close()
        assert "shutting down" in caller.wait("error")["text"]


def test_a_caller_is_heard_and_interrupts_during_anothers_model_step(serve, hold, http):
    server = serve(parrot_engine(hold))
    with Caller(server) as talker, Caller(server) as hog:
        talker.tell("text", text="word " * 400)
        talker.wait("audio")
        hog.tell("text", text="HOLD")
        assert hold.reached.wait(TIMEOUT)
        talker.speak(tone(0.5), silence(1))
        talker.wait("clear")
        talker.sync()
        assert len(talker.finals) == 1  # its next step waits at the gate
        assert http.get(f"{server.url}/healthz").json()["conversations"] == 2
        hold.released.set()
        talker.wait("reply_end", reason="finished")


def test_remote_engines_step_side_by_side(serve, hold):
    with Caller(server := serve(replace(parrot_engine(hold), capabilities=Capabilities(remote=True)))) as hog:
        hog.tell("text", text="HOLD")
        assert hold.reached.wait(TIMEOUT) and still_serves(server)
        hold.released.set()


def test_nothing_of_a_dropped_caller_reaches_the_next(serve, hold):
    server = serve(parrot_engine(hold))
    with Caller(server) as first:
        first.tell("text", text="secret HOLD secret secret")
        assert hold.reached.wait(TIMEOUT)
        first.socket.socket.shutdown(socket.SHUT_RDWR)
    with Caller(server) as second:
        hold.released.set()
        assert second.ask("mine") == "mine"
    assert "secret" not in repr(second.messages) and len(second.audio) == RATE // 2


def test_fast_audio_is_slowed_with_its_lag_reported_and_none_is_lost(serve):
    server = serve(mirror_engine(), audio_burst=0.5, audio_speed=4, queued_bytes=100_000)
    with Caller(server) as caller:
        for piece in np.split(tone(5), 10):
            caller.socket.send(b"\x01" + to_pcm16(piece))
        while len(caller.audio) < 5 * RATE:
            caller.wait("audio")
    assert caller.of("lag")[0]["seconds"] >= 0.5
    np.testing.assert_allclose(caller.audio, tone(5), atol=1e-4)


def test_an_oversized_message_closes_only_its_socket(serve):
    with Caller(server := serve(message_bytes=1000)) as caller:
        caller.socket.send(b"\x01" + bytes(1000))
        assert caller.wait("closed")["code"] == 1009
    assert still_serves(server)


def test_a_caller_who_is_still_sending_an_oversized_message_gets_its_close_code(serve):
    server = serve(message_bytes=1000)
    client = ClientProtocol(parse_uri(f"ws://127.0.0.1:{server.port}/api/chat?format=pcm16"))
    client.send_request(client.connect())
    with socket.create_connection(("127.0.0.1", server.port), TIMEOUT) as wire:
        wire.sendall(b"".join(client.data_to_send()))
        while client.state is not State.OPEN:
            client.receive_data(wire.recv(4096))
        client.send_binary(bytes(2**25))  # more than the system's buffers take
        wire.sendall(b"".join(client.data_to_send()))
        while data := wire.recv(4096):
            client.receive_data(data)
    assert client.close_rcvd.code == 1009
    until(lambda: not sockets_of(server))


def test_a_flood_is_refused(serve):
    with Caller(server := serve(messages_per_second=5, message_burst=100)) as caller:
        for _ in range(200):
            with suppress(ConnectionClosed):
                caller.socket.send(b"\x06")
        assert "messages a second" in caller.wait("error")["text"]
    assert still_serves(server)


def test_bulky_messages_wait_while_others_are_served(serve):
    with Caller(server := serve(bytes_per_second=100), socket_options={"close_timeout": 0.1}) as caller:
        caller.tell("unknown", padding="x" * 100_000)
        caller.tell("text", text="too soon")
        assert still_serves(server)
        with pytest.raises(TimeoutError):
            caller.next(0.2)


def test_one_message_with_too_much_audio_is_refused(serve):
    with Caller(serve(audio_burst=1, audio_speed=0.1), format="opus") as caller:
        caller.socket.send(b"\x01" + sphn.OpusStreamWriter(24_000).append_pcm(silence(30)))
        assert "too much audio" in caller.wait("error")["text"]


@pytest.mark.parametrize("limit", [{"stall_seconds": 0.3}, {"unsent_bytes": 2**20, "stall_seconds": 1000}])
def test_a_caller_that_never_reads_is_dropped(serve, limit, monkeypatch):
    monkeypatch.setattr("toolkit.web.server.closing.LINGER_SECONDS", 0.1)
    server = serve(recital_engine([silence(1)] * 2000, 192_000), **limit)
    server.service.turn_taking = replace(server.service.turn_taking, lead=1000)
    with Caller(server, rate=192_000, socket_options={"max_queue": 1, "close_timeout": 0.1}) as caller:
        assert sockets_of(server)
        caller.tell("text", text="go")
        until(lambda: server.connections.conversations == 0 and not sockets_of(server))
    server.service.open(parrot_engine())
    assert still_serves(server)


def junk(chance, depth=0):
    plain = [None, True, -1, 0, 3, 2**70, 10**400, 0.5, float("nan"), float("inf"), "", "a b", "\ud800", "\0"]
    if depth < 2 and chance.random() < 0.3:
        names = chance.sample([*OFFERED, "sampling", "max_context", ""], 2)
        return chance.choice([{name: junk(chance, depth + 1) for name in names}, [junk(chance, depth + 1)]])
    return chance.choice(plain)


def fuzzed(chance):
    kinds = [
        "played",
        "text",
        "settings",
        "settings",
        "undo",
        "reset",
        "interrupt",
        "start_turn",
        "end_turn",
        "end",
    ]
    event = {name: junk(chance) for name in ("samples", "text", "values")}
    data = b"\x04" + json.dumps({"type": chance.choice([*kinds, junk(chance)]), **event}).encode()
    cut = chance.randrange(len(data))
    noise = bytes([chance.randrange(8)]) + chance.randbytes(chance.randrange(900))
    return chance.choice([data] * 4 + [data[:cut], data[:cut] + noise, noise, noise, b"\x04" + b"[" * 5000])


@pytest.mark.parametrize(
    ("path", "last", "answer"),
    [("/api/chat", b"\x01" + bytes(12_345), "12345"), ("/api/speak", b"\x02" + b"x" * 100_001, "100,000")],
    ids=["chat", "speak"],
)
def test_fuzzed_messages_never_end_the_conversation(serve, caplog, path, last, answer):
    chance, server = random.Random(1), serve()
    with Caller(server, path, monitor=1) as caller:
        for _ in range(2000):
            caller.socket.send(fuzzed(chance))
        caller.socket.send(last)
        while answer not in caller.wait("error")["text"]:
            pass
    assert still_serves(server) and not caplog.records


def with_checksum(page):
    """An Ogg page whose checksum is right, so that its damage reaches the decoder."""
    page[22:26], checksum = bytes(4), 0
    for byte in page:
        checksum ^= byte << 24
        for _ in range(8):
            checksum = (checksum << 1) ^ (0x104C11DB7 if checksum >> 31 else 0)
    page[22:26] = checksum.to_bytes(4, "little")
    return page


def test_fuzzed_opus_streams_end_cleanly(serve, caplog):
    chance, server = random.Random(2), serve()
    good = sphn.OpusStreamWriter(24_000).append_pcm(tone(0.3))
    threads = psutil.Process().num_threads()
    for _ in range(100):
        pages = [bytearray(b"OggS" + page) for page in good.split(b"OggS")[1:]]
        for page in chance.sample(pages, 2):
            page[chance.randrange(min(len(page), chance.choice([32, 9999])))] = chance.randrange(256)
            if chance.random() < 0.8:
                with_checksum(page)
        data = b"".join(pages)[: chance.choice([None, chance.randrange(len(good))])]
        with Caller(server, format="opus") as caller, suppress(ConnectionClosed):
            caller.socket.send(b"\x01" + data + good)
            caller.tell("settings", values={})
            until(lambda: caller.next()["type"] in ("settings", "closed"))
    until(lambda: server.connections.conversations == 0 and psutil.Process().num_threads() <= threads + 2)
    assert still_serves(server) and not caplog.records


def test_two_hundred_calls_leave_memory_and_threads_flat(serve, tmp_path):
    server = serve(log_dir=tmp_path)

    def calls(count):
        for number in range(count):
            with Caller(server, monitor=1) as caller:
                caller.socket.send(b"\x01" + to_pcm16(np.r_[tone(0.3), silence(1)]))
                caller.wait("audio" if number % 2 else "reply_end")
        until(lambda: server.connections.conversations == 0)
        until(lambda: not any(thread.name == "conversation" for thread in threading.enumerate()))
        gc.collect()
        sessions = sum(type(thing) is StreamingSession for thing in gc.get_objects())
        return tracemalloc.get_traced_memory()[0], threading.active_count(), sessions

    calls(100)
    tracemalloc.start()
    try:
        before, after = calls(10), calls(90)
    finally:
        tracemalloc.stop()
    assert after[0] - before[0] < 400_000  # one call's audio alone is 60,000 bytes
    assert after[1] <= before[1] and after[2] <= before[2]
    assert len(list(tmp_path.iterdir())) == 3 * 200
