"""A conversation as plain values: its settings and its messages."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from toolkit.errors import require
from toolkit.events import FrameArray, Samples
from toolkit.generation.sampling import Sampling
from toolkit.streams.decoder import Chunking

MAX_TEXT = 100_000  # characters in one message


@dataclass(frozen=True)
class Settings:
    """The knobs of one conversation."""

    system: str = "You are a friendly voice assistant. Answer in one or two short sentences."
    mode: Literal["text", "speech", "both"] = "both"  # which of `Text` and `Audio` a reply yields
    history: bool = True  # False starts every turn afresh
    sampling: Sampling = field(default_factory=Sampling)
    max_new_tokens: int = 96
    max_context: int = 2048  # cache positions; the oldest turns are evicted to stay within it
    prefill: bool = True  # work on the user's turn while they speak
    first_phrase_words: int = 3  # a phrase-fed voice starts once it has this many words
    chunking: Chunking = field(default_factory=Chunking)

    def __post_init__(self) -> None:
        check_text(self.system, "the system prompt")
        require(self.mode in ("text", "speech", "both"), f"mode is text, speech or both, not {self.mode!r}")
        for name in ("max_new_tokens", "max_context", "first_phrase_words"):
            value = getattr(self, name)
            require(isinstance(value, int) and value > 0, f"{name} must be a whole number above 0, not {value}")


@dataclass(frozen=True)
class Message:
    role: Literal["user", "assistant"]
    text: str
    unheard: str = ""  # the rest of an interrupted reply; for display, never shown to a model
    audio: Samples | None = field(default=None, repr=False, compare=False)  # for models that hear audio
    frames: FrameArray | None = field(default=None, repr=False, compare=False)  # for those that speak frames


@dataclass(frozen=True)
class Chat:
    """All that a dialogue's cache should hold."""

    settings: Settings
    history: tuple[Message, ...] = ()  # user and assistant by turns
    listening: bool = False  # a user turn is open after the history


def check_text(text: str, what: str) -> None:
    require(isinstance(text, str), f"{what} must be a string, not {type(text).__name__}")
    require(len(text) <= MAX_TEXT, f"{what} has {len(text):,} characters; the limit is {MAX_TEXT:,}")
    require(text.encode(errors="replace").decode() == text, f"{what} is not valid Unicode")
