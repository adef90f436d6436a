"""What the page fetches: the server's state, a conversation's files, and reports."""

from __future__ import annotations

import asyncio
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
from fastapi import APIRouter, HTTPException, Request
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.responses import HTMLResponse, Response

from toolkit.analysis.manifest.rows import is_audio
from toolkit.analysis.names import STAGE_NAMES
from toolkit.errors import InputError, ToolkitError
from toolkit.generation.snapshot import Snapshot
from toolkit.io.audio_files import save_audio
from toolkit.io.output import cause
from toolkit.web.options import MIB
from toolkit.web.service import Service, label
from toolkit.web.service.choices import OFFERED
from toolkit.web.service.recordings import RATE, Recording

SHOWN_MODELS = ("asr", "llm", "model", "voice")
FILES = "user-files"  # a folder that Python cannot import from, whatever a file in it is called
AT_ONCE = 3  # downloads and reports
UPLOAD_SECONDS = 120
REPORT_SECONDS = 300


class Exports:
    def __init__(self, service: Service) -> None:
        self._service, self._jobs = service, 0
        self.router = APIRouter(prefix="/api")
        self.router.add_api_route("/info", self.info)
        self.router.add_api_route("/parts", self.parts)
        self.router.add_api_route("/conversations/{key}/trace.jsonl", self.trace)
        self.router.add_api_route("/conversations/{key}/audio.wav", self.audio)
        self.router.add_api_route("/conversations/{key}/report.html", self.report)
        self.router.add_api_route("/conversations/{key}/saved.safetensors", self.saved)
        self.router.add_api_route("/conversations/{key}/release", self.release, methods=["POST"])
        self.router.add_api_route("/conversations", self.reopen, methods=["POST"])
        self.router.add_api_route("/report", self.report_upload, methods=["POST"])

    async def info(self) -> dict[str, Any]:
        service = self._service
        if not service.ready:
            return {"ready": False}
        engine, voices = service.engine, service.voices
        per_second = engine.voice.codec.rate / engine.voice.codec.hop if engine.voice else None
        return {
            "ready": True,
            "models": [label(engine.info[name]) for name in SHOWN_MODELS if engine.info.get(name)],
            "duplex": engine.capabilities.duplex,
            "voices": voices,
            "frame_rate": per_second,
            "chunk_sizes": service.settings.chunking.sizes(engine.voice.codec) if engine.voice else None,
            "codec_context": getattr(engine.voice.codec, "left_context", None) if engine.voice else None,
            "settings": service.choices.as_dict(),
            "options": {
                name: {
                    "help": own.help,
                    "kind": own.kind.__name__,
                    "range": own.range,
                    "choices": own.choices,
                }
                for name, own in OFFERED.items()
            },
            "stages": STAGE_NAMES,
        }

    async def parts(self, request: Request) -> None:
        """Load the parts with the query's options, so that a page hears of a bad value before it hangs up."""
        service = self._service
        try:
            await run_in_threadpool(service.engine_with, None, service.parts_in(request.query_params))
        except ToolkitError as error:
            raise HTTPException(400, str(error)) from error

    async def trace(self, key: str) -> Response:
        with self._job("trace.jsonl") as path:
            await run_in_threadpool((recording := self._recording(key)).so_far().save, path)
            return await _download(path, "application/jsonl", recording.missing)

    async def audio(self, key: str) -> Response:
        with self._job("audio.wav") as path:
            samples = await run_in_threadpool((recording := self._recording(key)).sound)
            if not len(samples):
                raise HTTPException(404, _why_silent(recording))
            await run_in_threadpool(save_audio, path, samples, RATE)
            return await _download(path, "audio/wav", recording.missing)

    async def saved(self, key: str) -> Response:
        with self._job("saved.safetensors") as path:
            await run_in_threadpool(self._recording(key).shown.save, path)
            return await _download(path, "application/octet-stream")

    async def release(self, key: str) -> None:
        self._service.recordings.release(self._recording(key))

    async def reopen(self, request: Request, name: str = "") -> dict[str, Any]:
        """Keep a saved conversation for a caller to resume. Its settings are the caller's to ask for."""
        with self._job(_file_name(name, "saved.safetensors")) as path:
            await self._receive(request, path)
            try:
                saved = await run_in_threadpool(Snapshot.load, path)
            except InputError as error:
                raise HTTPException(400, str(error).replace(str(path), path.name)) from error
        recordings, chat = self._service.recordings, saved.chat
        recordings.end(recording := recordings.start(saved))
        return {
            "key": recording.key,
            "messages": [message.plain() for message in chat.history],
            "settings": {name: value for name, value in chat.settings.flat().items() if name in OFFERED},
        }

    async def report(self, key: str) -> Response:
        with self._job("This conversation") as path:
            await run_in_threadpool(self._recording(key).so_far().save, path)
            return await run_in_threadpool(_render, path, "report")

    async def report_upload(self, request: Request, name: str = "", channel: int = 0) -> Response:
        """Of a trace or, if it is named as audio is, of a call whose user is on `channel`."""
        with self._job(_file_name(name, "trace.jsonl")) as path:
            await self._receive(request, path)
            verb = ("analyse", f"--channel={channel}") if is_audio(path.name) else ("report",)
            return await run_in_threadpool(_render, path, *verb)

    async def _receive(self, request: Request, path: Path) -> None:
        limit = self._service.options.limits.upload_bytes
        too_large = HTTPException(413, f"A file may have at most {limit / MIB:g} MiB.")
        if int(request.headers.get("content-length", 0)) > limit:
            raise too_large
        try:
            async with asyncio.timeout(UPLOAD_SECONDS):
                with path.open("wb") as file:
                    async for piece in request.stream():
                        if file.tell() + file.write(piece) > limit:
                            raise too_large
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, "The upload did not finish.") from None
        except OSError as error:
            raise HTTPException(400, f"The server cannot store {path.name}: {cause(error)}.") from error

    def _recording(self, key: str) -> Recording:
        if not (recording := self._service.recordings.get(key)):
            raise HTTPException(404, "The server no longer has this conversation.")
        return recording

    @contextmanager
    def _job(self, name: str) -> Iterator[Path]:
        if self._jobs >= AT_ONCE:
            raise HTTPException(429, "The server is busy with other reports; try again in a moment.")
        self._jobs += 1
        try:
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, FILES).mkdir()
                yield Path(folder, FILES, name)
        finally:
            self._jobs -= 1


