"""The demo's server, on a thread of its own, so that a command and a notebook start it alike."""

from __future__ import annotations

import asyncio
import socket
import threading
from contextlib import suppress
from html import escape
from typing import TYPE_CHECKING, Self

import uvicorn

from toolkit.engine import Engine
from toolkit.errors import InputError, StateError
from toolkit.generation.chat import Settings
from toolkit.io.output import cause
from toolkit.turn_taking import TurnTaking
from toolkit.web.options import ServerOptions
from toolkit.web.server.app import create_app
from toolkit.web.server.closing import Closing
from toolkit.web.server.connection import ConnectionManager
from toolkit.web.service import Service
from toolkit.web.service.logs import prepare

if TYPE_CHECKING:
    import gradio as gr

SHUTDOWN_SECONDS = 3  # for callers to leave, once their conversations have ended
WAKE_SECONDS = 0.25  # on Windows, Ctrl-C does not end a wait
FRAME_STYLE = "width: 100%; height: 820px; border: 0"


class Server:
    """Listens from the moment it is made. Callers wait a while for it to be given an engine.

    As the last value of a notebook's cell, it shows the page.
    """

    def __init__(
        self,
        engine: Engine | None = None,
        options: ServerOptions | None = None,
        settings: Settings | None = None,
        turn_taking: TurnTaking | None = None,
        page: bool | gr.Blocks = True,
    ) -> None:
        self.options = options or ServerOptions()
        if self.options.log_dir:
            prepare(self.options.log_dir)
        self.service = Service(self.options, settings or Settings(), turn_taking or TurnTaking())
        if engine:
            self.service.open(engine)
        self.connections = ConnectionManager(self.service)
        listener = _listen(self.options)
        self.port: int = listener.getsockname()[1]
        self._uvicorn = _Uvicorn(self.connections, page)
        self._thread = threading.Thread(target=self._run, args=(listener,), name="server", daemon=True)
        self._thread.start()
        self._uvicorn.settled.wait()
        if not self._uvicorn.started:
            raise StateError("the server failed to start")

    @property
    def url(self) -> str:
        """The page's address, with the token if there is one."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.options.host, self.options.host)
        query = f"/?token={self.options.token}" if self.options.token else ""
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}{query}"

    def wait(self) -> None:
        """Block until the server stops."""
        while not self._uvicorn.stopped.wait(WAKE_SECONDS):
            pass

    def close(self) -> None:
        """End every conversation, write its logs, and stop."""
        self._uvicorn.should_exit = True
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _repr_html_(self) -> str:
        url = escape(self.url)
        return (
            f'<a href="{url}" target="_blank">Open in a tab</a>'
            f'<iframe src="{url}" allow="microphone; autoplay" style="{FRAME_STYLE}"></iframe>'
        )

    def _run(self, listener: socket.socket) -> None:
        try:
            asyncio.run(self._uvicorn.serve([listener]))
        finally:
            listener.close()
            self._uvicorn.settled.set()
            self._uvicorn.stopped.set()


class _Uvicorn(uvicorn.Server):
    def __init__(self, connections: ConnectionManager, page: bool | gr.Blocks) -> None:
        self._app = create_app(connections, page)
        config = uvicorn.Config(
            self._app,
            ws=Closing,
            ws_max_size=connections.service.options.limits.message_bytes,
            ws_per_message_deflate=False,
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        super().__init__(config)
        self._connections = connections
        self.settled, self.stopped = threading.Event(), threading.Event()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self.settled.set()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for stop in self._app.state.on_stop:
            stop()
        await self._connections.hang_up()
        # Callers close first. Cutting off one who still sends resets the socket, and loses the reason.
        with suppress(TimeoutError):
            async with asyncio.timeout(SHUTDOWN_SECONDS):
                while any(isinstance(connection, Closing) for connection in self.server_state.connections):
                    await asyncio.sleep(0.01)
        await super().shutdown(sockets)


def _listen(options: ServerOptions) -> socket.socket:
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    try:
        listener = socket.create_server((options.host, options.port), family=family, backlog=512)
    except OSError as error:
        why = cause(error).split(" (while")[0]
        raise InputError(
            f"cannot listen on {options.host}:{options.port}: {why}; see --host and --port"
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # callers' sockets inherit it
    return listener
