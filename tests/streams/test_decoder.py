import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from toolkit.errors import InputError, ModelError
from toolkit.streams.decoder import AudioStreamDecoder, Chunking


class Blur:
    """Each frame sounds as the sum of those within its context."""

    def __init__(self, left=0, right=0, hop=2, rate=200):
        self.left_context, self.right_context, self.hop, self.rate = left, right, hop, rate
        self.calls = 0

    def decode(self, frames):
        self.calls += 1
        width = self.left_context + self.right_context + 1
        padded = np.pad(frames[:, 0], (self.left_context, self.right_context))
        return np.convolve(padded, np.ones(width), "valid").repeat(self.hop)


class Drifting(Blur):
    """Not exact: the first decode gives 1, the second 2."""

    def decode(self, frames):
        self.calls += 1
        return np.full(len(frames) * self.hop, self.calls)


class Summing:
    """Stateful: a running sum that lags by three samples."""

    rate, hop = 200, 2

    def stream(self):
        stream = Summing()
        stream.total, stream.owed = 0, np.zeros(0)
        return stream

    def decode(self, frames):
        sums = self.total + frames[:, 0].cumsum()
        samples, self.total = np.concatenate([self.owed, sums.repeat(2)]), sums[-1]
        self.owed = samples[-3:]
        return samples[:-3]

    def flush(self):
        return self.owed


def ramp(count):
    return np.arange(count)[:, None]


def run(decoder, pieces):
    chunks = [chunk for piece in pieces for chunk in decoder.push(piece)] + decoder.flush()
    assert all(chunk.dtype == np.float32 and len(chunk) for chunk in chunks)
    return [chunk.tolist() for chunk in chunks]


def joined(chunks):
    return [sample for chunk in chunks for sample in chunk]


sizes, small = st.none() | st.integers(1, 9), st.integers(0, 5)
cuts = st.lists(st.integers(0, 60), max_size=10).map(sorted)
fades = st.sampled_from(["linear", "equal_power"])


@given(small, small, sizes, sizes, small, st.integers(1, 60), cuts)
def test_any_split_gives_the_offline_result(left, right, chunk, first, overlap, count, cuts):
    codec, frames = Blur(left, right), ramp(count)
    decoder = AudioStreamDecoder(codec, chunk, first, overlap)
    assert joined(run(decoder, np.split(frames, cuts))) == codec.decode(frames).tolist()


@given(
    st.sampled_from([Blur(3, 2), Summing()]),
    st.builds(Chunking, sizes, sizes, small, st.none() | small, fades),
    st.integers(0, 60),
    cuts,
)
@pytest.mark.filterwarnings("ignore:fade=")
def test_chunks_depend_on_neither_the_split_nor_the_last_utterance(codec, chunking, count, cuts):
    decoder = AudioStreamDecoder.of(codec, chunking)
    chunks = run(decoder, np.split(ramp(count), cuts))
    assert len(joined(chunks)) == count * codec.hop
    assert run(decoder, [ramp(count)]) == chunks
    decoder.add(ramp(count))
    for chunk in chunks:  # each from an iterator that is then abandoned
        assert next(decoder.chunks(final=True)).tolist() == chunk
    assert decoder.flush() == []


@given(sizes, sizes, small, st.integers(0, 60), cuts)
def test_a_stateful_codec_gives_the_offline_result(chunk, first, overlap, count, cuts):
    decoder = AudioStreamDecoder(Summing(), chunk, first, overlap)
    assert joined(run(decoder, np.split(ramp(count), cuts))) == np.arange(count).cumsum().repeat(2).tolist()


@pytest.mark.parametrize(("context", "sums"), [(0, [1, 2, 1, 2, 1, 2]), (1, [1, 2, 2, 3, 2, 3])])
def test_a_context_runs_a_stateful_codec_in_windows_with_no_wait_for_later_frames(context, sums):
    chunks = AudioStreamDecoder(Summing(), 2, context_frames=context).push(np.ones((6, 1)))
    assert joined(chunks)[::2] == sums


def test_a_crossfade_alone_runs_a_stateful_codec_in_windows_of_two_seconds():
    samples = joined(run(AudioStreamDecoder(Summing(), 50, 50, overlap_frames=2), [np.ones((400, 1))]))
    assert samples[-1] == 200 + 2 + 50
    assert samples[2 * 347] > samples[2 * 348 + 1] > samples[2 * 349 + 1] > samples[2 * 350]


def test_chunks_of_one_frame_are_crossfaded_too():
    samples = joined(run(AudioStreamDecoder(Drifting(), 1, overlap_frames=1), [ramp(3)]))
    assert samples == [1.25, 1.75, 2.25, 2.75, 3, 3]


def test_a_fade_with_nothing_to_fade_is_reported():
    with pytest.warns(UserWarning, match="overlap_frames is 0"):
        AudioStreamDecoder(Summing(), fade="equal_power")


