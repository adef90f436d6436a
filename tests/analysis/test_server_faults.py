import pytest

from tests.fakes import RATE, tone
from tests.models.remote.loopback import socket_server
from tests.models.remote.test_realtime_service import LIMITED, Service
from toolkit import load_engine, save_audio
from toolkit.analysis import replay
from toolkit.analysis.bench import bench
from toolkit.analysis.manifest import Clip
from toolkit.models.remote import realtime_client


class Refusing(Service):
    """It never so much as commits the turn."""

    def play(self):
        self.error(None)


@pytest.mark.parametrize(
    "service",
    [
        Service(lambda service: service.respond("", "failed", error=LIMITED)),
        Service(lambda service: service.error(None)),
        Refusing(),
    ],
    ids=["a failed response", "an error for a response", "an error alone"],
)
def test_a_rate_limit_is_a_failed_play_with_its_cause(service, tmp_path, monkeypatch):
    monkeypatch.setattr(realtime_client, "SUSPECT", 0)
    monkeypatch.setattr(realtime_client, "LATE_WORDS", 0)
    receive = replay.Playback.receive

    def impatient(playback, events, now):
        """Once the error is in, the wait for a reply need not be sat out."""
        if isinstance(service, Refusing) and any(event.kind == "notice" for event in events):
            monkeypatch.setattr(replay, "TIMEOUT", 0)
        receive(playback, events, now)

    monkeypatch.setattr(replay.Playback, "receive", impatient)
    save_audio(tmp_path / "a.wav", tone(0.2), RATE)
    with socket_server(service) as url:
        results = bench([Clip("a", tmp_path / "a.wav", None, 0.2)], load_engine("realtime", url=url))
    assert "Rate limit" in results.rows[0]["error"] and not results.figures
