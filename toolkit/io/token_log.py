"""The tokens of a conversation with any engine, saved for study."""

from __future__ import annotations

import json
import tempfile
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file

from toolkit.errors import InputError
from toolkit.io.output import atomic_write, cause

FORMAT, VERSION = "streaming-speech-toolkit/tokens", 1


class TokenLog:
    """Becomes NAME.safetensors, with `text[N]` and `audio[T, C]`, and NAME.json. Rows wait on disk."""

    def __init__(self, folder: str | Path, prefix: str = "", width: int = 0) -> None:
        """The name is `prefix`, the time and a random part. `width` is that of `audio` if it stays empty."""
        self._folder = Path(folder).expanduser()
        self.name = f"{prefix}{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:8]}"
        self._empty: dict[str, NDArray[Any]] = {
            "text": np.zeros(0, np.int64),
            "audio": np.zeros((0, width), np.int64),
        }
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._spools = {tensor: tempfile.TemporaryFile(dir=self._folder) for tensor in self._empty}  # noqa: SIM115
        except OSError as error:
            raise InputError(f"cannot keep token logs in {folder}: {cause(error)}") from error
        self.rows = dict.fromkeys(self._empty, 0)

    def add(self, tensor: str, rows: NDArray[Any]) -> bool:
        """Append rows. The first set the tensor's type and width; rows of another width are refused."""
        if not self.rows[tensor]:
            self._empty[tensor] = rows[:0].copy()
        like = self._empty[tensor]
        if rows.shape[1:] != like.shape[1:]:
            return False
        self._spools[tensor].write(rows.astype(like.dtype).tobytes())
        self.rows[tensor] += len(rows)
        return True

    def save(self, details: Mapping[str, Any]) -> None:
        """Write both files, with `details` in the JSON, and close the log."""
        with self._spools["text"], self._spools["audio"]:
            with atomic_write(self._folder / f"{self.name}.safetensors") as temporary:
                tensors = {name: self._read(name) for name in self._spools}
                save_file(tensors, temporary, {"format": FORMAT, "version": str(VERSION)})
            with atomic_write(self._folder / f"{self.name}.json") as temporary:
                temporary.write_text(json.dumps({"format": FORMAT, "version": VERSION, **details}, indent=1))

    def discard(self) -> None:
        for spool in self._spools.values():
            spool.close()

    def _read(self, tensor: str) -> NDArray[Any]:
        spool, like = self._spools[tensor], self._empty[tensor]
        spool.flush()
        shape = (self.rows[tensor], *like.shape[1:])
        return np.memmap(spool, like.dtype, "r", shape=shape) if self.rows[tensor] else like
