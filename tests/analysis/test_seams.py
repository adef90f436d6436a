import io
from types import SimpleNamespace

import numpy as np
import pytest

from tests.analysis.marks import no_warnings
from tests.fakes import RATE
from toolkit import Chunking, plots, stream_frames
from toolkit.errors import InputError

pytestmark = no_warnings
FRAMES = np.sin(np.arange(6400) * np.pi / 40).reshape(40, -1) / 4  # of 10 ms, each two periods
LOUD = FRAMES + 0.2 * (np.arange(40) >= 24)[:, None]
# Each window is lifted by the mean of its first frame, so that the one from frame 24 clicks.
CODEC = SimpleNamespace(rate=RATE, hop=RATE // 100, decode=lambda frames: frames + frames[0].mean())


def streamed(chunk, overlap=0):
    return stream_frames(CODEC, LOUD, Chunking(chunk, chunk, overlap, 0))


def panels(*arguments):
    ax = plots.seam(*arguments, ax=plots.column(10))
    ax.figure.savefig(io.BytesIO(), dpi=40)
    return ax.child_axes


def test_the_worst_click_is_shown_by_default():
    clicking = streamed(12)
    wave, spectrum = panels(clicking)
    assert wave.lines[1].get_ydata().tolist() == clicking.samples[24 * 160 - 128 : 24 * 160 + 128].tolist()
    treble = spectrum.images[0].get_array()[-20:].mean(axis=0)
    assert treble.argmax() == pytest.approx(len(treble) / 2, abs=3)


@pytest.mark.parametrize(("chunk", "overlap"), [(8, 2), (1, 1)])
def test_an_index_is_the_same_audio_with_and_without_a_crossfade(chunk, overlap):
    bare, faded = streamed(chunk), streamed(chunk, overlap)
    assert [end for _, end in faded.joins] == list(bare.seams)
    one, other = (panels(stream, 0)[0] for stream in (bare, faded))
    assert one.lines[0].get_xydata().tolist() == other.lines[0].get_xydata()[-256:].tolist()
    assert not one.patches
    assert (other.patches[0].get_x(), other.patches[0].get_width()) == (-10 * overlap, 10 * overlap)


def test_settings_are_compared_on_the_same_samples():
    waves = panels({"bare": streamed(8), "faded": streamed(8, 2), "$x^$": streamed(7)}, 1)[::2]
    assert len({wave.lines[0].get_xydata().tobytes() for wave in waves}) == 1
    assert [len(wave.patches) for wave in waves] == [0, 1, 0]
    assert "no seam here" in waves[2].lines[1].get_label()
    with pytest.raises(InputError, match="same frames"):
        plots.seam({"all": streamed(8), "some": stream_frames(CODEC, LOUD[:20], Chunking(context_frames=0))})
