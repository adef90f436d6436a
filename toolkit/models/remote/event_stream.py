"""HTTP requests whose answers are streams of server-sent events, over connections that are kept."""

from __future__ import annotations

import asyncio
import queue
import threading
import time
import weakref
from collections.abc import Callable, Generator, Mapping
from contextlib import aclosing, suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

MAX_BYTES = 2**26  # of one answer
TIMEOUT = httpx2.Timeout(120, connect=10)  # seconds; a server may load its model on the first request
LIMITS = httpx2.Limits(keepalive_expiry=180)  # seconds, which outlast the wait between two turns
DONE = "[DONE]"
DRAIN = 0.1  # seconds for the body to end after `DONE`, without which its connection cannot be used again


class Refused(Exception):
    def __init__(self, status: int, body: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(status)
        self.status, self.body, self._headers = status, body, headers or {}

    @property
    def retry_after(self) -> float | None:
        """The seconds that the server asks us to wait, which it may give as a date."""
        asked = self._headers.get("retry-after", "")
        with suppress(ValueError):
            return max(0.0, float(asked))
        with suppress(ValueError):
            return max(0.0, parsedate_to_datetime(asked).timestamp() - time.time())
        return None


class HttpClient:
    """A thread does the waiting, so that a caller can cancel at any moment, even before the first byte."""

    def __init__(self, headers: Mapping[str, str]) -> None:
        self._http = httpx2.AsyncClient(headers=headers, timeout=TIMEOUT, limits=LIMITS)
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=_run, args=(self._loop, self._http), name="llm-client", daemon=True).start()
        weakref.finalize(self, self._loop.call_soon_threadsafe, self._loop.stop).atexit = False

    def get(self, url: httpx2.URL) -> httpx2.Response:
        request = self._http.get(url, timeout=TIMEOUT.connect)
        return asyncio.run_coroutine_threadsafe(request, self._loop).result()

    def events(self, url: httpx2.URL, body: Mapping[str, Any], wait: float) -> Generator[str, None, None]:
        """Each event's data, and empty text before each wait for one, which lasts up to `wait` seconds.

        Closing this hangs up, which tells the server to stop generating.
        """
        items: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        task = asyncio.run_coroutine_threadsafe(self._post(url, body, items.put), self._loop)
        task.add_done_callback(lambda _: items.put(None))
        try:
            while True:
                if items.empty():
                    yield ""
                with suppress(queue.Empty):
                    if (item := items.get(timeout=wait)) is None:
                        return task.result()
                    yield item
        finally:
            task.cancel()

    async def _post(self, url: httpx2.URL, body: Mapping[str, Any], put: Callable[[str], None]) -> None:
        request = self._http.build_request("POST", url, json=body)
        try:
            response = await self._http.send(request, stream=True)
        except (httpx2.RemoteProtocolError, httpx2.ReadError, httpx2.WriteError):
            response = await self._http.send(request, stream=True)  # a kept connection may have been cut
        async with aclosing(response):
            if not response.is_success:
                await response.aread()
                raise Refused(response.status_code, response.text[: 2**16], response.headers)
            response.headers["content-type"] = "text/event-stream"  # which not every server says
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as drain:
                    async for event in httpx2.EventSource(response):
                        if response.num_bytes_downloaded > MAX_BYTES:
                            raise httpx2.ReadError(f"the answer is longer than {MAX_BYTES:,} bytes")
                        if event.data == DONE:
                            drain.reschedule(self._loop.time() + DRAIN)
                        put(event.data)


def _run(loop: asyncio.AbstractEventLoop, http: httpx2.AsyncClient) -> None:
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.get_loop().run_forever()
        runner.run(http.aclose())
