from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from toolkit.errors import InputError
from toolkit.streams.output_buffer import HostCopy, OutputBuffer


@pytest.fixture
def buffer():
    return OutputBuffer(24000, hop=4, chunk_frames=2)


def values(chunks):
    return [chunk.data.tolist() for chunk in chunks]


@given(st.integers(1, 4), st.integers(1, 4), st.integers(0, 40), st.lists(st.integers(0, 40)), st.booleans())
def test_any_split_gives_the_same_chunks(hop, chunk_frames, length, cuts, direct):
    request, signal = OutputBuffer(24000, hop, chunk_frames).open("a"), np.arange(float(length))
    if direct:
        assert request.claim_first_frame()
    chunks = [chunk for piece in np.split(signal, sorted(cuts)) for chunk in request.push(piece)]
    chunks += request.finish()
    expected = np.split(signal, range(hop, length + 1, hop * chunk_frames))[direct:] or [signal[:0]]
    assert values(chunks) == [piece.tolist() for piece in expected]
    assert [(c.index, c.rate, c.after_direct) for c in chunks] == [
        (i, 24000, direct) for i in range(len(chunks))
    ]
    assert [chunk.reason for chunk in chunks] == [None] * (len(chunks) - 1) + ["finished"]


def test_the_first_frame_leaves_at_once_and_cannot_then_be_claimed(buffer):
    request = buffer.open("a")
    assert values(request.push([1.0] * 8)) == [[1] * 4]
    assert not request.claim_first_frame()


def test_part_of_a_frame_is_delivered_at_the_end(buffer):
    request = buffer.open("a")
    assert values(request.push([1.0] * 3) + request.finish()) == [[1] * 3]


def test_an_empty_push_does_not_repeat_a_direct_first_frame(buffer):
    request = buffer.open("a")
    request.claim_first_frame()
    assert values(request.push([]) + request.push([1.0] * 4 + [2.0]) + request.finish()) == [[2]]


@pytest.mark.parametrize("reason", ["finished", "cancelled"])
def test_an_ended_id_is_a_new_request_that_late_work_cannot_touch(buffer, reason):
    old = buffer.open("a")
    assert buffer.open("a") is old
    old.push([1.0])
    late = HostCopy([1.0] * 8)
    buffer.cancel("a") if reason == "cancelled" else old.finish()
    assert len(buffer) == 0
    new = buffer.open("a")
    assert old.push(late) + old.finish() == []
    assert (old.reason, old.dropped) == (reason, 8 + (reason == "cancelled"))
    assert values(new.push([2.0] * 4)) == [[2] * 4]
    assert buffer.open("a") is new


@pytest.mark.parametrize("source", [np.ones(2, np.float32), torch.ones(2), torch.ones(2).bfloat16()])
def test_the_caller_may_reuse_its_array(buffer, source):
    request, copy = buffer.open("a"), HostCopy(source)
    request.push(source)
    source[:] = 0
    (chunk,) = request.push(copy)
    assert (chunk.data.tolist(), chunk.data.dtype) == ([1] * 4, np.float32)


def test_a_batch_is_split_by_offsets_and_masked(buffer):
    rows = a, b, c = [buffer.open(name) for name in "abc"]
    audio = torch.arange(5.0)[:, None].expand(5, 4)
    chunks = buffer.push_batch(rows, audio, torch.tensor([0, 3, 3, 5]), [True, False, True, True, False])
    assert [chunk.request_id for chunk in chunks] == ["a", "c", "c"]
    assert values(chunks + a.finish()) == [[0] * 4, [3] * 4, [], [2] * 4]
    assert (b.reason, c.reason) == (None, "invalid")


def test_rows_of_codec_frames_end_at_different_times():
    buffer, chunks = OutputBuffer(24000, chunk_frames=2), []
    rows = [buffer.open("a"), buffer.open("b", max_frames=4)]
    for step in range(6):
        chunks += buffer.push_batch(rows, np.full((2, 16), step), valid=[step != 2, True])
    for request, count, reason in zip(rows, [2, 4], ["invalid", "limit"], strict=True):
        own = [chunk for chunk in chunks if chunk.request_id == request.id]
        frames = np.concatenate([chunk.data for chunk in own])
        assert (frames.tolist(), frames.dtype.kind) == ([[step] * 16 for step in range(count)], "i")
        assert own[-1].reason == reason
    assert len(buffer) == 0


def test_the_limit_trims_a_long_push(buffer):
    request = buffer.open("a", max_frames=2)
    assert values(request.push([1.0] * 11)) == [[1] * 4, [1] * 4]
    assert (request.reason, request.dropped) == ("limit", 3)


@pytest.mark.parametrize(
    ("length", "offsets", "valid"), [(7, None, None), (8, [0, 3, 2], None), (8, [0, 2], None), (8, None, [1])]
)
def test_a_malformed_batch_changes_nothing(buffer, length, offsets, valid):
    rows = [buffer.open("a"), buffer.open("b")]
    with pytest.raises(InputError):
        buffer.push_batch(rows, np.ones(length), offsets, valid)
    assert values(rows[0].finish()) == [[]]


def test_threads_lose_and_repeat_nothing(buffer):
    request = buffer.open("a")
    with ThreadPoolExecutor(4) as pool:
        pushed = list(pool.map(request.push, np.arange(3000.0).reshape(-1, 3)))
    chunks = [chunk for chunks in pushed for chunk in chunks] + request.finish()
    assert sorted(np.concatenate([chunk.data for chunk in chunks])) == list(range(3000))
    assert sorted(chunk.index for chunk in chunks) == list(range(len(chunks)))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_cuda_copy_waits_for_the_model_and_survives_reuse():
    output = torch.zeros(2**20, dtype=torch.bfloat16, device="cuda")
    copies = []
    for step in range(20):
        torch.cuda._sleep(10**7)  # the model's stream falls behind the host
        copies.append(HostCopy(output.fill_(step)))
    assert [np.unique(copy.wait()).tolist() for copy in copies] == [[step] for step in range(20)]
