"""The thread that serves one connection."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable

from toolkit.errors import InputError, ToolkitError, explain
from toolkit.web.protocols.channel import Handler, Hangup, Line

NOTED_LAG = 0.5  # seconds
LAG_INTERVAL = 1.0  # seconds between reports
QUICK_INPUT = 32_768  # bytes that a worker may read while it keeps its place at the gate
log = logging.getLogger(__name__)


def work(line: Line, protocol: type[Handler], started: Callable[[Handler], None]) -> None:
    """Serve the line until it ends. Nothing is raised: a failure becomes the line's reason for ending."""
    try:
        handler = protocol(line)
        try:
            handler.start()
            started(handler)
            _Worker(line, handler).run()
        except BaseException as error:
            _end(line, error)
        finally:
            line.step_aside()
            handler.close()
    except BaseException as error:  # a panic in a Rust library is no `Exception`
        _end(line, error)


def _end(line: Line, error: BaseException) -> None:
    if isinstance(error, Hangup):
        line.end(error)
    elif isinstance(error, InputError) and not line.over:
        line.end(Hangup("invalid", str(error)))
    else:
        log.error("A conversation failed: %s", explain(error))
        line.end(Hangup("failed", f"the conversation failed: {error}"))


class _Worker:
    def __init__(self, line: Line, handler: Handler) -> None:
        self._line, self._handler, self._gate = line, handler, line.service.gate
        self._lag_reported: float | None = None

    def run(self) -> None:
        line = self._line
        while True:
            line.wake.clear()
            if line.over:
                return
            self._read()
            due = self._handler.due()
            if due == 0 and self._step():
                continue
            if due != 0:
                line.step_aside()
            waits = [due] if due else []
            if line.inbox:
                waits.append(line.audio.spend())
            line.wake.wait(min(waits, default=None))

    def _read(self) -> None:
        """Give the handler what is queued now, unless its audio has come too fast."""
        line = self._line
        if line.inbox.bytes > QUICK_INPUT:
            line.step_aside()
        for _ in range(len(line.inbox)):
            if line.over or line.audio.spend():
                return
            message, arrived = line.inbox.take()
            if not line.has_room.is_set():
                line.signal(line.has_room)
            self._note_lag(arrived)
            try:
                self._handler.receive(message, arrived)
            except Hangup:
                raise
            except ToolkitError as error:
                line.send(self._handler.error("invalid", str(error)))

    def _step(self) -> bool:
        line, handler = self._line, self._handler
        if line.over:
            return True
        if handler.waits():
            line.step_aside()
            handler.step()
            return True
        if not self._gate.enter(line.wake, handler.deadline()):
            return False
        handler.step()
        self._gate.leave(line.wake, handler.deadline() if handler.due() == 0 else None)
        return True

    def _note_lag(self, arrived: float) -> None:
        now, reported = time.perf_counter(), self._lag_reported
        late = now - arrived > NOTED_LAG
        if late if reported is None else now - reported >= LAG_INTERVAL:
            self._handler.behind(now - arrived if late else 0.0)
            self._lag_reported = now if late else None
