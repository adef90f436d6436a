"""A WebSocket's life on the event loop: admission, limits and the end. Any protocol plugs in."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from toolkit.web.protocols.channel import Channel, Code, Handler, Hangup, Message, RateLimit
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


class ConnectionManager:
    """Admits callers and gives each a worker thread."""

    def __init__(self, service: Service) -> None:
        self.service = service
        self._channels: dict[Channel, asyncio.Event] = {}  # each event is set when that place is free
        self._calls: set[asyncio.Task[Any]] = set()  # also of those who wait to be let in
        self._closing = False

    @property
    def conversations(self) -> int:
        return len(self._channels)

    def endpoint(self, protocol: type[Handler]) -> Callable[[WebSocket], Awaitable[None]]:
        """A WebSocket route that speaks `protocol`."""

        async def route(socket: WebSocket) -> None:
            await socket.accept()
            await self.serve(socket, protocol)

        return route

    async def serve(self, socket: WebSocket, protocol: type[Handler]) -> None:
        """Hold a conversation on a socket that has been accepted."""
        channel = Channel(self.service, dict(socket.query_params))
        if call := asyncio.current_task():
            self._calls.add(call)
            call.add_done_callback(self._calls.discard)
        if refusal := await self._refusal():
            channel.end(refusal)
            await _say_goodbye(socket, channel, protocol)
            return
        self._channels[channel] = asyncio.Event()
        try:
            await _Call(socket, channel, protocol).run()
        finally:
            channel.end()
            self._channels.pop(channel).set()

    async def hang_up(self) -> None:
        """End every conversation, and wait until their logs are written."""
        self._closing = True
        for channel in self._channels:
            channel.end(Hangup("shutdown", SHUTDOWN))
        if self._calls:
            await asyncio.wait(self._calls)

    async def _refusal(self) -> Hangup | None:
        deadline = time.perf_counter() + self.service.options.limits.loading_seconds
        while not (self.service.ready or self._closing):
            if time.perf_counter() >= deadline:
                return Hangup("loading", LOADING)
            await asyncio.sleep(LOADING_POLL)
        if self._closing:
            return Hangup("shutdown", SHUTDOWN)
        limit = self.service.options.max_conversations
        while len(self._channels) >= limit:
            leaving = next((channel for channel in self._channels if channel.over), None)
            if leaving is None:
                return Hangup("busy", f"the server is busy: it holds at most {limit} conversations at once")
            await self._channels[leaving].wait()
        return None


class _Call:
    def __init__(self, socket: WebSocket, channel: Channel, protocol: type[Handler]) -> None:
        self._socket, self._channel, self._protocol = socket, channel, protocol
        self._tasks: list[asyncio.Task[None]] = []

    async def run(self) -> None:
        """Returns once the caller has been told of the end and the worker has finished."""
        channel, loop, finished = self._channel, asyncio.get_running_loop(), asyncio.Event()

        def started(handler: Handler) -> None:
            loop.call_soon_threadsafe(lambda: self._spawn(handler.accompany()))

        def serve() -> None:
            try:
                work(channel, self._protocol, started)
            finally:
                channel.signal(finished)

        threading.Thread(target=serve, name="conversation", daemon=True).start()
        for job in (self._receive(), self._send(), self._keep_time()):
            self._spawn(job)
        try:
            await channel.ended.wait()
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)
        await _say_goodbye(self._socket, channel, self._protocol)
        await finished.wait()

    def _spawn(self, job: Coroutine[Any, Any, None]) -> None:
        if self._channel.ended.is_set():
            job.close()
            return
        self._tasks.append(asyncio.create_task(job))
        self._tasks[-1].add_done_callback(self._check)

    def _check(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            failure = None if isinstance(error, GONE) else Hangup("failed", f"the connection failed: {error}")
            self._channel.end(error if isinstance(error, Hangup) else failure)

    async def _receive(self) -> None:
        channel, limits = self._channel, self._channel.limits
        allowance = RateLimit(limits.messages_per_second, limits.message_burst)
        volume = RateLimit(limits.bytes_per_second, VOLUME_BURST * limits.bytes_per_second)
        while (received := await self._socket.receive())["type"] == "websocket.receive":
            if allowance.spend(1):
                raise Hangup("rate_limit", f"more than {limits.messages_per_second:g} messages a second")
            channel.inbox.put(message := received.get("bytes") or received.get("text") or b"")
            channel.wake.set()
            if (wait := volume.spend(len(message))) or len(channel.inbox) % READ_AT_ONCE == 0:
                await asyncio.sleep(wait)
            while channel.inbox.bytes > limits.queued_bytes:
                channel.has_room.clear()
                if channel.inbox.bytes > limits.queued_bytes:  # the worker may have made room just now
                    await channel.has_room.wait()
        channel.end()

    async def _send(self) -> None:
        channel = self._channel
        while await channel.has_output.wait():
            channel.has_output.clear()
            while channel.outbox:
                try:
                    async with asyncio.timeout(channel.limits.stall_seconds):
                        await _send(self._socket, channel.outbox.take()[0])
                except TimeoutError:
                    raise Hangup("stalled", "the caller does not read its messages") from None

    async def _keep_time(self) -> None:
        channel, options = self._channel, self._channel.service.options
        last = time.perf_counter() + options.max_seconds
        while (left := min(last, channel.active + options.idle_seconds) - time.perf_counter()) > 0:
            await asyncio.sleep(left)
        if time.perf_counter() >= last:
            raise Hangup(
                "time_limit", f"the conversation reached its time limit of {options.max_seconds:g} s"
            )
        raise Hangup("idle", f"the conversation was idle for {options.idle_seconds:g} s")


async def _send(socket: WebSocket, message: Message) -> None:
    await (socket.send_text(message) if isinstance(message, str) else socket.send_bytes(message))


async def _say_goodbye(socket: WebSocket, channel: Channel, protocol: type[Handler]) -> None:
    if not (reason := channel.reason):
        return
    with suppress(*GONE):
        async with asyncio.timeout(FAREWELL_SECONDS):
            while channel.outbox and reason.code != "stalled":
                await _send(socket, channel.outbox.take()[0])
            await _send(socket, protocol.error(reason.code, str(reason)))
            await socket.close(CLOSE_CODES[reason.code], reason.code)
