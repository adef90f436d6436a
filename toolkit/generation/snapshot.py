"""A conversation at one moment, in memory or in a file."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from toolkit.errors import InputError, require
from toolkit.events import Samples
from toolkit.generation.chat import Chat, Settings
from toolkit.generation.message import Message
from toolkit.io.output import atomic_write
from toolkit.streams.audio import check_rate, resample

FORMAT = "streaming-speech-toolkit/conversation"
VERSION = 2


@dataclass(frozen=True)
class Snapshot:
    """All that a session needs to go back. It refers to no cache, so it never goes stale."""

    chat: Chat
    length: int  # what the cache held
    rate: int  # of the user's audio
    heard: tuple[Samples, ...] = field(default=(), repr=False, compare=False)  # in a turn still open

    def at_rate(self, rate: int) -> Snapshot:
        """The same conversation, for an engine that listens at `rate`."""
        if rate == self.rate:
            return self
        history = tuple(
            m if m.audio is None else replace(m, audio=resample(m.audio, self.rate, rate))
            for m in self.chat.history
        )
        heard = (resample(np.concatenate(self.heard), self.rate, rate),) if self.heard else ()
        return Snapshot(replace(self.chat, history=history), self.length, rate, heard)

    def save(self, path: str | Path) -> None:
        """Write a safetensors file: audio and frames as tensors, the rest as JSON in its metadata."""
        tensors = {"heard": np.concatenate(self.heard)} if self.heard else {}
        for index, message in enumerate(self.chat.history):
            arrays = {f"{index}.audio": message.audio, f"{index}.frames": message.frames}
            tensors |= {name: np.ascontiguousarray(a) for name, a in arrays.items() if a is not None}
        document = {
            "settings": asdict(self.chat.settings),
            "messages": [message.plain() for message in self.chat.history],
            "listening": self.chat.listening,
            "language": self.chat.language,
            "length": self.length,
            "rate": self.rate,
        }
        metadata = {"format": FORMAT, "version": str(VERSION), "conversation": json.dumps(document)}
        with atomic_write(path) as temporary:
            temporary.write_bytes(save(tensors, metadata))

    @classmethod
    def load(cls, path: str | Path) -> Snapshot:
        try:
            with safe_open(path, framework="numpy") as file:
                metadata, names = file.metadata() or {}, file.keys()
                require(metadata.get("format") == FORMAT, "it is another kind of safetensors file")
                version = int(metadata["version"])
                require(
                    version <= VERSION, f"it has format version {version}; upgrade the toolkit to read it"
                )
                return cls._parse(
                    json.loads(metadata["conversation"]), {n: file.get_tensor(n) for n in names}
                )
        except (SafetensorError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{path}: not a readable saved conversation: it is of another kind, or cut short"
            ) from error
        except (OSError, ValueError) as error:
            raise InputError(f"{path}: not a readable saved conversation: {error}") from error

    @classmethod
    def _parse(cls, document: dict[str, Any], tensors: dict[str, Any]) -> Snapshot:
        history = tuple(
            replace(Message.of(m), audio=tensors.get(f"{i}.audio"), frames=tensors.get(f"{i}.frames"))
            for i, m in enumerate(document["messages"])
        )
        check_rate(document["rate"])
        settings, language = Settings.from_dict(document["settings"]), str(document.get("language", ""))
        chat = Chat(settings, history, document["listening"], language=language)
        heard = (tensors["heard"],) if "heard" in tensors else ()
        return cls(chat, document["length"], document["rate"], heard)
