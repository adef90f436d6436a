"""The Talk panel in a notebook's cell. The server's routes are reached through the kernel's connection."""

from __future__ import annotations

import asyncio
import json
import threading
from collections.abc import Callable
from typing import Any

import anywidget
import traitlets
from starlette.types import ASGIApp, Message

from toolkit.analysis.trace import Trace
from toolkit.engine import Engine
from toolkit.generation.chat import Settings
from toolkit.turn_taking import TurnTaking
from toolkit.web.notebook import close_on_rerun, quiet_comms
from toolkit.web.options import ServerOptions
from toolkit.web.server.app import STATIC, create_app
from toolkit.web.server.connection import ConnectionManager
from toolkit.web.service import Service

INTERVAL = 0.004  # seconds between the kernel's messages: Jupyter drops what exceeds 1,000 a second


def _script() -> str:
    """anywidget takes one module, so the page's files travel inside the one that loads them."""
    files = {p.name: p.read_text("utf-8") for p in STATIC.iterdir() if p.suffix in (".js", ".css", ".html")}
    return f"const FILES = {json.dumps(files)};\n{files['loader.js']}"


class TalkWidget(anywidget.AnyWidget):
    """Show it as a cell's last value, and talk. It opens no port, and ends when its cell runs again."""

    memory = traitlets.Unicode("null").tag(sync=True)  # what the page would keep in its tab

    def __init__(
        self,
        engine: Engine,
        settings: Settings | None = None,
        turn_taking: TurnTaking | None = None,
        options: ServerOptions | None = None,
    ) -> None:
        self._link: _KernelLink | None = None
        service = Service(engine, (options or ServerOptions()).for_guest("Jupyter"), settings, turn_taking)
        self._esm, self._recordings = _script(), service.recordings
        super().__init__()
        self._link = _KernelLink(ConnectionManager(service), self.send)
        self.on_msg(self._receive)
        quiet_comms().add(self.model_id)
        close_on_rerun(self.close)

    @property
    def trace(self) -> Trace:
        """The conversation so far. It can still be read once the widget is closed."""
        recording = self._recordings.newest()
        return recording.so_far() if recording else Trace()

    def close(self) -> None:
        """End the conversation, free its session, and take the panel away."""
        link, self._link = self._link, None
        if link:
            link.close()
        super().close()

    def __repr__(self) -> str:
        return "<TalkWidget: run this cell in a notebook to talk>"

    def _receive(self, _: object, events: list[Message], buffers: list[memoryview]) -> None:
        if link := self._link:
            for event, data in zip(events, buffers, strict=True):
                link.receive(event, bytes(data))


class _KernelLink:
    """An ASGI server on a thread of its own, whose requests and sockets are the widget's messages.

    A message is a list of ASGI events, each with a buffer and its exchange's `id`. The first has the `url`.
    """

    def __init__(self, connections: ConnectionManager, send: Callable[[Any, list[bytes]], None]) -> None:
        self._connections, self._send = connections, send
        self._app: ASGIApp = create_app(connections)
        self._inboxes: dict[str, asyncio.Queue[Message]] = {}
        self._outbox: asyncio.Queue[tuple[Message, bytes]] = asyncio.Queue()
        self._socket = ""  # the id of the latest
        self._tasks: set[asyncio.Task[None]] = set()
        self._loop, self._closing = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="widget", daemon=True)
        self._thread.start()

    def receive(self, event: Message, data: bytes) -> None:
        self._loop.call_soon_threadsafe(self._deliver, event, data)

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def _run(self) -> None:
        async def serve() -> None:
            sending = asyncio.create_task(self._send_batches())
            await self._closing.wait()
            await self._connections.hang_up()
            sending.cancel()

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(serve())

    async def _send_batches(self) -> None:
        while True:
            batch = [await self._outbox.get()]
            batch += [self._outbox.get_nowait() for _ in range(self._outbox.qsize())]
            self._send([event for event, _ in batch], [data for _, data in batch])
            await asyncio.sleep(INTERVAL)

    def _deliver(self, event: Message, data: bytes) -> None:
        name = event["id"]
        if event["type"] == "websocket.connect":  # from a view that takes over, or one that was reloaded
            self._deliver({"id": self._socket, "type": "websocket.disconnect", "code": 1001}, b"")
            self._socket = name
        if "url" in event:
            self._inboxes[name] = asyncio.Queue()
            self._tasks.add(task := self._loop.create_task(self._exchange(event)))
            task.add_done_callback(self._tasks.discard)
        if name in self._inboxes:
            self._inboxes[name].put_nowait({**event, "bytes": data, "body": data})
        if event["type"] == "receipt":
            self._outbox.put_nowait((event, b""))

    async def _exchange(self, first: Message) -> None:
        name, (path, _, query) = first["id"], first["url"].partition("?")
        scope = {"type": first["type"].partition(".")[0], "method": first.get("method"), "headers": []}

        async def send(event: Message) -> None:
            told = {field: event[field] for field in ("type", "status", "reason") if field in event}
            if "headers" in event:
                told["headers"] = [[part.decode("latin-1") for part in pair] for pair in event["headers"]]
            self._outbox.put_nowait(({"id": name, **told}, event.get("bytes") or event.get("body") or b""))

        try:
            scope |= {"path": f"/{path}", "query_string": query.encode()}
            await self._app(scope, self._inboxes[name].get, send)
        finally:
            del self._inboxes[name]
            await send({"type": "end"})
