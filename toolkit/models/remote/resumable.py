"""A session on vLLM-Omni's duplex socket that outlives a broken connection.

The server confirms no audio, and a send that succeeds proves nothing. But it answers heartbeats in order
with everything else, and on resuming it replays the answers that we missed. So a heartbeat follows each
operation as its receipt. After a resume, a question marks the end of the replay: an operation that has no
receipt by the time of its answer never arrived.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator

from toolkit.errors import InputError, ModelError
from toolkit.models.remote.link import Dropped, Link
from toolkit.redaction import public_address
from toolkit.wire import realtime as wire
from toolkit.wire.realtime import Json

HEARTBEAT = 20.0  # seconds; the server drops a socket that is idle for 300
RETRY = 0.25  # seconds between attempts to resume
_OVER = ("session.closed", "session.expired", "session.replaced")
_REMEDIES = {
    "ref_audio_required": "give --reference-voice a recording of the voice to speak in",
    "resource_exhausted": "it is full, so try again when another conversation has ended",
}


class ResumableSession:
    """Calls `arrived` with each operation that the server has, and `lost` with the first that it has not."""

    def __init__(
        self,
        url: str,
        config: Json,
        limit: float,
        arrived: Callable[[Hashable], None],
        lost: Callable[[Hashable], None],
    ) -> None:
        self._url, self._limit, self._arrived, self._lost = url, limit, arrived, lost
        self._link: Link | None = Link(url)
        self._link.send(wire.encode("session.update", {"session": config}))
        self.open = False  # operations may be sent
        self.in_flight: deque[Hashable] = deque()  # None is a bare heartbeat
        self._id = self._token = self._marker = ""
        self._seen = 0  # the server's last sequence number
        self._progress = self._attempt = time.monotonic()
        self._broken: tuple[float, str] | None = None  # since when, and why
        self._over = ""  # why there is no way back

    def send(self, operation: Hashable, messages: list[str]) -> None:
        assert self._link and self.open
        if not self.in_flight:
            self._progress = time.monotonic()
        self.in_flight.append(operation)
        for message in [*messages, wire.encode("session.heartbeat")]:
            self._link.send(message)

    def receive(self, wait: float) -> Iterator[Json]:
        """The server's events, each once. Raises `Dropped` when the session is beyond resuming."""
        if self._over:
            raise Dropped(self._over)
        try:
            yield from self._read(wait)
        except Dropped as error:
            self._break(str(error))

    def close(self, politely: bool) -> None:
        """Without the goodbye, the server keeps our place for 30 s."""
        if self._link:
            self._link.send(wire.encode("session.close"))
            self._link.close(flush=politely)
        self._link, self.open, self._over = None, False, "the session was closed"

    def _read(self, wait: float) -> Iterator[Json]:
        if not (link := self._link or self._reconnect()):
            time.sleep(wait)
            return
        seen = self._seen
        while (message := link.receive(wait)) is not None:
            wait, self._progress = 0, time.monotonic()
            try:
                event = wire.decode(message)
                wanted = self._is_new(event) and not self._handle(event, link)
            except InputError as error:
                raise ModelError(
                    f"{public_address(self._url)} is no Realtime server ({error}); correct --url"
                ) from error
            if wanted:
                yield event
        if self.open and self._seen > seen:  # so that the server can trim its journal
            link.send(wire.encode("session.event_ack", {"server_event_seq": self._seen}))
        idle = time.monotonic() - self._progress
        if self.open and not self.in_flight:
            if idle > HEARTBEAT:
                self.send(None, [])
        elif idle > self._limit:
            raise Dropped(f"no answer for {self._limit:g} s")

    def _is_new(self, event: Json) -> bool:
        number = wire.optional(event, "server_event_seq", int)
        new, self._seen = number is None or number > self._seen, max(self._seen, number or 0)
        return new

    def _handle(self, event: Json, link: Link) -> bool:
        """Whether the event was about the connection alone."""
        kind = event["type"]
        if kind == "session.created":
            self._id, self.open = wire.optional(event, "session.id", str) or "", True
            self._token = wire.optional(event, "resume_token", str) or ""
            return False
        if kind == "session.resumed":
            self._token, self._marker = wire.optional(event, "resume_token", str) or "", wire.new_id("marker")
            link.send(
                wire.encode(
                    "conversation.item.retrieve", dict.fromkeys(("event_id", "item_id"), self._marker)
                )
            )
        elif kind == "session.heartbeat_ack":
            if self.in_flight and (operation := self.in_flight.popleft()) is not None:
                self._arrived(operation)
        elif kind == "session.resync_required" and self.open:
            self._token = ""  # its journal overflowed: the session goes on, but cannot be resumed
        elif kind in (*_OVER, "session.resync_required"):
            self._token = ""
            raise Dropped(f"it ended the session: {event.get('reason', kind)!s:.100}")
        else:
            return kind == "error" and self._handle_error(event)
        return True

    def _handle_error(self, event: Json) -> bool:
        code, message = wire.read_error(event)
        if not self._id:
            remedy = _REMEDIES.get(
                code, "check --model, and that it was started with --omni and a duplex config"
            )
            raise ModelError(
                f"the server at {public_address(self._url)} refused the session: {message}; {remedy}"
            )
        if not (self.open or self._marker):
            self._token = self._token if code == "session_resume_conflict" else ""
            raise Dropped(message)
        cause = wire.optional(event, "error.event_id", str) or ""
        if cause and cause == self._marker:
            if (first := next((o for o in self.in_flight if o is not None), None)) is not None:
                self._lost(first)
            self.in_flight.clear()
            self.open, self._broken, self._marker = True, None, ""
        return cause.startswith("marker_")  # that of an earlier attempt may be replayed

    def _break(self, why: str) -> None:
        if self._link:
            self._link.close(flush=False)
        now = time.monotonic()
        self._link, self.open, self._marker = None, False, ""
        self._attempt = now + RETRY if self._broken else now
        self._broken = self._broken or (now, why)
        if not self._token or now - self._broken[0] > self._limit:
            self._over = why
            raise Dropped(why)

    def _reconnect(self) -> Link | None:
        if (now := time.monotonic()) >= self._attempt:
            self._link, self._progress = Link(self._url), now
            claim = {"session_id": self._id, "resume_token": self._token}
            self._link.send(
                wire.encode("session.resume", {**claim, "last_received_server_event_seq": self._seen})
            )
        return self._link
