"""The demo's server, on a thread of its own, so that a command and a notebook start it alike."""

from __future__ import annotations

import asyncio
import ipaddress
import secrets
import socket
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from html import escape
from typing import TYPE_CHECKING, Self
from weakref import WeakValueDictionary

import uvicorn

from toolkit.engine import Engine
from toolkit.errors import InputError, StateError
from toolkit.generation.chat import Settings
from toolkit.io.output import cause
from toolkit.turn_taking import TurnTaking
from toolkit.web import notebook
from toolkit.web.options import ServerOptions
from toolkit.web.server.access import Access
from toolkit.web.server.app import create_app
from toolkit.web.server.closing import EventStreams, LingeringSocket
from toolkit.web.server.connection import ConnectionManager
from toolkit.web.service import Service

if TYPE_CHECKING:
    import gradio as gr

SHUTDOWN_SECONDS = 3  # for callers to leave, once their conversations have ended
WAKE_SECONDS = 0.25  # on Windows, Ctrl-C does not end a wait
FRAME_STYLE = "width: 100%; height: 820px; border: 0"
START_POLL = 0.005  # seconds
EVERYWHERE = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}  # each with its loopback address
_by_port: WeakValueDictionary[int, Server] = WeakValueDictionary()


class Server:
    """Listens from the moment it is made. Callers wait a while for it to be given an engine.

    As the last value of a notebook's cell, it shows the page. There it takes the place of the server that
    its cell started before, and of one that the notebook has on the same port.
    """

    def __init__(
        self,
        engine: Engine | None = None,
        options: ServerOptions | None = None,
        settings: Settings | None = None,
        turn_taking: TurnTaking | None = None,
        page: bool | gr.Blocks = True,
    ) -> None:
        options = options or ServerOptions()
        self.service = Service(engine, options, settings, turn_taking)
        self.connections = ConnectionManager(self.service)
        app = create_app(self.connections)
        if page:
            from toolkit.web.page import add_page

            add_page(app, None if page is True else page, options.root_path)
        if notebook.shell() and options.port in _by_port:
            _by_port[options.port].close()
        listener = _listen(options)
        address, self.port = listener.getsockname()[:2]
        exposed = not (options.token or options.open_access or ipaddress.ip_address(address).is_loopback)
        self.options = replace(options, token=secrets.token_hex(24)) if exposed else options
        self._streams = EventStreams(Access(app, self.options))
        config = uvicorn.Config(
            self._streams,
            ws=LingeringSocket,
            ws_max_size=options.limits.message_bytes,
            ws_per_message_deflate=False,
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        self._uvicorn, self._loop = uvicorn.Server(config), asyncio.new_event_loop()
        self._closing, self._stopped = asyncio.Event(), threading.Event()
        threading.Thread(target=self._run, args=(listener,), name="server", daemon=True).start()
        while not self._uvicorn.started:
            if self._stopped.wait(START_POLL):
                raise StateError("the server failed to start")
        _by_port[self.port] = self
        notebook.close_on_rerun(self.close)
        if exposed:
            url = self._url(socket.gethostname() if options.host in EVERYWHERE else options.host)
            print(f"Other machines can reach this server, so it asks for a token: {url}", file=sys.stderr)

    @property
    def url(self) -> str:
        """The page's address on this machine, with the token if there is one."""
        return self._url(EVERYWHERE.get(self.options.host, self.options.host))

    def wait(self) -> None:
        """Block until the server stops."""
        while not self._stopped.wait(WAKE_SECONDS):
            pass

    def close(self) -> None:
        """End every conversation, write its logs, and stop."""
        with suppress(RuntimeError):  # it has stopped already
            self._loop.call_soon_threadsafe(self._closing.set)
        self._stopped.wait()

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

    def _url(self, host: str) -> str:
        prefix, token = self.options.root_path, self.options.token
        rest = f"{prefix}/?token={token}" if token else prefix and f"{prefix}/"
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}{rest}"

    def _run(self, listener: socket.socket) -> None:
        try:
            with listener, asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._serve(listener))
        finally:
            self._stopped.set()

    async def _serve(self, listener: socket.socket) -> None:
        async def stop() -> None:
            await self._closing.wait()
            await self.connections.hang_up()  # before uvicorn closes the sockets without a reason
            self._streams.end()
            self._uvicorn.should_exit = True

        stopping = asyncio.create_task(stop())
        await self._uvicorn.serve([listener])
        stopping.cancel()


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
