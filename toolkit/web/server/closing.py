"""How connections end, where uvicorn's own way fails a caller or keeps the server from stopping."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from typing import Any, cast

from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

LINGER_SECONDS = 10.0  # for a caller to take the last bytes and close


class LingeringSocket(WebSocketsSansIOProtocol):
    """It overrides only what `asyncio.Protocol` declares."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._lingering = _LingeringTransport(cast("asyncio.Transport", transport))
        super().connection_made(cast("asyncio.Transport", self._lingering))

    def data_received(self, data: bytes) -> None:
        if not self._lingering.is_closing():
            super().data_received(data)


class _LingeringTransport:
    """Closes by ending its output and reading on into nothing, for a limited time.

    A plain close resets the connection of a caller who still sends, which loses them the reason. It also
    waits until all output is sent, which is never if the caller does not read.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._closed = transport, False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def is_closing(self) -> bool:
        return self._closed or self._transport.is_closing()

    def write(self, data: bytes) -> None:
        if not self._closed:
            self._transport.write(data)

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self._transport.resume_reading()
        with suppress(OSError):  # the caller has gone
            self._transport.write_eof()
        asyncio.get_running_loop().call_later(LINGER_SECONDS, self._transport.abort)


class EventStreams:
    """ASGI middleware that can end the responses which would go on for ever, such as Gradio's heartbeat."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._open: set[asyncio.Timeout] = set()

    def end(self) -> None:
        for limit in self._open:
            limit.reschedule(0)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        limit = asyncio.timeout(None)

        async def watch(message: Message) -> None:
            if dict(message.get("headers", ())).get(b"content-type", b"").startswith(b"text/event-stream"):
                self._open.add(limit)
            elif not message.get("more_body"):
                self._open.discard(limit)
            await send(message)

        try:
            async with limit:
                await self._app(scope, receive, watch)
        except TimeoutError:
            if not limit.expired():
                raise
            if limit in self._open:
                await send({"type": "http.response.body"})
        finally:
            self._open.discard(limit)
