"""Runs Python tools beside the session, so that a reply can be cancelled while they go on."""

from __future__ import annotations

import asyncio
import functools
import inspect
import json
import logging
import math
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass

from pydantic import ValidationError

from toolkit.errors import InputError
from toolkit.events import Step, ToolCall, ToolResult
from toolkit.generation.chat import Chat
from toolkit.generation.message import MAX_TEXT, Message
from toolkit.generation.tools import Tool
from toolkit.redaction import redact

POLL = 0.02  # seconds between looks at a tool that is at work
_STARTING = threading.Lock()
log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Running:
    call: ToolCall
    output: Future[str]
    timeout: float
    deadline: float  # infinite once the model has been told that it timed out

    @property
    def has_news(self) -> bool:
        return self.output.done() or time.monotonic() >= self.deadline


class ToolRunner:
    """One session's calls at work. Whatever goes wrong becomes a failed result, for the model to explain."""

    def __init__(self) -> None:
        self._running: list[_Running] = []

    def run(self, calls: Sequence[ToolCall], chat: Chat) -> Iterator[Step | ToolResult]:
        """Start all the calls at once, and wait for their results. They go on if this is closed."""
        tools, timeout = {tool.name: tool for tool in chat.tools}, chat.settings.tool_timeout
        awaited = [_Running(call, Future(), timeout, time.monotonic() + timeout) for call in calls]
        self._running += awaited
        for running in awaited:
            tool = tools.get(running.call.name)
            threading.Thread(target=_work, args=(tool, running), name="tool", daemon=True).start()
        yield Step("tool", waits=True)
        for running in awaited:
            while not wait([running.output], POLL).done and not running.has_news:
                yield Step("tool", waits=True)
            yield self._take(running)

    def due(self) -> float | None:
        """Seconds until `late_results` is worth another look. A tool past its time is not waited for."""
        if any(running.has_news for running in self._running):
            return 0.0
        return POLL if any(running.deadline < math.inf for running in self._running) else None

    def late_results(self) -> list[ToolResult]:
        """Those that have come since their reply stopped waiting for them."""
        return [self._take(running) for running in self._running[:] if running.has_news]

    def keep(self, call_ids: Collection[str]) -> None:
        """Let go of all other calls, whose results will be dropped."""
        self._running = [running for running in self._running if running.call.call_id in call_ids]

    def _take(self, running: _Running) -> ToolResult:
        call, output = running.call, running.output
        if not output.done():
            running.deadline = math.inf
            failed, text = True, f"it timed out after {running.timeout:g} s"
        else:
            self._running.remove(running)
            error = output.exception()
            failed, text = bool(error), redact(_described(error)) if error else output.result()
        if len(text) > MAX_TEXT // 2:
            text = f"{text[: MAX_TEXT // 2]} [cut from {len(text):,} characters]"
        if failed:
            log.warning("The tool %s failed: %s", call.name, text)
        return ToolResult(call.call_id, call.name, text.encode(errors="replace").decode(), failed)


def as_message(result: ToolResult, turn: int) -> Message:
    text = f"Error: {result.output}" if result.failed else result.output
    return Message("tool", text, call_id=result.call_id, turn=turn)


def _work(tool: Tool | None, running: _Running) -> None:
    """A coroutine that times out is cancelled, and gives no output. A thread cannot be, and gives it late."""
    try:
        if tool is None:
            raise InputError(f"there is no tool {running.call.name!r}")
        value = tool.call(json.loads(running.call.arguments or "{}"))
        if inspect.iscoroutine(value):
            task = asyncio.run_coroutine_threadsafe(value, _event_loop())
            if not wait([task], running.timeout).done and task.cancel():
                return
            value = task.result()
        running.output.set_result(
            value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        )
    except BaseException as error:  # even `sys.exit` ends only the tool
        running.output.set_exception(error)


def _event_loop() -> asyncio.AbstractEventLoop:
    """The one loop of all async tools, since a client or a task belongs to the loop that it first ran on."""
    with _STARTING:
        return _started_loop()


@functools.cache
def _started_loop() -> asyncio.AbstractEventLoop:
    def run() -> None:
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # the tool that raised it has been given it too
                loop.run_forever()

    loop = asyncio.new_event_loop()
    threading.Thread(target=run, name="async tools", daemon=True).start()
    return loop


def _described(error: BaseException) -> str:
    if isinstance(error, ValidationError):
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        return "; ".join(faults)
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
