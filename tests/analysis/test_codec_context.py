import io
from types import SimpleNamespace

import numpy as np
import pytest

from toolkit import Chunking, frames_of, load_voice, plots
from toolkit.analysis.codec_context import measure_context
from toolkit.errors import InputError

FRAMES = np.random.default_rng(0).normal(0, 0.1, (80, 1))


def own(decode):
    """A codec that declares no context. A frame is 10 ms."""
    return SimpleNamespace(rate=16_000, hop=160, decode=lambda frames: decode(frames[:, 0]).repeat(160))


def filtered(taps, right=0):
    return own(lambda values: np.convolve(values, taps)[right : right + len(values)])


@pytest.mark.parametrize(
    ("taps", "left", "right"), [([1], 0, 0), ([1] * 8, 5, 2), ([1] * 4, 0, 3), ([1, *[0] * 11, 0.001], 12, 0)]
)
def test_each_side_is_found(taps, left, right):
    measured = measure_context(filtered(taps, right), FRAMES)
    assert (measured.left, measured.right) == (left, right)


def test_the_table_and_the_plot_show_what_each_side_buys_and_costs():
    measured = measure_context(filtered([1] * 8, 2), FRAMES, Chunking(4, 4))
    table = measured.table
    assert list(table.index[table.snr_db > 100]) == [("left", 5), ("right", 2)]
    assert set(table.delay_ms["left"]) == {60}
    assert table.delay_ms["right"].tolist() == pytest.approx([40, 50, 60])
    ax = measured.plot(plots.column())
    ax.figure.savefig(io.BytesIO(), dpi=40)
    assert [text.get_text() for text in ax.child_axes[0].get_legend().texts] == [
        "left: needs 5",
        "right: needs 2",
    ]


def test_a_memory_that_fades_has_a_context_only_within_a_tolerance():
    codec = filtered(0.8 ** np.arange(80))
    measured = measure_context(codec, FRAMES)
    assert (measured.left, measured.right, measured.limit) == (None, 0, 30)
    assert measure_context(codec, FRAMES, tolerance_db=40).left == pytest.approx(
        20, abs=3
    )  # 0.8**20 is -39 dB


def test_rounding_that_differs_in_a_last_short_block_is_no_context():
    codec = own(
        lambda values: values * np.where(np.arange(len(values)) < len(values) // 16 * 16, 1, 1 + 1e-6)
    )
    measured = measure_context(codec, FRAMES)
    assert (measured.left, measured.right) == (0, 0)


def test_what_cannot_be_measured_is_refused():
    noisy = own(lambda values: values + np.random.default_rng().normal(0, 0.01, len(values)))
    for codec, frames, message in (
        (noisy, FRAMES, "other samples each time"),
        (filtered([0]), FRAMES, "silence"),
        (filtered([1]), FRAMES[:5], "at least 16 frames"),
    ):
        with pytest.raises(InputError, match=message):
            measure_context(codec, frames)


@pytest.mark.parametrize("name", ["en_US-ljspeech-medium", "en_US-john-medium"])
def test_pipers_context_is_its_receptive_field(name):
    voice = load_voice(name, warm=False)
    codec, frames = voice.codec, frames_of(voice, "The yellow moon.")[:48]
    poisoned = frames.copy()
    poisoned[24] = np.nan  # it spreads to every sample that depends on this frame
    reached = (codec.decode(poisoned) != codec.decode(frames)).reshape(48, -1).any(axis=1)
    assert reached[25:].sum() == reached[:24].sum() == 11
    measured = measure_context(codec, frames, Chunking(24, 24))
    assert {measured.left, measured.right} <= {10, 11}  # the eleventh reaches 22 samples, faintly
