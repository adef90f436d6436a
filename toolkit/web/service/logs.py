"""What `--log-dir` keeps of a conversation."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

import numpy as np

from toolkit import events as ev
from toolkit.analysis.trace import TraceWriter, describe
from toolkit.errors import InputError
from toolkit.io.output import cause, check_writable
from toolkit.io.token_log import TokenLog
from toolkit.session import StreamingSession
from toolkit.streams.audio import to_array

log = logging.getLogger(__name__)


def prepare(folder: Path) -> None:
    """Make the folder, or raise `InputError` if logs cannot be kept there."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot keep logs in {folder}: {cause(error)}.") from error
    check_writable(folder / "log")


class ConversationLog:
    """NAME.jsonl grows as the conversation runs; NAME.safetensors and NAME.json are written at its end.

    A disk that fills up costs the log, not the conversation.
    """

    def __init__(self, folder: Path, session: StreamingSession) -> None:
        self._meta, self._tokens = describe(session), TokenLog(folder)
        self._trace = TraceWriter(folder / f"{self._tokens.name}.jsonl", session)
        self._replies: list[dict[str, Any]] = []
        self._start = dict(self._tokens.rows)
        self._problem: str | None = None
        session.observers.append(self._observe)

    def close(self, ended: str) -> None:
        try:
            self._tokens.save(
                {**self._meta, "ended": ended, "problem": self._problem, "replies": self._replies}
            )
        finally:
            self._trace.close()

    def _observe(self, event: ev.Event) -> None:
        if isinstance(event, ev.Token):
            self._add("text", np.array([event.id], np.int64))
        elif isinstance(event, ev.Frames) and len(event.frames):
            self._add("audio", to_array(event.frames))
        elif isinstance(event, ev.End):
            rows = {name: [self._start[name], end] for name, end in self._tokens.rows.items()}
            self._replies.append({"turn": event.turn, "reason": event.reason, **rows})
            self._start = dict(self._tokens.rows)
        elif isinstance(event, ev.Retract) and self._replies:
            self._replies[-1]["reason"] = "retracted"

    def _add(self, tensor: str, rows: ev.FrameArray) -> None:
        if self._problem:
            return
        try:
            if not self._tokens.add(tensor, rows):
                self._problem = "the voice changed to one with another kind of frame"
        except OSError as error:
            self._problem = cause(error)
        if self._problem:
            log.warning("The token log stops here: %s", self._problem)
