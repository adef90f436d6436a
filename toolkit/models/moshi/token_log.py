"""A conversation's tokens, saved for study."""

from __future__ import annotations

import json
import tempfile
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save

from toolkit.errors import InputError
from toolkit.models.moshi.steps import Moment
from toolkit.streams.output import atomic_write

FORMAT = "streaming-speech-toolkit/moshi-tokens"
VERSION = 1


class TokenLog:
    """Becomes NAME.safetensors and NAME.json, under a name of its own. Until then, tokens wait on disk.

    The tensors are `text[T]` and `audio[T, 2 * C]`, the model's codes and then the user's, with no delay.
    """

    def __init__(self, folder: str | Path, instance: str, codebooks: int) -> None:
        self._folder, self._width = Path(folder).expanduser(), 1 + 2 * codebooks
        self._name = f"{instance}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:8]}"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._spool = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115 (`save` closes it)
        except OSError as error:
            raise InputError(f"cannot keep token logs in {folder}: {error.strerror}") from error

    def add(self, moment: Moment) -> None:
        self._spool.write(np.array([moment.text, *moment.own, *moment.user], np.int32).tobytes())

    def save(self, details: Mapping[str, Any]) -> None:
        """Write both files, with `details` in the JSON. Only the first call that succeeds does anything."""
        if self._spool.closed:
            return
        self._spool.seek(0)
        rows = np.frombuffer(self._spool.read(), np.int32).reshape(-1, self._width)
        tensors = {"text": rows[:, 0].copy(), "audio": rows[:, 1:].copy()}
        document = {"format": FORMAT, "version": VERSION, "frames": len(rows), **details}
        with atomic_write(self._folder / f"{self._name}.safetensors") as temporary:
            temporary.write_bytes(save(tensors, {"format": FORMAT, "version": str(VERSION)}))
        with atomic_write(self._folder / f"{self._name}.json") as temporary:
            temporary.write_text(json.dumps(document, indent=1))
        self._spool.close()

    def discard(self) -> None:
        self._spool.close()
