"""Our events through vLLM-Omni's own parser, and its own serialised events through our client."""

import base64
import importlib
import importlib.util
import logging
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest

from tests.fakes import until
from tests.models.remote.fake_omni import TONE
from tests.models.remote.loopback import of, poll
from toolkit import events as ev

RATE = 16_000


@pytest.fixture
def theirs(monkeypatch):
    """The package's modules, without the `__init__` files that import vLLM."""
    if not (spec := importlib.util.find_spec("vllm_omni")):
        pytest.skip("vllm-omni is not installed (pip install --no-deps vllm-omni==0.30.0)")
    for name in ("", ".engine", ".entrypoints", ".entrypoints.duplex", ".utils"):
        package = ModuleType(f"vllm_omni{name}")
        package.__path__ = [str(Path(spec.origin).parent.joinpath(*name.split(".")))]
        monkeypatch.setitem(sys.modules, package.__name__, package)
    monkeypatch.setitem(sys.modules, "pybase64", base64)
    monkeypatch.setitem(sys.modules, "vllm.logger", SimpleNamespace(init_logger=logging.getLogger))
    modules = {
        "input": "entrypoints.duplex.realtime_input",
        "config": "engine.duplex.config",
        "events": "engine.duplex.events",
        "projection": "engine.duplex.realtime_events",
    }
    yield SimpleNamespace(
        **{key: importlib.import_module(f"vllm_omni.{name}") for key, name in modules.items()}
    )
    for name in [
        name
        for name in sys.modules
        if name.startswith("vllm_omni.") and hasattr(sys.modules[name], "__file__")
    ]:
        del sys.modules[name]


def test_every_event_of_ours_passes_their_parser(theirs, omni, session):
    speech = np.random.default_rng(0).integers(-9000, 9000, 2 * RATE).astype(np.int16)
    omni.faults, omni.endless = {1: "unread"}, True
    session.dialogue.see(b"\x89PNG picture")
    session.dialogue.force_listen()
    session.feed_audio(speech, RATE)
    poll(session, lambda _: len(omni.units) == 2)
    session.dialogue.force_listen(False)
    reply = session.generate()
    next(event for event in reply if isinstance(event, ev.Text))
    session.interrupt(2400)
    poll(session, lambda _: omni.events("conversation.item.truncate"))
    session.close()
    until(lambda: len(omni.events("session.close")) == 2)

    envelope = theirs.input.RealtimeEnvelope.from_query_params(dict(parse_qsl(urlsplit(omni.paths[0]).query)))
    assert envelope.initial_open_payload() is None  # it waits for our session.update
    opening = envelope.first_message(omni.received[0])
    config = theirs.config.DuplexSessionConfig.from_realtime(opening.session_payload)
    assert (config.overlap_policy, config.playback_commit_policy) == ("listen_only", "ack_only")
    assert config.ref_audio.startswith("data:audio/wav;base64,")
    assert config.extra_body["auto_response"] is True
    assert theirs.input.parse_resume_request(omni.events("session.resume")[0]).resume_token == "token0"

    commands = {}
    for event in omni.received:
        if not envelope.is_envelope_event(event):
            commands.setdefault(type(command := envelope.translate(event)).__name__, []).append(command)
    assert set(commands) == {
        *("UpdateSession", "AppendAudio", "Commit", "AckPlayback", "CancelResponse", "TruncateItem"),
        *("Heartbeat", "SignalTurn", "CloseSession"),
    }
    appends = commands["AppendAudio"]
    assert np.array_equal(np.frombuffer(b"".join(a.audio for a in appends[:2]), "<f4") * 2**15, speech)
    flags = [
        (a.sample_rate_hz, a.is_speech, a.hints["force_listen"], len(a.video_frames)) for a in appends[:3]
    ]
    assert flags == [(RATE, True, True, 1), (RATE, True, True, 0), (RATE, False, False, 0)]
    assert commands["AckPlayback"][0].played_ms == 100

    question = omni.events("conversation.item.retrieve")[0]  # resuming relies on the id in its answer
    (answer,) = theirs.projection.retrieve_item_events(SimpleNamespace(conversation_items={}), question)
    assert answer.to_realtime()["error"]["event_id"] == question["event_id"]


def test_their_events_become_a_reply(theirs, omni, session):
    session.begin_turn()
    poll(session, lambda _: omni.sessions == 2)
    state = theirs.projection.RealtimeProjectionState(session_id="s")
    state.apply_session_defaults(omni.events("session.update")[-1]["session"])
    audio = {"audio": base64.b64encode(TONE).decode(), "format": "pcm", "sample_rate_hz": 24_000}
    inner = [
        {"type": "response.listen", "session_id": "s", "epoch": 0},
        {"type": "response.created", "response_id": "r"},
        {"type": "response.output_audio.delta", "response_id": "r", "text": "Hi", **audio},
        {
            "type": "response.output_audio.delta",
            "response_id": "r",
            "text": " you",
            "end_of_turn": True,
            **audio,
        },
    ]
    with omni._lock:
        for event in inner:
            for typed in theirs.projection.project_internal_event(state, event):
                omni.emit(typed.to_realtime())
    events = poll(session, lambda events: of(ev.End, events))
    assert session.history[1].text == "Hi you"
    assert np.array_equal(np.concatenate([e.samples for e in of(ev.Audio, events)]) * 2**15, np.tile(TONE, 2))
    assert {e.rate for e in of(ev.Audio, events)} == {24_000}
    assert of(ev.End, events)[0].reason == "finished"
