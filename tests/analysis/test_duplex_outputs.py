import pytest

from tests.fakes import RATE, fake_engine, tone
from toolkit import save_audio
from toolkit.analysis.bench import bench
from toolkit.analysis.sweep import sweep
from toolkit.errors import InputError


@pytest.fixture
def sample(tmp_path):
    (folder := tmp_path / "1").mkdir()
    save_audio(folder / "input.wav", tone(0.5), RATE)
    return folder


def test_another_systems_output_is_refused_before_any_play(sample):
    save_audio(sample / "output.wav", tone(0.2), RATE)
    (sample / "output.json").write_text("theirs")
    before = {path: path.read_bytes() for path in sample.iterdir()}
    with pytest.raises(InputError, match=r"did not write .*output\.wav"):
        bench(sample.parent, load=lambda _: pytest.fail("a model was loaded"))
    assert not sweep(sample.parent, {"seed": [1, 2]}, fake_engine()).errors  # its names have tags
    assert {path: path.read_bytes() for path in before} == before


def test_what_was_scored_of_an_earlier_output_is_set_aside(sample):
    for run in ("first", "second"):
        assert not bench(sample.parent, fake_engine()).errors
        assert not (sample / "output.json").exists() and not (sample / "general_split.json").exists()
        for name in ("output.json", "general_split.json", "clean_output.json"):
            (sample / name).write_text(run)
    assert bench(sample.parent, fake_engine(verdict=lambda _: 1 / 0)).errors
    assert sorted(path.name for path in sample.glob("*output*")) == [
        "clean_output.json",
        "output.json.1.old",
        "output.json.2.old",
        "output.wav.1.old",
    ]
    assert (sample / "output.json.1.old").read_text() == "first"
