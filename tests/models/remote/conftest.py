import numpy as np
import pytest
import soundfile

from tests.models.remote.fake_omni import FakeOmni
from tests.models.remote.loopback import socket_server
from toolkit import StreamingSession, load_engine


@pytest.fixture
def omni():
    with socket_server(server := FakeOmni()) as server.url:
        yield server


@pytest.fixture
def voice(tmp_path):
    soundfile.write(path := tmp_path / "voice.flac", 0.3 * np.sin(np.arange(44_100) / 20), 44_100)
    return str(path)


@pytest.fixture
def session(omni, voice):
    """With MiniCPM-o on the stand-in server."""
    with StreamingSession(load_engine("minicpm", url=omni.url, reference_voice=voice)) as session:
        yield session