def test_decoders_share_a_stateful_codec():
    codec = Summing()
    one, two = AudioStreamDecoder(codec, 2), AudioStreamDecoder(codec, 2)
    start = one.push([[1], [1]])
    assert joined(run(two, [[[5], [5]]])) == [5, 5, 10, 10]
    assert joined(start + one.flush()) == [1, 1, 2, 2]


@pytest.mark.parametrize(
    ("count", "chunk", "overlap"), [(4, 2, 1), (41, 3, 1), (24000, 4000, 240), (1, 9, 2)]
)
def test_nothing_is_lost_or_repeated_at_seams(count, chunk, overlap):
    decoder = AudioStreamDecoder(Blur(hop=1), chunk, chunk, overlap)
    assert joined(run(decoder, [ramp(count)])) == list(range(count))


def test_only_the_overlap_is_held_back():
    decoder = AudioStreamDecoder(Blur(hop=10, rate=1000), 40, 40, overlap_frames=1)  # a sample is 1 ms
    assert [len(chunk) for chunk in decoder.push(ramp(40))] == [390]
    assert [len(chunk) for chunk in decoder.flush()] == [10]


@pytest.mark.parametrize("fade", ["linear", "equal_power"])
def test_the_fade_joins_two_decodes_of_the_same_frames(fade):
    samples = joined(run(AudioStreamDecoder(Drifting(), 4, 4, 2, fade=fade), [ramp(8)]))
    share = np.array([1, 3, 5, 7]) / 8
    middle = 1 + share if fade == "linear" else np.cos(share * np.pi / 2) + 2 * np.sin(share * np.pi / 2)
    np.testing.assert_allclose(samples, [1] * 4 + list(middle) + [2] * 8, rtol=1e-6)


@pytest.mark.parametrize(("per_second", "expected"), [(100, [16, 32, 64, 100, 100]), (2, [1, 2, 2, 2, 2])])
def test_default_chunks_grow_from_160_ms_to_a_second(per_second, expected):
    chunks = AudioStreamDecoder(Blur(hop=1, rate=per_second)).push(ramp(sum(expected)))
    assert [len(chunk) for chunk in chunks] == expected


def test_a_phrase_keeps_the_chunk_size_but_no_context_and_a_reset_starts_small():
    codec = Blur(2, 2, hop=1)
    decoder = AudioStreamDecoder(codec, 8, 2)
    for expected in [2, 4, 6], [8, 4]:
        decoder.add(ramp(12))
        chunks = list(decoder.chunks(final=True))
        assert [len(chunk) for chunk in chunks] == expected
        assert joined(chunks) == codec.decode(ramp(12)).tolist()
    decoder.add(ramp(5))
    decoder.reset()
    assert [len(chunk) for chunk in run(decoder, [ramp(12)])] == [2, 4, 6]


def test_one_pull_is_one_decode():
    decoder = AudioStreamDecoder(codec := Blur())
    decoder.add(ramp(1000))
    next(decoder.chunks())
    assert codec.calls == 1


def test_context_frames_overrides_the_wait_for_right_context():
    assert not AudioStreamDecoder(Blur(5, 5), 2).push(ramp(3))
    assert AudioStreamDecoder(Blur(5, 5), 2, context_frames=1).push(ramp(3))


@pytest.mark.parametrize("dtype", [torch.int64, torch.float32, torch.bfloat16])
def test_tensors_go_in_and_out_and_are_copied(dtype):
    codec = Blur(hop=1)
    codec.decode = lambda frames: torch.from_numpy(frames).bfloat16().reshape(1, 1, -1)
    decoder, frames = AudioStreamDecoder(codec), torch.arange(3, dtype=dtype)[:, None]
    decoder.add(frames)
    frames.zero_()
    assert joined(decoder.flush()) == [0, 1, 2]


def test_what_a_codec_lacks_is_named():
    with pytest.raises(InputError, match=r"str has no usable rate or hop or decode.*load_codec"):
        AudioStreamDecoder("kyutai/mimi")
    with pytest.raises(InputError, match="Blur has no usable hop"):
        AudioStreamDecoder(Blur(hop=2.5))
    codec = Blur()
    del codec.left_context, codec.right_context
    with pytest.raises(InputError, match=r"needs left_context.*measure_context"):
        AudioStreamDecoder(codec)
    assert Chunking(context_frames=3).context(codec) == (3, 3)


def test_bad_frames_and_a_failed_decode_lose_nothing():
    decoder = AudioStreamDecoder(codec := Blur(hop=1), 2)
    decoder.add(ramp(3))
    for bad in np.zeros(3), np.zeros((3, 2)), "frames":
        with pytest.raises(InputError):
            decoder.push(bad)
    codec.decode = lambda frames: np.zeros(7)
    with pytest.raises(ModelError, match="7 samples for 2 frames"):
        next(decoder.chunks())
    del codec.decode
    assert joined(decoder.flush()) == [0, 1, 2]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("chunk_frames", 0),
        ("first_chunk_frames", 1.5),
        ("overlap_frames", None),
        ("context_frames", -1),
        ("fade", "cubic"),
    ],
)
def test_options_are_checked(name, value):
    with pytest.raises(InputError, match=name):
        Chunking(**{name: value})
