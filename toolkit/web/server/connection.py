"""A WebSocket's life on the event loop: admission, limits and the end. Any protocol plugs in."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from toolkit.web.protocols.channel import Allowance, Code, Handler, Hangup, Line, Message
from toolkit.web.server.worker import work
from toolkit.web.service import LOADING, Service

CLOSE_CODES: dict[Code, int] = {
    "time_limit": 1000,
    "idle": 1000,
    "shutdown": 1001,
    "invalid": 1008,
    "rate_limit": 1008,
    "stalled": 1008,
    "failed": 1011,
    "loading": 1013,
    "busy": 1013,
}
SHUTDOWN = "the server is shutting down"
FAREWELL_SECONDS = 2.0
LOADING_POLL = 0.05  # seconds
VOLUME_BURST = 8  # seconds' worth of bytes
READ_AT_ONCE = 32  # messages, before other connections get the event loop
GONE = (WebSocketDisconnect, RuntimeError, OSError)  # what using a closed socket raises


class Switchboard:
    """Admits callers and gives each a worker thread."""

    def __init__(self, service: Service) -> None:
        self.service = service
        self._lines: dict[Line, asyncio.Event] = {}  # each event is set when that place is free
        self._closing = False

    @property
    def conversations(self) -> int:
        return len(self._lines)

    def endpoint(self, protocol: type[Handler]) -> Callable[[WebSocket], Awaitable[None]]:
        """A WebSocket route that speaks `protocol`."""

        async def route(socket: WebSocket) -> None:
            await socket.accept()
            await self.serve(socket, protocol)

        return route

    async def serve(self, socket: WebSocket, protocol: type[Handler]) -> None:
        """Hold a conversation on a socket that has been accepted."""
        line = Line(self.service, dict(socket.query_params))
        if refusal := await self._refusal():
            line.end(refusal)
            await _say_goodbye(socket, line, protocol)
            return
        self._lines[line] = asyncio.Event()
        try:
            await _Call(socket, line, protocol).run()
        finally:
            line.end()
            self._lines.pop(line).set()

    async def hang_up(self) -> None:
        """End every conversation, and wait until their logs are written."""
        lines, self._closing = dict(self._lines), True
        for line in lines:
            line.end(Hangup("shutdown", SHUTDOWN))
        for finished in lines.values():
            await finished.wait()

    async def _refusal(self) -> Hangup | None:
        deadline = time.perf_counter() + self.service.options.limits.loading_seconds
        while not (self.service.ready or self._closing):
            if time.perf_counter() >= deadline:
                return Hangup("loading", LOADING)
            await asyncio.sleep(LOADING_POLL)
        if self._closing:
            return Hangup("shutdown", SHUTDOWN)
        limit = self.service.options.max_conversations
        while len(self._lines) >= limit:
            leaving = next((line for line in self._lines if line.over), None)
            if leaving is None:
                return Hangup("busy", f"the server is busy: it holds at most {limit} conversations at once")
            await self._lines[leaving].wait()
        return None


class _Call:
    def __init__(self, socket: WebSocket, line: Line, protocol: type[Handler]) -> None:
        self._socket, self._line, self._protocol = socket, line, protocol
        self._tasks: list[asyncio.Task[None]] = []

    async def run(self) -> None:
        """Returns once the caller has been told of the end and the worker has finished."""
        line, loop, finished = self._line, asyncio.get_running_loop(), asyncio.Event()

        def started(handler: Handler) -> None:
            loop.call_soon_threadsafe(lambda: self._spawn(handler.accompany()))

        def serve() -> None:
            try:
                work(line, self._protocol, started)
            finally:
                line.signal(finished)

        threading.Thread(target=serve, name="conversation", daemon=True).start()
        for job in (self._receive(), self._send(), self._keep_time()):
            self._spawn(job)
        try:
            await line.ended.wait()
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)
        await _say_goodbye(self._socket, line, self._protocol)
        await finished.wait()

    def _spawn(self, job: Coroutine[Any, Any, None]) -> None:
        if self._line.ended.is_set():
            job.close()
            return
        self._tasks.append(asyncio.create_task(job))
        self._tasks[-1].add_done_callback(self._check)

    def _check(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            failure = None if isinstance(error, GONE) else Hangup("failed", f"the connection failed: {error}")
            self._line.end(error if isinstance(error, Hangup) else failure)

    async def _receive(self) -> None:
        line, limits = self._line, self._line.limits
        allowance = Allowance(limits.messages_per_second, limits.message_burst)
        volume = Allowance(limits.bytes_per_second, VOLUME_BURST * limits.bytes_per_second)
        while (received := await self._socket.receive())["type"] == "websocket.receive":
            if allowance.spend(1):
                raise Hangup("rate_limit", f"more than {limits.messages_per_second:g} messages a second")
            line.inbox.put(message := received.get("bytes") or received.get("text") or b"")
            line.wake.set()
            if (wait := volume.spend(len(message))) or len(line.inbox) % READ_AT_ONCE == 0:
                await asyncio.sleep(wait)
            while line.inbox.bytes > limits.queued_bytes:
                line.has_room.clear()
                if line.inbox.bytes > limits.queued_bytes:  # the worker may have made room just now
                    await line.has_room.wait()
        line.end()

    async def _send(self) -> None:
        line = self._line
        while await line.has_output.wait():
            line.has_output.clear()
            while line.outbox:
                try:
                    async with asyncio.timeout(line.limits.stall_seconds):
                        await _send(self._socket, line.outbox.take()[0])
                except TimeoutError:
                    raise Hangup("stalled", "the caller does not read its messages") from None

    async def _keep_time(self) -> None:
        line, options = self._line, self._line.service.options
        last = time.perf_counter() + options.max_seconds
        while (left := min(last, line.active + options.idle_seconds) - time.perf_counter()) > 0:
            await asyncio.sleep(left)
        if time.perf_counter() >= last:
            raise Hangup(
                "time_limit", f"the conversation reached its time limit of {options.max_seconds:g} s"
            )
        raise Hangup("idle", f"the conversation was idle for {options.idle_seconds:g} s")


async def _send(socket: WebSocket, message: Message) -> None:
    await (socket.send_text(message) if isinstance(message, str) else socket.send_bytes(message))


async def _say_goodbye(socket: WebSocket, line: Line, protocol: type[Handler]) -> None:
    if not (reason := line.reason):
        return
    with suppress(*GONE):
        async with asyncio.timeout(FAREWELL_SECONDS):
            while line.outbox and reason.code != "stalled":
                await _send(socket, line.outbox.take()[0])
            await _send(socket, protocol.error(reason.code, str(reason)))
            await socket.close(CLOSE_CODES[reason.code], reason.code)
