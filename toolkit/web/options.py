"""Where the server listens, whom it lets in, and how much one caller may ask of it."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, fields
from pathlib import Path

from toolkit.errors import require
from toolkit.options import Options, option

MIB = 2**20
PREFIX = r"(/[\w.~%@+-]+)*"  # a path that is safe to repeat in a cookie and a page
LISTENING = ("host", "port", "token", "open_access", "origins", "root_path")


@dataclass(frozen=True)
class Limits:
    """Each applies to one connection or request."""

    message_bytes: int = 21 * MIB  # a Realtime event may hold 15 MiB of audio, in base64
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
class ServerOptions(Options):
    PANEL = "Server"

    host: str = option("127.0.0.1", "The address to listen on.")
    port: int = option(7860, "The port; 0 takes a free one.", least=0, most=65_535)
    token: str | None = option(
        None,
        "The token for the page and the sockets; by default TOOLKIT_TOKEN, or beyond loopback a new one.",
        secret=True,
    )
    open_access: bool = option(False, "Make no token beyond loopback: let in anyone who reaches the server.")
    origins: tuple[str, ...] = option(
        (), "Another site whose pages may connect. Repeat it for more.", flag="allow_origin"
    )
    root_path: str = option("", "The path that a proxy serves it under, unless X-Forwarded-Prefix says it.")
    max_conversations: int = option(8, "Further callers are told that the server is busy.", least=1)
    max_seconds: float = option(
        7_200, "The longest connection.", flag="max_connection_seconds", above=0, most=math.inf
    )
    idle_seconds: float = option(
        600, "End a connection after this long without a word.", above=0, most=math.inf
    )
    log_dir: Path | None = option(None, "A folder for each conversation's trace and tokens.")
    voices: tuple[str, ...] = option(
        ("en_US-john-medium",),
        "A further voice that callers may choose. Repeat it for more.",
        flag="offer_voice",
    )
    recording_codec: str = option("kyutai/mimi", "The codec that the Speak tab takes recordings through.")
    lanes: int | None = option(
        None,
        "Model steps that may run at once; by default it goes by the cores, or is 1 with parts of your own.",
        least=1,
    )
    realtime_tokens: int | None = option(
        None, "The longest reply on /v1/realtime, unless its client sets one.", least=1, flag=False
    )
    limits: Limits = Limits()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.log_dir is not None:
            object.__setattr__(self, "log_dir", Path(self.log_dir))
        require(
            self.token is None or re.fullmatch(r"[\w.~-]+", self.token, re.ASCII),
            "the token may hold only letters, digits and . _ ~ -",
        )
        object.__setattr__(self, "root_path", f"/{self.root_path.strip('/')}".rstrip("/"))
        require(
            re.fullmatch(PREFIX, self.root_path, re.ASCII),
            f"root_path looks like /speech or /user/me/proxy/7860, not {self.root_path!r}",
        )
        for origin in self.origins:
            require(
                re.fullmatch(r"https?://[^/\s]+", origin),
                f"an origin looks like https://example.org or http://localhost:5173, not {origin!r}",
            )

    def for_guest(self, owner: str) -> ServerOptions:
        """These options, for sockets that are carried by the server of `owner`, which decides on access."""
        for own in fields(self):
            given = own.name in LISTENING and getattr(self, own.name) != own.default
            require(not given, f"{own.name} has no effect here: {owner} does the listening")
        return self
