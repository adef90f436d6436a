"""The thread that serves one connection."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable

from toolkit.errors import InputError, ToolkitError, explain
from toolkit.web.protocols.channel import Channel, Handler, Hangup

NOTED_LAG = 0.5  # seconds
LAG_INTERVAL = 1.0  # seconds between reports
QUICK_INPUT = 32_768  # bytes that a worker may read while it keeps its place in the scheduler
log = logging.getLogger(__name__)


def work(channel: Channel, protocol: type[Handler], started: Callable[[Handler], None]) -> None:
    """Serve the channel until it ends. Nothing is raised: a failure becomes its reason for ending."""
    try:
        handler = protocol(channel)
        try:
            handler.start()
            started(handler)
            _ConnectionWorker(channel, handler).run()
        except BaseException as error:
            _end(channel, error)
        finally:
            channel.step_aside()
            handler.close()
    except BaseException as error:  # a panic in a Rust library is no `Exception`
        _end(channel, error)


def _end(channel: Channel, error: BaseException) -> None:
    if isinstance(error, Hangup):
        channel.end(error)
    elif isinstance(error, InputError) and not channel.over:
        channel.end(Hangup("invalid", str(error)))
    else:
        log.error("A conversation failed: %s", explain(error))
        channel.end(Hangup("failed", f"the conversation failed: {error}"))


class _ConnectionWorker:
    def __init__(self, channel: Channel, handler: Handler) -> None:
        self._channel, self._handler, self._scheduler = channel, handler, channel.service.scheduler
        self._lag_reported: float | None = None

    def run(self) -> None:
        channel = self._channel
        while True:
            channel.wake.clear()
            if channel.over:
                return
            self._read()
            due = self._handler.due()
            if due == 0 and self._step():
                continue
            if due != 0:
                channel.step_aside()
            waits = [due] if due else []
            if channel.inbox:
                waits.append(channel.audio.spend())
            channel.wake.wait(min(waits, default=None))

    def _read(self) -> None:
        """Give the handler what is queued now, unless its audio has come too fast."""
        channel = self._channel
        if channel.inbox.bytes > QUICK_INPUT:
            channel.step_aside()
        for _ in range(len(channel.inbox)):
            if channel.over or channel.audio.spend():
                return
            message, arrived = channel.inbox.take()
            if not channel.has_room.is_set():
                channel.signal(channel.has_room)
            self._note_lag(arrived)
            try:
                self._handler.receive(message, arrived)
            except Hangup:
                raise
            except ToolkitError as error:
                channel.send(self._handler.error("invalid", str(error)))

    def _step(self) -> bool:
        channel, handler = self._channel, self._handler
        if channel.over:
            return True
        if handler.waits():
            channel.step_aside()
            handler.step()
            return True
        if not self._scheduler.enter(channel.wake, handler.deadline()):
            return False
        handler.step()
        self._scheduler.leave(channel.wake, handler.deadline() if handler.due() == 0 else None)
        return True

    def _note_lag(self, arrived: float) -> None:
        now, reported = time.perf_counter(), self._lag_reported
        late = now - arrived > NOTED_LAG
        if late if reported is None else now - reported >= LAG_INTERVAL:
            self._handler.behind(now - arrived if late else 0.0)
            self._lag_reported = now if late else None
