"""Servers on loopback, and patient waiting."""

import socket
import threading
from contextlib import contextmanager, suppress

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.fakes import until


def poll(session, done):
    """The events of `prefill`, pulled until `done(events)`."""
    events = []
    until(lambda: events.extend(session.prefill()) or done(events))
    return events


def of(kind, events):
    return [event for event in events if isinstance(event, kind)]


@contextmanager
def closed_port():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@contextmanager
def socket_server(handler, process_request=None):
    def quietly(connection):
        with suppress(ConnectionClosed):
            handler(connection)

    with serve(
        quietly, "127.0.0.1", 0, max_size=2**24, max_queue=None, process_request=process_request
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"


def cut(connection):
    """End a connection as a network would, without a closing handshake."""
    with suppress(OSError):
        connection.socket.shutdown(socket.SHUT_RDWR)
