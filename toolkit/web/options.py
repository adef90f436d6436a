"""Where the server listens, whom it lets in, and how much one caller may ask of it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from toolkit.errors import require

MIB = 2**20


@dataclass(frozen=True)
class Limits:
    """Each applies to one connection or request."""

    message_bytes: int = 4 * MIB
    messages_per_second: float = 2_000
    message_burst: int = 10_000
    bytes_per_second: float = 4 * MIB  # after eight seconds' worth; faster input waits
    audio_speed: float = 20.0  # times real time; faster audio waits
    audio_burst: float = 60.0  # seconds
    queued_bytes: int = 4 * MIB  # of input; beyond this the socket is not read
    unsent_bytes: int = 16 * MIB  # of output; beyond this the caller is dropped
    stall_seconds: float = 20.0  # that a caller may refuse to read
    loading_seconds: float = 30.0  # that a caller waits for the models, before being told that they load
    upload_bytes: int = 256 * MIB  # of a trace

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            require(value > 0, f"{name} must be above 0, not {value}")


@dataclass(frozen=True)
class ServerOptions:
    host: str = "127.0.0.1"
    port: int = 7860  # 0 takes a free one
    token: str | None = None  # needed for everything but /healthz
    origins: tuple[str, ...] = ()  # other sites whose pages may connect, such as https://example.org
    max_conversations: int = 8
    max_seconds: float = 7_200  # the length of a conversation
    idle_seconds: float = 600  # without a word from either side
    log_dir: Path | None = None  # keeps each conversation's trace and tokens
    voices: tuple[str, ...] = ("en_US-john-medium",)  # offered beside the engine's; loaded on first use
    limits: Limits = Limits()

    def __post_init__(self) -> None:
        require(0 <= self.port < 2**16, f"the port must be from 0 to 65535, not {self.port}")
        for name in ("max_conversations", "max_seconds", "idle_seconds"):
            require(getattr(self, name) > 0, f"{name} must be above 0, not {getattr(self, name)}")
        require(
            self.token is None or re.fullmatch(r"[\w.~-]+", self.token, re.ASCII),
            "the token may hold only letters, digits and . _ ~ -",
        )
        for origin in self.origins:
            require(
                re.fullmatch(r"https?://[^/\s]+", origin),
                f"an origin looks like https://example.org or http://localhost:5173, not {origin!r}",
            )
