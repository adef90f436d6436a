"""How a WebSocket's TCP connection ends, where uvicorn's own way fails a caller."""

from __future__ import annotations

from contextlib import suppress

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

LINGER_SECONDS = 10.0  # for a caller to take the last bytes and close


class Closing(WebSocketsSansIOProtocol):
    async def run_asgi(self) -> None:
        """Closing waits until all output is sent, which is never if the caller does not read."""
        try:
            await super().run_asgi()
        finally:
            if self in self.connections:
                self._abort_later()

    def handle_parser_exception(self) -> None:
        """Send the close code, and read on into nothing. Closing on unread input resets the connection."""
        if self.close_timer is None:
            self.queue.put_nowait({"type": "websocket.disconnect", "code": 1006})
            self.close_sent = True
            self.transport.write(b"".join(self.conn.data_to_send()))
            with suppress(OSError):  # the caller has gone
                self.transport.write_eof()
            self._abort_later()

    def _abort_later(self) -> None:
        """While this timer is set, uvicorn leaves the connection open. It cancels it if the caller closes."""
        if self.close_timer:
            self.close_timer.cancel()
        self.read_paused = False
        self.transport.resume_reading()
        self.close_timer = self.loop.call_later(LINGER_SECONDS, self.transport.abort)
