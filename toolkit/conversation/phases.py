"""Where a hands-free conversation stands, and the piece of work that it needs next."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from toolkit.conversation.barge_in import BargeInDetector
from toolkit.conversation.live_reply import LiveReply


@dataclass(frozen=True)
class Waiting:
    """Nobody speaks."""

    name: ClassVar[str] = "waiting"


@dataclass(frozen=True)
class Listening:
    """The user speaks."""

    name: ClassVar[str] = "hearing"


@dataclass(frozen=True)
class Holding:
    """The reply is prepared, and the user knows nothing of it yet."""

    name: ClassVar[str] = "holding"
    reply: LiveReply


@dataclass(frozen=True)
class Speaking:
    """The reply has been released."""

    name: ClassVar[str] = "speaking"
    reply: LiveReply


@dataclass(frozen=True)
class Judging:
    """The reply plays on while a sound over it is read."""

    name: ClassVar[str] = "judging"
    reply: LiveReply
    overlap: BargeInDetector


Phase = Waiting | Listening | Holding | Speaking | Judging


@dataclass(frozen=True)
class Job:
    """One step of work. Its times are on the session's clock."""

    run: Callable[[], object]
    due: float  # when it may start
    deadline: float  # when it is needed
    waits: bool = False  # on a network or a tool, and not on this machine's cores
