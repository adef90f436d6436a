"""A model's output, regrouped into chunks that belong to one request each."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toolkit.errors import require
from toolkit.events import Reason
from toolkit.streams.audio import check_rate, to_array


@dataclass(frozen=True, eq=False)
class Chunk:
    """The next output of a request: `[N]` samples or `[T, C]` codec frames."""

    request_id: Hashable
    data: NDArray[Any] = field(repr=False)
    rate: int
    index: int  # from 0, within the request
    after_direct: bool = False  # it must not play before the first frame, which went by a faster path
    reason: Reason | None = None  # set on the last chunk, which may be empty


class HostCopy:
    """Values as they are now, on their way to host memory. The caller may reuse its array at once.

    A CUDA tensor is copied on a side stream, so make this in the model's thread and push it from another.
    """

    def __init__(self, values: object) -> None:
        self._done: Any = None
        if getattr(values, "is_cuda", False):
            self._host, self._done = _copy_from_cuda(values)
        else:
            self._host = to_array(values).copy()

    def wait(self) -> NDArray[Any]:
        """The values, once they have arrived."""
        if self._done is not None:
            self._done.synchronize()
        return to_array(self._host)


def _copy_from_cuda(tensor: Any) -> tuple[Any, Any]:
    import torch

    snapshot = tensor.detach().clone()  # on the model's stream, ahead of the step that overwrites it
    ready = torch.cuda.current_stream(tensor.device).record_event()
    host = torch.empty(snapshot.shape, dtype=snapshot.dtype, device="cpu", pin_memory=True)
    side = torch.cuda.Stream(tensor.device)  # from torch's pool
    side.wait_event(ready)
    with torch.cuda.stream(side):
        host.copy_(snapshot, non_blocking=True)
    snapshot.record_stream(side)  # its memory must not be reused before the copy ends
    return host, side.record_event()


class OutputBuffer:
    """The open requests. Any thread may call any method, here and on a `Request`.

    A frame is `hop` samples; for codec frames leave `hop` at 1. A request's first frame leaves at once,
    later ones `chunk_frames` at a time, and the remainder at the end.
    """

    def __init__(self, rate: int, hop: int = 1, chunk_frames: int = 1) -> None:
        whole = all(isinstance(size, int) and size >= 1 for size in (hop, chunk_frames))
        require(whole, "hop and chunk_frames must be whole numbers of at least 1.")
        self.rate, self.hop, self.chunk_frames = check_rate(rate), hop, chunk_frames
        self._lock = threading.RLock()
        self._requests: dict[Hashable, Request] = {}

    def __len__(self) -> int:
        return len(self._requests)

    def open(self, request_id: Hashable, max_frames: int | None = None) -> Request:
        """The open request with this id, or a new one. Queued work should hold this, not the id."""
        require(max_frames is None or max_frames >= 1, "max_frames must be at least 1.")
        with self._lock:
            if request_id not in self._requests:
                self._requests[request_id] = Request(self, request_id, max_frames)
            return self._requests[request_id]

    def cancel(self, request_id: Hashable) -> None:
        """Cancel the request with this id, if one is open."""
        with self._lock:
            if request := self._requests.get(request_id):
                request.cancel()

    def push_batch(
        self, requests: Sequence[Request], values: object, offsets: object = None, valid: object = None
    ) -> list[Chunk]:
        """Share out one step of a batch: row `i` has the frames from `offsets[i]` to `offsets[i + 1]`.

        Without `offsets` each row has one frame. Frames that are false in `valid` are left out, and a
        row whose last frame is one ends as "invalid". Rows that have already ended are passed over.
        """
        data = self._accept(values)
        frames, partial = divmod(len(data), self.hop)
        require(not partial, f"A batch must hold whole frames of {self.hop} samples, not {len(data)} in all.")
        bounds = np.arange(len(requests) + 1) if offsets is None else _on_host(offsets)
        shaped = bounds.shape == (len(requests) + 1,) and bounds.dtype.kind in "iu"
        require(
            shaped and bounds[0] == 0 and bounds[-1] == frames and (bounds[:-1] <= bounds[1:]).all(),
            f"offsets must be {len(requests) + 1} whole numbers that rise from 0 to {frames}.",
        )
        mask = np.ones(frames, bool) if valid is None else _on_host(valid).astype(bool)
        require(mask.shape == (frames,), f"valid must have one entry for each of the {frames} frames.")
        chunks = []
        with self._lock:
            for request in requests:
                request._check_shape(data)
            for request, (start, end) in zip(requests, pairwise(bounds.tolist()), strict=True):
                row = data[start * self.hop : end * self.hop]
                chunks += request.push(row[mask[start:end].repeat(self.hop)])
                if end > start and not mask[end - 1]:
                    chunks += request.finish("invalid")
        return chunks

    def _accept(self, values: object) -> NDArray[Any]:
        """A copy with time on the first axis. Audio may also come as `[frames, hop]`."""
        data = _on_host(values)
        fits = data.ndim == 1 or (data.ndim == 2 and self.hop in (1, data.shape[1]))
        require(fits, f"Output must have the shape [N], [frames, hop] or [T, C], not {list(data.shape)}.")
        return (data if self.hop == 1 else data.reshape(-1)).astype(
            np.float32 if data.dtype.kind == "f" else data.dtype
        )


class Request:
    """One request's output, from `OutputBuffer.open`. Once it has ended, nothing revives it."""

    def __init__(self, buffer: OutputBuffer, request_id: Hashable, max_frames: int | None) -> None:
        self.id = request_id
        self.reason: Reason | None = None
        self.dropped = 0  # samples or codec frames that were cancelled, over the limit, or late
        self._buffer = buffer
        self._room = None if max_frames is None else max_frames * buffer.hop
        self._pending: NDArray[Any] | None = None
        self._first_left = self._direct = False
        self._index = 0

    def claim_first_frame(self) -> bool:
        """Whether a faster path may deliver the first frame. If so, this request leaves it out."""
        with self._buffer._lock:
            if self.reason or self._first_left or self._direct:
                return False
            self._direct = True
            return True

    def push(self, values: object) -> list[Chunk]:
        """Store a copy of an array, a tensor or a `HostCopy`, and return the chunks that are ready."""
        data = self._buffer._accept(values)
        with self._buffer._lock:
            self._check_shape(data)
            kept = data[: 0 if self.reason else self._room]
            self.dropped += len(data) - len(kept)
            if not len(kept):
                return []
            pending = kept if self._pending is None else np.concatenate([self._pending, kept])
            chunks, self._pending = self._cut(pending)
            if self._room is not None:
                self._room -= len(kept)
            return chunks + (self.finish("limit") if self._room == 0 else [])

    def finish(self, reason: Reason = "finished") -> list[Chunk]:
        """End the request with one last chunk, or with none if it has already ended."""
        with self._buffer._lock:
            if self.reason:
                return []
            rest = np.zeros(0, np.float32) if self._pending is None else self._pending
            self.reason, self._pending = reason, None
            del self._buffer._requests[self.id]
            if reason == "cancelled":
                self.dropped += len(rest)
            unwanted = reason == "cancelled" or (self._direct and not self._first_left)
            return [self._chunk(rest[:0] if unwanted else rest)]

    def cancel(self) -> None:
        """End the request and drop what is pending."""
        self.finish("cancelled")

    def _check_shape(self, data: NDArray[Any]) -> None:
        if self._pending is not None and len(data):
            old, new = list(self._pending.shape[1:]), list(data.shape[1:])
            require(old == new, f"The frames of request {self.id!r} changed shape from {old} to {new}.")

    def _cut(self, pending: NDArray[Any]) -> tuple[list[Chunk], NDArray[Any]]:
        chunks, hop = [], self._buffer.hop
        while len(pending) >= (size := hop * self._buffer.chunk_frames if self._first_left else hop):
            if self._first_left or not self._direct:
                chunks.append(self._chunk(pending[:size]))
            pending, self._first_left = pending[size:], True
        return chunks, pending

    def _chunk(self, data: NDArray[Any]) -> Chunk:
        self._index += 1
        return Chunk(self.id, data, self._buffer.rate, self._index - 1, self._direct, self.reason)


def _on_host(values: object) -> NDArray[Any]:
    return values.wait() if isinstance(values, HostCopy) else to_array(values)