async def _download(path: Path, kind: str, notice: str = "") -> Response:
    content = await run_in_threadpool(path.read_bytes)
    return Response(content, headers={"x-notice": notice} if notice else None, media_type=kind)


def _why_silent(recording: Recording) -> str:
    if not recording.shown.chat.history:
        return "Nothing has been said yet."
    return f"The server has no sound of this conversation. {recording.missing}".strip()


def _file_name(given: str, otherwise: str) -> str:
    name = Path(given).name
    return name if name.strip(".") and "\0" not in name else otherwise


def _render(source: Path, *verb: str) -> Response:
    """Plots are drawn in a process of their own, at the lowest priority, so that no reply waits for them."""
    folder, named = source.parent.parent, str(Path(FILES, source.name))
    report = folder / "report.html"
    command = [sys.executable, "-m", "toolkit", *verb, named, "--out", report.name]
    with subprocess.Popen(
        command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        with suppress(psutil.Error):
            psutil.Process(process.pid).nice(getattr(psutil, "IDLE_PRIORITY_CLASS", 19))
        try:
            lines = process.communicate(timeout=REPORT_SECONDS)[1].decode(errors="replace").splitlines()
        except subprocess.TimeoutExpired:
            process.kill()
            raise HTTPException(504, f"The report took more than {REPORT_SECONDS} s.") from None
    if process.returncode == 2:
        raise HTTPException(400, lines[-1].removeprefix("error: ").replace(named, source.name))
    if process.returncode:
        raise HTTPException(500, f"The report failed: {lines[-1] if lines else 'it was killed'}")
    return HTMLResponse(report.read_bytes(), headers={"content-security-policy": "sandbox"})
