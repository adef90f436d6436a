import pytest

from toolkit.models.moss import tiny
from toolkit.models.moss.voice import load


@pytest.fixture(scope="session")
def moss_options(tmp_path_factory):
    return tiny.write_checkpoint(tmp_path_factory.mktemp("moss"))


@pytest.fixture(scope="session")
def voice(moss_options):
    return load(moss_options)
